"""Data set layouts. Each is parsed correctly, or the error message names the cause."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from PIL import Image

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config import Config
from edge_islr.datasets.formats.manifest import write_manifest
from edge_islr.datasets.loader import Loader
from edge_islr.datasets.reading import read_dataset
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.landmarks.networks import ensure_onnx_network
from edge_islr.model.model_file import read_model
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import get_cache_directory
from edge_islr.utils.workers import Workers
from helpers import COMMAND, create_files, run_cli
from splice import write_video
from synthetic import make_sign_clip


def list_labels(path, purpose=None):
    return [sample.label for sample in Loader(path, Config(), Workers(), purpose=purpose).dataset.samples]


@pytest.mark.slow
def test_a_gif_is_a_video_and_any_other_file_is_named(tmp_path, caplog):
    create_files(tmp_path, "sim/1.mp4", "sim/Thumbs.db", "olá/1.npy", "maçã/1.gif")
    first, *rest = (
        Image.fromarray(frame.data[::4, ::4]) for frame in list(generate_avatar_frames(["barulho"]))[30:42:3]
    )
    first.save(tmp_path / "maçã/1.gif", save_all=True, append_images=rest, duration=100)
    assert list_labels(tmp_path) == ["maçã", "sim"]
    assert [frame.t for frame in read_video_frames(tmp_path / "maçã/1.gif")] == pytest.approx(
        [0, 0.1, 0.2, 0.3]
    )
    assert "clips: olá/1.npy." in caplog.text and "give no sign: olá." in caplog.text


@pytest.mark.parametrize(
    ("names", "expected_labels", "expected_warning"),
    [
        (["a/01AlunoSinalizador07-1.mp4", "a/2.mp4", "b/1.mp4"], ["a", "a", "b"], ""),
        (["01AlunoSinalizador07-1.mp4", "01AlunoSinalizador07-2.mp4", "b/1.mp4"], ["Aluno"] * 2, "b/1.mp4"),
        (["train/1.mp4", "bus/1.mp4", "test/1.mp4"], ["bus", "test", "train"], ""),
        (["a/1.mp4", "b/1.mp4", "index.csv"], ["a", "b"], "index.csv"),
    ],
)
def test_one_file_does_not_decide_the_layout_of_the_others(
    tmp_path, caplog, names, expected_labels, expected_warning
):
    create_files(tmp_path, *names)
    assert (
        list_labels(tmp_path) == expected_labels
        and expected_warning in caplog.text
        and bool(expected_warning) == bool(caplog.text)
    )


@pytest.mark.slow
def test_a_recording_that_the_manifest_lacks_is_named(tmp_path, caplog):
    create_files(tmp_path, "a/1.mkv", "a/2.mp4")
    save_clip(make_sign_clip("sim"), tmp_path / "a/1.npz")
    (tmp_path / "manifest.csv").write_text("path,label\na/1.npz,a\n")
    Loader(tmp_path, Config(), Workers()).extract_to(tmp_path / "out", face=False)
    assert "does not list them: a/2.mp4." in caplog.text


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["videos/1.mp4", "videos/2.mp4"], "videos/ would be taken for"),
        (["all/1.mp4", "WLASL.json"], "If WLASL.json holds the labels"),
        (["00376.mp4", "labels.csv"], "If labels.csv holds the labels"),
        (["train/1.mp4", "Test/2.mp4"], "Test/ and train/ would be taken for"),
        (["train/a/1.mp4", "test/2.mp4"], "is not at split/label/clip"),
        (["a/take1/0001.jpg", "a/take1/0002.jpg", "index.csv"], "take1 is a folder of pictures"),
        (["a/1.pkl"], "is a .pkl data file"),
        (["a/1.json"], "is a .json data file"),
    ],
)
def test_a_layout_without_labels_or_recordings_is_rejected_with_its_cause(tmp_path, names, cause):
    create_files(tmp_path, *names)
    with pytest.raises(BadInput, match=cause):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("name", "cause"), [("frames", "folder of pictures"), ("1.pkl", "data file")])
def test_a_non_video_is_not_reported_as_a_truncated_video(tmp_path, name, cause):
    create_files(tmp_path, "frames/0001.png", "1.pkl")
    with pytest.raises(BadInput, match=cause):
        next(read_video_frames(tmp_path / name))


def test_splits_are_read_from_directories_round_trip_and_select_samples(tmp_path, caplog):
    create_files(tmp_path, "train/a/1.mp4", "Validation/b/1.mp4", "test/c/1.mp4")
    dataset = read_dataset(tmp_path)
    assert [(sample.label, sample.split) for sample in dataset.samples] == [
        ("b", "val"),
        ("c", "test"),
        ("a", "train"),
    ]
    write_manifest(dataset)
    assert read_dataset(tmp_path) == dataset
    assert (list_labels(tmp_path, "learning"), list_labels(tmp_path, "scoring")) == (["b", "a"], ["c"])
    write_manifest(replace(dataset, samples=dataset.samples[::2]))
    assert (list_labels(tmp_path, "learning"), list_labels(tmp_path, "scoring")) == (["a"], ["b"])
    write_manifest(replace(dataset, samples=dataset.samples[2:]))
    assert list_labels(tmp_path, "scoring") == ["a"] and "no split for scoring" in caplog.text


def test_an_unknown_split_is_excluded_from_training_and_evaluation(tmp_path, caplog):
    (tmp_path / "manifest.csv").write_text("path,label,split\n1.mp4,a,Train\n2.mp4,b,tset\n3.mp4,c, TEST \n")
    assert (list_labels(tmp_path, "learning"), list_labels(tmp_path, "scoring")) == (["a"], ["c"])
    assert "their recordings are left out: tset" in caplog.text


@pytest.mark.slow
def test_teach_learns_from_the_training_split_and_evaluate_scores_the_test_split(tmp_path):
    for seed, directory in enumerate(["train/sim"] * 3 + ["test/sim", "test/olá"]):
        save_clip(
            make_sign_clip(directory.partition("/")[2], seed), tmp_path / "data" / directory / f"{seed}.npz"
        )
    model = tmp_path / "m.onnx"
    taught = run_cli("teach", tmp_path / "data", "--out", model)
    assert "3 clips from the `train` split" in taught.stderr
    assert list(read_model(model).info.taught) == ["sim"]
    scored = run_cli("evaluate", tmp_path / "data", "--model", model, "--json")
    assert "2 clips from the `test` split" in scored.stderr and json.loads(scored.stdout)["accuracy"] == 0.5


def test_a_rotated_clip_is_not_usable(tmp_path, caplog):
    clip = make_sign_clip("sim")
    save_clip(clip, tmp_path / "sim/1.npz")
    save_clip(
        replace(clip, xy=clip.xy[..., ::-1] * [-1, 1] + [1, 0], size=clip.size[::-1]), tmp_path / "sim/2.npz"
    )
    examples = Loader(tmp_path, Config(), Workers()).load_examples(ENCODER_FEATURE_SETTINGS)
    assert [example.is_usable for example in examples] == [
        True,
        False,
    ] and "`camera.rotate`): sim/2.npz" in caplog.text


def write_table(path, header, recordings, counts):
    """Write two frames of each recording, with `counts[part]` numbered landmarks in each part."""
    columns = [
        f"{part}_{index}_{axis}" for part, count in counts.items() for index in range(count) for axis in "xy"
    ]
    with path.open("w") as file:
        rows = ([*recording, frame, *[0.5] * len(columns)] for recording in recordings for frame in range(2))
        csv.writer(file).writerows([[*header.split(","), *columns], *rows])
    return path


@pytest.mark.parametrize("counts", [{"face": 70, "pose": 25}, {"pose": 25}, {"pose": 18}])
def test_an_openpose_table_is_rejected(tmp_path, isolated_cache, counts):
    table = write_table(tmp_path / "t.csv", "category,video_name,person,frame", [(1, "v", 1)], counts)
    with pytest.raises(BadInput, match="OpenPose"):
        read_dataset(table)


@pytest.mark.parametrize(
    ("header", "recordings", "size"),
    [
        ("sign_id,interpreter,video_name,frame_id", [(7, 3, "03_07.MP4"), (7, 3, "03_07b.MP4")], (1280, 720)),
        (
            "category,sign_id,participant_id,video_name,sample_id,frame_id",
            [(1, 7, 3, "p3_c1_s7", "first"), (1, 7, 3, "p3_c1_s7", "second")],
            (640, 480),
        ),
    ],
    ids=["KSL", "UFOP"],
)
def test_the_authors_other_tables_are_read(tmp_path, isolated_cache, header, recordings, size):
    samples = read_dataset(write_table(tmp_path / "t.csv", header, recordings, {"pose": 33})).samples
    assert [(sample.label, sample.signer, load_clip(sample.path).size) for sample in samples] == [
        ("7", "3", size)
    ] * 2


@pytest.mark.slow
def test_teaching_from_videos_needs_no_writable_cache(tmp_path):
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, get_cache_directory()]
    ensure_onnx_network("pose")
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to create a mount namespace")
    (tmp_path / "data/novo").mkdir(parents=True)
    frames = list(generate_avatar_frames(["barulho"]))
    for recording in range(2):
        write_video(
            tmp_path / f"data/novo/{recording}.mp4", ((frame.t, frame.data) for frame in frames[recording::5])
        )
    teach = [*read_only, *COMMAND, "teach", tmp_path / "data", "--out", tmp_path / "m.onnx", "--jobs", "1"]
    result = subprocess.run(teach, capture_output=True, text=True)
    assert result.returncode == 0 and "are not kept" in result.stderr, result.stderr
    assert list(read_model(tmp_path / "m.onnx").info.taught) == ["novo"]
