"""ASL Citizen: `videos`, and `splits` with train.csv, val.csv and test.csv."""

from collections.abc import Iterator
from pathlib import Path

from edge_islr.datasets.csv_table import Table, find_table, parse_cell
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats.directories import list_files, resolve_listed_samples
from edge_islr.datasets.formats.manifest import MAX_BYTES
from edge_islr.datasets.splits import SPLITS
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_file

COLUMNS = ("video file", "gloss", "participant id")


def read_asl_citizen(path: Path) -> DataSet | None:
    """Read the data set's directory, its `splits` or one of those files. Returns None for anything else."""
    if path.is_dir():
        directory = path / "splits" if (path / "splits").is_dir() else path
        indexes = [file for file in sorted(directory.glob("*.csv")) if file.stem.lower() in SPLITS]
    else:
        directory = path.parent
        indexes = [path]
    for index in indexes:
        require_file(index)
    tables = [find_table(index, set(COLUMNS)) for index in indexes]
    if not any(tables):
        return None
    if None in tables:
        raise BadInput(
            f"{indexes[tables.index(None)]} lacks Participant ID, Video file or Gloss. Copy it again."
        )
    root = directory.parent if directory.name == "splits" else directory
    listed = [sample for table in tables if table for sample in _iter_samples(table)]
    return resolve_listed_samples("ASL Citizen", root, list_files(root), listed)


def _iter_samples(table: Table) -> Iterator[Sample]:
    require_file(table.path, MAX_BYTES)
    split = SPLITS.get(table.path.stem.lower(), "")
    for location, cells in table.iter_rows():
        video, gloss, signer = (parse_cell(cells[table.header.index(column)], location) for column in COLUMNS)
        if not (video and gloss):
            raise BadInput(f"{location}: the video file or the gloss is empty. Fill it in or delete the row.")
        yield Sample(Path(video), gloss, signer, split=split)
