"""Detection and frame-to-frame tracking of one hand."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge_islr.core.skeleton import PALM, Array
from edge_islr.inference.interface import Network
from edge_islr.landmarks.networks import NETWORK_SPECS
from edge_islr.landmarks.parameters import HAND, TrackerPreset
from edge_islr.landmarks.region import DOWN, UP, ChangeDetector, Region

HAND_SIDE = NETWORK_SPECS["hand"].side
RECROP_SIDE = NETWORK_SPECS["recrop"].side
# The fingertips are excluded, because they would make the bounding box jitter.
_BOUNDING_BOX_INDICES = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]


@dataclass(frozen=True)
class Hand:
    landmarks: Array
    """(21,) complex image coordinates."""
    t: float
    """The stream time of the landmarks."""
    last_confident_t: float
    """The last stream time at which the presence probability reached `presence_threshold`."""
    region: Region
    change_detector: ChangeDetector
    velocity: complex = 0j
    """The palm's velocity in pixels a second."""

    @property
    def is_confident(self) -> bool:
        return self.last_confident_t == self.t

    def predict_shift(self, t: float) -> complex:
        """Return the extrapolated displacement at stream time `t`, in pixels."""
        shift = self.velocity * HAND.momentum * min(t - self.t, HAND.max_extrapolation_s)
        return shift * max(0, 1 - HAND.dead_zone * abs(self.region.axis) / (abs(shift) + 1e-9))


@dataclass(frozen=True)
class HandTracker:
    recrop_network: Network
    landmark_network: Network
    preset: TrackerPreset

    def detect_hand(self, image: Array, search_region: Region, t: float, velocity: complex) -> Hand | None:
        """Detect an untracked hand. `velocity` is its wrist's, in pixels a second."""
        (output,) = self.recrop_network(search_region.crop_image(image, RECROP_SIDE))
        centre, edge_point = search_region.to_image_coordinates(output.reshape(2, 2), RECROP_SIDE)
        region = Region.from_edge_point(centre, edge_point, DOWN)
        region = region.shift_and_scale(shift=self.preset.initial_shift)
        hand = self._estimate_hand(image, region, t, HAND.new_presence_ratio * self.preset.presence_threshold)
        if hand is None:
            return None
        if not hand.is_confident:  # Retry, since its own landmarks give a better crop than the first one.
            retried = self._estimate_hand(image, hand.region, t, self.preset.presence_threshold)
            hand = retried if retried else hand
        return replace(hand, velocity=velocity)

    def track_hand(self, image: Array, hand: Hand, t: float, min_change: float) -> Hand | None:
        """Update `hand`, without inference if the changed fraction of its region is below `min_change`."""
        if hand.is_confident and hand.change_detector.measure_change(image) < min_change:
            return replace(hand, t=t, last_confident_t=t, velocity=0j)
        region = Region(hand.region.centre + hand.predict_shift(t), hand.region.axis)
        was_confident = t - hand.last_confident_t < HAND.low_confidence_timeout_s
        min_presence = HAND.tracked_presence if was_confident else self.preset.presence_threshold
        if not (updated := self._estimate_hand(image, region, t, min_presence)):
            return None
        return replace(
            updated,
            velocity=complex(np.mean(updated.landmarks[PALM] - hand.landmarks[PALM])) / (t - hand.t),
            last_confident_t=max(updated.last_confident_t, hand.last_confident_t),
        )

    def _estimate_hand(self, image: Array, region: Region, t: float, min_presence: float) -> Hand | None:
        output, presence = self.landmark_network(region.crop_image(image, HAND_SIDE))
        if presence.item() < min_presence:
            return None
        landmarks = region.to_image_coordinates(output.reshape(21, 3), HAND_SIDE)
        direction = (landmarks[5] + landmarks[13]) / 4 + landmarks[9] / 2 - landmarks[0]
        next_region = Region.from_bounding_box(
            landmarks[_BOUNDING_BOX_INDICES], direction * UP, shift=HAND.region_shift, scale=HAND.region_scale
        )
        return Hand(
            landmarks,
            t,
            last_confident_t=t if presence.item() >= self.preset.presence_threshold else -math.inf,
            region=next_region,
            change_detector=ChangeDetector(
                next_region.shift_and_scale(scale=HAND.change_region_scale), image
            ),
        )
