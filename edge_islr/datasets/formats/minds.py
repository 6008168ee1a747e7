"""MINDS-Libras, whose file names encode sign, signer and repetition: 01AcontecerSinalizador07-1.mp4."""

import logging
import re
from pathlib import Path

from edge_islr.datasets.dataset import DataSet, Sample, warn_skipped_files
from edge_islr.datasets.formats.directories import is_recording

FILE_NAME = re.compile(r"(\d+)(\D+)Sinalizador(\d+)-(\d+)(?:_1)?\.(?:mp4|npz|pose)", re.IGNORECASE)
REPETITIONS = 5  # The paper uses only this many repetitions of each sign.

log = logging.getLogger(__name__)


def read_minds(root: Path, files: list[Path]) -> DataSet | None:
    """Read the data set, or return None unless most of its recordings are named in this way."""
    matches = [(path, match) for path in files if (match := FILE_NAME.fullmatch(path.name))]
    other_files = [path for path in files if not FILE_NAME.fullmatch(path.name)]
    if len(matches) <= sum(map(is_recording, other_files)):
        return None
    warn_skipped_files("they are not named like the rest of MINDS-Libras", root, other_files)
    labels: dict[int, str] = {}
    samples: dict[tuple[int, int, int], Sample] = {}
    # Shorter names come first, so that an original wins over its `_1` copy.
    for path, match in sorted(matches, key=lambda pair: len(pair[0].stem)):
        sign, signer, repetition = map(int, match.group(1, 3, 4))
        if repetition <= REPETITIONS:
            samples.setdefault(
                (signer, sign, repetition), Sample(path, labels.setdefault(sign, match[2]), f"{signer:02}")
            )
    if len(samples) < len(matches):
        log.info(
            "MINDS-Libras: left out %d copies and repetitions past the fifth.", len(matches) - len(samples)
        )
    return DataSet(root, [samples[key] for key in sorted(samples)])
