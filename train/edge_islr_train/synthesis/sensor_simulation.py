"""Camera projection and tracker errors: perspective, wrong handshapes, jitter and dropouts."""

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.body import compute_raised_threshold
from edge_islr.features.edge import MARGIN_S
from edge_islr.features.encoder_input import COLUMN_COUNT, MOUTH, NOSE
from edge_islr.features.impute import impute_landmarks, interpolate_pchip
from edge_islr.features.settings import LandmarkSequence
from edge_islr_train.synthesis import geometry as g
from edge_islr_train.synthesis import hand
from edge_islr_train.synthesis.gestures import generate_gesture
from edge_islr_train.synthesis.signs import Seeds, generate_sign
from edge_islr_train.synthesis.trajectory import (
    FINGERS,
    FPS,
    PALM,
    SHAPE,
    PoseTrajectory,
    compute_hand_landmarks,
    synthesize_trajectory,
)

_ALL_SHAPES = np.concatenate(list(hand.SHAPES.values()))
_JITTER = np.array([1.2, *[0.8, 0.8, 1, 1.4] * 5])[:, None]  # Fingertips have the most jitter.


class Camera:
    """A random viewpoint, with errors in the shoulder estimate that defines the body frame."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rotation = g.build_rotation(rng.normal(0, [0.13, 0.2, 0.03]))
        self._distance = 1 / rng.uniform(0.08, 0.36)
        self._scale = rng.lognormal(0, 0.06) * np.array([1, rng.lognormal(0, 0.06)])
        self._origin = rng.normal(0, 0.03, 2)

    def project_points(self, landmarks: Array) -> Array:
        """Project (..., 3) to (..., 2), in shoulder widths."""
        rotated = landmarks @ self._rotation
        perspective_scale = self._distance / (self._distance - rotated[..., 2:].clip(max=1.5))
        return rotated[..., :2] * perspective_scale * self._scale + self._origin


def simulate_sign(seeds: Seeds, rng: np.random.Generator) -> LandmarkSequence:
    """Return the tracked landmarks of a random signer's recording of the sign that `seeds` define."""
    return simulate_tracking(synthesize_trajectory(generate_sign(seeds), rng), Camera(rng), rng)


def simulate_gesture(rng: np.random.Generator) -> LandmarkSequence:
    return simulate_tracking(generate_gesture(rng), Camera(rng), rng)


def simulate_tracking(
    trajectory: PoseTrajectory, camera: Camera, rng: np.random.Generator
) -> LandmarkSequence:
    """Return the landmarks as `edge.prepare_sequence` would, with the right hand dominant."""
    timestamps = trajectory.timestamps
    wrists = trajectory.poses[..., :3] * [[[-1, 1, 1]], [[1, 1, 1]]]
    noise_scale = rng.lognormal(0, 0.5)
    speed = np.hypot(*np.gradient(wrists[..., :2], axis=1).T).T * FPS
    hands_3d = compute_hand_landmarks(
        _inject_pose_errors(trajectory.poses, noise_scale, rng), trajectory.hand_size, rng
    )
    hands = camera.project_points(hands_3d)
    mouth = camera.project_points(trajectory.mouth) + rng.normal(0, 0.025, 2)
    overlap = np.exp(-np.square(np.hypot(*(hands[0].mean(1) - hands[1].mean(1)).T) / 0.22))
    noise = 0.0025 * noise_scale * (1 + 0.6 * speed + 1.5 * overlap)
    hands += rng.standard_normal(hands.shape) * _JITTER * noise[..., None, None]
    hands += rng.normal(0, 0.007, (2, 1, 21, 2))
    landmarks = np.full((len(timestamps), COLUMN_COUNT, 2), np.nan, np.float32)
    if rng.random() < 0.6:  # Not every data set has arms.
        landmarks[:, 42:44] = (hands[:, :, 0] + rng.normal(0, 0.03, (2, 1, 2))).swapaxes(0, 1)
    hands[_sample_dropouts(hands, speed, overlap, noise_scale, rng)] = np.nan
    if rng.random() < 0.25:  # The tracker may swap overlapping hands.
        swapped = (overlap > 0.3) & _sample_bursts(len(timestamps), 0.3, rng)[0]
        hands[:, swapped] = hands[::-1, swapped]
    landmarks[:, :42] = hands.swapaxes(0, 1).reshape(len(timestamps), 42, 2)
    landmarks[:, MOUTH], landmarks[:, NOSE] = mouth, mouth - np.array([0, rng.normal(0.16, 0.02)])
    return LandmarkSequence(
        impute_landmarks(landmarks, timestamps, interpolate_pchip), timestamps
    ).slice_time(*_sample_window_bounds(trajectory, hands, rng))


def _inject_pose_errors(poses: Array, noise_scale: float, rng: np.random.Generator) -> Array:
    """Blend in a plausible but wrong handshape and orientation, in bursts of frames."""
    poses = poses.copy()
    frame_count = poses.shape[1]
    # Errors are likeliest when the fingers point along the optical axis.
    foreshortening = 0.5 + 1.5 * np.square(g.normalize_vectors(poses[..., FINGERS])[..., 2])
    error_weights = (
        _sample_bursts(frame_count, 0.07 * noise_scale * foreshortening, rng) * rng.uniform(0.3, 1, (2, 1))
    )[..., None]
    poses[..., SHAPE] += (
        _ALL_SHAPES[rng.integers(len(_ALL_SHAPES), size=(2, 1))] - poses[..., SHAPE]
    ) * error_weights
    poses[..., FINGERS.start : PALM.stop] += rng.normal(0, 0.35, (2, 1, 6)) * error_weights
    poses[..., 3:21] += rng.normal(0, 0.02 * noise_scale, (2, frame_count, 18))
    return poses


def _sample_dropouts(
    hands: Array, speed: Array, overlap: Array, noise_scale: float, rng: np.random.Generator
) -> Array:
    """Return a (2, T) mask of hands that are below the image, blurred, or occluded by the other hand."""
    occlusion = overlap * rng.exponential([[0.35], [0.22]])
    probability = noise_scale * (0.015 + 0.025 * speed) + occlusion
    return _sample_bursts(hands.shape[1], probability, rng) | (
        hands[:, :, KNUCKLE, 1] > rng.uniform(0.75, 1.7)
    )


def _sample_bursts(frame_count: int, probability: Array | float, rng: np.random.Generator) -> Array:
    """Return a (2, T) mask that is true with `probability`, in bursts of a few frames."""
    burst_indices = (rng.random((2, frame_count)) < 0.3).cumsum(1)
    return rng.random((2, frame_count + 1))[[[0], [1]], burst_indices] < probability


def _sample_window_bounds(
    trajectory: PoseTrajectory, hands: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the raised-hand span in seconds, or tighter bounds as in live windows and some data sets."""
    vertical_offsets = hands[:, :, KNUCKLE, 1].T
    raised_times = trajectory.timestamps[
        (vertical_offsets < compute_raised_threshold(vertical_offsets)).any(1)
    ]
    loose_bounds = (
        raised_times[[0, -1]] + [-MARGIN_S, MARGIN_S] if len(raised_times) else trajectory.timestamps[[0, -1]]
    )
    tight_bounds = np.array(trajectory.stroke) + rng.normal([-0.05, 0.03], 0.09)
    start, end = np.where(rng.random(2) < 0.25, tight_bounds, loose_bounds)
    return start, end
