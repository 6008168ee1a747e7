"""Changes of the vocabulary, made to drafts of the model and the data set and committed as one revision."""

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from edge_islr.core.clips import Clip, save_clip
from edge_islr.core.config import Config
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.examples import Example, load_examples
from edge_islr.datasets.extraction import Extractor
from edge_islr.datasets.splits import select_split
from edge_islr.datasets.writer import DatasetDraft
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.occurrences import split_occurrences
from edge_islr.model import editing
from edge_islr.model.builder import EmptyModelError, get_taught_exemplars
from edge_islr.model.exemplars import MAX_EXEMPLARS_PER_SIGN, MAX_SIGNS, Exemplar, get_exemplar_id
from edge_islr.model.merging import ChangeReport
from edge_islr.model.model_file import MAX_LABEL_LENGTH, ModelFile, read_model
from edge_islr.model.store import Confirm, Revision, RevisionStore
from edge_islr.teaching.errors import RequestRefused, find_known_spelling, validate_form_text
from edge_islr.teaching.inventory import Inventory, InventoryEntry, get_file_tracking_config
from edge_islr.teaching.journal_migration import get_journal_directory, migrate_journal
from edge_islr.teaching.teach import TeachOptions, teach_examples
from edge_islr.utils.errors import BadInput, SkippedFiles
from edge_islr.utils.files import create_directory, create_temporary_path
from edge_islr.utils.workers import Workers

log = logging.getLogger(__name__)


@dataclass
class SignEnrollment:
    """New recordings of one label, and how they combine with the existing vocabulary."""

    label: str
    clips: list[Clip] = field(default_factory=list)
    replaces: Literal["none", "own", "all"] = "none"
    """Which existing recordings of `label` are removed. `own` means those of the enrolling signer."""
    rename_from: str | None = None
    """An existing label for the same sign, which is renamed to `label`."""
    replaces_renamed: bool = False
    """Whether `replaces` applies only to the recordings that `rename_from` had."""


