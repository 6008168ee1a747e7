"""The Skeleton-DML image layout, which both recipes use."""

import numpy as np

from edge_islr.core.skeleton import Array


def build_skeleton_image(landmarks: Array) -> Array:
    """Arrange (T, P, 2) landmarks as a (P, 2 * (T // 3), 3) image.

    Each row is one landmark, with x in the left half and y in the right. A pixel's three channels
    are three consecutive frames.
    """
    column_count = len(landmarks) // 3
    frame_triples = landmarks[: column_count * 3].reshape(column_count, 3, -1, 2)
    return np.transpose(frame_triples, (2, 3, 0, 1)).reshape(-1, 2 * column_count, 3)
