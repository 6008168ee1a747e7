"""Fits the confidence model to trials with known labels. Taught and trained signs share this one path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.model.calibration import FEATURE_COLUMNS, FEATURE_NAMES, Calibration
from edge_islr.recognition.scorer import TAUGHT, TRAINED, Query


@dataclass(frozen=True)
class FitParameters:
    """The operating point of a fit: what its errors cost, and how often each class of motion is expected."""

    wrong_word_cost: float  # in missed signs
    # The total weight of each class of negative trials, relative to that of the positive ones.
    other_sign_weight: float
    non_sign_weight: float
    context_log_prior: float  # A context makes both classes rarer by this logarithm.


ENCODER_FIT = FitParameters(
    wrong_word_cost=7, other_sign_weight=0.3, non_sign_weight=0.4, context_log_prior=2.3
)
"""An encoder's fit must suit any vocabulary and camera, so it is the more cautious."""
MODEL_FIT = FitParameters(
    wrong_word_cost=4.3, other_sign_weight=0.1, non_sign_weight=0.2, context_log_prior=0.3
)

# Standard deviations of the Gaussian prior, when a calibration is adapted to one model or site.
SCALE_STD = 0.15
OFFSET_STD = 2.0
NETWORK_WEIGHT_STD = 0.01
SITE_SCALE_STD = 0.4
SITE_NETWORK_WEIGHT_STD = 0.3
THRESHOLD_STIFFNESS = 10.0  # pulls the threshold toward the one that `wrong_word_cost` implies
_THRESHOLDS = np.arange(50, 100) / 100


@dataclass(frozen=True)
class Trial:
    query: Query
    label: str | None
    """None for motion that is none of the model's signs."""
    weight: float = 1.0


def weight_trials(queries: Sequence[Query], total_weight: float) -> list[Trial]:
    """Return negative trials whose weights add up to `total_weight`."""
    return [Trial(query, None, total_weight / len(queries)) for query in queries]


def adapt_calibrations(
    trials: Sequence[Trial], priors: tuple[Calibration, Calibration], *, is_on_site: bool = False
) -> tuple[Calibration, Calibration]:
    """Refit the scale, offset, network weight and threshold of the (TAUGHT, TRAINED) `priors`.

    A kind that no positive trial shows keeps its prior. `is_on_site` says that the model has learnt from none
    of the trials, which may then move it further.
    """
    kinds = {
        kind
        for trial in trials
        for label, kind in zip(trial.query.evidence.labels, trial.query.kinds.tolist(), strict=True)
        if label == trial.label
    }
    if not kinds:
        return priors
    identity = np.eye(len(FEATURE_NAMES))
    basis = np.zeros((2, 3, 2, len(FEATURE_NAMES)))
    for kind in kinds:
        basis[kind, :, kind] = [
            (SITE_SCALE_STD if is_on_site else SCALE_STD) * priors[kind].to_vector(),
            OFFSET_STD * identity[FEATURE_COLUMNS["constant"]],
            (SITE_NETWORK_WEIGHT_STD if is_on_site else NETWORK_WEIGHT_STD)
            * identity[FEATURE_COLUMNS["network_log_odds"]],
        ]
    fitted = fit_calibrations(
        trials, np.array([prior.to_vector() for prior in priors]), basis.reshape(6, 2, -1), MODEL_FIT
    )
    taught, trained = (fitted[kind] if kind in kinds else priors[kind] for kind in (TAUGHT, TRAINED))
    return taught, trained


def fit_calibrations(
    trials: Sequence[Trial], prior: Array, basis: Array, parameters: FitParameters
) -> tuple[Calibration, Calibration]:
    """Return the maximum a posteriori weights, with the threshold that minimises the cost of errors.

    The (kinds, features) weights are `prior` plus standard normal multiples of the M rows of `basis`.
    """
    # The last row of each trial is "no sign". Its features are zero, and so are its log odds.
    shape = len(trials), max(len(trial.query.evidence.labels) for trial in trials) + 1
    design = np.zeros((*shape, len(basis)))
    prior_log_odds = np.full(shape, -np.inf)
    prior_log_odds[:, -1] = 0
    is_target = np.zeros(shape, bool)
    for index, trial in enumerate(trials):
        features = trial.query.to_features()
        rows = slice(len(features))
        design[index, rows] = np.einsum("kf,mkf->km", features, basis[:, trial.query.kinds])
        prior_log_odds[index, rows] = (features * prior[trial.query.kinds]).sum(1)
        is_target[index, rows] = [label == trial.label for label in trial.query.evidence.labels]
    is_target[:, -1] = ~is_target.any(1)
    weights = np.array([trial.weight for trial in trials])
    coefficients, probabilities = _maximize_posterior(design, prior_log_odds, is_target, weights)
    best_rows = probabilities[:, :-1].argmax(1)
    is_correct = is_target[np.arange(len(trials)), best_rows]
    threshold = _fit_threshold(probabilities[:, :-1].max(1), is_correct, weights, parameters.wrong_word_cost)
    taught, trained = (
        Calibration.from_vector(vector, threshold, parameters.context_log_prior)
        for vector in prior + np.tensordot(coefficients, basis, 1)
    )
    return taught, trained


def _maximize_posterior(
    design: Array, offsets: Array, is_target: Array, weights: Array
) -> tuple[Array, Array]:
    """Return the (M,) coefficients of the (N, K, M) `design`, and the (N, K) probabilities that they give."""
    from scipy.optimize import minimize  # It takes 50 MB that serving does not need.
    from scipy.special import log_softmax, softmax

    def compute_loss(coefficients: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax(offsets + design @ coefficients, axis=1)
        target_logs = np.where(is_target, log_probabilities, -np.inf)
        residuals = np.exp(log_probabilities) - softmax(target_logs, axis=1)
        loss = coefficients @ coefficients / 2 - weights @ np.logaddexp.reduce(target_logs, axis=1)
        return loss, coefficients + np.tensordot(residuals * weights[:, None], design, 2)

    coefficients = minimize(compute_loss, np.zeros(design.shape[-1]), jac=True, method="BFGS").x
    return coefficients, softmax(offsets + design @ coefficients, axis=1)


def _fit_threshold(confidences: Array, is_correct: Array, weights: Array, wrong_word_cost: float) -> float:
    is_accepted = confidences >= _THRESHOLDS[:, None]
    costs = (wrong_word_cost * (is_accepted & ~is_correct) + (~is_accepted & is_correct)) @ weights
    bayes_threshold = wrong_word_cost / (wrong_word_cost + 1)
    costs += THRESHOLD_STIFFNESS * weights.sum() * np.square(_THRESHOLDS - bayes_threshold)
    return float(_THRESHOLDS[costs.argmin()])
