"""Random artifacts of hand trackers and their post-processing, for subsets that have only the hands.

Such a network has no pose to check a hand against, and would otherwise learn its data set's frame rate,
noise and gap filling as part of each sign. Lengths are in shoulder widths.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.edge import HAND_COLUMNS
from edge_islr.features.hand_rows import assign_sides
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import LandmarkSequence


@dataclass(frozen=True)
class ArtifactParameters:
    resample_probability: float = 0.5
    frame_rate_range: tuple[float, float] = (3.0, 20.0)  # sampled log-uniformly
    # The error of the shoulders, which were measured by another network or assumed.
    body_log_scale_std: float = 0.12
    body_offset_std: tuple[float, float] = (0.04, 0.09)
    constant_size_probability: float = 0.2  # Some pipelines rescale the palm to one length in every frame.
    max_size_correction: float = 2.0
    jitter_probability: float = 0.5
    max_jitter_std: float = 0.012
    # Gap filling repeats a hand's first and last detections, and so prolongs a single false detection.
    frozen_ends_probability: float = 0.25
    max_frozen_fraction: float = 0.3
    false_hand_probability: float = 0.2
    false_hand_height_range: tuple[float, float] = (0.1, 1.15)  # below the neck


ARTIFACTS = ArtifactParameters()


def add_tracker_artifacts(sequence: LandmarkSequence, rng: Generator) -> LandmarkSequence:
    """Return a copy of `sequence` as another hand tracker might have recorded it."""
    timestamps = sequence.timestamps
    landmarks = sequence.landmarks
    if rng.random() < ARTIFACTS.resample_probability and sequence.duration_s > 0:
        frame_rate = np.exp(rng.uniform(*np.log(ARTIFACTS.frame_rate_range)))
        frame_count = max(round(sequence.duration_s * frame_rate), 5)
        timestamps = np.linspace(timestamps[0], timestamps[-1], frame_count)
        landmarks = interpolate_linear(landmarks, sequence.timestamps, timestamps)
    scale = rng.lognormal(0, ARTIFACTS.body_log_scale_std)
    landmarks = (landmarks * scale + rng.normal(0, ARTIFACTS.body_offset_std)).astype(np.float32)
    hands = np.stack([landmarks[:, columns] for columns in HAND_COLUMNS], axis=1)
    if rng.random() < ARTIFACTS.constant_size_probability:
        _equalize_palm_lengths(hands)
    if rng.random() < ARTIFACTS.jitter_probability:
        jitter_std = rng.uniform(0, ARTIFACTS.max_jitter_std)
        hands += rng.normal(0, jitter_std / 2, hands.shape) + rng.normal(0, jitter_std, hands[:, :, :1].shape)
    if rng.random() < ARTIFACTS.frozen_ends_probability:
        hands, timestamps = _freeze_ends(hands, timestamps, rng)
        landmarks = np.pad(landmarks, ((1, 1), (0, 0), (0, 0)), mode="edge")
    if rng.random() < ARTIFACTS.false_hand_probability:
        hands = _add_false_hand(hands, rng)
    for side, columns in enumerate(HAND_COLUMNS):
        landmarks[:, columns] = hands[:, side]
    return LandmarkSequence(landmarks, timestamps)


def _equalize_palm_lengths(hands: Array) -> None:
    """Scale each of the (T, 2, 21, 2) `hands` about its wrist, in place, to nearly the longest palm."""
    wrists = hands[:, :, :1].copy()
    lengths = np.linalg.norm(hands[:, :, KNUCKLE, None] - wrists, axis=3, keepdims=True)
    tracked_lengths = lengths[lengths > 0]
    if len(tracked_lengths):
        ratios = np.quantile(tracked_lengths, 0.8) / np.maximum(lengths, 1e-6)
        hands[:] = wrists + (hands - wrists) * np.minimum(ratios, ARTIFACTS.max_size_correction)


def _freeze_ends(hands: Array, timestamps: Array, rng: Generator) -> tuple[Array, Array]:
    """Fill the frames outside each hand's detections with the nearest, and add a held frame at both ends."""
    hands = np.pad(hands, ((1, 1), (0, 0), (0, 0), (0, 0)), mode="edge")
    for hand in hands.swapaxes(0, 1):
        tracked = np.flatnonzero(~np.isnan(hand[:, 0, 0]))
        if len(tracked):
            hand[: tracked[0]] = hand[tracked[0]]
            hand[tracked[-1] :] = hand[tracked[-1]]
    holds_s = 0.01 + rng.uniform(0, ARTIFACTS.max_frozen_fraction, 2) * np.ptp(timestamps)
    return hands, np.r_[timestamps[0] - holds_s[0], timestamps, timestamps[-1] + holds_s[1]]


def _add_false_hand(hands: Array, rng: Generator) -> Array:
    """If only one hand is tracked, add a motionless copy of one of its frames as the other."""
    is_tracked = ~np.isnan(hands[:, :, 0, 0])
    if is_tracked.any(0).sum() != 1:
        return hands
    false_hand = rng.choice(hands[is_tracked]) * (rng.choice([-1, 1]), 1)
    false_hand[:, 1] += rng.uniform(*ARTIFACTS.false_hand_height_range) - false_hand[KNUCKLE, 1]
    hands[:, is_tracked.any(0).argmin()] = false_hand
    return assign_sides(hands)
