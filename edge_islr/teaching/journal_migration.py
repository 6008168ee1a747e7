"""Converts the console journal of version 0.2.0, the data set's `.console` directory, to a revision."""

import json
import shutil
from pathlib import Path

from edge_islr.datasets.csv_table import find_table, parse_cell
from edge_islr.datasets.writer import resolve_manifest_path
from edge_islr.model.store import Revision, RevisionStore
from edge_islr.utils.files import FileChange, read_optional_bytes


def get_journal_directory(dataset_path: Path) -> Path:
    return resolve_manifest_path(dataset_path).with_name(".console")


def migrate_journal(dataset_path: Path, store: RevisionStore) -> None:
    """Keep the last change undoable, and complete or discard an interrupted one. Requires the lock."""
    journal = get_journal_directory(dataset_path)
    if not journal.exists():
        return
    manifest = resolve_manifest_path(dataset_path)
    for entry in (journal / "last", journal / "pending"):
        is_current = entry.name == "pending" or read_optional_bytes(manifest) == read_optional_bytes(
            entry / "after.csv"
        )
        if (entry / "record.json").exists() and is_current:
            store.import_revision(_read_revision(entry, manifest))
    draft = manifest.with_name(".console-draft.csv")
    if draft.exists():
        known_names = _list_clip_names(manifest) | _list_clip_names(journal / "pending/before.csv")
        for name in _list_clip_names(draft) - known_names:
            (manifest.parent / name).unlink(missing_ok=True)
        draft.unlink()
    shutil.rmtree(journal)


def _read_revision(entry: Path, manifest: Path) -> Revision:
    record = json.loads((entry / "record.json").read_bytes())
    directory = manifest.parent
    added = sorted(_list_clip_names(entry / "after.csv") - _list_clip_names(entry / "before.csv"))
    files = [
        *(FileChange(directory / name, None, read_optional_bytes(directory / name)) for name in added),
        FileChange(manifest, (entry / "before.csv").read_bytes(), (entry / "after.csv").read_bytes()),
    ]
    for name in record["dropped"]:
        backup = entry / "clips" / name
        content = read_optional_bytes(backup if backup.exists() else directory / name)
        files.append(FileChange(directory / name, content, None))
    hashes = {key: record[key] for key in ("model_before", "model_after")}
    return Revision(**record["summary"], **hashes, files=files)


def _list_clip_names(manifest: Path) -> set[str]:
    table = find_table(manifest, {"path"}) if manifest.exists() else None
    if not table:
        return set()
    names = (parse_cell(cells[table.header.index("path")], location) for location, cells in table.iter_rows())
    return {name for name in names if name.endswith(".npz") and not name.startswith(("/", ".."))}
