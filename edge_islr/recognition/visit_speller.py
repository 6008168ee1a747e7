"""Applies the camera's region and the visits to a Speller, which itself knows neither."""

from dataclasses import dataclass

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.config import Area
from edge_islr.core.skeleton import SHOULDERS, Array, create_empty_landmarks
from edge_islr.recognition.presence import ROTATED_FRAMINGS, Presence
from edge_islr.recognition.spelling.speller import Speller, SpellingEvent


@dataclass(frozen=True)
class VisitFrame:
    t: float
    xy: Array
    """(543, 2) landmarks, all NaN unless they are those of a readable person inside the region."""
    size: tuple[int, int]
    is_boundary: bool
    """Whether no entry may continue from the previous frame into this one."""


class VisitFilter:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._was_in_visit = presence.visits.in_visit
        self._size: tuple[int, int] | None = None
        self._has_lost_frames = False

    def mark_discontinuity(self) -> None:
        self._has_lost_frames = True

    def filter_frame(self, t: float, xy: Array, size: tuple[int, int]) -> VisitFrame:
        """Call for every frame, after `presence` has been updated with it."""
        presence = self._presence
        in_visit = presence.visits.in_visit
        is_boundary = self._size is not None and (
            self._has_lost_frames
            or presence.is_new_visit
            or in_visit != self._was_in_visit
            or size != self._size
        )
        self._was_in_visit = in_visit
        self._size = size
        self._has_lost_frames = False
        # A hand remains readable while it occludes the shoulders.
        is_present = presence.visibility != "nobody" or (in_visit and np.isnan(xy[SHOULDERS]).any())
        is_readable = is_present and presence.framing not in ("too_far", *ROTATED_FRAMINGS)
        return VisitFrame(t, xy if is_readable else create_empty_landmarks(), size, is_boundary)


def spell_frame(speller: Speller, frame: VisitFrame) -> list[SpellingEvent]:
    """Return the events that `frame` completes. At a boundary they belong to the previous visit."""
    events = speller.finish_stream() if frame.is_boundary else []
    return events + speller.push(frame.t, frame.xy, frame.size)


def detect_entries(speller: Speller, area: Area, clip: Clip) -> list[SpellingEvent]:
    """Return the `text` and `unknown` events of a whole recording."""
    presence = Presence(area)
    visit_filter = VisitFilter(presence)
    events = []
    for t, xy in zip(clip.t.tolist(), clip.xy, strict=True):
        presence.update_presence(t, xy, clip.size)
        events += spell_frame(speller, visit_filter.filter_frame(t, xy, clip.size))
    return [event for event in [*events, *speller.finish_stream()] if event.topic != "spelling"]
