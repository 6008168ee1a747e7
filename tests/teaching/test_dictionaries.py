"""Dictionaries with repeated signs, synonyms, numbered files and source directories, and the self-check."""

import logging
import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from edge_islr.core.clips import Clip, load_clip, save_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import LEFT_HAND, RIGHT_HAND, SHOULDERS, WRISTS
from edge_islr.datasets.loader import Loader
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.occurrences import split_occurrences
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.model.merging import ChangeReport
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.verification import verify_label
from edge_islr.teaching.self_check import check_own_recordings
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.errors import BadInput
from edge_islr.utils.workers import Workers
from helpers import parse_json_lines, run_cli
from synthetic import SIGNS, make_sign_clip, make_sign_stream

pytestmark = pytest.mark.slow


def save_dataset(directory, clips, manifest=None):
    for name, clip in clips.items():
        save_clip(clip, directory / f"{name}.npz")
    if manifest:
        (directory / "manifest.csv").write_text(manifest, encoding="utf-8")
    return Loader(directory, Config(), Workers(1))


def teach_clips(directory, clips, manifest=None, base_path=None):
    """Return the classifier of the model that is written to `directory`/taught.onnx, and the warnings."""
    loader = save_dataset(directory / "dataset", clips, manifest)
    path = directory / "taught.onnx"
    report = teach_model(loader, lambda: base_path, path, TeachOptions(only=not base_path))
    return Classifier(Config(backend="cpu", model=path)), "\n".join(w.message for w in report.warnings)


def predict_labels(classifier, *signs):
    return [classifier.classify_clip(make_sign_clip(sign, seed=50)).label for sign in signs]


def make_stream(*signs):
    return make_sign_stream(signs)[0]


def make_unrelated_clip():
    """A two-handed sign with horizontal fingers. The SIGNS all have one hand and one orientation."""
    clip = make_sign_clip("sim", seed=99)
    pixels = (clip.xy * clip.size) @ [1, 1j]
    wrist = pixels[:, RIGHT_HAND][:, :1]
    pixels[:, RIGHT_HAND] = wrist + (pixels[:, RIGHT_HAND] - wrist) * np.exp(2j)
    center_x = pixels[0, SHOULDERS].real.mean()
    pixels[:, LEFT_HAND] = 2 * center_x - pixels[:, RIGHT_HAND].conj()
    pixels[:, WRISTS] = pixels[:, [LEFT_HAND.start, RIGHT_HAND.start]]
    return replace(clip, xy=(np.stack([pixels.real, pixels.imag], -1) / clip.size).astype(np.float32))


def count_exemplars(classifier):
    return {label: len(sign.takes) for label, sign in classifier.info.taught.items()}


@pytest.mark.parametrize("seed", range(8))
def test_each_occurrence_contains_exactly_one_sign(seed):
    rng = np.random.default_rng(seed)
    signs = rng.choice(list(SIGNS), rng.integers(1, 5)).tolist()
    clip, annotations = make_sign_stream(signs, fps=rng.choice([10, 15, 30]))
    bounds = [(part.t[0], part.t[-1]) for part in split_occurrences(clip)]
    np.testing.assert_allclose(bounds, [(start, end) for _, start, end in annotations], atol=0.35)


def test_a_tracking_gap_within_a_sign_is_not_a_rest():
    clip = make_sign_clip("olá", seconds=2.5)
    clip.xy[(clip.t > 1.5) & (clip.t < 2.2), RIGHT_HAND] = np.nan
    assert len(split_occurrences(clip)) == 1


def test_a_repeated_sign_is_taught_and_recognized(tmp_path):
    repeated = make_stream("olá", "olá", "olá")
    classifier, warnings = teach_clips(tmp_path, {"olá": repeated, "sim": make_sign_clip("sim")})
    assert predict_labels(classifier, "olá", "sim") == ["olá", "sim"]
    assert classifier.classify_clip(repeated).label == "olá"
    assert "does not give" not in warnings

    mixed = classifier.classify_clip(make_stream("olá", "sim"))
    assert (mixed.label, mixed.reason, mixed.suggestions) == (None, "ambiguous", ["olá", "sim"])

    # The label must rank first in at least half of the occurrences.
    unrelated = make_unrelated_clip().xy
    xy = np.concatenate([unrelated, make_stream("olá").xy, unrelated])
    assert classifier.classify_clip(replace(repeated, xy=xy)).label is None


