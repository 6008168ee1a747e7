"""Fits the confidence model of signs that come from a lexicon.

A person resembles an animation less than another person, so the default model rejects most true matches.
Nobody has signed these words yet, so there are no positive trials. The offset of the log odds is instead set
where the package's recordings of another language reach a fixed false accept rate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.model.calibration import FEATURE_COLUMNS, Calibration
from edge_islr.model.encoder import Encoder
from edge_islr.model.exemplars import ExemplarSet
from edge_islr.recognition.exemplar_index import ExemplarIndex
from edge_islr.recognition.parameters import DECISION
from edge_islr.recognition.trials import NEGATIVES_PATH, Negatives


@dataclass(frozen=True)
class OffsetParameters:
    false_accept_rate: float = 0.04  # of other signs, in a context of `context_size` words
    context_size: int = 5
    context_count: int = 200
    # A higher threshold demands a wider margin over rival signs, and a lower one gives fewer suggestions.
    threshold: float = 0.85
    # With about -1, a uniform prior, the false accept rate does not grow with the number of expected signs.
    log_sign_count_weight: float = -1.2
    max_offset: float = 5.5  # in log odds, for a context of one sign
    max_sign_count: int = 100  # A larger vocabulary is subsampled.
    # All taught signs share one calibration. It is refitted if this fraction of them come from a lexicon.
    min_lexicon_fraction: float = 0.25


OFFSET = OffsetParameters()


def fit_lexicon_calibration(
    encoder: Encoder, signs: Mapping[str, ExemplarSet], animation_signer: int
) -> Calibration | None:
    """Return the calibration of the taught `signs`, or None if few have an exemplar by `animation_signer`."""
    lexicon_count = sum(any(e.signer == animation_signer for e in sign.takes) for sign in signs.values())
    if lexicon_count < max(OFFSET.min_lexicon_fraction * len(signs), 1):
        return None
    sample = dict(list(signs.items())[:: math.ceil(len(signs) / OFFSET.max_sign_count)])
    weights = encoder.info.calibration.to_vector()
    weights[FEATURE_COLUMNS["log_sign_count"]] = 0
    offset = _find_offset(_compute_negative_odds(encoder, sample, weights))
    weights[FEATURE_COLUMNS["log_sign_count"]] = OFFSET.log_sign_count_weight
    weights[FEATURE_COLUMNS["constant"]] += offset - DECISION.min_expected_log_ratio
    return Calibration.from_vector(weights, OFFSET.threshold, DECISION.min_expected_log_ratio)


def _compute_negative_odds(encoder: Encoder, signs: Mapping[str, ExemplarSet], weights: Array) -> Array:
    """Return the (negatives, signs) odds. Those of a sign that is not on a shortlist are 0."""
    negatives = Negatives.model_validate_json(NEGATIVES_PATH.read_bytes()).other_signs
    index = ExemplarIndex(encoder, signs)
    columns = {label: column for column, label in enumerate(signs)}
    odds = np.zeros((len(negatives), len(signs)))
    for row, negative in enumerate(negatives):
        evidence = index.match_window(encoder.embed_window(negative.to_sequence()))
        odds[row, [columns[label] for label in evidence.labels]] = np.exp(evidence.features @ weights)
    return odds


def _find_offset(odds: Array) -> float:
    """Return the offset of an expected sign, by scoring `odds` in random contexts as `Scorer` does."""
    sign_count = odds.shape[1]
    context_size = min(OFFSET.context_size, sign_count)
    rng = np.random.default_rng(0)
    contexts = [rng.permutation(sign_count)[:context_size] for _ in range(OFFSET.context_count)]
    expected = odds[:, np.array(contexts)]
    expected_prior = context_size**OFFSET.log_sign_count_weight
    unexpected_prior = sign_count**OFFSET.log_sign_count_weight * math.exp(-DECISION.min_expected_log_ratio)
    unexpected_odds = (odds.sum(1)[:, None] - expected.sum(2)) * unexpected_prior
    total_odds = expected.sum(2) * expected_prior + unexpected_odds
    # With the odds multiplied by k, a word is accepted if k * best / (1 + k * total) reaches the threshold.
    inverse_factors = expected.max(2) * expected_prior / OFFSET.threshold - total_odds
    rate = OFFSET.false_accept_rate * context_size / OFFSET.context_size
    return -math.log(max(np.quantile(inverse_factors, 1 - rate), math.exp(-OFFSET.max_offset)))
