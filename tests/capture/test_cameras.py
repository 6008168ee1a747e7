"""Cameras that are absent, freeze and reconnect."""

import itertools
import shutil
import signal
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edge_islr.capture import camera, sources
from edge_islr.capture.frame import Frame
from edge_islr.capture.sources import ReconnectingCamera, read_source_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.config import CameraConfig, Config
from edge_islr.utils.errors import BadInput, CameraUnavailableError
from edge_islr.utils.logs import redact_passwords
from helpers import (
    find_free_endpoint,
    find_free_port,
    needs_gstreamer,
    read_next_message,
    run_expecting_error,
    start_process,
)
from rtsp_camera import PASSWORD, start_rtsp_server
from splice import write_video
from synthetic import generate_moving_frames


@pytest.mark.slow
def test_the_rtsp_tests_skip_where_python3_gi_has_no_gstreamer(tmp_path, monkeypatch):
    (tmp_path / "gi.py").write_text("def require_version(name, version): raise ValueError(name)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(pytest.skip.Exception), start_rtsp_server("unused.mp4", find_free_port()):
        pass


def terminate_and_read_output(daemon):
    daemon.terminate()
    return "".join(daemon.communicate())


@pytest.mark.slow
def test_recognition_resumes_after_an_rtsp_server_is_absent_frozen_and_restarted(avatar_video):
    port = find_free_port()
    source = f"rtsp://kiosk:{PASSWORD}@127.0.0.1:{port}/camera"
    with start_process("run", "--source", source, "--publish", find_free_endpoint(), "--jsonl") as daemon:
        error_messages = [read_next_message(daemon, "status", state="no_camera")["problem"]]
        with start_rtsp_server(avatar_video, port) as server:
            assert read_next_message(daemon, "sign")["label"] == "barulho"
            server.send_signal(signal.SIGSTOP)
            error_messages.append(read_next_message(daemon, "status", state="no_camera")["problem"])
            server.send_signal(signal.SIGCONT)
            assert read_next_message(daemon, "sign")["label"] == "barulho"
        error_messages.append(read_next_message(daemon, "status", state="no_camera")["problem"])
        with start_rtsp_server(avatar_video, port):
            assert read_next_message(daemon, "sign")["label"] == "barulho"
            status = read_next_message(daemon, "status")
        assert [stage["restarts"] for stage in status["stages"].values()] == [0, 0, 0]
        assert status["problem"] is None and all(f"127.0.0.1:{port}" in problem for problem in error_messages)
        assert "s3cret" not in terminate_and_read_output(daemon) + "".join(error_messages)


@pytest.mark.slow
def test_a_wrong_rtsp_password_is_reported_and_redacted(avatar_video):
    port = find_free_port()
    source = f"rtsp://kiosk:wrong@s3cret@127.0.0.1:{port}/camera"
    with (
        start_rtsp_server(avatar_video, port),
        start_process("run", "--source", source, "--publish", find_free_endpoint(), "--jsonl") as daemon,
    ):
        problem = read_next_message(daemon, "status", state="no_camera")["problem"]
        assert "401" in problem and "s3cret" not in problem + terminate_and_read_output(daemon)
    assert "s3cret" not in run_expecting_error("run", "--source", "rtsp://kiosk:s3cret/x@127.0.0.1/camera")


@pytest.mark.slow
def test_rejected_logins_are_retried_minutes_apart_without_a_watchdog_restart(avatar_video, monkeypatch):
    port = find_free_port()
    config = Config(source=f"rtsp://kiosk:wrong@127.0.0.1:{port}/camera")
    source = ReconnectingCamera(lambda: read_source_frames(config), wait_if_absent=True)
    delays_s = []

    def record_delay(delay_s):
        assert source.last_activity_time > time.monotonic() + delay_s / 2
        delays_s.append(delay_s)

    monkeypatch.setattr(sources, "time", SimpleNamespace(monotonic=time.monotonic, sleep=record_delay))
    with start_rtsp_server(avatar_video, port):
        assert list(itertools.islice(source, 6)) == [None] * 6
    assert delays_s == [60, 240, 960, 3600, 3600]
    assert "401" in source.error_message


def create_certificate(path, host):
    """Write a self-signed certificate that is not a CA, as a camera's is. Return its path and its key's."""
    key = path.with_suffix(".key")
    options = f"-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={host} -days 2".split()
    extension = ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        ["openssl", "req", *options, *extension, "-out", path, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return path, key


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.slow
def test_rtsps_trusts_only_the_given_certificate(avatar_video, tmp_path):
    port = find_free_port()
    certificate, key = create_certificate(tmp_path / "camera.pem", "door-camera")
    other_certificate, _ = create_certificate(tmp_path / "other.pem", "door-camera")

    def read_first_frame(**camera_settings):
        source = f"rtsps://kiosk:{PASSWORD}@127.0.0.1:{port}/camera"
        with closing(read_source_frames(Config(source=source, camera=camera_settings))) as frames:
            return next(frames)

    with start_rtsp_server(avatar_video, port, certificate, key):
        assert read_first_frame(certificate=certificate, certificate_host="door-camera").size == (640, 480)
        for untrusted in (
            {},
            {"certificate": other_certificate, "certificate_host": "door-camera"},
            {"certificate": certificate, "certificate_host": "another-camera"},
        ):
            with pytest.raises(CameraUnavailableError, match=r"TLS handshake.*camera\.certificate"):
                read_first_frame(**untrusted)
        with pytest.raises(BadInput, match="no PEM certificate"):
            read_first_frame(certificate=key)


@pytest.mark.parametrize(
    "text",
    [
        "at rtsp://me:s3@cret@cam/1 now",
        "rtspsrc user-pw=s3cret ! x",
        "http://cam/?user=a&password=s3cret&b=1",
    ],
)
def test_passwords_are_redacted(text):
    assert "s3" not in redact_passwords(text) and "cret" not in redact_passwords(text)


@pytest.mark.parametrize(
    "options", [["/dev/v4l/by-id/usb-absent-video-index0"], ["/dev/absent-kiosk-cam", "--wait-for-camera"]]
)
@pytest.mark.slow
def test_a_missing_camera_is_a_published_state_and_one_log_line(options):
    with start_process("run", "--publish", find_free_endpoint(), "--jsonl", "--source", *options) as daemon:
        statuses = [read_next_message(daemon, "status", state="no_camera") for _ in range(4)]
        assert "There is no camera" in statuses[-1]["problem"]
        assert statuses[-1]["stages"]["capture"] == statuses[0]["stages"]["capture"]
        daemon.terminate()
        assert daemon.communicate()[1].count("There is no camera") == 1 and daemon.returncode == 0


@needs_gstreamer
@pytest.mark.slow
def test_a_frozen_pipeline_is_restarted_and_a_static_scene_is_not_an_error():
    source = "videotestsrc is-live=true pattern=blue ! video/x-raw,framerate=15/1"
    with start_process("run", "--source", source, "--publish", find_free_endpoint(), "--jsonl") as daemon:
        capture = psutil.Process(
            read_next_message(daemon, "status", state="nobody")["stages"]["capture"]["pid"]
        )
        assert [read_next_message(daemon, "status")["state"] for _ in range(4)] == ["nobody"] * 4
        (frozen,) = capture.children()
        frozen.suspend()
        assert "no frames" in read_next_message(daemon, "status", state="no_camera")["problem"]
        assert read_next_message(daemon, "status", state="nobody")["stages"]["capture"]["restarts"] == 0
        assert not frozen.is_running()


class StaticCameraStub:
    """A cv2.VideoCapture stub that returns one image, with the given driver timestamps."""

    def __init__(self, timestamps):
        self.timestamps = timestamps

    def isOpened(self):
        return False  # This skips the mode negotiation, which test_v4l2.py covers.

    def grab(self):
        return True

    def retrieve(self):
        return True, np.zeros((8, 8, 3), np.uint8)

    def get(self, key):
        return next(self.timestamps)

    def release(self):
        pass


def test_a_camera_that_repeats_its_last_frame_raises_and_a_static_scene_does_not(monkeypatch, tmp_path):
    device = StaticCameraStub(itertools.chain(range(200), itertools.repeat(199)))
    monkeypatch.setattr(camera.cv2, "VideoCapture", lambda *_: device)
    frames = camera.read_camera_frames(tmp_path, CameraConfig(), clock=itertools.count(step=0.3).__next__)
    assert len(list(itertools.islice(frames, 200))) == 200
    with pytest.raises(CameraUnavailableError, match="repeating"):
        next(frames)


def test_a_camera_is_reopened_with_backoff(monkeypatch):
    delays = []
    attempts = itertools.count()
    monkeypatch.setattr(sources.time, "sleep", delays.append)

    def open_camera():
        if next(attempts) < 7:
            raise CameraUnavailableError("Gone.")
        yield Frame(0, (1, 1), np.zeros(1))

    source = ReconnectingCamera(open_camera, wait_if_absent=True)
    assert [source.error_message for _ in source] == ["Gone."] * 7 + [None]
    assert delays == [0.25, 0.5, 1, 2, 4, 4, 4]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.slow
def test_seeking_in_a_video_preserves_stream_times(tmp_path, suffix):
    video = write_video(tmp_path / f"v.{suffix}", generate_moving_frames(600))
    all_times = [frame.t for frame in read_video_frames(video)]
    seek_times = [frame.t for frame in read_video_frames(video, skip_s=35)]
    assert 0 < seek_times[0] <= 35 and seek_times == pytest.approx(all_times[-len(seek_times) :])
