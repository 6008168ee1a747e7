"""Metrics after thresholding: correct, wrong and rejected predictions, and false positives on negatives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from edge_islr.core.config import Config
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example
from edge_islr.model.model_file import read_model
from edge_islr.recognition.classifier import Classifier, Guess
from edge_islr.recognition.context import Context
from edge_islr.recognition.spotter import detect_signs

WORD_METRICS = ("right_words", "wrong_words", "refusals")
THRESHOLDS = np.linspace(0, 1, 101).round(2).tolist()


@dataclass(frozen=True)
class EvaluationSet:
    """A model, and the examples and negatives that it is evaluated on."""

    model: Path
    examples: Sequence[Example]
    negatives: Sequence[Sample]
    context: Context = None


@dataclass(frozen=True)
class ModelOutputs:
    labelled_predictions: list[tuple[str, Guess]]
    """Each example's true label, and the model's prediction."""
    false_words: list[Guess]
    """The predictions that the spotter accepted on the negatives."""
    minutes: float
    """The total duration of the negatives."""
    false_suggestion_count: int = 0
    """The number of `unknown` events with suggestions on the negatives."""
    context: Context = None

    @property
    def expected_predictions(self) -> list[tuple[str, Guess]]:
        return [pair for pair in self.labelled_predictions if is_expected(pair[0], self.context)]

    @property
    def outside_predictions(self) -> list[Guess]:
        """The predictions for the examples whose true label is outside the context."""
        return [p for label, p in self.labelled_predictions if not is_expected(label, self.context)]


def is_expected(label: str, context: Context) -> bool:
    return context is None or label in context


def run_evaluation_set(evaluation_set: EvaluationSet, classifier: Classifier, config: Config) -> ModelOutputs:
    labelled_predictions = [
        (e.label, classifier.classify_clip(e.load_clip(), evaluation_set.context))
        for e in tqdm(evaluation_set.examples, "classifying", unit="clip")
    ]
    events = []
    duration_s = 0.0
    for sample in tqdm(
        evaluation_set.negatives, "negatives", unit="clip", disable=not evaluation_set.negatives
    ):
        clip = sample.load_clip()
        events += detect_signs(classifier, config, clip, [evaluation_set.context])
        duration_s += float(clip.t[-1] - clip.t[0])
    return ModelOutputs(
        labelled_predictions,
        false_words=[event.guess for event in events if event.topic == "sign"],
        minutes=duration_s / 60,
        false_suggestion_count=sum(bool(event.guess.suggestions) for event in events),
        context=evaluation_set.context,
    )


def compute_word_rates(words: Sequence[tuple[str, str | None]]) -> dict[str, float]:
    """Score (true label, accepted label or None) pairs. The three rates sum to 1, or are 0 without pairs."""
    correct_count = sum(label == word for label, word in words)
    rejected_count = sum(word is None for _, word in words)
    counts = correct_count, len(words) - correct_count - rejected_count, rejected_count
    return {metric: count / max(len(words), 1) for metric, count in zip(WORD_METRICS, counts, strict=True)}


def score_suggestions(runs: Sequence[ModelOutputs]) -> dict[str, float]:
    """Score the suggestions for the expected examples, pooled over `runs`."""
    pairs = [pair for run in runs for pair in run.expected_predictions]
    reached_count = sum(p.label == label or p.suggestions[:1] == [label] for label, p in pairs)
    return {
        "right_or_suggested": reached_count / max(len(pairs), 1),
        "suggestions": sum(bool(p.suggestions) for _, p in pairs) / max(len(pairs), 1),
    }


def score_outside_signs(runs: Sequence[ModelOutputs]) -> dict[str, Any]:
    """Score the examples outside the context, pooled over `runs`. The rates are None if there are none."""
    predictions = [prediction for run in runs for prediction in run.outside_predictions]
    counts = {
        "outside_words": sum(prediction.label is not None for prediction in predictions),
        "outside_suggestions": sum(bool(prediction.suggestions) for prediction in predictions),
    }
    rates = {metric: count / len(predictions) if predictions else None for metric, count in counts.items()}
    return rates | {"outside_clips": len(predictions)}


def score_negatives(runs: Sequence[ModelOutputs], threshold: float = 0) -> dict[str, Any]:
    """Count false positives with confidence >= `threshold`. Their rate is None without negatives."""
    words = Counter(
        prediction.label
        for run in runs
        for prediction in run.false_words
        if prediction.confidence >= threshold
    )
    minutes = sum(run.minutes for run in runs)
    suggestion_count = sum(run.false_suggestion_count for run in runs)
    return {
        "false_words_per_minute": words.total() / minutes if minutes else None,
        "false_suggestions_per_minute": suggestion_count / minutes if minutes else None,
        "negative_minutes": minutes,
        "false_words": dict(words.most_common()),
    }


def compute_threshold_curve(evaluation_sets: Sequence[EvaluationSet], config: Config) -> list[dict[str, Any]]:
    """Compute the rates at each of THRESHOLDS, from one run with `min_confidence` 0."""
    recognition = config.recognition.model_copy(update={"min_confidence": 0})
    config = config.model_copy(update={"recognition": recognition})
    runs = [
        run_evaluation_set(evaluation_set, Classifier(config, read_model(evaluation_set.model)), config)
        for evaluation_set in evaluation_sets
    ]
    labelled_predictions = [pair for run in runs for pair in run.expected_predictions]
    return [
        {
            "threshold": threshold,
            **compute_word_rates(
                [
                    (label, prediction.label if prediction.confidence >= threshold else None)
                    for label, prediction in labelled_predictions
                ]
            ),
            "false_words_per_minute": score_negatives(runs, threshold)["false_words_per_minute"],
        }
        for threshold in THRESHOLDS
    ]
