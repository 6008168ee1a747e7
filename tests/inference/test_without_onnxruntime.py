"""The product without ONNX Runtime, which has no build for Python 3.15."""

import importlib.util
import json
import os
import sys

import pytest

from edge_islr.inference import cuda, tensorrt, tensorrt_loader
from edge_islr.inference.backend import load_networks
from edge_islr.landmarks.networks import ensure_onnx_network
from edge_islr.utils.errors import Failure
from helpers import RELEASED, find_free_endpoint, parse_json_lines, run_cli, run_expecting_error

CLIP = RELEASED / "takes/maria/sim-01.npz"

pytestmark = pytest.mark.slow
needs_openvino = pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs OpenVINO")


@pytest.fixture
def block_imports(tmp_path, monkeypatch):
    """Return a function that makes modules unimportable in this process and in its descendants."""

    def block_modules(*names):
        directory = tmp_path / "site"
        directory.mkdir()
        (directory / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({names}))")
        monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        for name in names:
            monkeypatch.setitem(sys.modules, name, None)

    return block_modules


def assert_names_the_fix(message):
    assert "needs ONNX Runtime" in message
    assert "Python 3.14" in message


@needs_openvino
def test_teach_serve_calibrate_and_doctor_use_openvino(block_imports, synthetic_dataset, model, tmp_path):
    block_imports("onnxruntime")
    taught = tmp_path / "taught.onnx"
    run_cli("teach", synthetic_dataset, "--only", "--out", taught)
    options = "--model", taught, "--publish", find_free_endpoint()
    messages = parse_json_lines(
        run_cli("run", "--source", synthetic_dataset / "p2/olá-1.npz", *options, "--jsonl")
    )
    assert [message["label"] for message in messages if message["topic"] == "sign"] == ["olá"]
    assert messages[-1]["backend"] == "openvino"

    run_cli("calibrate", synthetic_dataset, "--model", model, "--out", tmp_path / "calibrated.onnx")

    run_cli(
        "doctor", "--report", tmp_path / "report.json", "--source", CLIP, "--publish", find_free_endpoint()
    )
    for network in json.loads((tmp_path / "report.json").read_text())["networks"].values():
        assert network["latency_ms"] > 0
        assert network["disagreement"] is None


def test_int8_quantization_names_the_fix(block_imports, synthetic_dataset, tmp_path):
    block_imports("onnxruntime")
    options = "--precision", "int8", "--out", tmp_path / "int8.onnx"
    assert_names_the_fix(run_expecting_error("calibrate", synthetic_dataset, *options, status=1))


def test_onnxruntime_backend_names_the_fix(block_imports):
    block_imports("onnxruntime")
    assert_names_the_fix(run_expecting_error("recognize", CLIP, "--backend", "onnxruntime", status=1))
    options = "--source", "avatar", "--backend", "onnxruntime", "--publish", find_free_endpoint()
    assert_names_the_fix(run_expecting_error("run", *options, status=1))


def test_platform_without_openvino_names_the_fix(block_imports):
    block_imports("onnxruntime", "openvino")
    assert_names_the_fix(
        run_expecting_error("run", "--source", CLIP, "--publish", find_free_endpoint(), status=1)
    )


def test_aarch64_bundle_for_python_3_15_names_the_fix(tmp_path):
    options = "--platform", "aarch64", "--python", "3.15", "--out", tmp_path / "bundle"
    assert_names_the_fix(run_expecting_error("bundle", *options))


@needs_openvino
@pytest.mark.skipif(not any(map(importlib.util.find_spec, tensorrt_loader.MODULES)), reason="needs TensorRT")
def test_parity_check_names_the_fix_and_auto_falls_back(block_imports, monkeypatch, tmp_path):
    network = ensure_onnx_network("recrop")
    block_imports("onnxruntime")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cuda, "get_gpu_name", lambda: "a GPU")
    with pytest.raises(Failure) as error:
        tensorrt.ensure_cached_engine(network, "fp32", "a GPU")
    assert_names_the_fix(str(error.value))
    _, backend = load_networks([network], "auto", "fp16")
    assert backend.runtime == "openvino"
    assert_names_the_fix(backend.reason)
