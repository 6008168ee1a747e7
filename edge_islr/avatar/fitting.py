"""Fits an avatar trajectory to all recordings of a sign. The result stores no recording's landmarks."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.polynomial.chebyshev import chebfit, chebpts1, chebvander

from edge_islr.avatar.trajectories import MAX_COEFFICIENT, MAX_SERIES_LENGTH, MAX_STROKE_S, AvatarTrajectory
from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.edge import HAND_COLUMNS, canonicalize_handedness, find_stroke
from edge_islr.features.hand_rows import HAND, compute_height_above_rest
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import FeatureSettings, LandmarkSequence

SERIES_DEGREE = 3
CURVATURE_PENALTY = 0.15  # The ridge weight, which suppresses curvature on which the recordings disagree.
MIN_STROKE_S = 1.2
DETAILED_TERMS_PER_S = 12  # This follows a movement that repeats three times a second.
MIN_RAISED_FRACTION = 0.4  # The left hand is animated if it is raised in a larger fraction of the frames.


class LabeledSequence(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def motion(self) -> LandmarkSequence: ...


def fit_trajectories(
    examples: Sequence[LabeledSequence], settings: FeatureSettings
) -> dict[str, AvatarTrajectory]:
    """Fit one trajectory for each label. Only the edge recipe has the body coordinates that this needs."""
    if settings.recipe != "edge":
        return {}
    trajectories = {
        label: fit_trajectory([example.motion for example in examples if example.label == label], settings)
        for label in sorted({example.label for example in examples})
    }
    return {label: trajectory for label, trajectory in trajectories.items() if trajectory}


def fit_trajectory(
    sequences: Sequence[LandmarkSequence], settings: FeatureSettings
) -> AvatarTrajectory | None:
    """Fit one sign's `sequences`, or return None if the dominant hand is never tracked."""
    sequences = [
        LandmarkSequence(canonicalize_handedness(sequence.landmarks, settings), sequence.timestamps)
        for sequence in sequences
        if len(sequence.timestamps) > 2
    ]
    sequences = [
        sequence
        for sequence in sequences
        if not np.isnan(_extract_stroke(sequence).landmarks[:, HAND_COLUMNS[1]]).any((1, 2)).all()
    ]
    if not sequences:
        return None
    return AvatarTrajectory(**fit_trajectory_fields(sequences, compute_median_location(sequences)))


def fit_detailed_trajectory(sequence: LandmarkSequence) -> AvatarTrajectory:
    """Follow one sequence that has no noise and no gaps, closely enough for a viewer to imitate it."""
    stroke = _extract_stroke(sequence)
    degree = min(SERIES_DEGREE + round(DETAILED_TERMS_PER_S * stroke.duration_s), MAX_SERIES_LENGTH - 1)
    phases = chebpts1(4 * degree)
    times_s = np.interp(phases, [-1, 1], stroke.timestamps[[0, -1]])
    landmarks = interpolate_linear(stroke.landmarks, stroke.timestamps, times_s)
    fields: dict[str, Any] = {"seconds": np.clip(stroke.duration_s, MIN_STROKE_S, MAX_STROKE_S).round(2)}
    for side, columns in zip(("left", "right"), HAND_COLUMNS, strict=True):
        hand = landmarks[:, columns]
        if side == "right" or compute_height_above_rest(hand).max() > HAND.min_raised_height:
            series = chebfit(phases, hand.reshape(len(phases), -1).astype(float), degree).reshape(-1, 21, 2)
            fields[side] = series.clip(-MAX_COEFFICIENT, MAX_COEFFICIENT).round(3).tolist()
    return AvatarTrajectory(**fields)


def compute_median_location(sequences: Sequence[LandmarkSequence]) -> Array:
    """Return the (2,) median position of the right middle knuckle over the strokes."""
    landmarks = np.concatenate([_extract_stroke(sequence).landmarks for sequence in sequences])
    return np.nanmedian(landmarks[:, HAND_COLUMNS[1].start + KNUCKLE], axis=0)


def fit_trajectory_fields(sequences: Sequence[LandmarkSequence], location: Array) -> dict[str, Any]:
    """Return the fields of an AvatarTrajectory, translated so that its median location is `location`."""
    strokes = [_extract_stroke(sequence) for sequence in sequences]
    phases = np.concatenate(
        [np.interp(stroke.timestamps, stroke.timestamps[[0, -1]], [-1, 1]) for stroke in strokes]
    )
    landmarks = (
        np.concatenate([stroke.landmarks for stroke in strokes])
        + location
        - compute_median_location(sequences)
    )
    duration_s = np.median([stroke.duration_s for stroke in strokes])
    fields: dict[str, Any] = {"seconds": np.clip(duration_s, MIN_STROKE_S, MAX_STROKE_S).round(2)}
    for side, columns in zip(("left", "right"), HAND_COLUMNS, strict=True):
        is_tracked = ~np.isnan(landmarks[:, columns]).any((1, 2))
        is_raised = is_tracked & (compute_height_above_rest(landmarks[:, columns]) > HAND.min_raised_height)
        if side == "right" or is_raised.mean() > MIN_RAISED_FRACTION:
            hand = landmarks[is_tracked, columns]
            knuckle = hand[:, KNUCKLE, None]
            series = _fit_series(phases[is_tracked], knuckle) + _fit_series(
                phases[is_tracked], hand - knuckle
            )
            fields[side] = series.clip(-MAX_COEFFICIENT, MAX_COEFFICIENT).round(3).tolist()
    # Swap the hands if the wrists' mean x coordinates would make the arms cross.
    if "left" in fields and fields["left"][0][0][0] < fields["right"][0][0][0]:
        fields["left"], fields["right"] = fields["right"], fields["left"]
    return fields


def _extract_stroke(sequence: LandmarkSequence) -> LandmarkSequence:
    return sequence.slice_time(*find_stroke(sequence))


def _fit_series(phases: Array, values: Array) -> Array:
    """Fit a Chebyshev series by iteratively reweighted least squares, which rejects tracking outliers."""
    basis = chebvander(phases, SERIES_DEGREE)
    targets = values.reshape(len(values), -1)
    residuals = np.linalg.norm(targets - np.median(targets, axis=0), axis=1)
    penalty = CURVATURE_PENALTY * np.diag(np.arange(SERIES_DEGREE + 1) ** 2)
    for _ in range(8):
        weights = 1 / (1 + (residuals / (np.median(residuals) + 1e-6)) ** 4)
        weighted_basis = basis.T * weights
        series = np.linalg.solve(weighted_basis @ basis + penalty, weighted_basis @ targets)
        residuals = np.linalg.norm(targets - basis @ series, axis=1)
    return series.reshape(-1, *values.shape[1:])
