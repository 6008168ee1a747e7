"""The feature path of training and serving. Only training augments before `encode_image`."""

from collections.abc import Sequence

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import Array
from edge_islr.features import edge, paper
from edge_islr.features.settings import FeatureSettings, LandmarkSequence

_RECIPES = {"edge": edge, "paper": paper}


def prepare_sequence(clip: Clip, settings: FeatureSettings) -> LandmarkSequence:
    """Select the landmark subset and impute it."""
    return _RECIPES[settings.recipe].prepare_sequence(clip, settings)


def prepare_windows(
    clip: Clip, settings: FeatureSettings, starts: Sequence[float], end: float
) -> list[LandmarkSequence]:
    """Return one preprocessed window from each of `starts` to `end` seconds.

    With the paper's recipe every window is the whole clip, since its training clips begin at rest.
    """
    if settings.recipe == "paper":
        return [prepare_sequence(clip, settings) for _ in starts]
    sequence = edge.normalize_landmarks(clip, settings)
    return [sequence.slice_time(start, end) for start in starts]


def encode_image(sequence: LandmarkSequence, settings: FeatureSettings) -> Array:
    """Return the (3, height, width) float32 skeleton image."""
    return _RECIPES[settings.recipe].encode_image(sequence, settings)
