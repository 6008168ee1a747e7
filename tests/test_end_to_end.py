"""From videos to a subscriber, with a signer who is not in the training set."""

import json

import pytest

from helpers import (
    SUBSCRIBER,
    find_free_endpoint,
    parse_json_lines,
    parse_sign_events,
    run_cli,
    start_process,
)
from splice import score_sign_messages, splice_videos

pytestmark = pytest.mark.slow

LABELS = ["arabic", "hi", "sleep", "university"]
TRAINING_SIGNERS = ["u01", "u04", "u05"]
UNSEEN_SIGNER = "u10"


@pytest.fixture(scope="module")
def video_dataset(data_directory, tmp_path_factory):
    """A manifest of real videos. The module's tests use one cache, so each video is extracted once."""
    directory = tmp_path_factory.mktemp("videos")
    rows = [
        f"{data_directory}/arsl10/{signer}/{label}-0{repetition}.mp4,{label},{signer}"
        for signer in TRAINING_SIGNERS
        for label in LABELS
        for repetition in (1, 2, 3)
    ]
    (directory / "manifest.csv").write_text("\n".join(["path,label,signer", *rows]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory / "cache"))
        yield directory / "manifest.csv"


@pytest.mark.timeout(1200)  # A whole training takes minutes on a CPU without bfloat16.
def test_trained_model_publishes_the_signs_of_a_spliced_video_deterministically(
    data_directory, video_dataset, tmp_path
):
    pytest.importorskip("torch")
    model_path = tmp_path / "m.onnx"
    run_cli("train", video_dataset, "--out", model_path)
    videos = [
        (data_directory / f"arsl10/{UNSEEN_SIGNER}/{label}-0{repetition}.mp4", label)
        for repetition in (1, 2)
        for label in LABELS
    ]
    video_path = tmp_path / "spliced.mp4"
    annotations = splice_videos(videos, video_path, fps=15)
    endpoint = find_free_endpoint()
    arguments = ["run", "--source", video_path, "--model", model_path, "--publish", endpoint, "--jsonl"]
    with start_process(endpoint, command=SUBSCRIBER) as subscriber:
        published = parse_sign_events(run_cli(*arguments, "--wait-for-subscriber"))
        received = [json.loads(subscriber.stdout.readline()) for _ in published]
    assert score_sign_messages(received, annotations)["f1"] >= 0.85
    assert parse_sign_events(run_cli(*arguments)) == published


def test_recognize_labels_a_sign_video_and_rejects_a_video_without_signing(
    data_directory, video_dataset, tmp_path
):
    """The model is taught, not trained, so that the exact labels depend only on the bundled weights."""
    run_cli("teach", video_dataset, "--only", "--out", tmp_path / "m.onnx")
    paths = [
        data_directory / f"arsl10/{UNSEEN_SIGNER}/sleep-03.mp4",
        data_directory / "no-signs/people-detection.mp4",
    ]
    results = parse_json_lines(run_cli("recognize", *paths, "--model", tmp_path / "m.onnx", "--json"))
    assert [result["label"] for result in results] == ["sleep", None]
