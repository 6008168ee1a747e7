"""Queues of two people and occlusions of one, spliced from recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, permutations
from pathlib import Path

import cv2
import numpy as np

from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import Clip
from edge_islr.core.config import Area
from edge_islr.core.skeleton import Array
from edge_islr.datasets.reading import read_dataset
from edge_islr.features.body import fit_body_frame
from edge_islr.landmarks.tracker import Tracker
from edge_islr.recognition.presence import Presence

GAPS_S = (0.3, 0.6, 1.0, 1.8)
FPS = 15
OCCLUSION_KINDS = ("wall", "black", "board", "passer-by")


def find_visit_starts(clip: Clip) -> list[float]:
    presence = Presence(Area())
    return [
        t
        for t, xy in zip(clip.t, clip.xy, strict=True)
        if presence.update_presence(t, xy, clip.size) and presence.is_new_visit
    ]


def make_clip_queue(first: Clip, second: Clip, gap_s: float) -> tuple[Clip, float]:
    """Return the clips joined by a gap, and the time at which the second person appears.

    The second person is moved to the position and scale of the first.
    """
    first_body, second_body = (fit_body_frame(clip.xy, clip.size) for clip in (first, second))
    gap = np.full((int(gap_s * FPS), *first.xy.shape[1:]), np.nan)
    aligned = second_body.to_body_coordinates(second.xy) / first_body.scale + first_body.origin
    xy = np.concatenate([first.xy, gap, aligned], dtype=np.float32)
    return replace(first, xy=xy, t=np.arange(len(xy)) / FPS), (len(xy) - len(second.t)) / FPS


def iter_signer_pairs(directory: Path, rounds: int) -> Iterator[tuple[Path, Path]]:
    """Yield a pair of random recordings for every ordered pair of signers, `rounds` times."""
    rng = np.random.default_rng(0)
    paths_by_signer = {}
    for sample in read_dataset(directory).samples:
        paths_by_signer.setdefault(sample.signer, []).append(sample.path)
    for pair in [*permutations(paths_by_signer.values(), 2)] * rounds:
        yield tuple(paths[rng.integers(len(paths))] for paths in pair)


def format_missed_visits(queues: Iterable[tuple[Clip, float]]) -> str:
    detected = [any(t > start - 1e-6 for t in find_visit_starts(clip)) for clip, start in queues]
    return f"{detected.count(False)} of {len(detected)}"


def read_images(path: Path, max_count: int | None = None) -> list[Array]:
    """Return a video's images at `FPS`, which must divide its frame rate."""
    frames = (frame for frame in read_video_frames(path) if abs(frame.t * FPS - round(frame.t * FPS)) < 0.25)
    return [frame.data for frame in islice(frames, max_count)]


def iter_visit_numbers(tracker: Tracker, images: Iterable[Array]) -> Iterator[int | None]:
    """Yield the visit number of each image, from 1, or None where the tracker gives no body."""
    tracker.reset()
    presence = Presence(Area())
    visit_count = 0
    for index, image in enumerate(images):
        landmarks = tracker.track_frame(image, index / FPS)
        body = presence.update_presence(index / FPS, landmarks, image.shape[1::-1], tracker.track)
        visit_count += presence.is_new_visit
        yield visit_count if body else None


def occlude_images(images: list[Array], kind: str, passer_by: Array | None = None) -> list[Array]:
    """Hide the person in the middle of each image, with one of `OCCLUSION_KINDS`."""
    occluded = []
    for index, image in enumerate(images):
        height, width = image.shape[:2]
        result = image.copy()
        if kind == "wall":
            result[:] = image[:, : width // 8].repeat(8, axis=1)
        elif kind == "black":
            result[:] = 0
        elif kind == "board":
            result[: height * 3 // 4, width // 4 : width * 3 // 4] = (110, 90, 70)
        else:  # The middle third of `passer_by` crosses the image, 1.4 times as large.
            strip = cv2.resize(np.array_split(passer_by, 3, axis=1)[1], (width * 7 // 15, height * 7 // 5))
            left = round((index + 0.5) / len(images) * (width - strip.shape[1]))
            result[:, left : left + strip.shape[1]] = strip[:height]
        occluded.append(result)
    return occluded


def is_queue_separated(tracker: Tracker, first: list[Array], second: list[Array], gap_s: float) -> bool:
    """Whether both people are tracked, and not one frame of the second belongs to a visit of the first."""
    gap = occlude_images(first[-1:], "wall") * round(gap_s * FPS)
    visits = iter_visit_numbers(tracker, [*first, *gap, *second])
    first_visits = set(islice(visits, len(first))) - {None}
    second_visit = next(filter(None, islice(visits, len(gap), None)), None)
    return bool(first_visits and second_visit) and second_visit > max(first_visits)


def is_visit_kept(tracker: Tracker, images: list[Array], hidden: slice, kind: str, passer_by: Array) -> bool:
    """Whether the person is still in their first visit half a second after the `hidden` images."""
    scene = [
        *images[: hidden.start],
        *occlude_images(images[hidden], kind, passer_by),
        *images[hidden.stop :],
    ]
    later_visits = islice(iter_visit_numbers(tracker, scene), hidden.stop + FPS // 2, None)
    return next(filter(None, later_visits), None) == 1
