"""Tracks whether a person is in the camera's region, and how they are framed."""

from typing import Literal

import numpy as np

from edge_islr.core.config import Area
from edge_islr.core.skeleton import SHOULDERS, Array
from edge_islr.core.track import Track
from edge_islr.features.body import BodyFrame
from edge_islr.features.framing import FRAMING, Framing, LostHandDetector, classify_framing
from edge_islr.recognition.visits import BodyObservation, VisitDetector

ROTATED_FRAMINGS = ("sideways", "upside_down")
FRAMING_HINTS = {
    "nobody": "No body is seen. Stand where a signer would, with head and shoulders in view.",
    "too_far": "The person is too far away. Move the camera closer, or raise its resolution.",
    "too_near": "The person is too near, or the head is cut off. Move the camera back or tilt it up.",
    "hands_cut_off": "Hands leave the picture. It should reach from above the head to the waist.",
    "hands_lost": "The arms sign, but no hand is found. Add light in front, and take off any gloves.",
    "sideways": "The body lies sideways. Set `camera.rotate` to 90 or 270; `edge-islr doctor` says which.",
    "upside_down": "The body is upside down. Set `camera.rotate`; `edge-islr doctor` gives the value.",
}


class Presence:
    def __init__(self, area: Area) -> None:
        self.framing: Framing = "good"
        self.area = area
        self.visits = VisitDetector()
        self._is_present = False
        self._lost_hands = LostHandDetector()
        self._pending_framing: tuple[Framing, float] = ("good", 0.0)

    @property
    def is_new_visit(self) -> bool:
        return self.visits.is_new_visit

    @property
    def visibility(self) -> Framing | Literal["nobody"]:
        return self.framing if self._is_present else "nobody"

    def update_presence(
        self, t: float, xy: Array, size: tuple[int, int], track: Track | None = None
    ) -> BodyFrame | None:
        """Process one frame's (543, 2) landmarks. Returns the body frame, or None if nobody is in `area`."""
        left, right = (complex(x * size[0], y * size[1]) for x, y in xy[SHOULDERS].tolist())
        neck = (left + right) / 2
        width = abs(left - right)
        origin = np.array([neck.real, neck.imag]) / size
        self._is_present = width >= 1 and self.area.contains_point(*origin)
        if self._is_present:
            body = BodyFrame(origin, np.array(size) / width)
            observation = BodyObservation.from_landmarks(t, xy, body, neck, width)
            self._is_present = not self.visits.is_scale_outlier(observation, track)
        if not self._is_present:
            self.visits.mark_missed(t, track)
            return None
        self.visits.add_observation(observation, track)
        if self.is_new_visit:
            self._lost_hands = LostHandDetector()
        are_hands_lost = self._lost_hands.update_arms(t, xy, body)
        framing = classify_framing(xy, size, body)
        if framing == "good" and are_hands_lost:
            framing = "hands_lost"
        if self.is_new_visit or framing != self._pending_framing[0]:
            self._pending_framing = framing, t
        debounce_s = FRAMING.good_debounce_s if framing == "good" else FRAMING.bad_debounce_s
        if self.is_new_visit or t - self._pending_framing[1] >= debounce_s:
            self.framing = framing
        return body
