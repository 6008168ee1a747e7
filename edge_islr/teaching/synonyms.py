"""Finds labels with the same sign. As rivals they would split its probability, and neither would be given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.model.encoder import Encoder
from edge_islr.model.exemplars import Exemplar
from edge_islr.recognition.matcher import Matcher


@dataclass(frozen=True)
class SynonymParameters:
    """A pair of similarities is the mean over the encoder's parts, and the minimum. A minimal pair differs in
    one part. Two different signs by one person reach (0.91, 0.82), and two encodings of one video 0.95.
    """

    min_pooled_similarity: float = 0.88  # Other labels are not compared,
    shortlist_size: int = 3  # and nor are more than this many for each label.
    min_pairwise_similarities: tuple[float, float] = (0.92, 0.85)  # of every exemplar to the other label
    # With this many exemplars of both labels, the medians suffice, unless one exemplar is another form.
    min_sample_size: int = 3
    min_median_similarities: tuple[float, float] = (0.85, 0.74)
    min_same_form_similarity: float = 0.6
    # On average, an exemplar is at most this much more similar to its own label than to the other.
    max_separation: float = 0.02
    min_confusable_similarity: float = 0.85
    min_copy_similarity: float = 0.98


SYNONYMS = SynonymParameters()


@dataclass(frozen=True)
class LabelComparison:
    """The exemplars of `label` and then those of `other`, N in all, each compared with both labels."""

    label: str
    other: str
    label_count: int
    """The number of exemplars of `label`."""
    nearest: Array
    """(N,) the index of the most similar exemplar of the opposite label."""
    cross_similarities: Array
    """(N, 2) the mean and the minimum of the parts' similarities to that exemplar."""
    own_similarities: Array
    """(N,) the similarity to the nearest other exemplar of the same label, or infinity if there is none."""

    @property
    def is_same_sign(self) -> bool:
        cross = self.cross_similarities
        separations = (self.own_similarities - cross[:, 0])[np.isfinite(self.own_similarities)]
        if len(separations) and separations.mean() > SYNONYMS.max_separation:
            return False
        return bool((cross >= SYNONYMS.min_pairwise_similarities).all()) or bool(
            min(self.label_count, len(cross) - self.label_count) >= SYNONYMS.min_sample_size
            and (np.median(cross, axis=0) >= SYNONYMS.min_median_similarities).all()
            and cross[:, 0].min() >= SYNONYMS.min_same_form_similarity
        )

    @property
    def is_confusable(self) -> bool:
        return bool(np.median(self.cross_similarities[:, 0]) >= SYNONYMS.min_confusable_similarity)

    def list_copies(self) -> list[tuple[int, int]]:
        """Return the two indices of each recording that both labels have, the better fitting one first."""
        is_copy = self.cross_similarities[: self.label_count, 0] >= SYNONYMS.min_copy_similarity
        pairs = [(index, int(self.nearest[index])) for index in np.flatnonzero(is_copy).tolist()]
        return [(a, b) if self.own_similarities[a] > self.own_similarities[b] else (b, a) for a, b in pairs]


class LabelComparator:
    def __init__(self, encoder: Encoder, signs: Mapping[str, Sequence[Exemplar]]) -> None:
        """Every value of `signs` has at least one exemplar."""
        self._labels = list(signs)
        counts = [len(group) for group in signs.values()]
        self._first_rows = np.cumsum(counts) - counts
        self._rows = dict(zip(signs, np.split(np.arange(sum(counts)), self._first_rows[1:]), strict=True))
        exemplars = [exemplar for group in signs.values() for exemplar in group]
        embeddings = encoder.embed_exemplars(exemplars)
        self._pooled = embeddings.pooled_embeddings
        self._matcher = Matcher(embeddings, counts, [1] * len(counts), len(counts))
        self._embed_views = lru_cache(512)(lambda row: encoder.embed_window(exemplars[row].to_sequence()))

    def compare_with_nearest(self, label: str, excluded: Collection[str]) -> list[LabelComparison]:
        """Compare `label` with the labels most like it, except the `excluded` ones. The nearest is first."""
        similarities = (self._pooled[self._rows[label]] @ self._pooled.T).max(0)
        scores = np.maximum.reduceat(similarities, self._first_rows)
        candidates = np.flatnonzero(scores >= SYNONYMS.min_pooled_similarity)
        ranked = (self._labels[index] for index in candidates[np.argsort(-scores[candidates], kind="stable")])
        others = [other for other in ranked if other != label and other not in excluded]
        return [self._compare_labels(label, other) for other in others[: SYNONYMS.shortlist_size]]

    def _compare_labels(self, label: str, other: str) -> LabelComparison:
        rows = np.r_[self._rows[label], self._rows[other]]
        parts = np.array([self._matcher.compute_similarities(self._embed_views(row), rows) for row in rows])
        means = parts.mean(2)
        np.fill_diagonal(means, -np.inf)
        label_count = len(self._rows[label])
        is_label = np.arange(len(rows)) < label_count
        is_own = is_label[:, None] == is_label
        nearest = np.where(is_own, -np.inf, means).argmax(1)
        cross_parts = parts[np.arange(len(rows)), nearest]
        own = np.where(is_own, means, -np.inf).max(1)
        own[np.isinf(own)] = np.inf
        cross = np.stack([cross_parts.mean(1), cross_parts.min(1)], 1)
        return LabelComparison(label, other, label_count, nearest, cross, own)
