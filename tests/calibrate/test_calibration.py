"""Fitting confidence and thresholds, and the `calibrate` command."""

import json

import numpy as np
import pytest

from edge_islr.api import Recognizer
from edge_islr.core.clips import save_clip
from edge_islr.model.calibration import FEATURE_COLUMNS, FEATURE_NAMES, Calibration, compute_probabilities
from edge_islr.model.model_file import read_model
from edge_islr.recognition.confidence import MODEL_FIT, Trial, adapt_calibrations
from edge_islr.recognition.exemplar_index import WindowEvidence
from edge_islr.recognition.scorer import Query, Scorer
from edge_islr_train.evaluation.stream_scores import compute_calibration_error
from helpers import run_cli, run_expecting_error
from synthetic import make_sign_clip, write_dataset


@pytest.mark.parametrize("seed", range(5))
def test_fitted_confidence_is_a_probability(seed):
    rng = np.random.default_rng(seed)
    prior = Calibration(weights={"similarity": 2}, threshold=0.7)
    true_slope = rng.uniform(1.5, 2.6)
    features = np.zeros((3000, 3, len(FEATURE_NAMES)))
    features[..., FEATURE_COLUMNS["constant"]] = 1
    similarities = features[..., FEATURE_COLUMNS["similarity"]] = rng.normal(-0.5, 1.5, features.shape[:2])
    probabilities = compute_probabilities(true_slope * similarities - 1)
    targets = (rng.random((len(features), 1)) > probabilities.cumsum(1)).sum(1)
    trials = [
        Trial(Query(WindowEvidence(list("abc"), np.full(3, -1), rows, 3, 1)), [*"abc", None][target])
        for rows, target in zip(features, targets, strict=True)
    ]
    taught, trained = adapt_calibrations(trials, (prior, prior))
    assert taught.weights["constant"] == pytest.approx(-1, abs=0.2)
    assert taught.weights["similarity"] == pytest.approx(true_slope, abs=0.15)
    predictions = [Scorer((taught, trained), 3).predict_label(trial.query) for trial in trials]
    outcomes = [(p.confidence, p.best == trial.label) for p, trial in zip(predictions, trials, strict=True)]
    assert compute_calibration_error(*np.array(outcomes).T) < 0.03
    assert taught.threshold == pytest.approx(1 - 1 / (MODEL_FIT.wrong_word_cost + 1), abs=0.05)
    # A kind of sign that no positive trial shows keeps its prior.
    negatives = [trial for trial in trials if trial.label is None]
    assert trained == prior and adapt_calibrations(negatives, (prior, prior)) == (prior, prior)


@pytest.mark.slow
def test_teach_fits_a_calibration_only_with_several_signers(synthetic_dataset, tmp_path):
    run_cli("teach", synthetic_dataset, "--only", "--out", tmp_path / "three.onnx")
    assert read_model(tmp_path / "three.onnx").info.taught_calibration is not None
    unseen = write_dataset(tmp_path / "unseen", signers=["p4"])
    assert Recognizer(tmp_path / "three.onnx").recognize(unseen / "p4/sim-0.npz").label == "sim"
    run_cli("teach", unseen, "--only", "--out", tmp_path / "one.onnx")
    assert read_model(tmp_path / "one.onnx").info.taught_calibration is None


@pytest.mark.slow
def test_a_taught_model_is_calibrated_on_recordings_that_it_was_not_taught(tmp_path):
    """Two of the site's three signers are new. The first one's recordings are the model's own exemplars."""
    model = tmp_path / "m.onnx"
    run_cli("teach", write_dataset(tmp_path / "staff", signers=["p1"]), "--only", "--out", model)
    site = write_dataset(tmp_path / "site", signers=["p1", "p4", "p5"])
    result = json.loads(run_cli("calibrate", site, "--model", model, "--out", model, "--json").stdout)
    assert (result["clips"], result["after"]["right"]) == (24, 24)
    info = read_model(model).info
    assert info.taught_calibration is not None and len(info.taught) == 3


@pytest.mark.slow
def test_calibration_rejects_site_negatives_and_keeps_its_signs(model, tmp_path):
    """The negatives are a known sign with a vertical hand offset, which the model accepts at first."""
    dataset = write_dataset(tmp_path / "site", signers=["p4", "p5"])
    output_path = tmp_path / "site.onnx"
    for index, shift in enumerate(np.linspace(0.15, 0.3, 12)):
        clip = make_sign_clip("olá", index)
        clip.xy[:, 522:, 1] += shift
        save_clip(clip, tmp_path / f"negatives/{index}.npz")
    options = "--model", model, "--negatives", tmp_path / "negatives", "--out", output_path, "--json"
    result = json.loads(run_cli("calibrate", dataset, *options).stdout)
    assert (result["clips"], result["negatives"], result["after"]["right"]) == (24, 12, 24)
    assert result["after"]["negatives_accepted"] < result["before"]["negatives_accepted"]
    before, after = read_model(model).info, read_model(output_path).info
    assert after.calibration != before.calibration and after.labels == before.labels
    assert Recognizer(output_path).recognize(dataset / "p4/sim-0.npz").label == "sim"


@pytest.mark.slow
def test_calibration_on_too_few_clips_is_rejected(model, synthetic_dataset, tmp_path):
    line = run_expecting_error(
        "calibrate", synthetic_dataset / "p1/sim-0.npz", "--model", model, "--out", tmp_path / "m.onnx"
    )
    assert "at least 20 clips" in line and not (tmp_path / "m.onnx").exists()
