"""Reads a frame source on a background thread, and paces or skips frames for one consumer."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from edge_islr.capture.frame import Frame
from edge_islr.utils import profiler

Pacing = Literal["camera", "realtime", "offline"]

# A camera's queued frame is always replaced by the next. A "realtime" frame may stay queued for this long,
# so that a short stall of the host does not change the events.
MAX_QUEUE_DELAY_S = 0.5
OVERLOAD_COOLDOWN_S = 5.0  # After a skipped frame, "realtime" frames are not queued for this long.
MAX_DECODE_DELAY_S = 0.2  # A frame that is decoded later than this is skipped.
DECODE_PAUSE_S = 0.012  # Maximum pause after a "realtime" frame, which leaves the CPU to the later stages.
PREFETCH_FRAME_COUNT = 4  # Queue capacity for "offline" pacing.


@dataclass(frozen=True)
class CapturedFrame:
    frame: Frame
    capture_time: float
    """On the monotonic clock, which all processes of one machine share."""
    skipped_count: int = 0
    """The number of frames skipped since the consumer's previous frame."""


class FrameReader:
    """Decodes on its own thread, so that decoding overlaps with the consumer's work."""

    def __init__(self, frames: Iterator[Frame], pacing: Pacing = "offline", epoch: float = 0.0) -> None:
        """`epoch` is the monotonic time that corresponds to stream time 0."""
        self._pacing = pacing
        self._epoch = epoch
        self._queue: deque[CapturedFrame] = deque()
        self._skipped_count = 0
        self._last_skip_time = self._last_enqueue_time = -math.inf
        self._is_finished = False
        self._error: Exception | None = None
        self._condition = threading.Condition()
        threading.Thread(target=self._run_producer, args=(frames,), daemon=True).start()

    def __iter__(self) -> Iterator[CapturedFrame]:
        try:
            yield from iter(self.read_frame, None)
        finally:
            self._mark_finished()

    def wait_for_frame(self, timeout_s: float | None) -> bool:
        """Wait for a frame or the end of the source. Returns whether `read_frame` will not block."""
        with self._condition:
            return self._condition.wait_for(lambda: bool(self._queue) or self._is_finished, timeout_s)

    def read_frame(self) -> CapturedFrame | None:
        """Return the next frame, or None at the end. Re-raises the source's exception."""
        with self._condition:
            self.wait_for_frame(None)
            if self._queue:
                captured = replace(self._queue.popleft(), skipped_count=self._skipped_count)
                self._skipped_count = 0
                self._condition.notify_all()
                return captured
            if self._error:
                raise self._error
            return None

    def _run_producer(self, frames: Iterator[Frame]) -> None:
        try:
            start_time = time.thread_time()  # CPU time, since most of a camera's wall time is spent blocked.
            for captured in self._apply_pacing(frames):
                profiler.record_duration("decode", time.thread_time() - start_time)
                self._enqueue_frame(captured)
                if self._is_finished:
                    break
                start_time = time.thread_time()
        except Exception as error:  # `read_frame` re-raises it in the consumer's thread.
            self._error = error
        self._mark_finished()

    def _mark_finished(self) -> None:
        with self._condition:
            self._is_finished = True
            self._condition.notify_all()

    def _apply_pacing(self, frames: Iterator[Frame]) -> Iterator[CapturedFrame]:
        if self._pacing == "camera":
            # Frames from before `epoch`, which were read to test the camera, are stale.
            return (
                CapturedFrame(replace(frame, t=frame.t - self._epoch), frame.t)
                for frame in frames
                if frame.t >= self._epoch
            )
        if self._pacing == "realtime":
            return self._play_in_real_time(frames)
        return (CapturedFrame(frame, time.monotonic()) for frame in frames)

    def _play_in_real_time(self, frames: Iterator[Frame]) -> Iterator[CapturedFrame]:
        has_started = False
        due_time = self._epoch
        for frame in frames:
            previous_due_time, due_time = due_time, self._epoch + frame.t
            # After a restart, frames that were already played are dropped.
            has_started |= due_time >= time.monotonic() - MAX_QUEUE_DELAY_S
            if has_started:
                time.sleep(max(due_time - time.monotonic(), 0))
                yield CapturedFrame(frame, due_time)
                pause_s = min((due_time - previous_due_time) / 3, DECODE_PAUSE_S)
                time.sleep(max(due_time + pause_s - time.monotonic(), 0))

    def _enqueue_frame(self, captured: CapturedFrame) -> None:
        with self._condition:
            now = time.monotonic()
            if self._pacing in ("camera", "realtime"):
                can_queue = self._pacing == "realtime" and now - self._last_skip_time > OVERLOAD_COOLDOWN_S
                is_late = now - captured.capture_time > (
                    MAX_QUEUE_DELAY_S if can_queue else MAX_DECODE_DELAY_S
                )
                # Skipping pauses the tracker, so that a decoder on the same core can catch up.
                if is_late and now - self._last_enqueue_time < MAX_QUEUE_DELAY_S:
                    self._skipped_count += 1
                    self._last_skip_time = now
                    return
                if self._queue and (not can_queue or now - self._queue[0].capture_time > MAX_QUEUE_DELAY_S):
                    self._skipped_count += len(self._queue)
                    self._last_skip_time = now
                    self._queue.clear()
            else:
                self._condition.wait_for(lambda: len(self._queue) < PREFETCH_FRAME_COUNT or self._is_finished)
            self._last_enqueue_time = now
            self._queue.append(captured)
            self._condition.notify_all()
