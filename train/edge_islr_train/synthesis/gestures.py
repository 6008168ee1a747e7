"""Synthetic non-sign gestures: co-speech gestures, self-touching and holding an object.

Unlike a sign, a gesture has no conventional form. Each hand passes through a few poses with lax handshapes,
and oscillates between them. The probabilities are rough estimates.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr_train.synthesis import geometry as g
from edge_islr_train.synthesis import hand
from edge_islr_train.synthesis.trajectory import (
    FPS,
    PoseTrajectory,
    compute_blend_weights,
    sample_body,
    sample_drift,
    sample_rest_poses,
)

_OPEN_SHAPES = ("5", "5", "curved 5", "curved 5", "B", "curved B", "curved B", "claw", "C", "bent B")
_CLOSED_SHAPES = ("1", "bent 1", "baby O", "flat O", "F", "A", "S", "O", "X", "open A", "L", "T", "flat C")
# Each orientation is a finger direction and a palm normal.
_TALKING_ORIENTATIONS = (
    (g.OUT, g.UP),
    (g.OUT + g.SIDE, g.UP),
    (g.OUT, g.ACROSS),
    (g.OUT + g.UP, g.ACROSS),
    (g.OUT + g.UP, g.ACROSS + g.IN),
    (g.UP, g.ACROSS),
    (g.UP, g.IN),
    (g.UP + g.OUT, g.OUT + g.DOWN),
    (g.ACROSS, g.IN),
    (g.ACROSS + g.OUT, g.DOWN),
)
_TOUCHING_ORIENTATIONS = (
    (g.UP, g.ACROSS),
    (g.UP + g.ACROSS, g.IN),
    (g.UP, g.IN),
    (g.UP, g.OUT),
    (g.ACROSS, g.DOWN),
)


@dataclass(frozen=True)
class GestureProfile:
    sample_pose: Callable[[Generator], Array]
    mean_hold_s: float
    """The mean duration of one pose."""
    change_fraction: float
    """The mean fraction by which the next pose moves toward an independent sample."""
    amplitude: float
    """Of the oscillation, in shoulder widths."""
    two_handed_probability: float
    """The probability that the non-dominant hand follows the same profile."""


def _sample_talking_pose(rng: Generator) -> Array:
    location = rng.normal([-0.35, 0.5, 0.75], [0.25, 0.33, 0.2])
    return _sample_pose(location, KNUCKLE, _TALKING_ORIENTATIONS, 0.75, rng)


def _sample_touching_pose(rng: Generator) -> Array:
    on_head = rng.normal([-0.1, -0.68, 0.3], [0.15, 0.25, 0.05])
    on_trunk = rng.normal([0.05, 0.15, 0.3], [0.3, 0.3, 0.03])
    return _sample_pose(
        on_head if rng.random() < 0.8 else on_trunk,
        (4, 8, 8, 10)[rng.integers(4)],
        _TOUCHING_ORIENTATIONS,
        0.4,
        rng,
    )


def _sample_holding_pose(rng: Generator) -> Array:
    location = rng.normal([-0.25, -0.15, 0.65], [0.25, 0.45, 0.2])
    return _sample_pose(location, KNUCKLE, _TOUCHING_ORIENTATIONS[:3] + _TALKING_ORIENTATIONS[2:4], 0.15, rng)


PROFILES = (
    GestureProfile(
        _sample_talking_pose,
        mean_hold_s=0.35,
        change_fraction=0.7,
        amplitude=0.05,
        two_handed_probability=0.6,
    ),
    GestureProfile(
        _sample_touching_pose,
        mean_hold_s=1.0,
        change_fraction=0.35,
        amplitude=0.025,
        two_handed_probability=0.15,
    ),
    GestureProfile(
        _sample_holding_pose,
        mean_hold_s=1.2,
        change_fraction=0.4,
        amplitude=0.012,
        two_handed_probability=0.25,
    ),
)
_PROFILE_PROBABILITIES = (0.5, 0.3, 0.2)


def generate_gesture(rng: Generator) -> PoseTrajectory:
    """Make a gesture of a few seconds. It may start and end at rest, or be part of a longer one."""
    profile = PROFILES[rng.choice(len(PROFILES), p=_PROFILE_PROBABILITIES)]
    timestamps = np.arange(0, rng.uniform(0.5, 3.2), 1 / FPS)
    rest = sample_rest_poses(rng, one_handed=True)
    seeds = rng.integers(1 << 32, size=2)
    poses = np.repeat(rest[:, None], len(timestamps), 1)
    poses[1] = _sample_trajectory(profile, timestamps, np.random.default_rng(seeds[1]))
    draw = rng.random()
    if draw < profile.two_handed_probability:
        is_symmetric = profile.sample_pose is _sample_talking_pose and rng.random() < 0.7
        poses[0] = _sample_trajectory(profile, timestamps, np.random.default_rng(seeds[int(is_symmetric)]))
        poses[0, :, :9] += rng.normal(0, np.repeat([0.06, 0.2, 0.2], 3))
    elif draw > 0.85:
        poses[0] = _sample_trajectory(PROFILES[2], timestamps, rng)
    for elapsed_s in (timestamps, timestamps[-1] - timestamps):
        if rng.random() < 0.55:
            transition_s = min(rng.uniform(0.3, 0.7), timestamps[-1] / 2)
            poses = rest[:, None] + (poses - rest[:, None]) * compute_blend_weights(
                elapsed_s, -transition_s * rng.uniform(0, 0.6), transition_s, 1
            )
    poses[..., :9] += sample_drift(timestamps, rng) * np.repeat([0.02, 0.08, 0.08], 3)
    return PoseTrajectory(timestamps, poses, *sample_body(rng), (timestamps[0], timestamps[-1]))


def _sample_trajectory(profile: GestureProfile, timestamps: Array, rng: Generator) -> Array:
    """Return one hand's (T, 24) poses."""
    pose = profile.sample_pose(rng)
    time_s = rng.uniform(-0.5, 0)
    poses = np.repeat(pose[None], len(timestamps), 0)
    while (time_s := time_s + rng.exponential(profile.mean_hold_s)) < timestamps[-1]:
        pose = pose + (profile.sample_pose(rng) - pose) * min(rng.exponential(profile.change_fraction), 1)
        transition_s = rng.uniform(0.2, 0.7)
        poses += (pose - poses) * compute_blend_weights(timestamps, time_s, time_s + transition_s, 1)
        time_s += transition_s
    beats = np.sin(
        2 * np.pi * (rng.lognormal(0.7, 0.35) * timestamps + rng.random())
        + sample_drift(timestamps, rng)[0, :, 0]
    )
    strength = profile.amplitude * rng.exponential() * (1 + 0.6 * sample_drift(timestamps, rng)[0, :, 0])
    poses[:, :6] += (
        (beats * strength)[:, None] * np.tile(rng.normal(0, [0.7, 1.2, 0.5]), 2) * [1, 1, 1, 4, 4, 4]
    )
    return poses


def _sample_pose(
    location: Array,
    contact_index: int,
    orientations: tuple[tuple[Array, Array], ...],
    open_probability: float,
    rng: Generator,
) -> Array:
    """Return the (24,) pose of a hand whose landmark `contact_index` is at `location`."""
    names = _OPEN_SHAPES if rng.random() < open_probability else _CLOSED_SHAPES
    lax_shape = hand.RELAXED if names is _OPEN_SHAPES else hand.LOOSE_FIST
    shape = hand.SHAPES[names[rng.integers(len(names))]][0]
    shape = shape + (lax_shape - shape) * rng.uniform(0, 0.6)
    shape[:12] += rng.normal(0, [0.15, 0.15, 0.04] * 4)
    fingers, palm = orientations[rng.integers(len(orientations))]
    axes = g.compute_hand_axes(
        g.normalize_vectors(fingers) + 0.4 * g.compute_forearm_direction(location), palm
    ) @ g.build_rotation(rng.normal(0, 0.3, 3))
    return np.r_[location - hand.compute_landmarks(shape)[contact_index] @ axes, axes[1], axes[2], shape]
