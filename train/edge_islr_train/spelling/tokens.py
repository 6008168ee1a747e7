"""Tokens: single performances of a character, as keyframes. Lengths are in palm lengths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.features.hand_rows import PARENT_JOINTS
from edge_islr_train.synthesis.geometry import build_rotation, compute_norm

KEYFRAME_COUNT = 13
OTHER_LABEL = ""  # The label of a handshape that is no character.


@dataclass(frozen=True)
class Tokens:
    keyframes: Array
    """(N, KEYFRAME_COUNT, 21) complex landmarks at uniform phases, with the first wrist at 0."""
    labels: Array
    is_moving: Array
    """(N,) whether the movement identifies the character."""


def create_tokens(keyframes: Array, label: str, *, is_moving: bool = False) -> Tokens:
    count = len(keyframes)
    keyframes = np.broadcast_to(keyframes - keyframes[:, :1, :1], (count, KEYFRAME_COUNT, 21))
    return Tokens(keyframes.astype(np.complex64), np.full(count, label), np.full(count, is_moving))


def concatenate_tokens(parts: Sequence[Tokens]) -> Tokens:
    return Tokens(
        np.concatenate([part.keyframes for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.is_moving for part in parts]),
    )


def interpolate_keyframes(values: Array, count: int = KEYFRAME_COUNT) -> Array:
    """Resample (K, ...) uniformly spaced `values` to (count, ...), linearly."""
    positions = np.linspace(0, len(values) - 1, count)
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(len(values))), 0)
    return np.tensordot(weights, values, 1)


def perturb_bones(hands: Array, rng: np.random.Generator) -> Array:
    """Vary the bones of (N, K, 21, 3) `hands`, as anatomy and tracking errors do, alike in all K frames."""
    count = len(hands)
    bones = hands - hands[..., PARENT_JOINTS, :]
    strengths = rng.uniform(0.3, 1.3, (count, 1, 1, 1))
    is_metacarpal = (np.array(PARENT_JOINTS) == 0)[:, None]
    # The four fingers share most of their error, which keeps them parallel or crossed, as in U and R.
    shared_noise = rng.normal(size=(count, 1, 9, 3))[:, :, [0, 1, 2, 3, 4, *[5, 6, 7, 8] * 4]]
    noise = (shared_noise + 0.6 * rng.normal(size=(count, 1, 21, 3))) * strengths
    noise *= np.where(is_metacarpal, 0.03, 0.085)
    finger_scales = np.exp(rng.normal(0, 0.1, (count, 1, 1, 1)) + rng.normal(0, 0.06, (count, 1, 21, 1)))
    bones = (bones + noise * compute_norm(bones)) * np.where(is_metacarpal, 1, finger_scales)
    result = hands.copy()
    for joint in range(1, 21):
        result[..., joint, :] = result[..., PARENT_JOINTS[joint], :] + bones[..., joint, :]
    return result


def project_hands(hands: Array) -> Array:
    """Project (..., 3) landmarks orthographically to complex image coordinates."""
    return hands[..., 0] + 1j * hands[..., 1]


def augment_recorded_hands(hands: Array, rng: np.random.Generator) -> Array:
    """Return (N, K, 21) projections of (N, K, 21, 3) `hands`, with varied bones and viewpoints."""
    rotations = build_rotation(rng.normal(size=(len(hands), 1, 3)) * np.radians([14, 18, 10]))
    return project_hands(perturb_bones(hands, rng) @ rotations)
