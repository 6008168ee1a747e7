"""The default features, invariant to the signer's position, scale and handedness.

Landmarks are in shoulder widths from the neck. The rest before and after the sign is trimmed, and the
remainder is resampled by time, so the features are also invariant to the frame rate and the aspect ratio.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, LANDMARK_COUNT, MIRROR_ROWS, POSE, WRISTS, Array
from edge_islr.features.body import find_raised_span, fit_body_frame
from edge_islr.features.hand_rows import (
    HAND,
    assign_sides,
    compute_hand_rows,
    compute_height_above_rest,
    fill_nan_with_zero,
)
from edge_islr.features.idle_hand import remove_idle_hand
from edge_islr.features.impute import impute_landmarks, interpolate_pchip
from edge_islr.features.resampling import resample_uniform
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.features.skeleton_image import build_skeleton_image


@dataclass(frozen=True)
class EdgeParameters:
    """Stored models depend on every value."""

    margin_s: float = 0.15  # The context kept before and after the frames with a raised hand.
    face_offset_gain: float = 4.0  # Gain of the hand-to-face offsets, before tanh.
    # A hand whose vertical speed exceeds this, in shoulder widths a second, is in a transition.
    transition_speed: float = 1.0
    min_stroke_fraction: float = 0.25  # A stroke shorter than this fraction of the sequence is discarded.


EDGE = EdgeParameters()
MARGIN_S = EDGE.margin_s

FACE_POINTS = [POSE.start, POSE.start + 10]  # The pose's nose and right mouth corner.
CONTACT_POINTS = [4, 8, 12, KNUCKLE]

# A sequence's columns are the two hands, the pose's two wrists, and then the rest of the subset.
HAND_COLUMNS = (slice(0, 21), slice(21, 42))
WRIST_COLUMNS = (42, 43)


@dataclass(frozen=True)
class ColumnLayout:
    rows: Array
    """The landmark row of each column of a LandmarkSequence."""
    mirror: Array
    """For each column, the column of the same landmark on the other side of the body."""
    body: list[int]
    """The columns of the subset's non-hand landmarks."""
    hands: list[list[int]]
    """For each side, the indices of the hand joints in the subset."""
    face: list[int]
    """The columns of the FACE_POINTS in the subset."""
    contact: list[int]
    """The columns of the right hand's CONTACT_POINTS in the subset."""


@cache
def get_column_layout(subset: tuple[int, ...]) -> ColumnLayout:
    # The mid-shoulder landmark is omitted, since it is the origin.
    selected_rows = [row for row in subset if row < LANDMARK_COUNT]
    # A subset may be asymmetric, so mirror rows are included until handedness has been canonicalised.
    rows = list(dict.fromkeys([*HAND_ROWS.ravel(), *WRISTS, *selected_rows, *MIRROR_ROWS[selected_rows]]))
    column_by_row = {row: column for column, row in enumerate(rows)}
    return ColumnLayout(
        rows=np.array(rows),
        mirror=np.array([column_by_row[MIRROR_ROWS[row]] for row in rows]),
        body=[column_by_row[row] for row in selected_rows if row not in HAND_ROWS],
        hands=[[joint for joint, row in enumerate(hand) if row in selected_rows] for hand in HAND_ROWS],
        face=[column_by_row[row] for row in FACE_POINTS if row in selected_rows],
        contact=[column_by_row[row] for row in HAND_ROWS[1, CONTACT_POINTS] if row in selected_rows],
    )


def normalize_landmarks(clip: Clip, settings: FeatureSettings) -> LandmarkSequence:
    """Return the clip's landmarks as (T, columns, 2) shoulder widths from the neck, NaN where missing."""
    rows = get_column_layout(settings.rows).rows
    body = fit_body_frame(clip.xy, clip.size)
    if body is None:
        return LandmarkSequence(np.full((1, len(rows), 2), np.nan, np.float32), clip.t[:1])
    landmarks = body.to_body_coordinates(clip.xy[:, rows])
    if settings.is_armless:
        landmarks[:, :42] = assign_sides(landmarks[:, :42].reshape(-1, 2, 21, 2)).reshape(-1, 42, 2)
        landmarks[:, WRIST_COLUMNS] = np.nan
    if settings.impute:
        landmarks = impute_landmarks(landmarks, clip.t, interpolate_pchip)
    return LandmarkSequence(landmarks.astype(np.float32), clip.t)


