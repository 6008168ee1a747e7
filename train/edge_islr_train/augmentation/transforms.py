"""Random transforms of a prepared sequence, sampled for each clip and epoch."""

import math

import numpy as np

from edge_islr.features.body import build_rotation_matrix
from edge_islr.features.edge import HAND_COLUMNS, WRIST_COLUMNS
from edge_islr.features.settings import LandmarkSequence


def apply_paper_transforms(sequence: LandmarkSequence, rng: np.random.Generator) -> LandmarkSequence:
    """Rotate, scale, translate and flip the landmarks, without swapping the signer's sides."""
    centre = sequence.landmarks.mean((0, 1))
    landmarks = (sequence.landmarks - centre) @ build_rotation_matrix(np.radians(rng.normal(0, 12))) + centre
    landmarks *= 1 + rng.normal(0, 0.1)
    landmarks[..., 0] += rng.normal(0, 0.06)
    if rng.random() < 0.5:
        landmarks[..., 0] = 1 - landmarks[..., 0]
    return LandmarkSequence(landmarks, sequence.timestamps)


def apply_edge_transforms(sequence: LandmarkSequence, rng: np.random.Generator) -> LandmarkSequence:
    """Simulate another body, camera, speed and tracker for the same sign. Lengths are in shoulder widths."""
    frame_count = len(sequence.timestamps)
    first, last = (rng.uniform(0, 0.12, 2) * frame_count).astype(int)
    kept_indices = np.arange(first, frame_count - last)
    if rng.random() < 0.3:  # Simulate a lower frame rate.
        kept_indices = np.sort(
            rng.choice(kept_indices, math.ceil(len(kept_indices) * rng.uniform(0.5, 1)), replace=False)
        )
    timestamps = sequence.timestamps[kept_indices]
    camera_transform = build_rotation_matrix(rng.normal(0, 0.08)) * rng.normal(1, 0.08) + rng.normal(
        0, 0.04, (2, 2)
    )
    landmarks = (sequence.landmarks[kept_indices] @ camera_transform + rng.normal(0, 0.05, 2)).astype(
        np.float32
    )

    for hand_columns, wrist_column in zip(HAND_COLUMNS, WRIST_COLUMNS, strict=True):
        hand = landmarks[:, hand_columns]
        wrist = hand[:, :1].copy()
        shift = rng.normal(0, 0.06, 2) + np.linspace(-1, 1, len(timestamps))[:, None, None] * rng.normal(
            0, 0.04, 2
        )
        hand_transform = build_rotation_matrix(rng.normal(0, 0.16)) * rng.normal(1, 0.1) + rng.normal(
            0, 0.06, (2, 2)
        )
        hand[:] = (hand - wrist) @ hand_transform + wrist + shift + rng.normal(0, 0.005, (21, 2))
        landmarks[:, wrist_column] += shift[:, 0]
        if rng.random() < 0.2:  # Simulate a tracking dropout.
            start = rng.integers(len(timestamps))
            hand[start : start + int(rng.uniform(0, 0.25) * len(timestamps))] = np.nan

    time_scale = np.exp(
        np.interp(timestamps, np.linspace(timestamps[0], timestamps[-1], 5), rng.normal(0, 0.25, 5))
    )
    return LandmarkSequence(landmarks, np.cumsum(np.diff(timestamps, prepend=timestamps[0]) * time_scale))
