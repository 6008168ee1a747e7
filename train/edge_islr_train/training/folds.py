"""Signer-independent splits, so that a score estimates the performance on unseen signers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from edge_islr.datasets.examples import Example, list_labels, list_signers
from edge_islr.utils.errors import BadInput
from edge_islr_train.training.protocols import Fold, Protocol
from edge_islr_train.training.recipes import TrainingPlan

# If no signer can be held out for validation, one in this many recordings of each sign is.
VALIDATION_STRIDE = 5


@dataclass(frozen=True)
class Split:
    train: list[Example]
    validation: list[Example]
    test: list[Example]


def build_folds(protocol: Protocol | Fold, examples: Sequence[Example], plan: TrainingPlan) -> list[Fold]:
    if isinstance(protocol, Fold):
        return [validate_fixed_fold(protocol, examples, plan)]
    return build_protocol_folds(protocol, examples, plan)


def build_protocol_folds(protocol: Protocol, examples: Sequence[Example], plan: TrainingPlan) -> list[Fold]:
    """`lopo` tests each signer once; `nested-lopo` does so once for each other signer as validation."""
    signers = list_signers(examples)
    if "" in signers:
        unnamed = next(example.name for example in examples if not example.signer)
        raise BadInput(
            f"{protocol} splits by signer, and {unnamed} has none. Fill the manifest's signer column."
        )
    needs_validation = protocol == "nested-lopo" or plan.recipe.early_stopping_epochs is not None
    if len(signers) < 2 + needs_validation:
        raise BadInput(
            f"{protocol} needs {2 + needs_validation} signers here, and the data set has {len(signers)}."
        )
    if protocol == "nested-lopo":
        return [Fold((test,), (validation,)) for test, validation in permutations(signers, 2)]
    signer_pairs = zip(signers, [*signers[1:], signers[0]], strict=True)
    return [Fold((test,), (validation,) if needs_validation else ()) for test, validation in signer_pairs]


def validate_fixed_fold(fold: Fold, examples: Sequence[Example], plan: TrainingPlan) -> Fold:
    """Return `fold` if its signers exist, are disjoint and leave some for training. Else raise BadInput."""
    signers = list_signers(examples)
    held_out = [*fold.test, *fold.validation]
    _require_signers(held_out, signers)
    if set(fold.test) & set(fold.validation) or set(signers) <= set(held_out):
        raise BadInput("Test, validation and training each need signers of their own.")
    if plan.recipe.early_stopping_epochs is not None and not fold.validation:
        raise BadInput("This recipe stops early on a validation signer. Name one with --validation-signer.")
    return fold


def remove_signers(examples: Sequence[Example], signers: Sequence[str]) -> list[Example]:
    _require_signers(signers, list_signers(examples))
    return [example for example in examples if example.signer not in signers]


def _require_signers(requested: Sequence[str], signers: Sequence[str]) -> None:
    if unknown := [signer for signer in requested if signer not in signers]:
        raise BadInput(f"The data set has no signer {unknown[0]!r}. It has: {', '.join(signers)}.")


def split_examples(examples: Sequence[Example], fold: Fold) -> Split:
    held_out = {*fold.test, *fold.validation}
    return Split(
        train=[e for e in examples if e.signer not in held_out and e.is_usable],
        validation=[e for e in examples if e.signer in fold.validation],
        test=[e for e in examples if e.signer in fold.test],
    )


def split_for_training(examples: Sequence[Example], plan: TrainingPlan) -> Split:
    """Use all clips for training, except the validation clips of a recipe that stops early."""
    full_split = split_examples(examples, Fold())
    if plan.recipe.early_stopping_epochs is None:
        return full_split
    labels = list_labels(full_split.train)
    signers = list_signers(full_split.train)
    for signer in reversed(signers):
        by_signer = split_examples(examples, Fold(validation=(signer,)))
        if len(signers) > 2 and list_labels(by_signer.train) == labels:
            return by_signer
    rng = np.random.default_rng(plan.seed)
    indices_by_label = [
        rng.permutation([i for i, e in enumerate(full_split.train) if e.label == label]) for label in labels
    ]
    validation_indices = {index for indices in indices_by_label for index in indices[1::VALIDATION_STRIDE]}
    if not validation_indices:
        raise BadInput("This recipe validates on held-out recordings, and each sign has only one. Add more.")
    return Split(
        [e for i, e in enumerate(full_split.train) if i not in validation_indices],
        [full_split.train[i] for i in validation_indices],
        [],
    )
