"""The sign encoder's input: each hand's handshape, location and movement at a fixed number of steps.

`sample_steps` handles one sequence. `compute_features` is batched, for pretraining.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, PALM, POSE, Array
from edge_islr.features.edge import canonicalize_handedness, find_stroke, get_column_layout
from edge_islr.features.hand_rows import HAND, PARENT_JOINTS, fill_nan_with_zero
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.features.subsets import read_subset


@dataclass(frozen=True)
class EncoderInputParameters:
    """Positions are x + iy in shoulder widths from the neck. The encoder's weights depend on these values."""

    # The fraction of the preparation and retraction that is kept. They say little about the sign.
    transition_keep_fraction: float = 0.3
    min_hand_speed: float = 0.05  # Added to the hands' speed when spacing steps, in shoulder widths a second.
    default_mouth_position: complex = -0.5j  # Used when the head is not tracked.
    signing_space_center: complex = -0.25 + 0.2j  # The origin of the location features.
    # Subtracted from the similarity of a view with swapped sides, since the tracker's are usually correct.
    side_swap_penalty: float = 0.04
    transition_step_count: int = 3  # The steps at each end that `compute_motion_magnitude` ignores.
    motion_magnitude_floor: float = 0.005  # Added to the magnitude, so that ratios stay finite.


ENCODER_INPUT = EncoderInputParameters()

ENCODER_FEATURE_SETTINGS = FeatureSettings(recipe="edge", rows=read_subset("upper-body"))
"""The settings with which every sequence for the encoder is prepared."""

_LANDMARK_ROWS = get_column_layout(ENCODER_FEATURE_SETTINGS.rows).rows.tolist()
COLUMN_COUNT = len(_LANDMARK_ROWS)
NOSE, *MOUTH = (_LANDMARK_ROWS.index(POSE.start + index) for index in (0, 9, 10))

STEP_COUNT = 20

VIEW_PENALTIES = np.array([0, 0, 1, 1], np.float32) * np.float32(ENCODER_INPUT.side_swap_penalty)
"""The similarity penalty of each view from `build_views`."""
VIEW_COUNT = len(VIEW_PENALTIES)

FEATURE_GROUPS = {
    "finger directions": slice(0, 82),
    "location": slice(82, 120),
    "movement": slice(120, 133),
    "finger distances": slice(133, 175),
    "presence": slice(175, 177),
}
"""The column groups of `compute_features`. Only the finger distances are invariant to hand rotation."""
FEATURE_COUNT = 177

_STEP_FRACTIONS = np.linspace(0, 1, STEP_COUNT)
_SPEED_COLUMNS = [start + joint for start in (0, 21) for joint in (0, 4, 8, KNUCKLE, 12)]
_FINGERTIPS = [4, 8, 12, 16, 20]
_DISTANCE_PAIRS = np.array(
    [*itertools.combinations([0, *_FINGERTIPS], 2), *((tip, tip - 3) for tip in _FINGERTIPS), (5, 17)]
).T
_LOCATION_JOINTS = [0, KNUCKLE, 8, 4, 20]  # The first three also have movement features.


def crop_to_stroke(sequence: LandmarkSequence) -> LandmarkSequence:
    """Return the stroke, with `transition_keep_fraction` of the preparation and the retraction."""
    stroke_bounds = np.array(find_stroke(sequence))
    margins = ENCODER_INPUT.transition_keep_fraction * (sequence.timestamps[[0, -1]] - stroke_bounds)
    return sequence.slice_time(*(stroke_bounds + margins))


def prepare_steps(sequence: LandmarkSequence) -> Array:
    """Canonicalise the handedness, crop to the stroke, and return the result of `sample_steps`."""
    landmarks = canonicalize_handedness(sequence.landmarks, ENCODER_FEATURE_SETTINGS)
    return sample_steps(crop_to_stroke(LandmarkSequence(landmarks, sequence.timestamps)))


def build_views(steps: Array) -> Array:
    """Return (VIEW_COUNT, STEP_COUNT, 2, 23): `steps` unchanged and mirrored, then both with swapped sides.

    Hand dominance is often ambiguous, and a tracker may confuse the two hands.
    """
    swapped = swap_hand_sides(steps)
    return np.array([steps, steps[:, ::-1], swapped, swapped[:, ::-1]])


def swap_hand_sides(steps: Array) -> Array:
    """Swap the left and right labels of the hands without moving their landmarks."""
    return -steps[..., ::-1, :].conj()


def compute_motion_magnitude(steps: Array) -> Array:
    """Return the more active hand's (...) mean absolute deviation from its mean pose, in shoulder widths."""
    margin = ENCODER_INPUT.transition_step_count
    hands = steps[..., margin:-margin, :, :21]
    mean_pose = _compute_temporal_mean(fill_nan_with_zero(hands), ~np.isnan(hands))
    deviations = fill_nan_with_zero(np.abs(hands - mean_pose))
    return deviations.mean((-3, -1)).max(-1) + ENCODER_INPUT.motion_magnitude_floor


