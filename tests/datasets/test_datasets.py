"""Manifests, the layouts of published data sets, and validation before training."""

import csv
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import HAND_NAMES, LEFT_HAND, POSE_NAMES, RIGHT_HAND
from edge_islr.datasets.checks import validate_examples
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats.manifest import write_manifest
from edge_islr.datasets.loader import Loader
from edge_islr.datasets.reading import read_dataset
from edge_islr.utils.errors import BadInput
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.grid import detect_published_dataset
from edge_islr_train.training.recipes import make_plan
from helpers import create_files
from synthetic import make_sign_clip


def list_samples(path):
    dataset = read_dataset(path)
    return [(dataset.get_relative_name(sample), sample.label, sample.signer) for sample in dataset.samples]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,signer,start,end\na/maçã.mp4,maçã,p1,1.5,2\n",
        "\ufeffPath;LABEL; Signer ;Start;End\r\n\r\na\\maçã.mp4; maçã ;p1;1,5;2\r\n;;;;\r\n",
        'My signs, May\n\nnotes\tend\tstart\tsigner\tlabel\tpath\n"a\nb"\t2\t1.5\tp1\tmaçã\t./a/maçã.mp4',
        unicodedata.normalize(
            "NFD", '"path","label","signer","start","end",\n"a/maçã.mp4","maçã","p1","1.5","2",'
        ),
    ],
    ids=["clean", "spreadsheet", "title and tabs", "decomposed"],
)
def test_manifest_dialects_are_parsed_alike(tmp_path, text):
    create_files(tmp_path, "a/maçã.mp4")
    (tmp_path / "Manifest.csv").write_bytes(text.encode())
    assert read_dataset(tmp_path).samples == [Sample(tmp_path / "a/maçã.mp4", "maçã", "p1", 1.5, 2.0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,sign\na,b", "no header"),
        (b"path,label\n", "no rows"),
        (b"path,label\na.mp4,x\nb.mp4,", "line 3: the label is empty"),
        (b"path,label\na.mp4,good, day", "line 2 has more cells"),
        (b"path,label,label\na,b,c", "two columns"),
        (b"path,label,start,end\na,b,0:72,3", "not a time"),
        (b'path,label,start\na,b,"1,234"', "decimals or thousands"),
        (b"path,label,start,end\na,b,3,2", "must come after"),
        ("path,label\na,maçã".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_invalid_manifest_is_rejected_with_its_line_and_cause(tmp_path, content, cause):
    (tmp_path / "manifest.csv").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        read_dataset(tmp_path)


def test_a_label_that_looks_like_a_formula_is_escaped_and_round_trips(tmp_path):
    samples = [Sample(tmp_path / "-a.npz", "=1+1", "'@me")]
    write_manifest(DataSet(tmp_path, samples))
    assert (tmp_path / "manifest.csv").read_text().splitlines()[1] == "'-a.npz,'=1+1,''@me"
    assert read_dataset(tmp_path).samples == samples


def test_label_directories_and_single_files_are_data_sets(tmp_path):
    create_files(tmp_path, "olá/1.MP4", "olá/._1.mp4", "olá/notes.txt", "sim/1.npz", "__MACOSX/sim/x.mp4")
    assert list_samples(tmp_path) == [("olá/1.MP4", "olá", ""), ("sim/1.npz", "sim", "")]
    assert list_samples(tmp_path / "sim/1.npz") == [("1.npz", "1", "")]
    create_files(tmp_path, "sim/p1/1.mp4")
    with pytest.raises(BadInput, match="label is unclear"):
        read_dataset(tmp_path)


def test_minds_is_read_flat_or_nested_without_its_copies(tmp_path):
    first = "Sinalizador07/Canon/01AcontecerSinalizador07-1.mp4"
    second = "15MacaSinalizador12-5_1.mp4"
    create_files(
        tmp_path,
        first,
        second,
        "01AcontecerSinalizador07-1_1.mp4",
        "__MACOSX/._01AcontecerSinalizador07-2.mp4",
    )
    assert list_samples(tmp_path) == [(first, "Acontecer", "07"), (second, "Maca", "12")]
    assert detect_published_dataset(read_dataset(tmp_path)) == "MINDS-Libras"


def test_the_real_minds_names_give_the_papers_1155_videos(data_directory, tmp_path):
    create_files(tmp_path, *(data_directory / "minds-file-names.txt").read_text().split())
    _, labels, signers = zip(*list_samples(tmp_path), strict=True)
    assert (len(labels), len(set(labels)), len(set(signers))) == (1155, 20, 12)


def test_ufop_intervals_are_padded_only_where_the_gap_allows(tmp_path):
    create_files(tmp_path, "p1_c1_s1/Color.avi", "p2_c1_s2/Color.avi")
    (tmp_path / "labels.txt").write_text("p1_c1_s1 15-40:1 56-90:1 105-130:1\n\np2_c1_s2\t16-30:2\n")
    dataset = read_dataset(tmp_path)
    intervals = [
        (sample.label, sample.signer, round(sample.start * 30), round(sample.end * 30))
        for sample in dataset.samples
    ]
    assert intervals == [("1", "1", 15, 55), ("1", "1", 41, 90), ("1", "1", 105, 130), ("2", "2", 1, 30)]
    assert detect_published_dataset(dataset) == "LIBRAS-UFOP"


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.slow
def test_the_authors_table_gives_the_clips_that_it_holds(tmp_path, isolated_cache, numbered):
    hand, pose = (range(21), range(33)) if numbered else (HAND_NAMES, POSE_NAMES)
    parts = {"face": range(468), "hand_0": hand, "pose": pose, "hand_1": hand}
    columns = [f"{part}_{name}_{axis}" for part, names in parts.items() for name in names for axis in "xyz"]
    clips = {
        "../01AlunoSinalizador03-1.mp4": make_sign_clip("olá"),
        "01AlunoSinalizador03-2.mp4": make_sign_clip("sim"),
    }
    with (tmp_path / "t.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["", "category", "video_name", "frame", "person", *columns])
        for name, clip in clips.items():
            for frame in reversed(range(len(clip.t))):
                writer.writerow([0, 1, name, frame, 3, *np.pad(clip.xy[frame], [(0, 0), (0, 1)]).ravel()])
    dataset = read_dataset(tmp_path / "t.csv")
    assert detect_published_dataset(dataset) == "MINDS-Libras"
    for sample, clip in zip(dataset.samples, clips.values(), strict=True):
        assert (sample.label, sample.signer) == ("1", "3") and isolated_cache in sample.path.parents
        np.testing.assert_array_equal(load_clip(sample.path).xy, clip.xy)


def write_and_load_examples(root, rows):
    for index, (clip, _, _) in enumerate(rows):
        save_clip(clip, root / f"{index}.npz")
    write_manifest(
        DataSet(
            root,
            [Sample(root / f"{index}.npz", label, signer) for index, (_, label, signer) in enumerate(rows)],
        )
    )
    return Loader(root, Config(), Workers()).load_examples(make_plan().features)


def test_the_checks_name_each_problem_and_its_clip(tmp_path, caplog):
    good = make_sign_clip("maçã")
    handless = make_sign_clip("sim")
    handless.xy[:, np.r_[LEFT_HAND, RIGHT_HAND]] = np.nan
    rows = [
        (good, "maçã"),
        (good, "maçã"),
        (make_sign_clip("maçã", 1), unicodedata.normalize("NFD", "maçã")),
        (make_sign_clip("olá"), "maca"),
        (handless, "sim"),
        (replace(good, xy=good.xy * np.nan), "sim"),
    ]
    examples = validate_examples(
        write_and_load_examples(tmp_path, [(clip, label, "p1") for clip, label in rows])
    )
    assert [example.name for example in examples if example.is_usable] == ["0.npz", "2.npz", "3.npz"]
    for expected in [
        "two accent forms",
        "'maca' and 'maçã' differ only in accents",
        "duplicates and are left out: 1.npz (of 0.npz)",
        "No hands are seen in these clips, so they are not trained on: 4.npz",
        "No body is seen in these clips, so they are not trained on: 5.npz",
        "maca (1), maçã (2), sim (0)",
        "only one signer",
    ]:
        assert expected in caplog.text


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ((make_sign_clip("olá"), "Sim", "p1"), "labels 'Sim' and 'sim' differ only in letter case"),
        ((make_sign_clip("olá"), "olá", "P1"), "signers 'P1' and 'p1'"),
        ((make_sign_clip("sim"), "olá", "p1"), "duplicates with different labels"),
        ((make_sign_clip("sim", 1), "sim", "p1"), "at least two signs"),
    ],
)
def test_conflicting_or_insufficient_data_stops_training(tmp_path, second, cause):
    with pytest.raises(BadInput, match=cause):
        validate_examples(write_and_load_examples(tmp_path, [(make_sign_clip("sim"), "sim", "p1"), second]))
