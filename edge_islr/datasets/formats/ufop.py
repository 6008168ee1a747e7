"""LIBRAS-UFOP: long videos in directories like p1_c1_s1, sliced by the frame numbers in labels.txt."""

import re
from collections.abc import Iterator
from pathlib import Path

from edge_islr.datasets.dataset import DataSet, Sample, warn_skipped_files
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import read_text

DIRECTORY_NAME = re.compile(r"p(\d+)_c(\d+)_s\d+", re.IGNORECASE)
FPS = 30  # The paper states this frame rate.
PADDING_FRAMES = 15  # Each interval is extended by this many frames on each side with a larger gap.

Interval = tuple[int, int, str]
"""One sign's first frame, last frame and class."""


def read_ufop(root: Path, files: list[Path]) -> DataSet | None:
    videos = {path.parent.name.lower(): path for path in files if path.name.lower() == "color.avi"}
    index_files = [path for path in files if path.name.lower() == "labels.txt"]
    if not any(map(DIRECTORY_NAME.fullmatch, videos)):
        return None
    if len(index_files) != 1:
        raise BadInput(
            f"{root} looks like LIBRAS-UFOP, but has {len(index_files)} files named labels.txt. It needs one."
        )
    entries = [
        (directory, interval)
        for directory, intervals in _parse_index(index_files[0])
        for interval in _pad_intervals(intervals)
    ]
    if not entries:
        raise BadInput(f"{index_files[0]} lists no signs. Its lines look like: p1_c1_s1 30-75:1 110-160:1")
    listed = {directory[0].lower() for directory, _ in entries}
    # The data set's directories also hold depth and skeleton files of the same recordings.
    other_files = [
        path for path in files if path.parent.name.lower() not in listed and path not in index_files
    ]
    warn_skipped_files("LIBRAS-UFOP's labels.txt lists no signs in their directories", root, other_files)
    # A sign belongs to one category, so a class number seen in two is counted within each.
    per_category = len({(directory[2], interval[2]) for directory, interval in entries}) > len(
        {interval[2] for _, interval in entries}
    )
    return DataSet(
        root,
        [
            Sample(
                videos.get(directory[0].lower(), root / directory[0] / "Color.avi"),
                f"c{directory[2]}-{label}" if per_category else label,
                signer=directory[1],
                start=first / FPS,
                end=last / FPS,
            )
            for directory, (first, last, label) in entries
        ],
    )


def _parse_index(path: Path) -> Iterator[tuple[re.Match[str], list[Interval]]]:
    for line_number, line in enumerate(read_text(path, 16 << 20).splitlines(), 1):
        name, *fields = re.findall(r"[^\s,;]+", line) or [""]
        directory = DIRECTORY_NAME.match(name)
        intervals = [re.fullmatch(r"(\d+)-(\d+):(\w+)", field) for field in fields]
        if not directory and not any(intervals):  # The line is blank or a title.
            continue
        if not directory or not all(
            interval and int(interval[1]) <= int(interval[2]) for interval in intervals
        ):
            raise BadInput(
                f"{path}, line {line_number} is not a directory and its frame intervals, "
                "like: p1_c1_s1 30-75:1 110-160:1"
            )
        yield (
            directory,
            sorted((int(interval[1]), int(interval[2]), interval[3]) for interval in intervals if interval),
        )


def _pad_intervals(intervals: list[Interval]) -> Iterator[Interval]:
    """Add PADDING_FRAMES on each side whose gap exceeds it. The last interval's end is unchanged."""
    for index, (first, last, label) in enumerate(intervals):
        previous_end = intervals[index - 1][1] if index else 0
        next_start = intervals[index + 1][0] if index + 1 < len(intervals) else last
        yield (
            first - PADDING_FRAMES * (first - previous_end > PADDING_FRAMES),
            last + PADDING_FRAMES * (next_start - last > PADDING_FRAMES),
            label,
        )
