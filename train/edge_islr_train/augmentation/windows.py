"""Sampling of windows as in a live stream: imprecise boundaries, between other signs and rests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.datasets.examples import Example
from edge_islr.features.edge import HAND_COLUMNS, WRIST_COLUMNS, canonicalize_handedness, find_stroke
from edge_islr.features.hand_rows import FADE_END_OFFSET, compute_height_above_rest
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr_train.augmentation.concatenation import concatenate_sequences
from edge_islr_train.augmentation.synthetic import retarget_hands

# The probability that a window is trimmed and given context, instead of keeping the clip's boundaries.
CONTEXT_PROBABILITY = 0.5
HOLD_PROBABILITY = 0.05  # The probability that a window is given a long hold.
# The probability that a one-handed window is mirrored, if the features have no arms to tell its side.
MIRROR_PROBABILITY = 0.2


@dataclass(frozen=True)
class Recording:
    """A labelled sequence, mirrored if necessary so that the right hand is dominant."""

    sequence: LandmarkSequence
    stroke: tuple[float, float]
    label: str

    def sample_pose(self, rng: np.random.Generator) -> LandmarkSequence:
        """Return a copy of a random frame of the stroke."""
        index = np.searchsorted(self.sequence.timestamps, rng.uniform(*self.stroke))
        return LandmarkSequence(self.sequence.landmarks[index, None].copy(), np.zeros(1))

    def trim_transitions(self, rng: np.random.Generator) -> LandmarkSequence:
        """Return the sequence without a random part of its transitions from and to rest."""
        bounds = self.sequence.timestamps[[0, -1]]
        fractions = rng.uniform(0, 1.3, 2).clip(0, 1)
        return self.sequence.slice_time(*(bounds + fractions * (self.stroke - bounds)))


class WindowSampler:
    def __init__(self, examples: Sequence[Example], settings: FeatureSettings) -> None:
        self.settings = settings
        sequences = (
            LandmarkSequence(canonicalize_handedness(e.motion.landmarks, settings), e.motion.timestamps)
            for e in examples
        )
        self.recordings = [
            Recording(sequence, find_stroke(sequence), e.label)
            for sequence, e in zip(sequences, examples, strict=True)
        ]

    def sample_recording(self, rng: np.random.Generator) -> Recording:
        return self.recordings[rng.integers(len(self.recordings))]

    def retarget_to_random_body(
        self, synthetic: LandmarkSequence, rng: np.random.Generator
    ) -> LandmarkSequence:
        return retarget_hands(synthetic, self.sample_recording(rng).sequence, self.settings)

    def sample_window(self, recording: Recording, rng: np.random.Generator) -> LandmarkSequence:
        sequence = (
            self.add_context(recording.trim_transitions(rng), rng)
            if rng.random() < CONTEXT_PROBABILITY
            else recording.sequence
        )
        if (
            self.settings.is_armless
            and not compute_height_above_rest(recording.sequence.landmarks[:, HAND_COLUMNS[0]]).any()
            and rng.random() < MIRROR_PROBABILITY
        ):
            sequence = LandmarkSequence(
                sequence.landmarks * np.array([-1, 1], np.float32), sequence.timestamps
            )
        if rng.random() > HOLD_PROBABILITY:
            return sequence
        index = rng.integers(len(sequence.timestamps))
        hold_s = 0.01 + rng.uniform(0, 1.5) * sequence.duration_s
        return LandmarkSequence(
            sequence.landmarks[np.r_[: index + 1, index : len(sequence.timestamps)]],
            np.r_[sequence.timestamps[: index + 1], sequence.timestamps[index:] + hold_s],
        )

    def add_context(self, sequence: LandmarkSequence, rng: np.random.Generator) -> LandmarkSequence:
        """Prepend and append part of a transition from and to another sign or a rest pose."""
        before, after = (
            self.sample_recording(rng).sample_pose(rng)
            if rng.random() < 0.6
            else _sample_rest_pose(sequence.landmarks[end], rng)
            for end in (0, -1)
        )
        gaps = rng.uniform(0.15, 0.5, 2)
        joined, (_, start, _) = concatenate_sequences([before, sequence, after], gaps.tolist())
        context_s = rng.uniform(-0.2, 1, 2) * gaps
        return joined.slice_time(start - context_s[0], start + sequence.duration_s + context_s[1])


def move_arm(landmarks: Array, side: int, shift: Array) -> None:
    """Translate one hand and its wrist in place by the (T, 2) `shift`."""
    landmarks[:, HAND_COLUMNS[side]] += shift[:, None]
    landmarks[:, WRIST_COLUMNS[side]] += shift


def _sample_rest_pose(frame: Array, rng: np.random.Generator) -> LandmarkSequence:
    landmarks = frame[None].copy()
    for side, hand in enumerate(HAND_COLUMNS):
        knuckle = landmarks[0, hand.start + KNUCKLE]
        if knuckle[1] < FADE_END_OFFSET:
            move_arm(
                landmarks, side, rng.normal((0.5 - side, FADE_END_OFFSET + 0.1), (0.2, 0.1))[None] - knuckle
            )
    return LandmarkSequence(landmarks, np.zeros(1))
