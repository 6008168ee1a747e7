"""Describes a model's signs and metadata, for `model show`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from edge_islr.model.builder import get_all_exemplars, get_taught_exemplars
from edge_islr.model.calibration import FEATURE_COLUMNS
from edge_islr.model.encoder import Encoder
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.model.model_file import ModelFile, ModelInfo
from edge_islr.recognition.context import resolve_context
from edge_islr.recognition.exemplar_index import ExemplarIndex

# Among 200 WLASL signs with three exemplars each, one pair in 200 reaches this similarity. Those pairs cause
# two thirds of the confident errors.
MIN_CONFUSABLE_SIMILARITY = 0.75
QUERIES_PER_SIGN = 3  # Number of each sign's exemplars that are matched against all other exemplars.
MAX_CONFUSABLE_LABELS = 3


def describe_model(model: ModelFile, expected_labels: Collection[str] | None = None) -> dict[str, Any]:
    """With `expected_labels`, `signs` has only those, and they are compared only with each other."""
    info = model.info
    context = resolve_context(expected_labels, info.all_labels)
    labels = [label for label in info.all_labels if context is None or label in context]
    all_exemplars = get_all_exemplars(info)
    exemplars = {label: all_exemplars[label] for label in labels}
    confusable_labels = find_confusable_labels(exemplars, Encoder(model.name, model.encoder))
    trained_labels = set(info.labels)
    synonym_groups: dict[str, list[str]] = {}
    for label, first in info.synonyms.items():
        synonym_groups[label] = synonym_groups.setdefault(first, [first])
        synonym_groups[label].append(label)
    description = {
        **info.about.model_dump(),
        "sources": [source.model_dump() for source in info.sources],
        "sha256": model.sha256,
        "labels": list(info.all_labels),
        "signs": {
            label: {
                "display": info.display.get(label),
                **_count_recordings_and_signers(info, label, is_trained=label in trained_labels),
                "confused_with": confusable_labels.get(label, []),
                "synonyms": [other for other in synonym_groups.get(label, ()) if other != label],
            }
            for label in labels
        },
        "trackers": list(info.trackers),
        "training": {
            key: value for key, value in info.training.items() if key not in ("signs", "signer_ids")
        },
    }
    if context is None:
        return description
    pairs = {
        tuple(sorted((label, other)))
        for label in labels
        for other in [*confusable_labels.get(label, ()), *synonym_groups.get(label, ())]
        if other != label and other in context
    }
    unchecked = [label for label in labels if not exemplars[label]]
    return description | {"expect": {"confusable_pairs": sorted(map(list, pairs)), "unchecked": unchecked}}


def find_confusable_labels(
    exemplars: Mapping[str, Sequence[Exemplar]], encoder: Encoder
) -> dict[str, list[str]]:
    """Map each label with exemplars to those that reach MIN_CONFUSABLE_SIMILARITY, most similar first."""
    labels = [label for label in exemplars if exemplars[label]]
    if len(labels) < 2:
        return {}
    index = ExemplarIndex(
        encoder, {label: ExemplarSet.model_construct(takes=exemplars[label]) for label in labels}
    )
    similarities: dict[str, dict[str, float]] = {label: {} for label in labels}
    for label in labels:
        for exemplar in exemplars[label][:QUERIES_PER_SIGN]:
            evidence = index.match_window(encoder.embed_window(exemplar.to_sequence()))
            for other, similarity in zip(
                evidence.labels, evidence.features[:, FEATURE_COLUMNS["similarity"]], strict=True
            ):
                if other != label and similarity >= similarities[label].get(other, MIN_CONFUSABLE_SIMILARITY):
                    similarities[label][other] = similarities[other][label] = similarity
    return {
        label: sorted(others, key=others.__getitem__, reverse=True)[:MAX_CONFUSABLE_LABELS]
        for label, others in similarities.items()
    }


def _count_recordings_and_signers(info: ModelInfo, label: str, *, is_trained: bool) -> dict[str, Any]:
    """Return the totals and the trained and taught counts. A count that the model does not store is None."""
    trained = _get_trained_counts(info, label) if is_trained else None
    taught = _get_taught_counts(info, label)
    parts = list(filter(None, (trained, taught)))
    recording_counts = [part["takes"] for part in parts if part["takes"]]
    return {
        "takes": sum(recording_counts) if recording_counts else None,
        # The overlap between the two parts' signers is unknown, so this is a lower bound.
        "signers": max((part["signers"] for part in parts if part["signers"]), default=None),
        "trained": trained,
        "taught": taught,
    }


def _get_taught_counts(info: ModelInfo, label: str) -> dict[str, Any] | None:
    if not (exemplars := get_taught_exemplars(info, label)):
        return None
    has_signers = all(exemplar.signer is not None for exemplar in exemplars)
    return {"takes": len(exemplars), "signers": info.taught[label].signer_count if has_signers else None}


def _get_trained_counts(info: ModelInfo, label: str) -> dict[str, Any]:
    """`info.training` is free-form, so anything but integers under the expected keys counts as missing."""
    signs = info.training.get("signs")
    match signs.get(label) if isinstance(signs, dict) else None:
        case {"takes": int(recording_count), "signers": int(signer_count)}:
            return {"takes": recording_count, "signers": signer_count}
    return {"takes": None, "signers": None}
