"""Random 3D trajectories of a synthetic sign, one for each recording.

A hand's pose is 24 numbers: wrist position (3), finger direction (3), palm normal (3) and shape (15).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr_train.synthesis import geometry as g
from edge_islr_train.synthesis import hand
from edge_islr_train.synthesis.signs import MOUTH, Action, Syllable

FPS = 14
WRIST, FINGERS, PALM, SHAPE = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 24)

_FLIP = np.array([-1, 1, 1])
_SHAPE_NOISE = np.array([*[0.1, 0.1, 0.04] * 4, 0.02, 0.02, 0.02])
_KNUCKLE_BENDS, _MIDDLE_BENDS = np.eye(15)[0:12:3].sum(0), np.eye(15)[1:12:3].sum(0)
# The wrist, fingers and palm of a hand that is not signing.
_REST_HANGING = np.array([-0.5, 1.5, 0.3, 0.2, 1, 0.3, 0.7, 0, -0.7])
_REST_AT_BELLY = np.array([-0.3, 0.95, 0.45, 1, 0.1, 0.3, 0, 0.2, -1])
_REST_AT_CHEST = np.array([-0.3, 0.5, 0.45, 1, -0.4, 0.3, 0, 0, -1])
_REST_AT_EAR = np.array([-0.35, -0.3, 0.3, 0.1, -1, -0.2, 1, 0, -0.3])


@dataclass(frozen=True)
class PoseTrajectory:
    timestamps: Array
    """(T,) seconds."""
    poses: Array
    """(2, T, 24) for the left hand, as its mirror image, and for the right hand."""
    mouth: Array
    hand_size: float
    stroke: tuple[float, float]
    """The times in seconds at which the transition from rest ends and the retraction starts."""


def synthesize_trajectory(sign: Sequence[Syllable], rng: np.random.Generator) -> PoseTrajectory:
    mouth, hand_size = sample_body(rng)
    time_scale = rng.lognormal(0, 0.28)
    half_cycles = [_sample_half_cycles(syllable, rng) for syllable in sign]
    # The start and end of each syllable, then the start of the final rest.
    boundaries = [rng.uniform(0.35, 0.7) * time_scale**0.5]
    movements = []
    for count in half_cycles:
        before, after = rng.exponential([0.1, 0.18]) * time_scale / len(sign) ** 2
        movements.append(
            (
                boundaries[-1] + before,
                (0.3 + 0.14 * count) * time_scale * rng.lognormal(0, 0.2) / len(sign) ** 0.5,
            )
        )
        boundaries.append(sum(movements[-1]) + after)
        boundaries.append(boundaries[-1] + rng.uniform(0.25, 0.4) * time_scale)
    boundaries[-1] += 0.15
    timestamps = np.arange(-rng.uniform(0.1, 0.2), boundaries[-1] + 0.15, 1 / FPS)
    rest = sample_rest_poses(rng, one_handed=all(syllable.non_dominant is None for syllable in sign))
    poses = np.repeat(rest[:, None], len(timestamps), 1)
    for index, (syllable, count, (start, duration_s)) in enumerate(
        zip(sign, half_cycles, movements, strict=True)
    ):
        phase = ((timestamps - start) / duration_s).clip(0, 1) ** rng.lognormal(0, 0.15)
        transition_start = boundaries[2 * index - 1] if index else 0
        for side, pose in enumerate(_synthesize_syllable(syllable, phase, count, mouth, hand_size, rng)):
            lead_s = rng.uniform(0, 0.15) * (side == 0 and syllable.non_dominant_role == "base")
            onset_weights = compute_blend_weights(
                timestamps + lead_s, transition_start, boundaries[2 * index], rng.uniform(1, 1.8)
            )
            poses[side] += ((rest[side] if pose is None else pose) - poses[side]) * onset_weights
    for side in range(2):
        release_weights = compute_blend_weights(
            -timestamps + rng.normal(0, 0.04), -boundaries[-1], -boundaries[-2], rng.uniform(0.9, 1.8)
        )
        poses[side] = rest[side] + (poses[side] - rest[side]) * release_weights
    poses[..., :9] += sample_drift(timestamps, rng) * np.repeat([0.018, 0.06, 0.06], 3)
    return PoseTrajectory(timestamps, poses, mouth, hand_size, (boundaries[0], boundaries[-2]))


def sample_body(rng: np.random.Generator) -> tuple[Array, float]:
    """Return a random signer's mouth position and hand scale."""
    return MOUTH + rng.normal([0, 0.05, 0], [0.05, 0.08, 0.03]), rng.lognormal(0.03, 0.11)


