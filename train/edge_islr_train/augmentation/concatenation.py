"""Concatenation of landmark sequences with smooth transitions."""

import math
from collections.abc import Sequence

import numpy as np

from edge_islr.core.skeleton import HANDS, KNUCKLE, WRISTS, Array
from edge_islr.features.edge import HAND_COLUMNS, WRIST_COLUMNS
from edge_islr.features.hand_rows import FADE_END_OFFSET
from edge_islr.features.settings import LandmarkSequence

STEP_S = 1 / 15


ArmIndices = Sequence[tuple[slice, int]]
"""For the left and the right arm: the hand's landmarks, and the index of the pose's wrist."""


CLIP_ARMS = list(zip(HANDS, WRISTS, strict=True))
SEQUENCE_ARMS = list(zip(HAND_COLUMNS, WRIST_COLUMNS, strict=True))


def concatenate_sequences(
    parts: Sequence[LandmarkSequence], gaps_s: Sequence[float], arms: ArmIndices = SEQUENCE_ARMS
) -> tuple[LandmarkSequence, list[float]]:
    """Join `parts` with transitions of `gaps_s`. Return a sequence from time 0 and each part's start."""
    landmarks = [parts[0].landmarks]
    timestamps = [parts[0].timestamps - parts[0].timestamps[0]]
    starts = [0.0]
    for part, gap_s in zip(parts[1:], gaps_s, strict=True):
        step_count = math.ceil(gap_s / STEP_S)
        end = timestamps[-1][-1]
        fractions = np.arange(1, step_count) / step_count
        starts.append(end + gap_s)
        landmarks += [
            _interpolate_transition(landmarks[-1][-1], part.landmarks[0], fractions, arms),
            part.landmarks,
        ]
        timestamps += [end + fractions * gap_s, part.timestamps - part.timestamps[0] + starts[-1]]
    return LandmarkSequence(np.concatenate(landmarks, dtype=np.float32), np.concatenate(timestamps)), starts


def _interpolate_transition(first: Array, last: Array, fractions: Array, arms: ArmIndices) -> Array:
    """Smoothstep from frame `first` to `last`. A hand that is present at only one end follows its wrist."""
    ends = np.stack([first, last])
    for hand, wrist in arms:
        for missing, present in (ends, ends[::-1]):
            if np.isnan(missing[hand.start, 0]) and not np.isnan(present[hand.start, 0]):
                rest_offset = np.array([0, max(FADE_END_OFFSET - present[hand.start + KNUCKLE, 1], 0)])
                missing[hand] = present[hand] + np.where(
                    np.isnan(missing[wrist] - present[wrist]), rest_offset, missing[wrist] - present[wrist]
                )
    eased = (fractions * fractions * (3 - 2 * fractions))[:, None, None]
    return ends[0] * (1 - eased) + ends[1] * eased
