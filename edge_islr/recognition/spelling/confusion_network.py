"""Converts a segmentation to a confusion network: a distribution over characters for each position.

Each segment becomes a slot. So do each gap and each segment's likeliest split, which may hide a character.
A slot's last column is the probability that it holds no character.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.features import STEP_S
from edge_islr.recognition.spelling.model import AlphabetInfo
from edge_islr.recognition.spelling.parameters import DECODER, EDITS
from edge_islr.recognition.spelling.rhythm import compute_presence_probabilities
from edge_islr.recognition.spelling.segmentation import OTHER, TRANSITION, Segment, compute_softmax

EMPTY = -1
_MIN_HOLD_STEPS = 2  # On each side of a split.


class _Slot(NamedTuple):
    onset: int
    """The step at which its character would begin."""
    log_odds: float
    """That it holds a character, before the duration model."""
    character_weights: Array
    min_log_odds: float = -np.inf
    """A bound on the duration model's result, for steps in which a character may have been unreadable."""


def transcribe_path(path: Sequence[Segment], alphabet: AlphabetInfo) -> str:
    """Return the characters of `path`, without the segments that belong to a moving character."""
    return "".join(
        alphabet.characters[segment.class_index]
        for index, segment in enumerate(path)
        if is_character(segment, alphabet) and _compute_stroke_cost(path, index, alphabet) > 0
    )


def is_character(segment: Segment, alphabet: AlphabetInfo) -> bool:
    return segment.class_index < len(alphabet.characters)


def build_confusion_network(
    path: Sequence[Segment], emissions: Array, alphabet: AlphabetInfo, temperature: float
) -> Array:
    """Return (slots, characters + 1) probabilities, from the (T, state_count) `emissions` of `path`.

    `temperature` calibrates each slot's distribution over the characters.
    """
    bounds = [Segment(-1, 0, 0), *path, Segment(-1, len(emissions), len(emissions))]
    slots = [_build_gap_slot(emissions, *bounds[:2])]
    for index, segment in enumerate(path):
        slots.append(_build_segment_slot(path, index, emissions, alphabet))
        if (
            is_character(segment, alphabet)
            and alphabet.characters[segment.class_index] not in alphabet.onsets
            and segment.stop - segment.start > 2 * _MIN_HOLD_STEPS
        ):
            slots.append(_build_split_slot(segment, emissions))
        slots.append(_build_gap_slot(emissions, segment, bounds[index + 2]))
    onsets, log_odds, weights, min_log_odds = map(np.array, zip(*slots, strict=True))
    log_odds = log_odds.clip(-DECODER.max_edit_cost, DECODER.max_edit_cost)
    presence = compute_presence_probabilities(log_odds, onsets * STEP_S, len(emissions) * STEP_S)
    presence = np.maximum(presence, (1 + np.tanh(min_log_odds / 2)) / 2)[:, None]
    network = np.hstack([presence * compute_softmax(np.log(weights) / temperature), 1 - presence])
    network = np.maximum(network, np.exp(-DECODER.max_edit_cost))
    return network / network.sum(1, keepdims=True)


def _build_segment_slot(
    path: Sequence[Segment], index: int, emissions: Array, alphabet: AlphabetInfo
) -> _Slot:
    segment = path[index]
    posteriors = _average_posteriors(emissions[segment.start : segment.stop])
    log_odds = min(
        _compute_deletion_cost(path, index, emissions), _compute_stroke_cost(path, index, alphabet)
    )
    min_log_odds = -np.inf
    is_leading = not any(is_character(other, alphabet) for other in path[:index])
    is_trailing = not any(is_character(other, alphabet) for other in path[index + 1 :])
    if is_leading or is_trailing:  # A hand is often relaxed before its first character and after its last.
        character_log_odds = np.log(posteriors[:-1].sum() / posteriors[-1])
        floor = DECODER.min_leading_log_odds if is_leading else DECODER.min_trailing_log_odds
        log_odds = min(log_odds, max(character_log_odds + DECODER.edge_character_bias, floor))
    elif not is_character(segment, alphabet):
        log_odds = min_log_odds = min(log_odds, 0)
    return _Slot(segment.start, log_odds, _spread_other(posteriors), min_log_odds)


