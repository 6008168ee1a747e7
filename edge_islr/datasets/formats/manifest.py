"""manifest.csv: one row for each recording."""

import logging
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from edge_islr.datasets.csv_table import Table, find_table, parse_cell, write_csv
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.file_names import LEGACY_ENCODING
from edge_islr.datasets.splits import normalize_split_name
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_file

NAME = "manifest.csv"
MAX_BYTES = 64 << 20
REQUIRED_OUTPUT_COLUMNS = ("path", "label", "signer")
COLUMNS = (*REQUIRED_OUTPUT_COLUMNS, "start", "end", "split", "display")
# Other headers for `start` and `end`, such as `start_time`, `End (s)` and `begin_ms`.
_TIME_COLUMN = re.compile(
    r"(?:time[ _-]?|t[ _-])?(?:(?P<start>start|begin)|end|stop)[ _-]?(?:time(?:stamp)?)?[ _-]*"
    r"[(\[]?(?:(?P<milliseconds>ms|msec|milliseconds)|s|secs?|seconds)?[)\]]?"
)
_FRAME_COLUMN = re.compile(r"(start|end)[ _-]?frame|frame[ _-]?(start|end)")

log = logging.getLogger(__name__)


def find_manifest(directory: Path) -> Path | None:
    """Find the directory's manifest.csv, whatever the letter case of its name."""
    return max((path for path in directory.iterdir() if path.name.lower() == NAME), default=None)


def read_manifest(path: Path) -> DataSet:
    require_file(path, MAX_BYTES)
    table = find_table(path, {"path", "label"})
    if table is None:
        raise BadInput(
            f"{path} has no header with `path` and `label`. Start a manifest with path,label,signer; "
            "a landmark table needs category,video_name,frame,person."
        )
    directory = Path(os.path.abspath(path.parent))
    time_columns = [_find_time_column(table, is_start=is_start) for is_start in (True, False)]
    samples = []
    for location, cells in table.iter_rows():
        row = {
            name: parse_cell(cell, location)
            for name, cell in zip(table.header, cells, strict=False)
            if name in COLUMNS or name in time_columns
        }
        for column in ("path", "label"):
            if not row[column]:
                raise BadInput(f"{location}: the {column} is empty. Fill it in or delete the row.")
        start, end = (
            _parse_time(row[column], column, location, table.separator) if column else None
            for column in time_columns
        )
        if end is not None and end <= (start or 0):
            raise BadInput(f"{location}: end ({end:g}) must come after start ({start or 0:g}).")
        samples.append(
            Sample(
                _resolve_path(directory, row["path"]),
                row["label"],
                row.get("signer", ""),
                start,
                end,
                normalize_split_name(row.get("split", "")),
                row.get("display", ""),
            )
        )
    if not samples:
        raise BadInput(f"{path} has a header but no rows. Add one row for each clip.")
    if not all(time_columns):
        _check_frame_columns(table, samples)
    return DataSet(
        Path(os.path.commonpath([directory, *(sample.path.parent for sample in samples)])), samples
    )


def write_manifest(dataset: DataSet) -> None:
    """Write `dataset.root`'s manifest, omitting the optional columns that no sample uses."""
    rows = [asdict(sample) | {"path": dataset.get_relative_name(sample)} for sample in dataset.samples]
    columns = list(REQUIRED_OUTPUT_COLUMNS)
    if any(row["start"] is not None or row["end"] is not None for row in rows):
        columns += ["start", "end"]
    columns += [column for column in ("split", "display") if any(row[column] for row in rows)]
    write_csv(dataset.root / NAME, [columns, *([row[column] for column in columns] for row in rows)])


def _find_time_column(table: Table, *, is_start: bool) -> str | None:
    """Return the header of the start or end times. `start` and `end` take precedence over other names."""
    canonical_name = "start" if is_start else "end"
    if canonical_name in table.header:
        return canonical_name
    names = [
        name
        for name in table.header
        if (match := _TIME_COLUMN.fullmatch(name)) and bool(match["start"]) == is_start
    ]
    if len(names) > 1:
        raise BadInput(f"{table.path} has both {names[0]} and {names[1]}. Rename one to {canonical_name}.")
    return names[0] if names else None


def _check_frame_columns(table: Table, samples: list[Sample]) -> None:
    """Frame numbers need a frame rate. They may also refer to longer videos, from which these were cut."""
    if names := " and ".join(filter(_FRAME_COLUMN.fullmatch, table.header)):
        message = (
            f"{table.path} gives {names}, which are not read. To cut a file, give start and end in seconds."
        )
        if len({sample.path for sample in samples}) < len(samples):
            raise BadInput(message)
        log.warning("%s", message)


def _parse_time(cell: str, column: str, location: str, separator: str) -> float | None:
    """Return seconds, from a number in the unit of `column`, or from [H:]MM:SS[.fff]."""
    if not cell:
        return None
    if clock := re.fullmatch(r"(?:(\d{1,2}):)?(\d{1,2}):([0-5]\d(?:[.,]\d+)?)", cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    header = _TIME_COLUMN.fullmatch(column)
    return _parse_number(cell, location, separator) / (1000 if header and header["milliseconds"] else 1)


def _parse_number(cell: str, location: str, separator: str) -> float:
    if separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise BadInput(
            f"{location}: the comma in {cell!r} could mark decimals or thousands. Use a point or none."
        )
    if not re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", cell, re.IGNORECASE):
        raise BadInput(f"{location}: {cell!r} is not a time in seconds. Write it like 12.5.")
    return float(cell.replace(",", "."))


def _resolve_path(directory: Path, cell: str) -> Path:
    """Resolve `cell` against `directory`, accepting either path separator, Unicode normal form or Latin-1."""
    name = cell.replace("\\", "/")
    forms = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    paths = [Path(os.path.normpath(directory / form)) for form in forms]
    return next(filter(os.path.exists, paths), None) or _find_legacy_path(paths[0]) or paths[0]


def _find_legacy_path(path: Path) -> Path | None:
    """Return the existing file that has some of the components of `path` in Latin-1."""
    found = Path()
    for part in path.parts:
        name = part
        if not (part.isascii() or os.path.exists(found / part)):
            with suppress(UnicodeEncodeError):
                name = os.fsdecode(part.encode(LEGACY_ENCODING))
        found /= name
    return found if os.path.exists(found) else None
