"""Clip metrics: top-1 and top-5 accuracy, macro averages, and the rates of accepted and rejected labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example
from edge_islr.recognition.parameters import DECISION
from edge_islr.recognition.prediction import Guess
from edge_islr_train.evaluation.word_scores import compute_word_rates

METRICS = ("accuracy", "precision", "recall", "f1")


@dataclass(frozen=True)
class ClipPrediction:
    example: Example
    top_label: str
    """The top-1 label, or empty if the model ranked none."""
    confidence: float
    runners_up: Sequence[str] = ()
    """The labels of ranks 2 to 5."""
    model_prediction: Guess | None = None
    """The complete model's thresholded prediction, or None if only a network was evaluated."""

    @classmethod
    def from_model_prediction(cls, example: Example, prediction: Guess) -> "ClipPrediction":
        return cls(
            example,
            prediction.best,
            prediction.confidence,
            [label for label, _ in prediction.top[1:]],
            prediction,
        )

    @property
    def is_correct(self) -> bool:
        return self.top_label == self.example.label


def build_predictions(
    examples: Sequence[Example], labels: Sequence[str], probabilities: Array
) -> list[ClipPrediction]:
    return [
        ClipPrediction(
            example,
            labels[order[0]],
            float(row.max()),
            [labels[index] for index in order[1 : DECISION.top_count]],
        )
        for example, row, order in zip(
            examples, probabilities, np.argsort(-probabilities, kind="stable"), strict=True
        )
    ]


def score_by_label(predictions: Sequence[ClipPrediction]) -> dict[str, dict[str, float]]:
    """Score each label that was true or predicted. A ratio with a denominator of 0 is 0."""
    true_counts, predicted_counts = (
        Counter(p.example.label for p in predictions),
        Counter(p.top_label for p in predictions),
    )
    correct_counts = Counter(p.top_label for p in predictions if p.is_correct)
    return {
        label: {
            "clips": true_counts[label],
            "precision": correct_counts[label] / max(predicted_counts[label], 1),
            "recall": correct_counts[label] / max(true_counts[label], 1),
            "f1": 2 * correct_counts[label] / (true_counts[label] + predicted_counts[label]),
            **_score_words([p for p in predictions if p.example.label == label]),
        }
        for label in sorted(true_counts | predicted_counts)
        if label
    }


def score_predictions(predictions: Sequence[ClipPrediction]) -> dict[str, Any]:
    signs = score_by_label(predictions).values()
    clip_count = max(len(predictions), 1)
    return {
        "accuracy": sum(prediction.is_correct for prediction in predictions) / clip_count,
        **{metric: sum(sign[metric] for sign in signs) / max(len(signs), 1) for metric in METRICS[1:]},
        "top5": sum(p.is_correct or p.example.label in p.runners_up for p in predictions) / clip_count,
        **_score_words(predictions),
        "clips": len(predictions),
    }


def _score_words(predictions: Sequence[ClipPrediction]) -> dict[str, float]:
    words = [(p.example.label, p.model_prediction.label) for p in predictions if p.model_prediction]
    return compute_word_rates(words) if words else {}


def score_by_signer(predictions: Sequence[ClipPrediction]) -> dict[str, dict[str, Any]]:
    signers = sorted({prediction.example.signer for prediction in predictions})
    return {
        signer: score_predictions([p for p in predictions if p.example.signer == signer])
        for signer in signers
    }


def count_confusions(predictions: Sequence[ClipPrediction]) -> Counter[tuple[str, str]]:
    """Count the predictions by (true label, top-1 label)."""
    return Counter(
        (prediction.example.label, prediction.top_label) for prediction in predictions if prediction.top_label
    )
