"""The handshape model's input. A landmark is x + iy in any unit, since the features are scale-invariant."""

import numpy as np

from edge_islr.core.skeleton import PALM, Array
from edge_islr.features.hand_rows import PARENT_JOINTS

STEP_S = 0.05  # Every stream is resampled to this period, so the frame rate does not change the input.
WINDOW_OFFSETS = np.array([0, 2, 1, -1, -2, -4, -6, -8, -11])
"""The steps of a window, relative to the classified step, which is first."""
LOOKAHEAD_STEPS = int(WINDOW_OFFSETS.max())

_LANDMARK_PAIRS = np.triu_indices(21, 1)
_MOTION_LANDMARKS = [0, 8, 20]  # The wrist, and the fingertips that draw the moving letters.
_FINGERTIPS = [4, 8, 12, 16, 20]
_OUTLINE_LANDMARKS = [0, 5, 17, *_FINGERTIPS]
_EARLIER_SHAPE_STEPS = np.isin(WINDOW_OFFSETS, [-4, -8, -11])  # They show how a moving letter began.
_SHORT_BONE_LENGTH = 0.1  # In hand radii. A shorter bone points at the camera, so its direction is damped.
_MOTION_GAIN = 4.0


def compute_features(windows: Array) -> Array:
    """Return (N, features) float32 from (N, len(WINDOW_OFFSETS), 21) complex landmarks."""
    windows = windows.astype(np.complex64)
    centered = windows - windows.mean(2, keepdims=True)
    radii = np.sqrt((centered.real**2 + centered.imag**2).mean(2, keepdims=True)) + 1e-6
    shapes = centered / radii
    shape = shapes[:, 0]
    bones = (shape - shape[:, PARENT_JOINTS])[:, 1:]
    displacements = (windows[:, 1:] - windows[:, :1]) / radii[:, :1]
    palm_displacements = displacements[..., PALM].mean(2, keepdims=True)
    travel = np.concatenate([displacements[..., _MOTION_LANDMARKS], palm_displacements], 2)
    shape_changes = np.abs(shapes[:, 1:] - shapes[:, :1])
    motion = [
        travel.real,
        travel.imag,
        np.abs(palm_displacements),
        shape_changes[..., _FINGERTIPS],
        shape_changes.mean(2, keepdims=True),
        np.log(radii[:, 1:] / radii[:, :1]),
    ]
    directions = bones / (np.abs(bones) + _SHORT_BONE_LENGTH)
    earlier_shapes = shapes[:, _EARLIER_SHAPE_STEPS][..., _OUTLINE_LANDMARKS].reshape(len(windows), -1)
    columns = [
        earlier_shapes.real,
        earlier_shapes.imag,
        shape.real,
        shape.imag,
        directions.real,
        directions.imag,
        np.log(np.abs(shape[:, _LANDMARK_PAIRS[0]] - shape[:, _LANDMARK_PAIRS[1]]) + _SHORT_BONE_LENGTH),
        np.arcsinh(_MOTION_GAIN * np.concatenate(motion, 2)).reshape(len(windows), -1),
    ]
    return np.concatenate(columns, 1, dtype=np.float32)


def gather_windows(steps: Array, indices: Array) -> Array:
    """Return the windows at `indices` of (T, 21) `steps`, padded with the first and the last step."""
    return steps[(indices[:, None] + WINDOW_OFFSETS).clip(0, len(steps) - 1)]
