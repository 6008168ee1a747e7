"""Rotated and mirrored videos and cameras."""

import itertools
import json
import struct
from dataclasses import replace

import numpy as np
import pytest

from edge_islr.api import Recognizer
from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.capture.sources import read_source_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import MIRROR_ROWS, SHOULDERS
from edge_islr.features.body import estimate_body_rotation
from edge_islr.service.doctor import run_checks
from helpers import (
    find_free_endpoint,
    parse_json_lines,
    read_next_message,
    run_cli,
    start_process,
    write_config,
)
from splice import write_video
from synthetic import IMAGE_SIZE, generate_moving_frames, make_sign_clip

FIXED_POINT_ONE = 1 << 16  # Display matrix entries are 16.16 fixed-point numbers.
SIGN_PAIRS = list(itertools.product((1, -1), repeat=2))
MATRICES = [*((a, 0, 0, d) for a, d in SIGN_PAIRS), *((0, b, c, 0) for b, c in SIGN_PAIRS)]


def set_display_matrix(video, a, b, c, d):
    """Write the display matrix into the MP4 track header."""
    content = bytearray(video.read_bytes())
    struct.pack_into(
        ">5i",
        content,
        content.rindex(b"tkhd") + 44,
        a * FIXED_POINT_ONE,
        b * FIXED_POINT_ONE,
        0,
        c * FIXED_POINT_ONE,
        d * FIXED_POINT_ONE,
    )
    video.write_bytes(content)
    return video


@pytest.mark.parametrize(("a", "b", "c", "d"), MATRICES)
@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_is_transformed_by_the_display_matrix(tmp_path, seed, a, b, c, d):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 256, (*rng.choice(np.arange(2, 8), 2, replace=False), 3), np.uint8)
    video = write_video(tmp_path / "v.mp4", [(t / 30, blocks.repeat(16, 0).repeat(16, 1)) for t in range(3)])
    stored = [frame.data for frame in read_video_frames(video)]
    y, x = np.indices(stored[0].shape[:2])
    display_x, display_y = (values - values.min() for values in (a * x + c * y, b * x + d * y))
    for frame, image in zip(read_video_frames(set_display_matrix(video, a, b, c, d)), stored, strict=True):
        assert frame.size == (display_x.max() + 1, display_y.max() + 1)
        np.testing.assert_array_equal(frame.data[display_y, display_x], image)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_the_config_rotates_the_image_clockwise(tmp_path, degrees):
    video = write_video(tmp_path / "v.mp4", generate_moving_frames(1))
    rotated = next(read_source_frames(Config(source=str(video), camera={"rotate": degrees})))
    np.testing.assert_array_equal(rotated.data, np.rot90(next(read_video_frames(video)).data, -degrees // 90))
    assert rotated.size == rotated.data.shape[1::-1]


@pytest.mark.parametrize("seed", range(20))
def test_body_rotation_is_distinguished_from_leaning_and_from_back_and_profile_views(seed):
    rng = np.random.default_rng(seed)
    clip = make_sign_clip("olá", seed)
    xy = clip.xy[rng.integers(len(clip.t))]

    def rotate_landmarks(landmarks, degrees):
        pixels = (landmarks * IMAGE_SIZE) @ [1, 1j] * np.exp(1j * np.radians(degrees + rng.uniform(-35, 35)))
        return np.stack([pixels.real, pixels.imag], -1) / IMAGE_SIZE

    for degrees in (0, 90, 180, 270):
        assert estimate_body_rotation(rotate_landmarks(xy, degrees), IMAGE_SIZE) == degrees
    profile = xy.copy()
    profile[SHOULDERS] = xy[SHOULDERS].mean(0) + rng.normal(0, 0.005, (2, 2))
    assert (
        estimate_body_rotation(rotate_landmarks(xy[MIRROR_ROWS], 0), IMAGE_SIZE)
        == estimate_body_rotation(rotate_landmarks(profile, 0), IMAGE_SIZE)
        == 0
    )


def write_rotated_video(path, quarters, frames):
    return write_video(path, ((f.t, np.ascontiguousarray(np.rot90(f.data, quarters))) for f in frames))


@pytest.mark.parametrize(("quarters", "mirrored"), [(1, False), (2, False), (3, False), (1, True)])
@pytest.mark.slow
def test_the_doctor_reports_the_corrective_rotation(tmp_path, quarters, mirrored):
    video = write_rotated_video(tmp_path / "v.mp4", quarters, itertools.islice(generate_avatar_frames(), 3))

    def check_framing(rotate):
        camera = {"rotate": rotate, "mirrored": mirrored}
        config = Config(source=str(video), camera=camera, publish=find_free_endpoint())
        return next(finding for finding in run_checks(lambda: config) if finding.check == "framing")

    assert f"`camera.rotate: {90 * quarters}`" in check_framing(0).message
    assert check_framing(90 * quarters).level == "ok"


@pytest.mark.slow
def test_a_sideways_signer_produces_no_sign_event_until_the_camera_is_rotated(tmp_path):
    video = write_rotated_video(tmp_path / "v.mp4", 1, list(generate_avatar_frames(["barulho"]))[::3])
    messages = parse_json_lines(
        run_cli("run", "--source", video, "--publish", find_free_endpoint(), "--jsonl")
    )
    assert not {message["topic"] for message in messages} & {"sign", "partial", "unknown"}
    assert ("badly_framed", "sideways") in [(m.get("state"), m.get("framing")) for m in messages]
    rejected = run_cli("recognize", video, "--json")
    assert json.loads(rejected.stdout)["label"] is None and "`camera.rotate: 90`" in rejected.stderr

    config = write_config(tmp_path / "c.yaml", camera={"rotate": 90})
    assert json.loads(run_cli("recognize", video, "--json", "--config", config).stdout)["label"] == "barulho"
    recognizer = Recognizer(config=config)
    events = [event for frame in read_video_frames(video) for event in recognizer.push(frame.data, frame.t)]
    assert "barulho" in [event.guess.label for event in events + recognizer.finish() if event.topic == "sign"]


@pytest.mark.slow
def test_status_names_the_setting_for_a_body_that_is_upside_down(tmp_path):
    clip = make_sign_clip(None, seconds=120)
    endpoint = find_free_endpoint()
    save_clip(replace(clip, xy=1 - clip.xy), tmp_path / "c.npz")
    with start_process(
        "run", "--source", tmp_path / "c.npz", "--realtime", "--publish", endpoint, "--jsonl"
    ) as daemon:
        read_next_message(daemon, "status", state="badly_framed", framing="upside_down")
        assert "camera.rotate" in run_cli("status", "--publish", endpoint).stdout
