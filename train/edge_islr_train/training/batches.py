"""Sampling of augmented training batches."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example
from edge_islr.features.settings import LandmarkSequence
from edge_islr_train.augmentation.negatives import Negative, sample_negative, sample_recorded_negative
from edge_islr_train.augmentation.synthetic import synthesize_negative
from edge_islr_train.augmentation.tracker_artifacts import add_tracker_artifacts
from edge_islr_train.augmentation.windows import WindowSampler
from edge_islr_train.training.recipes import TrainingPlan

# Synthesis is slow, so only this many negatives are generated. They are reused on other bodies.
SYNTHETIC_POOL_SIZE = 1000


class BatchSampler:
    def __init__(self, plan: TrainingPlan, labels: Sequence[str], examples: Sequence[Example]) -> None:
        self._recipe = plan.recipe
        self._examples = examples
        self._adds_artifacts = plan.features.recipe == "edge" and plan.features.is_armless
        self._windows = WindowSampler(examples, plan.features) if plan.recipe.background_count else None
        self._negative_windows = WindowSampler(plan.negatives, plan.features) if plan.negatives else None
        self._synthetic_pool: list[LandmarkSequence] = []
        self._class_indices = {label: index for index, label in enumerate(labels)}
        self.class_count = len(labels) + bool(plan.recipe.background_count)

    def sample_batch(
        self, indices: Iterable[int], rng: np.random.Generator
    ) -> tuple[list[LandmarkSequence], Array]:
        """Return the augmented examples at `indices`, followed by negatives, and an (N, class_count) mask of
        the accepted targets.
        """
        positives = [(self._sample_positive(index, rng), self._examples[index].label) for index in indices]
        batch = [*positives, *self._sample_negatives(rng)]
        target_mask = np.zeros((len(batch), self.class_count), bool)
        target_mask[len(positives) :, -1] = True
        for row, (_, label) in enumerate(batch):
            if label is not None:
                target_mask[row, self._class_indices[label]] = True
        return [self._augment_sequence(sequence, rng) for sequence, _ in batch], target_mask

    def _augment_sequence(self, sequence: LandmarkSequence, rng: np.random.Generator) -> LandmarkSequence:
        sequence = self._recipe.augment(sequence, rng)
        return add_tracker_artifacts(sequence, rng) if self._adds_artifacts else sequence

    def _sample_positive(self, index: int, rng: np.random.Generator) -> LandmarkSequence:
        if self._windows:
            return self._windows.sample_window(self._windows.recordings[index], rng)
        return self._examples[index].motion

    def _sample_negatives(self, rng: np.random.Generator) -> Iterator[Negative]:
        background = range(self._recipe.background_count)
        if self._windows:
            yield from (sample_negative(self._windows, rng) for _ in background)
            for _ in range(self._recipe.synthetic_count):
                yield self._windows.retarget_to_random_body(self._sample_synthetic(rng), rng), None
        if self._negative_windows:
            yield from (sample_recorded_negative(self._negative_windows, rng) for _ in background)

    def _sample_synthetic(self, rng: np.random.Generator) -> LandmarkSequence:
        if len(self._synthetic_pool) == SYNTHETIC_POOL_SIZE:
            return self._synthetic_pool[rng.integers(SYNTHETIC_POOL_SIZE)]
        self._synthetic_pool.append(synthesize_negative(rng))
        return self._synthetic_pool[-1]
