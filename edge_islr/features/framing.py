"""Checks of the signer's position, scale and rotation in the image."""

import logging
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.config import CameraConfig
from edge_islr.core.skeleton import HAND_ROWS, POSE, WRISTS, Array
from edge_islr.features.body import (
    ALWAYS_RAISED_OFFSET,
    KNUCKLES,
    RAISED_MAX_OFFSET,
    BodyFrame,
    estimate_body_rotation,
    estimate_clip_rotation,
    fit_body_frame,
    has_hands,
    is_facing_camera,
)

Framing = Literal["good", "too_far", "too_near", "hands_cut_off", "hands_lost", "sideways", "upside_down"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FramingParameters:
    min_shoulder_pixels: float = 50  # With narrower shoulders, a finger is under three pixels wide.
    max_shoulder_fraction: float = 0.7  # The maximum shoulder width, as a fraction of the image width.
    min_top_margin: float = 0.15  # From the top edge to the nose, in shoulder widths.
    min_bottom_margin: float = 0.25  # From the neck to the bottom edge, in shoulder widths.
    sample_count: int = 12  # The number of frames of a clip that are checked.
    max_bad_frame_fraction: float = 0.3  # A clip fails a check if a larger fraction of its frames does.
    # A stream's framing is reported once it has lasted this long.
    bad_debounce_s: float = 0.1
    good_debounce_s: float = 0.5
    min_lost_hand_s: float = 0.5  # An arm that is raised without a hand for less is only motion-blurred.
    min_wrist_displacement: float = 0.25  # In shoulder widths. An arm that moves less is not signing.
    lost_hand_hold_s: float = 2.0  # `hands_lost` outlasts the movement by this, so that a hint can be read.


FRAMING = FramingParameters()


def classify_framing(xy: Array, size: tuple[int, int], body: BodyFrame) -> Framing:
    """Classify the framing of one frame's (543, 2) landmarks."""
    scale_x, scale_y = body.scale
    if rotation := estimate_body_rotation(xy, size):
        return "upside_down" if rotation == 180 else "sideways"
    if size[0] / scale_x < FRAMING.min_shoulder_pixels:
        return "too_far"
    if 1 / scale_x > FRAMING.max_shoulder_fraction or xy[POSE.start, 1] * scale_y < FRAMING.min_top_margin:
        return "too_near"
    if (1 - body.origin[1]) * scale_y < FRAMING.min_bottom_margin:
        return "hands_cut_off"
    for hand, knuckle, wrist in zip(HAND_ROWS, KNUCKLES, WRISTS, strict=True):
        is_hand_raised = body.compute_vertical_offset(xy[knuckle]) < RAISED_MAX_OFFSET
        if is_hand_raised or body.compute_vertical_offset(xy[wrist]) < ALWAYS_RAISED_OFFSET:
            landmarks = xy[hand] if is_hand_raised else xy[[wrist]]
            # Hands normally enter and leave by the bottom edge, so only the other three are checked.
            if landmarks.min() < 0 or landmarks[:, 0].max() > 1:
                return "hands_cut_off"
    return "good"


class LostHandDetector:
    """Detects arms that sign while no hand is tracked. They start no segment, and so give no event."""

    def __init__(self) -> None:
        self._lost_t = self._detection_t = -math.inf
        self._reference_wrists: Array | None = None
        """The wrists at their last movement. None unless an arm is raised with no hand."""

    def update_arms(self, t: float, xy: Array, body: BodyFrame) -> bool:
        """Process one frame's (543, 2) landmarks, and return whether the framing is `hands_lost`."""
        wrists = body.to_body_coordinates(xy[WRISTS])
        is_raised = wrists[:, 1] < ALWAYS_RAISED_OFFSET
        if not is_raised.any():
            self._reference_wrists = None
        elif not np.isnan(xy[KNUCKLES, 0][is_raised]).all():
            self._reference_wrists = None
            self._detection_t = -math.inf
        elif self._reference_wrists is None:
            self._reference_wrists = wrists
            self._lost_t = t
        elif np.hypot(*(wrists - self._reference_wrists)[is_raised].T).max() > FRAMING.min_wrist_displacement:
            self._reference_wrists = wrists
            if t - self._lost_t >= FRAMING.min_lost_hand_s:
                self._detection_t = t
        return t - self._detection_t < FRAMING.lost_hand_hold_s


def is_badly_framed(clip: Clip) -> bool:
    body = fit_body_frame(clip.xy, clip.size)
    if body is None or not is_facing_camera(clip):
        return True
    sampled_frames = clip.xy[:: len(clip.t) // FRAMING.sample_count + 1]
    bad_fraction = np.mean([classify_framing(xy, clip.size, body) != "good" for xy in sampled_frames])
    return bool(bad_fraction > FRAMING.max_bad_frame_fraction)


def has_lost_hands(clip: Clip) -> bool:
    """Whether no hand is tracked, or over `max_bad_frame_fraction` of the raised wrists have no hand."""
    body = fit_body_frame(clip.xy, clip.size)
    if body is None or not has_hands(clip):
        return True
    is_raised = body.compute_vertical_offset(clip.xy[:, WRISTS]) < ALWAYS_RAISED_OFFSET
    is_lost = is_raised & np.isnan(clip.xy[:, KNUCKLES, 0])
    return bool(is_lost.sum() > FRAMING.max_bad_frame_fraction * is_raised.sum())


def format_rotation_hint(rotation: int, camera: CameraConfig) -> str:
    """Return the config change that corrects a body rotated by `rotation` degrees under `camera`."""
    # The tracker's input has its mirroring undone, which inverts the direction of rotation.
    corrected = (camera.rotate + (rotation if camera.mirrored else -rotation)) % 360
    orientation = "is upside down" if rotation == 180 else "lies sideways"
    return f"The body {orientation}, so no sign is read. Set `camera.rotate: {corrected}` in the config."


def warn_if_rotated(clip: Clip, name: object, camera: CameraConfig) -> None:
    if rotation := estimate_clip_rotation(clip):
        log.warning("%s: %s", name, format_rotation_hint(rotation, camera))
