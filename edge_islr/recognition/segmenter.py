"""Segments a stream of landmarks into intervals in which a hand is raised, for spotting and recording."""

import math
from dataclasses import dataclass

import numpy as np

from edge_islr.core.config import Area
from edge_islr.core.skeleton import WRISTS, Array, create_empty_landmarks
from edge_islr.core.track import Track
from edge_islr.features.body import ALWAYS_RAISED_OFFSET
from edge_islr.features.hand_rows import FADE_END_OFFSET
from edge_islr.recognition.buffer import LandmarkBuffer
from edge_islr.recognition.parameters import SEGMENTATION
from edge_islr.recognition.presence import ROTATED_FRAMINGS, Presence
from edge_islr.recognition.visits import VISITS

LOST_HAND_S = SEGMENTATION.lost_hand_timeout_s


@dataclass
class RaisedInterval:
    """From a hand's rise until the hands are at rest again. The segmenter updates it with each frame."""

    buffer: LandmarkBuffer
    start: float
    end: float
    """The time of the latest frame with a raised hand."""
    hands: Array
    """(2,) mask of the left and right hands that were raised in that frame."""
    began_at_rest: bool
    """Whether this person was observed with lowered hands before `start`."""
    raised_frame_count: int = 0
    hand_frame_count: int = 0
    """The number of raised frames in which the hand itself was tracked, and not only its arm."""
    is_down: bool = False
    just_lowered: bool = False
    """Whether the latest frame is the first in which the hands are lowered."""
    is_over: bool = False


class Segmenter:
    def __init__(
        self,
        area: Area,
        buffer_seconds: float,
        *,
        rest_s: float = SEGMENTATION.rest_timeout_s,
        include_unreadable: bool = False,
    ) -> None:
        """With `include_unreadable`, a raised arm without a tracked hand starts an interval too, and so does
        a person who is too far away. Recording needs those, to report the problem to the signer.
        """
        self.presence = Presence(area)
        self.interval: RaisedInterval | None = None
        """The current interval, or the one that the latest frame completed."""
        self._buffer_seconds = buffer_seconds
        self._rest_s = rest_s
        self._include_unreadable = include_unreadable
        self._buffer: LandmarkBuffer | None = None
        self._was_at_rest = False
        self._body_t = -math.inf

    def set_limits(self, area: Area, buffer_seconds: float) -> None:
        self.presence.area = area
        self._buffer_seconds = buffer_seconds
        if self._buffer:
            self._buffer.seconds = buffer_seconds

    def reset(self) -> RaisedInterval | None:
        """Discard the buffered frames. Returns the unfinished interval, if there is one."""
        interval = self.interval
        self.interval = self._buffer = None
        self._was_at_rest = False
        return interval if interval and not interval.is_over else None

    def push(
        self, t: float, xy: Array, size: tuple[int, int], track: Track | None = None
    ) -> RaisedInterval | None:
        """Add one frame's (543, 2) landmarks. Returns the interval that a discontinuity truncated, if any."""
        was_in_visit = self.presence.visits.in_visit
        body = self.presence.update_presence(t, xy, size, track)
        truncated = None
        # A buffer never holds two people, two frame sizes, or both sides of a long gap.
        if (
            not self._buffer
            or self.presence.is_new_visit
            or was_in_visit != self.presence.visits.in_visit
            or size != self._buffer.size
            or t - self._buffer.t[-1] > SEGMENTATION.lost_hand_timeout_s
        ):
            truncated = self.reset()
            self._buffer = LandmarkBuffer(self._buffer_seconds, size)
        framing = self.presence.framing
        if framing in ROTATED_FRAMINGS or (framing == "too_far" and not self._include_unreadable):
            body = None
        self._buffer.add_frame(t, xy if body else create_empty_landmarks(), body)
        raised_arms = np.zeros(2, bool)
        if body and self._include_unreadable:
            raised_arms = body.compute_vertical_offset(xy[WRISTS]) < ALWAYS_RAISED_OFFSET
        self._update_interval(self._buffer, t, raised_arms)
        if body:
            self._body_t = t
            self._was_at_rest |= not self.interval
        elif t - self._body_t > VISITS.max_dropout_s:  # A sign may begin while the person is occluded.
            self._was_at_rest = False
        return truncated

    def _update_interval(self, buffer: LandmarkBuffer, t: float, raised_arms: Array) -> None:
        if self.interval and self.interval.is_over:
            self._was_at_rest |= self.interval.is_down
            self.interval = None
        raised_hands = buffer.raised_hands
        raised = raised_hands | raised_arms
        if raised.any():
            interval = self.interval = self.interval or RaisedInterval(
                buffer, t, t, raised, self._was_at_rest
            )
            interval.end = t
            interval.hands = raised
            interval.raised_frame_count += 1
            interval.hand_frame_count += bool(raised_hands.any())
            interval.is_down = interval.just_lowered = False
        elif self.interval:
            interval = self.interval
            is_down = bool(buffer.lowered_hands[interval.hands].all())
            interval.just_lowered = is_down and not interval.is_down
            interval.is_down = is_down
            interval.is_over = t - interval.end >= self._get_end_timeout_s(buffer, interval)

    def _get_end_timeout_s(self, buffer: LandmarkBuffer, interval: RaisedInterval) -> float:
        """Return how long after its last raised frame `interval` ends. A sign may dip, or be made low."""
        if not interval.is_down:
            return SEGMENTATION.lost_hand_timeout_s
        if buffer.find_resting_hands(before=interval.start)[interval.hands].all():
            return self._rest_s
        if buffer.is_moving(FADE_END_OFFSET):
            return SEGMENTATION.low_sign_timeout_s
        return max(self._rest_s, SEGMENTATION.hangover_s)
