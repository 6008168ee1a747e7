"""Tests that need an NVIDIA GPU."""

import numpy as np
import onnx
import pytest

from edge_islr.inference import cuda, tensorrt
from edge_islr.inference.backend import require_tensorrt_gpu
from edge_islr.inference.engine_cache import get_engine_path
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import has_valid_checksum
from helpers import find_free_endpoint, parse_json_lines, run_cli

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def gpu():
    try:
        return cuda.get_gpu_name()
    except Failure as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.fixture(scope="module")
def supported_gpu(gpu):
    """TensorRT-RTX builds engines anywhere, but refuses to load them on a data-centre GPU."""
    try:
        tensorrt.load_network(ensure_onnx_network("recrop"), "fp32", require_tensorrt_gpu())
    except Failure as error:
        if "is not installed" in str(error) or "does not support this compute capability" in str(error):
            pytest.skip(f"needs a TensorRT for {gpu}: {error}")
        raise


def test_captured_graph_processes_each_new_input():
    source, result = (cuda.Buffer((2, 500), np.dtype(np.float32)) for _ in range(2))
    kind = cuda.import_runtime().cudaMemcpyKind.cudaMemcpyDeviceToDevice
    streams = []

    def enqueue_copy(stream):
        streams.append(stream)
        cuda.call_runtime("cudaMemcpyAsync", result.device, source.device, source.host.nbytes, kind, stream)

    replay = cuda.CudaGraph(source, [result], enqueue_copy)
    inputs = np.random.default_rng(0).random((50, 2, 500), np.float32)
    np.testing.assert_array_equal([replay(tensor)[0] for tensor in inputs], inputs)
    assert len(streams) == 2 and streams[0] == streams[1] != 0


def test_build_engine_checks_and_caches_every_network(supported_gpu, model):
    lines = [line.split() for line in run_cli("build-engine", "--model", model).stdout.splitlines()]
    assert [line[:2] for line in lines] == [[name, "fp16"] for name in ("classifier", *NETWORK_SPECS)]
    assert run_cli("build-engine", "--model", model).stderr == ""


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_daemon_recognizes_on_the_gpu_and_reports_the_backend(
    supported_gpu, precision, model, int8_model, synthetic_dataset, gpu, tmp_path
):
    (tmp_path / "c.yaml").write_text(f"precision: {precision}\npublish: {find_free_endpoint()}")
    options = "--config", tmp_path / "c.yaml", "--model", int8_model if precision == "int8" else model
    messages = parse_json_lines(
        run_cli("run", "--source", synthetic_dataset / "p2/olá-1.npz", *options, "--jsonl")
    )
    assert [message["label"] for message in messages if message["topic"] == "sign"] == ["olá"]
    assert (messages[-1]["backend"], messages[-1]["backend_reason"]) == ("tensorrt", f"found {gpu}")


def test_training_on_the_gpu_caches_an_engine(supported_gpu, synthetic_dataset, gpu, tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    run_cli("train", synthetic_dataset, "--out", tmp_path / "m.onnx", "--epochs", 5)
    assert has_valid_checksum(
        get_engine_path(tmp_path / "m.onnx", onnx.load(tmp_path / "m.onnx"), "fp16", gpu)
    )


def test_auto_backend_recognizes_whether_or_not_tensorrt_supports_the_gpu(model, synthetic_dataset):
    options = "--model", model, "--publish", find_free_endpoint(), "--jsonl"
    messages = parse_json_lines(run_cli("run", "--source", synthetic_dataset / "p2/olá-1.npz", *options))
    assert [message["label"] for message in messages if message["topic"] == "sign"] == ["olá"]
    assert messages[-1]["backend"] == "tensorrt" or "TensorRT" in messages[-1]["backend_reason"]
