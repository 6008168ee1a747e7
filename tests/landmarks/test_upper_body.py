import numpy as np
import pytest

from edge_islr.avatar.figure import draw_avatar
from edge_islr.avatar.trajectories import load_starter_trajectories
from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.config import Config
from edge_islr.inference import onnxruntime
from edge_islr.landmarks.body import (
    HEATMAP_STRIDE,
    compute_detection_region,
    detect_people,
    estimate_pose,
    find_heatmap_peaks,
)
from edge_islr.landmarks.networks import ensure_onnx_network
from edge_islr.landmarks.tracker import create_tracker
from edge_islr.landmarks.upper_body import estimate_upper_body
from edge_islr.utils import profiler


@pytest.fixture(scope="module")
def networks():
    return {
        name: onnxruntime.load_network(ensure_onnx_network(name))
        for name in ("detector", "pose", "upper_body")
    }


def draw_signer(hand_position):
    left, right = load_starter_trajectories()["amarelo"].sample_hands(1.2)
    return draw_avatar(np.array([left, right - right[9] + hand_position]))


def estimate_full_pose(networks, image):
    (person,) = detect_people(
        networks["detector"], image, compute_detection_region(image, Config().camera.area)
    )
    coarse_pose = estimate_pose(networks["pose"], image, person.region)
    return estimate_pose(networks["pose"], image, coarse_pose.region)


@pytest.mark.parametrize("seed", range(10))
def test_heatmap_peaks_have_subcell_precision(seed):
    centres = np.random.default_rng(seed).uniform(5, 35, (4, 2))
    offsets = np.indices((40, 40))[::-1] - centres[:, :, None, None]
    peaks, scores = find_heatmap_peaks(2 - (offsets**2).sum(1))
    np.testing.assert_allclose(peaks, centres * HEATMAP_STRIDE, atol=0.1 * HEATMAP_STRIDE)
    assert ((scores > 0.8) & (scores < 0.9)).all()


@pytest.mark.slow
def test_a_moved_hand_agrees_with_the_full_pose(networks):
    previous = estimate_full_pose(networks, draw_signer(-0.3 + 0.4j))
    image = draw_signer(-0.8 - 0.2j)
    actual = estimate_upper_body(networks["upper_body"], image, previous)
    expected = estimate_full_pose(networks, image)
    assert abs(previous.landmarks[16] - expected.landmarks[16]) > 0.5 * expected.shoulder_width
    assert (
        np.abs(actual.landmarks - expected.landmarks)[[0, 11, 12, 16]].max() < 0.15 * expected.shoulder_width
    )


@pytest.mark.slow
def test_a_person_who_has_moved_or_left_requires_the_full_pose(networks):
    image = draw_signer(-0.3 + 0.4j)
    previous = estimate_full_pose(networks, image)
    assert estimate_upper_body(networks["upper_body"], image, previous)
    for changed in (np.roll(image, round(previous.shoulder_width / 2), axis=1), np.full_like(image, 120)):
        assert estimate_upper_body(networks["upper_body"], changed, previous) is None


@pytest.mark.slow
def test_only_low_effort_uses_the_upper_body_network(monkeypatch):
    monkeypatch.setattr(profiler, "_timings", [])
    frames = list(generate_avatar_frames(["barulho"]))
    steps = {}
    for effort in ("low", "high"):
        tracker = create_tracker(Config(backend="cpu", tracker={"effort": effort}), face=False)
        for frame in frames:
            tracker.track_frame(frame.data, frame.t)
        steps[effort] = [step for step, _ in profiler.drain_timings()]
    assert steps["low"].count("network.upper_body") > steps["low"].count("network.pose")
    assert "network.upper_body" not in steps["high"]
