"""Teaching from one recording per sign, adding exemplars, and models that have only taught signs."""

import json
import shutil

import numpy as np
import pytest

from edge_islr.api import BadInput, Recognizer
from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config
from edge_islr.datasets.loader import Loader
from edge_islr.model import exemplars
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH, METADATA_KEY, parse_encoder_info
from edge_islr.model.model_file import read_model, set_encoder, set_model_info
from edge_islr.model.onnx_metadata import set_metadata
from edge_islr.teaching import selection
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.workers import Workers
from helpers import (
    RELEASED,
    find_free_endpoint,
    parse_json_lines,
    parse_sign_events,
    run_cli,
    run_expecting_error,
    write_config,
)
from synthetic import SIGNS, make_sign_clip, make_sign_stream
from teaching_trials import iter_dictionary_trials

pytestmark = pytest.mark.slow


def write_seeded_dataset(directory, **seeds):
    for label, label_seeds in seeds.items():
        for index, seed in enumerate(label_seeds):
            save_clip(make_sign_clip(label, seed), directory / label / f"{index}.npz")
    return directory


def teach_in_process(path, output_path, base=None, **options):
    return teach_model(Loader(path, Config(), Workers()), lambda: base, output_path, TeachOptions(**options))


def count_exemplars(model):
    return {label: len(sign.takes) for label, sign in read_model(model).info.taught.items()}


@pytest.fixture(scope="module")
def exemplar_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("only")
    teach_in_process(
        write_seeded_dataset(directory / "data", **{label: [1] for label in SIGNS}),
        directory / "m.onnx",
        only=True,
    )
    return directory / "m.onnx"


def test_a_model_with_one_exemplar_per_sign_and_no_network_serves_every_command(
    exemplar_model, synthetic_dataset, tmp_path
):
    assert Recognizer(exemplar_model).labels == tuple(SIGNS) and exemplar_model.stat().st_size < 3e6
    (result,) = parse_json_lines(
        run_cli("recognize", synthetic_dataset / "p2/olá-0.npz", "--model", exemplar_model, "--json")
    )
    assert result["label"] == "olá"
    assert (
        json.loads(run_cli("evaluate", synthetic_dataset, "--model", exemplar_model, "--json").stdout)[
            "accuracy"
        ]
        == 1
    )
    save_clip(make_sign_stream(["sim", None, "olá", "maçã"])[0], tmp_path / "s.npz")
    config = write_config(
        tmp_path / "c.yaml", model="installed.onnx", source="s.npz", publish=find_free_endpoint()
    )
    run_cli("install-model", exemplar_model, "--config", config)
    events = parse_sign_events(run_cli("run", "--config", config, "--jsonl"))
    assert [event["label"] for event in events] == ["sim", "olá", "maçã"]
    run_cli("calibrate", synthetic_dataset, "--model", exemplar_model, "--out", tmp_path / "x.onnx")
    assert read_model(tmp_path / "x.onnx").info.taught_calibration
    assert "only taught signs" in run_expecting_error(
        "build-engine", "--model", exemplar_model, "--precision", "int8"
    )


def test_exemplars_accumulate_duplicates_count_once_and_replace_resets_them(exemplar_model, tmp_path):
    model = shutil.copy(exemplar_model, tmp_path / "m.onnx")
    dataset_path = write_seeded_dataset(tmp_path / "more", sim=[1, 2, 2, 3])
    teach_in_process(dataset_path, model, model)
    assert count_exemplars(model) == {"maçã": 1, "olá": 1, "sim": 3}
    content = model.read_bytes()
    assert teach_in_process(dataset_path, model, model).taught == ["sim"] and model.read_bytes() == content
    teach_in_process(write_seeded_dataset(tmp_path / "other", sim=[4]), model, model, replace=True)
    assert count_exemplars(model) == {"sim": 1}


