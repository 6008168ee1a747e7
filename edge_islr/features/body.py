"""Body coordinates, body rotation, and the threshold above which a hand counts as raised."""

import cmath
import math
import statistics
from dataclasses import dataclass, replace

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, POSE, SHOULDERS, Array

RAISED_MAX_OFFSET = 1.0
"""A hand is raised while its middle knuckle is less than this many shoulder widths below the shoulders."""

# A hand less than this many shoulder widths below the shoulders is always raised: no rest pose is so high.
ALWAYS_RAISED_OFFSET = 0.6
REST_CLEARANCE = 0.2  # A raised hand is at least this many shoulder widths above its rest position.
REST_QUANTILE = 0.85  # A hand's rest offset is this quantile of its vertical offsets over a few seconds.
ROTATION_SAMPLE_COUNT = 7  # A clip's rotation is estimated from this many frames.

MAX_CLASSIFIED_FRAMES = 2000

KNUCKLES = HAND_ROWS[:, KNUCKLE]


@dataclass(frozen=True)
class BodyFrame:
    origin: Array
    scale: Array

    def to_body_coordinates(self, xy: Array) -> Array:
        """Convert (..., 2) fractions of the image to shoulder widths across and down from the neck."""
        return (xy - self.origin) * self.scale

    def compute_vertical_offset(self, xy: Array) -> Array:
        return self.to_body_coordinates(xy)[..., 1]


def compute_median(values: Array) -> Array:
    """Return the median along the first axis. NumPy's own costs five times as much on arrays this small."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def fit_body_frame(xy: Array, size: tuple[int, int]) -> BodyFrame | None:
    """Fit to the median shoulders of (T, 543, 2) landmarks. Returns None if no frame has a body."""
    shoulders = xy[:, SHOULDERS].astype(np.float64)
    shoulders = shoulders[~np.isnan(shoulders).any((1, 2))]
    if not len(shoulders):
        return None
    width = compute_median(np.hypot(*((shoulders[:, 0] - shoulders[:, 1]) * size).T))
    if width < 1:  # The width is in pixels.
        return None
    return BodyFrame(compute_median(shoulders[:, 0] + shoulders[:, 1]) / 2, np.array(size) / width)


def estimate_rest_offsets(offsets: Array) -> Array:
    """From (T, 2) vertical offsets, return each hand's offset at rest, or NaN if it rests out of view."""
    ordered = np.sort(offsets, axis=0)  # NaN sorts last, so a missing hand counts as lowest.
    return ordered[int(REST_QUANTILE * (len(offsets) - 1))]


def compute_raised_threshold(offsets: Array) -> Array:
    """From (T, 2) vertical knuckle offsets, return the offset below which each hand counts as raised.

    Hands that rest high, on a desk or an armrest, must exceed their rest position by REST_CLEARANCE.
    """
    return np.fmax(
        np.fmin(estimate_rest_offsets(offsets) - REST_CLEARANCE, RAISED_MAX_OFFSET), ALWAYS_RAISED_OFFSET
    )


def find_raised_span(clip: Clip) -> tuple[float, float] | None:
    """Return the times at which the first hand rises and the last one falls, or None if none is raised.

    The times lie halfway between frames, since whole frames would tie the result to the frame rate.
    """
    frame = fit_body_frame(clip.xy, clip.size)
    if frame is None:
        return None
    offsets = frame.compute_vertical_offset(clip.xy[:, KNUCKLES])
    raised = np.flatnonzero((offsets < compute_raised_threshold(offsets)).any(1))
    if not len(raised):
        return None
    start, end = np.interp([raised[0] - 0.5, raised[-1] + 0.5], np.arange(len(clip.t)), clip.t)
    return float(start), float(end)


def estimate_body_rotation(xy: Array, size: tuple[int, int]) -> int:
    """Return the clockwise rotation of the body in (543, 2) landmarks: 0, 90, 180 or 270 degrees.

    The shoulders and the head must agree, since a profile, a back or a bow turns only one of the two.
    """
    left, right, nose = (complex(x * size[0], y * size[1]) for x, y in xy[[*SHOULDERS, POSE.start]].tolist())
    across = left - right
    up = nose - (left + right) / 2
    if cmath.isnan(up):
        return 0
    by_shoulders, by_head = (round(cmath.phase(line) / (cmath.pi / 2)) % 4 for line in (across, up * 1j))
    return 90 * by_head if by_shoulders == by_head else 0


def estimate_clip_rotation(clip: Clip) -> int:
    """Return the mode of `estimate_body_rotation` over a sample of the frames that show a body."""
    body_frames = np.flatnonzero(~np.isnan(clip.xy[:, SHOULDERS[0], 0]))
    sample = body_frames[:: len(body_frames) // ROTATION_SAMPLE_COUNT + 1]
    return statistics.mode([estimate_body_rotation(clip.xy[index], clip.size) for index in sample] or [0])


def is_facing_camera(clip: Clip) -> bool:
    """Whether the body is upright, with its front to the camera."""
    left, right = clip.xy[:, SHOULDERS, 0].T
    return bool((left > right).sum() > (left < right).sum()) and not estimate_clip_rotation(clip)


def has_hands(clip: Clip) -> bool:
    return not np.isnan(clip.xy[:, KNUCKLES]).all()


def has_signing(clip: Clip) -> bool:
    """Whether the clip has a raised hand, on a body that faces the camera."""
    return bool(find_raised_span(clip)) and is_facing_camera(clip)


def is_within_signing_space(clip: Clip) -> bool:
    """Whether a hand is ever above RAISED_MAX_OFFSET, on a body that faces the camera."""
    body = fit_body_frame(clip.xy, clip.size)
    if body is None or not is_facing_camera(clip):
        return False
    return bool((body.compute_vertical_offset(clip.xy[:, KNUCKLES]) < RAISED_MAX_OFFSET).any())


def build_rotation_matrix(radians: float) -> Array:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, sin], [-sin, cos]])


def subsample_long_clip(clip: Clip) -> Clip:
    """Trim and subsample a clip to at most MAX_CLASSIFIED_FRAMES. A shorter clip is unchanged.

    The features have a few dozen steps, so more frames would only cost memory.
    """
    if len(clip.t) > MAX_CLASSIFIED_FRAMES and (span := find_raised_span(clip)):
        clip = clip.slice_time(span[0] - 1, span[1] + 1)
    step = math.ceil(len(clip.t) / MAX_CLASSIFIED_FRAMES)
    return replace(clip, xy=clip.xy[::step], t=clip.t[::step])
