"""A duration model: the characters of one entry begin at similar intervals, whose period is unknown."""

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.parameters import RHYTHM

_LOG_PERIODS = np.log(np.geomspace(*RHYTHM.period_range_s, RHYTHM.period_count))
_MIN_INTERVAL_S = 0.025  # Keeps the logarithm of an interval finite.


def compute_presence_probabilities(log_odds: Array, onsets_s: Array, end_s: float) -> Array:
    """Return the posterior that each slot holds a character, given that at least one does.

    `log_odds` is each slot's own evidence, and `onsets_s` is when its character would begin. The sum over all
    subsets of the slots and all periods is computed by the forward-backward algorithm.
    """
    intervals = score_intervals(onsets_s - onsets_s[:, None], RHYTHM.long_interval_floor)
    # The last character may be held for any time, so only a short hold is penalized.
    endings = score_intervals(end_s - onsets_s, 1)
    forward = np.zeros_like(endings)
    backward = endings.copy()
    for index in range(len(log_odds)):
        predecessors = forward[:index] + intervals[:index, index]
        forward[index] = log_odds[index] + np.logaddexp.reduce(predecessors, initial=0)
    for index in reversed(range(1, len(log_odds))):
        successor = log_odds[index] + backward[index]
        backward[:index] = np.logaddexp(backward[:index], intervals[:index, index] + successor)
    total = np.logaddexp.reduce(forward + endings, axis=None)
    return np.exp(forward + backward - total).sum(1).clip(0, 1)


def score_intervals(intervals_s: Array, long_interval_floor: float) -> Array:
    """Return the (..., period_count) log weights of `intervals_s`: a log-normal curve with floors."""
    log_ratios = np.log(np.maximum(intervals_s, _MIN_INTERVAL_S))[..., None] - _LOG_PERIODS
    floors = np.where(log_ratios < 0, RHYTHM.short_interval_floor, long_interval_floor)
    weights = floors + (1 - floors) * np.exp(-((log_ratios / RHYTHM.log_deviation) ** 2) / 2)
    return np.log(weights) + RHYTHM.interval_bias
