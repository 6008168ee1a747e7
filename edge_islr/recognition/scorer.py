"""Turns a window's evidence into a prediction, in one context."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.model.calibration import (
    FEATURE_COLUMNS,
    LOG_ODDS_CLIP_RANGE,
    SPOTTER_COLUMNS,
    Calibration,
    compute_probabilities,
)
from edge_islr.recognition.context import Context
from edge_islr.recognition.exemplar_index import WindowEvidence
from edge_islr.recognition.parameters import DECISION, DECODER
from edge_islr.recognition.prediction import Guess

TAUGHT, TRAINED = range(2)
"""The index of each kind of sign, in every pair of values by kind."""


@dataclass(frozen=True)
class Query:
    evidence: WindowEvidence
    is_whole: bool = True
    """False if the window may be a fragment of a longer movement."""
    spotter_features: tuple[float, float] = (0.0, 0.0)
    """The values of SPOTTER_COLUMNS."""

    @property
    def kinds(self) -> Array:
        """(K,) TAUGHT or TRAINED for each candidate."""
        return (self.evidence.outputs >= 0).astype(int)

    def to_features(self) -> Array:
        """Return the complete (K, FEATURE_NAMES) features."""
        features = self.evidence.features.copy()
        features[:, SPOTTER_COLUMNS] = self.spotter_features
        features[:, FEATURE_COLUMNS["network_log_odds"]] = self.evidence.network_log_odds
        return features


def resolve_synonyms(labels: list[str], synonyms: Mapping[str, str], context: Context) -> list[str]:
    """Give all synonyms one label: an expected one if there is any, and otherwise the first."""
    if not synonyms:
        return labels
    expected = {synonyms.get(label, label): label for label in sorted(context or (), reverse=True)}
    return [expected.get(first, first) for first in map(synonyms.get, labels, labels)]


class Scorer:
    def __init__(
        self,
        calibrations: tuple[Calibration, Calibration],
        sign_count: int,
        window_lengths_s: tuple[Sequence[float], Sequence[float]] = ((), ()),
        min_confidence: float | None = None,
        synonyms: Mapping[str, str] | None = None,
    ) -> None:
        """A window that is not whole must suit its kind's `window_lengths_s`. `min_confidence` overrides the
        thresholds of the `calibrations`.
        """
        self.calibrations = calibrations
        self._weights = np.array([calibration.to_vector() for calibration in calibrations])
        self._thresholds = [c.threshold if min_confidence is None else min_confidence for c in calibrations]
        self._context_log_priors = np.array([calibration.context_log_prior for calibration in calibrations])
        self._sign_count = sign_count
        self._min_durations_s = [
            DECODER.min_window_length_ratio * min(kind, default=0) for kind in window_lengths_s
        ]
        # The other kind's longer windows would swallow several quick signs.
        longest_s = np.array([max(kind, default=math.inf) for kind in window_lengths_s])
        self._max_durations_s = np.where(
            longest_s < longest_s.max(), DECODER.max_stretch * longest_s, math.inf
        )
        self._synonyms = synonyms or {}

    def predict_label(
        self, query: Query, context: Context = None, *, allow_early_exit: bool = False
    ) -> Guess:
        """With `allow_early_exit`, the network is skipped if no output of it could make a sign likely."""
        labels = resolve_synonyms(query.evidence.labels, self._synonyms, context)
        probabilities = compute_probabilities(
            self._compute_log_odds(query, labels, context, allow_early_exit)
        )
        order = np.argsort(-probabilities, kind="stable")[: 2 * DECISION.top_count].tolist()
        totals: dict[str, float] = {}
        for row in order:  # A label that occurs twice gets both probabilities.
            totals[labels[row]] = min(totals.get(labels[row], 0) + float(probabilities[row]), 1)
        top = sorted(totals.items(), key=lambda entry: -entry[1])[: DECISION.top_count]
        label, confidence = top[0]
        kind = int(query.evidence.outputs[order[0]] >= 0)
        prediction = Guess(label, confidence, top, self._thresholds[kind])
        is_too_short = not query.is_whole and query.evidence.duration_s < self._min_durations_s[kind]
        if confidence >= prediction.threshold and not is_too_short:
            is_expected = context is None or label in context
            return prediction if is_expected else replace(prediction, label=None, reason="not_expected")
        suggestions = [
            label
            for label, probability in top
            if probability >= DECISION.min_suggestion_probability and (context is None or label in context)
        ]
        return prediction.reject_prediction(suggestions[: DECISION.max_suggestion_count])

    def _compute_log_odds(
        self, query: Query, labels: list[str], context: Context, allow_early_exit: bool
    ) -> Array:
        evidence = query.evidence
        kinds = query.kinds
        weights = self._weights[kinds]
        log_odds = (evidence.features * weights).sum(1)
        is_expected = np.array([context is not None and label in context for label in labels])
        if context:
            # The expected signs are scored as a vocabulary of their own. The others compete at a low prior.
            log_size_ratio = math.log(len(context) / max(self._sign_count, len(context)))
            size_priors = weights[:, FEATURE_COLUMNS["log_sign_count"]] * log_size_ratio
            log_priors = self._context_log_priors[kinds]
            other_log_priors = np.minimum(log_priors - DECISION.min_expected_log_ratio, 0)
            log_odds += np.where(is_expected, log_priors + size_priors, other_log_priors)
        log_odds[evidence.shortlist_size :][~is_expected[evidence.shortlist_size :]] = -np.inf
        if not query.is_whole:
            log_odds[evidence.duration_s > self._max_durations_s[kinds]] = -np.inf
        if evidence.run_network:
            network_weights = weights[:, FEATURE_COLUMNS["network_log_odds"]]
            lower, upper = LOG_ODDS_CLIP_RANGE
            upper_bound = (log_odds + network_weights * upper).max(
                where=evidence.outputs >= 0, initial=-np.inf
            )
            can_skip = allow_early_exit and upper_bound < DECISION.early_exit_log_odds
            log_odds += network_weights * (lower if can_skip else evidence.network_log_odds)
        return log_odds + weights[:, SPOTTER_COLUMNS] @ query.spotter_features