def prepare_sequence(clip: Clip, settings: FeatureSettings) -> LandmarkSequence:
    """Normalise the clip's landmarks, and trim them to the span with a raised hand."""
    clip = remove_idle_hand(clip)
    sequence = normalize_landmarks(clip, settings)
    span = find_raised_span(clip)
    return sequence.slice_time(span[0] - EDGE.margin_s, span[1] + EDGE.margin_s) if span else sequence


def convert_to_clip(sequence: LandmarkSequence, settings: FeatureSettings) -> Clip:
    """Map a normalised sequence to the coordinates of a square image that is four shoulder widths wide."""
    xy = np.full((len(sequence.timestamps), LANDMARK_COUNT, 2), np.nan, np.float32)
    xy[:, get_column_layout(settings.rows).rows] = sequence.landmarks / 4 + 0.5
    return Clip(xy, sequence.timestamps, (1000, 1000))


def mirror_landmarks(landmarks: Array, settings: FeatureSettings) -> Array:
    return landmarks[:, get_column_layout(settings.rows).mirror] * np.array([-1, 1], np.float32)


def canonicalize_handedness(landmarks: Array, settings: FeatureSettings) -> Array:
    """Mirror `landmarks` if the dominant hand, which has the greater summed height, is the left one."""
    left, right = (compute_height_above_rest(landmarks[:, hand]).sum() for hand in HAND_COLUMNS)
    return mirror_landmarks(landmarks, settings) if left > right else landmarks


def downsample_frames(sequence: LandmarkSequence, settings: FeatureSettings) -> LandmarkSequence:
    """Keep the frames nearest to a grid of `settings.frame_seconds`, or all of them if that is 0."""
    timestamps = sequence.timestamps
    if not settings.frame_seconds or len(timestamps) <= 2:
        return sequence
    frame_count = max(round(sequence.duration_s / settings.frame_seconds) + 1, 3)
    query_times = np.linspace(timestamps[0], timestamps[-1], frame_count)
    indices = np.unique(np.interp(query_times, timestamps, np.arange(len(timestamps))).round().astype(int))
    return LandmarkSequence(sequence.landmarks[indices], timestamps[indices])


def encode_image(sequence: LandmarkSequence, settings: FeatureSettings) -> Array:
    """Return the (3, rows, width) image.

    The rows are the non-dominant hand, the body, the dominant hand, and its offsets from the face.
    """
    sequence = downsample_frames(sequence, settings)
    layout = get_column_layout(settings.rows)
    landmarks = canonicalize_handedness(sequence.landmarks, settings)
    hands = np.stack([landmarks[:, hand] for hand in HAND_COLUMNS], axis=1)
    non_dominant, dominant = compute_hand_rows(
        hands, landmarks[:, WRIST_COLUMNS], sequence.timestamps, layout.hands
    )
    body = fill_nan_with_zero(landmarks[:, layout.body]).clip(-HAND.coordinate_limit, HAND.coordinate_limit)
    # Near the face a few centimetres distinguish signs, and neck lengths vary by more than that.
    face_offsets = landmarks[:, None, layout.contact] - landmarks[:, layout.face, None]
    face_offsets = fill_nan_with_zero(face_offsets.reshape(len(landmarks), -1, 2))
    rows = [
        non_dominant[:, ::-1],
        resample_uniform(body, sequence.timestamps) * HAND.position_gain,
        dominant,
        resample_uniform(
            np.tanh(face_offsets * EDGE.face_offset_gain) * HAND.peak_amplitude, sequence.timestamps
        ),
    ]
    return build_skeleton_image(np.concatenate(rows, axis=1, dtype=np.float32)).transpose(2, 0, 1)


def find_stroke(sequence: LandmarkSequence) -> tuple[float, float]:
    """Return the start and end times of the stroke: the sign without its preparation and retraction."""
    timestamps = sequence.timestamps
    vertical_offsets = np.fmin.reduce(
        [sequence.landmarks[:, hand.start + KNUCKLE, 1] for hand in HAND_COLUMNS],
        initial=HAND.fade_end_offset,
    )
    downward_speeds = np.diff(vertical_offsets) / np.diff(timestamps)
    # The hand must have covered a quarter of the distance from rest to its highest position.
    is_raised = vertical_offsets < (vertical_offsets.min() + 3 * HAND.fade_end_offset) / 4
    starts = timestamps[:-1][is_raised[:-1] & (downward_speeds > -EDGE.transition_speed)]
    ends = timestamps[1:][is_raised[1:] & (downward_speeds < EDGE.transition_speed)]
    if len(starts) and len(ends) and ends[-1] - starts[0] >= sequence.duration_s * EDGE.min_stroke_fraction:
        return float(starts[0]), float(ends[-1])
    return float(timestamps[0]), float(timestamps[-1])
