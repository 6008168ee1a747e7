"""Converts FFmpeg's decoded frames to upright RGB images, and their timestamps to stream time."""

import struct
from collections import deque
from collections.abc import Sequence
from statistics import median_low
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from edge_islr.capture.frame import Frame, Orientation, validate_frame_size

MIN_INTERVAL_S = 1e-4
MAX_INTERVAL_S = 10.0  # A longer interval between timestamps is a clock discontinuity, not a pause.
INTERVAL_HISTORY_LENGTH = 5


class FrameConverter:
    def __init__(self, source_name: object, stream: Any) -> None:
        """`source_name` identifies the stream in error messages."""
        validate_frame_size(source_name, stream.codec_context.width, stream.codec_context.height)
        # More decoder threads would add latency and compete with the other stages.
        stream.codec_context.thread_count = 1
        self._source_name = source_name
        self._stream = stream
        self._reformatter = VideoReformatter()
        self._rotation: int | None = None
        self._orientation = Orientation()

    def convert_frame(self, t: float, decoded: Any) -> Frame:
        # Some cameras store non-square pixels, and the networks need the true aspect ratio.
        aspect_ratio = self._stream.sample_aspect_ratio
        width = max(round(decoded.width * aspect_ratio), 1) if aspect_ratio else decoded.width
        validate_frame_size(self._source_name, width, decoded.height)
        # PyAV's `rotation` ignores mirroring, so the matrix itself is read. That is done only when it may
        # have changed, because a frame whose side data was read is freed only by the garbage collector.
        if decoded.rotation != self._rotation:
            self._rotation = decoded.rotation
            if (matrix := decoded.side_data.get("DISPLAYMATRIX")) is not None:
                self._orientation = Orientation.from_matrix(*struct.unpack_from("2i4x2i", bytes(matrix)))
        # More conversion threads would cost more CPU time than they save.
        image = self._reformatter.reformat(decoded, width, decoded.height, "rgb24", threads=1).to_ndarray()
        return Frame.from_image(t, self._orientation.transform_image(np.ascontiguousarray(image)))


class Timeline:
    """Maps timestamps to strictly increasing stream times from `start`. After a missing, repeated, backward
    or discontinuous timestamp, stream time advances by the median recent interval.
    """

    def __init__(self, nominal_interval_s: float, start: float = 0.0) -> None:
        self._intervals = deque([nominal_interval_s], INTERVAL_HISTORY_LENGTH)
        self._t = start
        self._offset: float | None = None  # Stream time minus source time.
        self._rejected_timestamp: float | None = None  # The previous timestamp, if it was an outlier.

    def to_stream_time(self, timestamp: float | None, next_timestamps: Sequence[float | None] = ()) -> float:
        """Return a frame's stream time. Only `next_timestamps` distinguish an outlier from a pause, so pass
        them wherever the look-ahead latency is acceptable.
        """
        if self._offset is None:
            self._offset = self._t if timestamp is None else self._t - timestamp
            return self._t
        previous = self._t - self._offset
        # The interval to each later timestamp on the current clock, by its distance in frames.
        later_intervals = {
            frame_count: interval
            for frame_count, later in enumerate(next_timestamps, 2)
            if (interval := _compute_interval(previous, later))
        }
        interval = _compute_interval(previous, timestamp)
        if (
            interval
            and sum(later <= interval for later in later_intervals.values()) <= len(later_intervals) / 2
        ):
            self._t += interval
            self._intervals.append(interval)
            self._rejected_timestamp = None
            return self._t
        # The frame must precede the next ones, or their valid timestamps would appear to go backward.
        limits = (later / frame_count for frame_count, later in later_intervals.items())
        self._t += min([median_low(self._intervals), *limits])
        # Two consistent outliers indicate a new clock, unless later timestamps return to the current one.
        if (
            timestamp is not None
            and _compute_interval(self._rejected_timestamp, timestamp)
            and not later_intervals
        ):
            self._offset = self._t - timestamp
        self._rejected_timestamp = timestamp
        return self._t


def _compute_interval(earlier: float | None, later: float | None) -> float | None:
    """Return the seconds between two timestamps, or None if they cannot be consecutive on one clock."""
    if earlier is None or later is None:
        return None
    return later - earlier if MIN_INTERVAL_S < later - earlier <= MAX_INTERVAL_S else None
