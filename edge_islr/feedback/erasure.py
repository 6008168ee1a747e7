"""Erases recordings from a model, its earlier revisions, its data set, its feedback and the caches."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edge_islr.core.config import Config
from edge_islr.core.labels import get_canonical_key, normalize_name
from edge_islr.datasets.cache import remove_cached_clips
from edge_islr.datasets.writer import get_signer_directory
from edge_islr.feedback.history import build_history_change, load_replaced_trajectories, read_batches
from edge_islr.feedback.store import FeedbackStore
from edge_islr.model.builder import EMPTY_MODEL_INFO, EmptyModelError, get_all_exemplars, serialize_model
from edge_islr.model.editing import erase_exemplars
from edge_islr.model.exemplars import Exemplar, get_exemplar_id
from edge_islr.model.model_file import ModelFile, ModelInfo, read_model
from edge_islr.model.signers import UNNAMED, find_signer_indices
from edge_islr.model.store import Confirm, overwrite_model
from edge_islr.recognition.embedding_cache import clear_reference_embeddings
from edge_islr.teaching.inventory import Inventory
from edge_islr.teaching.transaction import ModelTransaction, open_transaction
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import FileChange, remove_abandoned_partials

log = logging.getLogger(__name__)


@dataclass
class ErasureReport:
    exemplars: int = 0
    """The number of distinct exemplars in the model and its earlier revisions."""
    rows: int = 0
    events: int = 0
    models: list[str] = field(default_factory=list)
    replaced_by_starter: bool = False
    """Whether no sign was left, so that the model's file now holds the starter model."""
    warnings: list[str] = field(default_factory=list)
    """What still holds something of the recordings."""


def erase_recordings(
    config: Config,
    reload: Confirm,
    *,
    signers: Collection[str] = (),
    event_ids: Collection[str] = (),
    dry_run: bool = False,
) -> ErasureReport:
    """Erase the recordings of `signers`, which may be visits, and the events with `event_ids`.

    The rows and clips go last, so that an interrupted erasure finds the same exemplars when it is repeated.
    """
    with open_transaction(config) as transaction:
        erasure = _Erasure(transaction, signers, event_ids)
        files = erasure.draft_dataset() + erasure.draft_feedback()
        contents = erasure.draft_models()
        report = erasure.report
        if dry_run:
            return report
        store = transaction.store
        content = contents.pop(store.model_path, None)
        for path, earlier_content in contents.items():
            if earlier_content:
                overwrite_model(path, earlier_content)
            else:
                path.unlink()
        erasure.clear_caches()
        if files or report.models or erasure.is_signer_in_last_revision():
            store.commit_erasure(files, content)
        erasure.remove_signer_directories()
        if erasure.feedback:
            erasure.feedback.delete_events(erasure.event_ids)
        if report.replaced_by_starter:
            log.warning(
                "%s had no sign left, and now holds the starter model. Teach or install another.",
                store.model_path,
            )
        if content:
            reload()
    return report


def _build_starter_content(erased: ModelInfo) -> bytes:
    """Return the replacement of a model with no sign left, since a config's `model` file must exist.

    It keeps the rename history, without which the feedback directory would revert its labels.
    """
    starter = read_model(None)
    training = starter.info.training | {"renames": erased.training.get("renames", [])}
    return serialize_model(starter.info.model_copy(update={"training": training}), starter, starter.encoder)


