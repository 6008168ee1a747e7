"""The embedded exemplars of a model's signs, and the candidate signs that they give for a window."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.model.calibration import FEATURE_COLUMNS, FEATURE_NAMES, MATCH_COLUMNS
from edge_islr.model.encoder import INT8_SCALE, Embeddings, Encoder, concatenate_embeddings
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.recognition.context import Context
from edge_islr.recognition.matcher import Matcher
from edge_islr.recognition.parameters import MATCHING

NetworkScorer = Callable[[], Array]
"""Runs the network on one window, and returns the `network_log_odds` feature of each trained sign."""


@dataclass(frozen=True)
class WindowEvidence:
    """The K candidate signs of one window. All contexts share it."""

    labels: list[str]
    """A label that is both trained and taught can occur twice."""
    outputs: Array
    """(K,) each trained candidate's index among the trained signs, and -1 for a taught one."""
    features: Array
    """(K, FEATURE_NAMES), with 0 for those of the spotter and the network."""
    shortlist_size: int
    """The number of leading candidates that compete in every context. The others were added by a context."""
    duration_s: float
    run_network: NetworkScorer | None = None

    @cached_property
    def network_log_odds(self) -> Array:
        """(K,) with 0 for taught candidates. The network runs on first use."""
        return np.where(self.outputs < 0, 0, self.run_network()[self.outputs] if self.run_network else 0)


class ExemplarIndex:
    def __init__(
        self,
        encoder: Encoder,
        taught: Mapping[str, ExemplarSet],
        references: Mapping[str, ExemplarSet] | None = None,
        trained_labels: Sequence[str] = (),
        embed: Callable[[Sequence[Exemplar], bool], Embeddings] | None = None,
    ) -> None:
        """`embed` replaces the encoder for the exemplars of one kind. Its flag is true for references."""
        references = {label: sign for label, sign in (references or {}).items() if label in trained_labels}
        signs = [*references.values(), *taught.values()]
        unreferenced = [label for label in trained_labels if label not in references]
        self._labels = [*references, *taught, *unreferenced]
        self._unreferenced_rows = np.arange(len(signs), len(self._labels))
        outputs = {label: output for output, label in enumerate(trained_labels)}
        self._outputs = np.array(
            [*map(outputs.get, references), *[-1] * len(taught), *map(outputs.get, unreferenced)]
        )
        self._matcher = None
        if signs:
            embed = embed or (lambda exemplars, _: encoder.embed_exemplars(exemplars))
            kinds = (references, True), (taught, False)
            parts = [embed(list_exemplars(kind), are_references) for kind, are_references in kinds if kind]
            self._matcher = Matcher(
                smooth_across_signers(concatenate_embeddings(parts), signs),
                [len(sign.takes) for sign in signs],
                [sign.signer_count for sign in signs],
                len(set(self._labels)),
            )
        exemplars = [*list_exemplars(references), *list_exemplars(taught)]
        # Few exemplars ever match a window closely, so their reversed embeddings are computed on demand.
        self._embed_reversed = cache(
            lambda index: encoder.embed_sequences(
                [exemplars[index].to_sequence().reverse_time()]
            ).step_embeddings[0]
        )
        self._get_context_rows = lru_cache(64)(
            lambda context: np.flatnonzero([label in context for label in self._labels[: len(signs)]])
        )

    def match_window(
        self, window: Embeddings, contexts: Iterable[Context] = (), run_network: NetworkScorer | None = None
    ) -> WindowEvidence:
        """Return the evidence for the most similar signs, overall and within each of `contexts`."""
        rows = self._unreferenced_rows
        features = np.zeros((len(rows), len(FEATURE_NAMES)))
        shortlist_size = len(rows)
        if self._matcher:
            exemplar_scores, sign_scores = self._matcher.compute_coarse_scores(window)
            signs = np.argsort(-sign_scores, kind="stable")[: MATCHING.shortlist_size].tolist()
            shortlist_size += len(signs)
            for context in filter(None, contexts):
                expected = self._get_context_rows(context)
                signs += expected[
                    np.argsort(-sign_scores[expected])[: MATCHING.context_shortlist_size]
                ].tolist()
            matched_rows = np.array(list(dict.fromkeys(signs)))
            rows = np.r_[rows, matched_rows]
            features = np.zeros((len(rows), len(FEATURE_NAMES)))
            features[-len(matched_rows) :, MATCH_COLUMNS] = self._matcher.compute_match_features(
                window, matched_rows, exemplar_scores, self._embed_reversed
            )
        features[:, FEATURE_COLUMNS["constant"]] = 1
        labels = [self._labels[row] for row in rows.tolist()]
        duration_s = float(window.durations_s[0])
        return WindowEvidence(labels, self._outputs[rows], features, shortlist_size, duration_s, run_network)


def list_exemplars(signs: Mapping[str, ExemplarSet]) -> list[Exemplar]:
    return [exemplar for sign in signs.values() for exemplar in sign.takes]


def smooth_across_signers(embeddings: Embeddings, signs: Iterable[ExemplarSet]) -> Embeddings:
    """Mix each exemplar with other signers' exemplars of its sign, which averages out individual style.

    `embeddings` are in the order of `signs`. A sign with one signer is unchanged.
    """
    steps = embeddings.step_embeddings.copy()
    rows = slice(0, 0)
    for sign in signs:
        rows = slice(rows.stop, rows.stop + len(sign.takes))
        if sign.signer_count > 1:
            signers = np.array([exemplar.signer for exemplar in sign.takes])
            pooled = embeddings.pooled_embeddings[rows]
            # Similar exemplars weigh most, so that two variants of one word stay apart.
            weights = np.square((pooled @ pooled.T).clip(0)) * (signers[:, None] != signers)
            weights *= MATCHING.signer_smoothing / weights.sum(1, keepdims=True).clip(0.1)
            np.fill_diagonal(weights, 1 - MATCHING.signer_smoothing)
            mixed = np.tensordot(weights, steps[rows], 1)
            steps[rows] = np.rint(INT8_SCALE * mixed / np.linalg.norm(mixed, axis=-1, keepdims=True).clip(1))
    return replace(embeddings, step_embeddings=steps)
