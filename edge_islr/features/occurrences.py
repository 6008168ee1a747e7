"""Splits a recording at its rests. A dictionary's video often shows a sign several times, or in two forms."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import WRISTS, Array
from edge_islr.features.body import KNUCKLES, compute_raised_threshold, fit_body_frame


@dataclass(frozen=True)
class OccurrenceParameters:
    """Offsets are in shoulder widths below the shoulders."""

    min_rest_s: float = 0.35  # A sign may dip to the rest position for less than this.
    rest_tolerance: float = 0.2  # A resting hand is at most this far above its position outside the signs.
    lowered_wrist_offset: float = 0.9  # An untracked hand is at rest if its wrist is below this.
    min_untracked_rest_s: float = 1.0  # With no wrist either, a shorter gap may be a tracking failure.
    # A shorter interval of raised hands is no sign: in seconds, and as a fraction of the longest one.
    min_duration_s: float = 0.3
    min_duration_fraction: float = 0.3


OCCURRENCES = OccurrenceParameters()


def split_occurrences(clip: Clip) -> list[Clip]:
    """Return each rest-to-rest occurrence of a sign with its rests, or `[clip]` if there are fewer than two.

    The occurrences keep the timestamps of `clip`.
    """
    body = fit_body_frame(clip.xy, clip.size)
    if body is None:
        return [clip]
    hand_offsets = body.compute_vertical_offset(clip.xy[:, KNUCKLES])
    raised = hand_offsets < compute_raised_threshold(hand_offsets)
    raised_frames = np.flatnonzero(raised.any(1))
    if not len(raised_frames):
        return [clip]
    wrist_offsets = body.compute_vertical_offset(clip.xy[:, WRISTS])
    is_resting, is_untracked = _find_resting_frames(hand_offsets, wrist_offsets, raised)
    intervals_s = np.diff(clip.t, append=clip.t[-1])
    cuts = [
        index + 1
        for index in np.flatnonzero(np.diff(raised_frames) > 1)
        for gap in [slice(raised_frames[index] + 1, raised_frames[index + 1])]
        if intervals_s[gap] @ is_resting[gap] >= OCCURRENCES.min_rest_s
        or intervals_s[gap] @ is_untracked[gap] >= OCCURRENCES.min_untracked_rest_s
    ]
    spans = clip.t[[(frames[0], frames[-1]) for frames in np.split(raised_frames, cuts)]]
    durations_s = spans[:, 1] - spans[:, 0]
    min_duration_s = max(OCCURRENCES.min_duration_s, OCCURRENCES.min_duration_fraction * durations_s.max())
    boundaries = [None, *((spans[:-1, 1] + spans[1:, 0]) / 2).tolist(), None]
    occurrences = [
        clip.slice_time(start, end)
        for (start, end), duration_s in zip(pairwise(boundaries), durations_s, strict=True)
        if duration_s >= min_duration_s
    ]
    return occurrences if len(occurrences) > 1 else [clip]


def _find_resting_frames(hand_offsets: Array, wrist_offsets: Array, raised: Array) -> tuple[Array, Array]:
    """From (T, 2) arrays, return (T,) masks: the signing hands are at rest; they are at rest or untracked.

    A hand that is low, but above where it is before and after all signing, may be making a low sign.
    """
    first, last = np.flatnonzero(raised.any(1))[[0, -1]]
    is_tracked = ~np.isnan(hand_offsets)
    ends = [hand_offsets[:first], hand_offsets[last + 1 :]]
    # The higher of the lowest positions before and after. NaN, for a rest out of view, excludes nothing.
    rest_offsets = np.fmin(*(np.fmax.reduce(offsets, initial=np.nan) for offsets in ends))
    is_resting = np.where(
        is_tracked,
        ~(hand_offsets < rest_offsets - OCCURRENCES.rest_tolerance),
        wrist_offsets > OCCURRENCES.lowered_wrist_offset,
    )
    is_untracked = ~is_tracked & np.isnan(wrist_offsets)
    signing_hands = raised.any(0)
    return is_resting[:, signing_hands].all(1), (is_resting | is_untracked)[:, signing_hands].all(1)
