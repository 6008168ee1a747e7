"""The training recipes, and the plan that combines one with the user's options."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_islr.datasets.examples import Example
from edge_islr.datasets.loader import Loader
from edge_islr.features.settings import FeatureSettings, LandmarkSequence, RecipeName
from edge_islr.features.subsets import read_subset
from edge_islr.utils.errors import BadInput
from edge_islr_train.augmentation import transforms

# Clips with at least this frame interval miss fast motion that a live camera captures.
MIN_SPARSE_INTERVAL_S = 0.15
# Fewer epochs than this fraction of the recipe's default cause a warning.
MIN_EPOCH_FRACTION = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    subset: str
    augment: Callable[[LandmarkSequence, np.random.Generator], LandmarkSequence]
    epochs: int
    min_steps: int
    """A small data set gets more epochs, until it has had this many batches."""
    batch_size: int
    min_batch_size: int
    """An epoch's last batch is left out if it is smaller: batch norm learns noise from a few clips."""
    learning_rate: float
    weight_decay: float
    one_cycle: bool
    """Whether to use AdamW with a one-cycle learning rate, and not plain Adam at a constant one."""
    label_smoothing: float
    background_count: int
    """Negatives per batch. Their target is the background class, whose index follows the last label's."""
    synthetic_count: int
    """Synthetic signs and gestures per batch, as further negatives."""
    early_stopping_epochs: int | None
    """Stop after this many epochs without a lower validation loss. None needs no validation clips."""
    revision: int
    """Increment on any change to the recipe's results, to invalidate cached folds."""


RECIPES: dict[RecipeName, Recipe] = {
    "paper": Recipe(
        subset="asl-2nd",
        augment=transforms.apply_paper_transforms,
        epochs=30,
        min_steps=0,
        batch_size=64,
        min_batch_size=2,
        learning_rate=1e-4,
        weight_decay=1e-4,
        one_cycle=False,
        label_smoothing=0.0,
        background_count=0,
        synthetic_count=0,
        early_stopping_epochs=5,
        revision=1,
    ),
    "edge": Recipe(
        subset="upper-body",
        augment=transforms.apply_edge_transforms,
        epochs=30,
        min_steps=300,
        batch_size=32,
        min_batch_size=16,
        learning_rate=1e-3,
        weight_decay=0.05,
        one_cycle=True,
        label_smoothing=0.05,
        background_count=9,
        synthetic_count=7,
        early_stopping_epochs=None,
        revision=4,
    ),
}


@dataclass(frozen=True)
class TrainingPlan:
    """All inputs that determine a training result, apart from the data set."""

    features: FeatureSettings
    epochs: int | None = None
    seed: int = 0
    network: str | None = None
    """`module:factory`, or None for ResNet-18."""
    negatives: Sequence[Example] = ()
    """Recordings of other signs or of no signing, used beside the generated negatives."""

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.features.recipe]

    @property
    def evaluates_ensemble(self) -> bool:
        """Whether a protocol scores the network together with the encoder, as a model does.

        With the paper's recipe or a custom network, the network is scored alone.
        """
        return self.features.recipe == "edge" and not self.network

    def with_negatives(self, loader: Loader, paths: Sequence[Path]) -> "TrainingPlan":
        if paths and not self.recipe.background_count:
            raise BadInput("The paper's recipe has no class for negatives. Leave out --negatives.")
        return replace(self, negatives=loader.load_negatives(paths, self.features))

    def remove_signers(self, signers: Sequence[str]) -> "TrainingPlan":
        """Drop the negatives by `signers`, so that held-out signers do not leak into training."""
        held_out = {signer.casefold() for signer in signers}
        return replace(self, negatives=[e for e in self.negatives if e.signer.casefold() not in held_out])

    def match_frame_interval(self, sequences: Sequence[LandmarkSequence]) -> "TrainingPlan":
        """If `sequences` are sparse, make the model downsample its input to their median frame interval."""
        interval_s = float(
            np.median(
                np.concatenate([np.diff(sequence.timestamps) for sequence in sequences] + [np.zeros(1)])
            )
        )
        if self.features.recipe != "edge" or interval_s < MIN_SPARSE_INTERVAL_S:
            return self
        return replace(
            self, features=self.features.model_copy(update={"frame_seconds": min(round(interval_s, 3), 2)})
        )

    def get_batch_offsets(self, clip_count: int) -> range:
        return range(0, max(clip_count - self.recipe.min_batch_size + 1, 1), self.recipe.batch_size)

    def compute_epoch_count(self, clip_count: int) -> int:
        min_epochs = math.ceil(self.recipe.min_steps / len(self.get_batch_offsets(clip_count)))
        return self.epochs or max(self.recipe.epochs, min_epochs)


def make_plan(
    recipe: RecipeName | None = None,
    *,
    subset: str | None = None,
    impute: bool = True,
    epochs: int | None = None,
    seed: int = 0,
    network: str | None = None,
) -> TrainingPlan:
    recipe = recipe or "edge"
    features = FeatureSettings(
        recipe=recipe, rows=read_subset(subset or RECIPES[recipe].subset), impute=impute
    )
    return TrainingPlan(features, epochs, seed, network)


def warn_if_undertrained(plan: TrainingPlan, clip_count: int) -> None:
    """Warn if `plan.epochs` is too low for `clip_count` training clips. Fewer clips need more epochs."""
    default_epochs = replace(plan, epochs=None).compute_epoch_count(clip_count)
    if plan.epochs and plan.epochs < MIN_EPOCH_FRACTION * default_epochs:
        log.warning(
            "--epochs %d leaves the network undertrained: on %d clips that is %d batches, and the recipe "
            "would run %d epochs. Expect fewer right words, or leave out --epochs.",
            plan.epochs,
            clip_count,
            plan.epochs * len(plan.get_batch_offsets(clip_count)),
            default_epochs,
        )
