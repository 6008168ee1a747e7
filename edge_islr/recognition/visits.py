"""Detects when one person's visit ends and the next begins, so that nobody is shown another's words.

With a tracker that tells people apart, a visit is the lifetime of one track id.

Without a track there is only position and scale, which cannot tell the people in a queue apart. Any absence
longer than a tracker dropout then ends a visit, unless the person was occluded in mid-sign and is reacquired
unchanged. An uncertain association starts a new visit.
"""

from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import POSE, WRISTS, Array
from edge_islr.core.track import Track
from edge_islr.features.body import ALWAYS_RAISED_OFFSET, KNUCKLES, BodyFrame


@dataclass(frozen=True)
class VisitParameters:
    """For landmarks without a track. Lengths are in shoulder widths."""

    max_dropout_s: float = 0.28  # A tracker that misses one frame recovers within this, even at 15 fps.
    max_occlusion_s: float = 1.5  # A raised hand may occlude the face, and so the body, for this long.
    max_frame_gap_s: float = 0.7  # A camera may drop frames for this long.
    # Association gates between consecutive observations.
    max_displacement: float = 0.7
    max_speed: float = 2.0  # per second, added to `max_displacement`
    max_scale_ratio: float = 1.6
    # Association gates after a gap.
    reacquire_displacement: float = 0.2  # of the neck
    reacquire_nose_displacement: float = 0.12  # relative to the neck
    reacquire_scale_ratio: float = 1.12
    face_occlusion_distance: float = 0.5  # between a hand and the nose


VISITS = VisitParameters()
MAX_OCCLUSION_S = VISITS.max_occlusion_s


@dataclass(frozen=True)
class BodyObservation:
    t: float
    neck: complex
    """The midpoint of the shoulders, as x + iy in pixels."""
    width: float
    """The distance between the shoulders, in pixels."""
    nose: Array
    """(2,) body coordinates; NaN in clips that have no head."""
    has_raised_hand: bool
    covers_face: bool

    @classmethod
    def from_landmarks(
        cls, t: float, xy: Array, body: BodyFrame, neck: complex, width: float
    ) -> "BodyObservation":
        nose = body.to_body_coordinates(xy[POSE.start])
        hands = body.to_body_coordinates(xy[[*KNUCKLES, *WRISTS]])
        covers_face = (np.hypot(*(hands - nose).T) < VISITS.face_occlusion_distance).any()
        return cls(t, neck, width, nose, bool((hands[:, 1] < ALWAYS_RAISED_OFFSET).any()), bool(covers_face))

    def compute_displacement(self, other: "BodyObservation") -> float:
        """Return the distance between the two necks, in shoulder widths."""
        return abs(self.neck - other.neck) / max(self.width, other.width)

    def compute_scale_ratio(self, other: "BodyObservation") -> float:
        return max(self.width, other.width) / min(self.width, other.width)


class VisitDetector:
    def __init__(self) -> None:
        self.is_new_visit = False
        """Whether the latest frame began a visit."""
        self._previous: BodyObservation | None = None
        self._track: Track | None = None
        self._was_absent = False

    @property
    def in_visit(self) -> bool:
        """False once the next observation is certain to begin a new visit."""
        return self._previous is not None

    def is_scale_outlier(self, current: BodyObservation, track: Track | None) -> bool:
        """Whether the scale jumped in mid-sign, as it does when a hand passes the face.

        Such a frame counts as one without a body. Without a track, a scale that persists is a new visit.
        """
        previous = self._previous
        return (
            previous is not None
            and track == self._track
            and previous.has_raised_hand
            and current.t - previous.t < VISITS.max_dropout_s
            and current.compute_displacement(previous) <= VISITS.max_displacement
            and current.compute_scale_ratio(previous) >= VISITS.max_scale_ratio
        )

    def mark_missed(self, t: float, track: Track | None) -> None:
        self.is_new_visit = False
        self._was_absent = True
        if track != self._track:
            self._previous = None
        elif not track and (previous := self._previous):
            timeout_s = VISITS.max_occlusion_s if previous.has_raised_hand else VISITS.max_dropout_s
            self._previous = previous if t - previous.t < timeout_s else None

    def add_observation(self, current: BodyObservation, track: Track | None) -> None:
        self.is_new_visit = (
            self._previous is None
            or track != self._track
            or (track is None and not self._is_same_person(self._previous, current))
        )
        self._track = track
        self._previous = current
        self._was_absent = False

    def _is_same_person(self, previous: BodyObservation, current: BodyObservation) -> bool:
        gap_s = current.t - previous.t
        displacement = current.compute_displacement(previous)
        scale_ratio = current.compute_scale_ratio(previous)
        if gap_s < VISITS.max_dropout_s:
            return (
                displacement <= VISITS.max_displacement + VISITS.max_speed * gap_s
                and scale_ratio < VISITS.max_scale_ratio
            )
        if (
            displacement > VISITS.reacquire_displacement
            or scale_ratio > VISITS.reacquire_scale_ratio
            or np.hypot(*(current.nose - previous.nose)) > VISITS.reacquire_nose_displacement
        ):
            return False
        if not self._was_absent and gap_s <= VISITS.max_frame_gap_s:
            return True
        is_mid_sign = previous.covers_face or (previous.has_raised_hand and current.has_raised_hand)
        return is_mid_sign and gap_s <= VISITS.max_occlusion_s
