"""The subset of the CUDA runtime API that running an engine needs."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.utils.errors import Failure, summarize_error


@cache
def import_runtime() -> Any:
    try:
        from cuda.bindings import runtime
    except ModuleNotFoundError as error:
        raise Failure("GPU support is not installed.") from error
    except ImportError as error:
        raise Failure(f"cuda-bindings cannot be loaded: {summarize_error(error)}.") from error
    return runtime


def call_runtime(function: str, *arguments: object) -> Any:
    """Call a CUDA runtime function, check the error code that it returns first, and return any result."""
    try:
        code, *results = getattr(import_runtime(), function)(*arguments)
    except RuntimeError as error:  # The bindings load the driver on first use.
        raise Failure(f"CUDA cannot be loaded: {summarize_error(error)}.") from error
    if code != 0:
        raise Failure(f"CUDA's {function} failed with {code.name}.")
    return results[0] if results else None


def get_gpu_name() -> str:
    device = call_runtime("cudaGetDeviceProperties", 0)
    return f"{device.name.decode()} (compute {device.major}.{device.minor})"


class Buffer:
    """One tensor in pinned host memory and on the device, allocated once."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._byte_count = int(np.prod(shape)) * dtype.itemsize
        self._host_pointer = call_runtime("cudaMallocHost", self._byte_count)
        weakref.finalize(self, import_runtime().cudaFreeHost, self._host_pointer)
        self.device = call_runtime("cudaMalloc", self._byte_count)
        weakref.finalize(self, import_runtime().cudaFree, self.device)
        self.host = np.frombuffer(
            memoryview((ctypes.c_byte * self._byte_count).from_address(self._host_pointer)), dtype
        ).reshape(shape)
        self.host[...] = 0

    def copy_to_device(self, stream: object) -> None:
        kind = import_runtime().cudaMemcpyKind.cudaMemcpyHostToDevice
        call_runtime("cudaMemcpyAsync", self.device, self._host_pointer, self._byte_count, kind, stream)

    def copy_to_host(self, stream: object) -> None:
        kind = import_runtime().cudaMemcpyKind.cudaMemcpyDeviceToHost
        call_runtime("cudaMemcpyAsync", self._host_pointer, self.device, self._byte_count, kind, stream)


class CudaGraph:
    """Upload, inference and download, captured once as a CUDA graph and then launched with a single call."""

    def __init__(
        self, input_buffer: Buffer, output_buffers: Sequence[Buffer], enqueue: Callable[[int], None]
    ) -> None:
        """`enqueue` submits the inference to the given stream handle."""
        self._input = input_buffer
        self._outputs = output_buffers
        self._stream = call_runtime("cudaStreamCreateWithFlags", import_runtime().cudaStreamNonBlocking)
        weakref.finalize(self, import_runtime().cudaStreamDestroy, self._stream)
        # The first run allocates resources, which is not allowed during stream capture.
        self._enqueue_operations(enqueue)
        call_runtime("cudaStreamSynchronize", self._stream)
        mode = import_runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call_runtime("cudaStreamBeginCapture", self._stream, mode)
        try:
            self._enqueue_operations(enqueue)
        finally:
            captured_graph = call_runtime("cudaStreamEndCapture", self._stream)
        self._graph = call_runtime("cudaGraphInstantiate", captured_graph, 0)
        weakref.finalize(self, import_runtime().cudaGraphExecDestroy, self._graph)
        call_runtime("cudaGraphDestroy", captured_graph)

    def __call__(self, tensor: Array) -> list[Array]:
        self._input.host[...] = tensor
        call_runtime("cudaGraphLaunch", self._graph, self._stream)
        call_runtime("cudaStreamSynchronize", self._stream)
        return [output.host.copy() for output in self._outputs]

    def _enqueue_operations(self, enqueue: Callable[[int], None]) -> None:
        self._input.copy_to_device(self._stream)
        enqueue(int(self._stream))
        for output in self._outputs:
            output.copy_to_host(self._stream)
