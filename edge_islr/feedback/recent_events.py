"""The current visitor's latest events, held in memory so that an app can give feedback on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import FACE, LANDMARK_COUNT

MAX_EVENTS = 200  # The events of all contexts count.
RETENTION_S = 300.0


@dataclass(frozen=True)
class RecentEvent:
    message: dict[str, Any]
    """The fields of the `sign` or `unknown` message."""
    frames: dict[str, Any]
    """The result of `LandmarkHistory.extract_event_frames`."""
    published_at: float

    def to_clip(self, tracker: str) -> Clip:
        timestamps = np.array(self.frames["t"])
        landmarks = np.full((len(timestamps), LANDMARK_COUNT, 2), np.nan, np.float32)
        landmarks[:, FACE.stop :] = np.frombuffer(self.frames["xy"], np.float32).reshape(
            len(timestamps), -1, 2
        )
        return Clip(
            landmarks, timestamps - timestamps[0], tuple(self.frames["size"]), tracker, face_omitted=True
        )


class RecentEvents(dict[str, RecentEvent]):
    """Events by id, oldest first. Only one thread may modify it; any thread may call `get`."""

    def add_event(self, event: RecentEvent) -> None:
        self[event.message["id"]] = event

    def evict_expired(self, now: float) -> None:
        for event_id, event in list(self.items()):
            if len(self) > MAX_EVENTS or now - event.published_at >= RETENTION_S:
                del self[event_id]
