"""Vectors and rotations in the signer's space.

Lengths are in shoulder widths from the neck. X runs to the signer's left, Y down and Z toward the camera.
"""

import numpy as np

from edge_islr.core.skeleton import Array

ACROSS, DOWN, OUT = np.eye(3)
SIDE, UP, IN = -ACROSS, -DOWN, -OUT  # SIDE is away from the body for the right hand

_SHOULDER = np.array([-0.5, 0, 0])
_UPPER_ARM, _FOREARM = 0.85, 0.75
_ELBOW_DIRECTION = np.array([-0.4, 1, -0.2])

# A vector times this is the matrix of its cross product. It is several times faster than numpy.cross.
_SKEW = np.array([np.cross(axis, np.eye(3)).T for axis in np.eye(3)]).reshape(3, 9)


def compute_norm(vectors: Array) -> Array:
    return np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-9


def normalize_vectors(vectors: Array) -> Array:
    return vectors / compute_norm(vectors)


def compute_cross_product(first: Array, second: Array) -> Array:
    return (_build_skew_matrix(first) @ second[..., None])[..., 0]


def build_rotation(vectors: Array) -> Array:
    """Return (..., 3, 3) matrices that rotate row vectors by (..., 3) axis-angle vectors in radians."""
    angle = compute_norm(vectors)
    skew = _build_skew_matrix(vectors / angle)
    angle = angle[..., None]
    return np.eye(3) - np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)


def compute_hand_axes(fingers: Array, palm: Array) -> Array:
    """Return (..., 3, 3): a right hand's thumb side, finger direction and palm normal."""
    fingers = normalize_vectors(fingers)
    thumb = normalize_vectors(compute_cross_product(palm, fingers))
    return np.stack([thumb, fingers, compute_cross_product(fingers, thumb)], -2)


def compute_forearm_direction(wrist: Array) -> Array:
    """Return (..., 3) directions from the right elbow to `wrist`, with the elbow as low as possible."""
    reach = compute_norm(wrist - _SHOULDER)
    line = (wrist - _SHOULDER) / reach
    along = np.minimum((_FOREARM**2 - _UPPER_ARM**2 + reach**2) / (2 * reach), _FOREARM).clip(-_FOREARM)
    sag = normalize_vectors(_ELBOW_DIRECTION - (line @ _ELBOW_DIRECTION)[..., None] * line)
    return (along * line - np.sqrt(_FOREARM**2 - along**2 + 1e-9) * sag) / _FOREARM


def _build_skew_matrix(vectors: Array) -> Array:
    return (vectors @ _SKEW).reshape(*vectors.shape, 3)
