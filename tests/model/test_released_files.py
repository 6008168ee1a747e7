"""Models, clips, a manifest and a config that a released version wrote still give its results.

That version's own commands made the files under `released`, from the gestures in `synthetic`. The `.jsonl`
files are what its `recognize --json` printed. The network is a very small one, to keep the files small.
"""

import json

import numpy as np
import pytest

from edge_islr.core.clips import load_clip, save_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS, prepare_steps
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.model.encoder import read_encoder_bytes
from edge_islr.model.model_file import METADATA_KEY, read_model
from edge_islr.model.onnx_metadata import read_metadata
from helpers import RELEASED, RELEASED_DC9E676, parse_json_lines, run_cli
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["trained", "taught"])
@pytest.mark.parametrize("release", [RELEASED, RELEASED_DC9E676], ids=lambda release: release.name)
def test_a_released_model_gives_the_same_labels(release, name):
    """Confidences differ, since the encoder checks every model and its confidence model has been refitted."""
    expected = [json.loads(line) for line in (release / f"{name}.jsonl").read_text().splitlines()]
    files = [release / line["file"] for line in expected]
    options = "--config", RELEASED / "config.yaml", "--model", release / f"{name}.onnx", "--json"
    actual = parse_json_lines(run_cli("recognize", *files, *options))
    assert [line["label"] for line in actual] == [line["label"] for line in expected]
    assert all(line["confidence"] > 0.9 for line in actual if line["label"])


def test_a_format_1_network_is_checked_by_the_encoder():
    info = read_model(RELEASED / "trained.onnx").info
    assert list(info.references) == list(info.labels) and info.calibration.weights["similarity"] > 0


def test_a_format_2_model_keeps_its_own_calibration_and_gets_the_default_encoder():
    path = RELEASED_DC9E676 / "trained.onnx"
    stored = json.loads(read_metadata(path, path.read_bytes())[METADATA_KEY])["calibration"]
    model = read_model(path)
    weights = model.info.calibration.weights
    assert (weights["network_log_odds"], weights["constant"]) == (stored["slope"], stored["offset"] - 0.5)
    assert model.info.calibration.threshold == stored["threshold"]
    assert model.encoder == read_model(RELEASED_DC9E676 / "taught.onnx").encoder == read_encoder_bytes(None)


def test_a_released_taught_sign_has_its_landmarks_reconstructed_and_survives_more_teaching(tmp_path):
    old = read_model(RELEASED / "taught.onnx").info.taught
    original = prepare_steps(
        prepare_sequence(load_clip(RELEASED / "takes/maria/sim-01.npz"), ENCODER_FEATURE_SETTINGS)
    )
    rebuilt = np.array([prepare_steps(exemplar.to_sequence()) for exemplar in old["sim"].takes])
    medians = [np.median(steps[..., 5:-5, 1, :21].view(np.float32), axis=-2) for steps in (original, rebuilt)]
    assert np.abs(medians[0] - medians[1]).max(1).min() < 0.12  # shoulder widths
    save_clip(make_sign_clip("olá", 5), tmp_path / "recordings/oi/1.npz")
    run_cli(
        "teach", tmp_path / "recordings", "--model", RELEASED / "taught.onnx", "--out", tmp_path / "m.onnx"
    )
    assert read_model(tmp_path / "m.onnx").info.taught.items() > old.items()


def test_a_released_data_set_is_read_completely_and_signer_overlap_is_detected():
    result = json.loads(
        run_cli("evaluate", RELEASED / "takes", "--model", RELEASED / "taught.onnx", "--json").stdout
    )
    assert (result["clips"], result["accuracy"], result["split"]) == (3, 1, "shares signers with training")
