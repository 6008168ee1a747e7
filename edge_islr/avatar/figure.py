"""Renders the avatar from two hands' landmarks. A landmark is x + iy, in shoulder widths from the neck."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import cv2
import numpy as np

from edge_islr.core.skeleton import Array

FRAME_SIZE = (640, 480)
PIXELS_PER_SHOULDER_WIDTH = 215
NECK_PIXEL = complex(320, 245)
UPPER_ARM_LENGTH = 0.72
FOREARM_LENGTH = 0.68
HEADROOM_PIXELS = 120  # `draw_posed_avatar` adds these rows at the top, for signs above the head.

Color = tuple[int, int, int]
SKIN = (226, 172, 140)
FACE = (214, 160, 128)
SHIRT = (32, 44, 72)
SLEEVE = (42, 58, 94)
HAIR = (48, 34, 28)
# The index of each finger's base joint, and its thickness factor.
_FINGERS = [(17, 0.85), (13, 0.95), (9, 1.0), (5, 1.0), (1, 1.2)]
_FINGER_RADIUS = 0.027
_PALM_OUTLINE = [0, 1, 2, 5, 9, 13, 17]
_SHOULDERS = (0.44 + 0.1j, -0.44 + 0.1j)
_FRACTIONAL_BITS = 4  # OpenCV draws with fixed-point coordinates.


def draw_avatar(hands: Array) -> Array:
    """Draw an RGB image from the (2, 21) landmarks of the left and right hands."""
    image = _draw_body().copy()
    for shoulder, hand in zip(_SHOULDERS, hands, strict=True):
        elbow = _compute_elbow_position(shoulder, hand[0])
        _draw_upper_arm(image, shoulder, elbow)
        _draw_forearm(image, elbow, hand[0])
    for hand in hands:
        _draw_palm(image, hand)
        _draw_fingers(image, hand)
    return cv2.GaussianBlur(image, (3, 3), 0)


def draw_posed_avatar(hands: Array, depths: Array, elbows: Array) -> Array:
    """As `draw_avatar`, with the (2,) `elbows` and the hands' (2, 21) distances toward the camera.

    Nearer parts occlude farther ones, which shows a viewer the orientation of each palm.
    """
    image = np.pad(_draw_body(), ((HEADROOM_PIXELS, 0), (0, 0), (0, 0)), "edge")
    shift = 1j * HEADROOM_PIXELS / PIXELS_PER_SHOULDER_WIDTH
    parts: list[tuple[float, Callable[[], None]]] = []
    for shoulder, elbow, hand, depth in zip(_SHOULDERS, elbows + shift, hands + shift, depths, strict=True):
        _draw_upper_arm(image, shoulder + shift, elbow)
        parts.append((depth.min() - 0.01, partial(_draw_forearm, image, elbow, hand[0])))
        parts.append((depth[_PALM_OUTLINE].mean(), partial(_draw_palm, image, hand)))
        for base_joint, thickness_factor in _FINGERS:
            for joint in range(base_joint, base_joint + 3):
                radius = _FINGER_RADIUS * thickness_factor * (0.92 - 0.06 * (joint - base_joint))
                bone = slice(joint, joint + 2)
                parts.append((depth[bone].mean(), partial(_draw_limb, image, hand[bone], radius, SKIN)))
    for _, draw_part in sorted(parts, key=lambda part: part[0]):
        draw_part()
    return image


def _draw_upper_arm(image: Array, shoulder: complex, elbow: complex) -> None:
    _draw_limb(image, [shoulder, elbow], 0.125, SLEEVE)


def _draw_forearm(image: Array, elbow: complex, wrist: complex) -> None:
    _draw_limb(image, [elbow, wrist], 0.062, SKIN)
    _draw_limb(image, [elbow, elbow + 0.6 * (wrist - elbow)], 0.095, SLEEVE)


def _compute_elbow_position(shoulder: complex, wrist: complex) -> complex:
    """Keep the elbow at rest, as for a foreshortened forearm, unless the wrist is out of its reach."""
    rest_elbow = shoulder + UPPER_ARM_LENGTH * np.exp(1j * (np.pi / 2 - 0.5 * shoulder.real))
    forearm = wrist - rest_elbow
    return complex(rest_elbow + forearm * max(0, 1 - FOREARM_LENGTH / max(abs(forearm), 1e-6)))


def _draw_palm(image: Array, hand: Array) -> None:
    palm = cv2.convexHull(_to_fixed_point(hand[_PALM_OUTLINE]))
    for radius, brightness in ((0.04, 0.62), (0.033, 0.85), (0.02, 0.96)):
        cv2.polylines(
            image,
            [palm],
            True,
            _scale_brightness(SKIN, brightness),
            round(2 * radius * PIXELS_PER_SHOULDER_WIDTH),
            cv2.LINE_AA,
            _FRACTIONAL_BITS,
        )
    cv2.fillConvexPoly(image, palm, _scale_brightness(SKIN, 0.98), cv2.LINE_AA, _FRACTIONAL_BITS)


def _draw_fingers(image: Array, hand: Array) -> None:
    for base_joint, thickness_factor in _FINGERS:
        joints = hand[base_joint : base_joint + 4]
        radius = _FINGER_RADIUS * thickness_factor
        root = joints[0] + 0.35 * (joints[1] - joints[0])
        _draw_limb(image, [root, joints[1]], radius, SKIN)
        _draw_limb(image, [joints[0], root], radius * 0.85, SKIN, outlined=False)
        for start in (1, 2):
            _draw_limb(image, joints[start : start + 2], radius * (1 - 0.06 * start), SKIN)
            _draw_limb(
                image,
                joints[start - 1 : start + 1] * [0.3, 1] + [0.7 * joints[start], 0],
                radius * 0.7,
                SKIN,
                outlined=False,
            )


def _draw_limb(
    image: Array, joints: Sequence[complex] | Array, radius: float, color: Color, *, outlined: bool = True
) -> None:
    """Draw a rounded polyline through `joints`, shaded brighter toward its axis."""
    shades = ((1, 0.55), (0.82, 0.84), (0.55, 0.97), (0.25, 1.05)) if outlined else ((0.9, 0.92), (0.55, 1.0))
    for scale, brightness in shades:
        thickness = max(round(2 * radius * scale * PIXELS_PER_SHOULDER_WIDTH), 1)
        cv2.polylines(
            image,
            [_to_fixed_point(joints)],
            False,
            _scale_brightness(color, brightness),
            thickness,
            cv2.LINE_AA,
            _FRACTIONAL_BITS,
        )


@cache
def _draw_body() -> Array:
    background = np.linspace((205, 212, 218), (168, 176, 184), FRAME_SIZE[1])
    image = np.repeat(background[:, None], FRAME_SIZE[0], axis=1).astype(np.uint8)
    _draw_limb(image, [-0.3j, 0.05j], 0.14, _scale_brightness(FACE, 0.85))
    half_torso = np.array([0.15 - 0.1j, 0.47 + 0.0j, 0.52 + 0.3j, 0.43 + 0.8j, 0.45 + 1.6j])
    cv2.fillPoly(
        image,
        [_to_fixed_point([0.04j, *half_torso, *-half_torso[::-1].conj()])],
        SHIRT,
        cv2.LINE_AA,
        _FRACTIONAL_BITS,
    )
    _draw_ellipse(image, -0.63j, 0.265, 0.3, HAIR)
    for side in (-1, 1):
        _draw_ellipse(image, side * 0.235 - 0.52j, 0.035, 0.065, _scale_brightness(FACE, 0.88))
    for scale, brightness in ((1, 0.82), (0.94, 0.93), (0.8, 1.0), (0.55, 1.04)):
        _draw_ellipse(image, -0.52j, 0.225 * scale, 0.3 * scale, _scale_brightness(FACE, brightness))
    _draw_ellipse(image, -0.8j, 0.2, 0.085, HAIR)
    for side in (-1, 1):
        eye = side * 0.095 - 0.57j
        _draw_ellipse(image, eye, 0.046, 0.022, (238, 234, 230))
        _draw_ellipse(image, eye, 0.02, 0.021, HAIR)
        _draw_limb(image, [eye - side * 0.045 - 0.055j, eye + side * 0.055 - 0.06j], 0.01, HAIR)
    _draw_limb(image, [-0.54j, -0.46j], 0.016, _scale_brightness(FACE, 1.05), outlined=False)
    _draw_ellipse(image, -0.44j, 0.04, 0.014, _scale_brightness(FACE, 0.7))
    _draw_ellipse(image, -0.355j, 0.072, 0.02, (168, 92, 88))
    return image


def _draw_ellipse(image: Array, center: complex, radius_x: float, radius_y: float, color: Color) -> None:
    outline = np.exp(2j * np.pi * np.arange(48) / 48)
    cv2.fillConvexPoly(
        image,
        _to_fixed_point(center + radius_x * outline.real + 1j * radius_y * outline.imag),
        color,
        cv2.LINE_AA,
        _FRACTIONAL_BITS,
    )


def _to_fixed_point(landmarks: Sequence[complex] | Array) -> Array:
    pixels = (np.asarray(landmarks) * PIXELS_PER_SHOULDER_WIDTH + NECK_PIXEL) * (1 << _FRACTIONAL_BITS)
    return np.stack([pixels.real, pixels.imag], axis=1).round().astype(np.int32)


def _scale_brightness(color: Color, brightness: float) -> Color:
    red, green, blue = (min(round(channel * brightness), 255) for channel in color)
    return red, green, blue