def test_both_forms_in_one_recording_give_the_label(tmp_path):
    classifier, warnings = teach_clips(tmp_path, {"study": make_stream("olá", "maçã")})
    assert predict_labels(classifier, "olá", "maçã") == ["study", "study"]
    assert classifier.classify_clip(make_unrelated_clip()).label is None
    assert "study.npz shows 2 signs" in warnings and "does not give" not in warnings


def test_time_columns_select_the_occurrences(tmp_path):
    manifest = "path,label,start_time,end_time\nall.npz,one,0,0:02.6\nall.npz,two,2.6,\n"
    classifier, warnings = teach_clips(tmp_path, {"all": make_stream("sim", "olá", "maçã")}, manifest)
    assert predict_labels(classifier, "sim", "olá", "maçã") == ["one", "two", "two"]
    assert "does not give" not in warnings


def test_one_recording_under_two_labels_makes_synonyms(tmp_path):
    clip = make_sign_clip("olá")
    classifier, warnings = teach_clips(tmp_path, {"hello": clip, "oi": clip, "sim": make_sign_clip("sim")})
    assert classifier.info.synonyms == {"oi": "hello"}
    assert "'oi' (oi.npz) is the same sign as 'hello' (hello.npz)" in warnings
    assert "does not give" not in warnings
    assert predict_labels(classifier, "olá", "sim") == ["hello", "sim"]
    assert classifier.classify_clip(clip, frozenset({"oi", "sim"})).label == "oi"

    prediction = classifier.classify_clip(clip)
    for result, expected in ((prediction, "match"), (prediction.reject_prediction(), "unsure")):
        verdicts = [verify_label(classifier, clip, result, label) for label in ("hello", "oi", "sim")]
        assert verdicts == [expected, expected, "different"]
    arguments = ["--model", tmp_path / "taught.onnx", "--expect", "oi", "--json"]
    (output,) = parse_json_lines(run_cli("recognize", tmp_path / "dataset/oi.npz", *arguments))
    assert output["verdict"] == "match"

    extended, _ = teach_clips(tmp_path / "later", {"olá": clip}, base_path=tmp_path / "taught.onnx")
    assert extended.info.synonyms == {"oi": "hello", "olá": "hello"}


def test_a_recording_that_two_different_signs_share_is_kept_under_one(tmp_path):
    clips = {"olá/1": make_sign_clip("olá"), "sim/1": make_sign_clip("sim"), "sim/2": make_sign_clip("olá")}
    classifier, warnings = teach_clips(tmp_path, clips)
    assert classifier.info.synonyms == {}
    assert "sim/2.npz is a recording of 'olá' too" in warnings
    assert predict_labels(classifier, "olá", "sim") == ["olá", "sim"]


@pytest.mark.parametrize(
    "names",
    [
        ["{}_1", "{}-02"],
        ["{}", "{} (2)"],
        ["studio-a/{}", "studio-b/{}"],
        ["{}/ana", "{}/rui"],
    ],
)
def test_each_naming_scheme_gives_the_words_as_labels(tmp_path, names):
    clips = {
        name.format(sign): make_sign_clip(sign, seed, seconds=1.1 + seed / 5)
        for sign in SIGNS
        for seed, name in enumerate(names)
    }
    classifier, _ = teach_clips(tmp_path, clips)
    assert count_exemplars(classifier) == dict.fromkeys(SIGNS, 2)
    assert predict_labels(classifier, *SIGNS) == list(SIGNS)


def test_an_unclear_layout_is_refused_with_both_readings(tmp_path):
    first = make_sign_clip("olá")
    second = make_unrelated_clip()
    clips = {"north/cat": first, "north/dog": second, "south/cat": second, "south/dog": first}
    with pytest.raises(BadInput, match=r"sign 'north' .* or the sign 'cat' .* manifest\.csv"):
        save_dataset(tmp_path, clips)


