"""Synthetic signs, composed of the phonological parameters of real ones: handshape, orientation, location,
movement and the role of the non-dominant hand.

The frequencies are rough estimates for a natural lexicon. Every hand is described as a right hand; the left
one is mirrored during trajectory synthesis.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, TypeVar

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr_train.synthesis import geometry as g
from edge_islr_train.synthesis import hand

T = TypeVar("T")
Path = Literal["once", "repeat", "circle", "wave"]
NonDominantRole = Literal["idle", "mirrors", "alternates", "follows", "base"]

PARAMETERS = ("handshape", "orientation", "location", "movement", "non-dominant hand", "compound")
MOUTH = np.array([0, -0.55, 0.3])

_AXES = {"up": g.UP, "down": g.DOWN, "in": g.IN, "out": g.OUT, "across": g.ACROSS, "side": g.SIDE}
# The relative frequency of each (finger direction, palm normal).
_ORIENTATIONS = {
    ("up", "out"): 16,
    ("up", "across"): 12,
    ("up", "in"): 9,
    ("across", "in"): 12,
    ("across", "down"): 7,
    ("across", "up"): 3,
    ("across", "out"): 1,
    ("out", "down"): 11,
    ("out", "across"): 11,
    ("out", "up"): 7,
    ("down", "in"): 1.5,
}
_HEAD_ORIENTATIONS = {
    ("up", "out"): 7,
    ("up", "across"): 12,
    ("up", "in"): 12,
    ("across", "in"): 3,
    ("across", "down"): 3,
    ("in", "across"): 1,
    ("in", "down"): 1,
}
_TRUNK_ORIENTATIONS = {
    ("across", "in"): 12,
    ("up", "in"): 3,
    ("up", "across"): 3,
    ("across", "down"): 3,
    ("across", "up"): 1.5,
    ("down", "in"): 1,
    ("in", "down"): 1,
}
_BASE_ORIENTATIONS = {
    ("out", "up"): 8,
    ("across", "up"): 5,
    ("across", "down"): 8,
    ("across", "in"): 6,
    ("out", "across"): 7,
    ("up", "across"): 4,
    ("up", "out"): 2,
    ("up", "in"): 2,
}
_BASE_SHAPES = {"B": 10, "S": 3.5, "1": 2, "C": 1, "5": 1, "A": 0.5, "same": 8}

# Each location's mean position and standard deviation.
_LOCATIONS = {
    "forehead": ((-0.08, -1.0, 0.3), 0.05),
    "temple": ((-0.22, -0.92, 0.2), 0.04),
    "eye": ((-0.14, -0.78, 0.3), 0.03),
    "nose": ((0, -0.69, 0.35), 0.02),
    "cheek": ((-0.18, -0.58, 0.25), 0.04),
    "ear": ((-0.28, -0.72, 0.05), 0.04),
    "mouth": ((0, -0.55, 0.32), 0.02),
    "chin": ((0, -0.42, 0.3), 0.02),
    "neck": ((0, -0.2, 0.2), 0.04),
    "before the face": ((-0.2, -0.6, 0.6), 0.12),
    "chest": ((0, 0.25, 0.3), 0.1),
    "heart": ((0.25, 0.15, 0.3), 0.08),
    "shoulder": ((-0.35, 0.05, 0.25), 0.08),
    "belly": ((-0.1, 0.7, 0.3), 0.1),
    "space": ((-0.45, 0.02, 0.85), 0.16),
    "middle": ((-0.04, 0.1, 0.8), 0.04),
}
_HEAD: dict[str, float] = {
    "forehead": 4,
    "temple": 6,
    "eye": 3,
    "nose": 3,
    "cheek": 6,
    "ear": 2,
    "mouth": 6,
    "chin": 8,
    "neck": 1.5,
    "before the face": 5,
}
_TRUNK = {"chest": 6, "heart": 3, "shoulder": 2, "belly": 1}
_LOCATIONS_BY_ROLE: dict[NonDominantRole, dict[str, float]] = {
    "idle": {**_HEAD, **_TRUNK, "space": 28},
    "mirrors": {"temple": 2, "cheek": 2, "eye": 1, "before the face": 3, **_TRUNK, "space": 26, "middle": 26},
    "alternates": {"before the face": 2, "chest": 2, "space": 12, "middle": 4},
    "follows": {"middle": 8, "chest": 1},
    "base": {"middle": 1},
}
_ROLES: dict[NonDominantRole, float] = {"idle": 40, "mirrors": 24, "alternates": 6, "follows": 4, "base": 26}
_PATHS: dict[Path, float] = {"once": 48, "repeat": 38, "circle": 10, "wave": 4}
_DIRECTIONS = {"down": 5, "up": 2.5, "out": 5, "in": 1, "side": 4, "across": 1.5}


@dataclass(frozen=True)
class Action:
    """One hand's articulation within a syllable."""

    shapes: tuple[str, str]
    """At the location, and away from it."""
    axes: Array
    """(3, 3) at the location; see `geometry.compute_hand_axes`."""
    location: Array
    contact_index: int
    """The hand's point that is at the location."""
    on_head: bool
    is_anchored: bool
    """The location is on the body, so signers agree on it."""
    displacement: Array
    """From the location to the other end of the movement. A circle's first radius."""
    bend: Array
    """The amplitude of an arc or a wave. A circle's second radius."""
    rotation: Array
    """A rotation vector in the hand's own axes."""
    has_finger_wiggle: bool


