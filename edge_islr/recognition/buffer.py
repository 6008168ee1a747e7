"""A sliding buffer of landmarks, with measurements of the hands' motion in it."""

import bisect
import math
from collections import deque

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import WRISTS, Array
from edge_islr.features.body import (
    RAISED_MAX_OFFSET,
    REST_CLEARANCE,
    BodyFrame,
    compute_median,
    compute_raised_threshold,
    estimate_rest_offsets,
)
from edge_islr.features.hand_rows import FADE_END_OFFSET
from edge_islr.features.idle_hand import (
    IDLE_HAND,
    MEASURED_ROWS,
    compute_mean_distances,
    find_idle_hand,
    mask_idle_hand,
)
from edge_islr.recognition.parameters import SEGMENTATION

_MISSING_HANDS = np.full((*MEASURED_ROWS.shape, 2), np.nan)


class LandmarkBuffer:
    """Lengths are in shoulder widths, and an offset is vertical, downward from the neck."""

    def __init__(self, seconds: float, size: tuple[int, int]) -> None:
        self.size = size
        self.seconds = seconds
        self.t: deque[float] = deque()
        self._xy: deque[Array] = deque()
        self._hands = np.empty((0, *_MISSING_HANDS.shape))
        self._wrist_offsets = np.full(2, np.nan)
        self._raised_threshold = np.full(2, RAISED_MAX_OFFSET)
        self._idle_hand: tuple[int, Array] | None = None
        self._last_idle_search_t = -math.inf

    def add_frame(self, t: float, xy: Array, body: BodyFrame | None) -> None:
        self.t.append(t)
        self._xy.append(xy)
        while t - self.t[0] > self.seconds:
            self.t.popleft()
            self._xy.popleft()
        hands = body.to_body_coordinates(xy[MEASURED_ROWS]) if body else _MISSING_HANDS
        self._hands = np.concatenate([self._hands, hands[None]])[-len(self.t) :]
        self._wrist_offsets = body.compute_vertical_offset(xy[WRISTS]) if body else np.full(2, np.nan)
        threshold = compute_raised_threshold(self._hands[:, :, 0, 1])
        # A long sign that is made low must not be mistaken for the rest position.
        is_signing = (threshold < self._raised_threshold).any() and self.is_moving(RAISED_MAX_OFFSET)
        self._raised_threshold = np.maximum(threshold, self._raised_threshold) if is_signing else threshold
        self._update_idle_hand(t)

    def _update_idle_hand(self, t: float) -> None:
        if self._idle_hand:
            side, position = self._idle_hand
            recent = self._slice_since(t - SEGMENTATION.idle_lost_timeout_s)
            distances = compute_mean_distances(self._hands[recent, side], position)
            has_left = distances[-SEGMENTATION.idle_exit_frame_count :] > 1.5 * IDLE_HAND.max_displacement
            if np.isnan(distances).all() or has_left.all():
                self._idle_hand = None
        elif (
            t - self._last_idle_search_t >= SEGMENTATION.idle_search_period_s
            and (self._hands[-1, :, 0, 1] < FADE_END_OFFSET).all()
        ):
            self._last_idle_search_t = t
            timestamps = np.array(self.t)
            spans = (self._slice_since(t - span_s) for span_s in SEGMENTATION.idle_search_spans_s)
            results = (find_idle_hand(self._hands[span], timestamps[span]) for span in spans)
            self._idle_hand = next(filter(None, results), None)

    def _slice_since(self, start: float) -> slice:
        return slice(bisect.bisect_left(self.t, start), None)

    @property
    def _active_hands(self) -> Array:
        """(2,) mask of the hands that are not idle."""
        return np.arange(2) != (self._idle_hand[0] if self._idle_hand else -1)

    def get_clip(self, start: float) -> Clip:
        """Return the buffered frames as a clip, from the last one that is not after `start`."""
        first = max(bisect.bisect_right(self.t, start) - 1, 0)
        clip = Clip(np.array(list(self._xy)[first:]), np.array(self.t)[first:], self.size)
        return mask_idle_hand(clip, self._idle_hand[0]) if self._idle_hand else clip

    @property
    def raised_hands(self) -> Array:
        """(2,) mask for the latest frame."""
        return (self._hands[-1, :, 0, 1] < self._raised_threshold) & self._active_hands

    @property
    def lowered_hands(self) -> Array:
        """(2,) mask for the latest frame. A missing hand may be neither raised nor lowered."""
        offsets = self._hands[-1, :, 0, 1]
        is_arm_lowered = self._wrist_offsets > SEGMENTATION.lowered_wrist_offset
        return (
            np.where(np.isnan(offsets), is_arm_lowered, offsets >= self._raised_threshold)
            | ~self._active_hands
        )

    def find_resting_hands(self, before: float) -> Array:
        """Return a (2,) mask of the hands that are as low as they rested `before`, or below any sign."""
        earlier = self._hands[: max(bisect.bisect_left(self.t, before), 1), :, 0, 1]
        rest_offsets = np.fmin(estimate_rest_offsets(earlier) - REST_CLEARANCE / 2, FADE_END_OFFSET)
        offsets = self._hands[-1, :, 0, 1]
        return (
            np.where(np.isnan(offsets), self._wrist_offsets, offsets) >= rest_offsets
        ) | ~self._active_hands

    def is_moving(self, max_offset: float) -> bool:
        """Whether a hand above `max_offset` is moving now."""
        start = self.t[-1] - SEGMENTATION.moving_span_s
        extent = self.compute_motion_extent(start, self.t[-1], fingers=False, max_offset=max_offset)
        return extent > SEGMENTATION.min_moving_extent

    def compute_speed(self, start: float) -> float:
        """Return the faster hand's median speed since `start`, per second."""
        recent = self._slice_since(start)
        speeds = np.hypot(*np.diff(self._hands[recent, :, 0], axis=0).T) / np.diff(np.array(self.t)[recent])
        return float(compute_median(np.fmax(np.fmax(*speeds), 0))) if speeds.size else 0

    def compute_motion_extent(
        self, start: float, end: float, *, fingers: bool, max_offset: float = RAISED_MAX_OFFSET + 0.3
    ) -> float:
        """Return the largest bounding-box diagonal of the path of a knuckle, or with `fingers` also of a
        fingertip, over the frames from `start` to `end` in which its hand is above `max_offset`.
        """
        hands = self._hands[bisect.bisect_left(self.t, start) : bisect.bisect_right(self.t, end)]
        extent = 0.0
        for side in np.flatnonzero(self._active_hands):
            path = hands[hands[:, side, 0, 1] < max_offset, side, : None if fingers else 1]
            if len(path) > 2:
                path = np.sort([path[:-2], path[1:-1], path[2:]], axis=0)[
                    1
                ]  # A median filter drops outliers.
                extent = max(extent, float(np.hypot(*np.ptp(path, axis=0).T).max()))
        return extent
