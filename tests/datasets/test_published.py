"""WLASL's and ASL Citizen's indexes, and Holistic's landmarks as the tutorials save them."""

import json

import numpy as np
import pytest

from edge_islr.core.clips import load_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import FACE, LEFT_HAND, POSE, RIGHT_HAND
from edge_islr.datasets.loader import Loader
from edge_islr.datasets.reading import read_dataset
from edge_islr.utils.errors import BadInput
from edge_islr.utils.workers import Workers
from helpers import create_files, parse_json_lines, run_cli
from synthetic import SIGNS, make_sign_clip


def list_rows(dataset):
    return [
        (dataset.get_relative_name(sample), sample.label, sample.signer, sample.split, sample.start)
        for sample in dataset.samples
    ]


def flatten_clip(clip, width):
    """Return the clip's frames as pose (x, y, z, visibility), face, left hand and right hand (x, y, z)."""
    landmarks = np.dstack([np.nan_to_num(clip.xy), np.full((len(clip.t), 543, 2), [-0.1, 0.9])])
    parts = [landmarks[:, part, :3] for part in (FACE, LEFT_HAND, RIGHT_HAND)[width == 258 :]]
    return np.hstack([part.reshape(len(clip.t), -1) for part in (landmarks[:, POSE], *parts)])


def save_frames(directory, values):
    directory.mkdir(parents=True)
    for index, frame in enumerate(values):
        np.save(directory / str(index), frame)


def test_wlasl_is_read_from_its_index_which_also_ranks_label_frequency(tmp_path, caplog):
    def make_instance(video_id, signer_id, split):
        unused_fields = {
            "bbox": [1, 2, 3, 4],
            "fps": 25,
            "frame_start": 2150,
            "frame_end": 2249,
            "source": "x",
        }
        return {"video_id": video_id, "signer_id": signer_id, "split": split, **unused_fields}

    book = [
        make_instance("07085", 0, "train"),
        make_instance("07086", 1, "val"),
        make_instance("07087", 1, "test"),
    ]
    drink = [make_instance("17710", 5, "val"), make_instance("17711", 6, "test")]
    index = [{"gloss": "book", "instances": book}, {"gloss": "drink", "instances": drink}]
    (tmp_path / "WLASL_v0.3.json").write_text(json.dumps(index))
    with pytest.raises(BadInput, match="None of the videos"):
        read_dataset(tmp_path)
    create_files(
        tmp_path, "raw_videos/07085.mp4", *(f"videos/{name}.mp4" for name in ("07085", "17710", "17711"))
    )
    assert read_dataset(tmp_path) == read_dataset(tmp_path / "WLASL_v0.3.json")
    assert list_rows(read_dataset(tmp_path)) == [
        ("videos/07085.mp4", "book", "0", "train", None),
        ("videos/17710.mp4", "drink", "5", "val", None),
        ("videos/17711.mp4", "drink", "6", "test", None),
    ]
    assert "2 of WLASL's 5 videos are missing" in caplog.text
    assert [
        sample.label for sample in Loader(tmp_path, Config(), Workers(), top_label_count=1).dataset.samples
    ] == ["book"]
    (tmp_path / "nslt_100.json").write_text('{"07085": {"subset": "train", "action": [0, 1, 60]}}')
    with pytest.raises(BadInput, match="not an index like WLASL"):
        read_dataset(tmp_path / "nslt_100.json")


def test_asl_citizen_is_read_whole_or_by_split(tmp_path):
    (tmp_path / "splits").mkdir()
    for split, row in {
        "train": "P1,4.7e-05-APPLE.mp4,APPLE ,A_03_054",
        "test": "P2,2-seedX.mp4,DOG1,",
    }.items():
        (tmp_path / f"splits/{split}.csv").write_text(
            f"Participant ID,Video file,Gloss,ASL-LEX Code\n{row}\n"
        )
    create_files(tmp_path, "videos/4.7e-05-APPLE.mp4", "videos/2-seedX.mp4", "use.txt")
    test = ("videos/2-seedX.mp4", "DOG1", "P2", "test", None)
    assert list_rows(read_dataset(tmp_path)) == [
        test,
        ("videos/4.7e-05-APPLE.mp4", "APPLE", "P1", "train", None),
    ]
    assert list_rows(read_dataset(tmp_path / "splits/test.csv")) == [test]


@pytest.mark.parametrize("width", [258, 1662])
def test_holistic_arrays_load_from_a_file_or_a_directory(tmp_path, width):
    clip = make_sign_clip("olá")
    clip.xy[3, LEFT_HAND] = np.nan
    np.save(tmp_path / "take.npy", flatten_clip(clip, width))
    save_frames(tmp_path / "take", flatten_clip(clip, width))
    assert load_clip(tmp_path / "take").t[30] == 1
    (tmp_path / "holistic.json").write_text('{"fps": 15, "width": 1280, "height": 720}')
    for loaded in map(load_clip, (tmp_path / "take.npy", tmp_path / "take")):
        np.testing.assert_array_equal(loaded.xy, (clip.strip_face() if width == 258 else clip).xy)
        assert loaded.t == pytest.approx(clip.t)
        assert (loaded.size, loaded.face_omitted) == ((1280, 720), width == 258)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros((30, 126)), r"shape \(30, 126\)"),
        (np.zeros((9, 30, 258)), r"shape \(9, 30, 258\)"),
        (np.zeros(258), "one frame"),
        (np.full((30, 258), -0.1), "do not begin with the pose"),
        (np.array([{}, {}]), "not an array of numbers"),
    ],
)
def test_other_arrays_are_rejected(tmp_path, values, cause):
    np.save(tmp_path / "take.npy", values)
    with pytest.raises(BadInput, match=cause):
        load_clip(tmp_path / "take.npy")


@pytest.mark.slow
def test_per_frame_array_directories_are_taught_extracted_and_recognised(tmp_path):
    data = tmp_path / "MP_Data"
    model = tmp_path / "m.onnx"
    for label in SIGNS:
        save_frames(data / label / "0", flatten_clip(make_sign_clip(label, 1, fps=30), 1662))
    np.save(tmp_path / "new.npy", flatten_clip(make_sign_clip("olá", 2, fps=30), 258))
    taught = run_cli("teach", data, "--only", "--out", model)
    assert taught.stderr.count("holistic.json") == 1 and "maçã, olá, sim" in taught.stderr
    lines = parse_json_lines(
        run_cli("recognize", tmp_path / "new.npy", data / "sim/0", "--model", model, "--json")
    )
    assert [line["label"] for line in lines] == ["olá", "sim"]
    clips = Loader(data, Config(), Workers(1)).extract_to(tmp_path / "out", face=False)
    assert [clips.get_relative_name(sample) for sample in clips.samples] == [
        f"{label}/0.npz" for label in SIGNS
    ]
    with pytest.raises(BadInput, match="numbers would be taken for signs' names"):
        read_dataset(data / "sim")
