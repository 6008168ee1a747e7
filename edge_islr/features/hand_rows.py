"""The hand rows of the edge recipe's image (position, motion and handshape), and hand side assignment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, PALM, Array
from edge_islr.features.body import compute_median
from edge_islr.features.resampling import resample_uniform


@dataclass(frozen=True)
class HandParameters:
    """Lengths are in shoulder widths. Stored models depend on every value.

    The gains scale each row type to a standard deviation near 1, which the ImageNet weights expect.
    """

    # Between these vertical offsets below the neck, a hand is blended into a fixed rest position, so that
    # the features do not depend on where it rests or whether it is tracked there.
    fade_start_offset: float = 0.9
    fade_end_offset: float = 1.25
    rest_x: float = 0.5  # The horizontal offset of that rest position.
    coordinate_limit: float = 3.0  # Larger coordinates are the tracker's extrapolation beyond the image.
    position_gain: float = 2.0  # Gain of the position rows.
    displacement_gain: float = 6.0  # Gain of the displacement from the median position, before tanh.
    velocity_gain: float = 30.0  # Gain of the displacement per step, before tanh.
    size_gain: float = 3.0  # Gain of the log hand size.
    peak_amplitude: float = 1.5  # The bound of the saturating rows.
    # Bones shorter than this fraction of the hand's radius are damped: they point at the camera, so their
    # direction is noise.
    short_bone_fraction: float = 0.1
    min_raised_height: float = 0.1  # Side assignment ignores a hand that is no higher above rest.
    duplicate_hand_distance: float = 0.06  # Hands with a smaller mean distance are one hand detected twice.
    # A sign is two-handed if both hands are raised in more than this fraction of its raised frames.
    min_two_handed_fraction: float = 0.25


HAND = HandParameters()
FADE_END_OFFSET = HAND.fade_end_offset
REST_X = HAND.rest_x

POSITION_POINTS = [0, 4, 8, 12, 20]  # The wrist and four fingertips each have a position row.
MOVEMENT_POINTS = [0, KNUCKLE, 8]
PARENT_JOINTS = [0, 0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19]
# The non-dominant hand has no rows for these joints, since the adjacent joints largely determine them.
_REDUNDANT_JOINTS = {1, 3, 7, 11, 13, 15, 19}
_REST_POSITIONS = np.array([[[REST_X, FADE_END_OFFSET]], [[-REST_X, FADE_END_OFFSET]]], np.float32)
# Subtracts the palm centre from a hand's 21 landmarks.
_CENTERING_MATRIX = (np.eye(21) - np.isin(np.arange(21), PALM) / len(PALM)).astype(np.float32)


def compute_height_above_rest(hands: Array) -> Array:
    """Return each (..., 21, 2) hand's height above rest in shoulder widths, or 0 where it is missing."""
    return np.fmax(FADE_END_OFFSET - hands[..., KNUCKLE, 1], 0)


def fill_nan_with_zero(values: Array) -> Array:
    return np.where(np.isnan(values), np.float32(0), values)


def compute_hand_rows(
    hands: Array, wrists: Array, timestamps: Array, joints_by_side: Sequence[list[int]]
) -> list[Array]:
    """Return the (IMAGE_STEP_COUNT, rows, 2) rows of the non-dominant hand and of the dominant hand.

    `hands` is (T, 2, 21, 2), `wrists` is the pose's (T, 2, 2), and `joints_by_side` is the subset.
    """
    # The pose's wrist substitutes for a missing hand.
    positions = np.where(np.isnan(hands), wrists[:, :, None], hands)
    positions = positions.clip(-HAND.coordinate_limit, HAND.coordinate_limit)
    positions = _REST_POSITIONS + _compute_fade_weights(positions) * (
        fill_nan_with_zero(positions) - _REST_POSITIONS
    )

    weights = _compute_fade_weights(hands)
    centered = fill_nan_with_zero(_CENTERING_MATRIX @ hands)
    radii = np.sqrt(np.square(centered).sum((2, 3), keepdims=True) / 21) + 1e-6
    median_radii = [
        compute_median(radii[:, side][weights[:, side] > 0]) if weights[:, side].any() else 1
        for side in range(2)
    ]
    # The apparent size is a proxy for the distance from the camera.
    log_size = np.log(radii / np.array(median_radii, np.float32)[:, None, None]) * HAND.size_gain
    presence = np.concatenate([weights, weights * log_size], axis=3)

    channels = np.concatenate([positions, centered * (weights / radii), presence], axis=2)
    steps = resample_uniform(channels, timestamps)
    return [_build_rows(steps[:, side], joints_by_side[side], is_dominant=side == 1) for side in range(2)]


