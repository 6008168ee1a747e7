"""The feedback directory: one landmark clip per event, listed in one of two data set manifests.

Negative (no sign) events have their own manifest, because `teach` and `train` would learn them as a class.
"""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from edge_islr.core.clips import Clip, load_clip, save_clip
from edge_islr.core.config import FeedbackConfig
from edge_islr.core.labels import require_consistent_spelling, validate_name
from edge_islr.datasets.formats import manifest
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.feedback.manifests import (
    CLIP_DIRECTORY_NAME,
    Manifests,
    get_version,
    remove_time_of_day,
)
from edge_islr.model.builder import Rename, get_renames
from edge_islr.model.exemplars import EVENT_ID_PATTERN, NOT_SIGNING, Exemplar
from edge_islr.model.model_file import ModelInfo
from edge_islr.teaching.errors import RequestRefused
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import PRIVATE_MODE, create_directory, lock_path, write_atomically

RENAMES_FILE_NAME = "renames.json"


class _AppliedRename(BaseModel):
    rename: Rename
    joined_ids: list[str] = []
    """The events that a join relabelled, which their label no longer tells from the others."""


_RENAMES_ADAPTER = TypeAdapter(list[_AppliedRename])
_cached_manifests: dict[Path, Manifests] = {}


@dataclass(frozen=True)
class StoredEvent:
    id: str
    label: str | None
    """The ground-truth label, or None for no sign."""
    recognised: str | None
    """The predicted label, or None for an `unknown` event."""
    signer: str
    """An anonymous identifier of the visit."""
    reason: str
    date: str


def build_exemplar(clip: Clip) -> Exemplar:
    return Exemplar.from_sequence(prepare_sequence(clip, ENCODER_FEATURE_SETTINGS))


class FeedbackStore:
    def __init__(self, config: FeedbackConfig) -> None:
        assert config.folder
        self.directory = config.folder
        self.max_bytes = round(config.max_megabytes * 1e6)
        self.manifest_path = self.directory / manifest.NAME
        self._clip_directory = self.directory / CLIP_DIRECTORY_NAME

    def list_events(self) -> list[StoredEvent]:
        """Return the signs and then the negatives, each in insertion order."""
        if not self._clip_directory.exists():
            return []
        with self._lock() as manifests:
            rows = sorted(manifests.rows.items(), key=lambda item: item[1]["label"] == NOT_SIGNING)
        return [
            StoredEvent(
                event_id,
                None if row["label"] == NOT_SIGNING else row["label"],
                row["recognised"] if row["recognised"] else None,
                row["signer"],
                row["reason"],
                row["date"],
            )
            for event_id, row in rows
        ]

    def get_clip_path(self, event_id: str) -> Path:
        return self._clip_directory / f"{event_id}.npz"

    def load_exemplar(self, event_id: str) -> Exemplar:
        """Return the exemplar that teaching would build from a stored event."""
        return build_exemplar(load_clip(self.get_clip_path(event_id)))

    def count_used_bytes(self) -> int:
        if not self._clip_directory.exists():
            return 0
        with self._lock() as manifests:
            return sum(manifests.clip_sizes.values())

    def get_row(self, event_id: str) -> dict[str, str] | None:
        if not self._clip_directory.exists():
            return None
        with self._lock() as manifests:
            return manifests.rows.get(event_id)

    def put_event(
        self, message: dict[str, Any], clip: Clip, label: str | None, model_labels: Collection[str]
    ) -> None:
        """Store a published event under `label`. If it is already stored, only update its label."""
        event_id = message["id"]
        path = self.get_clip_path(event_id)
        with self._lock() as manifests:
            if event_id in manifests.rows:
                self.update_labels([event_id], label, model_labels)
                return
            row = {
                "path": path.relative_to(self.directory).as_posix(),
                "label": _to_label_cell(label, model_labels, manifests, []),
                "signer": f"visit-{message['run'][:8]}-{message['visit']}",
                "recognised": message.get("label", ""),
                "reason": message.get("reason", ""),
                # The time of day is omitted, because it could identify the visitor.
                "date": datetime.date.today().isoformat(),
            }
            manifests.set_rows({event_id: row})
            try:
                save_clip(clip, path)  # Its size is known only after compression.
                manifests.clip_sizes[event_id] = remove_time_of_day(path).st_size
                remove_time_of_day(self._clip_directory)
                if sum(manifests.clip_sizes.values()) > self.max_bytes:
                    raise RequestRefused(
                        "full",
                        "The feedback directory is full. Delete events on the review page, "
                        "or raise `feedback.max_megabytes`.",
                    )
            except Exception:
                self.delete_events([event_id])
                raise

    def validate_label(
        self, event_ids: Collection[str], label: str | None, model_labels: Collection[str]
    ) -> str:
        """Return the label as `update_labels` would store it, or raise RequestRefused."""
        with self._lock() as manifests:
            return _to_label_cell(label, model_labels, manifests, event_ids)

    def update_labels(
        self, event_ids: Collection[str], label: str | None, model_labels: Collection[str]
    ) -> None:
        with self._lock() as manifests:
            _set_labels(manifests, event_ids, _to_label_cell(label, model_labels, manifests, event_ids))

    def delete_events(self, event_ids: Collection[str]) -> None:
        """Delete the events' clips, even those that have no row, and then their rows."""
        if not self._clip_directory.exists():
            return
        with self._lock() as manifests:
            for event_id in event_ids:
                if re.fullmatch(EVENT_ID_PATTERN, event_id):
                    self.get_clip_path(event_id).unlink(missing_ok=True)
                    manifests.clip_sizes.pop(event_id, None)
            manifests.set_rows({event_id: None for event_id in event_ids if event_id in manifests.rows})

    def follow_model(self, info: ModelInfo, *, create: bool = False) -> None:
        """Replay the model's new renames on the labels, and revert those that it has undone.

        It also repairs the manifests after an interrupted write. Without `create`, no directory is created.
        """
        if not (create or self._clip_directory.exists()):
            return
        path = self.directory / RENAMES_FILE_NAME
        renames = get_renames(info)
        with self._lock() as manifests:
            if manifests.needs_repair:
                manifests.set_rows({})
            applied = _RENAMES_ADAPTER.validate_json(path.read_bytes()) if path.exists() else []
            if [entry.rename for entry in applied] == renames:
                return
            while [entry.rename for entry in applied] != renames[: len(applied)]:
                _revert_rename(manifests, applied.pop(), info.all_labels)
            for rename in renames[len(applied) :]:
                event_ids = _find_events(manifests, rename.old)
                _set_labels(manifests, event_ids, rename.new)
                _set_predictions(manifests, rename.old, rename.new)
                applied.append(_AppliedRename(rename=rename, joined_ids=event_ids if rename.is_join else []))
            write_atomically(path, _RENAMES_ADAPTER.dump_json(applied), PRIVATE_MODE)

    @contextmanager
    def _lock(self) -> Iterator[Manifests]:
        create_directory(self._clip_directory, private=True)
        # `self.directory` cannot be the lock: it stays locked while a model inside it is being taught.
        with lock_path(self._clip_directory):
            manifests = _cached_manifests.get(self.directory)
            if not (manifests and manifests.version and manifests.version == get_version(self.directory)):
                manifests = _cached_manifests[self.directory] = Manifests(self.directory)
            yield manifests


