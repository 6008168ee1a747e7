"""The feature settings that a model stores, and the preprocessed landmark sequence that they produce."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from edge_islr.core.skeleton import FACE, WRISTS, Array
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.subsets import MID_SHOULDER

RecipeName = Literal["edge", "paper"]


class FeatureSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    recipe: RecipeName
    rows: tuple[Annotated[int, Field(ge=0, le=MID_SHOULDER)], ...] = Field(
        min_length=1, max_length=MID_SHOULDER + 1
    )
    impute: bool = True
    frame_seconds: float = Field(default=0, ge=0, le=2)
    """The frame interval of a model trained at a very low frame rate, and otherwise 0. Fast motion is out of
    distribution for such a model, so its input is downsampled to the same rate.
    """

    @property
    def is_armless(self) -> bool:
        return set(WRISTS).isdisjoint(self.rows)

    @property
    def uses_face(self) -> bool:
        return min(self.rows) < FACE.stop

    def has_same_preprocessing(self, other: "FeatureSettings") -> bool:
        """Whether `prepare_sequence` returns the same sequence for both settings."""
        return (self.recipe, self.rows, self.impute) == (other.recipe, other.rows, other.impute)


@dataclass(frozen=True)
class LandmarkSequence:
    """A clip after subset selection and imputation. Training augments it; serving encodes it unchanged."""

    landmarks: Array
    """(T, P, 2), in the recipe's coordinate system."""
    timestamps: Array
    """(T,) strictly increasing seconds."""

    @property
    def duration_s(self) -> float:
        return float(self.timestamps[-1] - self.timestamps[0])

    def reverse_time(self) -> "LandmarkSequence":
        return LandmarkSequence(self.landmarks[::-1], self.timestamps[-1] - self.timestamps[::-1])

    def slice_time(self, start: float, end: float) -> "LandmarkSequence":
        """Return the overlap with `start` to `end` seconds, with interpolated boundary frames.

        If the overlap is empty, return the whole sequence.
        """
        start = max(start, self.timestamps[0])
        end = min(end, self.timestamps[-1])
        if end <= start:
            return self
        interior = slice(
            np.searchsorted(self.timestamps, start, "right"), np.searchsorted(self.timestamps, end)
        )
        boundaries = interpolate_linear(self.landmarks, self.timestamps, np.array([start, end]))
        return LandmarkSequence(
            np.concatenate([boundaries[:1], self.landmarks[interior], boundaries[1:]], dtype=np.float32),
            np.concatenate([[start], self.timestamps[interior], [end]]),
        )
