"""Projects an entry's animation to the landmarks that a tracker would report for a person."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_islr.avatar.trajectories import MAX_STROKE_S
from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.body import RAISED_MAX_OFFSET
from edge_islr.features.settings import LandmarkSequence
from edge_islr.lexicon.animation import Animation
from edge_islr.lexicon.kinematics import BodyPose, compute_body_pose
from edge_islr.lexicon.manifest import Entry
from edge_islr.utils.errors import BadInput


@dataclass(frozen=True)
class ProjectionParameters:
    # Each camera angle gives one exemplar. People orient a hand differently, which looks like another angle.
    yaws_degrees: tuple[float, ...] = (0, 30, -30)
    camera_distance: float = 1.8  # in metres
    frame_interval_s: float = 0.05
    stroke_margin_s: float = 0.25  # of the preparation and the retraction
    smoothing_kernel: tuple[float, ...] = (0.25, 0.5, 0.25)  # over frames; keyframes are sharper than people


PROJECTION = ProjectionParameters()

# The columns of a projected pose, which are those of the encoder's sequences.
_SHOULDER_COLUMNS = (47, 48)
_ELBOW_COLUMNS = slice(49, 51)


def project_pose(pose: BodyPose, yaw_degrees: float) -> Array:
    """Return (T, COLUMN_COUNT, 3) shoulder widths from the neck: across, down and toward the camera.

    A positive yaw moves the camera toward the signer's left.
    """
    parts = [pose.hands.reshape(-1, 42, 3), pose.hands[:, :, 0], pose.face, pose.shoulders, pose.elbows]
    cos, sin = np.cos(np.radians(yaw_degrees)), np.sin(np.radians(yaw_degrees))
    camera_axes = np.array([[cos, 0, -sin], [0, -1, 0], [sin, 0, cos]])
    joints = (np.concatenate(parts, axis=1) - np.median(pose.shoulders.mean(1), axis=0)) @ camera_axes.T
    joints[..., :2] /= (1 - joints[..., 2:] / PROJECTION.camera_distance).clip(0.2)
    left, right = (joints[:, column, :2] for column in _SHOULDER_COLUMNS)
    return joints / max(np.median(np.linalg.norm(left - right, axis=1)), 0.1)


def project_stroke(entry: Entry, animation: Animation) -> list[LandmarkSequence]:
    """Return a sequence for the encoder from each camera angle, the frontal one first."""
    if (stroke_s := entry.stroke_end_s - entry.stroke_start_s) > MAX_STROKE_S:
        raise BadInput(
            f"{entry.gloss} lasts {stroke_s:.0f} s, and a sign may last {MAX_STROKE_S:.0f} s. "
            "Teach the words of the phrase separately."
        )
    kernel = PROJECTION.smoothing_kernel
    margin_s = PROJECTION.stroke_margin_s + PROJECTION.frame_interval_s * (len(kernel) // 2)
    times_s = np.arange(
        entry.stroke_start_s - margin_s, entry.stroke_end_s + margin_s + 1e-6, PROJECTION.frame_interval_s
    )
    pose = compute_body_pose(animation, times_s)
    sequences = []
    for yaw_degrees in PROJECTION.yaws_degrees:
        windows = np.lib.stride_tricks.sliding_window_view(project_pose(pose, yaw_degrees), len(kernel), 0)
        landmarks = (windows[:, :, :2] @ kernel).astype(np.float32)
        sequences.append(LandmarkSequence(landmarks, PROJECTION.frame_interval_s * np.arange(len(landmarks))))
    if sequences[0].landmarks[:, [KNUCKLE, 21 + KNUCKLE], 1].min() > RAISED_MAX_OFFSET:
        raise BadInput(f"{entry.gloss} raises no hand, so it cannot be recognised. Choose another entry.")
    return sequences


def draw_entry_frames(
    entry: Entry, animation: Animation, fps: float, yaw_degrees: float = 0
) -> Iterator[Array]:
    """Yield RGB images of the avatar performing the whole entry, from rest to rest."""
    from edge_islr.avatar.figure import draw_posed_avatar  # Teaching does not need OpenCV.

    pose = compute_body_pose(animation, np.arange(0, entry.duration_s, 1 / fps))
    for joints in project_pose(pose, yaw_degrees):
        points = joints[:, :2] @ [1, 1j]
        yield draw_posed_avatar(
            points[:42].reshape(2, 21), joints[:42, 2].reshape(2, 21), points[_ELBOW_COLUMNS]
        )
