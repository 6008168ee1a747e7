"""The data set and its samples, as every format's reader returns them, and warnings about its files."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_islr.core.clips import Clip, load_clip
from edge_islr.datasets.file_names import decode_file_name

MAX_LISTED_NAMES = 5  # One warning lists at most this many names.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """One recording of one sign: a whole file, or the interval from `start` to `end` seconds."""

    path: Path
    label: str
    signer: str = ""
    start: float | None = None
    end: float | None = None
    split: str = ""
    """`train`, `val`, `test`, another split name, or empty."""
    display: str = ""
    """The text to show or speak for the label. It need only be set on one of the label's samples."""

    def load_clip(self) -> Clip:
        """Load the landmark clip at `path`, from `start` to `end`."""
        return load_clip(self.path).slice_time(self.start, self.end)


@dataclass(frozen=True)
class DataSet:
    root: Path
    """A directory that contains every sample's file. Sample names are relative to it."""
    samples: list[Sample]
    listed_labels: Sequence[str] = ()
    """The label of every entry in a published index, including those whose files are missing."""
    samples_by_file_name: Sequence[Sample] = ()
    """If the layout may be SOURCE/WORD.mp4 as well as label/clip.mp4, `samples` in the former reading."""

    def get_relative_name(self, sample: Sample) -> str:
        return decode_file_name(sample.path.relative_to(self.root).as_posix())


def warn_with_names(problem: str, names: Sequence[str]) -> None:
    if names:
        suffix = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
        log.warning("%s: %s%s.", problem, ", ".join(names[:MAX_LISTED_NAMES]), suffix)


def warn_skipped_files(reason: str, root: Path, files: Iterable[Path]) -> None:
    warn_with_names(
        f"These files are left out, since {reason}", [path.relative_to(root).as_posix() for path in files]
    )
