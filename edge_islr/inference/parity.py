"""Validation inputs in a graph's metadata, on which an engine must match the CPU before it is used."""

import base64
import math
from collections.abc import Sequence

import numpy as np
import onnx

from edge_islr.core.skeleton import Array
from edge_islr.inference.interface import Network
from edge_islr.utils.errors import BadInput

METADATA_KEY = "edge_islr_probes"


def store_validation_inputs(model: onnx.ModelProto, inputs: Sequence[Array]) -> None:
    content = np.array(inputs, _get_input_type(model)[0]).tobytes()
    model.metadata_props.add(key=METADATA_KEY, value=base64.b64encode(content).decode())


def read_validation_inputs(model: onnx.ModelProto) -> Array:
    """Return the stored inputs, with shape (count, *input_shape)."""
    dtype, shape = _get_input_type(model)
    try:
        (text,) = (entry.value for entry in model.metadata_props if entry.key == METADATA_KEY and entry.value)
        return np.frombuffer(base64.b64decode(text), dtype).reshape(-1, *shape)
    except ValueError as error:
        raise BadInput(
            f"The model has no validation inputs (`{METADATA_KEY}`) to check an engine with. Train it again."
        ) from error


def compute_relative_rms_error(network: Network, reference: Network, inputs: Array) -> float:
    """Return the maximum over all outputs of RMS(error) / max(RMS(expected), 1); infinity for NaN."""
    errors = [
        _compute_rms(output - expected) / max(_compute_rms(expected), 1)
        if output.shape == expected.shape
        else math.inf
        for tensor in inputs
        for output, expected in zip(network(tensor), reference(tensor), strict=True)
    ]
    return float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max())


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))


def _get_input_type(model: onnx.ModelProto) -> tuple[np.dtype, list[int]]:
    tensor = model.graph.input[0].type.tensor_type
    return onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), [dim.dim_value for dim in tensor.shape.dim]
