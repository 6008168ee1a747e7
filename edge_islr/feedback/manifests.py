"""The feedback directory's two manifests, indexed in memory so that a write need not parse them.

A new row is appended. A removed row is overwritten with line feeds, which needs no free disk space. A clip
exists only while its row does, so a row without its clip is the remnant of an interrupted write.
"""

import csv
import io
import mmap
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from edge_islr.core.labels import normalize_unicode
from edge_islr.datasets.csv_table import escape_formula, find_table, parse_cell, write_csv
from edge_islr.datasets.formats import manifest
from edge_islr.model.exemplars import EVENT_ID_PATTERN, NOT_SIGNING
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import remove_abandoned_partials, write_atomically

NEGATIVES_FILE_NAME = "not-signing.csv"
CLIP_DIRECTORY_NAME = "clips"
COLUMNS = ("path", "label", "signer", "recognised", "reason", "date")
MAX_IN_PLACE_ROWS = 16  # A change of more rows rewrites the manifests.
MAX_COMPACTED_BYTES = 1 << 18  # A larger manifest keeps its blank lines until it is rewritten.
_DAY_S = 24 * 3600
_CLIP_PATH_PATTERN = re.compile(rf"{CLIP_DIRECTORY_NAME}/({EVENT_ID_PATTERN})\.npz")

Row = dict[str, str]


def get_version(directory: Path) -> tuple[tuple[int, ...], ...]:
    """Return a value that changes whenever a manifest does."""
    paths = (directory / manifest.NAME, directory / NEGATIVES_FILE_NAME)
    statuses = [path.stat() for path in paths if path.exists()]
    return tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses)


def remove_time_of_day(path: Path) -> os.stat_result:
    """Round the file's times down to the day, since the time could identify a visitor. Return its status."""
    status = path.stat()
    if status.st_mtime % _DAY_S:
        with suppress(OSError):  # Only its owner can set a file's times.
            os.utime(path, (status.st_mtime // _DAY_S * _DAY_S,) * 2)
    return status


class Manifests:
    """Every method requires the feedback directory's lock."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._paths = (directory / manifest.NAME, directory / NEGATIVES_FILE_NAME)
        self._columns = list(COLUMNS)
        self.needs_repair = False
        self._is_appendable = True
        rows: dict[str, Row] = {}
        for path in self._paths:
            for event_id, row in self._iter_rows(path):
                self.needs_repair |= event_id in rows
                rows[event_id] = row
        clip_directory = directory / CLIP_DIRECTORY_NAME
        remove_abandoned_partials(directory)
        remove_abandoned_partials(clip_directory)
        self.clip_sizes = {
            path.stem: remove_time_of_day(path).st_size for path in clip_directory.glob("*.npz")
        }
        self.rows = {event_id: row for event_id, row in rows.items() if event_id in self.clip_sizes}
        self.needs_repair |= len(self.rows) < len(rows)
        self.label_counts = Counter(row["label"] for row in self.rows.values())
        self.version = get_version(directory)

    def set_rows(self, changes: Mapping[str, Row | None]) -> None:
        """Add or replace rows by event id, and remove those that map to None."""
        old_rows = {event_id: self.rows[event_id] for event_id in changes if event_id in self.rows}
        new_rows = {event_id: row for event_id, row in changes.items() if row}
        self.label_counts -= Counter(row["label"] for row in old_rows.values())
        self.label_counts.update(row["label"] for row in new_rows.values())
        self.rows.update(new_rows)
        for event_id in old_rows.keys() - new_rows.keys():
            del self.rows[event_id]
        self.version = ()  # After an error, the manifests are read again.
        if self.needs_repair or len(changes) > MAX_IN_PLACE_ROWS or (new_rows and not self._is_appendable):
            self._rewrite_tables()
        else:
            for row in new_rows.values():
                self._append_row(row)
            for event_id, row in old_rows.items():
                self._blank_row(event_id, row)
        for path in (*self._paths, self._directory / CLIP_DIRECTORY_NAME, self._directory):
            if path.exists():
                remove_time_of_day(path)
        self.version = get_version(self._directory)

    def _get_path(self, row: Row) -> Path:
        return self._paths[row["label"] == NOT_SIGNING]

    def _rewrite_tables(self) -> None:
        for path in self._paths:
            rows = [row for row in self.rows.values() if self._get_path(row) == path]
            write_csv(path, [self._columns, *([row.get(name, "") for name in self._columns] for row in rows)])
        self.needs_repair = False
        self._is_appendable = True

    def _append_row(self, row: Row) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(
            escape_formula(row.get(name, "")) for name in self._columns
        )
        content = line.getvalue().encode(errors="backslashreplace")
        with self._get_path(row).open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) < len(content):
                file.truncate(size)
                raise Failure(f"Cannot write {file.name}: the disk is full.")
            os.fsync(file.fileno())

    def _blank_row(self, event_id: str, row: Row) -> None:
        """Blank the event's first row. A replacement has been appended after it."""
        path = self._get_path(row)
        with path.open("r+b", buffering=0) as file, mmap.mmap(file.fileno(), 0) as content:
            index = content.find(f"{event_id}.npz".encode())
            start = content.rfind(b"\n", 0, index) + 1
            end = content.find(b"\n", index) % (len(content) + 1)  # Without a line feed, the file's end.
            os.pwrite(file.fileno(), b"\n" * (end - start), start)
            os.fsync(file.fileno())
        if path.stat().st_size <= MAX_COMPACTED_BYTES:
            with suppress(Failure):  # On a full disk, the blank lines stay.
                write_atomically(path, re.sub(rb"\n\n+", b"\n", path.read_bytes()))

    def _iter_rows(self, path: Path) -> Iterator[tuple[str, Row]]:
        """Yield (event id, row) pairs. User-added columns are preserved."""
        if not path.exists():
            self._is_appendable = False
            return
        if not (table := find_table(path, set(COLUMNS))):
            raise BadInput(
                f"{path} lacks some of the columns {', '.join(COLUMNS)}. "
                "Set `feedback.folder` to a dedicated directory."
            )
        previous_columns = self._columns
        self._columns = list(dict.fromkeys([*previous_columns, *filter(None, table.header)]))
        self._is_appendable &= (
            table.separator == ","
            and table.header == self._columns
            and (path == self._paths[0] or previous_columns == self._columns)
            and path.read_bytes().endswith(b"\n")
        )
        for location, cells in table.iter_rows():
            row = {
                name: parse_cell(cell, location)
                for name, cell in zip(table.header, cells, strict=False)
                if name
            }
            match = _CLIP_PATH_PATTERN.fullmatch(row["path"].replace("\\", "/"))
            if not (match and row["label"]):
                raise BadInput(
                    f"{location} needs a label, and a path of the form {CLIP_DIRECTORY_NAME}/EVENT_ID.npz. "
                    "Fix or delete the row."
                )
            self.needs_repair |= self._get_path(row) != path
            yield match[1], row | {name: normalize_unicode(row[name]) for name in ("label", "recognised")}
