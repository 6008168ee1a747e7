"""The revision store, through which every change of a model file and of the files that go with it is made.

A process may be killed between any two steps of a commit:

1. A revision that changes other files is written to `.NAME.onnx.revisions/pending`.
2. The present model is copied to `NAME.onnx.replaced`.
3. The new model is renamed to `NAME.onnx`. This is the commit point.
4. The copy is renamed to `NAME.previous.onnx`.
5. The other files are changed, and `pending` is renamed to `last`, from which the revision can be undone.

The next holder of the lock completes steps 4 and 5 if step 3 happened, and otherwise discards steps 1 and 2.
"""

import filecmp
import glob
import hashlib
import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgpack
from pydantic import BaseModel

from edge_islr.model.encoder import Encoder
from edge_islr.model.model_file import DEFAULT_MODEL_PATH, ModelInfo, parse_model, read_model
from edge_islr.model.network import TrainedNetwork
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import (
    PRIVATE_MODE,
    FileChange,
    create_directory,
    get_backup_path,
    lock_path,
    remove_abandoned_partials,
    stage_file,
    write_atomically,
)

Confirm = Callable[[], object]

log = logging.getLogger(__name__)


class Revision(BaseModel):
    action: str
    labels: list[str] = []
    undone: bool = False
    """Whether it undoes a revision with that `action` and those `labels`."""
    is_undoable: bool = True
    model_before: str = ""
    model_after: str = ""
    """SHA-256 digests. An empty `model_after` means that the model file is not written."""
    files: list[FileChange] = []

    def get_summary(self) -> dict[str, object]:
        return self.model_dump(include={"action", "labels", "undone"})


def write_model(path: Path, build_content: Callable[[], bytes], confirm: Confirm = lambda: None) -> None:
    """Put the model that `build_content` returns at `path`, and keep the one that it replaces.

    Other writers wait, so `build_content` may read the present model and build on it. `confirm` is called
    with the new model in place, for example to reload a daemon. If anything raises, no model has changed.
    """
    with RevisionStore(path).lock() as store:
        store.replace_model(build_content(), confirm)


class RevisionStore:
    """Every method that writes, except `recover`, requires `lock`."""

    def __init__(self, model_path: Path) -> None:
        self.model_path = model_path
        self.directory = model_path.with_name(f".{model_path.name}.revisions")
        self._pending_path = self.directory / "pending"
        self._last_path = self.directory / "last"

    @contextmanager
    def lock(self) -> Iterator["RevisionStore"]:
        """Exclude other writers, and complete or discard the commit of one that was killed."""
        create_directory(self.model_path.parent, private=False)
        with lock_path(self.model_path.parent):
            remove_abandoned_partials(self.model_path.parent)
            remove_abandoned_partials(self.directory)
            _finish_replacement(self.model_path)
            self._finish_pending()
            yield self

    def recover(self) -> None:
        """Complete or discard an interrupted commit. Creates nothing if no revision was ever begun."""
        if self.directory.exists():
            with self.lock():
                pass

    def commit(self, revision: Revision, content: bytes | None, confirm: Confirm) -> None:
        """Apply `revision` and the model `content` atomically. If `confirm` raises, nothing changes."""
        self._write_pending(revision, content)
        try:
            if content:
                self.replace_model(content, confirm)
        except BaseException:
            self._pending_path.unlink()
            raise
        self._finish_pending()

    def commit_erasure(self, files: list[FileChange], content: bytes | None) -> None:
        """Like `commit`, but keeps neither the replaced model nor anything to undo."""
        self._last_path.unlink(missing_ok=True)
        self._write_pending(Revision(action="erase", is_undoable=False, files=files), content)
        if content:
            overwrite_model(self.model_path, content)
        self._finish_pending()

    def import_revision(self, revision: Revision) -> None:
        """Complete a revision from another journal, provided that the model is its `model_after`."""
        self._write_pending(revision, None)
        self._finish_pending()

    def replace_model(self, content: bytes, confirm: Confirm) -> None:
        path = self.model_path
        replaced = _get_replaced_path(path)
        with stage_file(path, content) as temporary_path:
            _validate_model(path, temporary_path, content)
            existed = path.exists()
            if existed:
                write_atomically(replaced, path.read_bytes(), path.stat().st_mode & 0o777)
                _sync_directory(path.parent)  # After a power cut, the copy must exist if the new model does.
            try:
                temporary_path.replace(path)
                _sync_directory(path.parent)
                confirm()
            except BaseException:
                if existed:
                    replaced.replace(path)
                else:
                    path.unlink(missing_ok=True)
                raise
        try:
            _finish_replacement(path)
        except OSError as error:  # The new model is in place, and the next write completes this step.
            log.warning("The model that was replaced is kept as %s (%s).", replaced, error.strerror)

    def list_model_paths(self) -> list[Path]:
        """List the files of the earlier models, and then that of the present one."""
        backup = get_backup_path(self.model_path)
        archived = backup.parent.glob(f"{glob.escape(backup.stem)}-*{glob.escape(backup.suffix)}")
        paths = [*sorted(archived), backup, _get_replaced_path(self.model_path), self.model_path]
        return [path for path in paths if path.exists()]

    def read_last_revision(self) -> Revision | None:
        return self._read_revision(self._last_path)

    def get_undoable_revision(self, model_hash: str) -> Revision | None:
        """Return the last revision, unless the model or one of its files has changed since."""
        revision = self.read_last_revision()
        if revision and revision.model_after == model_hash:
            return revision if all(change.is_applied for change in revision.files) else None
        return None

    def read_earlier_model(self, model_hash: str) -> bytes | None:
        paths = filter(Path.exists, (get_previous_model_path(self.model_path), DEFAULT_MODEL_PATH))
        return next(
            (model for model in map(Path.read_bytes, paths) if _hash_content(model) == model_hash), None
        )

    def _write_pending(self, revision: Revision, content: bytes | None) -> None:
        """Paths are stored relative to the model, so that they can be moved or copied together."""
        fields = revision.model_dump()
        if content:
            fields["model_after"] = _hash_content(content)
        for change in fields["files"]:
            change["path"] = os.fsencode(os.path.relpath(change["path"], self.model_path.parent))
        write_atomically(self._pending_path, msgpack.packb(fields), PRIVATE_MODE)
        _sync_directory(self.directory)

    def _read_revision(self, path: Path) -> Revision | None:
        with suppress(FileNotFoundError):
            try:
                fields = msgpack.unpackb(path.read_bytes())
                for change in fields["files"]:
                    change["path"] = os.path.abspath(self.model_path.parent / os.fsdecode(change["path"]))
                return Revision.model_validate(fields)
            except (ValueError, KeyError, TypeError) as error:
                raise BadInput(f"{path} is damaged. Delete it.") from error
        return None

    def _finish_pending(self) -> None:
        if not (revision := self._read_revision(self._pending_path)):
            return
        model_hash = _hash_content(self.model_path.read_bytes()) if self.model_path.exists() else ""
        if revision.model_after in ("", model_hash):
            for change in revision.files:
                if not change.apply():  # Later changes depend on it: they delete the clips that it unlists.
                    log.warning("%s was edited during a change, and is left as it is.", change.path)
                    break
            if revision.is_undoable:
                self._pending_path.replace(self._last_path)
                return
            self._last_path.unlink(missing_ok=True)
        self._pending_path.unlink()


