"""The landmarks stage, which requests a frame, runs the tracker on it and forwards the landmarks."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import zmq

from edge_islr.core.skeleton import SHOULDERS
from edge_islr.daemon.sockets.wire import Packet, decode_packet, encode_packet
from edge_islr.daemon.stages.stage import POLL_TIMEOUT_S, CommitReload, Stage, StageSetup
from edge_islr.landmarks.tracker import Tracker, create_tracker
from edge_islr.recognition.visits import MAX_OCCLUSION_S
from edge_islr.utils import profiler


def run(stage: Stage) -> None:
    frame_socket = stage.connect_socket(zmq.DEALER, "frames")
    landmark_socket = stage.connect_socket(zmq.PUSH, "points")
    tracker = _ReloadableTracker()
    stage.prepare_reload = tracker.prepare_reload
    commit_setup = tracker.prepare_reload(stage.setup)
    stage.report_ready(**commit_setup())
    empty_filter = _EmptyFrameFilter()
    while True:
        frame = _request_frame(stage, frame_socket)
        packets = (
            empty_filter.push(tracker.track_packet(frame, stage.start_time), keep=stage.reports_landmarks)
            if frame
            else empty_filter.flush()
        )
        for packet in packets:
            stage.wait_for_socket(landmark_socket, zmq.POLLOUT)
            landmark_socket.send_multipart(encode_packet(packet))
        # End of stream is sent repeatedly, in case the classifier stage has been restarted.
        stage.poll_supervisor(0 if frame else POLL_TIMEOUT_S)


def _request_frame(stage: Stage, socket: zmq.Socket) -> Packet | None:
    """Request a frame, and retry until it arrives, since the capture stage may have been restarted."""
    request_id = b"%d" % time.monotonic_ns()  # The clock keeps the ids increasing across restarts.
    while True:
        with suppress(zmq.Again):
            socket.send(request_id, zmq.DONTWAIT)
        while socket.poll(round(POLL_TIMEOUT_S * 1e3)):
            response_id, *parts = socket.recv_multipart()
            if response_id == request_id:
                return decode_packet(parts, stage.shared_frame)
        stage.poll_supervisor()


@dataclass
class _ReloadableTracker:
    _tracker: Tracker | None = None
    """None for a landmark clip, which needs no tracking."""
    _settings: tuple[object, ...] = ()

    def track_packet(self, frame: Packet, stage_start_time: float) -> Packet:
        start_time = time.monotonic()
        profiler.record_duration("hop.frames", start_time - frame.sent_at)
        landmarks = self._tracker.track_frame(frame.data, frame.t) if self._tracker else frame.data.copy()
        now = time.monotonic()
        profiler.record_duration("track", now - start_time)
        return replace(
            frame,
            data=landmarks,
            track=self._tracker.track if self._tracker else None,
            sent_at=now,
            continuous_since=max(frame.continuous_since, stage_start_time),
            stage_ms=frame.stage_ms | {"landmarks": (now - start_time) * 1e3},
        )

    def prepare_reload(self, setup: StageSetup) -> CommitReload:
        config = setup.config
        settings = setup.needs_face, config.tracker, config.camera, config.backend, config.precision
        needs_new_tracker = settings != self._settings and config.source_kind != "clip"
        tracker = create_tracker(config, face=setup.needs_face) if needs_new_tracker else self._tracker

        def commit_reload() -> dict[str, Any]:
            self._tracker = tracker
            self._settings = settings
            return {"tracker_backend": tracker.runtime if tracker else None}

        return commit_reload


@dataclass(frozen=True)
class EmptyFrameParameters:
    idle_timeout_s: float = MAX_OCCLUSION_S + 0.5
    """With no person detected for this long, any visit has ended, and frames may be dropped."""
    forward_interval_s: float = 0.4
    """One frame per interval is forwarded, well within the gap that the spotter treats as frame loss."""


@dataclass
class _EmptyFrameFilter:
    """Drops most frames without a person, so that the classifier stage can idle."""

    parameters = EmptyFrameParameters()
    _last_detection_t: float = -math.inf
    _last_forward_t: float = -math.inf
    _pending: Packet | None = None

    def push(self, packet: Packet, *, keep: bool) -> list[Packet | None]:
        if packet.track or not math.isnan(packet.data[SHOULDERS[0], 0]):
            self._last_detection_t = packet.t
        if self._pending:
            packet = replace(
                packet,
                frame_count=self._pending.frame_count + 1,
                skipped_count=self._pending.skipped_count + packet.skipped_count,
            )
        is_idle = packet.t - self._last_detection_t > self.parameters.idle_timeout_s
        if is_idle and not keep and packet.t - self._last_forward_t < self.parameters.forward_interval_s:
            self._pending = packet
            return []
        self._pending = None
        self._last_forward_t = packet.t
        return [packet]

    def flush(self) -> list[Packet | None]:
        """Return the pending packet, if any, followed by None for the end of the stream."""
        pending, self._pending = self._pending, None
        return [replace(pending, sent_at=time.monotonic()), None] if pending else [None]
