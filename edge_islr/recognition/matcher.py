"""Nearest-neighbour matching of a window's embedding against the exemplars of signs."""

from collections.abc import Callable, Sequence

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.features.encoder_input import VIEW_PENALTIES
from edge_islr.model.encoder import INT8_SCALE, Embeddings
from edge_islr.recognition.parameters import MATCHING


def compute_alignment_terms(step_count: int) -> tuple[Array, Array]:
    """Return the (steps, steps) penalty for matching two steps, and each step's weight in the similarity.

    The first and last steps have about half the weight, since they are partly transitions.
    """
    phases = np.linspace(0, 1, step_count, dtype=np.float32)
    weights = np.exp(-3 * np.square(phases - 0.5))
    return MATCHING.time_offset_penalty * np.abs(phases[:, None] - phases), weights / weights.sum()


class Matcher:
    def __init__(
        self,
        exemplars: Embeddings,
        exemplar_counts: Sequence[int],
        signer_counts: Sequence[int],
        sign_count: int,
    ) -> None:
        """`exemplars` are grouped by sign, and the two sequences give each sign's counts."""
        self._exemplars = exemplars
        self._exemplar_counts = np.array(exemplar_counts)
        self._signer_counts = np.array(signer_counts)
        self._first_indices = self._exemplar_counts.cumsum() - self._exemplar_counts
        self._sign_count = sign_count
        self._offset_penalties, self._step_weights = compute_alignment_terms(
            exemplars.step_embeddings.shape[2]
        )

    def compute_coarse_scores(self, window: Embeddings) -> tuple[Array, Array]:
        """Return the pooled embeddings' similarity for each exemplar, and its maximum for each sign."""
        scores = (
            window.pooled_embeddings @ self._exemplars.pooled_embeddings.T - VIEW_PENALTIES[:, None]
        ).max(0)
        scores -= self._exemplars.cohort_scores / 2  # Hub exemplars would otherwise dominate a shortlist.
        return scores, np.maximum.reduceat(scores, self._first_indices)

    def compute_match_features(
        self, window: Embeddings, signs: Array, exemplar_scores: Array, embed_reversed: Callable[[int], Array]
    ) -> Array:
        """Return the (signs, MATCH_COLUMNS) features. A sign's row does not depend on the other `signs`.

        `exemplar_scores` come from `compute_coarse_scores`, and `embed_reversed` gives the step embeddings of
        a time-reversed exemplar.
        """
        neighbors = self._select_neighbors(signs, exemplar_scores)
        unique, inverse = np.unique(neighbors, return_inverse=True)
        similarities = self.compute_similarities(window, unique)[inverse.reshape(neighbors.shape)]
        part_similarities = similarities.max(1)  # Each part may match another exemplar best.
        similarity = part_similarities.mean(1)
        neighbor_similarities = similarities.mean(2)
        nearest = neighbors[np.arange(len(signs)), neighbor_similarities.argmax(1)]
        reversal_gains = np.zeros(len(signs))
        if (is_close := similarity > MATCHING.reversal_check_min_similarity).any():
            reversed_similarities = self._align_steps(
                window, np.array([*map(embed_reversed, nearest[is_close])])
            )
            reversal_gains[is_close] = reversed_similarities.mean(1) - neighbor_similarities[is_close].max(1)
        log_duration_ratios = np.log(window.durations_s[0] / self._exemplars.durations_s[nearest])
        log_motion_ratios = np.log(self._exemplars.motion_extents[nearest] / window.motion_extents[0])
        tolerance = MATCHING.log_ratio_tolerance
        columns = [
            similarity,
            neighbor_similarities.mean(1) - similarity,
            (MATCHING.min_part_similarity - part_similarities.min(1)).clip(0),
            reversal_gains.clip(0),
            self._exemplars.cohort_scores[nearest],
            window.cohort_scores[0],
            np.log(self._exemplar_counts[signs]),
            np.log(self._signer_counts[signs]),
            np.log(self._sign_count),
            np.square((-log_duration_ratios - tolerance).clip(0, 3)),
            np.square((log_duration_ratios - tolerance).clip(0, 3)),
            (log_motion_ratios - tolerance).clip(0, 3),
            1,
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=1)

    def compute_similarities(self, window: Embeddings, exemplar_indices: Array) -> Array:
        """Return (exemplars, parts) similarities, in the view of the window that suits each exemplar best."""
        return self._align_steps(window, self._exemplars.step_embeddings[exemplar_indices])

    def _align_steps(self, window: Embeddings, step_embeddings: Array) -> Array:
        """Match each step with the most similar step of the other side, penalised by their time offset."""
        view_count, part_count, step_count, width = window.step_embeddings.shape
        queries = window.step_embeddings.transpose(1, 2, 0, 3).reshape(part_count, -1, width)
        queries = queries / np.float32(INT8_SCALE * INT8_SCALE)
        keys = step_embeddings.transpose(1, 2, 0, 3).astype(np.float32, order="C")
        # The steps are on the leading axes, along which NumPy finds maxima fastest.
        cosines = (queries[:, None] @ keys.swapaxes(2, 3)).reshape(part_count, step_count, step_count, -1)
        cosines -= self._offset_penalties[..., None]
        scores = (self._step_weights @ (cosines.max(1) + cosines.max(2)) / 2).reshape(
            part_count, view_count, -1
        )
        scores -= VIEW_PENALTIES[:, None]
        return scores[:, scores.sum(0).argmax(0), np.arange(len(step_embeddings))].T

    def _select_neighbors(self, signs: Array, exemplar_scores: Array) -> Array:
        """Return (signs, neighbor_count) exemplar indices. A sign with too few repeats its last."""
        counts = self._exemplar_counts[signs, None]
        ranks = np.arange(max(counts.max(), MATCHING.neighbor_count))
        indices = self._first_indices[signs, None] + np.minimum(ranks, counts - 1)
        order = np.argsort(np.where(ranks < counts, -exemplar_scores[indices], np.inf), axis=1, kind="stable")
        return np.take_along_axis(indices, order[:, : MATCHING.neighbor_count], axis=1)