def compute_hand_landmarks(poses: Array, hand_size: float, rng: np.random.Generator) -> Array:
    """Return (2, T, 21, 3) landmarks of the left and right hand, with random bone lengths."""
    bones = hand.BONES * rng.lognormal(0, 0.05, (4, 3)) * rng.lognormal(0, 0.06)
    knuckles = hand.KNUCKLES * rng.lognormal(0, [0.1, 0.04, 0.1])
    local = hand.compute_landmarks(poses[..., SHAPE], bones, knuckles) * hand_size
    landmarks = local @ g.compute_hand_axes(poses[..., FINGERS], poses[..., PALM]) + poses[..., None, WRIST]
    landmarks[0] *= _FLIP
    return landmarks


def _sample_half_cycles(syllable: Syllable, rng: np.random.Generator) -> float:
    """Return the number of half cycles. It varies by signer, and a few repeat a single movement."""
    if syllable.path == "once":
        return 3 if rng.random() < 0.08 else 1
    if syllable.path == "repeat":
        return (1, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 7)[rng.integers(12)]
    return rng.uniform(2, 5.5)


def _synthesize_syllable(
    syllable: Syllable,
    phase: Array,
    half_cycles: float,
    mouth: Array,
    hand_size: float,
    rng: np.random.Generator,
) -> tuple[Array | None, Array]:
    """Return (T, 24) poses of the non-dominant hand (None if it is idle) and of the dominant hand."""
    dominant = syllable.dominant
    non_dominant = syllable.non_dominant
    std = [0.04, 0.04, 0.03] if dominant.on_head else [0.07, 0.09, 0.03]
    shift = rng.normal(0, std if dominant.is_anchored else [0.11, 0.24, 0.15])
    shift[0] *= 0.6 if non_dominant else 1
    shift += (mouth - MOUTH) * (1 if dominant.on_head else 0.3)
    # The two hands of a symmetric sign vary together.
    seeds = rng.integers(1 << 32, size=2)
    angle = np.pi * (half_cycles * phase + syllable.ends_at_location)
    poses: list[Array | None] = []
    for side, action in enumerate((non_dominant, dominant)):
        if action is None or (side == 0 and rng.random() < 0.06):
            poses.append(None)
            continue
        is_independent = side == 0 and syllable.non_dominant_role == "base"
        is_antiphase = side == 0 and syllable.non_dominant_role == "alternates"
        hand_shift = shift + rng.normal(0, 0.025, 3)
        if non_dominant is not None and (
            syllable.non_dominant_role in ("base", "follows") or dominant.location[0] > -0.13
        ):
            # Hands in contact shift together.
            hand_shift[0] = (shift[0] if side else -shift[0]) + rng.normal(0, 0.025)
        style_rng = np.random.default_rng(seeds[0 if is_independent else 1])
        pose = _synthesize_action(
            action,
            syllable,
            angle + np.pi * is_antiphase,
            phase,
            action.location + hand_shift,
            hand_size,
            style_rng,
        )
        pose[:, 3:9] += rng.normal(0, 0.08, 6)
        poses.append(pose)
    assert poses[1] is not None
    return poses[0], poses[1]


