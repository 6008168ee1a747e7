"""Google's Isolated Sign Language Recognition layout: train.csv, and a Parquet file for each recording."""

from pathlib import Path, PureWindowsPath

from edge_islr.datasets.csv_table import find_table, parse_cell
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats.directories import list_files, resolve_listed_samples
from edge_islr.datasets.formats.manifest import MAX_BYTES
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_file

INDEX_NAME = "train.csv"
COLUMNS = ("path", "sign", "participant_id")


def read_google_islr(path: Path) -> DataSet | None:
    """Read the data set's directory or its index. Returns None for anything else."""
    index = path / INDEX_NAME if path.is_dir() else path
    table = find_table(index, set(COLUMNS)) if index.is_file() else None
    if table is None or "label" in table.header:  # With `path` and `label`, it is a manifest.
        return None
    require_file(index, MAX_BYTES)
    listed = []
    for location, cells in table.iter_rows():
        name, sign, signer = (parse_cell(cells[table.header.index(column)], location) for column in COLUMNS)
        if not (name and sign):
            raise BadInput(f"{location}: the path or the sign is empty. Fill it in or delete the row.")
        listed.append(Sample(Path(PureWindowsPath(name).as_posix()), sign, signer))
    files = list_files(index.parent)
    return resolve_listed_samples(index.name, index.parent, files, listed, "train_landmark_files")
