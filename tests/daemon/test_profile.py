import importlib.util
import json

import numpy as np
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from helpers import find_free_endpoint, parse_json_lines, run_cli, run_expecting_error
from splice import write_video
from synthetic import generate_moving_frames

pytestmark = pytest.mark.slow

HAS_MEDIAPIPE = bool(importlib.util.find_spec("mediapipe"))


def test_a_profile_times_every_step_of_the_real_daemon(avatar_video):
    report = json.loads(
        run_cli(
            "profile", "--source", avatar_video, "--no-realtime", "--json", "--budget", "skipped=0"
        ).stdout
    )
    steps = report["steps"]
    assert {"decode", "hop.frames", "network.pose", "network.hand", "impute", "encode", "classify"} < set(
        steps
    )
    assert all(0 < times["p50"] <= times["p95"] <= times["p99"] for times in steps.values())
    assert steps["capture-to-publish"]["calls"] == steps["hop.events"]["calls"] > 0
    assert (
        report["frames"] == steps["track"]["calls"] == steps["decode"]["calls"] and not report["over_budget"]
    )
    assert list(report["processes"]) == ["capture", "landmarks", "classifier", "supervisor"]
    assert report["processes"]["landmarks"]["cpu_percent"] > 0 and report["memory_mb"] > 100


def test_a_budget_that_is_exceeded_sets_the_exit_status():
    result = run_cli("profile", "--seconds", 1, "--budget", "0.001", "--budget", "memory=99999", status=1)
    assert (
        "capture-to-publish is" in result.stderr and "memory" not in result.stderr and "p99" in result.stdout
    )
    assert "NAME=NUMBER" in run_expecting_error("profile", "--budget", "speed=fast")


def test_an_empty_scene_runs_the_detector_every_two_seconds_and_the_spotter_rarely(tmp_path):
    background = next(generate_moving_frames(1))[1]
    video = write_video(tmp_path / "v.mp4", ((index / 30, background) for index in range(300)))
    report = json.loads(run_cli("profile", "--source", video, "--no-realtime", "--json").stdout)
    calls = {step: times["calls"] for step, times in report["steps"].items()}
    assert report["frames"] == 300 and calls["network.detector"] <= 6 and calls["spot"] <= 30
    assert "network.pose" not in calls and "classify" not in calls


def test_a_person_who_enters_an_empty_scene_and_signs_immediately_is_recognised(tmp_path):
    # The hands rise 0.1 s after frame 12.
    signing = [frame.data for frame in generate_avatar_frames(["barulho"])][12:]
    background = np.repeat(signing[0][:, :1], 640, axis=1)
    walking = [
        np.concatenate([image[:, shift:], background[:, :shift]], axis=1)
        for image, shift in zip([signing[0]] * 12, range(480, 0, -40), strict=True)
    ]
    video = write_video(
        tmp_path / "v.mp4",
        ((index / 30, image) for index, image in enumerate([background] * 100 + walking + signing)),
    )
    messages = parse_json_lines(
        run_cli("run", "--source", video, "--publish", find_free_endpoint(), "--jsonl")
    )
    assert [message["label"] for message in messages if message["topic"] == "sign"] == ["barulho"]


def test_compare_profiles_the_holistic_tracker_or_reports_the_missing_extra():
    if not HAS_MEDIAPIPE:
        assert "`mediapipe` extra" in run_expecting_error("profile", "--compare", status=1)
        return
    report = json.loads(run_cli("profile", "--compare", "--seconds", 2, "--json").stdout)
    assert (report["tracker"], report["stock"]["tracker"]) == ("fast", "mediapipe")
    assert report["stock"]["steps"]["track"]["calls"]
