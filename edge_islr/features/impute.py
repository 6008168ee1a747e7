"""Spline imputation of the landmarks that the tracker missed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array


@dataclass(frozen=True)
class ImputationParameters:
    # The paper's "window of 5": the maximum distance of an imputed frame from the nearest observation.
    paper_max_distance_frames: int = 5
    # The longest imputed gap. A hand that is missing for longer has left the image, and is not just blurred.
    max_gap_s: float = 0.7


IMPUTATION = ImputationParameters()
MAX_GAP_S = IMPUTATION.max_gap_s

GapInterpolator = Callable[[Array, Array, Array], Array]
"""Maps (N,) observed times, their (N, P, 2) landmarks and (M,) query times to (M, P, 2) landmarks, with NaN
for those that stay missing.
"""


def impute_landmarks(landmarks: Array, timestamps: Array, interpolate_gaps: GapInterpolator) -> Array:
    """Return a copy of (T, P, 2) `landmarks` with `interpolate_gaps` applied to each one's missing frames."""
    landmarks = landmarks.copy()
    missing_masks = np.isnan(landmarks[..., 0]).T
    # A hand or a face is lost as a whole, so columns with the same mask are interpolated in one call.
    columns_by_mask: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(missing_masks.any(1) & ~missing_masks.all(1)).tolist():
        columns_by_mask.setdefault(missing_masks[column].tobytes(), []).append(column)
    for columns in columns_by_mask.values():
        is_missing = missing_masks[columns[0]]
        landmarks[np.ix_(is_missing, columns)] = interpolate_gaps(
            timestamps[~is_missing], landmarks[np.ix_(~is_missing, columns)], timestamps[is_missing]
        )
    return landmarks


def interpolate_paper_spline(timestamps: Array, landmarks: Array, query_times: Array) -> Array:
    """Interpolate gaps by the paper's rule. Times are frame indices."""
    # SciPy costs 50 MB of memory, and the edge recipe does not need it.
    from scipy.interpolate import CubicSpline, make_interp_spline

    if len(timestamps) >= 4:
        result = CubicSpline(timestamps, landmarks, extrapolate=False)(query_times)
    else:
        spline = make_interp_spline(timestamps, landmarks, k=min(1, len(timestamps) - 1))
        result = spline(np.clip(query_times, timestamps[0], timestamps[-1]))
    previous_times, next_times = _find_neighbor_times(timestamps, query_times)
    distances = np.minimum(query_times - previous_times, next_times - query_times)
    result[distances > IMPUTATION.paper_max_distance_frames] = np.nan
    return result


def interpolate_pchip(timestamps: Array, landmarks: Array, query_times: Array) -> Array:
    """Interpolate gaps of at most `max_gap_s` with a monotone cubic, which never overshoots its endpoints.

    Equivalent to SciPy's PchipInterpolator, but fitted only at the gaps, which is four times as fast.
    """
    result = np.full((len(query_times), *landmarks.shape[1:]), np.nan)
    previous_times, next_times = _find_neighbor_times(timestamps, query_times)
    is_short_gap = next_times - previous_times <= IMPUTATION.max_gap_s
    if is_short_gap.any():
        next_indices = np.searchsorted(timestamps, query_times[is_short_gap])
        gap_s = (next_times - previous_times)[is_short_gap, None, None]
        fraction = (query_times - previous_times)[is_short_gap, None, None] / gap_s
        slopes = _compute_pchip_slopes(
            timestamps, landmarks, np.concatenate([next_indices - 1, next_indices])
        )
        start_tangent, end_tangent = slopes.reshape(2, len(fraction), -1, 2) * gap_s
        delta = landmarks[next_indices] - landmarks[next_indices - 1]
        cubic_term = (start_tangent - delta) * (1 - fraction) + (delta - end_tangent) * fraction
        result[is_short_gap] = landmarks[next_indices - 1] + fraction * (delta + (1 - fraction) * cubic_term)
    return result


def _compute_pchip_slopes(timestamps: Array, landmarks: Array, indices: Array) -> Array:
    """Return the Fritsch-Butland slopes at the observations `indices`, each from the three nearest ones."""
    if len(timestamps) == 2:
        return np.repeat(np.diff(landmarks, axis=0) / np.diff(timestamps), len(indices), axis=0)
    centers = indices.clip(1, len(timestamps) - 2)
    # At an endpoint, this direction makes the adjacent interval the near one.
    direction = np.where(indices > centers, -1, 1)
    near_s, far_s = (
        (timestamps[centers + offset] - timestamps[centers])[:, None, None]
        for offset in (-direction, direction)
    )
    near_slope = (landmarks[centers - direction] - landmarks[centers]) / near_s
    far_slope = (landmarks[centers + direction] - landmarks[centers]) / far_s
    near_s, far_s = np.abs([near_s, far_s])
    is_monotone = near_slope * far_slope > 0
    denominator = np.where(
        is_monotone, (2 * far_s + near_s) * far_slope + (far_s + 2 * near_s) * near_slope, 1
    )
    slopes = is_monotone * 3 * (near_s + far_s) * near_slope * far_slope / denominator
    if (indices != centers).any():
        endpoint_slopes = (near_slope + (near_slope - far_slope) * near_s / (near_s + far_s)).clip(
            np.minimum(3 * near_slope, 0), np.maximum(3 * near_slope, 0)
        )
        slopes = np.where((indices != centers)[:, None, None], endpoint_slopes, slopes)
    return slopes


def _find_neighbor_times(timestamps: Array, query_times: Array) -> tuple[Array, Array]:
    """Return the timestamps before and after each of `query_times`, or ±infinity where there is none."""
    padded = np.r_[-np.inf, timestamps, np.inf]
    indices = np.searchsorted(padded, query_times)
    return padded[indices - 1], padded[indices]
