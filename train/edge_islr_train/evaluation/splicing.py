"""Splicing of isolated clips into streams, with an annotation for each sign."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import WRISTS
from edge_islr.features.body import ALWAYS_RAISED_OFFSET, RAISED_MAX_OFFSET, find_raised_span, fit_body_frame
from edge_islr.features.settings import LandmarkSequence
from edge_islr_train.augmentation.concatenation import CLIP_ARMS, concatenate_sequences

TRANSITION_S = (0.2, 0.6)
# The following distances are in shoulder widths.
REST_TOLERANCE = 0.2  # A wrist is at rest within this distance of its lowest position after the sign.
MIN_RETRACTION = 0.4  # A wrist that descends by less than this has no rest in the clip.


@dataclass(frozen=True)
class SignAnnotation:
    label: str
    start: float
    end: float
    at_rest: float | None
    """The time in seconds at which the wrists are at rest again, or None."""


@dataclass(frozen=True)
class Stream:
    clip: Clip
    signs: list[SignAnnotation]


def splice_recordings(
    recordings: Sequence[tuple[str, Clip]], rng: np.random.Generator, *, rests: bool = True
) -> Stream:
    """Concatenate one signer's (label, clip) `recordings` in random order, in a common body frame."""
    recordings = [recordings[index] for index in rng.permutation(len(recordings))]
    if not rests:
        recordings = [(label, _trim_rests(clip)) for label, clip in recordings]
    body_frames = [fit_body_frame(clip.xy, clip.size) for _, clip in recordings]
    parts = [
        LandmarkSequence(frame.to_body_coordinates(clip.xy) if frame else clip.xy * np.nan, clip.t)
        for frame, (_, clip) in zip(body_frames, recordings, strict=True)
    ]
    joined, starts = concatenate_sequences(
        parts, rng.uniform(*TRANSITION_S, len(parts) - 1).tolist(), CLIP_ARMS
    )
    frame, size = next(
        ((f, clip.size) for f, (_, clip) in zip(body_frames, recordings, strict=True) if f), (None, (1, 1))
    )
    xy = (joined.landmarks / frame.scale + frame.origin).astype(np.float32) if frame else joined.landmarks
    signs = [
        _build_annotation(clip, label, start - clip.t[0], rests)
        for (label, clip), start in zip(recordings, starts, strict=True)
    ]
    return Stream(Clip(xy, joined.timestamps, size, recordings[0][1].tracker), signs)


def _build_annotation(clip: Clip, label: str, offset_s: float, rests: bool) -> SignAnnotation:
    span = find_raised_span(clip) if rests else None
    start, end = span if span else clip.t[[0, -1]]
    rest_time = find_rest_time(clip) if rests else None
    at_rest = None if rest_time is None else float(rest_time + offset_s)
    return SignAnnotation(label, float(start + offset_s), float(end + offset_s), at_rest)


def find_rest_time(clip: Clip) -> float | None:
    """Return the time at which the highest wrist is near rest again or no longer raised, from the pose."""
    frame = fit_body_frame(clip.xy, clip.size)
    is_tracked = ~np.isnan(clip.xy[:, WRISTS]).any((1, 2))
    if frame is None or not is_tracked.any():
        return None
    vertical_offsets = median_filter(
        frame.compute_vertical_offset(clip.xy[is_tracked][:, WRISTS]), (3, 1), mode="mirror"
    )
    side = np.quantile(vertical_offsets, 0.2, axis=0).argmin()
    peak = vertical_offsets[:, side].argmin()
    retraction = vertical_offsets[peak:, side]
    rest_threshold = min(retraction.max() - REST_TOLERANCE, RAISED_MAX_OFFSET)
    if rest_threshold < max(retraction[0] + MIN_RETRACTION, ALWAYS_RAISED_OFFSET):
        return None
    return float(clip.t[is_tracked][peak + np.argmax(retraction >= rest_threshold)])


def _trim_rests(clip: Clip) -> Clip:
    span = find_raised_span(clip)
    return clip.slice_time(*span) if span else clip
