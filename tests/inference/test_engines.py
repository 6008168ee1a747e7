"""NVIDIA's real parser and builder, which need no GPU in TensorRT-RTX."""

import importlib.util
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

from edge_islr.inference import cuda, onnxruntime, tensorrt, tensorrt_loader
from edge_islr.inference.backend import Backend, load_networks
from edge_islr.inference.engine_builder import EngineRejectedError, build_engine
from edge_islr.inference.engine_cache import (
    MAX_ENGINES_PER_GROUP,
    evict_old_engines,
    get_engine_path,
    mark_used,
)
from edge_islr.inference.parity import compute_relative_rms_error, read_validation_inputs
from edge_islr.inference.precision import convert_precision, unpack_weights
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH
from edge_islr.model.model_file import DEFAULT_MODEL_PATH, read_model, set_model_info
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import has_valid_checksum, write_with_checksum
from edge_islr_calibrate.quantization import quantize_graph
from helpers import SUPPORT, run_cli, run_expecting_error, wait_until

needs_tensorrt = pytest.mark.skipif(
    not any(map(importlib.util.find_spec, tensorrt_loader.MODULES)), reason="needs TensorRT or TensorRT-RTX"
)


@needs_tensorrt
@pytest.mark.slow
def test_classifier_builds_in_each_precision(tmp_path):
    model = DEFAULT_MODEL_PATH  # ResNet-18, whose engine size is dominated by its weights.
    graph = onnx.load(model)
    unpack_weights(graph)
    int8_model = tmp_path / "int8.onnx"
    quantized = quantize_graph(graph, read_validation_inputs(graph)[:, 0], int8_model)
    int8_model.write_bytes(set_model_info(quantized.SerializeToString(), read_model(model).info))
    sizes = []
    for precision, path in (("fp32", model), ("fp16", model), ("int8", int8_model)):
        output_path = tmp_path / f"{precision}.engine"
        result = run_cli("build-engine", "--model", path, "--precision", precision, "--out", output_path)
        assert result.stdout.split()[:2] == ["classifier", precision]
        sizes.append(output_path.stat().st_size)
    assert sizes[0] > 1.5 * sizes[1] > 2 * sizes[2] > 8 << 20


@needs_tensorrt
@pytest.mark.slow
def test_build_engine_writes_the_encoder_for_a_model_with_only_taught_signs(synthetic_dataset, tmp_path):
    model = tmp_path / "m.onnx"
    output_path = tmp_path / "encoder.engine"
    run_cli("teach", synthetic_dataset, "--only", "--out", model)
    assert run_cli("build-engine", "--model", model, "--out", output_path).stdout.split()[:2] == [
        "encoder",
        "fp16",
    ]
    assert output_path.stat().st_size > 500_000


@pytest.mark.slow
def test_fp16_encoder_is_within_parity_tolerance(tmp_path):
    graph = onnx.load(DEFAULT_ENCODER_PATH)
    half = tmp_path / "half.onnx"
    onnx.save(convert_precision(graph, "fp16"), half)
    error = compute_relative_rms_error(
        onnxruntime.load_network(half),
        onnxruntime.load_network(DEFAULT_ENCODER_PATH),
        read_validation_inputs(graph),
    )
    assert error < tensorrt.PARITY_TOLERANCE["fp16"]


@needs_tensorrt
@pytest.mark.parametrize("name", NETWORK_SPECS)
@pytest.mark.slow
def test_each_landmark_network_builds_in_fp16(name):
    half = convert_precision(onnx.load(ensure_onnx_network(name)), "fp16")
    assert len(build_engine(half.SerializeToString())) > 100_000


@needs_tensorrt
@pytest.mark.slow
def test_parse_failure_reports_the_reason():
    graph = onnx.load(ensure_onnx_network("recrop"))
    graph.graph.node[3].op_type = "Imaginary"
    with pytest.raises(Failure, match="cannot parse"):
        build_engine(graph.SerializeToString())


@needs_tensorrt
@pytest.mark.slow
def test_cache_key_depends_on_graph_precision_gpu_and_version(monkeypatch):
    one, other = (onnx.load(ensure_onnx_network(name)) for name in ("recrop", "face"))
    keys = [(one, "fp16", "A"), (other, "fp16", "A"), (one, "fp32", "A"), (one, "fp16", "B")]
    paths = {get_engine_path(DEFAULT_MODEL_PATH, *key) for key in [*keys, keys[0]]}
    monkeypatch.setattr(tensorrt_loader.import_tensorrt(), "__version__", "0.1")
    assert len(paths | {get_engine_path(DEFAULT_MODEL_PATH, *keys[0])}) == 5


@needs_tensorrt
@pytest.mark.slow
def test_teaching_preserves_the_cache_key(synthetic_dataset, tmp_path):
    taught = tmp_path / "m.onnx"
    run_cli("teach", synthetic_dataset, "--out", taught)
    assert taught.read_bytes() != DEFAULT_MODEL_PATH.read_bytes()
    assert (
        len({get_engine_path(path, onnx.load(path), "fp16", "A") for path in (DEFAULT_MODEL_PATH, taught)})
        == 1
    )