def test_a_latin_1_directory_name_is_taught_and_extracted(tmp_path):
    name = os.fsdecode("maçã/1".encode("latin-1"))
    classifier, _ = teach_clips(tmp_path, {name: make_sign_clip("maçã")})
    assert predict_labels(classifier, "maçã") == ["maçã"]
    Loader(tmp_path / "dataset", Config(), Workers(1)).extract_to(tmp_path / "clips", face=False)
    assert "maçã/1.npz,maçã" in (tmp_path / "clips/manifest.csv").read_text(encoding="utf-8")
    loader = save_dataset(tmp_path / "dataset", {}, "path,label\nmaçã/1.npz,maçã\n")
    assert loader.dataset.samples[0].path.is_file()


def test_teach_reports_the_recordings_that_the_model_would_reject(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    sign = make_sign_clip("maçã")
    clips = {
        "olá": make_sign_clip("olá"),
        "rest": make_sign_clip(None),
        "brief": Clip(sign.xy, sign.t / 20, sign.size),
    }
    classifier, warnings = teach_clips(tmp_path, clips)
    assert set(classifier.labels) == {"olá", "brief"}
    assert "No recording of 'rest' shows a raised hand" in warnings
    assert "does not give 'brief' for brief.npz" in warnings and "'olá'" not in warnings
    assert "Checked 2 of the 2 new recordings whole and 2 live: 1 failed." in caplog.text


def test_the_self_check_names_a_wrong_label_and_counts_only_readable_files(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    teach_clips(tmp_path, {sign: make_sign_clip(sign) for sign in ("olá", "sim")})
    hello, yes = save_dataset(tmp_path / "dataset", {}).load_examples(ENCODER_FEATURE_SETTINGS)
    yes.sample.path.unlink()
    report = ChangeReport()
    check_own_recordings((tmp_path / "taught.onnx").read_bytes(), [replace(hello, label="sim"), yes], report)
    (warning,) = report.warnings
    assert "does not give 'sim' for olá.npz: it gives 'olá'" in warning.message
    assert "Checked 1 of the 2 new recordings" in caplog.text


@pytest.fixture(scope="module")
def track_video():
    """A function that returns a video's clip. Identical files are tracked once."""
    reader = ClipReader(Config(backend="cpu"), face=False)
    read_clip = cache(reader.read_clip)
    paths = {}
    return lambda path: read_clip(paths.setdefault(path.read_bytes(), path))


@pytest.mark.parametrize(
    ("kind", "exemplar_counts", "expected"),
    [
        ("repeat", {"thanks": 3}, {"thanks": "thanks", "night": None}),
        ("variants", {"study": 2}, {"learn": "study", "school": "study"}),
        ("synonyms", {"gracias": 1, "night": 1, "thanks": 1}, {"thanks": "gracias", "night": "night"}),
        ("numbered", {"night": 2, "thanks": 2}, {"thanks": "thanks", "night": "night"}),
        ("by-source", {"night": 2, "thanks": 2}, {"thanks": "thanks", "night": "night"}),
    ],
)
def test_real_dictionaries_give_the_right_labels(
    data_directory, track_video, tmp_path, kind, exemplar_counts, expected
):
    directory = data_directory / "dictionary-faults" / kind
    clips = {
        path.relative_to(directory).with_suffix(""): track_video(path) for path in directory.glob("**/*.mp4")
    }
    classifier, warnings = teach_clips(tmp_path, clips)
    assert count_exemplars(classifier) == exemplar_counts
    assert "does not give" not in warnings
    queries = {word: track_video(data_directory / f"asl20/{word}.mkv") for word in expected}
    assert {word: classifier.classify_clip(clip).label for word, clip in queries.items()} == expected


def test_a_real_repeated_sign_and_a_1000_fps_pose_file_are_recognized(data_directory, track_video, tmp_path):
    clips = {word: track_video(data_directory / f"asl20/{word}.mkv") for word in ("night", "thanks", "learn")}
    classifier, _ = teach_clips(tmp_path, clips)
    directory = data_directory / "dictionary-faults"
    assert classifier.classify_clip(track_video(directory / "repeat/thanks.mp4")).label == "thanks"
    pytest.importorskip("pose_format")
    assert classifier.classify_clip(load_clip(directory / "fps1000/night.pose")).label == "night"