class _Erasure:
    def __init__(
        self, transaction: ModelTransaction, signers: Collection[str], event_ids: Collection[str]
    ) -> None:
        self._transaction = transaction
        self._config = transaction.config
        self._signers = set(map(normalize_name, signers)) - {UNNAMED}
        self._signer_keys = set(map(get_canonical_key, self._signers))
        self._exemplar_ids: set[str] = set()
        self._erased_ids: set[str] = set()
        self._has_references = False
        self.event_ids = set(event_ids)
        self.feedback = FeedbackStore(self._config.feedback) if self._config.feedback.folder else None
        self.report = ErasureReport()

    def draft_dataset(self) -> list[FileChange]:
        if not (self._config.web.teach and self._config.web.teach.exists()):
            return []
        draft = self._transaction.dataset
        rows = {
            sample
            for sample in draft.samples
            if get_canonical_key(sample.signer) in self._signer_keys or sample.path.stem in self.event_ids
        }
        if not rows:
            return []
        self._signers |= {row.signer for row in rows if get_canonical_key(row.signer) in self._signer_keys}
        inventory = Inventory(draft.directory, EMPTY_MODEL_INFO, self._config, draft.dataset)
        for row in rows:
            self._exemplar_ids.update(map(get_exemplar_id, inventory.load_exemplars(row)))
        draft.update_labels(lambda sample: None if sample in rows else sample.label)
        unlisted = set(draft.list_unlisted_paths())
        self.report.rows = len(rows)
        self.report.warnings += [
            f"{path} is kept, since it is outside the data set's directory or other rows use it."
            for path in sorted({row.path for row in rows} - unlisted)
            if path.exists()
        ]
        listed = {sample.path for sample in draft.samples}
        videos = {path.with_suffix(".mkv") for path in unlisted} - listed  # From `record --keep-video`.
        manifest_changes = [change for change in draft.list_file_changes() if change.after is not None]
        return manifest_changes + [FileChange(path, None, None) for path in sorted(unlisted | videos)]

    def draft_feedback(self) -> list[FileChange]:
        if not self.feedback:
            return []
        events = self.feedback.list_events()
        self.event_ids |= {event.id for event in events if event.signer in self._signer_keys}
        for event_id in self.event_ids:
            if self.feedback.get_clip_path(event_id).exists():
                self.report.events += 1
                try:
                    self._exemplar_ids.add(get_exemplar_id(self.feedback.load_exemplar(event_id)))
                except BadInput:  # A damaged clip must not prevent its own deletion.
                    continue
        batches = read_batches(self.feedback.directory)
        affected = [batch for batch in batches if batch.takes.keys() & self.event_ids]
        for batch in affected:
            self._exemplar_ids.update(batch.takes.pop(key) for key in batch.takes.keys() & self.event_ids)
        return [build_history_change(self.feedback.directory, batches)] if affected else []

    def draft_models(self) -> dict[Path, bytes | None]:
        """Return each affected file's new content. An earlier model that would have no sign has None."""
        contents: dict[Path, bytes | None] = {}
        store = self._transaction.store
        for path in store.list_model_paths():
            is_current = path == store.model_path
            try:
                model = read_model(path)
                if content := self._erase_from_model(model, is_current=is_current):
                    contents[path] = content
            except EmptyModelError:
                contents[path] = _build_starter_content(model.info) if is_current else None
                self.report.replaced_by_starter = is_current  # The present model is listed last.
            except BadInput:
                if is_current:
                    raise
                self.report.warnings.append(f"{path} cannot be read, so it was not checked. Delete it.")
        self.report.models = list(map(str, contents))
        self.report.exemplars = len(self._erased_ids)
        return contents

    def is_signer_in_last_revision(self) -> bool:
        """The last revision holds the rows and clips that it deleted, which no model need ever have had."""
        last = self._transaction.store.read_last_revision()
        tables = [change.before for change in (last.files if last else []) if change.before and change.after]
        texts = [get_canonical_key(table.decode(errors="replace")) for table in tables]
        return any(key in text for key in self._signer_keys for text in texts)

    def remove_signer_directories(self) -> None:
        """Remove the empty directories that are named after the signers."""
        if self._config.web.teach:
            for signer in self._signers:
                directory = get_signer_directory(self._config.web.teach, signer)
                remove_abandoned_partials(directory)
                with suppress(OSError):
                    directory.rmdir()

    def clear_caches(self) -> None:
        if self.report.rows:
            remove_cached_clips(self._transaction.dataset.dataset.root)
        if self._has_references:
            clear_reference_embeddings()

    def _erase_from_model(self, model: ModelFile, *, is_current: bool) -> bytes | None:
        signer_ids = model.info.signer_ids
        indices = {index for name in self._signers for index in find_signer_indices(signer_ids, name)}

        def is_erased(exemplar: Exemplar) -> bool:
            return (
                exemplar.signer in indices
                or exemplar.visit in self._signer_keys
                or exemplar.event in self.event_ids
                or get_exemplar_id(exemplar) in self._exemplar_ids
            )

        groups = get_all_exemplars(model.info).values()
        erased = [exemplar for group in groups for exemplar in group if is_erased(exemplar)]
        if not (erased or indices):
            return None
        self._erased_ids.update(map(get_exemplar_id, erased))
        if any(is_erased(exemplar) for sign in model.info.references.values() for exemplar in sign.takes):
            self._has_references = True
            if is_current:
                self.report.warnings.append(
                    f"The network in {model.name} was trained on erased recordings. Train it again."
                )
        motions = load_replaced_trajectories(self.feedback.directory) if self.feedback else {}
        return erase_exemplars(model, is_erased, indices, motions)