@dataclass(frozen=True)
class Syllable:
    dominant: Action
    non_dominant: Action | None
    non_dominant_role: NonDominantRole
    path: Path
    ends_at_location: bool
    """The movement ends at the location, and does not start there."""


Seeds = tuple[int, ...]
"""One seed for each of PARAMETERS. Two signs that share all but one are a minimal pair."""


def sample_seeds(rng: np.random.Generator) -> Seeds:
    return tuple(rng.integers(1 << 48, size=len(PARAMETERS)).tolist())


def sample_minimal_pair(seeds: Seeds, rng: np.random.Generator) -> Seeds:
    """Return `seeds` with one parameter resampled."""
    parameter = rng.integers(len(PARAMETERS) - 1)
    return (*seeds[:parameter], int(rng.integers(1 << 48)), *seeds[parameter + 1 :])


@lru_cache(maxsize=1)
def generate_sign(seeds: Seeds) -> list[Syllable]:
    *generators, compound = map(random.Random, seeds)
    first = _sample_syllable(*generators)
    if compound.random() > 0.14:
        return [first]
    if compound.random() < 0.5:  # the same handshape goes to a second location
        generators[0] = random.Random(seeds[0])
    return [first, _sample_syllable(*generators)]


def _sample_syllable(
    shape: random.Random,
    orientation: random.Random,
    location: random.Random,
    movement: random.Random,
    non_dominant: random.Random,
) -> Syllable:
    non_dominant_role = _choose_weighted(non_dominant, _ROLES)
    shape_name = _choose_weighted(shape, hand.FREQUENCIES)
    region = _choose_weighted(location, _LOCATIONS_BY_ROLE[non_dominant_role])
    position = _LOCATIONS[region][0] + _sample_normal(location, _LOCATIONS[region][1])
    contact_index = (
        KNUCKLE
        if region == "space"
        else _choose_weighted(location, {hand.CONTACT_FINGERTIPS[shape_name]: 6, 4: 1.2, 10: 1.5, 17: 1})
    )
    if non_dominant_role in ("mirrors", "alternates"):
        position[0] = min(
            position[0], -0.02 if non_dominant_role == "mirrors" and region == "middle" else -0.14
        )
    orientations = (
        _HEAD_ORIENTATIONS if region in _HEAD else _TRUNK_ORIENTATIONS if region in _TRUNK else _ORIENTATIONS
    )
    path = _choose_weighted(movement, _PATHS)
    has_shape_change = movement.random() < (0.3 if path == "once" else 0.18 if path == "repeat" else 0)
    has_rotation = movement.random() < (0.4 if path in ("once", "repeat") and not has_shape_change else 0.15)
    ends_at_location = movement.random() < (0.5 if non_dominant_role == "base" else 0.3)
    shapes = shape_name, shape.choice(hand.CHANGES[shape_name]) if has_shape_change else shape_name
    displacement, bend = _sample_path(
        movement, path, is_stationary=(has_shape_change or has_rotation) and movement.random() < 0.5
    )
    if displacement @ g.IN > 0.1 and (region in _HEAD or region in _TRUNK):
        displacement = -displacement
    if displacement @ g.ACROSS > 0.1 and non_dominant_role == "mirrors" and region == "middle":
        displacement = -displacement
    if ends_at_location and displacement @ g.DOWN > 0.1 and region not in _HEAD and movement.random() < 0.7:
        displacement = -displacement
    dominant = Action(
        shapes=shapes,
        axes=_sample_orientation(orientation, orientations, position),
        location=position,
        contact_index=contact_index,
        on_head=region in _HEAD,
        is_anchored=region not in ("space", "middle", "before the face"),
        displacement=displacement,
        bend=bend,
        rotation=_sample_rotation(movement) * has_rotation * (0.55 if path == "repeat" else 1),
        has_finger_wiggle=shape_name in ("5", "4", "curved 5", "claw", "V") and movement.random() < 0.15,
    )
    if non_dominant_role == "base":
        base = _sample_base_hand(non_dominant, dominant)
        return Syllable(
            replace(dominant, location=position + 0.06 * g.UP + _sample_normal(non_dominant, 0.04)),
            base,
            "base",
            path,
            ends_at_location,
        )
    if non_dominant_role == "follows":
        flip = np.array([-1, 1, 1])
        follower = replace(
            dominant,
            location=position * flip + _sample_normal(non_dominant, 0.07),
            displacement=displacement * flip,
            bend=bend * flip,
        )
        return Syllable(dominant, follower, non_dominant_role, path, ends_at_location)
    return Syllable(
        dominant, None if non_dominant_role == "idle" else dominant, non_dominant_role, path, ends_at_location
    )


