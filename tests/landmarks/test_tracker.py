import importlib.util
import itertools

import numpy as np
import psutil
import pytest

from agreement import measure_hand_agreement
from edge_islr.avatar.figure import SKIN, draw_avatar
from edge_islr.avatar.trajectories import load_starter_trajectories
from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import load_clip
from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.core.skeleton import FACE, HAND_ROWS, LEFT_HAND, MIRROR_ROWS, POSE, RIGHT_HAND
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.landmarks.region import UP, Region
from edge_islr.landmarks.tracker import create_tracker
from edge_islr.utils import profiler
from helpers import find_free_endpoint, parse_json_lines, run_cli
from splice import write_video
from synthetic import generate_moving_frames

HAS_MEDIAPIPE = bool(importlib.util.find_spec("mediapipe"))
CLIP_NAMES = ["u05/sleep-02", "u06/hi-02", "u09/university-02", "u01/arabic-02"]
# On four clips, rounding changes the full network's distance by a third, so it gets one clip per signer.
PER_SIGNER_CLIP_NAMES = [*CLIP_NAMES, "u03/eat-02", "u04/go-02", "u08/please-02", "u10/uae-02", "u12/what-02"]


@pytest.fixture(scope="module")
def reader():
    return ClipReader(load_config(), face=True)


@pytest.mark.parametrize("seed", range(20))
def test_crop_coordinates_map_back_to_image_coordinates(seed):
    rng = np.random.default_rng(seed)
    region = Region(complex(*rng.uniform(90, 110, 2)), rng.uniform(60, 120) * np.exp(1j * rng.uniform(0, 7)))
    x, y = rng.integers(90, 110, 2)
    image = np.zeros((200, 200, 3), np.uint8)
    image[y - 1 : y + 2, x - 1 : x + 2] = 255
    weights = region.crop_image(image, 224)[0, :, :, 0].astype(float)
    centroid = (np.indices(weights.shape)[::-1] * weights).sum((1, 2)) / weights.sum()
    assert abs(region.to_image_coordinates(centroid[None], 224)[0] - complex(x, y)) < 0.2


def test_an_aligned_region_has_its_edge_point_at_the_top():
    region = Region.from_edge_point(50 + 50j, 80 + 90j, UP)
    assert region.to_image_coordinates(np.array([[50, 0]]), 100)[0] == pytest.approx(80 + 90j)


@pytest.mark.parametrize("backend", ["cpu", "onnxruntime"])
@pytest.mark.parametrize(
    ("effort", "distance", "names"), [("high", 0.02, PER_SIGNER_CLIP_NAMES), ("auto", 0.045, CLIP_NAMES)]
)
@pytest.mark.slow
def test_the_fast_tracker_agrees_with_holistic(data_directory, backend, effort, distance, names):
    """Holistic uses the full hand network. The lite network, the default on a CPU, deviates more."""
    reader = ClipReader(Config(backend=backend, tracker={"effort": effort}), face=True)
    pairs = [
        (
            reader.read_clip(data_directory / f"arsl10/{n}.mp4"),
            load_clip(data_directory / f"arsl10-holistic/{n}.npz"),
        )
        for n in names
    ]
    agreement = measure_hand_agreement(pairs)
    assert agreement["recall"] >= 0.95 and agreement["median_distance"] < distance
    for rows in (FACE, slice(POSE.start, POSE.start + 15)):
        assert (
            np.nanmedian(
                np.concatenate([abs(actual.xy - expected.xy)[:, rows] for actual, expected in pairs])
            )
            < 0.01
        )


@pytest.mark.slow
def test_landmarks_depend_neither_on_the_previous_recording_nor_on_the_face(data_directory, reader):
    first = reader.read_clip(data_directory / "asl20/milk.mkv")
    reader.read_clip(data_directory / "hd/ksl-good.mp4")
    np.testing.assert_array_equal(reader.read_clip(data_directory / "asl20/milk.mkv").xy, first.xy)
    faceless = ClipReader(load_config(), face=False).read_clip(data_directory / "asl20/milk.mkv")
    np.testing.assert_array_equal(faceless.xy[:, FACE.stop :], first.xy[:, FACE.stop :])
    assert np.isnan(faceless.xy[:, FACE]).all() and not np.isnan(first.xy[:, FACE]).any()


@pytest.mark.slow
def test_handedness_comes_from_the_pose(data_directory, reader, tmp_path):
    video = data_directory / "arsl10/u06/hi-02.mp4"
    flipped = write_video(
        tmp_path / "v.mp4", ((f.t, f.data[:, ::-1].copy()) for f in read_video_frames(video))
    )
    original = reader.read_clip(video).xy
    mirrored = reader.read_clip(flipped).xy[:, MIRROR_ROWS] * [-1, 1] + [1, 0]
    assert (original[:, RIGHT_HAND, 1] < 0.5).any() and not (original[:, LEFT_HAND, 1] < 0.5).any()
    assert np.nanmedian(abs(original - mirrored)[:, RIGHT_HAND]) < 0.01


