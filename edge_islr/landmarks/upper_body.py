"""Fast update of the head and arm landmarks of a recently estimated pose.

The pose network's heatmap branch is fully convolutional, so it can run on a part of the crop. The part above
the thighs costs a third of the full network's time.
"""

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.features.body import RAISED_MAX_OFFSET
from edge_islr.inference.interface import Network
from edge_islr.landmarks.body import (
    ELBOW,
    POSE_SIDE,
    SHOULDER,
    UPPER_BODY_LANDMARK_COUNT,
    WRIST,
    Pose,
    find_heatmap_peaks,
)
from edge_islr.landmarks.networks import NETWORK_SPECS
from edge_islr.landmarks.parameters import UPPER_BODY
from edge_islr.landmarks.region import Region

_SIDE = NETWORK_SPECS["upper_body"].side
_SHOULDERS = slice(SHOULDER, SHOULDER + 2)


def estimate_upper_body(network: Network, image: Array, previous: Pose) -> Pose | None:
    """Return the `previous` pose with updated head and arms, or None if a full pose estimate is required."""
    region = Region(previous.neck, previous.region.axis * _SIDE / POSE_SIDE)
    region = region.shift_and_scale(shift=UPPER_BODY.region_shift)
    (heatmaps,) = network(region.crop_image(image, _SIDE))
    peaks, scores = find_heatmap_peaks(heatmaps[0, :UPPER_BODY_LANDMARK_COUNT])
    estimates = region.to_image_coordinates(peaks, _SIDE)
    width = previous.shoulder_width
    shoulder_displacement = np.abs(estimates[_SHOULDERS] - previous.landmarks[_SHOULDERS]).max() / width
    if (
        scores[_SHOULDERS].min() < UPPER_BODY.shoulder_threshold
        or shoulder_displacement > UPPER_BODY.max_shoulder_displacement
        # The heatmaps of a hand that is out of view tend to peak on the other hand.
        or abs(estimates[WRIST] - estimates[WRIST + 1]) < UPPER_BODY.min_wrist_distance * width
    ):
        return None
    landmarks = previous.landmarks.copy()
    visibility = previous.visibility.copy()
    np.copyto(landmarks[:UPPER_BODY_LANDMARK_COUNT], estimates, where=scores > UPPER_BODY.landmark_threshold)
    for elbow, wrist in ((ELBOW, WRIST), (ELBOW + 1, WRIST + 1)):
        arm = slice(elbow, UPPER_BODY_LANDMARK_COUNT, 2)
        hand = slice(wrist, UPPER_BODY_LANDMARK_COUNT, 2)
        if _is_resting(previous, previous.landmarks[wrist], estimates[wrist]):
            landmarks[arm] = previous.landmarks[arm]  # The full pose's landmarks are more accurate.
        elif scores[hand].mean() > UPPER_BODY.hand_threshold and _is_plausible_arm(
            landmarks[elbow], estimates[hand], width
        ):
            landmarks[hand], visibility[hand] = estimates[hand], 1
        elif (
            previous.compute_vertical_offset(previous.landmarks[wrist]) > RAISED_MAX_OFFSET
            and previous.visibility[wrist] < UPPER_BODY.visibility_threshold
        ):
            landmarks[hand], visibility[hand] = previous.landmarks[hand], 0
        else:
            return None
    return Pose(landmarks, visibility, previous.region)


def _is_resting(pose: Pose, previous_wrist: complex, wrist: complex) -> bool:
    return (
        min(map(pose.compute_vertical_offset, (previous_wrist, wrist))) > UPPER_BODY.resting_offset
        and abs(wrist - previous_wrist) < UPPER_BODY.max_resting_displacement * pose.shoulder_width
    )


def _is_plausible_arm(elbow: complex, hand: Array, shoulder_width: float) -> bool:
    """Check the bone lengths, since each heatmap can peak on either arm. `hand[0]` is the wrist."""
    return (
        np.abs(hand - hand[0]).max() < UPPER_BODY.max_hand_length * shoulder_width
        and abs(hand[0] - elbow) < UPPER_BODY.max_forearm_length * shoulder_width
    )
