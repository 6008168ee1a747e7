"""Landmark subsets: ordered lists of rows, built in or read from a file."""

import re
from pathlib import Path

from edge_islr.core.skeleton import LANDMARK_COUNT
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import read_text

MID_SHOULDER = LANDMARK_COUNT
"""The row of a virtual landmark, the midpoint of the shoulders."""

BUILT_IN_SUBSETS = {
    path.stem: path for path in sorted(Path(__file__).with_name("subset_files").glob("*.txt"))
}


def read_subset(name_or_file: str) -> tuple[int, ...]:
    """Parse row numbers and ranges (`468-488`) separated by whitespace or commas. `#` starts a comment."""
    path = BUILT_IN_SUBSETS.get(name_or_file.lower(), Path(name_or_file))
    if not path.exists():
        raise BadInput(
            f"Unknown subset {name_or_file!r}. Use a file or one of: {', '.join(BUILT_IN_SUBSETS)}."
        )
    rows: list[int] = []
    for line_number, line in enumerate(read_text(path, 1 << 20).splitlines(), 1):
        for token in re.findall(r"""[^\s,;"'\[\]]+""", line.partition("#")[0]):
            match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", token)
            row_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
            if not row_range or row_range[-1] > MID_SHOULDER:
                raise BadInput(
                    f"{path}, line {line_number}: {token!r} is not a row from 0 to {MID_SHOULDER} "
                    "or a range such as 468-488. Comments start with #."
                )
            if duplicates := set(row_range).intersection(rows):
                raise BadInput(
                    f"{path}, line {line_number}: row {min(duplicates)} is listed twice. Remove one."
                )
            rows += row_range
    if not rows:
        raise BadInput(f"{path} lists no rows. Write row numbers from 0 to {MID_SHOULDER}.")
    return tuple(rows)
