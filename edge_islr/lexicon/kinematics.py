"""Poses a humanoid skeleton from an animation: forward kinematics, and then the hands' contacts.

Positions are in metres. +x is the signer's left, +y is up and +z is forward. An animation has no bone
lengths, so the skeleton has the proportions that the tracker reports for people.
"""

from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.body import build_rotation_matrix
from edge_islr.lexicon.animation import Animation

SIDES = ("left", "right")


@dataclass(frozen=True)
class BodyProportions:
    """The trunk is that of the CC0 avatar of lucas-arantes/autolibras-tradutor."""

    shoulder_width: float = 0.367
    upper_arm_length: float = 0.28
    forearm_length: float = 0.25
    palm_length: float = 0.097  # from the wrist to the middle knuckle
    finger_length_ratio: float = 0.92  # to the lengths of _FINGERS
    finger_flexion_radians: float = 0.12  # added to each joint, since people never extend a finger fully
    head_height: float = 0.1  # from the neck bone to the head bone
    eye_distance: float = 0.058


BODY = BodyProportions()


@dataclass(frozen=True)
class BodyPose:
    """T frames of 3D joints. An axis of length 2 is the left side and the right side."""

    times_s: Array
    hands: Array
    """(T, 2, 21, 3)"""
    elbows: Array
    """(T, 2, 3)"""
    shoulders: Array
    """(T, 2, 3)"""
    face: Array
    """(T, 3, 3) the nose, and the left and right corners of the mouth."""


@dataclass(frozen=True)
class _Frame:
    """A bone's coordinate frame at each time."""

    origin: Array
    """(T, 3)"""
    rotation: Array
    """(T, 3, 3)"""

    def transform_point(self, offset: Array | tuple[float, float, float]) -> Array:
        """Convert a (3,) or (T, 3) local `offset` to (T, 3) world coordinates."""
        return self.origin + (self.rotation @ np.asarray(offset)[..., None])[..., 0]


# In the T-pose, in palm lengths: each finger's base from the left wrist, the direction of its bones, and
# their lengths. They are the medians of MediaPipe's 3D landmarks over 7,631 hands, rounded.
_FINGER_BONES = ("Proximal", "Intermediate", "Distal")
_FINGERS = {
    "Thumb": ((0.24, -0.19, 0.25), (0.707, 0, 0.707), (0.42, 0.35, 0.3)),
    "Index": ((1.01, -0.03, 0.24), (1, 0, 0), (0.43, 0.29, 0.24)),
    "Middle": ((1, 0, 0), (1, 0, 0), (0.46, 0.33, 0.25)),
    "Ring": ((0.92, 0, -0.22), (1, 0, 0), (0.41, 0.32, 0.24)),
    "Little": ((0.78, -0.03, -0.42), (1, 0, 0), (0.33, 0.24, 0.19)),
}
_THUMB_BONES = ("Metacarpal", "Proximal", "Distal")
_EYE_CENTER = np.array([0, 0.04, 0.078])  # from the head bone
_FACE_OFFSETS = np.array([[0, -0.035, 0.035], [0.026, -0.075, 0.01], [-0.026, -0.075, 0.01]])  # from the eyes
_CONTACT_JOINTS = {
    "wrist": [0],
    "palm": [0, KNUCKLE],
    "thumbTip": [4],
    "indexTip": [8],
    "middleTip": [12],
}