class ModelTransaction:
    """Each method that returns a `Revision` drafts one change, which `commit` then applies."""

    def __init__(self, config: Config, store: RevisionStore, scratch_directory: Path) -> None:
        self.config = config
        self.store = store
        self._scratch_directory = scratch_directory
        self._scratch_names = map(str, itertools.count())
        self.added_counts: dict[str, int] = {}
        """The number of exemplars that teaching added, by label."""

    @cached_property
    def base_model(self) -> ModelFile:
        return read_model(self.config.served_model)

    @cached_property
    def model(self) -> ModelFile:
        return self.base_model

    @cached_property
    def dataset(self) -> DatasetDraft:
        assert self.config.web.teach
        return DatasetDraft(self.config.web.teach, self._scratch_directory)

    def set_model(self, content: bytes) -> None:
        path = self._scratch_directory / f"{next(self._scratch_names)}.onnx"
        path.write_bytes(content)
        self.model = read_model(path)

    def commit(self, revision: Revision, reload: Confirm) -> None:
        files = revision.files + (self.dataset.list_file_changes() if "dataset" in vars(self) else [])
        fields = {"model_before": self.base_model.sha256, "files": files}
        self.store.commit(revision.model_copy(update=fields), self.model.path.read_bytes(), reload)

    def rename_sign(self, label: str, name: str, *, join: bool) -> Revision:
        name = validate_form_text(name, "name")
        if existing := find_known_spelling(name, set(self._load_inventory(label).labels) - {label}):
            if not join:
                raise RequestRefused("name_taken", label=label, other=existing)
            if self._count_exemplars(label) + self._count_exemplars(existing) > MAX_EXEMPLARS_PER_SIGN:
                raise RequestRefused("too_many_takes", limit=MAX_EXEMPLARS_PER_SIGN)
            name = existing
        if label in self.model.info.all_labels:
            self.set_model(editing.rename_label(self.model, label, name, join=True))
        self.dataset.update_labels(lambda sample: name if sample.label == label else sample.label)
        return Revision(action="rename", labels=[label, name])

    def set_display(self, label: str, text: str) -> Revision:
        if label not in self.model.info.all_labels:
            raise RequestRefused("no_such_sign", label=label)
        text = validate_form_text(text, "display", MAX_LABEL_LENGTH) if text.strip() else ""
        self.set_model(editing.set_display_text(self.model, label, text))
        return Revision(action="display", labels=[label])

    def remove_sign(self, label: str) -> Revision:
        self._remove_rows(self._load_inventory(label).get_rows(label))
        if label in self.model.info.all_labels:
            self.set_model(editing.remove_labels(self.model, [label]))
        return Revision(action="remove", labels=[label])

    def delete_recording(self, label: str, entry_id: str) -> Revision:
        if not (entry := self._load_inventory(label).list_entries(label).get(entry_id)):
            raise RequestRefused("no_such_take")
        self._remove_entries(label, {entry_id: entry})
        return Revision(action="delete_take", labels=[label])

    def undo_change(self) -> Revision:
        last = self.store.get_undoable_revision(self.model.sha256)
        content = self.store.read_earlier_model(last.model_before) if last else None
        if not (last and content):
            raise RequestRefused("nothing_to_undo")
        self.set_model(content)
        files = [change.invert() for change in reversed(last.files)]
        return Revision(action=last.action, labels=last.labels, undone=not last.undone, files=files)

    def teach_dataset(self) -> Revision:
        """Teach the rows that were added to the data set outside the console."""
        previous = self.model.info.taught
        self.teach_examples(self._load_stored_examples())
        labels = [label for label, sign in self.model.info.taught.items() if sign != previous.get(label)]
        if not labels:
            raise RequestRefused("nothing_new")
        return Revision(action="teach", labels=labels)

    def teach_signs(self, signs: Sequence[SignEnrollment], signer: str) -> Revision:
        labels = list(dict.fromkeys(sign.label for sign in signs))
        scopes = []
        for sign in signs:
            renamed_ids = None
            if sign.rename_from:
                if sign.replaces_renamed:
                    renamed_ids = set(self._load_inventory().list_entries(sign.rename_from))
                self.rename_sign(sign.rename_from, sign.label, join=True)
            scopes.append(renamed_ids)
        if len({*self.model.info.taught, *labels}) > MAX_SIGNS:
            raise RequestRefused("too_many_signs", limit=MAX_SIGNS)
        display_texts = {label: text for label, text in self.model.info.display.items() if label in labels}
        replace_all = False
        for sign, scope in zip(signs, scopes, strict=True):
            try:
                self._remove_replaced_entries(sign, signer, scope)
            except EmptyModelError:  # A model file cannot be empty, so teaching removes the last exemplars.
                replace_all = True
            if not replace_all and self._count_exemplars(sign.label) >= MAX_EXEMPLARS_PER_SIGN:
                raise RequestRefused("too_many_takes", limit=MAX_EXEMPLARS_PER_SIGN)
        previous_ids = {label: set() if replace_all else self._get_exemplar_ids(label) for label in labels}
        new_examples = self._load_new_examples(signs, signer)
        self.teach_examples([*self._load_stored_examples(), *new_examples], replace_all=replace_all)
        added_ids = {label: self._get_exemplar_ids(label) - previous_ids[label] for label in labels}
        self.added_counts = {label: len(ids) for label, ids in added_ids.items()}
        if not any(added_ids.values()):
            raise RequestRefused("nothing_new")
        for example in new_examples:  # A clip that teaching skipped is not stored.
            exemplar_id = get_exemplar_id(Exemplar.from_sequence(example.motion))
            if exemplar_id in added_ids[example.label]:
                added_ids[example.label].remove(exemplar_id)
                self.dataset.add_clip_file(example.sample.path, example.label, signer)
        for label, text in display_texts.items():
            if label in self.model.info.all_labels and label not in self.model.info.display:
                self.set_display(label, text)
        return Revision(action="teach", labels=[label for label in labels if self.added_counts[label]])

    def teach_label(self, label: str, examples: Sequence[Example]) -> Revision:
        """Teach `examples`, which all have `label`, without adding them to the data set."""
        if len({*self.model.info.taught, label}) > MAX_SIGNS:
            raise RequestRefused("too_many_signs", limit=MAX_SIGNS)
        if self._count_exemplars(label) + len(examples) > MAX_EXEMPLARS_PER_SIGN:
            raise RequestRefused("too_many_takes", limit=MAX_EXEMPLARS_PER_SIGN)
        previous_ids = self._get_exemplar_ids(label)
        self.teach_examples(examples)
        self.added_counts = {label: len(self._get_exemplar_ids(label) - previous_ids)}
        if not self.added_counts[label]:
            raise RequestRefused("nothing_new")
        return Revision(action="teach", labels=[label])

    def find_label(self, name: str) -> str | None:
        """Return the model's or the data set's spelling of `name`, if either has such a sign."""
        return find_known_spelling(name, self._load_inventory().labels)

    def load_examples(self, dataset: DataSet, *, split_at_rests: bool = False) -> list[Example]:
        """Return the readable samples' examples. A body that is not upright counts as no body."""
        skipped = SkippedFiles()
        extractor = Extractor(get_file_tracking_config(self.config), Workers(), skipped, face=False)
        try:
            clips = extractor.extract_to_cache(dataset)
            examples = load_examples(clips, ENCODER_FEATURE_SETTINGS, skipped, split_at_rests=split_at_rests)
        except BadInput:  # There is no readable sample, and each error has been logged.
            return []
        return [replace(example, has_body=example.has_body and example.is_upright) for example in examples]

    def teach_examples(self, examples: Sequence[Example], *, replace_all: bool = False) -> None:
        if not examples:
            raise RequestRefused("nothing_new", "None of the recordings can be read.")
        report = ChangeReport()
        try:
            self.set_model(teach_examples(self.model, examples, TeachOptions(replace=replace_all), report))
        except BadInput as error:
            log.warning("Nothing was taught: %s", error)
            raise RequestRefused("nothing_new", str(error)) from error
        for warning in report.warnings:
            log.warning("%s", warning.message)

    def _load_stored_examples(self) -> list[Example]:
        return self.load_examples(select_split("learning", self.dataset.dataset), split_at_rests=True)

    def _load_new_examples(self, signs: Sequence[SignEnrollment], signer: str) -> list[Example]:
        """Each occurrence gets its own file, so that it can be deleted alone."""
        # Identifies each sample's recording, whose occurrences may be different forms.
        first_samples: dict[Sample, Sample] = {}
        for sign in signs:
            for clip in sign.clips:
                samples = [self._save_sample(part, sign.label, signer) for part in split_occurrences(clip)]
                first_samples |= dict.fromkeys(samples, samples[0])
        examples = self.load_examples(DataSet(self._scratch_directory, list(first_samples)))
        return [replace(example, whole_sample=first_samples[example.sample]) for example in examples]

    def _save_sample(self, clip: Clip, label: str, signer: str) -> Sample:
        path = self._scratch_directory / f"{next(self._scratch_names)}.npz"
        save_clip(replace(clip, t=clip.t - clip.t[0]), path)
        return Sample(path, label, signer)

    def _remove_replaced_entries(self, sign: SignEnrollment, signer: str, scope: set[str] | None) -> None:
        if sign.replaces != "none":
            entries = {
                key: entry
                for key, entry in self._load_inventory().list_entries(sign.label).items()
                if (sign.replaces == "all" or entry.signer == signer) and (scope is None or key in scope)
            }
            self._remove_entries(sign.label, entries)

    def _remove_rows(self, rows: Sequence[Sample]) -> None:
        removed = set(rows)
        self.dataset.update_labels(lambda sample: None if sample in removed else sample.label)

    def _remove_entries(self, label: str, entries: Mapping[str, InventoryEntry]) -> None:
        self._remove_rows([row for entry in entries.values() for row in entry.rows])
        if exemplar_ids := {entry_id for entry_id, entry in entries.items() if entry.is_taught}:
            self.set_model(editing.remove_exemplars(self.model, exemplar_ids, {}, label))

    def _count_exemplars(self, label: str) -> int:
        return len(get_taught_exemplars(self.model.info, label))

    def _get_exemplar_ids(self, label: str) -> set[str]:
        return set(map(get_exemplar_id, get_taught_exemplars(self.model.info, label)))

    def _load_inventory(self, required_label: str | None = None) -> Inventory:
        inventory = Inventory(self.dataset.directory, self.model.info, self.config, self.dataset.dataset)
        if required_label is not None and required_label not in inventory.labels:
            raise RequestRefused("no_such_sign", label=required_label)
        return inventory


