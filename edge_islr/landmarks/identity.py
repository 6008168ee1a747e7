"""Verifies that a track follows one person, and re-identifies that person after an occlusion.

People in a queue step into the same position, so position alone cannot tell them apart. A person who is not
matched by appearance gets a new track id.
"""

import time
from collections import deque
from dataclasses import dataclass
from typing import Literal

from edge_islr.core.skeleton import Array
from edge_islr.core.track import Track
from edge_islr.landmarks.appearance import Appearance
from edge_islr.landmarks.body import Pose
from edge_islr.landmarks.parameters import IDENTITY

Match = Literal["same", "different", "undecided"]


@dataclass
class _Candidate:
    """A person at the lost track's position, whose appearance has not matched."""

    neck: complex
    first_t: float
    last_t: float
    is_distinct: bool = False
    """Whether a mismatch was observed that signing cannot explain."""


class Identity:
    def __init__(self, pose: Pose, image: Array, t: float) -> None:
        self.track = Track(time.monotonic_ns())  # The clock keeps the ids unique across restarts.
        self.pose = pose
        """The latest pose that was verified."""
        self._latest = Appearance(pose, image)
        self._gallery = deque([self._latest], maxlen=IDENTITY.gallery_size)
        self._start_t = self._gallery_t = self._lost_t = t
        self._was_lost_abruptly = False
        self._candidate: _Candidate | None = None

    def verify_pose(self, pose: Pose, image: Array, t: float, *, is_continuous: bool) -> bool:
        """Return whether `pose` is this person's. `is_continuous` is False after a gap or a cut."""
        return self._match_appearance(pose, Appearance(pose, image), t, is_continuous)

    def mark_lost(self, t: float, *, is_abrupt: bool) -> None:
        self._lost_t = t
        self._was_lost_abruptly = is_abrupt
        self._candidate = None

    def is_expired(self, t: float) -> bool:
        """Whether the lost person can no longer be re-identified. An undecided candidate extends the time."""
        if self._lost_t - self._start_t < IDENTITY.min_track_s:
            return True
        has_candidate = self._candidate and t - self._candidate.last_t < IDENTITY.candidate_timeout_s
        timeout_s = IDENTITY.undecided_timeout_s if has_candidate else IDENTITY.reacquire_timeout_s
        return t - self._lost_t >= timeout_s

    def match_candidate(self, pose: Pose, image: Array, t: float) -> Match:
        """Compare a person at the lost track's position with the one who was lost.

        A mismatch stays undecided while the person walks, since a passer-by may be the occlusion, and while
        they sign, since arms and a tilted head change the appearance.
        """
        appearance = Appearance(pose, image)
        is_continuous = not self._was_lost_abruptly and t - self._lost_t < IDENTITY.max_dropout_s
        if self._match_appearance(pose, appearance, t, is_continuous):
            return "same"
        candidate = self._candidate
        if not candidate or abs(pose.neck - candidate.neck) > IDENTITY.max_displacement * pose.shoulder_width:
            candidate = self._candidate = _Candidate(pose.neck, t, t)
        candidate.last_t = t
        candidate.is_distinct |= (
            not pose.has_raised_wrist or self._measure_distance(appearance) > IDENTITY.max_signing_distance
        )
        is_confirmed = candidate.is_distinct and t - candidate.first_t >= IDENTITY.confirmation_s
        return "different" if is_confirmed else "undecided"

    def _match_appearance(self, pose: Pose, appearance: Appearance, t: float, is_continuous: bool) -> bool:
        if is_continuous:
            limit = IDENTITY.max_signing_distance if pose.has_raised_wrist else IDENTITY.max_resting_distance
            is_match = not self._measure_distance(appearance, limit) > limit  # NaN is a match here only.
        else:
            limit = IDENTITY.max_reacquire_distance
            is_match = self._measure_distance(appearance, limit) <= limit
        if is_match:
            self.pose = pose
            self._latest = appearance
            if not pose.has_raised_wrist and t - self._gallery_t >= IDENTITY.gallery_interval_s:
                self._gallery.appendleft(appearance)
                self._gallery_t = t
        return is_match

    def _measure_distance(self, appearance: Appearance, early_exit_below: float = 0) -> float:
        return appearance.measure_distance((self._latest, *self._gallery), early_exit_below)