def compute_body_pose(animation: Animation, times_s: Array, body: BodyProportions = BODY) -> BodyPose:
    rotations = _compute_rotation_matrices(animation, times_s)

    def attach_bone(parent: _Frame, name: str, offset: Array | tuple[float, float, float]) -> _Frame:
        rotation = parent.rotation @ rotations[name] if name in rotations else parent.rotation
        return _Frame(parent.transform_point(offset), rotation)

    root = _Frame(np.zeros((len(times_s), 3)), np.tile(np.eye(3), (len(times_s), 1, 1)))
    spine = attach_bone(attach_bone(root, "hips", (0, 0, 0)), "spine", (0, 0.006, 0.076))
    chest = attach_bone(attach_bone(spine, "chest", (0, 0.149, -0.023)), "upperChest", (0, 0.211, -0.018))
    neck = attach_bone(chest, "neck", (0, 0.19, 0.04))
    head = attach_bone(neck, "head", (0, body.head_height, 0.036))
    arms = []
    for side, direction in zip(SIDES, (1, -1), strict=True):
        mirror = np.array([direction, 1, 1])
        clavicle = attach_bone(chest, f"{side}Shoulder", mirror * (0.023, 0.116, 0.056))
        shoulder_offset = mirror * (body.shoulder_width / 2 - 0.023, -0.025, -0.005)
        upper_arm = attach_bone(clavicle, f"{side}UpperArm", shoulder_offset)
        forearm = attach_bone(upper_arm, f"{side}LowerArm", mirror * (body.upper_arm_length, 0, 0))
        hand = attach_bone(forearm, f"{side}Hand", mirror * (body.forearm_length, 0, 0))
        joints = [upper_arm.origin, forearm.origin, hand.origin]
        scale = mirror * body.palm_length
        flexion = np.eye(3)
        flexion[:2, :2] = build_rotation_matrix(direction * body.finger_flexion_radians)
        for finger, (base, axis, lengths) in _FINGERS.items():
            bone = hand
            offset = scale * base
            for name, length in zip(
                _THUMB_BONES if finger == "Thumb" else _FINGER_BONES, lengths, strict=True
            ):
                bone = attach_bone(bone, f"{side}{finger}{name}", offset)
                if finger != "Thumb":
                    bone = _Frame(bone.origin, bone.rotation @ flexion)
                joints.append(bone.origin)
                offset = scale * axis * length * body.finger_length_ratio
            joints.append(bone.transform_point(offset))
        arms.append(joints)
    shoulders, elbows, hands = np.split(np.array(arms).transpose(2, 0, 1, 3), [1, 2], axis=2)
    eyes = _Frame(head.transform_point(_EYE_CENTER), head.rotation)
    hand_length = body.palm_length * (1 + body.finger_length_ratio * sum(_FINGERS["Middle"][2]))
    anchors = {
        "face": _Frame(eyes.origin, head.rotation * body.eye_distance),
        "chest": _Frame(neck.origin, chest.rotation * body.shoulder_width),
        "hand": _Frame(root.origin, chest.rotation * hand_length),
    }
    shifts = _solve_contacts(animation, times_s, hands, anchors)
    return BodyPose(
        times_s,
        hands + shifts[:, :, None],
        elbows[:, :, 0] + shifts / 2,
        shoulders[:, :, 0],
        np.stack([*map(eyes.transform_point, _FACE_OFFSETS)], axis=1),
    )


def _compute_rotation_matrices(animation: Animation, times_s: Array) -> dict[str, Array]:
    """Return each animated bone's (T, 3, 3) local rotations."""
    channels = {name: channel for (name, path), channel in animation.items() if path == "rotation"}
    quaternions = np.array([channel.interpolate_values(times_s) for channel in channels.values()])
    quaternions = quaternions.reshape(len(channels), len(times_s), 4)
    x, y, z, w = np.moveaxis(quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True), -1, 0)
    zero = np.zeros_like(x)
    cross = np.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=-1).reshape(*x.shape, 3, 3)
    return dict(zip(channels, np.eye(3) + 2 * (w[..., None, None] * cross + cross @ cross), strict=True))


def _solve_contacts(animation: Animation, times_s: Array, hands: Array, anchors: dict[str, _Frame]) -> Array:
    """Return the (T, 2, 3) translations of the hands that satisfy the contacts, by least squares.

    Rotations alone put a hand in another position on a body with other proportions. A contact says where a
    point of the hand belongs, relative to the face, the chest or a point of the other hand.
    """
    normal_matrix = np.zeros((len(times_s), 2, 2))
    moments = np.zeros((len(times_s), 2, 3))
    total_weights = np.zeros((len(times_s), 2))
    for (name, path), channel in animation.items():
        match name.split("_"):
            case ["contact", side_name, anchor, point, *others] if (
                path == "translation"
                and (name, "scale") in animation
                and side_name in SIDES
                and anchor in anchors
                and len(others) == (anchor == "hand")
                and {point, *others} <= _CONTACT_JOINTS.keys()
            ):
                side = SIDES.index(side_name)
                weights = animation[name, "scale"].interpolate_values(times_s)[:, 0].clip(0, 1)
                residuals = anchors[anchor].transform_point(channel.interpolate_values(times_s))
                residuals -= hands[:, side, _CONTACT_JOINTS[point]].mean(1)
                coefficients = np.eye(2)[side]
                if others:
                    residuals += hands[:, 1 - side, _CONTACT_JOINTS[others[0]]].mean(1)
                    coefficients[1 - side] = -1
                normal_matrix += weights[:, None, None] * np.outer(coefficients, coefficients)
                moments += weights[:, None, None] * coefficients[:, None] * residuals[:, None]
                total_weights[:, side] += weights
    # The weight that no contact takes keeps a hand in its position. The floor makes the system solvable.
    normal_matrix += (1 - total_weights).clip(0.02)[..., None] * np.eye(2)
    return np.linalg.solve(normal_matrix, moments)