Change = Callable[[ModelTransaction], Revision]


def get_revision_store(config: Config) -> RevisionStore:
    model_path = config.model if config.model else config.taught_model
    assert model_path
    return RevisionStore(model_path)


@contextmanager
def open_transaction(config: Config) -> Iterator[ModelTransaction]:
    """Lock the config's model, and recover from an interrupted change. Nothing changes without `commit`."""
    store = get_revision_store(config)
    create_directory(store.directory, private=True)
    with store.lock():
        if config.web.teach:
            migrate_journal(config.web.teach, store)
        with create_temporary_path(store.directory, lambda path: path.mkdir(0o700)) as scratch_directory:
            try:
                yield ModelTransaction(config, store, scratch_directory)
            except EmptyModelError as error:
                message = "That would leave the model with no sign. Teach another first, or delete the model."
                raise RequestRefused("only_sign", message) from error


def recover_transaction(config: Config) -> None:
    """Complete or discard an interrupted change. Creates nothing if no change was ever made."""
    store = get_revision_store(config)
    if config.web.teach and get_journal_directory(config.web.teach).exists():
        with store.lock():
            migrate_journal(config.web.teach, store)
    store.recover()


def apply_change(config: Config, change: Change, reload: Confirm) -> dict[str, object]:
    """Apply `change` atomically to the data set and the model, and return its JSON summary."""
    with open_transaction(config) as transaction:
        revision = change(transaction)
        transaction.commit(revision, reload)
    return revision.get_summary() | {"added": transaction.added_counts}
