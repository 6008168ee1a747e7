"""Property tests of the features, the Viterbi decoder, the duration model and the matcher."""

import itertools
from collections import Counter

import numpy as np
import pytest

from edge_islr.recognition.spelling.context import SpellingContext
from edge_islr.recognition.spelling.features import WINDOW_OFFSETS, compute_features
from edge_islr.recognition.spelling.matching import Matcher
from edge_islr.recognition.spelling.parameters import DECODER, RHYTHM
from edge_islr.recognition.spelling.rhythm import compute_presence_probabilities, score_intervals
from edge_islr.recognition.spelling.segmentation import ViterbiDecoder


def test_features_are_invariant_to_position_and_scale():
    windows = np.random.default_rng(0).normal(size=(5, len(WINDOW_OFFSETS), 21, 2)) @ [1, 1j]
    np.testing.assert_allclose(
        compute_features(40 * windows + 300 - 90j), compute_features(windows), atol=1e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_finds_the_best_of_all_state_sequences(seed):
    emissions = np.random.default_rng(seed).normal(0, 5, (6, 3))
    transition = 2

    def score_states(states):
        pairs = list(itertools.pairwise([transition, *states]))
        if any(first != second and transition not in (first, second) for first, second in pairs):
            return -np.inf
        entry_count = sum(first == transition != second for first, second in pairs)
        return emissions[range(6), states].sum() - DECODER.insertion_penalty * entry_count

    decoder = ViterbiDecoder(3)
    for step in emissions:
        decoder.push(step)
    states = np.full(6, transition)
    for segment in decoder.get_best_path():
        states[segment.start : segment.stop] = segment.class_index
    assert tuple(states) == max(itertools.product(range(3), repeat=6), key=score_states)


@pytest.mark.parametrize("seed", range(5))
def test_candidate_posteriors_are_proportional_to_the_sum_over_all_alignments(seed):
    network = np.random.default_rng(seed).dirichlet(np.ones(4), 5)
    expected = Counter()
    for columns in itertools.product(range(4), repeat=5):
        expected["".join(["A", "C", "C", ""][column] for column in columns)] += network[
            range(5), columns
        ].prod()
    matcher = Matcher(SpellingContext("letters", ["aça", "cc", "ácca"]), "ACÇ")
    posteriors = dict(matcher.rank_strings(network**DECODER.name_temperature).top)
    assert posteriors["aça"] / posteriors["cc"] == pytest.approx(expected["ACA"] / expected["CC"])
    assert posteriors["ácca"] / posteriors["cc"] == pytest.approx(expected["ACCA"] / expected["CC"])


@pytest.mark.parametrize("seed", range(5))
def test_presence_probabilities_equal_the_sum_over_all_subsets_of_slots(seed):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(0, 3, 6)
    onsets_s = np.sort(rng.uniform(0, 3, 6))
    subsets = np.array(list(itertools.product([False, True], repeat=6))[1:])
    weights = [
        np.exp(
            log_odds[subset].sum()
            + score_intervals(np.diff(onsets_s[subset]), RHYTHM.long_interval_floor).sum(0)
            + score_intervals(3.2 - onsets_s[subset][-1], 1)
        ).sum()
        for subset in subsets
    ]
    expected = np.average(subsets, axis=0, weights=weights)
    np.testing.assert_allclose(compute_presence_probabilities(log_odds, onsets_s, 3.2), expected)


def test_a_doubtful_slot_is_kept_only_where_the_rhythm_needs_a_character():
    onsets_s = np.array([0, 0.6, 0.75, 1.2, 1.8, 2.4])
    presence = compute_presence_probabilities(np.array([9, 9, 0, 0, 9, 9]), onsets_s, 3)
    assert presence[2] < 0.1
    assert presence[3] > 0.9
