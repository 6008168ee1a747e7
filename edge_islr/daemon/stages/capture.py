"""The capture stage, which responds to each request with a frame."""

import itertools
import time
from functools import partial

import zmq

from edge_islr.capture.frame_reader import FrameReader, Pacing
from edge_islr.capture.sources import ReconnectingCamera, read_source_frames
from edge_islr.core.config import is_pipeline, is_rtsp
from edge_islr.daemon.libc import cache_large_blocks
from edge_islr.daemon.sockets.wire import Packet, encode_packet
from edge_islr.daemon.stages.stage import POLL_TIMEOUT_S, Stage

# A camera with no activity for this long is blocked. This exceeds every camera's own timeouts.
CAMERA_BLOCKED_TIMEOUT_S = 25.0


def run(stage: Stage) -> None:
    cache_large_blocks()
    consumer = stage.bind_socket(zmq.ROUTER, "frames")
    reader = _open_camera(stage) if stage.setup.config.source_kind == "camera" else _open_recording(stage)
    last_request_id = 0
    while True:
        stage.wait_for_socket(consumer)
        client, request_id = consumer.recv_multipart()
        # Ignore a retried request: a second response would overwrite the shared frame.
        if int(request_id) <= last_request_id:
            continue
        last_request_id = int(request_id)
        while not reader.wait_for_frame(POLL_TIMEOUT_S):
            stage.poll_supervisor()
        packet = None
        if captured := reader.read_frame():
            now = time.monotonic()
            packet = Packet(
                t=captured.frame.t,
                size=captured.frame.size,
                captured_at=captured.capture_time,
                sent_at=now,
                continuous_since=stage.start_time,
                skipped_count=captured.skipped_count,
                data=captured.frame.data,
                stage_ms={"capture": (now - captured.capture_time) * 1e3},
            )
        consumer.send_multipart([client, request_id, *encode_packet(packet, stage.shared_frame)])


def _open_camera(stage: Stage) -> FrameReader:
    config = stage.setup.config
    # A missing camera index may be a typo, so it is an error. These kinds of source always identify the same
    # camera, so the stage waits for them.
    has_stable_name = (
        is_rtsp(config.source) or is_pipeline(config.source) or config.source.startswith("/dev/v4l/")
    )
    camera = ReconnectingCamera(
        partial(read_source_frames, config),
        wait_if_absent=config.wait_for_camera or stage.epoch is not None or has_stable_name,
    )

    def get_heartbeat_fields() -> dict[str, object]:
        return {
            "problem": camera.error_message,
            "blocked": time.monotonic() - camera.last_activity_time > CAMERA_BLOCKED_TIMEOUT_S,
        }

    attempts = iter(camera)
    next(attempts, None)  # A source that cannot work fails here, before anything is published.
    epoch = stage.report_ready(problem=camera.error_message)
    stage.get_heartbeat_fields = get_heartbeat_fields
    camera.last_activity_time = time.monotonic()
    return FrameReader(filter(None, attempts), "camera", epoch)


def _open_recording(stage: Stage) -> FrameReader:
    config = stage.setup.config
    frames = read_source_frames(config, time.monotonic() - stage.epoch if stage.epoch else 0.0)
    first_frames = list(itertools.islice(frames, 1))  # A bad file fails here, before anything is published.
    origin = first_frames[0].t if config.source_kind == "clip" else 0.0  # A clip keeps its own timestamps.
    pacing: Pacing = "realtime" if config.realtime else "offline"
    return FrameReader(itertools.chain(first_frames, frames), pacing, stage.report_ready() - origin)
