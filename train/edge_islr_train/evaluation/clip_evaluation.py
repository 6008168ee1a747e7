"""Scoring a model on a data set, or a recipe under a protocol."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from edge_islr.core.config import Config
from edge_islr.core.labels import get_canonical_key
from edge_islr.datasets.dataset import Sample, warn_with_names
from edge_islr.datasets.examples import Example, list_labels, list_signers
from edge_islr.features.settings import FeatureSettings
from edge_islr.model.model_file import ModelInfo, read_model
from edge_islr.model.signers import can_identify_all_signers, find_signer_index
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.scorer import resolve_synonyms
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.clip_scores import (
    METRICS,
    ClipPrediction,
    build_predictions,
    count_confusions,
    score_by_label,
    score_by_signer,
    score_predictions,
)
from edge_islr_train.evaluation.crossvalidation import run_folds, train_fold_models
from edge_islr_train.evaluation.word_scores import (
    WORD_METRICS,
    EvaluationSet,
    ModelOutputs,
    is_expected,
    run_evaluation_set,
    score_negatives,
    score_outside_signs,
    score_suggestions,
)
from edge_islr_train.training.folds import build_folds, split_examples
from edge_islr_train.training.protocols import Fold, Protocol
from edge_islr_train.training.recipes import TrainingPlan, warn_if_undertrained

MAX_CONFUSED_PAIRS = 10
UNSEEN, SHARED, UNNAMED = "unseen signers", "shares signers with training", "may share signers with training"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    method: str
    features: FeatureSettings
    split: str
    """UNSEEN, SHARED or UNNAMED: whether the test signers were in the training set."""
    runs: list[tuple[Fold, list[ClipPrediction]]]
    model_outputs: Sequence[ModelOutputs] = ()
    """One for each run's model. Empty if only networks were evaluated."""
    context: Context = None

    @cached_property
    def predictions(self) -> list[ClipPrediction]:
        return [prediction for _, predictions in self.runs for prediction in predictions]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The metrics are means over the runs, as in the paper; the breakdowns pool all runs.

        The clips outside the context count only in the `outside_` metrics.
        """
        expected = self.select_expected(self.predictions)
        runs = [
            asdict(fold) | score_predictions(selected)
            for fold, predictions in self.runs
            if (selected := self.select_expected(predictions))
        ]
        confusions = count_confusions([prediction for prediction in expected if not prediction.is_correct])
        metrics = (*METRICS, "top5", *(WORD_METRICS if self.model_outputs else ()))
        values = {metric: [run[metric] for run in runs] if runs else [0] for metric in metrics}
        return {
            **{metric: float(np.mean(values[metric])) for metric in metrics},
            "std": {metric: float(np.std(values[metric])) for metric in metrics},
            **self._score_model_outputs(),
            "clips": len(expected),
            "method": self.method,
            "recipe": self.features.recipe,
            "split": self.split,
            "trackers": sorted({prediction.example.tracker or "unknown" for prediction in self.predictions}),
            "runs": runs,
            "signers": score_by_signer(expected),
            "signs": score_by_label(expected),
            "confused": [
                {"label": label, "guess": predicted, "clips": clip_count}
                for (label, predicted), clip_count in confusions.most_common(MAX_CONFUSED_PAIRS)
            ],
        }

    def select_expected(self, predictions: Iterable[ClipPrediction]) -> list[ClipPrediction]:
        return [p for p in predictions if is_expected(p.example.label, self.context)]

    def _score_model_outputs(self) -> dict[str, Any]:
        outputs = self.model_outputs
        if not outputs:
            return {}
        scores = score_negatives(outputs) | score_suggestions(outputs) | score_outside_signs(outputs)
        return scores | {"expect": None if self.context is None else sorted(self.context)}


def align_labels(examples: Sequence[Example], info: ModelInfo, context: Context) -> list[Example]:
    """Replace each example's label by the one that the model publishes for that sign in `context`.

    Labels match regardless of letter case, and synonyms are one sign.
    """
    model_labels = [*info.all_labels, *info.synonyms]
    labels_by_key = {get_canonical_key(label): label for label in model_labels}
    labels = list_labels(examples)
    known_labels = [
        label if label in model_labels else labels_by_key.get(get_canonical_key(label), label)
        for label in labels
    ]
    aligned = dict(zip(labels, resolve_synonyms(known_labels, info.synonyms, context), strict=True))
    if changes := [f"{label} as {known}" for label, known in aligned.items() if label != known]:
        log.info("Labels are scored as the model's spelling or synonym: %s.", ", ".join(changes))
    return [
        replace(e, label=aligned[e.label], sample=replace(e.sample, label=aligned[e.label])) for e in examples
    ]


def evaluate_model(classifier: Classifier, config: Config, evaluation_set: EvaluationSet) -> Evaluation:
    info = classifier.info
    examples = evaluation_set.examples
    classifier.warn_tracker_mismatch(example.tracker for example in examples)
    warn_with_names(
        "The model does not know these labels, so their clips count as errors",
        sorted(set(list_labels(examples)) - set(info.all_labels)) if evaluation_set.context is None else [],
    )
    if (
        info.training.get("negatives")
        and describe_split(info, (s.signer for s in evaluation_set.negatives)) == SHARED
    ):
        log.warning("The model has learnt from people in the negatives, so its false words may be too few.")
    outputs = run_evaluation_set(evaluation_set, classifier, config)
    signers = list_signers(examples)
    predictions = [
        ClipPrediction.from_model_prediction(e, predicted)
        for e, (_, predicted) in zip(examples, outputs.labelled_predictions, strict=True)
    ]
    runs = [(Fold(tuple(signers)), predictions)]
    return Evaluation("model", info.features, describe_split(info, signers), runs, [outputs], outputs.context)


def describe_split(info: ModelInfo, signers: Iterable[str]) -> str:
    """Return SHARED if the model was trained on any of `signers`, UNSEEN if on none, UNNAMED if unknown."""
    test_signers = set(signers)
    training_signer_ids = info.signer_ids
    if any(find_signer_index(training_signer_ids, signer) is not None for signer in test_signers - {""}):
        return SHARED
    return UNSEEN if "" not in test_signers and can_identify_all_signers(training_signer_ids) else UNNAMED


def evaluate_recipe(
    plan: TrainingPlan, examples: Sequence[Example], protocol: Protocol | Fold, workers: Workers
) -> Evaluation:
    """Train and test on each fold of a protocol, or on one fixed fold."""
    method = "fixed split" if isinstance(protocol, Fold) else protocol
    folds = build_folds(protocol, examples, plan)
    labels = list_labels(examples)
    runs = [
        (fold, build_predictions(split_examples(examples, fold).test, labels, probabilities))
        for fold, probabilities in zip(folds, run_folds(plan, examples, folds, workers), strict=True)
    ]
    warn_if_undertrained(plan, len(split_examples(examples, folds[0]).train))
    has_signer_names = "" not in list_signers([*examples, *plan.negatives])
    return Evaluation(method, plan.features, UNSEEN if has_signer_names else UNNAMED, runs)


def build_fold_evaluation_sets(
    plan: TrainingPlan,
    examples: Sequence[Example],
    protocol: Protocol | Fold,
    workers: Workers,
    negatives: Sequence[Sample],
    context: Context = None,
) -> list[EvaluationSet]:
    """Train a model for each fold, to be evaluated on the fold's test examples and on `negatives`.

    Each set also has the plan's negatives by its test signers, which were excluded from its training.
    """
    folds = build_folds(protocol, examples, plan)
    evaluation_sets = []
    for fold, model in zip(folds, train_fold_models(plan, examples, folds, workers), strict=True):
        training_samples = {example.sample for example in plan.remove_signers(fold.test).negatives}
        unseen = [example.sample for example in plan.negatives if example.sample not in training_samples]
        evaluation_sets.append(
            EvaluationSet(model, split_examples(examples, fold).test, [*negatives, *unseen], context)
        )
    return evaluation_sets


def with_word_scores(
    evaluation: Evaluation, evaluation_sets: Sequence[EvaluationSet], config: Config
) -> Evaluation:
    """Add the outputs of each fold's complete model to `evaluation`, which scored the folds' networks.

    A context changes the ranking, so with one the top-1 labels are also the complete models'.
    """
    context = evaluation_sets[0].context
    outputs = [
        run_evaluation_set(evaluation_set, Classifier(config, read_model(evaluation_set.model)), config)
        for evaluation_set in evaluation_sets
    ]
    runs = [
        (
            fold,
            [
                replace(p, model_prediction=predicted)
                if context is None
                else ClipPrediction.from_model_prediction(p.example, predicted)
                for p, (_, predicted) in zip(predictions, fold_outputs.labelled_predictions, strict=True)
            ],
        )
        for (fold, predictions), fold_outputs in zip(evaluation.runs, outputs, strict=True)
    ]
    return replace(evaluation, runs=runs, model_outputs=outputs, context=context)
