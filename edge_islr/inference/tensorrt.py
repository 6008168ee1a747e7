"""Running a TensorRT engine on an NVIDIA GPU."""

import logging
from pathlib import Path

import numpy as np
import onnx

from edge_islr.core.config import Precision
from edge_islr.core.skeleton import Array
from edge_islr.inference import cuda, engine_cache, onnxruntime
from edge_islr.inference.engine_builder import EngineRejectedError, build_engine
from edge_islr.inference.interface import OnnxFile
from edge_islr.inference.parity import compute_relative_rms_error, read_validation_inputs
from edge_islr.inference.precision import convert_precision, resolve_precision
from edge_islr.inference.tensorrt_loader import get_logger, import_tensorrt, pop_last_error
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import has_valid_checksum, write_atomically, write_with_checksum

PARITY_TOLERANCE: dict[Precision, float] = {"fp32": 0.01, "fp16": 0.03, "int8": 0.1}
"""The maximum relative RMS error of an engine against the CPU."""

log = logging.getLogger(__name__)


class EngineRunner:
    def __init__(self, engine: bytes, graph: onnx.GraphProto) -> None:
        self._runtime = import_tensorrt().Runtime(get_logger())
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise Failure(f"TensorRT cannot load its engine on this GPU: {pop_last_error()}.")
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise Failure(f"TensorRT cannot start its engine on this GPU: {pop_last_error()}.")
        # Tensors are bound in the graph's order, which an engine does not promise to keep.
        input_buffer, *output_buffers = (
            self._bind_tensor(tensor.name) for tensor in (graph.input[0], *graph.output)
        )
        self._cuda_graph = cuda.CudaGraph(input_buffer, output_buffers, self._enqueue_inference)

    def __call__(self, tensor: Array) -> list[Array]:
        return self._cuda_graph(tensor)

    def _bind_tensor(self, name: str) -> cuda.Buffer:
        dtype = np.dtype(import_tensorrt().nptype(self._engine.get_tensor_dtype(name)))
        buffer = cuda.Buffer(tuple(self._engine.get_tensor_shape(name)), dtype)
        if not self._context.set_tensor_address(name, int(buffer.device)):
            raise Failure(f"TensorRT rejected the buffer for {name}: {pop_last_error()}.")
        return buffer

    def _enqueue_inference(self, stream: int) -> None:
        if not self._context.execute_async_v3(stream):
            raise Failure(f"TensorRT cannot run its engine: {pop_last_error()}.")


def load_network(onnx_file: OnnxFile, precision: Precision, gpu: str) -> EngineRunner:
    model = load_graph(onnx_file)
    return EngineRunner(ensure_cached_engine(onnx_file, precision, gpu, model).read_bytes(), model.graph)


def ensure_cached_engine(
    onnx_file: OnnxFile, precision: Precision, gpu: str, model: onnx.ModelProto | None = None
) -> Path:
    """Return the path of the cached engine, building it if needed. Only one that passes parity is cached.

    If the FP16 engine is rejected, the FP32 one is returned, and later calls do not try FP16 again.
    `model` is the parsed `onnx_file`, if the caller has it already.
    """
    if model is None:
        model = load_graph(onnx_file)
    precision = resolve_precision(model, precision)
    path = engine_cache.get_engine_path(onnx_file, model, precision, gpu)
    rejection_path = engine_cache.get_rejection_path(path)
    if not (has_valid_checksum(path) or rejection_path.exists()):
        try:
            with engine_cache.acquire_build_lock():
                if not has_valid_checksum(path):  # Another process may have built it during the wait.
                    write_with_checksum(path, _build_validated_engine(onnx_file, model, precision))
                    engine_cache.evict_old_engines(path.parent)
        except EngineRejectedError as error:
            if precision != "fp16":
                raise
            log.warning("Using FP32 instead of FP16: %s", error)
            # If FP32 fails too, the precision was not the cause, so nothing is recorded.
            fp32_path = ensure_cached_engine(onnx_file, "fp32", gpu, model)
            write_atomically(rejection_path, f"{error}\n".encode())
            return fp32_path
    if rejection_path.exists():
        return ensure_cached_engine(onnx_file, "fp32", gpu, model)
    engine_cache.mark_used(path)
    return path


def get_engine_precision(onnx_file: OnnxFile, requested_precision: Precision, gpu: str) -> Precision:
    """Return the precision of the engine that `ensure_cached_engine` has chosen."""
    model = load_graph(onnx_file)
    precision = resolve_precision(model, requested_precision)
    path = engine_cache.get_engine_path(onnx_file, model, precision, gpu)
    return "fp32" if engine_cache.get_rejection_path(path).exists() else precision


def load_graph(onnx_file: OnnxFile) -> onnx.ModelProto:
    return onnx.load_from_string(onnx_file.read_bytes() if isinstance(onnx_file, Path) else onnx_file)


def _build_validated_engine(onnx_file: OnnxFile, model: onnx.ModelProto, precision: Precision) -> bytes:
    onnxruntime.require_onnxruntime("The parity check of a new TensorRT engine")
    inputs = read_validation_inputs(model)
    name = onnx_file.name if isinstance(onnx_file, Path) else "the encoder"
    log.info("Building an %s engine of %s. This happens once.", precision.upper(), name)
    # The conversion modifies its graph, and `model` must keep its cache key.
    engine = build_engine(convert_precision(load_graph(onnx_file), precision).SerializeToString())
    error = compute_relative_rms_error(
        EngineRunner(engine, model.graph), onnxruntime.load_network(onnx_file), inputs
    )
    if error > PARITY_TOLERANCE[precision]:
        raise EngineRejectedError(
            f"The {precision.upper()} engine of {name} differs from the CPU by {error:.1%}, "
            f"and the tolerance is {PARITY_TOLERANCE[precision]:.0%}, so it is rejected."
        )
    return engine
