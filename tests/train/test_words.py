"""`evaluate` reports thresholded results beside top-1 accuracy."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.clips import save_clip
from edge_islr_train.training.recipes import make_plan, warn_if_undertrained
from helpers import run_cli
from synthetic import make_sign_clip, make_sign_stream


@pytest.mark.slow
def test_accepted_rejected_and_false_predictions_are_counted_and_plotted(model, tmp_path):
    empty_clip = replace(make_sign_clip("sim"), xy=make_sign_clip("sim").xy * np.nan)
    clips = {
        "olá/1": make_sign_clip("olá", 1),
        "sim/1": make_sign_clip("sim", 1),
        "sim/2": make_sign_clip("olá", 2),
        "sim/3": empty_clip,
    }
    for name, clip in clips.items():
        save_clip(clip, tmp_path / f"data/{name}.npz")
    waving = make_sign_stream([None, "olá", None, "olá"])[0]
    save_clip(waving, tmp_path / "waving.npz")
    output_directory = tmp_path / "out"
    options = "--model", model, "--negatives", tmp_path / "waving.npz", "--out", output_directory
    text = run_cli("evaluate", tmp_path / "data", *options).stdout
    assert "right word for 50.0% of the signs, a wrong word for 25.0% and none for 25.0%" in text

    result = json.loads((output_directory / "results.json").read_text())
    assert result["false_words"] == {"olá": 2} and result["signs"]["olá"]["right_words"] == 1
    assert result["false_words_per_minute"] == pytest.approx(2 * 60 / waving.t[-1])
    assert result["top5"] >= 0.75 and set(result["signs"]) <= {"maçã", "olá", "sim"}
    lowest, *_, highest = result["thresholds"]
    assert (lowest["right_words"], lowest["refusals"]) == (0.5, 0.25) and lowest["false_words_per_minute"] > 0
    assert (highest["refusals"], highest["false_words_per_minute"]) == (1, 0)
    rows = csv.DictReader((output_directory / "predictions.csv").read_text("utf-8").splitlines())
    assert [row["word"] for row in rows] == ["olá", "sim", "olá", ""]
    lines = re.findall(
        r'<polyline class="line (\w+)" points="0.0,(\S+)',
        (output_directory / "report.html").read_text("utf-8"),
    )
    assert lines[:3] == [("right_words", "110.0"), ("wrong_words", "165.0"), ("refusals", "165.0")]
    assert lines[3][0] == "false_words_per_minute"


@pytest.mark.slow
def test_teach_and_evaluate_give_a_baseline_on_the_wlasl_split(data_directory, tmp_path):
    dataset_options = (data_directory / "wlasl", "--commonest", 20)
    model = tmp_path / "m.onnx"
    run_cli("teach", *dataset_options, "--only", "--out", model)
    result = json.loads(run_cli("evaluate", *dataset_options, "--model", model, "--json").stdout)
    assert len(result["signs"]) <= 20 and result["top5"] >= result["accuracy"] > 0.6
    assert result["right_words"] < result["accuracy"] and result["wrong_words"] < 0.1


@pytest.mark.parametrize(
    ("epochs", "clips", "is_warned"), [(None, 40, False), (30, 40, True), (30, 900, False), (5, 9000, True)]
)
def test_too_few_epochs_log_a_warning(caplog, epochs, clips, is_warned):
    warn_if_undertrained(make_plan(epochs=epochs), clips)
    assert ("undertrained" in caplog.text) == is_warned