def _build_rows(steps: Array, joints: list[int], *, is_dominant: bool) -> Array:
    positions, handshape, presence = np.split(steps, [21, 42], axis=1)
    trajectories = positions[:, [joint for joint in MOVEMENT_POINTS if joint in joints]]
    rows = [
        positions[:, [joint for joint in POSITION_POINTS if joint in joints]] * HAND.position_gain,
        np.tanh((trajectories - compute_median(trajectories)) * HAND.displacement_gain) * HAND.peak_amplitude,
        np.tanh(np.gradient(trajectories, axis=0) * HAND.velocity_gain) * HAND.peak_amplitude,
        presence * bool(joints),
        handshape[:, [joint for joint in joints if is_dominant or joint not in _REDUNDANT_JOINTS]],
    ]
    if is_dominant:
        children = [joint for joint in joints if joint and PARENT_JOINTS[joint] in joints]
        bones = handshape[:, children] - handshape[:, [PARENT_JOINTS[joint] for joint in children]]
        lengths = np.hypot(bones[..., :1], bones[..., 1:])
        rows.append(bones * (HAND.peak_amplitude / (lengths + HAND.short_bone_fraction)))
    return np.concatenate(rows, axis=1)


def _compute_fade_weights(hands: Array) -> Array:
    """Return (T, 2, 1, 1) weights: 1 for a raised hand, falling to 0 at rest, and 0 for a missing hand."""
    fade_length = HAND.fade_end_offset - HAND.fade_start_offset
    return np.minimum(compute_height_above_rest(hands) / fade_length, 1)[..., None, None]


def assign_sides(hands: Array) -> Array:
    """Assign (T, 2, 21, 2) hands to sides by position, and mask those that are not raised.

    A subset without arms does not identify the sides, so training and serving both use this rule. The hand
    of a one-handed sign becomes the right hand.
    """
    is_raised = compute_height_above_rest(hands) > HAND.min_raised_height
    distances = np.linalg.norm(hands[:, 0] - hands[:, 1], axis=2).mean(1)
    is_raised[:, 0] &= ~(is_raised[:, 1] & (distances < HAND.duplicate_hand_distance))
    hands = np.where(is_raised[..., None, None], hands, np.nan)
    both_raised = is_raised.all(1)
    knuckles = hands[:, :, KNUCKLE]
    if both_raised.sum() > HAND.min_two_handed_fraction * is_raised.any(1).sum():
        is_swapped = both_raised & (knuckles[:, 0, 0] < knuckles[:, 1, 0])
        ordered = np.where(is_swapped[:, None, None], knuckles[:, ::-1], knuckles)
        offsets = np.fmax(knuckles[:, :1], knuckles[:, 1:]) - np.median(ordered[both_raised], axis=0)
        nearest_sides = np.linalg.norm(offsets, axis=2).argmin(1)
        is_swapped |= (is_raised.sum(1) == 1) & (nearest_sides != is_raised.argmax(1))
    else:
        is_swapped = compute_height_above_rest(hands).argmax(1) == 0
    hands[is_swapped] = hands[is_swapped, ::-1]
    return hands
