"""Reads and edits CSV files with any common separator, a preamble and spreadsheet formula escapes."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import PRIVATE_MODE, iter_text_lines, write_atomically

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50  # The header may follow a title and notes, up to this line number.
# A spreadsheet evaluates a cell with this prefix as a formula, unless it starts with an apostrophe.
_FORMULA = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """The column names, in lower case."""
    separator: str
    header_line: int

    def iter_rows(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each data row's location (path and line, for messages) and one cell per column."""
        lines = itertools.islice(iter_text_lines(self.path), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                location = f"{self.path}, line {self.header_line + reader.line_num}"
                if "".join(cells[len(self.header) :]).strip():
                    raise BadInput(
                        f"{location} has more cells than the header. "
                        f"Quote cells that hold {self.separator!r}."
                    )
                repeats_header = all(
                    cell.strip().lower() == name for cell, name in zip(cells, self.header, strict=False)
                )
                if any(map(str.strip, cells)) and not repeats_header:
                    yield location, cells + [""] * (len(self.header) - len(cells))
        except csv.Error as error:
            raise BadInput(f"{self.path} is not valid CSV: {error}.") from error

    def append_row(self, cells: Mapping[str, str]) -> None:
        """Append a row, with the table's own column order, separator and line ending."""
        content = self.path.read_bytes()
        line_ending = _detect_line_ending(content)
        if not content.endswith(b"\n"):
            content += line_ending.encode()
        row = [escape_formula(cells.get(column, "")) for column in self.header]
        write_atomically(self.path, content + _encode_rows([row], self.separator, line_ending))

    def replace_rows(self, rows: Iterable[Iterable[str]]) -> None:
        """Replace everything after the header line with `rows`, whose cells must already be escaped."""
        content = self.path.read_bytes()
        preamble = b"".join(content.splitlines(keepends=True)[: self.header_line])
        write_atomically(
            self.path, preamble + _encode_rows(rows, self.separator, _detect_line_ending(content))
        )


def find_table(path: Path, columns: set[str], alternatives: Iterable[Iterable[str]] = ()) -> Table | None:
    """Return the file's table if its header has all of `columns` and one of each group of `alternatives`."""
    for line_number, line in enumerate(itertools.islice(iter_text_lines(path), MAX_HEADER_LINE), 1):
        for separator in SEPARATORS:
            header = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            if columns <= set(header) and all(set(header).intersection(group) for group in alternatives):
                if duplicates := [name for name in header if name and header.count(name) > 1]:
                    raise BadInput(f"{path} has two columns named {duplicates[0]}. Keep one.")
                return Table(path, header, separator, line_number)
    return None


def parse_cell(cell: str, location: str) -> str:
    """Strip and unescape `cell`. `location` prefixes the error message."""
    cell = cell.strip()
    if re.search(r"[\x00-\x1f]", cell):
        raise BadInput(f"{location}: a cell holds a line break or a control character. Check its quotes.")
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` to a file that only its owner can read, since the tables name signers."""
    escaped = ([escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    write_atomically(path, _encode_rows(escaped, ",", "\n"), PRIVATE_MODE)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _detect_line_ending(content: bytes) -> str:
    return "\r\n" if b"\r\n" in content else "\n"


def _encode_rows(rows: Iterable[Iterable[object]], separator: str, line_ending: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_ending).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