def _synthesize_action(
    action: Action,
    syllable: Syllable,
    angle: Array,
    phase: Array,
    location: Array,
    hand_size: float,
    rng: np.random.Generator,
) -> Array:
    """Return (T, 24) poses. Each π of `angle` moves the hand to the other end of its path."""
    start_shape, end_shape = _sample_handshapes(action, rng)
    progress = (0.5 - 0.5 * np.cos(angle))[:, None]
    if syllable.path == "circle":
        start = angle + rng.normal(0, 0.8)
        path = np.column_stack([np.cos(start), np.sin(start)])
    elif syllable.path == "wave":
        path = np.column_stack([phase, np.sin(angle * 1.5)])
    else:
        path = np.hstack([progress, 4 * progress * (1 - progress)])
    path_axes = np.array([action.displacement, action.bend]) @ g.build_rotation(rng.normal(0, 0.27, 3))
    path_axes *= rng.lognormal(0, 0.42) * np.array([[1], [rng.lognormal(0, 0.3)]])
    axes = action.axes @ g.build_rotation(rng.normal(0, 0.32 * rng.lognormal(0, 0.4), 3))
    start_position = location - hand.compute_landmarks(start_shape)[action.contact_index] * hand_size @ axes
    wrist = start_position + path @ path_axes
    # The hand swings with the forearm, by more in some signers than in others.
    arm = g.compute_forearm_direction(np.vstack([start_position, wrist]))
    swing = g.compute_cross_product(arm[0], arm[1:]) * rng.uniform(0.1, 1.2)
    rotation = action.rotation * rng.lognormal(-0.05, 0.4) + rng.normal(0, 0.2, 3) * action.displacement.any()
    orientations = (axes @ g.build_rotation(swing + (progress - 0.2) * (rotation @ axes)))[:, 1:].reshape(
        -1, 6
    )
    shape = start_shape + (end_shape - start_shape) * progress
    if action.has_finger_wiggle:
        shape[:, 0:12:3] += 0.2 + 0.3 * np.sin(phase[:, None] * rng.uniform(12, 25) + np.arange(4) * 1.6)
    return np.hstack([wrist, orientations, shape])


def _sample_handshapes(action: Action, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a signer's variants of the action's two handshapes, with random laxness and thumb position."""
    choice = rng.random()
    laxness = min(rng.exponential(0.1), 0.4)
    noise = rng.normal(0, _SHAPE_NOISE) + _KNUCKLE_BENDS * rng.normal(0.06, 0.18)
    noise += _MIDDLE_BENDS * rng.normal(0, 0.1)
    noise[2:12:3] += rng.normal(0, 0.05) * np.array([1, 0, -1, -2])
    start_shape, end_shape = (
        hand.SHAPES[name][int(choice * len(hand.SHAPES[name]))] for name in action.shapes
    )
    if rng.random() < 0.08:
        noise[12:] += (hand.SHAPES["5"][0, 12:] - start_shape[12:]) * rng.uniform(0.4, 1)
    end_shape = start_shape + (end_shape - start_shape) * rng.uniform(0.75, 1)
    return start_shape + (hand.RELAXED - start_shape) * laxness + noise, end_shape + (
        hand.RELAXED - end_shape
    ) * laxness + noise


def sample_rest_poses(rng: np.random.Generator, *, one_handed: bool) -> Array:
    """Return (2, 24) poses. If `one_handed`, the idle hand may hold an object at the chest or ear."""
    arm_poses = np.array([_REST_AT_BELLY if rng.random() < 0.3 else _REST_HANGING] * 2)
    if one_handed and (draw := rng.random()) < 0.16:
        arm_poses[0] = _REST_AT_EAR if draw < 0.025 else _REST_AT_CHEST if draw < 0.07 else _REST_AT_BELLY
    arm_poses += rng.normal(0, np.repeat([0.1, 0.3, 0.3], 3), (2, 9))
    shapes = hand.RELAXED + (hand.LOOSE_FIST - hand.RELAXED) * rng.uniform(-0.2, 1.2, (2, 1))
    return np.hstack([arm_poses, shapes])


def compute_blend_weights(timestamps: Array, start: float, end: float, shape_speed: float) -> Array:
    """Return (T, 24) smoothstep weights. The shape changes `shape_speed` times as fast as the position."""
    fraction = (
        ((timestamps - start) / (end - start))[:, None]
        * np.repeat([1, shape_speed**0.5, shape_speed], [3, 6, 15])
    ).clip(0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def sample_drift(timestamps: Array, rng: np.random.Generator) -> Array:
    """Return (2, T, 9) low-frequency noise with a standard deviation near 1."""
    return np.sin(timestamps[:, None] * rng.uniform(1, 6, (2, 1, 9)) + rng.uniform(0, 7, (2, 1, 9))) * 1.4
