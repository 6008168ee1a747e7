"""The starter model, on rendered avatar frames."""

import json

import numpy as np
import pytest

from edge_islr.avatar.trajectories import load_starter_trajectories
from edge_islr.capture.avatar import DEMO_NAME, DEMO_SIGNS, generate_avatar_frames
from edge_islr.model.model_file import DEFAULT_MODEL_PATH, read_model
from helpers import find_free_endpoint, parse_json_lines, read_next_message, run_cli, start_process
from splice import write_video


@pytest.mark.slow
def test_headless_demo_recognizes_its_signs_and_its_name_and_logs_that_they_are_synthetic():
    result = run_cli("demo", "--headless", "--publish", find_free_endpoint())
    rows = [line.split() for line in result.stdout.splitlines()]
    pairs = [row[3:6:2] for row in rows if row[2] == "signed"]
    assert [row[2:6] for row in rows if row[2] != "signed"] == [
        ["spelled", DEMO_NAME, "recognised", DEMO_NAME]
    ]
    correct = {reference for reference, hypothesis in pairs if reference == hypothesis}
    assert len(DEMO_SIGNS) == 10
    assert len(correct) >= 9
    assert all(hypothesis in (reference, "(unknown)") for reference, hypothesis in pairs)
    assert "synthetic" in result.stderr


@pytest.mark.slow
def test_demo_publishes_status_first_and_plays_in_real_time():
    with start_process("demo", "--jsonl", "--publish", find_free_endpoint()) as demo:
        assert json.loads(demo.stdout.readline())["state"] == "starting"
        assert read_next_message(demo, "partial")["visit"] == 1
        assert read_next_message(demo, "sign")["label"] == DEMO_SIGNS[0]


@pytest.mark.slow
def test_recognize_uses_the_default_model(tmp_path):
    video = write_video(
        tmp_path / "v.mp4", ((frame.t, frame.data) for frame in generate_avatar_frames(["barulho"]))
    )
    assert parse_json_lines(run_cli("recognize", video, "--json"))[0]["label"] == "barulho"


def test_default_model_is_small_and_has_the_avatar_labels():
    assert DEFAULT_MODEL_PATH.stat().st_size < 15e6
    assert list(read_model(None).info.labels) == list(load_starter_trajectories())


@pytest.mark.parametrize("sign", load_starter_trajectories())
def test_avatar_trajectory_is_continuous_from_rest_to_rest(sign):
    trajectory = load_starter_trajectories()[sign]
    hands = np.array([trajectory.sample_hands(t) for t in np.arange(0, trajectory.total_seconds, 1 / 60)])
    assert np.abs(np.diff(hands, axis=0)).max() < 0.2
    assert hands[[0, -1], :, 9].imag.min() > 1.5
