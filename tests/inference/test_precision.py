"""FP16 and INT8 graphs, on the CPU."""

import numpy as np
import onnx
import pytest

from edge_islr.inference import onnxruntime
from edge_islr.inference.parity import compute_relative_rms_error, read_validation_inputs
from edge_islr.inference.precision import convert_precision, pack_weights
from edge_islr.inference.tensorrt import PARITY_TOLERANCE
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.model.model_file import read_model
from helpers import parse_json_lines, run_cli, run_expecting_error


def get_graph_size(path):
    """Exclude the metadata, which holds the encoder and the exemplars and is never quantised."""
    return onnx.load(path).graph.ByteSize()


@pytest.mark.parametrize("name", ["classifier", *NETWORK_SPECS])
@pytest.mark.slow
def test_fp16_graph_is_half_the_size_and_matches_the_original(name, model, tmp_path):
    path = model if name == "classifier" else ensure_onnx_network(name)
    original = onnx.load(path)
    half = convert_precision(onnx.load(path), "fp16")
    onnx.checker.check_model(half, full_check=True)
    onnx.save(half, tmp_path / "half.onnx")
    assert half.graph.ByteSize() < 0.55 * original.graph.ByteSize()
    networks = onnxruntime.load_network(tmp_path / "half.onnx"), onnxruntime.load_network(path)
    assert (
        compute_relative_rms_error(*networks, read_validation_inputs(original)) < PARITY_TOLERANCE["fp16"] / 3
    )


@pytest.mark.slow
def test_int8_model_keeps_its_metadata_and_predictions(model, int8_model, synthetic_dataset):
    assert read_model(int8_model).info == read_model(model).info
    assert read_model(int8_model).encoder == read_model(model).encoder
    # The head, the biases and the scales stay in floats, which is 5% of this small network.
    assert get_graph_size(int8_model) < 0.32 * get_graph_size(model)
    networks = onnxruntime.load_network(int8_model), onnxruntime.load_network(model)
    assert (
        0
        < compute_relative_rms_error(*networks, read_validation_inputs(onnx.load(int8_model)))
        < PARITY_TOLERANCE["int8"]
    )
    (line,) = parse_json_lines(
        run_cli("recognize", synthetic_dataset / "p2/olá-1.npz", "--model", int8_model, "--json")
    )
    assert line["label"] == "olá"


@pytest.mark.slow
def test_int8_model_is_not_quantized_twice(int8_model, synthetic_dataset, tmp_path):
    options = "--precision", "int8", "--out", tmp_path / "m.onnx"
    assert "INT8 already" in run_expecting_error(
        "calibrate", synthetic_dataset, "--model", int8_model, *options
    )


@pytest.mark.slow
def test_quantization_that_lowers_accuracy_is_rejected(model, synthetic_dataset, tmp_path):
    """One outlier channel, which the next layer ignores, dominates the per-tensor quantisation scale."""
    graph = onnx.load(model)
    first, second, *_ = (node for node in graph.graph.node if node.op_type == "Conv")
    tensors = {tensor.name: tensor for tensor in graph.graph.initializer}
    for name, index, value in ((first.input[2], 0, 1e6), (second.input[1], np.s_[:, 0], 0)):
        values = onnx.numpy_helper.to_array(tensors[name]).copy()
        values[index] = value
        tensors[name].CopyFrom(onnx.numpy_helper.from_array(values, name))
    onnx.save(graph, tmp_path / "fragile.onnx")
    options = "--precision", "int8", "--out", tmp_path / "m.onnx"
    assert "lowers accuracy" in run_expecting_error(
        "calibrate", synthetic_dataset, "--model", tmp_path / "fragile.onnx", *options, status=1
    )
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.slow
def test_int8_engine_needs_a_quantized_model(model):
    assert "calibrate" in run_expecting_error("build-engine", "--model", model, "--precision", "int8")


@pytest.mark.slow
def test_unsigned_quantization_is_rejected(int8_model, tmp_path):
    graph = onnx.load(int8_model)
    zero_point_name = next(node.input[2] for node in graph.graph.node if node.op_type == "QuantizeLinear")
    next(
        tensor for tensor in graph.graph.initializer if tensor.name == zero_point_name
    ).data_type = onnx.TensorProto.UINT8
    onnx.save(graph, tmp_path / "unsigned.onnx")
    assert "symmetric INT8" in run_expecting_error("build-engine", "--model", tmp_path / "unsigned.onnx")


@pytest.mark.parametrize("incorrect", [np.full(4, np.nan), np.full(4, 12.0), np.full(5, 10.0)], ids=str)
def test_incorrect_output_has_a_large_relative_error(incorrect):
    expected = np.full(4, 10.0)
    assert (
        compute_relative_rms_error(
            lambda _: [expected, incorrect], lambda _: [expected, expected], np.zeros((2, 1))
        )
        >= 0.2
    )


@pytest.mark.slow
def test_packed_weights_are_a_quarter_of_the_size_and_convert_to_any_precision(
    model, synthetic_dataset, tmp_path
):
    graph = onnx.load(model)
    path = tmp_path / "packed.onnx"
    pack_weights(graph)
    onnx.save(graph, path)
    onnx.save(convert_precision(graph, "fp16"), tmp_path / "half.onnx")
    run_cli(
        "calibrate",
        synthetic_dataset,
        "--model",
        path,
        "--precision",
        "int8",
        "--out",
        tmp_path / "int8.onnx",
    )
    assert get_graph_size(path) < 0.3 * get_graph_size(model)
    for name in ("packed", "half", "int8"):
        networks = onnxruntime.load_network(tmp_path / f"{name}.onnx"), onnxruntime.load_network(model)
        assert compute_relative_rms_error(*networks, read_validation_inputs(graph)) < 0.1
