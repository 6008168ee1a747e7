"""Hard negatives: windows that contain no complete sign of the vocabulary, generated from its clips.

Most are a real sign with one parameter changed, so that the network must check handshape, orientation,
location and movement, and not only what separates its few classes. Lengths are in shoulder widths.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.body import build_rotation_matrix
from edge_islr.features.edge import HAND_COLUMNS, WRIST_COLUMNS, mirror_landmarks
from edge_islr.features.hand_rows import FADE_END_OFFSET, compute_height_above_rest, fill_nan_with_zero
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import LandmarkSequence
from edge_islr_train.augmentation.concatenation import STEP_S, concatenate_sequences
from edge_islr_train.augmentation.windows import Recording, WindowSampler, move_arm

Negative = tuple[LandmarkSequence, str | None]
"""A non-sign sequence, and the label, if any, that is also an accepted target for it."""

NON_DOMINANT, DOMINANT = HAND_COLUMNS
# A sign is static if no landmark's standard deviation over the stroke exceeds this many shoulder widths.
MAX_HOLD_STD = 0.07
MAX_WINDOW_S = 4.0  # Limits the windows that are cut from a long recording.


def sample_negative(windows: WindowSampler, rng: Generator) -> Negative:
    return list(_GENERATORS)[rng.choice(len(_GENERATORS), p=_PROBABILITIES)](
        windows, windows.sample_recording(rng), rng
    )


def sample_recorded_negative(windows: WindowSampler, rng: Generator) -> Negative:
    """Sample a window from recordings of none of the signs, either unchanged or altered for diversity."""
    recording = windows.sample_recording(rng)
    if recording.sequence.duration_s > MAX_WINDOW_S:
        start = rng.uniform(recording.sequence.timestamps[0], recording.sequence.timestamps[-1] - 1)
        return recording.sequence.slice_time(start, start + rng.uniform(0.5, MAX_WINDOW_S)), None
    if rng.random() < 0.3:
        return windows.sample_window(recording, rng), None
    return _ALTERATIONS[rng.integers(len(_ALTERATIONS))](windows, recording, rng)[0], None


def _concatenate_two_signs(windows: WindowSampler, recording: Recording, rng: Generator) -> Negative:
    other = windows.sample_recording(rng)
    first = recording.trim_transitions(rng)
    second = other.trim_transitions(rng)
    if rng.random() < 0.15:
        second = LandmarkSequence(mirror_landmarks(second.landmarks, windows.settings), second.timestamps)
    pair, (_, middle) = concatenate_sequences([first, second], [rng.uniform(0.1, 0.5)])
    before, after = rng.uniform(0.35, 1.2, 2)
    window = pair.slice_time(first.duration_s * (1 - before), middle + second.duration_s * after)
    return window, recording.label if recording.label == other.label else None


def _crop_fragment(windows: WindowSampler, recording: Recording, rng: Generator) -> Negative:
    fraction = rng.uniform(0.15, 0.5)
    duration_s = recording.sequence.duration_s
    start = recording.sequence.timestamps[0] + rng.uniform(-0.1, 1.1 - fraction) * duration_s
    return recording.sequence.slice_time(start, start + fraction * duration_s), recording.label


def _sample_hold(windows: WindowSampler, recording: Recording, rng: Generator) -> Negative:
    hand = recording.sequence.slice_time(*recording.stroke).landmarks[1:, DOMINANT]
    tracked = hand[~np.isnan(hand[:, 0, 0])]
    hold = LandmarkSequence(
        recording.sample_pose(rng).landmarks.repeat(2, axis=0), np.array([0, rng.uniform(0.5, 2)])
    )
    return windows.add_context(hold, rng), None if len(tracked) > 2 and tracked.std(
        0
    ).max() > MAX_HOLD_STD else recording.label


def _sample_fidget(windows: WindowSampler, recording: Recording, rng: Generator) -> Negative:
    """Move a hand of random shape to one or more locations, where it holds or oscillates."""
    pose = recording.sample_pose(rng).landmarks
    fraction = rng.random()
    stops = []
    if fraction < 0.3:
        _toggle_finger_curl(pose[:, DOMINANT], rng)
    elif fraction < 0.8:
        pose[:, DOMINANT] = (
            _sample_relaxed_hand(windows.sample_recording(rng), rng) + pose[0, DOMINANT][KNUCKLE]
        )
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        timestamps = np.arange(0, rng.uniform(0.05, 2), STEP_S)
        landmarks = pose.repeat(len(timestamps), axis=0)
        _rotate_hand(landmarks[:, DOMINANT], rng.normal(0, 0.6))
        sign_location = windows.sample_recording(rng).sample_pose(rng).landmarks[0, DOMINANT][KNUCKLE]
        target = _sample_location(rng) if rng.random() < 0.5 else sign_location + rng.normal(0, 0.15, 2)
        oscillation = np.sin(timestamps * rng.uniform(5, 25))[:, None] * rng.normal(0, 0.03, 2)
        move_arm(landmarks, 1, fill_nan_with_zero(target - landmarks[0, DOMINANT][KNUCKLE]) + oscillation)
        stops.append(LandmarkSequence(landmarks, timestamps))
    sequence = concatenate_sequences(stops, rng.uniform(0.2, 0.6, len(stops) - 1).tolist())[0]
    return windows.add_context(sequence, rng), recording.label if fraction >= 0.8 else None


def _wrap_alteration(
    alter: Callable[[WindowSampler, Recording, Generator], str | None],
) -> Callable[[WindowSampler, Recording, Generator], Negative]:
    """`alter` edits a copy of the recording in place, and returns a label that is still accepted, if any."""

    def generate_negative(windows: WindowSampler, recording: Recording, rng: Generator) -> Negative:
        recording = replace(
            recording,
            sequence=LandmarkSequence(recording.sequence.landmarks.copy(), recording.sequence.timestamps),
        )
        allowed_label = alter(windows, recording, rng)
        return windows.sample_window(recording, rng), allowed_label

    return generate_negative


@_wrap_alteration
def _replace_handshape(windows: WindowSampler, recording: Recording, rng: Generator) -> str | None:
    donor = windows.sample_recording(rng)
    hand = recording.sequence.landmarks[:, DOMINANT]
    donor_times = np.interp(recording.sequence.timestamps, recording.stroke, donor.stroke)
    donor_hand = interpolate_linear(
        donor.sequence.landmarks[:, DOMINANT], donor.sequence.timestamps, donor_times
    )
    hand[:] = donor_hand - donor_hand[:, :1] + hand[:, :1]
    return recording.label if donor.label == recording.label else None


@_wrap_alteration
def _replace_finger_curl(windows: WindowSampler, recording: Recording, rng: Generator) -> None:
    _toggle_finger_curl(recording.sequence.landmarks[:, DOMINANT], rng)


@_wrap_alteration
def _replace_orientation(windows: WindowSampler, recording: Recording, rng: Generator) -> None:
    _rotate_hand(recording.sequence.landmarks[:, DOMINANT], rng.choice([-1, 1]) * rng.uniform(1.1, 2.2))


@_wrap_alteration
def _replace_location(windows: WindowSampler, recording: Recording, rng: Generator) -> None:
    sign_location = fill_nan_with_zero(recording.sample_pose(rng).landmarks[0, DOMINANT][KNUCKLE])
    shift = np.zeros(2)
    while np.linalg.norm(shift) < 0.7:
        shift = _sample_location(rng) - sign_location
    move_arm(recording.sequence.landmarks, 1, _compute_stroke_weights(recording) * shift)


@_wrap_alteration
def _replace_movement(windows: WindowSampler, recording: Recording, rng: Generator) -> None:
    cycles = np.interp(
        recording.sequence.timestamps, recording.stroke, [0, float(rng.choice([0.5, 1, 2, 3]))]
    )[:, None]
    cycles = cycles + rng.random(2)
    extent = np.array([rng.uniform(0.25, 0.5), 0]) @ build_rotation_matrix(rng.uniform(0, 2 * np.pi))
    move_arm(
        recording.sequence.landmarks,
        1,
        _compute_stroke_weights(recording) * np.cos(2 * np.pi * cycles) * extent,
    )


@_wrap_alteration
def _toggle_two_handedness(windows: WindowSampler, recording: Recording, rng: Generator) -> None:
    landmarks = recording.sequence.landmarks
    wrist = WRIST_COLUMNS[0]
    if (
        compute_height_above_rest(landmarks[:, NON_DOMINANT]).mean()
        > 0.3 * compute_height_above_rest(landmarks[:, DOMINANT]).mean()
    ):
        landmarks[:, NON_DOMINANT], landmarks[:, wrist] = np.nan, (0.5, FADE_END_OFFSET)
    else:
        mirrored = mirror_landmarks(landmarks, windows.settings)
        landmarks[:, NON_DOMINANT], landmarks[:, wrist] = mirrored[:, NON_DOMINANT], mirrored[:, wrist]


# Each generator's relative frequency.
_GENERATORS = {
    _concatenate_two_signs: 6,
    _crop_fragment: 3,
    _sample_hold: 3,
    _sample_fidget: 7,
    _replace_handshape: 4,
    _replace_finger_curl: 2,
    _replace_orientation: 1,
    _replace_location: 2,
    _replace_movement: 2,
    _toggle_two_handedness: 1,
}
_ALTERATIONS = [
    _replace_handshape,
    _replace_finger_curl,
    _replace_orientation,
    _replace_location,
    _replace_location,
]
_PROBABILITIES = np.array(list(_GENERATORS.values())) / sum(_GENERATORS.values())


def _sample_location(rng: Generator) -> Array:
    return rng.uniform((-1.0, -1.1), (0.4, 0.9))


def _compute_stroke_weights(recording: Recording) -> Array:
    """Return (T, 1) weights that rise from 0 to 1 before the stroke and fall back after it."""
    timestamps = recording.sequence.timestamps
    return np.interp(
        timestamps, [timestamps[0] - 1e-3, *recording.stroke, timestamps[-1] + 1e-3], [0, 1, 1, 0]
    )[:, None]


def _rotate_hand(hand: Array, radians: float) -> None:
    hand[:] = (hand - hand[:, KNUCKLE, None]) @ build_rotation_matrix(radians) + hand[:, KNUCKLE, None]


def _toggle_finger_curl(hand: Array, rng: Generator) -> None:
    """Curl some of a (T, 21, 2) hand's straight fingers, and straighten some of its curled ones."""
    for base in rng.choice([5, 9, 13, 17], rng.integers(1, 5), replace=False):
        palm = hand[:, base] - hand[:, 0]
        is_straight = np.nansum((hand[:, base + 3] - hand[:, base]) * palm) > 0.35 * np.nansum(palm * palm)
        extent = np.array([0.25, 0.0, -0.2] if is_straight else [0.4, 0.65, 0.85]) + rng.normal(0, 0.05, 3)
        along = palm @ build_rotation_matrix(rng.normal(0, 0.15))
        hand[:, base + 1 : base + 4] = hand[:, base, None] + extent[:, None] * along[:, None]


def _sample_relaxed_hand(recording: Recording, rng: Generator) -> Array:
    """Return the dominant hand at its lowest, rotated to point up, as (21, 2) offsets from its knuckle."""
    hand = recording.sequence.landmarks[:, DOMINANT]
    lowest = hand[(np.nan_to_num(hand[:, KNUCKLE, 1], nan=-9) + rng.normal(0, 0.1, len(hand))).argmax()]
    shape = lowest - lowest[KNUCKLE]
    return shape @ build_rotation_matrix(0.4 - np.pi / 2 - np.arctan2(-shape[0, 1], -shape[0, 0]))
