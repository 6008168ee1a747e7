"""Recording signs, teaching them, and recognising in-process."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from edge_islr.api import BadInput, Recognizer
from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config import Area
from edge_islr.core.skeleton import FACE, HAND_ROWS
from edge_islr.datasets.reading import read_dataset
from edge_islr.model.model_file import read_model
from edge_islr.teaching.segmenter import RecordingSegmenter
from helpers import find_free_endpoint, parse_json_lines, run_cli, run_expecting_error
from splice import write_video
from synthetic import make_sign_clip, make_sign_stream, write_dataset


def write_clip(path, clip):
    save_clip(clip, path)
    return path


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_recordings_are_segmented_from_rest_to_rest_and_rejected_without_hands(fps):
    clip, truth = make_sign_stream(["olá", None, "maçã", "olá"], fps)
    segmenter = RecordingSegmenter(Area())
    clip.xy[np.ix_((clip.t > truth[1][1]) & (clip.t < truth[1][2]), HAND_ROWS.ravel())] = np.nan
    recordings = list(
        filter(None, (segmenter.push(t, xy, clip.size) for t, xy in zip(clip.t, clip.xy, strict=True)))
    )
    assert [recording.problem for recording in recordings] == [None, "no_hands", None]
    for recording, (_, start, end) in zip(recordings, truth, strict=True):
        assert start <= recording.clip.t[0] < start + 0.4 and end - 0.6 < recording.clip.t[-1] < end


@pytest.mark.slow
def test_record_preserves_the_manifest_format_and_escapes_special_names(tmp_path):
    dataset = tmp_path / "sinais"
    original_manifest = "Gravações\r\nNotes;Label;Path;Signer\r\nboa;sim;a.npz;p1"
    write_clip(dataset / "a.npz", make_sign_clip("sim"))
    (dataset / "Manifest.CSV").write_bytes(original_manifest.encode())
    source = write_clip(tmp_path / "s.npz", make_sign_stream(["olá"] * 2 + ["maçã"] * 3)[0])
    labels = ["../=olá;", "=1+1"]
    result = run_cli(
        "record", dataset, *labels, "fim", "--signer", "../Zé", "--takes", 2, "--source", source, status=2
    )
    assert "ended before recording 2 of fim" in result.stderr and len(result.stdout.splitlines()) == 5
    samples = read_dataset(dataset).samples
    assert [sample.label for sample in samples] == ["sim", labels[0], labels[0], labels[1], labels[1], "fim"]
    assert all(
        sample.path.is_relative_to(dataset) and sample.signer == "../Zé" and load_clip(sample.path).t[0] == 0
        for sample in samples[1:]
    )
    assert (dataset / "Manifest.CSV").read_bytes().startswith(original_manifest.encode())
    assert "'=1+1" in (dataset / "Manifest.CSV").read_text()
    assert "Spell them alike" in run_expecting_error(
        "record", dataset, "SIM", "--signer", "a", "--source", source
    )
    assert "'p1' and 'P1'" in run_expecting_error(
        "record", dataset, "sim", "--signer", "P1", "--source", source
    )
    assert "a separate directory" in run_expecting_error(
        "record", dataset, "--not-signing", 2, "--signer", "a", "--source", source
    )
    run_cli("record", tmp_path / "other", "--not-signing", 4, "--signer", "a", "--source", source)
    assert load_clip(read_dataset(tmp_path / "other").samples[0].path).t[-1] == pytest.approx(4, abs=0.1)


@pytest.mark.slow
def test_record_prints_a_framing_hint_once(tmp_path):
    clip = make_sign_stream(["olá"] * 3)[0]
    clip.xy[clip.t < clip.t[-1] * 0.55] = np.nan
    source = write_clip(tmp_path / "s.npz", clip)
    result = run_cli("record", tmp_path / "data", "olá", "--signer", "a", "--takes", 1, "--source", source)
    assert result.stderr.count("No body is seen") == 1 and result.stdout.endswith("olá-01.npz\n")


@pytest.mark.slow
def test_record_stores_no_face_and_no_video_unless_asked(avatar_video, tmp_path):
    arguments = ["record", tmp_path, "barulho", "--signer", "avatar", "--takes", 1, "--source", avatar_video]
    run_cli(*arguments)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["barulho-01.npz", "manifest.csv"]
    assert np.isnan(load_clip(tmp_path / "avatar/barulho-01.npz").xy[:, FACE]).all()
    run_cli(*arguments, "--keep-video", "--keep-face")
    clip = load_clip(tmp_path / "avatar/barulho-02.npz")
    assert not np.isnan(clip.xy[:, FACE]).all()
    assert len(list(read_video_frames(tmp_path / "avatar/barulho-02.mkv"))) == len(clip.t)


@pytest.mark.slow
def test_teaching_needs_no_torch_and_keeps_the_signs_that_a_model_had(synthetic_dataset, tmp_path):
    write_dataset(tmp_path / "data", ["p1"], recording_count=5)
    rows = (tmp_path / "data/manifest.csv").read_text().splitlines()
    (tmp_path / "data/first.csv").write_text("\n".join(rows[:11]))
    (tmp_path / "data/second.csv").write_text("\n".join([rows[0], *rows[11:]]))
    model_path = tmp_path / "m.onnx"
    without_torch = "import sys; sys.modules['torch'] = None; from edge_islr.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", without_torch, "teach", tmp_path / "data/first.csv", "--out", model_path],
        check=True,
    )
    run_cli("teach", tmp_path / "data/second.csv", "--model", model_path, "--out", model_path)
    assert list(read_model(model_path).info.taught) == ["maçã", "olá", "sim"]
    assert len(Recognizer(model_path).labels) == 22  # The starter model already has a variant of maçã.
    source = write_clip(tmp_path / "s.npz", make_sign_stream(["sim", None, "olá", "olá", "maçã"], fps=30)[0])
    messages = parse_json_lines(
        run_cli(
            "run", "--source", source, "--model", model_path, "--publish", find_free_endpoint(), "--jsonl"
        )
    )
    assert [message["label"] for message in messages if message["topic"] == "sign"] == [
        "sim",
        "olá",
        "olá",
        "maçã",
    ]
    scores = json.loads(run_cli("evaluate", synthetic_dataset, "--model", model_path, "--json").stdout)[
        "signs"
    ]
    assert scores["olá"]["recall"] == scores["sim"]["recall"] == 1
    video = write_video(
        tmp_path / "v.mp4", ((frame.t, frame.data) for frame in generate_avatar_frames(["barulho"]))
    )
    assert Recognizer(model_path).recognize(video).label == "barulho"
    run_cli("teach", tmp_path / "data/second.csv", "--model", model_path, "--out", model_path, "--replace")
    assert (
        list(read_model(model_path).info.taught) == ["sim"]
        and "olá" not in read_model(model_path).info.motions
    )


@pytest.mark.slow
def test_signs_that_the_network_recognises_are_not_taught_again(model, synthetic_dataset, tmp_path):
    assert "knows all" in run_expecting_error(
        "teach", synthetic_dataset, "--model", model, "--out", tmp_path / "m.onnx"
    )


@pytest.mark.slow
def test_an_outlier_is_reported_and_not_stored_as_an_exemplar(tmp_path):
    for index, performed_label in enumerate(["olá", "olá", "sim", "olá", "olá"]):
        write_clip(tmp_path / f"data/oi/{index}.npz", make_sign_clip(performed_label, index))
    assert "oi/2.npz is unlike" in run_cli("teach", tmp_path / "data", "--out", tmp_path / "m.onnx").stderr
    files = [
        write_clip(tmp_path / f"{performed_label}.npz", make_sign_clip(performed_label, 77))
        for performed_label in ("olá", "sim")
    ]
    assert [prediction.label for prediction in map(Recognizer(tmp_path / "m.onnx").recognize, files)] == [
        "oi",
        None,
    ]


@pytest.mark.slow
def test_signs_that_one_real_signer_taught_are_recognised_from_others(data_directory, tmp_path):
    samples = read_dataset(data_directory / "libras11").samples
    recordings = [
        sample
        for label in {sample.label for sample in samples}
        for sample in [sample for sample in samples if (sample.label, sample.signer) == (label, "s3")][:5]
    ]
    for name, subset in (
        ("data", recordings),
        ("others", [sample for sample in samples if sample.signer == "s4"]),
    ):
        (tmp_path / f"{name}.csv").write_text(
            "\n".join(["path,label", *(f"{sample.path},{sample.label}" for sample in subset)])
        )
    run_cli("teach", tmp_path / "data.csv", "--out", tmp_path / "m.onnx")
    assert (
        json.loads(
            run_cli("evaluate", tmp_path / "others.csv", "--model", tmp_path / "m.onnx", "--json").stdout
        )["accuracy"]
        >= 0.8
    )


@pytest.mark.slow
def test_a_static_pose_from_a_taught_sign_is_rejected(data_directory, tmp_path):
    samples = [
        sample
        for sample in read_dataset(data_directory / "libras11").samples
        if (sample.label, sample.signer) == ("bom-bem", "s1")
    ]
    for index, sample in enumerate(samples[:5]):
        write_clip(tmp_path / f"data/bom/{index}.npz", load_clip(sample.path))
    run_cli("teach", tmp_path / "data", "--out", tmp_path / "m.onnx")
    recognizer = Recognizer(tmp_path / "m.onnx")
    for sample in samples[5:]:
        clip = load_clip(sample.path)
        static_clip = replace(clip, xy=clip.xy[np.full(len(clip.t), len(clip.t) * 2 // 3)])
        assert recognizer.recognize(sample.path).label == "bom"
        assert recognizer.recognize(write_clip(tmp_path / "held.npz", static_clip)).label is None


@pytest.mark.slow
def test_expect_answers_match_different_unsure_or_not_visible(model, tmp_path):
    files = [
        write_clip(tmp_path / f"{label}.npz", make_sign_clip(label, 77)) for label in ("maçã", "sim", None)
    ]
    lines = parse_json_lines(
        run_cli("recognize", *files, "--model", model, "--expect", "mac\u0327a\u0303", "--json")
    )
    assert [line["verdict"] for line in lines] == ["match", "different", "not_visible"]
    (tmp_path / "strict.yaml").write_text("recognition: {min_confidence: 1}")
    assert Recognizer(model, config=tmp_path / "strict.yaml").check(files[0], "maçã") == "unsure"
    assert "nearest is 'maçã'" in run_expecting_error(
        "recognize", files[0], "--model", model, "--expect", "maca"
    )


@pytest.mark.slow
def test_frames_are_recognised_in_process_and_filtered_by_expected_labels():
    recognizer = Recognizer()
    frames = list(generate_avatar_frames(["barulho"]))

    def collect_events():
        events = [
            event for frame in frames for event in recognizer.push(frame.data, frame.t)
        ] + recognizer.finish()
        return [(event.topic, event.guess.label) for event in events if event.topic != "partial"]

    assert collect_events() == [("sign", "barulho")]
    recognizer.expect = ["amarelo"]
    assert collect_events() == [("unknown", None)]
    with pytest.raises(BadInput, match="nearest is 'amarelo'"):
        recognizer.expect = ["amarela"]
    with pytest.raises(BadInput, match="uint8 RGB"):
        recognizer.push(frames[0].data / 255, 0)
