"""The confidence model: a multinomial logit over a window's candidate signs and "no sign"."""

from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from edge_islr.core.skeleton import Array

FeatureName = Literal[
    # From the matcher, which defines them. They are 0 for a trained sign that has no references.
    "similarity",
    "neighbor_similarity_gap",
    "min_part_deficit",
    "reversal_gain",
    "exemplar_cohort_score",
    "window_cohort_score",
    "log_exemplar_count",
    "log_signer_count",
    "log_sign_count",
    "duration_deficit",
    "duration_excess",
    "log_motion_ratio",
    "has_exemplars",
    # From the spotter: seconds of motion that no sign explains, beside the window and in its recent past.
    "unexplained_s",
    "unknown_history_s",
    # From the trained network.
    "network_log_odds",
    "constant",
]
FEATURE_NAMES: tuple[FeatureName, ...] = get_args(FeatureName)
FEATURE_COLUMNS = {name: column for column, name in enumerate(FEATURE_NAMES)}
MATCH_COLUMNS = slice(FEATURE_COLUMNS["unexplained_s"])
SPOTTER_COLUMNS = slice(FEATURE_COLUMNS["unexplained_s"], FEATURE_COLUMNS["network_log_odds"])

# A network is overconfident on out-of-distribution input, so its log odds are clipped to this range.
LOG_ODDS_CLIP_RANGE = (-6.0, 4.0)


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    weights: dict[FeatureName, Annotated[float, Field(ge=-1e4, le=1e4)]]
    """A sign's log odds against "no sign" are its features times these. A missing weight is 0."""
    threshold: float = Field(ge=0, le=1)
    """The minimum confidence at which a prediction is published as a `sign`."""
    context_log_prior: float = Field(default=1.0, ge=-20, le=20)
    """Added to the log odds of the expected signs, since an app that sets a context has prompted for one."""

    @classmethod
    def from_vector(cls, vector: Array, threshold: float, context_log_prior: float) -> "Calibration":
        return cls(
            weights=dict(zip(FEATURE_NAMES, vector.round(4).tolist(), strict=True)),
            threshold=threshold,
            context_log_prior=context_log_prior,
        )

    def to_vector(self) -> Array:
        return np.array([self.weights.get(name, 0.0) for name in FEATURE_NAMES])


def compute_one_vs_rest_log_odds(logits: Array, label_count: int) -> Array:
    """From (..., classes) logits, return the log odds of each of the first `label_count` classes."""
    log_probabilities = logits[..., :label_count] - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    return log_probabilities - np.log(np.maximum(-np.expm1(log_probabilities), 1e-300))


def compute_probabilities(log_odds: Array) -> Array:
    """Softmax of (..., signs) log odds against an implicit "no sign" class, whose log odds are 0."""
    return np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=-1, initial=0, keepdims=True))
