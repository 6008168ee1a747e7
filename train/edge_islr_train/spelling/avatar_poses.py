"""Writes the avatar's fingerspelling poses: `python -m edge_islr_train.spelling.avatar_poses`."""

import json

import numpy as np

from edge_islr.avatar.spelling import POSES_PATH
from edge_islr.utils.files import write_atomically
from edge_islr_train.spelling.libras import FORMS
from edge_islr_train.spelling.synthesis import pose_form

HAND_SCALE = 1.1  # The avatar's strokes are thick, so a slightly larger hand keeps the fingers apart.


def serialize_poses() -> str:
    """Return the first form of each character as a JSON object, with one character a line."""
    lines = []
    for character, forms in FORMS.items():
        keyframes = HAND_SCALE * pose_form(forms[0])
        if np.allclose(keyframes, keyframes[0]):
            keyframes = keyframes[:1]
        coordinates = np.stack([keyframes.real, keyframes.imag], -1).round(3) + 0.0  # Avoids -0.0.
        lines.append(f'"{character}":{json.dumps(coordinates.tolist(), separators=(",", ":"))}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    write_atomically(POSES_PATH, serialize_poses().encode())
