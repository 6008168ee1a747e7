"""Edits a model's signs using only its file.

Each public function returns the new file's content, for `store.write_model`. Read the model inside that
function's `build_content`, which holds the lock:

    write_model(path, lambda: rename_label(read_model(path), "bom dai", "bom dia"))
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from edge_islr.avatar.trajectories import AvatarTrajectory
from edge_islr.core.labels import (
    get_canonical_key,
    require_consistent_spelling,
    resolve_label,
    validate_name,
    validate_text,
)
from edge_islr.model.builder import (
    Rename,
    fit_exemplar_trajectory,
    get_reference_exemplars,
    get_renames,
    get_taught_exemplars,
    serialize_model,
    set_descriptions,
    set_taught_exemplars,
)
from edge_islr.model.exemplars import (
    MAX_EXEMPLARS_PER_SIGN,
    NOT_SIGNING,
    Exemplar,
    ExemplarSet,
    get_exemplar_id,
)
from edge_islr.model.merging import ChangeReport, merge_exemplars
from edge_islr.model.model_file import ModelFile, ModelInfo
from edge_islr.model.signers import UNNAMED
from edge_islr.utils.errors import BadInput

_Value = TypeVar("_Value")


class DuplicateLabelError(BadInput):
    """The new label exists already. Ask the user, and rename with `join` if the two are one word."""


def rename_label(model: ModelFile, old: str, new: str, *, join: bool = False) -> bytes:
    """Rename `old` to `new`. With `join`, an existing sign `new` is merged with it."""
    old = resolve_label(old, model.info.all_labels)
    new = validate_name(new)
    if get_canonical_key(new) == NOT_SIGNING:
        raise BadInput(f"{NOT_SIGNING!r} is reserved for recordings that show no sign. Choose another label.")
    others = [label for label in model.info.all_labels if label != old]
    require_consistent_spelling([new], others)
    if new not in others:
        info = _map_labels(model.info, lambda label: new if label == old else label)
    elif join:
        info = _join_labels(model.info, old, new)
    else:
        raise DuplicateLabelError(
            f"The model has a sign {new!r} already. To make {old!r} and {new!r} one sign, add --join."
        )
    renames = [*get_renames(info), Rename(old=old, new=new, is_join=new in others)]
    training = info.training | {"renames": [rename.model_dump() for rename in renames]}
    return _serialize_edit(model, info.model_copy(update={"training": training}))


def remove_labels(model: ModelFile, labels: Iterable[str]) -> bytes:
    """Remove trained or taught signs. Raises EmptyModelError if none would remain."""
    known = set(model.info.all_labels)
    removed = {resolve_label(label, known) for label in labels}
    return _serialize_edit(model, _map_labels(model.info, lambda label: None if label in removed else label))


def remove_exemplars(
    model: ModelFile, ids: Collection[str], motions: Mapping[str, AvatarTrajectory], label: str | None = None
) -> bytes:
    """Remove the taught exemplars with those `ids`, from the sign `label` or else from every sign.

    A sign with none left is removed unless it is trained. A trained sign gets its avatar trajectory back from
    `motions`, or else from its references.
    """

    def is_removed(sign_label: str, exemplar: Exemplar) -> bool:
        return label in (None, sign_label) and get_exemplar_id(exemplar) in ids

    return _serialize_edit(model, _remove_taught(model.info, is_removed, motions))


def erase_exemplars(
    model: ModelFile,
    is_erased: Callable[[Exemplar], bool],
    signer_indices: Collection[int],
    motions: Mapping[str, AvatarTrajectory],
) -> bytes:
    """Remove exemplars from the taught signs and the references, and the ids at `signer_indices`."""
    info = model.info
    for label, sign in model.info.references.items():
        remaining = tuple(exemplar for exemplar in sign.takes if not is_erased(exemplar))
        if len(remaining) < len(sign.takes):
            references = _set_entry(
                info.references, label, ExemplarSet(takes=remaining) if remaining else None
            )
            trajectory = fit_exemplar_trajectory(get_taught_exemplars(info, label) or remaining)
            fields = {"references": references, "motions": _set_entry(info.motions, label, trajectory)}
            info = info.model_copy(update=fields)
            motions = _set_entry(motions, label, None)
    ids = [UNNAMED if index in signer_indices else value for index, value in enumerate(info.signer_ids)]
    info = info.model_copy(update={"training": info.training | {"signer_ids": ids}})
    return _serialize_edit(model, _remove_taught(info, lambda _, exemplar: is_erased(exemplar), motions))


def _remove_taught(
    info: ModelInfo, is_removed: Callable[[str, Exemplar], bool], motions: Mapping[str, AvatarTrajectory]
) -> ModelInfo:
    for label, sign in list(info.taught.items()):
        remaining = [exemplar for exemplar in sign.takes if not is_removed(label, exemplar)]
        if len(remaining) == len(sign.takes):
            continue
        if remaining:
            info = set_taught_exemplars(info, {label: remaining})
            continue
        trajectory = motions.get(label) or fit_exemplar_trajectory(get_reference_exemplars(info, label))
        info = info.model_copy(
            update={
                "taught": _set_entry(info.taught, label, None),
                "motions": _set_entry(info.motions, label, trajectory),
            }
        )
    labels = set(info.all_labels)
    return _map_labels(info, lambda label: label if label in labels else None)


def set_display_text(model: ModelFile, label: str, text: str) -> bytes:
    """Set the text that is shown or spoken for `label`. An empty `text` restores the label itself."""
    label = resolve_label(label, model.info.all_labels)
    display = _set_entry(model.info.display, label, validate_text(text) or None)
    return _serialize_edit(model, model.info.model_copy(update={"display": display}))


def set_about_fields(model: ModelFile, about: Mapping[str, str]) -> bytes:
    """Set the model's name, version or licence, from `validate_model_fields`."""
    return _serialize_edit(model, set_descriptions(model.info, about, {}))


