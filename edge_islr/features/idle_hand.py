"""Detects and masks an idle hand: one that stays raised in one position while the other signs.

A hand on a counter or a phone at the ear is no part of the sign. Lengths are in shoulder widths.
"""

from dataclasses import dataclass, replace

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import ELBOWS, HAND_ROWS, KNUCKLE, WRISTS, Array
from edge_islr.features.body import RAISED_MAX_OFFSET, compute_median, fit_body_frame
from edge_islr.features.hand_rows import FADE_END_OFFSET

MEASURED_ROWS = HAND_ROWS[:, [KNUCKLE, 4, 8, 12, 20]]
"""Motion is measured at each hand's middle knuckle and four fingertips."""

REST_ARM_POSE = np.array([[[0.6, 1.6], [0.62, 0.85]], [[-0.6, 1.6], [-0.62, 0.85]]])
"""(side, wrist or elbow, 2) body coordinates of a hanging arm."""


@dataclass(frozen=True)
class IdleHandParameters:
    max_displacement: float = 0.12  # mean distance of an idle hand's landmarks from their medians
    max_outlier_fraction: float = 0.1  # of frames that may exceed `max_displacement`
    min_visible_fraction: float = 0.4  # of frames in which the idle hand is tracked
    min_active_extent: float = 0.3  # motion extent of the other hand
    # The base hand of a two-handed sign is static too. An idle hand also meets one of three conditions.
    # 1. It is in position before the other hand rises. A hand that appears higher was lost, not at rest.
    min_lead_s: float = 0.25
    min_entry_offset: float = 0.0
    # 2. It stays in position for this long.
    min_duration_s: float = 3.5
    # 3. It is supported, so it hardly jitters, and the other hand is seldom within `contact_distance`.
    max_jitter: float = 0.025
    contact_distance: float = 0.4
    max_contact_fraction: float = 0.3


IDLE_HAND = IdleHandParameters()


def compute_mean_distances(landmarks: Array, position: Array) -> Array:
    """Return the mean distance of a hand's (..., 5, 2) measured landmarks from the (5, 2) `position`."""
    return np.hypot(*np.moveaxis(landmarks - position, -1, 0)).mean(-1)


def find_idle_hand(hands: Array, timestamps: Array) -> tuple[int, Array] | None:
    """From (T, 2, 5, 2) measured landmarks, return an idle hand's side and its (5, 2) position."""
    is_visible = ~np.isnan(hands[:, :, 0, 0])
    elapsed_s = timestamps - timestamps[0]
    for side in range(2):
        candidate = hands[is_visible[:, side], side]
        if len(candidate) < max(IDLE_HAND.min_visible_fraction * len(timestamps), 4):
            continue
        position = compute_median(candidate)
        displacements = compute_mean_distances(candidate, position)
        active = hands[:, 1 - side]
        raised_frames = np.flatnonzero(active[:, 0, 1] < RAISED_MAX_OFFSET)
        if (
            position[0, 1] >= FADE_END_OFFSET
            or len(raised_frames) < 3
            or np.mean(displacements > IDLE_HAND.max_displacement) > IDLE_HAND.max_outlier_fraction
        ):
            continue
        active_extent = np.hypot(*np.ptp(active[is_visible[:, 1 - side]], axis=0).T).max()
        was_first = (
            is_visible[elapsed_s <= IDLE_HAND.min_lead_s, side].any()
            and elapsed_s[raised_frames[0]] >= IDLE_HAND.min_lead_s
            and active[raised_frames[0], 0, 1] > IDLE_HAND.min_entry_offset
        )
        has_contact = np.hypot(*(active[:, :, None] - position).T).min((0, 1)) < IDLE_HAND.contact_distance
        is_supported = (
            compute_median(displacements) < IDLE_HAND.max_jitter
            and has_contact.mean() < IDLE_HAND.max_contact_fraction
        )
        if active_extent > IDLE_HAND.min_active_extent and (
            was_first or is_supported or elapsed_s[-1] >= IDLE_HAND.min_duration_s
        ):
            return side, position
    return None


def remove_idle_hand(clip: Clip) -> Clip:
    body = fit_body_frame(clip.xy, clip.size)
    idle = find_idle_hand(body.to_body_coordinates(clip.xy[:, MEASURED_ROWS]), clip.t) if body else None
    return mask_idle_hand(clip, idle[0]) if idle else clip


def mask_idle_hand(clip: Clip, side: int) -> Clip:
    """Return the clip with the hand of `side` missing, and that arm in REST_ARM_POSE."""
    xy = clip.xy.copy()
    xy[:, HAND_ROWS[side]] = np.nan
    if body := fit_body_frame(xy, clip.size):
        arm = [WRISTS[side], ELBOWS[side]]
        xy[:, arm] = np.where(np.isnan(xy[:, arm]), np.nan, REST_ARM_POSE[side] / body.scale + body.origin)
    return replace(clip, xy=xy)