def test_recordings_beyond_the_limit_are_reported_and_evict_no_exemplar(
    exemplar_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(selection, "MAX_EXEMPLARS_PER_SIGN", 2)
    model = tmp_path / "m.onnx"
    (warning,) = teach_in_process(
        write_seeded_dataset(tmp_path, sim=[2, 3, 4]), model, exemplar_model
    ).warnings
    assert "2 of 'sim' are left out" in warning.message and count_exemplars(model)["sim"] == 2
    assert (
        read_model(model).info.taught["sim"].takes[0]
        == read_model(exemplar_model).info.taught["sim"].takes[0]
    )


def test_invalid_labels_are_reported_and_do_not_block_the_others(tmp_path):
    empty = make_sign_clip("sim")
    empty.xy[:] = np.nan
    save_clip(empty, tmp_path / "data/nada/0.npz")
    save_clip(make_sign_clip("sim"), tmp_path / "data/Banco/0.npz")
    assert "differ only in letter case" in run_expecting_error(
        "teach", tmp_path / "data", "--out", tmp_path / "m.onnx"
    )
    log = run_cli(
        "teach", write_seeded_dataset(tmp_path / "data", olá=[1]), "--out", tmp_path / "m.onnx"
    ).stderr
    assert "No recording of 'nada'" in log and "'banco' and 'Banco'" in log
    assert count_exemplars(tmp_path / "m.onnx") == {"olá": 1}


def test_a_taught_variant_does_not_lower_its_trained_signs_threshold(tmp_path):
    model = read_model(RELEASED / "trained.onnx")
    clip = RELEASED / "takes/maria/olá-01.npz"
    strict = model.info.calibration.model_copy(update={"threshold": 0.9999})
    base = tmp_path / "m.onnx"
    base.write_bytes(
        set_model_info(model.path.read_bytes(), model.info.model_copy(update={"calibration": strict}))
    )
    fist = make_sign_clip("maçã")
    # The fist points down, at the chest.
    fist.xy[:, 522:] = 2 * fist.xy[:, 522:523] - fist.xy[:, 522:] + (0.1, 0.25)
    variant = tmp_path / "data/olá/0.npz"
    save_clip(fist, variant)
    teach_in_process(tmp_path / "data", base, base)
    prediction = Recognizer(base).recognize(clip)
    assert prediction.best == "olá" and prediction.confidence > 0.9 and prediction.label is None
    assert Recognizer(base).recognize(variant).label == "olá"


def test_a_model_embeds_the_encoder_that_it_was_taught_with(synthetic_dataset, tmp_path):
    content = DEFAULT_ENCODER_PATH.read_bytes()
    model = tmp_path / "m.onnx"
    info = parse_encoder_info(DEFAULT_ENCODER_PATH, content)
    rejecting_calibration = info.calibration.model_copy(update={"threshold": 1})
    rejecting_info = info.model_copy(update={"calibration": rejecting_calibration})
    encoder_path = tmp_path / "encoder.onnx"
    encoder_path.write_bytes(set_metadata(content, {METADATA_KEY: rejecting_info.model_dump_json()}))
    teach_in_process(write_seeded_dataset(tmp_path / "a", sim=[1]), model, encoder=encoder_path)
    encoder_path.unlink()
    teach_in_process(write_seeded_dataset(tmp_path / "b", olá=[1]), model, model)
    prediction = Recognizer(model).recognize(synthetic_dataset / "p1/sim-0.npz")
    assert (prediction.best, prediction.label) == ("sim", None)
    teach_in_process(tmp_path / "b", model, model, encoder=DEFAULT_ENCODER_PATH)
    assert Recognizer(model).recognize(synthetic_dataset / "p1/sim-0.npz").label == "sim"
    assert "not a sign encoder" in run_expecting_error(
        "teach", synthetic_dataset, "--encoder", model, "--out", encoder_path
    )
    model.write_bytes(set_encoder(model.read_bytes(), content[:9999]))
    with pytest.raises(BadInput, match="truncated"):
        Recognizer(model)


def test_a_sign_is_recognised_in_a_model_with_the_maximum_sign_count(
    exemplar_model, synthetic_dataset, tmp_path
):
    info = read_model(exemplar_model).info
    exemplar_sets = {f"sign {index}": info.taught["maçã"] for index in range(exemplars.MAX_SIGNS - 1)}
    full = info.model_copy(update={"taught": exemplar_sets | {"olá": info.taught["olá"]}})
    model = tmp_path / "m.onnx"
    model.write_bytes(set_model_info(exemplar_model.read_bytes(), full))
    recognizer = Recognizer(model)
    assert (
        len(recognizer.labels) == 5000
        and recognizer.recognize(synthetic_dataset / "p1/olá-0.npz").best == "olá"
    )


def test_two_signs_that_differ_only_in_direction_are_distinguished(tmp_path):
    def make_sweep_clip(seed, direction):
        clip = make_sign_clip("sim", seed)
        clip.xy[:, 522:, 0] += (direction * np.interp(clip.t, [0.7, 1.9], [-0.06, 0.06]))[:, None]
        return clip

    for label, direction in (("out", -1), ("in", 1)):
        save_clip(make_sweep_clip(1, direction), tmp_path / f"data/{label}/0.npz")
        save_clip(make_sweep_clip(2, direction), tmp_path / f"{label}.npz")
    teach_in_process(tmp_path / "data", tmp_path / "m.onnx", only=True)
    recognizer = Recognizer(tmp_path / "m.onnx")
    assert [recognizer.recognize(tmp_path / f"{label}.npz").label for label in ("out", "in")] == ["out", "in"]


def test_one_dictionary_video_per_sign_generalises_to_most_other_signers(data_directory, tmp_path):
    trial = next(iter_dictionary_trials(data_directory / "wlasl", 100, development=True))
    (tmp_path / "data.csv").write_text(
        "\n".join(["path,label", *(f"{recording.path},{recording.label}" for recording in trial.exemplars)])
    )
    teach_in_process(tmp_path / "data.csv", tmp_path / "m.onnx", only=True)
    recognizer = Recognizer(tmp_path / "m.onnx")
    assert (
        np.mean([recognizer.recognize(recording.path).best == recording.label for recording in trial.queries])
        > 0.58
    )