def _find_events(manifests: Manifests, label: str) -> list[str]:
    return [event_id for event_id, row in manifests.rows.items() if row["label"] == label]


def _set_labels(manifests: Manifests, event_ids: Collection[str], label: str) -> None:
    rows = {event_id: manifests.rows[event_id] for event_id in event_ids if event_id in manifests.rows}
    manifests.set_rows({key: row | {"label": label} for key, row in rows.items() if row["label"] != label})


def _set_predictions(manifests: Manifests, old: str, new: str) -> None:
    """Otherwise a confirmed event of a renamed sign would count as a mistake."""
    rows = manifests.rows.items()
    manifests.set_rows({key: row | {"recognised": new} for key, row in rows if row["recognised"] == old})


def _revert_rename(manifests: Manifests, entry: _AppliedRename, model_labels: Collection[str]) -> None:
    """A model that was trained anew has no renames, but has the new label and lacks the old one."""
    rename = entry.rename
    event_ids = _find_events(manifests, rename.new)
    if rename.is_join and rename.old in model_labels:
        _set_labels(manifests, set(event_ids) & set(entry.joined_ids), rename.old)
    elif not rename.is_join and rename.new not in model_labels:
        _set_labels(manifests, event_ids, rename.old)
        _set_predictions(manifests, rename.new, rename.old)


def _to_label_cell(
    label: str | None, model_labels: Collection[str], manifests: Manifests, changed_ids: Collection[str]
) -> str:
    """Validate `label` against `model_labels` and the rows outside `changed_ids`. Return its CSV value."""
    if label is None or label in model_labels:
        return NOT_SIGNING if label is None else label
    changed = Counter(manifests.rows[key]["label"] for key in changed_ids if key in manifests.rows)
    try:
        label = validate_name(label)
        require_consistent_spelling([label], {*(manifests.label_counts - changed), *model_labels})
    except BadInput as error:
        raise RequestRefused("invalid", str(error)) from error
    return label
