"""Builds a TensorRT engine in a child process: `python -m edge_islr.inference.engine_builder DESCRIPTOR`.

On a Jetson a build takes minutes and gigabytes, and holds the GIL for seconds at a time. In a stage's own
process it would be detected as a stall, and the memory would never be released.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from edge_islr.inference.tensorrt_loader import get_logger, import_tensorrt, pop_last_error
from edge_islr.utils.errors import Failure

# TensorRT's default is all of the GPU's memory, which on a Jetson is all of the machine's.
WORKSPACE_BYTES = 256 << 20
NICENESS = 10


class EngineRejectedError(Failure):
    """A graph cannot be built, or its engine is inaccurate. Unlike a lack of memory, a retry fails too."""


def build_engine(onnx_model: bytes) -> bytes:
    with tempfile.TemporaryFile() as engine:
        # The engine has a descriptor of its own, because NVIDIA's libraries may print to standard output.
        child = subprocess.run(
            [sys.executable, "-m", __name__, str(engine.fileno())],
            input=onnx_model,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[engine.fileno()],
            cwd="/",  # `-m` puts the working directory on sys.path.
        )
        if -child.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            raise Failure(
                f"The engine's builder was killed by signal {-child.returncode}, perhaps for lack of memory. "
                "Stop other programs, and run `edge-islr build-engine`."
            )
        if child.returncode:
            lines = child.stderr.decode(errors="replace").strip().splitlines()
            reason = lines[-1] if lines else f"The engine's builder exited with {child.returncode}."
            is_out_of_memory = re.search(r"out ?of ?memory|MemoryError|bad_alloc", reason, re.IGNORECASE)
            raise (Failure if is_out_of_memory else EngineRejectedError)(reason)
        engine.seek(0)
        return engine.read()


def _build_serialized_engine(onnx_model: bytes) -> bytes:
    """Build a strongly typed engine, whose precision the graph's types set in every version from 10.3."""
    trt = import_tensorrt()
    builder = trt.Builder(get_logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, get_logger())
    if not parser.parse(onnx_model):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise Failure(f"TensorRT cannot parse the network: {reasons}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise Failure(f"TensorRT cannot build an engine: {pop_last_error()}.")
    return bytes(engine)


def main(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for the build to end.
    # The stages have priority, both in the scheduler and for the OOM killer.
    os.nice(NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        with open(descriptor, "wb") as engine:
            engine.write(_build_serialized_engine(sys.stdin.buffer.read()))
    except Failure as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
