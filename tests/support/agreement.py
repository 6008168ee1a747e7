"""Agreement of one tracker's hand landmarks with a reference tracker's."""

from collections.abc import Iterable

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, SHOULDERS


def measure_hand_agreement(pairs: Iterable[tuple[Clip, Clip]]) -> dict[str, float]:
    """Compare each hand that is raised in the reference, given (clip, reference) pairs.

    `recall` is the fraction that was also found on the same side. `median_distance` is between corresponding
    landmarks, as a fraction of the diagonal of the hand's bounding box.
    """
    distances = []
    for clip, reference in pairs:
        shoulders = reference.xy[:, SHOULDERS] * reference.size
        hands = reference.xy[:, HAND_ROWS] * reference.size
        raised_y = shoulders[:, :, 1].mean(1) + np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1)
        errors = np.linalg.norm(clip.xy[:, HAND_ROWS] * clip.size - hands, axis=3).mean(2)
        diagonals = np.linalg.norm(np.ptp(hands, axis=2), axis=2)
        distances.extend((errors / diagonals)[hands[:, :, KNUCKLE, 1] < raised_y[:, None]])
    return {
        "hands": len(distances),
        "recall": float(np.mean(~np.isnan(distances))),
        "median_distance": float(np.nanmedian(distances)),
    }