def _sample_base_hand(rng: random.Random, dominant: Action) -> Action:
    """Return a stationary hand on which the `dominant` one acts."""
    shape_name = _choose_weighted(rng, _BASE_SHAPES)
    shape_name = dominant.shapes[0] if shape_name == "same" else shape_name
    location = dominant.location * [-1, 1, 1]
    is_symmetric = shape_name == dominant.shapes[0] and rng.random() < 0.5
    return replace(
        dominant,
        shapes=(shape_name, shape_name),
        axes=dominant.axes
        if is_symmetric
        else _sample_orientation(rng, _BASE_ORIENTATIONS, location + 0.3 * g.DOWN),
        location=location,
        contact_index=_choose_weighted(rng, {KNUCKLE: 5, 5: 2, 6: 2, 8: 2, 0: 1.5}),
        displacement=np.zeros(3),
        bend=np.zeros(3),
        rotation=np.zeros(3),
        has_finger_wiggle=False,
    )


def _sample_orientation(
    rng: random.Random, orientations: Mapping[tuple[str, str], float], location: Array
) -> Array:
    """Return (3, 3) hand axes, tilted toward the forearm because wrist flexion is limited."""
    fingers, palm = (_AXES[shape_name] for shape_name in _choose_weighted(rng, orientations))
    arm = g.compute_forearm_direction(location - 0.35 * fingers)
    lean = g.compute_cross_product(fingers, arm) * rng.uniform(0.2, 0.8)
    return g.compute_hand_axes(fingers, palm) @ g.build_rotation(lean + _sample_normal(rng, 0.18))


def _sample_path(rng: random.Random, path: Path, *, is_stationary: bool) -> tuple[Array, Array]:
    """Return an Action's `displacement` and `bend`."""
    direction = g.normalize_vectors(_AXES[_choose_weighted(rng, _DIRECTIONS)] + _sample_normal(rng, 0.3))
    normal = g.normalize_vectors(
        g.compute_cross_product(direction, rng.choice([g.ACROSS, g.DOWN, g.OUT]) + _sample_normal(rng, 0.15))
    )
    if path == "circle":
        radius = rng.uniform(0.06, 0.17)
        return direction * radius, normal * radius * rng.choice([-1, 1])
    if path == "wave":
        return direction * rng.uniform(0.35, 0.7), normal * rng.uniform(0.04, 0.1)
    distance = (
        rng.uniform(0, 0.1)
        if is_stationary
        else rng.uniform(*((0.2, 0.7) if path == "once" else (0.08, 0.32)))
    )
    curvature = rng.uniform(0.2, 0.5) * (path == "once" and rng.random() < 0.35)
    return direction * distance, normal * distance * curvature * (-1 if normal @ g.DOWN > 0.3 else 1)


def _sample_rotation(rng: random.Random) -> Array:
    """Return a rotation vector for forearm pronation, wrist flexion or wrist deviation."""
    axis, angle = _choose_weighted(rng, {(1, 1.7): 5, (0, 1.1): 5, (2, 0.7): 1.5})
    return np.eye(3)[axis] * angle * rng.uniform(0.6, 1.4) * rng.choice([-1, 1])


def _choose_weighted(rng: random.Random, weights: Mapping[T, float]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def _sample_normal(rng: random.Random, std: float) -> Array:
    return np.array([rng.gauss(0, std) for _ in range(3)])