def merge_models(model: ModelFile, other: ModelFile, report: ChangeReport) -> bytes:
    """Add the signs and exemplars of `other`. `report` receives the labels that gained any, and the warnings.

    A model runs one network, so the trained signs of `other` become taught ones unless `model` has none. The
    name, version, licence and display texts of `model` take precedence. A network keeps the encoder that its
    calibration was fitted with.
    """
    require_consistent_spelling(other.info.all_labels, model.info.all_labels)
    target, source = (other, model) if other.info.labels and not model.info.labels else (model, other)
    info = merge_exemplars(target.info, source.info, report)
    if (licence := other.info.about.licence) not in ("", model.info.about.licence):
        report.add_warning(None, f"The signs of {other.name} remain under its licence, {licence!r}.")
    display = other.info.display | model.info.display
    renames = model.info.training.get("renames")
    training = {key: value for key, value in info.training.items() if key != "renames"}
    info = info.model_copy(update={"training": training | ({"renames": renames} if renames else {})})
    return _serialize_edit(target, set_descriptions(info, model.info.about.model_dump(), display))


def _serialize_edit(model: ModelFile, info: ModelInfo) -> bytes:
    return serialize_model(info, model, model.encoder)


def _set_entry(entries: Mapping[str, _Value], label: str, value: _Value | None) -> dict[str, _Value]:
    """Return `entries` with the entry of `label` set to `value`, or deleted for None."""
    return {key: entry for key, entry in {**entries, label: value}.items() if entry is not None}


def _map_labels(info: ModelInfo, map_label: Callable[[str], str | None]) -> ModelInfo:
    """Apply `map_label` to every label in the metadata. A sign that maps to None is removed."""

    def map_keys(entries: Mapping[str, _Value]) -> dict[str, _Value]:
        return {new: value for label, value in entries.items() if (new := map_label(label)) is not None}

    outputs = sorted(set(range(len(info.labels) + len(info.removed_outputs))) - set(info.removed_outputs))
    remaining = map_keys(dict(zip(info.labels, outputs, strict=True)))
    counts = info.training.get("signs")
    return info.model_copy(
        update={
            "labels": tuple(remaining),
            "synonyms": _map_synonyms(info.synonyms, map_label),
            "removed_outputs": tuple(sorted({*info.removed_outputs, *outputs} - set(remaining.values()))),
            "training": info.training | ({"signs": map_keys(counts)} if isinstance(counts, dict) else {}),
            **{
                name: map_keys(getattr(info, name)) for name in ("references", "taught", "motions", "display")
            },
        }
    )


def _map_synonyms(synonyms: Mapping[str, str], map_label: Callable[[str], str | None]) -> dict[str, str]:
    """If the first label of a group of synonyms is removed, the next takes its role."""
    groups: dict[str, list[str]] = {}
    for label, first in synonyms.items():
        groups.setdefault(first, [first]).append(label)
    mapped = [[new for label in group if (new := map_label(label)) is not None] for group in groups.values()]
    return {label: group[0] for group in mapped for label in group[1:] if label != group[0]}


def _join_labels(info: ModelInfo, old: str, new: str) -> ModelInfo:
    """A label has at most one network output, so the second of two trained signs becomes taught."""
    exemplars = [*get_taught_exemplars(info, new), *get_taught_exemplars(info, old)]
    if old in info.labels and new in info.labels:
        if old not in info.references:
            raise BadInput(f"The model holds no take of {old!r} to join with. Remove it, or train again.")
        exemplars += info.references[old].takes
    exemplars = list({exemplar.get_fingerprint(): exemplar for exemplar in exemplars}.values())
    if len(exemplars) > MAX_EXEMPLARS_PER_SIGN:
        raise BadInput(
            f"Together they have {len(exemplars)} takes, and a sign holds up to {MAX_EXEMPLARS_PER_SIGN}. "
            "Remove one of them."
        )
    kept, dropped = (old, new) if old in info.labels and new not in info.labels else (new, old)
    joined = _map_labels(info, lambda label: {kept: new, dropped: None}.get(label, label))
    display = _set_entry(joined.display, new, info.display.get(new))
    return set_taught_exemplars(joined.model_copy(update={"display": display}), {new: exemplars})
