import time

import cv2
import numpy as np
import pytest

from edge_islr.capture import camera
from edge_islr.capture.decoding import Timeline
from edge_islr.capture.frame import Frame
from edge_islr.capture.frame_reader import FrameReader
from edge_islr.capture.sources import read_source_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.config import CameraConfig, Config
from edge_islr.utils.errors import BadInput
from helpers import needs_gstreamer
from splice import write_video
from synthetic import generate_moving_frames


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotated_phone_video_is_decoded_upright(tmp_path, degrees):
    stored = (
        (t, np.ascontiguousarray(np.rot90(image, -degrees // 90))) for t, image in generate_moving_frames(3)
    )
    frame = next(read_video_frames(write_video(tmp_path / "maçã.mp4", stored, rotation=degrees)))
    assert frame.size == (160, 120)
    assert np.allclose(frame.data[4:20, 4:20], (255, 0, 0), atol=12)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate_preserves_frame_timestamps(tmp_path, suffix):
    times = np.r_[0, np.cumsum(np.random.default_rng(1).choice([1, 2, 7], 30))] / 30
    images = (image for _, image in generate_moving_frames(len(times)))
    video = write_video(tmp_path / f"v.{suffix}", zip(times, images, strict=True))
    assert [frame.t for frame in read_video_frames(video)] == pytest.approx(times, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "options"), [("v.mp4", {}), ("v.mp4", {"movflags": "faststart"}), ("v.mkv", {}), ("v.avi", {})]
)
def test_a_truncated_video_is_reported_as_truncated(tmp_path, name, options):
    video = write_video(tmp_path / name, generate_moving_frames(150), **options)
    assert len(list(read_video_frames(video))) == 150
    video.write_bytes(video.read_bytes()[: int(video.stat().st_size * 0.3)])
    with pytest.raises(BadInput, match="truncated"):
        list(read_video_frames(video))


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("v.mp4", None, "no such file"),
        ("v.mp4", b"", "empty"),
        ("v.mp4", b"words\n" * 999, "not a video"),
        ("v.txt", b"words\n" * 999, "not a video"),
        ("v.mp4", b"ffconcat version 1.0\nfile real.mp4\n", "not a video"),
        ("v.png", cv2.imencode(".png", np.zeros((9, 9, 3), np.uint8))[1].tobytes(), "not a video"),
    ],
    ids=["missing", "empty", "text", "text file", "playlist", "image"],
)
def test_a_file_that_is_not_a_video_is_rejected_with_its_cause(tmp_path, name, content, expected_message):
    write_video(tmp_path / "real.mp4", generate_moving_frames(3))
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=expected_message):
        list(read_video_frames(tmp_path / name))


def test_a_tag_that_is_not_utf8_is_ignored(tmp_path):
    video = write_video(tmp_path / "v.mkv", generate_moving_frames(3))
    video.write_bytes(video.read_bytes().replace(b"Lavf", "maçã".encode("latin-1")))
    assert len(list(read_video_frames(video))) == 3


def test_an_oversized_video_is_rejected(tmp_path):
    video = write_video(tmp_path / "v.mp4", [(0, np.zeros((16, 7680, 3), np.uint8))])
    with pytest.raises(BadInput, match="limit is 4096"):
        next(read_video_frames(video))


@pytest.mark.parametrize(
    "timestamps",
    [
        [5.0, 5.1, 5.2, 0, 0, 0],
        [0, 0.1, 0.1, 0.3, 0.4, 0.5],
        [0, 0.1, 9999, 0.3, 0.4, 0.5],
        [0, 0.1, 500.0, 500.1, 500.2, 500.3],
        [7.0, 7.1, 1.0, 1.1, 1.2, 1.3],
        [None] * 6,
    ],
)
def test_bad_timestamps_are_repaired(timestamps):
    timeline = Timeline(0.1)
    assert list(map(timeline.to_stream_time, timestamps)) == pytest.approx(np.arange(6) / 10)


def test_stream_time_increases_for_random_timestamps():
    timeline = Timeline(0.1)
    timestamps = np.random.default_rng(0).integers(-30, 30, 2000) / 2
    assert (np.diff([timeline.to_stream_time(timestamp) for timestamp in timestamps]) > 0).all()


def drain_reader(reader, delay_s):
    received = []
    while captured := reader.read_frame():
        received.append(captured)
        time.sleep(delay_s)
    return received


def test_a_slow_consumer_misses_no_frame_of_a_file():
    frames = (Frame(index / 1000, (1, 1), np.zeros(1)) for index in range(30))
    received = drain_reader(FrameReader(frames, "offline"), 0.002)
    assert [captured.frame.t for captured in received] == [index / 1000 for index in range(30)]


def test_a_slow_consumer_of_a_live_source_gets_the_newest_frame_and_a_skipped_count():
    def generate_frames():
        for index in range(100):
            time.sleep(0.001)
            yield Frame(time.monotonic(), (1, 1), np.array(index))

    received = drain_reader(FrameReader(generate_frames(), "camera", time.monotonic()), 0.05)
    assert len(received) < 100 and received[-1].frame.data == 99
    assert len(received) + sum(captured.skipped_count for captured in received) == 100


def test_late_frames_are_skipped_until_the_decoder_catches_up():
    def generate_frames():
        for index, delay_s in enumerate([0, 1.5, 1, 0.5, 0]):
            yield Frame(time.monotonic() - delay_s, (1, 1), np.array(index))

    received = drain_reader(FrameReader(generate_frames(), "camera", time.monotonic() - 9), 0)
    assert {int(captured.frame.data) for captured in received} <= {0, 4} and received[-1].frame.data == 4
    assert len(received) + sum(captured.skipped_count for captured in received) == 5


def test_a_camera_yields_rgb_frames_until_it_fails(tmp_path, monkeypatch):
    """Tests have no V4L2 device, so OpenCV opens a file instead."""
    monkeypatch.setattr(camera.cv2, "CAP_V4L2", cv2.CAP_FFMPEG)
    frames = camera.read_camera_frames(
        write_video(tmp_path / "v.mp4", generate_moving_frames(2)), CameraConfig()
    )
    first, second = next(frames), next(frames)
    assert first.t < second.t and np.allclose(first.data[4:20, 4:20], (255, 0, 0), atol=12)
    with pytest.raises(BadInput, match="returns no frames"):
        next(frames)


@needs_gstreamer
@pytest.mark.slow
def test_a_gstreamer_pipeline_yields_rgb_frames():
    pipeline = 'videotestsrc num-buffers=5 pattern=red ! "video/x-raw, width=322, height=242"'
    frames = list(read_source_frames(Config(source=pipeline)))
    assert [frame.size for frame in frames] == [(322, 242)] * 5
    np.testing.assert_allclose(frames[-1].data.mean((0, 1)), [255, 0, 0], atol=5)


@needs_gstreamer
@pytest.mark.parametrize(
    ("pipeline", "expected_message"),
    [
        ("nosuchsrc ! queue", 'no element "nosuchsrc"'),
        ("filesrc location=/nowhere ! decodebin", "not found"),
        ('videotestsrc ! "video/x-raw', "quote"),
        ("videotestsrc ! video/x-raw,width=7680,height=4320", "limit"),
    ],
)
@pytest.mark.slow
def test_an_invalid_pipeline_reports_the_gstreamer_error(pipeline, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        list(read_source_frames(Config(source=pipeline)))
