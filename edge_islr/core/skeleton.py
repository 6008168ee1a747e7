"""The row layout of a (543, 2) landmark array. Left and right are the signer's own."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray  # An array may have any dtype. Docstrings give its shape and unit.

LANDMARK_COUNT = 543
FACE = slice(0, 468)
LEFT_HAND = slice(468, 489)
POSE = slice(489, 522)
RIGHT_HAND = slice(522, 543)
HANDS = (LEFT_HAND, RIGHT_HAND)
HAND_ROWS = np.array([np.r_[LEFT_HAND], np.r_[RIGHT_HAND]])

SHOULDERS = [POSE.start + 11, POSE.start + 12]
ELBOWS = [POSE.start + 13, POSE.start + 14]
WRISTS = [POSE.start + 15, POSE.start + 16]

# Indices within one hand's 21 landmarks.
KNUCKLE = 9  # The middle finger's MCP joint.
PALM = [0, 5, 9, 13, 17]

_SIDES = ("left", "right")
HAND_NAMES = [
    "wrist",
    *(f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")),
    *(
        f"{finger}_{joint}"
        for finger in ("index_finger", "middle_finger", "ring_finger", "pinky")
        for joint in ("mcp", "pip", "dip", "tip")
    ),
]
POSE_NAMES = [
    "nose",
    *(f"{side}_eye{part}" for side in _SIDES for part in ("_inner", "", "_outer")),
    *("left_ear", "right_ear", "mouth_left", "mouth_right"),
    *(
        f"{side}_{part}"
        for part in (
            "shoulder",
            "elbow",
            "wrist",
            "pinky",
            "index",
            "thumb",
            "hip",
            "knee",
            "ankle",
            "heel",
            "foot_index",
        )
        for side in _SIDES
    ),
]
BODY_PARTS = {
    "face": (FACE, []),
    "left_hand": (LEFT_HAND, HAND_NAMES),
    "pose": (POSE, POSE_NAMES),
    "right_hand": (RIGHT_HAND, HAND_NAMES),
}
ROW_BY_NAME = {
    (part, name): rows.start + index
    for part, (rows, names) in BODY_PARTS.items()
    for index, name in [*enumerate(names), *((index, str(index)) for index in range(rows.stop - rows.start))]
}
"""Each landmark's row, by its body part and MediaPipe's lower-case name or index within that part."""

_POSE_MIRROR = [0, 4, 5, 6, 1, 2, 3, *(index + (1 if index % 2 else -1) for index in range(7, 33))]
MIRROR_ROWS = np.r_[
    np.loadtxt(Path(__file__).with_name("face_mirror.txt"), dtype=int).ravel(),
    RIGHT_HAND,
    POSE.start + np.array(_POSE_MIRROR),
    LEFT_HAND,
]
"""For each row, the row of the same landmark on the other side of the body."""


def create_empty_landmarks() -> Array:
    return np.full((LANDMARK_COUNT, 2), np.nan, np.float32)


def serialize_landmarks(xy: Array) -> dict[str, list[list[float] | None] | None]:
    """Return one frame's landmarks by body part, as published. A missing landmark or part is None."""
    return {part: _serialize_part(xy[rows]) for part, (rows, _) in BODY_PARTS.items()}


def _serialize_part(xy: Array) -> list[list[float] | None] | None:
    if np.isnan(xy[:, 0]).all():
        return None
    return [None if math.isnan(landmark[0]) else landmark for landmark in xy.astype(float).round(5).tolist()]
