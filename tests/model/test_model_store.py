"""No command loses a model, whether it fails, is killed or runs beside another."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from edge_islr.api import Recognizer
from edge_islr.cli.main import app
from edge_islr.core.clips import save_clip
from edge_islr.core.config_file import load_config
from edge_islr.model.editing import set_display_text
from edge_islr.model.model_file import read_model
from edge_islr.model.store import write_model
from edge_islr.service import model_update
from edge_islr.utils.errors import BadInput, Failure
from helpers import (
    COMMAND,
    RELEASED,
    RELEASED_DC9E676,
    SUPPORT,
    find_free_endpoint,
    make_metadata_editor,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
    write_config,
)
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow


def read_signer_ids(model):
    return json.loads(onnx.load(model).metadata_props[0].value)["training"]["signer_ids"]


def write_model_version(path, name):
    """Write a small valid model whose content is unique to `name`."""
    shutil.copy(RELEASED / "trained.onnx", path)
    make_metadata_editor(training={"version": name})(path)
    return path


def write_recordings(directory, label, gesture="sim"):
    for index in range(3):
        save_clip(make_sign_clip(gesture, index), directory / label / f"{index}.npz")
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def run_cli_in_process(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture
def model_directory(tmp_path):
    """A directory with a model and its previous version."""
    directory = tmp_path / "image/var/lib/edge-islr"
    directory.mkdir(parents=True)
    write_model_version(directory / "edge-islr.onnx", "old")
    write_model_version(directory / "edge-islr.previous.onnx", "older")
    return directory


def write_store_config(model_directory, tmp_path, **settings):
    settings |= {
        "model": model_directory / "edge-islr.onnx",
        "backend": "onnxruntime",
        "publish": find_free_endpoint(),
    }
    return write_config(tmp_path / "c.yaml", **settings)


COMMANDS = {
    "install-model": "install-model {new} --config {config}",
    "rollback": "install-model --rollback --config {config}",
    "teach": "teach {recordings} --model {model} --out {model}",
    "calibrate": "calibrate {dataset} --model {model} --out {model}",
    "int8": "calibrate {dataset} --model {model} --out {model} --precision int8 --max-loss 100",
    "train": "train {dataset} --out {model} --network tiny_network:make --epochs 1",
    "install-service": "install-service --config {config} --model {new} --root {root}",
}


@pytest.mark.parametrize(
    ("command", "failure_mode"),
    [*((name, "kill") for name in COMMANDS), ("rollback", "fail"), ("teach", "fail")],
)
def test_an_interruption_at_any_file_operation_leaves_a_valid_model_and_its_previous_version(
    command, failure_mode, model_directory, synthetic_dataset, tmp_path, monkeypatch
):
    if command == "train":
        pytest.importorskip("torch")
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    model = model_directory / "edge-islr.onnx"
    results = tmp_path / "results"
    old = model.read_bytes()
    older = (model_directory / "edge-islr.previous.onnx").read_bytes()
    paths = {
        "new": write_model_version(tmp_path / "new.onnx", "new"),
        "recordings": write_recordings(tmp_path / "recordings", "novo"),
    }
    paths |= {
        "config": write_store_config(model_directory, tmp_path),
        "model": model,
        "dataset": synthetic_dataset,
        "root": tmp_path / "image",
    }
    arguments = [argument.format(**paths) for argument in COMMANDS[command].split()]
    script = [
        sys.executable,
        SUPPORT / "interrupt.py",
        model_directory,
        results,
        failure_mode,
        str(len(command)),
    ]
    log = subprocess.run([*script, *arguments], capture_output=True, text=True, check=True).stderr
    assert "Traceback" not in log

    changed = []
    for snapshot in sorted(results.iterdir(), key=lambda path: int(path.name.partition("_")[0])):
        shutil.rmtree(model_directory)
        shutil.copytree(snapshot, model_directory)
        changed.append(model.read_bytes() != old)
        if failure_mode == "fail":
            assert changed[-1] == snapshot.name.endswith("_0"), snapshot.name
        assert {"maçã", "olá"} <= set(Recognizer(model, config=paths["config"]).labels), snapshot.name
        run_cli_in_process("install-model", "--rollback", "--config", paths["config"])
        assert model.read_bytes() == (old if changed[-1] else older), snapshot.name
        assert not [name for name in read_files(model_directory) if not name.endswith(".onnx")], snapshot.name
    assert len(changed) > 8 and not changed[0] and changed[-1]


def test_an_install_or_a_rollback_that_the_daemon_rejects_changes_nothing(
    model_directory, write_realtime_config, tmp_path
):
    config = write_realtime_config([None] * 40, model=model_directory / "edge-islr.onnx")
    with start_process("run", "--config", config, "--jsonl") as daemon:
        read_next_message(daemon, "status", state="resting")
        new = write_model_version(tmp_path / "new.onnx", "new")
        run_cli("install-model", new, "--config", config)
        write_config(config, **json.loads(config.read_text()), camera={"width": 1280})
        before = read_files(model_directory)
        for arguments in (["--rollback"], [write_model_version(new, "newer")]):
            assert "camera.width" in run_expecting_error("install-model", *arguments, "--config", config)
            assert read_files(model_directory) == before


def test_an_interrupted_install_reloads_the_old_model_and_dropped_display_texts_are_reported(
    model_directory, tmp_path, monkeypatch, caplog
):
    config = load_config(write_store_config(model_directory, tmp_path))
    write_model(config.model, lambda: set_display_text(read_model(config.model), "olá", "Olá!"))
    old = config.model.read_bytes()
    reloaded = []

    def reload_and_interrupt(*_):
        reloaded.append(config.model.read_bytes())
        if len(reloaded) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(model_update, "reload_service", reload_and_interrupt)
    new = write_model_version(tmp_path / "new.onnx", "new")
    with pytest.raises(KeyboardInterrupt):
        model_update.install_model(new, config)
    assert reloaded == [new.read_bytes(), old] and config.model.read_bytes() == old
    assert model_update.install_model(new, config).dropped_display == {"olá": "Olá!"}
    assert "drops the display text 'Olá!'" in caplog.text


def test_signs_that_later_models_lack_are_kept_however_often_the_file_is_written(tmp_path):
    (tmp_path / "models").mkdir()
    model = shutil.copy(RELEASED / "trained.onnx", tmp_path / "models/m.onnx")
    assert "m.previous.onnx" in run_cli("teach", write_recordings(tmp_path / "a", "a"), "--out", model).stderr
    recordings = write_recordings(tmp_path / "b", "b", "olá")
    for name in "xyz":
        run_cli_in_process("teach", recordings, "--out", model, "--name", name, "--replace")
    model_paths = list((tmp_path / "models").iterdir())
    assert (RELEASED / "trained.onnx").read_bytes() in [path.read_bytes() for path in model_paths]
    assert sum("a" in Recognizer(path).labels for path in model_paths) == 1 and len(model_paths) == 4


def test_a_write_that_loses_taught_signs_requires_replace(tmp_path):
    model = Path(shutil.copy(RELEASED_DC9E676 / "taught.onnx", tmp_path / "m.onnx"))
    other = RELEASED / "trained.onnx"
    before = read_files(tmp_path)
    recordings = write_recordings(tmp_path / "b", "b")
    for command in (["teach", recordings, "--only"], ["model", "remove", other, "olá"]):
        with pytest.raises(BadInput, match="add --replace"):
            run_cli_in_process(*command, "--out", model)
        assert read_files(tmp_path) == before
    run_cli_in_process("model", "remove", model, "olá", "--out", model)
    run_cli_in_process("teach", recordings, "--only", "--out", model, "--replace")
    assert read_model(model).info.all_labels == ("b",)


def test_two_commands_that_teach_one_file_at_once_both_take_effect(tmp_path):
    model = shutil.copy(RELEASED / "trained.onnx", tmp_path / "m.onnx")
    commands = [
        ["teach", write_recordings(tmp_path / name, name), "--model", model, "--out", model] for name in "abc"
    ]
    processes = [subprocess.Popen([*COMMAND, *command]) for command in commands]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert {"a", "b", "c"} <= set(Recognizer(model).labels)


def test_a_missing_recording_is_a_warning_for_teach_and_an_error_for_commands_that_would_lose_data(
    model_directory, synthetic_dataset, tiny_network_options, tmp_path
):
    dataset = shutil.copytree(synthetic_dataset, tmp_path / "set")
    model = model_directory / "edge-islr.onnx"
    (dataset / "p1/sim-0.npz").unlink()
    before = read_files(model_directory)
    for command in (
        ["train", *tiny_network_options],
        ["calibrate", "--model", model],
        ["teach", "--model", model, "--replace"],
    ):
        log = run_cli(*command, dataset, "--out", model, status=2).stderr
        assert (
            "sim-0.npz: no such file" in log
            and "No model was written" in log
            and read_files(model_directory) == before
        )
    log = run_cli("teach", dataset, "--model", model, "--out", model).stderr
    assert "warning" in log and "sim-0.npz: no such file" in log and "sim" in Recognizer(model).labels


def test_train_refuses_to_overwrite_taught_signs(synthetic_dataset, tmp_path):
    pytest.importorskip("torch")
    model = tmp_path / "m.onnx"
    run_cli("teach", write_recordings(tmp_path / "recordings", "novo"), "--only", "--out", model)
    before = model.read_bytes()
    log = run_cli("train", synthetic_dataset, "--out", model, status=2).stderr
    assert "'novo'" in log and "--replace" in log and model.read_bytes() == before


@pytest.mark.parametrize("damage", ["overwritten", "truncated"])
def test_damaged_imagenet_weights_are_fetched_again(damage, isolated_cache):
    network = pytest.importorskip("edge_islr_train.training.network")
    expected_weights = network.ResNet18(3, 32).trunk.state_dict()
    (path,) = isolated_cache.glob("*.safetensors")
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(
        content[:middle] + (b"\xff" * 4096 + content[middle + 4096 :]) * (damage == "overwritten")
    )
    for name, weights in network.ResNet18(3, 32).trunk.state_dict().items():
        assert weights.equal(expected_weights[name])
    assert path.read_bytes() == content


def test_a_model_whose_scores_are_not_finite_is_never_written(model_directory):
    graph = onnx.load(model_directory / "edge-islr.onnx")
    before = read_files(model_directory)
    weights = next(tensor for tensor in graph.graph.initializer if len(tensor.dims) == 2)
    weights.CopyFrom(onnx.numpy_helper.from_array(np.full(weights.dims, np.nan, np.float32), weights.name))
    with pytest.raises(Failure, match="finite score"):
        write_model(model_directory / "edge-islr.onnx", graph.SerializeToString)
    assert read_files(model_directory) == before


def test_a_model_does_not_confirm_a_guessed_name_to_another_user(tmp_path, monkeypatch):
    """The released model holds an unsalted hash of "Maria", which must not survive teaching."""
    unsalted_hash = read_signer_ids(RELEASED / "trained.onnx")[0]
    dataset = write_recordings(tmp_path / "recordings", "novo")
    models = [tmp_path / "1.onnx", tmp_path / "2.onnx"]
    for model in models:
        run_cli_in_process("teach", dataset, "--model", RELEASED / "trained.onnx", "--out", model)
    ids = [read_signer_ids(model) for model in models]
    assert unsalted_hash not in str(ids) and set(ids[0]) & set(ids[1]) == {""}

    def evaluate_split():
        result = run_cli("evaluate", RELEASED / "takes", "--model", models[0], "--json")
        return json.loads(result.stdout)["split"]

    assert evaluate_split() == "shares signers with training"
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    assert evaluate_split() == "may share signers with training"