def sample_steps(sequence: LandmarkSequence) -> Array:
    """Return (STEP_COUNT, 2, 23) for the left and right sides: 21 hand joints, the pose's wrist, the mouth.

    Each is x + iy in shoulder widths from the neck, or NaN. The left side is stored mirrored, so reversing
    the second axis mirrors the signer.
    """
    landmarks = interpolate_linear(sequence.landmarks, sequence.timestamps, _compute_step_times(sequence))
    landmarks = np.ascontiguousarray(landmarks, np.float32).view(np.complex64)[..., 0]
    mouth = landmarks[:, MOUTH].mean(1)
    mouth = mouth[~np.isnan(mouth)]
    steps = np.empty((STEP_COUNT, 2, 23), np.complex64)
    steps[..., :21] = landmarks[:, :42].reshape(STEP_COUNT, 2, 21)
    steps[..., 21] = landmarks[:, 42:44]
    steps[..., 22] = mouth.mean() if len(mouth) else ENCODER_INPUT.default_mouth_position
    steps.real[:, 0] *= -1
    return steps


def _compute_step_times(sequence: LandmarkSequence) -> Array:
    """Space the steps more densely where the hands move faster, since pause lengths vary between signers."""
    intervals_s = np.diff(sequence.timestamps)
    displacements = np.abs(np.diff(sequence.landmarks[:, _SPEED_COLUMNS], axis=0))
    distances = fill_nan_with_zero(displacements).sum(2).mean(1) + ENCODER_INPUT.min_hand_speed * intervals_s
    progress = np.r_[0, np.sqrt(distances * intervals_s).cumsum()]
    return np.interp(_STEP_FRACTIONS * progress[-1], progress, sequence.timestamps)


def compute_features(steps: Array) -> Array:
    """Map (..., STEP_COUNT, 2, 23) `steps` to (..., STEP_COUNT, 2, FEATURE_COUNT) features.

    The literal gains and offsets standardise each feature. They are fixed by the encoder's weights.
    """
    coordinates = np.ascontiguousarray(steps, np.complex64).view(np.float32)
    steps = coordinates.clip(-HAND.coordinate_limit, HAND.coordinate_limit).view(np.complex64)
    hands, wrists, mouth = np.split(steps, [21, 22], axis=-1)
    # The pose's wrist substitutes for a missing hand.
    is_missing = np.isnan(hands[..., :1])
    locations = np.where(is_missing, wrists, hands[..., _LOCATION_JOINTS])
    heights = HAND.fade_end_offset - locations[..., 1:2].imag
    arm_weights = fill_nan_with_zero(heights / (HAND.fade_end_offset - HAND.fade_start_offset)).clip(0, 1)
    hand_weights = arm_weights * ~is_missing
    locations = fill_nan_with_zero(locations)
    centered = fill_nan_with_zero(hands - hands[..., PALM].mean(-1, keepdims=True))
    radii = np.sqrt(np.square(np.abs(centered)).mean(-1, keepdims=True)) + np.float32(1e-3)
    handshape = centered * (hand_weights / radii)
    bones = handshape[..., 1:] - handshape[..., PARENT_JOINTS[1:]]
    bone_lengths = np.abs(bones)
    joint_distances = np.abs(handshape[..., _DISTANCE_PAIRS[0]] - handshape[..., _DISTANCE_PAIRS[1]])
    log_size = np.log(radii * 7)  # A proxy for the distance from the camera.

    trajectories = locations[..., :3]
    displacements = np.diff(trajectories, axis=-3) * (
        arm_weights[..., 1:, :, :] * arm_weights[..., :-1, :, :]
    )
    velocity = np.zeros_like(trajectories)
    velocity[..., 1:, :, :] += displacements
    velocity[..., :-1, :, :] += displacements
    hand_offsets = trajectories[..., None] - swap_hand_sides(trajectories)[..., None, :]
    hand_offsets = hand_offsets.reshape(*arm_weights.shape[:-1], -1) * (
        arm_weights * arm_weights[..., ::-1, :]
    )
    vectors = [
        handshape,
        bones * (1.4 / (bone_lengths + 0.15)),
        _compress_norm(locations - ENCODER_INPUT.signing_space_center, 0.7) * (3 * arm_weights),
        _compress_norm(locations - mouth, 3) * (1.5 * arm_weights),
        _compress_norm(hand_offsets, 3) * 1.5,
        _compress_norm(trajectories - _compute_temporal_mean(trajectories, arm_weights), 6)
        * (2 * arm_weights),
        _compress_norm(velocity, 10) * 2,
    ]
    scalars = [
        (log_size - _compute_temporal_mean(log_size, hand_weights)) * (4 * hand_weights),
        (joint_distances - 1.2 * hand_weights) * 1.3,
        (bone_lengths - 0.6 * hand_weights) * 2,
        log_size * (2 * hand_weights),
        hand_weights,
        arm_weights,
    ]
    vector_components = np.concatenate(vectors, -1, dtype=np.complex64).view(np.float32)
    return np.concatenate([vector_components, *scalars], -1, dtype=np.float32)


def _compute_temporal_mean(values: Array, weights: Array) -> Array:
    """Return the weighted mean over the step axis."""
    return (values * weights).sum(-3, keepdims=True) / (weights.sum(-3, keepdims=True) + 1e-3)


def _compress_norm(vectors: Array, gain: float) -> Array:
    """Saturate each norm below 1, keeping the direction. The slope at the origin is `gain`."""
    return vectors * (gain / (1 + gain * np.abs(vectors)))
