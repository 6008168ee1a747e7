"""A buffer of recent body and hand landmarks, from which the clip of each event is extracted."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_islr.core.skeleton import FACE, Array
from edge_islr.recognition.parameters import DECODER
from edge_islr.recognition.spotter import Event
from edge_islr.teaching.segmenter import REST_S


class LandmarkHistory:
    """Holds frames of one visitor and one image size. Face landmarks are never stored."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._frames: deque[tuple[float, Array, bool]] = deque()
        self._last_event_end = -math.inf

    def add_frame(self, timestamp: float, landmarks: Array, *, at_rest: bool, retention_s: float) -> None:
        self._frames.append((timestamp, landmarks[FACE.stop :].astype(np.float32), at_rest))
        while timestamp - self._frames[0][0] > retention_s:
            self._frames.popleft()

    def extract_event_frames(self, event: Event, later_events: Sequence[Event]) -> dict[str, Any] | None:
        """Return the frames of `event` in the format of `RecentEvent.frames`, or None if there are none.

        The recognised window may cover only part of the sign, but teaching needs all of it. The interval is
        therefore extended over the adjacent motion that belongs to no other event.
        """
        last_rest = max(
            (timestamp for timestamp, _, at_rest in self._frames if at_rest and timestamp <= event.start),
            default=-math.inf,
        )
        start = min(
            max(last_rest - REST_S, event.start - DECODER.min_unknown_s, self._last_event_end), event.start
        )
        # An event that was committed only after the full commit delay was followed by more signing.
        motion_end = event.at if event.at - event.end < DECODER.commit_delay_s else event.end
        end = max(min([motion_end, *(later.start for later in later_events)]), event.end)
        self._last_event_end = end
        frames = [frame for frame in self._frames if start <= frame[0] <= end]
        if not frames:
            return None
        timestamps, landmarks, _ = zip(*frames, strict=True)
        return {"t": timestamps, "xy": np.array(landmarks).tobytes(), "size": self.size}
