"""`evaluate --stream`, and training with negatives."""

import json
import os

import numpy as np
import pytest

from edge_islr.core.clips import save_clip
from edge_islr.features.body import KNUCKLES
from edge_islr.model.model_file import read_model
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import Event
from edge_islr_train.evaluation.splicing import SignAnnotation, splice_recordings
from edge_islr_train.evaluation.stream_scores import (
    StreamResult,
    compute_edit_distance,
    score_streams,
)
from helpers import SUPPORT, run_cli, run_expecting_error
from synthetic import SIGNS, make_sign_clip, make_sign_stream, write_dataset
from transforms import scale_and_shift


def make_event(label, start, topic="sign"):
    return Event(topic, Guess(label, 0.9, [(label, 0.9)]), start, start + 1, start + 1)


def test_an_event_counts_once_and_only_with_the_right_label_and_time():
    signs = [
        SignAnnotation("a", 0, 1, 1.1),
        SignAnnotation("b", 2, 3, None),
        SignAnnotation("c", 4, 5, None),
        SignAnnotation("d", 6, 7, None),
    ]
    events = [
        make_event("a", 0),
        make_event("a", 0.5),
        make_event("x", 2),
        make_event("c", 8),
        make_event("d", 6, "unknown"),
    ]
    scores = score_streams([StreamResult(signs, events, 1800)])
    assert (scores["precision"], scores["recall"], scores["f1"]) == (0.25, 0.25, 0.25)
    assert (scores["false_events_per_hour"], scores["hours"], scores["word_error_rate"]) == (6, 0.5, 0.75)
    assert scores["delay_ms"]["median"] == -100 and scores["calibration_error"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "edits"), [("", "abc", 3), ("abc", "ac", 1), ("kitten", "sitting", 3)]
)
def test_edit_distance(hypothesis, reference, edits):
    assert (
        compute_edit_distance(hypothesis, reference) == compute_edit_distance(reference, hypothesis) == edits
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_spliced_stream_has_no_discontinuity(seed):
    recordings = [
        (label, scale_and_shift(make_sign_clip(label, index), 1 - index / 9, (index / 20, 0)))
        for index, label in enumerate([*SIGNS] * 2)
    ]
    stream = splice_recordings(recordings, np.random.default_rng(seed), rests=False)
    steps = np.linalg.norm(np.diff(stream.clip.xy[:, KNUCKLES], axis=0), axis=2).max(1)
    between = [
        (a.end + 0.01 < stream.clip.t[1:]) & (stream.clip.t[1:] < b.start + 0.01)
        for a, b in zip(stream.signs, stream.signs[1:], strict=False)
    ]
    assert steps[np.any(between, axis=0)].max() < steps[~np.any(between, axis=0)].max()
    assert len({int(frames.sum()) for frames in between}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--no-rests"]], ids=str)
def test_a_data_set_is_played_as_streams(model, tmp_path, options):
    dataset = write_dataset(tmp_path, signers=["p4", "p5"])
    result = json.loads(run_cli("evaluate", dataset, "--model", model, "--stream", "--json", *options).stdout)
    assert result["signs"] == 24 and result["f1"] > 0.9 and result["split"] == "unseen signers"
    assert set(result["signers"]) == {"p4", "p5"} and result["delay_ms"]["signs"] == (0 if options else 24)


@pytest.mark.slow
def test_a_continuous_recording_is_scored_as_one_stream(model, tmp_path):
    clip, annotations = make_sign_stream(["olá", None, "sim", "maçã"])
    save_clip(clip, tmp_path / "visit.npz")
    rows = "".join(f"visit.npz,{label},{start + 0.4},{end - 0.4}\n" for label, start, end in annotations[:2])
    (tmp_path / "manifest.csv").write_text(f"path,label,start,end\n{rows}", "utf-8")
    table = run_cli("evaluate", tmp_path, "--model", model, "--stream", "--out", tmp_path / "out").stdout
    result = json.loads((tmp_path / "out/stream.json").read_text())
    assert (result["recall"], result["false_events"]) == (1, 1) and "0.800" in table
    assert result["hours"] == pytest.approx(clip.t[-1] / 3600) and result["delay_ms"]["p95"] < 100


@pytest.mark.slow
def test_a_protocol_plays_each_signer_to_a_model_of_the_others(synthetic_dataset, tiny_network_options):
    result = json.loads(
        run_cli(
            "evaluate", synthetic_dataset, "--test-signer", "p2", "--stream", "--json", *tiny_network_options
        ).stdout
    )
    assert result["signs"] == 12 and set(result["signers"]) == {"p2"} and result["split"] == "unseen signers"


@pytest.mark.slow
def test_training_uses_recorded_negatives_and_excludes_a_signer(synthetic_dataset, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    save_clip(make_sign_stream(["olá"] * 3)[0], tmp_path / "waving.npz")
    options = (
        "--network",
        "tiny_network:make",
        "--epochs",
        1,
        "--without-signer",
        "p3",
        "--out",
        tmp_path / "m.onnx",
    )
    run_cli("train", synthetic_dataset, "--negatives", tmp_path / "waving.npz", *options)
    training = read_model(tmp_path / "m.onnx").info.training
    assert (training["clips"], training["negatives"]) == (24, 1)
    assert "no class for negatives" in run_expecting_error(
        "train", synthetic_dataset, "--negatives", synthetic_dataset, "--recipe", "paper", *options
    )
