"""Chooses the spotter's window lengths from the durations of a model's signs."""

import math
from collections.abc import Sequence

import numpy as np

from edge_islr.features.edge import find_stroke
from edge_islr.features.settings import LandmarkSequence

WINDOW_RATIO = 1.45  # between consecutive lengths; training crops signs with at least this tolerance
MAX_WINDOWS = 4
_MAX_LOG_RATIO = math.log(WINDOW_RATIO) / 2


def choose_window_lengths(sequences: Sequence[LandmarkSequence]) -> tuple[float, ...]:
    """Return lengths in seconds, from a fast sign's stroke to a slow sign's duration from rest to rest."""
    stroke_s = np.quantile([np.diff(find_stroke(sequence))[0] for sequence in sequences], 0.1)
    duration_s = np.quantile([sequence.duration_s for sequence in sequences], 0.9)
    longest = float(np.clip(duration_s, 0.8, 6))
    shortest = float(np.clip(stroke_s, 0.4, longest / 2))
    count = min(math.ceil(math.log(longest / shortest, WINDOW_RATIO)) + 1, MAX_WINDOWS)
    return tuple(np.geomspace(shortest, longest, count).round(2).tolist())


def merge_window_lengths(lengths: Sequence[float], other_lengths: Sequence[float]) -> tuple[float, ...]:
    """Return `lengths`, and those of `other_lengths` that none of them approximates."""
    added = [
        other for other in other_lengths if np.abs(np.log(np.divide(lengths, other))).min() > _MAX_LOG_RATIO
    ]
    return tuple(sorted([*lengths, *added]))
