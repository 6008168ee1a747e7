"""Converts a graph's numeric types: the compute precision, and int8 storage of float weights.

Every TensorRT version reads the precision from the graph's types, so it is set there.
"""

import warnings

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from edge_islr.core.config import Precision
from edge_islr.inference.onnxruntime import require_onnxruntime
from edge_islr.utils.errors import BadInput

_QUANTIZATION_OPERATORS = ("QuantizeLinear", "DequantizeLinear")
# Suffixes of the tensors that replace one packed weight tensor. They are stored in model files.
_PACKED = ".packed"
_SCALE = ".scale"
_CAST = ".cast"


def is_quantized(model: onnx.ModelProto) -> bool:
    return any(node.op_type in _QUANTIZATION_OPERATORS for node in model.graph.node)


def resolve_precision(model: onnx.ModelProto, requested_precision: Precision) -> Precision:
    """Return the precision that an engine of this graph computes in: always INT8 for a quantised graph."""
    if is_quantized(model):
        _require_symmetric_int8(model.graph)
        return "int8"
    if requested_precision == "int8":
        raise BadInput(
            "INT8 needs a model that was quantised on real clips. "
            "Make one with `edge-islr calibrate DATASET --model M --precision int8 --out M2`."
        )
    return requested_precision


def convert_precision(model: onnx.ModelProto, requested_precision: Precision) -> onnx.ModelProto:
    """Convert the graph to `requested_precision`. Its inputs and outputs keep their types."""
    unpack_weights(model)
    if resolve_precision(model, requested_precision) != "fp16":
        return model
    require_onnxruntime("Conversion to FP16")
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converted = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel.graph_topological_sort(converted.graph)  # The converter appends its Cast nodes out of order.
    return converted


def pack_weights(model: onnx.ModelProto) -> None:
    """Store convolution weights as int8 with per-channel scales, in a quarter of the size.

    The graph dequantises them, and still computes in floats.
    """
    graph = model.graph
    weight_names = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in weight_names]:
        name, weights = tensor.name, to_array(tensor)
        scale = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True) / 127 + np.float32(1e-12)
        tensor.CopyFrom(from_array(np.round(weights / scale).astype(np.int8), name + _PACKED))
        graph.initializer.append(from_array(scale, name + _SCALE))
        graph.node.insert(0, make_node("Mul", [name + _CAST, name + _SCALE], [name]))
        graph.node.insert(0, make_node("Cast", [name + _PACKED], [name + _CAST], to=onnx.TensorProto.FLOAT))


def unpack_weights(model: onnx.ModelProto) -> None:
    """Undo `pack_weights`, so that the graph can be converted to another precision."""
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for name in [name.removesuffix(_PACKED) for name in tensors if name.endswith(_PACKED)]:
        packed, scale = tensors[name + _PACKED], tensors[name + _SCALE]
        packed.CopyFrom(from_array(to_array(packed) * to_array(scale), name))
        graph.initializer.remove(scale)
        for node in [node for node in graph.node if node.output[0] in (name, name + _CAST)]:
            graph.node.remove(node)


def _require_symmetric_int8(graph: onnx.GraphProto) -> None:
    """Reject other quantisation schemes: TensorRT only warns of an unsigned graph, and reads it as signed."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in _QUANTIZATION_OPERATORS:
            zero_point = constants.get(node.input[2]) if len(node.input) > 2 else None
            if (
                zero_point is None
                or zero_point.data_type != onnx.TensorProto.INT8
                or to_array(zero_point).any()
            ):
                raise BadInput(
                    "The model is quantised, but not to the symmetric INT8 that TensorRT reads. "
                    "Quantise the original with `edge-islr calibrate --precision int8`."
                )