def _build_gap_slot(emissions: Array, before: Segment, after: Segment) -> _Slot:
    """Return the slot of a character that is held inside the transition between two segments."""
    interior = emissions[before.stop + 1 : max(after.start - 1, 0)]
    if not len(interior):
        return _Slot(before.stop, -np.inf, np.ones(emissions.shape[1] - 2))
    gains = _compute_max_suffix_sums(interior[:, :OTHER] - interior[:, TRANSITION:])
    duration_s = len(interior) * STEP_S
    log_odds = EDITS.gap.compute_log_odds(gains.max())
    log_odds += EDITS.gap_gain_per_s * min(duration_s, EDITS.max_gap_s)
    min_log_odds = -np.inf
    if min(before.class_index, after.class_index) < 0:
        log_odds += EDITS.edge_gap_bias
    elif duration_s > DECODER.max_pause_s:
        pause_gain = DECODER.pause_cost_per_s * (duration_s - DECODER.max_pause_s)
        min_log_odds = min(pause_gain - DECODER.pause_cost, 0)
    onset = before.stop + int(gains.max(1).argmax())
    return _Slot(onset, log_odds, compute_softmax(gains.max(0)), min_log_odds)


def _build_split_slot(segment: Segment, emissions: Array) -> _Slot:
    """Return the slot of a second character in `segment`, as in a double whose slide was missed."""
    interior = emissions[segment.start + _MIN_HOLD_STEPS : segment.stop - _MIN_HOLD_STEPS]
    gains = _compute_max_suffix_sums(interior[:, TRANSITION] - interior[:, segment.class_index])
    onset = segment.start + _MIN_HOLD_STEPS + int(gains.argmax()) + 1
    weights = _spread_other(_average_posteriors(emissions[onset : segment.stop]))
    return _Slot(onset, EDITS.split.compute_log_odds(gains.max()), weights)


def _average_posteriors(emissions: Array) -> Array:
    """Return the mean probability of each character, and then of OTHER, without the emissions' floor."""
    posteriors = np.exp(emissions[:, :TRANSITION]).mean(0) - DECODER.min_character_probability
    return np.maximum(posteriors, 1e-9)


def _spread_other(posteriors: Array) -> Array:
    """Divide the probability of OTHER among the characters, since it may be any of them, poorly formed."""
    return posteriors[:-1] + posteriors[-1] / (len(posteriors) - 1)


def _compute_deletion_cost(path: Sequence[Segment], index: int, emissions: Array) -> float:
    """Return the cost of reading a segment as a transition, or as part of a longer adjacent segment."""
    segment = path[index]
    steps = emissions[segment.start : segment.stop]
    costs = [EDITS.hold.compute_log_odds((steps[:, segment.class_index] - steps[:, TRANSITION]).sum())]
    for first, second in pairwise(path[max(index - 1, 0) : index + 2]):
        if segment == min(second, first, key=lambda part: part.stop - part.start):
            separate_score = (
                emissions[first.start : first.stop, first.class_index].sum()
                + emissions[first.stop : second.start, TRANSITION].sum()
                + emissions[second.start : second.stop, second.class_index].sum()
            )
            merged_score = emissions[first.start : second.stop, :TRANSITION].sum(0).max()
            scale = EDITS.double if first.class_index == second.class_index else EDITS.change
            costs.append(scale.compute_log_odds(separate_score - merged_score))
    relative_duration = len(steps) / np.median([part.stop - part.start for part in path])
    return min(costs) + EDITS.short_segment_slope * min(float(np.log(relative_duration)), 0)


def _compute_stroke_cost(path: Sequence[Segment], index: int, alphabet: AlphabetInfo) -> float:
    """Return the cost of reading a segment as part of an adjacent moving character, as I is of J."""
    segment = path[index]
    if not is_character(segment, alphabet):
        return np.inf
    character = alphabet.characters[segment.class_index]
    absorbed = ""
    for neighbor in path[max(index - 1, 0) : index + 2]:
        if neighbor == segment or not is_character(neighbor, alphabet):
            continue
        moving_character = alphabet.characters[neighbor.class_index]
        if moving_character not in alphabet.onsets:
            continue
        onsets = alphabet.onsets[moving_character].replace(moving_character, "")
        if 0 <= (neighbor.start - segment.stop) * STEP_S <= DECODER.max_stroke_gap_s:
            absorbed += onsets + moving_character
        elif 0 <= (segment.start - neighbor.stop) * STEP_S <= DECODER.max_tail_gap_s:
            absorbed += onsets
    if character not in absorbed:
        return np.inf
    return DECODER.onset_cost_per_s * ((segment.stop - segment.start) * STEP_S - DECODER.max_onset_s)


def _compute_max_suffix_sums(values: Array) -> Array:
    """Return the largest sum of consecutive `values` that ends at each index of the first axis."""
    sums = values.cumsum(0)
    return sums - np.minimum.accumulate(sums - values, 0)
