"""Converts MediaPipe's TensorFlow Lite networks to ONNX. Only the operators that they use are supported."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import tflite
from onnx import TensorProto, helper, numpy_helper, shape_inference

from edge_islr.core.skeleton import Array
from edge_islr.inference.parity import store_validation_inputs

OPSET, IR_VERSION = 17, 8  # TensorRT 10.3 reads these versions.
_DTYPES = {0: np.float32, 1: np.float16, 2: np.int32}
_TO_NCHW, _TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
_INDEX_VECTORS = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}


def convert_to_onnx(flatbuffer: bytes, side: int, outputs: Sequence[int], black_level: float) -> bytes:
    """Return an ONNX graph from a (1, side, side, 3) uint8 RGB crop to the outputs at indices `outputs`.

    Pixels are scaled inside the graph to the range `black_level` to 1. Nodes that only other outputs
    need are pruned. Four-dimensional outputs are NCHW. If all outputs are feature maps, `side`
    may be another multiple of 32 than the network's own.
    """
    return _Converter(flatbuffer, side).build_model(outputs, black_level)


def _generate_smooth_images(side: int) -> list[Array]:
    """Return smooth random images for engine parity tests. White noise would give unstable outputs."""
    rng = np.random.default_rng(0)
    return [cv2.resize(rng.integers(0, 256, (cells, cells, 3), np.uint8), (side, side)) for cells in (3, 8)]


class _Converter:
    """Converts the outputs' dependencies. Four-dimensional tensors are NCHW here and NHWC in the source."""

    def __init__(self, flatbuffer: bytes, side: int) -> None:
        self._model = tflite.Model.GetRootAs(flatbuffer, 0)
        self._graph = self._model.Subgraphs(0)
        self._side = side
        self._native_side = self._get_shape(self._graph.Inputs(0))[1]
        operators = map(self._graph.Operators, range(self._graph.OperatorsLength()))
        self._producers = {operator.Outputs(0): operator for operator in operators}
        self._names: dict[int, str] = {}
        self._nodes: list[Any] = []
        self._weights: list[TensorProto] = []

    def build_model(self, outputs: Sequence[int], black_level: float) -> bytes:
        input_tensor = self._graph.Inputs(0)
        pixels = self._add_node(
            "Transpose", self._add_node("Cast", "crop", to=TensorProto.FLOAT), perm=_TO_NCHW
        )
        pixels = self._add_node("Mul", pixels, np.float32((1 - black_level) / 255))
        self._names[input_tensor] = (
            self._add_node("Add", pixels, np.float32(black_level)) if black_level else pixels
        )

        output_tensors = [self._graph.Outputs(index) for index in outputs]
        required_tensors = set(output_tensors)
        for tensor, operator in reversed(self._producers.items()):
            if tensor in required_tensors:
                required_tensors.update(operator.InputsAsNumpy().tolist())
        for tensor, operator in self._producers.items():
            op_type = tflite.opcode2name(self._model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
            # `_read_constant` handles these two operators.
            if tensor in required_tensors and op_type not in ("DEQUANTIZE", "DENSIFY"):
                self._names[tensor] = self._convert_operator(op_type, operator)

        graph = helper.make_graph(
            self._nodes,
            "mediapipe",
            [helper.make_tensor_value_info("crop", TensorProto.UINT8, [1, self._side, self._side, 3])],
            [
                helper.make_tensor_value_info(self._names[tensor], TensorProto.FLOAT, None)
                for tensor in output_tensors
            ],
            self._weights,
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        store_validation_inputs(model, _generate_smooth_images(self._side))
        return shape_inference.infer_shapes(model, strict_mode=True).SerializeToString()

    def _convert_operator(self, op_type: str, operator: Any) -> str:
        inputs = operator.InputsAsNumpy().tolist()
        x = self._names[inputs[0]]
        shape = self._get_shape(operator.Outputs(0))

        def read_input(index: int) -> Array:
            return self._read_constant(inputs[index])

        match op_type:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                is_depthwise = op_type != "CONV_2D"
                options = _get_options(
                    operator, tflite.DepthwiseConv2DOptions if is_depthwise else tflite.Conv2DOptions
                )
                kernel = read_input(1).transpose([3, 0, 1, 2] if is_depthwise else _TO_NCHW)
                attributes = self._get_kernel_attributes(operator, options, kernel.shape[2:])
                group = self._get_shape(inputs[0])[3] if is_depthwise else 1
                return self._add_activation(
                    self._add_node("Conv", x, kernel, read_input(2), group=group, **attributes), options
                )
            case "MAX_POOL_2D":
                options = _get_options(operator, tflite.Pool2DOptions)
                attributes = self._get_kernel_attributes(
                    operator, options, (options.FilterHeight(), options.FilterWidth())
                )
                return self._add_activation(self._add_node("MaxPool", x, **attributes), options)
            case "FULLY_CONNECTED":
                product = self._add_node("Gemm", x, read_input(1), read_input(2), transB=1)
                return self._add_activation(product, _get_options(operator, tflite.FullyConnectedOptions))
            case "ADD":
                total = self._add_node("Add", x, self._names[inputs[1]])
                return self._add_activation(total, _get_options(operator, tflite.AddOptions))
            case "PRELU":
                return self._add_node("PRelu", x, read_input(1).reshape(1, -1, 1, 1))
            case "LOGISTIC":
                return self._add_node("Sigmoid", x)
            case "PAD":
                return self._add_node("Pad", x, read_input(1)[_TO_NCHW].T.ravel().astype(np.int64))
            case "STRIDED_SLICE":  # These networks only slice to keep the first channels.
                return self._add_node("Slice", x, *np.array([[0], [shape[3]], [1]], np.int64))
            case "MEAN":  # These networks only average over height and width.
                return self._add_node("Flatten", self._add_node("GlobalAveragePool", x))
            case "DEPTH_TO_SPACE":
                return self._add_node(
                    "DepthToSpace", x, blocksize=shape[1] // self._get_shape(inputs[0])[1], mode="DCR"
                )
            case "RESIZE_BILINEAR":
                has_half_pixel_centres = _get_options(
                    operator, tflite.ResizeBilinearOptions
                ).HalfPixelCenters()
                mode = "half_pixel" if has_half_pixel_centres else "asymmetric"
                sizes = np.array(shape, np.int64)[_TO_NCHW]
                sizes[2:] = sizes[2:] * self._side // self._native_side
                return self._add_node(
                    "Resize", x, "", "", sizes, mode="linear", coordinate_transformation_mode=mode
                )
            case "RESHAPE":  # These networks only reshape from four dimensions into fewer.
                return self._add_node(
                    "Reshape", self._add_node("Transpose", x, perm=_TO_NHWC), np.array(shape, np.int64)
                )
            case "CONCATENATION":
                axis = _get_options(operator, tflite.ConcatenationOptions).Axis()
                return self._add_node("Concat", *(self._names[tensor] for tensor in inputs), axis=axis)
        raise ValueError(f"Unsupported TensorFlow Lite operator {op_type}")

    def _get_kernel_attributes(self, operator: Any, options: Any, kernel: Sequence[int]) -> dict[str, Any]:
        """Return a kernel's attributes, with TensorFlow's padding: minimal, and any odd pixel last."""
        strides = np.array([options.StrideH(), options.StrideW()])
        input_size = np.array(self._get_shape(operator.Inputs(0))[1:3])
        output_size = np.array(self._get_shape(operator.Outputs(0))[1:3])
        total = np.maximum((output_size - 1) * strides + kernel - input_size, 0)
        pads = np.r_[total // 2, total - total // 2]
        return {"kernel_shape": list(kernel), "strides": strides.tolist(), "pads": pads.tolist()}

    def _add_activation(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.NONE:
                return x
            case tflite.ActivationFunctionType.RELU:
                return self._add_node("Relu", x)
            case tflite.ActivationFunctionType.RELU6:
                return self._add_node("Clip", x, np.float32(0), np.float32(6))
        raise ValueError(f"Unsupported fused activation {options.FusedActivationFunction()}")

    def _add_node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are tensor names or constant arrays, and return its output's name."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self._weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self._weights)}"))
            names.append(value if isinstance(value, str) else self._weights[-1].name)
        output = f"{op_type.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def _get_shape(self, tensor: int) -> list[int]:
        return self._graph.Tensors(tensor).ShapeAsNumpy().tolist()

    def _read_constant(self, index: int) -> Array:
        if index in self._producers:
            return self._read_constant(self._producers[index].Inputs(0)).astype(np.float32)
        tensor = self._graph.Tensors(index)
        values = self._model.Buffers(tensor.Buffer()).DataAsNumpy().view(_DTYPES[tensor.Type()])
        # Sparse weights are stored as compressed sparse rows (CSR) over the last dimension.
        if sparsity := tensor.Sparsity():
            rows = sparsity.DimMetadata(sparsity.DimMetadataLength() - 1)
            counts = np.diff(_read_indices(rows.ArraySegments(), rows.ArraySegmentsType()))
            dense = np.zeros((len(counts), self._get_shape(index)[-1]), values.dtype)
            columns = _read_indices(rows.ArrayIndices(), rows.ArrayIndicesType())
            dense[np.repeat(np.arange(len(counts)), counts), columns] = values[: len(columns)]
            values = dense
        return values.reshape(self._get_shape(index))


def _cast_table(table: Any, table_class: Any) -> Any:
    typed = table_class()
    typed.Init(table.Bytes, table.Pos)
    return typed


def _get_options(operator: Any, table_class: Any) -> Any:
    return _cast_table(operator.BuiltinOptions(), table_class)


def _read_indices(table: Any, vector_type: int) -> Array:
    return _cast_table(table, _INDEX_VECTORS[vector_type]).ValuesAsNumpy().astype(np.int64)