def test_eviction_is_least_recently_used_per_group(tmp_path):
    names = ["0a1b", "pose-0", *(f"model-{number}" for number in range(MAX_ENGINES_PER_GROUP + 2))]
    for used_at, name in enumerate(names):
        write_with_checksum(tmp_path / f"{name}.engine", b"engine")
        os.utime(tmp_path / f"{name}.engine", (used_at, used_at))
    mark_used(tmp_path / "model-0.engine")
    evict_old_engines(tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == set(names) - {"0a1b", "model-1", "model-2"}


@pytest.fixture
def slow_tensorrt(tmp_path, monkeypatch):
    """Give child processes a fake TensorRT that records each build and blocks until the file `go` exists."""
    monkeypatch.setenv("PYTHONPATH", f"{SUPPORT / 'slow_tensorrt'}:{os.environ.get('PYTHONPATH', '')}")
    monkeypatch.setenv("BUILD_DIRECTORY", str(tmp_path))
    return tmp_path


def list_builder_pids(directory):
    return [int(path.stem) for path in directory.glob("*.build")]


@needs_tensorrt
@pytest.mark.slow
def test_builds_run_serially_in_child_processes_with_a_workspace_limit(network_on_fake_gpu, slow_tensorrt):
    with ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(tensorrt.ensure_cached_engine, network_on_fake_gpu, p, "A")
            for p in ("fp16", "fp32", "fp16")
        ]
        try:
            wait_until(lambda: list_builder_pids(slow_tensorrt))
            assert list_builder_pids(slow_tensorrt)[0] in [child.pid for child in psutil.Process().children()]
        finally:
            (slow_tensorrt / "go").touch()
    # The fake fails a build that overlaps with another, and returns its workspace limit as the engine.
    assert [future.result().read_text() for future in futures] == [str(256 << 20)] * 3
    assert len(list_builder_pids(slow_tensorrt)) == 2


@pytest.mark.slow
def test_killed_builder_raises_one_failure(slow_tensorrt):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(build_engine, b"")
        wait_until(lambda: list_builder_pids(slow_tensorrt))
        os.kill(*list_builder_pids(slow_tensorrt), signal.SIGKILL)
    with pytest.raises(Failure, match="lack of memory") as error:
        future.result()
    assert not isinstance(error.value, EngineRejectedError)  # It must not make FP32 permanent.


@pytest.mark.parametrize("command", ["recognize", "build-engine"])
@pytest.mark.slow
def test_tensorrt_backend_never_falls_back_to_the_cpu(model, synthetic_dataset, monkeypatch, command):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    options = [synthetic_dataset / "p1/sim-0.npz", "--backend", "tensorrt"] if command == "recognize" else []
    line = run_expecting_error(command, *options, "--model", model, status=1)
    assert "CUDA" in line or "TensorRT" in line


@pytest.fixture
def network_on_fake_gpu(monkeypatch, tmp_path):
    """Return a network's path. Engines are really built, but ONNX Runtime runs their graph on the CPU."""
    network = ensure_onnx_network("recrop")
    built = tmp_path / "built.onnx"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cuda, "get_gpu_name", lambda: "a GPU")

    def save_and_build(graph):
        built.write_bytes(graph)
        return build_engine(graph)

    monkeypatch.setattr(tensorrt, "build_engine", save_and_build)
    monkeypatch.setattr(tensorrt, "EngineRunner", lambda *_: onnxruntime.load_network(built))
    return network


@needs_tensorrt
@pytest.mark.slow
def test_engine_is_cached_and_rebuilt_when_corrupt(network_on_fake_gpu):
    path = tensorrt.ensure_cached_engine(network_on_fake_gpu, "fp16", "a GPU")
    built = path.stat().st_ino
    assert load_networks([network_on_fake_gpu], "auto", "fp16")[1] == Backend("tensorrt", "found a GPU")
    assert path.stat().st_ino == built
    path.write_bytes(path.read_bytes()[:-9])
    assert has_valid_checksum(tensorrt.ensure_cached_engine(network_on_fake_gpu, "fp16", "a GPU"))


@needs_tensorrt
@pytest.mark.slow
def test_engine_that_fails_parity_is_rejected(network_on_fake_gpu, monkeypatch, tmp_path):
    def corrupt_weights(graph, _):
        for weights in graph.graph.initializer:
            if len(weights.dims) == 4:
                weights.raw_data = (0.5 * np.frombuffer(weights.raw_data, np.float32)).tobytes()
        return graph

    monkeypatch.setattr(tensorrt, "convert_precision", corrupt_weights)
    with pytest.raises(Failure, match="differs from the CPU"):
        load_networks([network_on_fake_gpu], "tensorrt", "fp32")
    backend = load_networks([network_on_fake_gpu], "auto", "fp32")[1]
    assert backend.runtime != "tensorrt" and "differs from the CPU" in backend.reason
    assert not list(tmp_path.rglob("*.engine"))


@needs_tensorrt
@pytest.mark.slow
def test_failed_fp16_build_falls_back_to_fp32_and_is_not_retried(network_on_fake_gpu, monkeypatch, tmp_path):
    built_precisions = []

    def convert_with_unparsable_fp16(graph, precision):
        built_precisions.append(precision)
        if precision == "fp16":
            graph.graph.node[3].op_type = "Imaginary"
        return graph

    monkeypatch.setattr(tensorrt, "convert_precision", convert_with_unparsable_fp16)
    for _ in range(2):
        assert load_networks([network_on_fake_gpu], "auto", "fp16")[1].runtime == "tensorrt"
    assert built_precisions == ["fp16", "fp32"]
    assert tensorrt.get_engine_precision(network_on_fake_gpu, "fp16", "a GPU") == "fp32"
    assert tensorrt.get_engine_precision(network_on_fake_gpu, "fp16", "another GPU") == "fp16"
    (rejection,) = tmp_path.rglob("*.rejected")
    assert "cannot parse" in rejection.read_text()
