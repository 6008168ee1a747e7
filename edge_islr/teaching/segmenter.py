"""Segments a landmark stream into recordings: from rest, through one sign, back to rest."""

from dataclasses import dataclass
from typing import Literal

from edge_islr.core.clips import Clip
from edge_islr.core.config import Area
from edge_islr.core.skeleton import Array
from edge_islr.features.body import is_facing_camera
from edge_islr.recognition.segmenter import LOST_HAND_S, RaisedInterval, Segmenter

REST_S = 0.35  # Rest that ends a recording, and rest that is kept before it.
MIN_RECORDING_S = 0.3  # A shorter interval of raised hands is ignored.
MAX_RECORDING_S = 8.0  # A longer interval of raised hands is rejected.
MIN_HAND_FRAME_FRACTION = 0.5  # Fraction of the frames with a raised arm that must have hand landmarks.

Problem = Literal["no_hands", "too_long", "no_body", "too_far"]
RECORDING_HINTS: dict[Problem, str] = {
    "no_hands": "The hands were not seen. Keep them in the frame, and add light.",
    "too_long": f"That took over {MAX_RECORDING_S:.0f} seconds. Lower your hands after each recording.",
    "no_body": "The body was lost. Face the camera, with head and shoulders in view.",
    "too_far": "You are too far away. Come closer.",
}


@dataclass(frozen=True)
class Recording:
    clip: Clip
    """Timestamps are in stream time."""
    problem: Problem | None
    """The reason for rejection, or None for a valid recording."""


class RecordingSegmenter:
    """Converts each interval of raised hands to a `Recording`, and validates it."""

    def __init__(self, area: Area) -> None:
        self._segmenter = Segmenter(
            area, MAX_RECORDING_S + REST_S + LOST_HAND_S, rest_s=REST_S, include_unreadable=True
        )
        self.presence = self._segmenter.presence
        self._last_interval: RaisedInterval | None = None

    def push(self, timestamp: float, landmarks: Array, size: tuple[int, int]) -> Recording | None:
        """Add one frame's (543, 2) `landmarks`, and return the recording that it ends, if any."""
        if interrupted := self._segmenter.push(timestamp, landmarks, size):
            return self._create_recording(interrupted, "no_body")
        interval = self._segmenter.interval
        if interval and interval.end - interval.start > MAX_RECORDING_S:
            return self._create_recording(interval, "too_long")
        if interval and interval.is_over:
            return self._create_recording(
                interval, "no_body" if self.presence.visibility == "nobody" else None
            )
        return None

    def flush(self) -> Recording | None:
        """Handle the end of the stream. An interval whose hands are still raised is discarded."""
        interval = self._segmenter.reset()
        return (
            self._create_recording(interval, None)
            if interval and interval.buffer.t[-1] > interval.end
            else None
        )

    def _create_recording(self, interval: RaisedInterval, problem: Problem | None) -> Recording | None:
        if (
            interval is self._last_interval
            or not interval.began_at_rest
            or interval.end - interval.start < MIN_RECORDING_S
        ):
            return None
        self._last_interval = interval
        clip = interval.buffer.get_clip(interval.start - REST_S)
        if not is_facing_camera(clip):
            problem = "no_body"
        elif self.presence.framing == "too_far":
            problem = "too_far"
        elif (
            not problem and interval.hand_frame_count < MIN_HAND_FRAME_FRACTION * interval.raised_frame_count
        ):
            problem = "no_hands"
        return Recording(clip, problem)
