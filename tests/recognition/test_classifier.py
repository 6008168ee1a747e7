import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import HAND_ROWS, RIGHT_HAND
from edge_islr.features.body import compute_raised_threshold
from edge_islr.features.edge import convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.recognition.classifier import Classifier
from edge_islr_train.augmentation.synthetic import retarget_hands, synthesize_negative
from helpers import find_free_endpoint, make_metadata_editor, parse_json_lines, run_cli, run_expecting_error
from synthetic import SIGNS, make_sign_clip
from transforms import scale_and_shift


def test_a_hand_that_rests_on_a_desk_is_not_raised():
    vertical_offsets = np.array([[0.85, np.nan]] * 20 + [[0.2, 0.9]] * 5)
    assert (vertical_offsets < compute_raised_threshold(vertical_offsets)).tolist() == [
        [False, False]
    ] * 20 + [[True, True]] * 5


def test_the_config_can_make_the_threshold_stricter(model):
    prediction = Classifier(Config(model=model, recognition={"min_confidence": 1})).classify_clip(
        make_sign_clip("sim")
    )
    assert prediction.label is None and prediction.top[0][0] == "sim"


def test_a_rejection_has_a_reason_and_a_clip_without_hands_has_no_prediction(model):
    classifier = Classifier(Config(model=model, recognition={"min_confidence": 1}))
    nobody, handless, blurred = (make_sign_clip("sim") for _ in range(3))
    nobody.xy[:] = np.nan
    handless.xy[:, HAND_ROWS] = np.nan
    blurred.xy[12:26, RIGHT_HAND] = np.nan
    clips = (
        nobody,
        handless,
        blurred,
        scale_and_shift(make_sign_clip("sim"), scale=0.3),
        make_sign_clip("sim"),
    )
    predictions = list(map(classifier.classify_clip, clips))
    assert [prediction.reason for prediction in predictions] == [
        "nobody",
        "hands_lost",
        "hands_lost",
        "badly_framed",
        "unknown_sign",
    ]
    assert [(prediction.confidence, prediction.top) for prediction in predictions[:2]] == [(0, [])] * 2


@pytest.mark.slow
def test_the_encoder_rejects_synthetic_out_of_vocabulary_gestures(model):
    classifier = Classifier(Config(model=model))
    rng = np.random.default_rng(12345)
    body = prepare_sequence(make_sign_clip("sim"), ENCODER_FEATURE_SETTINGS)
    clips = (
        convert_to_clip(
            retarget_hands(synthesize_negative(rng), body, ENCODER_FEATURE_SETTINGS), ENCODER_FEATURE_SETTINGS
        )
        for _ in range(100)
    )
    assert sum(bool(classifier.classify_clip(clip).label) for clip in clips) <= 2


@pytest.mark.slow
def test_recognize_labels_each_file_and_continues_after_a_bad_one(model, tmp_path):
    labels = [*SIGNS, None]
    files = [tmp_path / f"{label}.npz" for label in labels]
    for label, file in zip(labels, files, strict=True):
        save_clip(make_sign_clip(label, seed=77), file)
    result = run_cli(
        "recognize", files[0], tmp_path / "gone.mp4", *files[1:], "--model", model, "--json", status=2
    )
    lines = parse_json_lines(result)
    assert [(line["file"], line["label"]) for line in lines] == list(
        zip(map(str, files), labels, strict=True)
    )
    assert all(line["confidence"] == line["top"][0][1] for line in lines)
    assert [line["reason"] for line in lines] == [None] * len(SIGNS) + ["unknown_sign"]
    assert result.stderr == f"error: {tmp_path}/gone.mp4: no such file. Check the path.\n"


@pytest.mark.parametrize("command", ["recognize", "run"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:9999]), "truncated"),
        (lambda path: onnx.save(onnx.ModelProto(ir_version=8), path), "not an edge-islr model"),
        (make_metadata_editor(format_version=4), "newer"),
        (make_metadata_editor(labels=5), "broken metadata"),
        (make_metadata_editor(labels=["a", "b"]), "one finite score for each label"),
        (make_metadata_editor(features={"recipe": "paper", "rows": [1]}), "broken model"),
    ],
    ids=["missing", "truncated", "foreign", "newer", "metadata", "labels", "features"],
)
@pytest.mark.slow
def test_a_broken_model_gets_one_message(model, synthetic_dataset, tmp_path, command, damage, cause):
    broken = shutil.copy(model, tmp_path / "m.onnx")
    clip = synthetic_dataset / "p1/sim-0.npz"
    damage(broken)
    source = [clip] if command == "recognize" else ["--source", clip, "--publish", find_free_endpoint()]
    assert cause in run_expecting_error(command, *source, "--model", broken)


def test_a_model_holds_no_name_or_path_from_its_training(model):
    content = model.read_bytes()
    assert b'"p3"' not in content and b"site-packages" not in content and b"network.py" not in content
    assert [output.name for output in onnx.load(model).graph.output] == ["logits", "embedding"]


@pytest.mark.slow
def test_one_sign_in_a_very_long_clip_keeps_its_frames(model):
    clip = make_sign_clip("olá")
    frames = np.r_[[0] * 3000, : len(clip.t), [-1] * 3000]
    long_clip = replace(clip, xy=clip.xy[frames], t=np.arange(len(frames)) / 15)
    classifier = Classifier(Config(model=model))
    assert classifier.classify_clip(long_clip).confidence == pytest.approx(
        classifier.classify_clip(clip).confidence, abs=0.01
    )


@pytest.mark.slow
def test_cached_references_give_the_same_prediction_and_a_corrupt_cache_is_replaced(isolated_cache):
    clip = make_sign_clip("maçã")
    first = Classifier(Config(backend="cpu")).classify_clip(clip)
    (cached,) = isolated_cache.glob("references/*.npz")
    content = cached.read_bytes()
    inode = cached.stat().st_ino
    assert cached.parent.stat().st_mode & 0o077 == 0
    assert Classifier(Config(backend="cpu")).classify_clip(clip) == first and cached.stat().st_ino == inode
    cached.write_bytes(content[:-9])
    assert Classifier(Config(backend="cpu")).classify_clip(clip) == first and cached.stat().st_size == len(
        content
    )
