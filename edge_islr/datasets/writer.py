"""Adds rows to a data set, and drafts edits of its rows, preserving the rest of its manifest."""

import itertools
import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from edge_islr.core.clips import Clip, save_clip
from edge_islr.core.labels import require_consistent_spelling
from edge_islr.datasets.csv_table import Table, escape_formula, find_table, write_csv
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats import manifest
from edge_islr.datasets.formats.directories import is_recording, list_files
from edge_islr.datasets.reading import read_dataset
from edge_islr.model.exemplars import NOT_SIGNING
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import FileChange, create_directory, lock_path, require_writable

__all__ = ["NOT_SIGNING", "DatasetDraft", "DatasetWriter", "get_signer_directory", "resolve_manifest_path"]


def resolve_manifest_path(dataset_path: Path) -> Path:
    """Return the absolute manifest path, given that file or its directory. It may not exist yet."""
    path = Path(os.path.abspath(dataset_path))
    if path.suffix.lower() == ".csv":
        return path
    existing = manifest.find_manifest(path) if path.is_dir() else None
    return existing or path / manifest.NAME


def get_signer_directory(dataset_path: Path, signer: str) -> Path:
    return resolve_manifest_path(dataset_path).with_name(_to_slug(signer))


class DatasetWriter:
    def __init__(self, dataset_path: Path) -> None:
        """Raises BadInput now if recordings could not be added to the data set later."""
        is_manifest = dataset_path.suffix.lower() == ".csv"
        self.directory = dataset_path.parent if is_manifest else dataset_path
        self._manifest = self.directory / resolve_manifest_path(dataset_path).name
        require_writable(self._manifest)
        if self._manifest.exists():
            existing = read_dataset(self._manifest) if any(self._read_table().iter_rows()) else None
        else:
            existing = None if is_manifest else self._read_unlisted_recordings()
        self.dataset = existing or DataSet(self.directory, [])
        """The data set when the writer was created."""
        self.samples = self.dataset.samples
        self._labels = {sample.label for sample in self.samples}

    def require_compatible_names(self, label: str, signer: str) -> None:
        require_consistent_spelling([label], self._labels)
        require_consistent_spelling([signer], {sample.signer for sample in self.samples}, "signers")
        if any((known == NOT_SIGNING) != (label == NOT_SIGNING) for known in self._labels):
            raise BadInput(
                f"{self.directory} would mix signs and non-signing movement, and `train` would learn both. "
                "Use a separate directory for each."
            )
        self._labels.add(label)

    def add_clip(self, clip: Clip, label: str, signer: str) -> Path:
        """Save `clip`, append its row, and return its path."""
        self.require_compatible_names(label, signer)
        self.ensure_manifest()
        with lock_path(self.directory):
            name = self._choose_clip_name(label, signer)
            save_clip(replace(clip, t=clip.t - clip.t[0]), self.directory / name)
            self._read_table().append_row({"path": name, "label": label, "signer": signer})
        return self.directory / name

    def ensure_manifest(self) -> None:
        """Create the manifest if it is missing, listing the recordings that are already in the directory."""
        create_directory(self.directory, private=True)
        with lock_path(self.directory):
            if self._manifest.exists():
                return
            if self._manifest.name == manifest.NAME and (existing := self._read_unlisted_recordings()):
                manifest.write_manifest(existing)
            else:
                write_csv(self._manifest, [manifest.REQUIRED_OUTPUT_COLUMNS])

    def _choose_clip_name(self, label: str, signer: str, reserved: Collection[Path] = ()) -> str:
        names = (f"{_to_slug(signer)}/{_to_slug(label)}-{number:02}." for number in itertools.count(1))
        return next(
            f"{name}npz"
            for name in names
            if self.directory / f"{name}npz" not in reserved and not any(self.directory.glob(f"{name}*"))
        )

    def _read_unlisted_recordings(self) -> DataSet | None:
        """Read a directory that has no manifest yet. Returns None if it has no recordings."""
        return read_dataset(self.directory) if any(map(is_recording, list_files(self.directory))) else None

    def _read_table(self) -> Table:
        if not (table := find_table(self._manifest, set(manifest.REQUIRED_OUTPUT_COLUMNS))):
            raise BadInput(f"{self._manifest} has no header with path, label and signer. Add what it lacks.")
        return table


class DatasetDraft(DatasetWriter):
    """Edits a copy of the manifest. The data set changes only when `list_file_changes` is committed."""

    def __init__(self, dataset_path: Path, scratch_directory: Path) -> None:
        DatasetWriter(dataset_path).ensure_manifest()
        manifest_path = resolve_manifest_path(dataset_path)
        with lock_path(manifest_path.parent):
            super().__init__(manifest_path)
            self._original_content = manifest_path.read_bytes()
        self._original_paths = {sample.path for sample in self.samples}
        self._table = replace(self._read_table(), path=scratch_directory / "draft.csv")
        self._table.path.write_bytes(self._original_content)
        self._added_files: dict[Path, bytes] = {}

    def add_clip_file(self, source: Path, label: str, signer: str) -> None:
        self.require_compatible_names(label, signer)
        name = self._choose_clip_name(label, signer, self._added_files)
        self._added_files[self.directory / name] = source.read_bytes()
        self._table.append_row({"path": name, "label": label, "signer": signer})
        self.samples.append(Sample(self.directory / name, label, signer))

    def update_labels(self, get_new_label: Callable[[Sample], str | None]) -> None:
        """Relabel each row, or remove it if `get_new_label` returns None."""
        rows = []
        samples = []
        for (_, cells), sample in zip(self._table.iter_rows(), self.samples, strict=True):
            if label := get_new_label(sample):
                cells[self._table.header.index("label")] = escape_formula(label)
                rows.append(cells)
                samples.append(replace(sample, label=label))
        if samples != self.samples:
            self._table.replace_rows(rows)
            self.samples[:] = samples
            self._labels = {sample.label for sample in samples}

    def list_unlisted_paths(self) -> list[Path]:
        """List the files inside the data set's directory that have lost their last row."""
        paths = self._original_paths - {sample.path for sample in self.samples}
        return sorted(path for path in paths if path.is_relative_to(self.directory) and path.is_file())

    def list_file_changes(self) -> list[FileChange]:
        """No row ever lacks its file in this order. Only landmark clips are deleted, never videos."""
        unlisted_clips = [path for path in self.list_unlisted_paths() if path.suffix == ".npz"]
        return [
            *(FileChange(path, None, content) for path, content in self._added_files.items()),
            FileChange(self._manifest, self._original_content, self._table.path.read_bytes()),
            *(FileChange(path, path.read_bytes(), None) for path in unlisted_clips),
        ]


def _to_slug(text: str) -> str:
    """Convert `text` to a portable file name. The manifest keeps the original text."""
    return re.sub(r"\W+", "-", text.lower()).strip("-")[:40] or "x"
