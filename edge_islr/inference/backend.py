"""Chooses a runtime, and loads networks into it."""

import importlib.util
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from edge_islr.core.config import BackendChoice, Precision
from edge_islr.inference import cuda, onnxruntime, tensorrt_loader
from edge_islr.inference.interface import Network, OnnxFile, Runtime
from edge_islr.utils.errors import BadInput, Failure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backend:
    runtime: Runtime
    reason: str


def load_networks(
    onnx_files: Sequence[OnnxFile], choice: BackendChoice, precision: Precision, *, cached: bool = False
) -> tuple[list[Network], Backend]:
    """If `cached` is true, the files are in the cache, and a runtime may store compiled forms beside them."""
    reason = f"{choice} was asked for"
    gpu = None
    if choice in ("auto", "tensorrt"):
        try:
            gpu = require_tensorrt_gpu()
            from edge_islr.inference import tensorrt

            networks: list[Network] = [tensorrt.load_network(path, precision, gpu) for path in onnx_files]
            return networks, Backend("tensorrt", f"found {gpu}")
        except BadInput:
            raise
        except Failure as error:
            if choice == "tensorrt":
                raise Failure(f"{error} Fix that, or set the backend to cpu.") from error
            reason = str(error)
            if gpu:
                log.warning("Using the CPU instead of %s: %s", gpu, reason)
    if choice != "onnxruntime" and importlib.util.find_spec("openvino"):
        from edge_islr.inference import openvino

        networks = [openvino.load_network(path, keep_compiled=cached) for path in onnx_files]
        return networks, Backend("openvino", reason)
    return [onnxruntime.load_network(path) for path in onnx_files], Backend("onnxruntime", reason)


def find_tensorrt_gpu() -> str | None:
    """Return the GPU's name, or None if TensorRT cannot run on this machine."""
    try:
        return require_tensorrt_gpu()
    except Failure:
        return None


def require_tensorrt_gpu() -> str:
    """Return the GPU's name, or raise a Failure that says why TensorRT cannot run here."""
    # TensorRT is imported last, because it allocates 100 MB on import, with or without a GPU.
    tensorrt_loader.find_tensorrt_module()
    gpu = cuda.get_gpu_name()
    tensorrt_loader.import_tensorrt()
    return gpu
