"""The avatar's hand trajectories. A landmark is x + iy, in shoulder widths from the neck."""

from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.polynomial.chebyshev import chebval
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from edge_islr.core.skeleton import KNUCKLE, Array

STARTER_TRAJECTORIES_PATH = Path(__file__).with_name("motions.json")

REST_S = 0.5  # The rest before and after each sign.
TRANSITION_S = 0.4  # The duration of the preparation, and of the retraction.
REST_POSITIONS = (0.45 + 1.55j, -0.45 + 1.55j)  # The knuckles at rest, below the bottom edge of the image.
MAX_STROKE_S = 8.0
MAX_COEFFICIENT = 20.0
MAX_SERIES_LENGTH = 40

_Coefficient = Annotated[float, Field(ge=-MAX_COEFFICIENT, le=MAX_COEFFICIENT)]
_HandCoefficients = Annotated[list[tuple[_Coefficient, _Coefficient]], Field(min_length=21, max_length=21)]
_Series = Annotated[list[_HandCoefficients], Field(min_length=1, max_length=MAX_SERIES_LENGTH)]


class AvatarTrajectory(BaseModel):
    """Each active hand's 21 landmarks, as Chebyshev series in time over a stroke of `seconds`."""

    model_config = ConfigDict(frozen=True)

    seconds: float = Field(gt=0, le=MAX_STROKE_S)
    left: _Series | None = None
    right: _Series

    @property
    def total_seconds(self) -> float:
        """The duration including both transitions and both rests."""
        return self.seconds + 2 * (REST_S + TRANSITION_S)

    def sample_hands(self, time_s: float) -> Array:
        """Return the (2, 21) landmarks of the left and right hands, `time_s` after the first rest begins."""
        time_s -= REST_S + TRANSITION_S
        ramp = np.interp(time_s, [-TRANSITION_S, 0, self.seconds, self.seconds + TRANSITION_S], [0, 1, 1, 0])
        phase = np.clip(2 * time_s / self.seconds - 1, -1, 1)
        hands = []
        for series, rest_position in zip((self.left, self.right), REST_POSITIONS, strict=True):
            hand = chebval(phase, np.array(series if series else self.right) @ [1, 1j])
            rest_weight = 1 - ramp * ramp * (3 - 2 * ramp) if series else 1  # Smoothstep.
            hands.append(hand + rest_weight * (rest_position - hand[KNUCKLE]))
        return np.array(hands)


@cache
def load_starter_trajectories() -> dict[str, AvatarTrajectory]:
    return TypeAdapter(dict[str, AvatarTrajectory]).validate_json(STARTER_TRAJECTORIES_PATH.read_bytes())
