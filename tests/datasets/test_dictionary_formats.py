"""Numbered file names, a manifest's time columns, and Google's ISLR layout."""

import numpy as np
import pytest

from edge_islr.core.clips import load_clip
from edge_islr.core.skeleton import FACE, LEFT_HAND, POSE, RIGHT_HAND
from edge_islr.datasets.file_names import infer_labels
from edge_islr.datasets.reading import read_dataset
from edge_islr.utils.errors import BadInput
from helpers import create_files
from synthetic import make_sign_clip

INDEX_HEADER = "path,participant_id,sequence_id,sign\n"


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["night_1", "night-02", "Night (3)"], ["night"] * 3),
        (["bom dia", "bom dia 2", "sim"], ["bom dia", "bom dia", "sim"]),
        (["casa1", "casa2", "sim_take1"], ["casa", "casa", "sim"]),
    ],
)
def test_recording_numbers_are_removed_from_labels(stems, expected):
    assert infer_labels(stems) == expected


@pytest.mark.parametrize(
    "stems",
    [["gate_12", "gate_14"], ["número_1", "número_2"], ["1", "2"], ["b1", "b2"], ["formula 1", "sim"]],
)
def test_a_number_that_identifies_the_sign_is_kept(stems):
    assert infer_labels(stems) == stems


def read_manifest_text(directory, text):
    (directory / "manifest.csv").write_text(text)
    return read_dataset(directory).samples


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start_time,end_time", "61.5,63"),
        ("Start (s),End (s)", "61.5,63"),
        ("begin,stop", "1:01.5,0:01:03"),
        ("start_ms,end_ms", "61500,63000"),
        ("start,end,start_time,end_time", "61.5,63,1,2"),
        ("start_time,end_time,start_frame,end_frame", "61.5,63,1845,1890"),
    ],
)
def test_time_columns_are_read_in_seconds(tmp_path, header, cells):
    (sample,) = read_manifest_text(tmp_path, f"path,label,{header}\na.mp4,sim,{cells}\n")
    assert (sample.start, sample.end) == (61.5, 63)


def test_two_candidates_for_a_time_column_are_refused(tmp_path):
    with pytest.raises(BadInput, match="both start_time and begin"):
        read_manifest_text(tmp_path, "path,label,start_time,begin\na.mp4,sim,1,2\n")


@pytest.mark.parametrize("header", ["start_frame,end_frame", "start,end_frame"])
def test_frame_columns_are_never_ignored_silently(tmp_path, caplog, header):
    text = f"path,label,{header}\na.mp4,sim,0,30\n"
    assert read_manifest_text(tmp_path, text)[0].end is None
    assert "end_frame, which are not read" in caplog.text
    with pytest.raises(BadInput, match="give start and end in seconds"):
        read_manifest_text(tmp_path, f"{text}a.mp4,não,30,60\n")


def write_parquet(path, xy, edit_table=lambda table: table):
    """Write (T, 543, 2) landmarks as Google does, with frame numbers that do not start at 0."""
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    parts = {"face": FACE, "left_hand": LEFT_HAND, "pose": POSE, "right_hand": RIGHT_HAND}
    rows = [
        {"frame": 20 + frame, "type": part, "landmark_index": index, "x": x, "y": y, "z": 0.0}
        for frame, landmarks in enumerate(xy)
        for part, part_rows in parts.items()
        for index, (x, y) in enumerate(landmarks[part_rows].tolist())
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(edit_table(pyarrow.Table.from_pylist(rows)), path)
    return path


def test_googles_layout_gives_labels_signers_and_landmarks(tmp_path, caplog):
    xy = make_sign_clip("olá").xy[10:16]
    path = write_parquet(tmp_path / "train_landmark_files/7/100.parquet", xy, lambda table: table[::-1])
    rows = "train_landmark_files/7/100.parquet,7,100,blow\ntrain_landmark_files/8/101.parquet,8,101,wait\n"
    (tmp_path / "train.csv").write_text(INDEX_HEADER + rows)
    for source in (tmp_path, tmp_path / "train.csv"):
        (sample,) = read_dataset(source).samples
        assert (sample.path, sample.label, sample.signer) == (path, "blow", "7")
    assert "1 of train.csv's 2 files are missing" in caplog.text

    clip = load_clip(path)
    np.testing.assert_array_equal(clip.xy, xy)
    assert clip.size == (1944, 2592) and clip.t == pytest.approx(np.arange(6) / 30)
    (tmp_path / "holistic.json").write_text('{"fps": 15}')
    clip = load_clip(path)
    assert clip.size == (1944, 2592) and clip.t == pytest.approx(np.arange(6) / 15)


def test_files_with_one_name_in_different_directories_keep_their_labels(tmp_path):
    create_files(tmp_path, "blow/1.parquet", "wait/1.parquet")
    rows = "blow/1.parquet,7,1,blow\nwait\\1.parquet,7,1,wait\nmissing/1.parquet,7,1,missing\n"
    (tmp_path / "train.csv").write_text(INDEX_HEADER + rows)
    samples = read_dataset(tmp_path).samples
    assert {sample.label: sample.path.parent.name for sample in samples} == {"blow": "blow", "wait": "wait"}


@pytest.mark.parametrize(
    ("edit_table", "message"),
    [
        (lambda table: table.drop_columns("y"), "lacks the columns y"),
        (lambda table: table[:0], "0 rows"),
        (lambda table: table.take([0, 0]), "a landmark twice"),
        (lambda table: table[:1].set_column(1, "type", [["tail"]]), "tail 0 is no MediaPipe"),
        (lambda table: table[:1].set_column(3, "x", [["left"]]), "other column types"),
    ],
)
def test_an_invalid_parquet_table_is_refused_with_its_cause(tmp_path, edit_table, message):
    with pytest.raises(BadInput, match=message):
        load_clip(write_parquet(tmp_path / "1.parquet", make_sign_clip("olá").xy[:2], edit_table))


def test_a_truncated_or_corrupt_parquet_file_is_refused(tmp_path):
    path = write_parquet(tmp_path / "1.parquet", make_sign_clip("olá").xy[:2])
    content = path.read_bytes()
    for damaged in (content[:-100], content[:4] + bytes(200) + content[204:]):
        path.write_bytes(damaged)
        with pytest.raises(BadInput, match=r"1\.parquet"):
            load_clip(path)
