"""Copies one model's exemplars into another, with their signers and without duplicates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from edge_islr.model.builder import get_all_exemplars, get_taught_exemplars, set_taught_exemplars
from edge_islr.model.exemplars import MAX_EXEMPLARS_PER_SIGN, Exemplar
from edge_islr.model.model_file import ModelInfo


@dataclass(frozen=True)
class SignWarning:
    label: str | None
    """None for a warning about the data set as a whole."""
    message: str


@dataclass
class ChangeReport:
    """The result of teaching or merging, for the command line and the console."""

    taught: list[str] = field(default_factory=list)
    """The source's labels that the new model has as taught signs."""
    already_known: list[str] = field(default_factory=list)
    """The source's labels that the model's network recognised without being taught."""
    warnings: list[SignWarning] = field(default_factory=list)

    def add_warning(self, label: str | None, message: str) -> None:
        self.warnings.append(SignWarning(label, message))


def merge_exemplars(target: ModelInfo, source: ModelInfo, report: ChangeReport) -> ModelInfo:
    """Return `target` with the exemplars of `source` that it lacks, as taught exemplars."""
    existing = {
        exemplar.get_fingerprint(): (label, exemplar)
        for label, group in get_all_exemplars(target).items()
        for exemplar in group
    }
    candidates = get_all_exemplars(source)
    duplicate_pairs = [
        (exemplar, existing[fingerprint][1])
        for group in candidates.values()
        for exemplar in group
        if (fingerprint := exemplar.get_fingerprint()) in existing
    ]
    signer_ids, indices = _merge_signer_ids(target.signer_ids, source.signer_ids, duplicate_pairs)
    merged = {}
    for label, group in candidates.items():
        current = get_taught_exemplars(target, label)
        if new := _select_new_exemplars(
            label, group, existing, MAX_EXEMPLARS_PER_SIGN - len(current), report
        ):
            remapped = [
                exemplar.model_copy(update={"signer": indices.get(exemplar.signer)}) for exemplar in new
            ]
            merged[label] = [*current, *remapped]
    # Only a reference that was sampled from the avatar has no signer.
    if sampled := [
        label for label in merged if label in source.references and candidates[label][-1].signer is None
    ]:
        report.add_warning(
            None,
            f"{len(sampled)} trained signs, such as {sampled[0]!r}, have no takes in their model. "
            "They were taught from the avatar, and will often be missed until you teach them real takes.",
        )
    report.taught = list(merged)
    # Fitting a trajectory is slow, and a sign that is copied whole has one already.
    copied = {
        label for label in merged.keys() - target.all_labels if len(merged[label]) == len(candidates[label])
    }
    trajectories = {label: trajectory for label, trajectory in source.motions.items() if label in copied}
    labels = {*target.all_labels, *merged}
    synonyms = {
        label: target.synonyms.get(first, first)
        for label, first in source.synonyms.items()
        if label in copied and first in labels
    }
    fields = {
        "training": target.training | {"signer_ids": signer_ids},
        "sources": tuple(dict.fromkeys([*target.sources, *source.sources])),
        "synonyms": synonyms | target.synonyms,
    }
    return set_taught_exemplars(target.model_copy(update=fields), merged, trajectories)


def _select_new_exemplars(
    label: str,
    candidates: Sequence[Exemplar],
    existing: Mapping[bytes, tuple[str, Exemplar]],
    remaining_capacity: int,
    report: ChangeReport,
) -> list[Exemplar]:
    """An exemplar keeps its label in the target, since under two labels it would make both ambiguous."""
    distinct = {exemplar.get_fingerprint(): exemplar for exemplar in candidates}
    new = [exemplar for fingerprint, exemplar in distinct.items() if fingerprint not in existing]
    if not candidates:
        report.add_warning(label, f"The trained sign {label!r} has no take in its model, and is left out.")
    for other in sorted(
        {existing[fingerprint][0] for fingerprint in distinct.keys() & existing.keys()} - {label}
    ):
        report.add_warning(
            label, f"Takes of {label!r} are in the model as {other!r} already, and are left out."
        )
    if len(new) > remaining_capacity:
        report.add_warning(
            label,
            f"A sign holds up to {MAX_EXEMPLARS_PER_SIGN} takes, "
            f"so {len(new) - remaining_capacity} of {label!r} are left out.",
        )
    return new[:remaining_capacity]


def _merge_signer_ids(
    target_ids: Sequence[str], source_ids: Sequence[str], duplicate_pairs: Iterable[tuple[Exemplar, Exemplar]]
) -> tuple[list[str], dict[int | None, int]]:
    """Return the union of the signer ids, and the new index of each of `source_ids`.

    Two models give one person different ids. A (source, target) pair of exemplars of the same recording shows
    that two ids are one person's.
    """
    aliases = {
        source.signer: target_ids[target.signer]
        for source, target in duplicate_pairs
        if target.signer is not None and target.signer < len(target_ids)
    }
    source_ids = [aliases.get(index, signer) for index, signer in enumerate(source_ids)]
    known_ids = set(target_ids)
    ids = [*target_ids, *dict.fromkeys(signer for signer in source_ids if signer not in known_ids)]
    indices = {signer: index for index, signer in enumerate(ids)}
    return ids, {index: indices[signer] for index, signer in enumerate(source_ids)}
