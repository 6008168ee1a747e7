"""ONNX Runtime on the CPU: the portable runtime, and the reference for parity checks.

The package is imported on first use, because it has no build for Python 3.15.
"""

import importlib.util

from edge_islr.inference.interface import Network, OnnxFile
from edge_islr.utils.errors import Failure


def is_installed() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def require_onnxruntime(feature: str) -> None:
    """Raise a Failure whose message starts with `feature` if ONNX Runtime is not installed."""
    if not is_installed():
        raise Failure(
            f"{feature} needs ONNX Runtime, which is not installed. "
            "It has no build for Python 3.15: use Python 3.14, and install edge-islr there."
        )


def load_network(onnx_file: OnnxFile) -> Network:
    require_onnxruntime("The `onnxruntime` backend, which is the only CPU backend on aarch64,")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The networks are small, so more threads would mostly spin.
    options.log_severity_level = 4  # Errors are also raised as exceptions, which the caller reports.
    # Without this, the accumulators of an INT8 graph saturate on a CPU that lacks VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(onnx_file, options, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    return lambda tensor: session.run(None, {input_name: tensor})
