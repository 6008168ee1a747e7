"""Writes the starter model's manifest, which joins two extractions of the same MINDS-Libras videos:

python -m edge_islr_train.starter_dataset DATA/minds20-signers DATA/minds20-hands OUTPUT.csv

Only the first names its signers. Each clip of the second is matched with the first's clip of the same video,
and takes its signer, so that a split by signer also separates the videos.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, Array
from edge_islr.datasets.csv_table import write_csv
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.reading import read_dataset
from edge_islr.features.body import RAISED_MAX_OFFSET, fit_body_frame

MIN_DISTANCE = 1e-3  # Keeps the logarithm of a handshape distance finite.


@dataclass(frozen=True)
class VideoMatch:
    named: Sample
    unnamed: Sample
    """The other extraction's sample, with the signer of `named`."""
    is_consistent: bool
    """Whether the nearest named clip, without the one-to-one constraint, has the same signer."""


def match_videos(named: Sequence[Sample], unnamed: Sequence[Sample]) -> list[VideoMatch]:
    """Pair each label's samples one to one, by the distance between their handshapes."""
    matches = []
    for label in sorted({sample.label for sample in unnamed}):
        rows = [sample for sample in unnamed if sample.label == label]
        columns = [sample for sample in named if sample.label == label]
        column_shapes = list(map(_load_handshapes, columns))
        costs = np.array(
            [
                [np.log(cdist(shapes, others).min(1) + MIN_DISTANCE).mean() for others in column_shapes]
                for shapes in map(_load_handshapes, rows)
            ]
        )
        costs -= costs.mean(0)  # A clip with many different handshapes is near to every other clip.
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            signer = columns[column].signer
            is_consistent = columns[costs[row].argmin()].signer == signer
            matches.append(VideoMatch(columns[column], replace(rows[row], signer=signer), is_consistent))
    return matches


def _load_handshapes(sample: Sample) -> Array:
    """Return the (N, 42) centred unit vectors of the raised hands, or of all hands if none is raised."""
    clip = sample.load_clip()
    body = fit_body_frame(clip.xy, clip.size)
    assert body is not None, f"{sample.path} has no shoulders"
    hands = body.to_body_coordinates(clip.xy[:, HAND_ROWS])
    hands = hands[~np.isnan(hands).any((2, 3))]
    is_raised = hands[:, KNUCKLE, 1] < RAISED_MAX_OFFSET
    hands = hands[is_raised] if is_raised.any() else hands
    centered = (hands - hands.mean(1, keepdims=True)).reshape(len(hands), -1)
    return centered / np.linalg.norm(centered, axis=1, keepdims=True).clip(MIN_DISTANCE)


def join_extractions(named_path: Path, unnamed_path: Path) -> list[Sample]:
    """Return both data sets' samples, except those whose signer is uncertain.

    The two alternate, in opposite orders of videos, because references are each signer's first clips.
    """
    named = read_dataset(named_path).samples
    matches = match_videos(named, read_dataset(unnamed_path).samples)
    unnamed_by_video = {match.named: match.unnamed for match in matches if match.is_consistent}
    samples: list[Sample] = []
    for _, group in groupby(sorted(named, key=_get_group_key), _get_group_key):
        videos = list(group)
        for video, other_video in zip(videos, reversed(videos), strict=True):
            samples += filter(None, [video, unnamed_by_video.get(other_video)])
    return samples


def _get_group_key(sample: Sample) -> tuple[str, str]:
    return sample.label, sample.signer


def main(named_path: Path, unnamed_path: Path, output_path: Path) -> None:
    samples = join_extractions(named_path.resolve(), unnamed_path.resolve())
    write_csv(output_path, [("path", "label", "signer"), *((s.path, s.label, s.signer) for s in samples)])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
