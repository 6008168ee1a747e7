"""Motion gating for an arm whose hand is not tracked: when to update the pose and search for the hand.

Without it, most inferences would be spent on a rising or falling hand, which is too blurred to estimate.
"""

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.landmarks.body import INDEX_FINGER, PINKY, WRIST, Pose
from edge_islr.landmarks.parameters import ARM, HAND, TrackerPreset
from edge_islr.landmarks.region import UP, ChangeDetector, Region


class Arm:
    def __init__(self, pose: Pose, side: int, image: Array, velocity: complex, preset: TrackerPreset) -> None:
        """`velocity` is the wrist's, in shoulder widths a second. `self.velocity` is in pixels a second."""
        self.velocity = velocity * pose.shoulder_width
        self.search_region = _compute_search_region(pose, side, preset.search_scale)
        offset = pose.compute_vertical_offset(self.search_region.centre)
        is_low = offset > ARM.low_offset
        if velocity.imag > ARM.fast_speed:  # The arm is falling.
            max_offset = ARM.max_falling_search_offset
            self._min_interval_s = ARM.falling_interval_s
        else:
            max_offset = ARM.low_offset if abs(velocity) > ARM.fast_speed else ARM.max_search_offset
            self._min_interval_s = ARM.low_interval_s if is_low else 0
        self.is_hand_searchable = (
            pose.visibility[WRIST + side] > ARM.visibility_threshold
            and _is_near_image(self.search_region, image)
            and offset < max_offset
        )
        motion_region = _compute_motion_region(pose, side, image)
        self._hand_detector = ChangeDetector(motion_region, image)
        self._chest_detector = (
            ChangeDetector(_compute_chest_region(pose, motion_region, image), image)
            if preset.use_upper_body_model and is_low
            else None
        )

    def has_moved(self, image: Array, elapsed_s: float, body_change: float) -> bool:
        """Return whether the arm has moved enough for a new pose estimate, `elapsed_s` after the last one.

        `body_change` is the fraction of the upper-body region that has changed since then.
        """
        threshold = ARM.low_change if self._min_interval_s else ARM.raised_change
        if elapsed_s < self._min_interval_s or self._hand_detector.measure_change(image) <= threshold:
            return False
        return (
            self._chest_detector is None
            or body_change > ARM.body_change
            or self._chest_detector.measure_change(image) > ARM.chest_change
        )


def _compute_search_region(pose: Pose, side: int, scale: float) -> Region:
    """Return the approximate region of a hand, from the pose's landmarks."""
    wrist, pinky, index = pose.landmarks[[WRIST + side, PINKY + side, INDEX_FINGER + side]]
    region = Region.from_edge_point((2 * index + pinky) / 3, (4 * index + 2 * pinky) / 3 - wrist, UP)
    return region.shift_and_scale(shift=HAND.region_shift, scale=scale)


def _is_near_image(region: Region, image: Array) -> bool:
    margin = abs(region.axis) / 8
    height, width = image.shape[:2]
    return -margin < region.centre.real < width + margin and -margin < region.centre.imag < height + margin


def _compute_motion_region(pose: Pose, side: int, image: Array) -> Region:
    """Return the region around the pose's hand, or where it would enter the image or rise from rest."""
    hand = pose.landmarks[INDEX_FINGER + side]
    size = ARM.motion_region_side * pose.shoulder_width
    excess_offset = max(pose.compute_vertical_offset(hand) - ARM.nearly_raised_offset, 0)
    x = np.clip(hand.real, size / 4, image.shape[1] - size / 4)
    y = min(hand.imag - excess_offset * pose.shoulder_width, image.shape[0] - size / 4)
    return Region(complex(x, y), complex(size))


def _compute_chest_region(pose: Pose, motion_region: Region, image: Array) -> Region:
    """Return the region that a hand passes as it rises from `motion_region`, kept mostly inside the image."""
    x = (2 * motion_region.centre.real + pose.neck.real) / 3
    y = min(
        pose.neck.imag + ARM.chest_offset * pose.shoulder_width,
        image.shape[0] - ARM.chest_margin * pose.shoulder_width,
    )
    return Region(complex(x, y), complex(ARM.chest_side * pose.shoulder_width))
