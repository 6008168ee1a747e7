"""Linear interpolation between frames, and resampling to a fixed number of steps."""

import numpy as np

from edge_islr.core.skeleton import Array

IMAGE_STEP_COUNT = 48
_STEP_FRACTIONS = np.linspace(0, 1, IMAGE_STEP_COUNT)


def interpolate_linear(values: Array, timestamps: Array, query_times: Array) -> Array:
    """Interpolate (T, ...) `values` at `query_times`. The result is NaN where either neighbour is NaN."""
    indices = np.interp(query_times, timestamps, np.arange(len(timestamps)))
    weights = (indices % 1).astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return values[indices.astype(int)] * (1 - weights) + values[np.ceil(indices).astype(int)] * weights


def resample_uniform(values: Array, timestamps: Array) -> Array:
    """Interpolate `values` at IMAGE_STEP_COUNT evenly spaced times from the first frame to the last."""
    query_times = timestamps[0] + _STEP_FRACTIONS * (timestamps[-1] - timestamps[0])
    return interpolate_linear(values, timestamps, query_times)