@pytest.mark.skipif(not HAS_MEDIAPIPE, reason="needs the mediapipe extra, which has a venv of its own")
@pytest.mark.slow
def test_the_holistic_tracker_extracts_the_reference_landmarks_in_any_order(data_directory, tmp_path):
    rows = "".join(f"{data_directory}/arsl10/{name}.mp4,x\n" for name in CLIP_NAMES[:2])
    (tmp_path / "manifest.csv").write_text(f"path,label\n{rows}")
    run_cli("extract", tmp_path, "--out", tmp_path / "out", "--tracker", "mediapipe", "--jobs", 1)
    for name in CLIP_NAMES[:2]:
        (path,) = (tmp_path / "out").glob(f"**/{name}.npz")
        clip, reference = load_clip(path), load_clip(data_directory / f"arsl10-holistic/{name}.npz")
        assert clip.tracker == "mediapipe" and np.nanmedian(abs(clip.xy - reference.xy)) < 0.002


@pytest.mark.skipif(not HAS_MEDIAPIPE, reason="needs the mediapipe extra, which has a venv of its own")
@pytest.mark.slow
def test_the_daemon_runs_on_the_holistic_tracker_and_reports_a_mismatch(data_directory, model):
    source = data_directory / "arsl10/u06/hi-02.mp4"
    result = run_cli(
        "run",
        "--source",
        source,
        "--model",
        model,
        "--tracker",
        "mediapipe",
        "--publish",
        find_free_endpoint(),
        "--jsonl",
    )
    assert (
        len([message for message in parse_json_lines(result) if message["topic"] in ("sign", "unknown")]) == 1
    )
    assert "trained on landmarks from generated, and these come from mediapipe" in result.stderr


@pytest.mark.skipif(HAS_MEDIAPIPE, reason="needs a venv without the mediapipe extra")
@pytest.mark.slow
def test_without_the_extra_the_holistic_tracker_prints_an_install_hint(tmp_path):
    video = write_video(tmp_path / "v.mp4", [(0, np.zeros((32, 32, 3), np.uint8))])
    assert (
        "`mediapipe` extra"
        in run_cli("extract", video, "--out", tmp_path / "o", "--tracker", "mediapipe", status=1).stderr
    )


def track_hands(images):
    tracker = create_tracker(load_config(), face=False)
    return np.array([tracker.track_frame(image, index / 30)[HAND_ROWS] for index, image in enumerate(images)])


@pytest.mark.slow
def test_a_hand_that_crosses_the_face_stays_tracked_and_is_not_duplicated():
    start = load_starter_trajectories()["amarelo"].sample_hands(1.2)
    positions = np.linspace(-0.6 - 0.4j, 0.5 - 0.6j, 30)
    hands = track_hands(
        draw_avatar(np.array([start[0], start[1] - start[1, 9] + position])) for position in positions
    )
    assert np.isfinite(hands[:, 1]).all((1, 2)).mean() > 0.9 and not (hands[:, 0, 9, 1] < 0.8).any()


@pytest.mark.slow
def test_hands_that_touch_both_stay_tracked():
    right = load_starter_trajectories()["barulho"].sample_hands(1.2)[1]
    right = right - right[9] + 0.3j
    gaps = np.r_[0.5:0.07:15j, 0.07:0.5:15j]
    hands = track_hands(draw_avatar(np.array([-(right - gap).conj(), right - gap])) for gap in gaps)
    assert np.isfinite(hands).all((1, 2, 3)).mean() > 0.8 and hands[-1, 0, 9, 0] > 0.5 > hands[-1, 1, 9, 0]


@pytest.mark.slow
def test_hands_with_no_body_yield_no_landmarks():
    image = next(itertools.islice(generate_avatar_frames(["barulho"]), 40, None)).data
    skin = np.abs(image.astype(int) - SKIN).sum(2) < 12
    assert (
        skin.any()
        and np.isnan(track_hands([np.where(skin[..., None], image, 90).astype(np.uint8)] * 3)).all()
    )


@pytest.mark.slow
def test_memory_does_not_grow_over_a_thousand_clips(reader, tmp_path):
    video = write_video(tmp_path / "v.mp4", generate_moving_frames(2))
    sizes = [psutil.Process().memory_info().rss for _ in range(1000) if reader.read_clip(video)]
    assert sizes[-1] - sizes[500] < 10e6 and psutil.Process().num_fds() < 100


@pytest.mark.parametrize("fps", [30, 60])
@pytest.mark.slow
def test_the_networks_run_15_times_a_second_and_the_hands_move_on_every_frame(fps, monkeypatch):
    monkeypatch.setattr(profiler, "_timings", [])
    tracker = create_tracker(load_config(backend="cpu"), face=False)
    start = load_starter_trajectories()["amarelo"].sample_hands(1.2)
    positions = np.linspace(-1.1 + 0.3j, -0.2 + 0.3j, fps // 2)
    images = (draw_avatar(np.array([start[0], start[1] - start[1, 9] + position])) for position in positions)
    knuckle_x = np.array(
        [tracker.track_frame(image, index / fps)[RIGHT_HAND][9, 0] for index, image in enumerate(images)]
    )
    assert [step for step, _ in profiler.drain_timings()].count("network.hand") <= 9
    assert (np.diff(knuckle_x[fps // 10 :]) > 0).all()


@pytest.mark.slow
def test_openvino_limited_to_avx2_tracks_and_recognises(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    video = write_video(
        tmp_path / "v.mp4", ((frame.t, frame.data) for frame in generate_avatar_frames(["barulho"]))
    )
    assert "barulho" in run_cli("recognize", video).stdout