def overwrite_model(path: Path, content: bytes) -> None:
    """Replace a model file without keeping a copy of it."""
    with stage_file(path, content) as temporary_path:
        _validate_model(path, temporary_path, content)
        temporary_path.replace(path)
        _sync_directory(path.parent)


def require_taught_signs_kept(path: Path, content: bytes, expected_losses: Collection[str] = ()) -> None:
    """Raise BadInput if the model at `path` has taught signs that the model `content` lacks."""
    if not (old := _try_read_info(path)):
        return
    lost = _list_lost_signs(old, parse_model(path, content).info)
    _require_no_losses(path, [label for label in lost if label not in expected_losses])


def require_taught_labels_kept(path: Path, labels: Collection[str]) -> None:
    """Raise BadInput if the model at `path` has taught signs outside `labels`. Call it before training."""
    if old := _try_read_info(path):
        _require_no_losses(path, [label for label in old.taught if label not in labels])


def _require_no_losses(path: Path, lost: Sequence[str]) -> None:
    if lost:
        raise BadInput(
            f"{path} has taught signs that the new model lacks, such as {lost[0]!r} ({len(lost)} in all). "
            "To keep them, start from that model or choose another --out. To drop them, add --replace."
        )


def get_previous_model_path(path: Path) -> Path:
    """The file with the model that `path` held before its last change. It may not exist."""
    replaced = _get_replaced_path(path)
    is_earlier = replaced.exists() and not (path.exists() and filecmp.cmp(replaced, path, shallow=False))
    return replaced if is_earlier else get_backup_path(path)


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _get_replaced_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.replaced")


def _validate_model(path: Path, candidate: Path, content: bytes) -> None:
    """Loading a network also runs it once, and validates its output."""
    try:
        model = replace(parse_model(Path("it"), content), path=candidate)
        Encoder(model.name, model.encoder)
        if model.info.labels:
            TrainedNetwork(model)
    except BadInput as error:
        cause = str(error).rpartition(". ")[0] or error
        raise Failure(f"The new model was not written to {path}, because {cause}.") from error


def _finish_replacement(path: Path) -> None:
    replaced, older = _get_replaced_path(path), get_backup_path(path)
    if get_previous_model_path(path) != replaced:
        replaced.unlink(missing_ok=True)
        return
    new_info, replaced_info = _try_read_info(path), _try_read_info(replaced)
    if older.exists() and not _is_superseded(_try_read_info(older), [new_info, replaced_info]):
        digest = _hash_content(older.read_bytes())[:8]
        older.replace(older.with_stem(f"{older.stem}-{digest}"))
    replaced.replace(older)
    if replaced_info and not _is_superseded(replaced_info, [new_info]):
        log.warning("%s had signs that the new model lacks. The old model is kept as %s.", path, older)


def _try_read_info(path: Path) -> ModelInfo | None:
    try:
        return read_model(path).info
    except BadInput:
        return None


def _is_superseded(old: ModelInfo | None, newer: list[ModelInfo | None]) -> bool:
    """Whether a newer model has all of the old one's signs, with the trained ones still trained."""
    return old is not None and any(_contains_signs(new, old) for new in filter(None, newer))


def _contains_signs(new: ModelInfo, old: ModelInfo) -> bool:
    has_network = bool(old.references) and list(old.references.values()) == list(new.references.values())
    return (has_network or set(old.labels) <= set(new.labels)) and not _list_lost_signs(old, new)


def _list_lost_signs(old: ModelInfo, new: ModelInfo) -> list[str]:
    """List the taught signs of `old` that `new` lacks. A renamed sign is identified by its exemplars."""
    labels = set(new.all_labels)
    points = {exemplar.points for sign in new.taught.values() for exemplar in sign.takes}
    return [
        label
        for label, sign in old.taught.items()
        if label not in labels and not all(exemplar.points in points for exemplar in sign.takes)
    ]
