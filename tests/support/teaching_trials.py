"""Deterministic few-shot trials: the recordings that are taught, and those that are tested."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DRAW_COUNT = 3  # Each dictionary trial is repeated with this many random choices of exemplars.


@dataclass(frozen=True)
class Recording:
    path: Path
    label: str
    signer: str


@dataclass(frozen=True)
class Trial:
    exemplars: list[Recording]
    queries: list[Recording]


def read_recordings(directory: Path) -> list[Recording]:
    with (directory / "manifest.csv").open(encoding="utf-8") as file:
        return [
            Recording(directory / row["path"], row["label"], row["signer"]) for row in csv.DictReader(file)
        ]


def group_by_label(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    grouped = defaultdict(list)
    for recording in recordings:
        grouped[recording.label].append(recording)
    return dict(sorted(grouped.items()))


def select_development_labels(dictionary: Path) -> set[str]:
    """Return every third label, in sorted order."""
    return set(list(group_by_label(read_recordings(dictionary)))[::3])


def iter_dictionary_trials(dictionary: Path, size: int, *, development: bool) -> Iterator[Trial]:
    """Yield trials with one exemplar for each of `size` labels, and other signers' recordings as queries.

    Recordings by unnamed signers may be by the same person, so they are never queries, and are exemplars only
    for labels that have no other. Labels of the other split pad a small vocabulary, and have no queries.
    """
    recordings = group_by_label(read_recordings(dictionary))
    development_labels = select_development_labels(dictionary)
    named = {label: [r for r in group if r.signer] for label, group in recordings.items()}
    candidates = {label: named[label] if named[label] else group for label, group in recordings.items()}
    labels = [label for label in recordings if (label in development_labels) == development]
    padding = [label for label in recordings if (label in development_labels) != development]
    for seed in range(DRAW_COUNT):
        rng = np.random.default_rng(seed)
        exemplars = {label: group[rng.integers(len(group))] for label, group in candidates.items()}
        order = [*rng.permutation(labels).tolist(), *rng.permutation(padding).tolist()]
        for start in range(0, max(len(labels) - size, 0) + 1, size):
            vocabulary = order[start : start + size]
            tested = [label for label in vocabulary if (label in development_labels) == development]
            yield Trial(
                [exemplars[label] for label in vocabulary],
                [r for label in tested for r in named[label] if r.signer != exemplars[label].signer],
            )


def iter_signer_trials(recordings: Sequence[Recording], exemplar_count: int) -> Iterator[Trial]:
    """Yield one trial per signer: the first `exemplar_count` recordings per label, against all others'."""
    for signer in sorted({recording.signer for recording in recordings}):
        groups = group_by_label([recording for recording in recordings if recording.signer == signer])
        yield Trial(
            [recording for group in groups.values() for recording in group[:exemplar_count]],
            [recording for recording in recordings if recording.signer != signer],
        )
