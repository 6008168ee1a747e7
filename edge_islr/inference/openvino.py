"""OpenVINO on x86-64, where it is the faster CPU runtime, most of all with bfloat16 in hardware."""

import hashlib
import io
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import openvino

from edge_islr.inference.interface import Network, OnnxFile
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import has_valid_checksum, read_stored_checksum, write_with_checksum

# A second thread would double the CPU time and shorten nothing. Pinning is off, or every stage and every job
# would run on the same core.
SETTINGS: dict[str, object] = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
# oneDNN's own variable can restrict the kernels to an older instruction set, such as AVX2. OpenVINO would
# still choose bfloat16 by the real CPU, and then fail to compile.
MAX_ISA = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
if re.fullmatch(r"SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", MAX_ISA):
    SETTINGS["INFERENCE_PRECISION_HINT"] = "f32"


@cache
def _get_core() -> openvino.Core:
    return openvino.Core()


def load_network(onnx_file: OnnxFile, *, keep_compiled: bool = False) -> Network:
    """Load a network. `keep_compiled` caches the compiled form beside it, which loads three times faster."""
    if keep_compiled and isinstance(onnx_file, Path):
        compiled = _load_or_compile_model(onnx_file)
    else:
        compiled = _compile_model(onnx_file)
    request = compiled.create_infer_request()
    return lambda tensor: list(request.infer(tensor, share_inputs=True).to_tuple())


def _compile_model(onnx_file: OnnxFile) -> openvino.CompiledModel:
    model = _get_core().read_model(onnx_file)
    _remove_redundant_strides(model)
    return _get_core().compile_model(model, "CPU", SETTINGS)


def _remove_redundant_strides(model: openvino.Model) -> None:
    """Give a stride of 1 to each convolution whose output is one cell wide, which preserves its result.

    On CPUs with AMX, OpenVINO 2026.5 returns wrong values when a strided kernel is wider than its input.
    """
    for node in model.get_ops():
        if node.get_type_name() == "Convolution" and node.get_output_partial_shape(0)[-1] == 1:
            attributes = node.get_attributes()
            width, kernel = (node.input(port).get_partial_shape()[-1].get_length() for port in (0, 1))
            padding = kernel - width - attributes["pads_begin"][-1]
            if padding >= 0:
                node.set_attribute("strides", [*attributes["strides"][:-1], 1])
                node.set_attribute("pads_end", [*attributes["pads_end"][:-1], padding])


def _load_or_compile_model(onnx_file: Path) -> openvino.CompiledModel:
    cpu = [_get_core().get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = hashlib.sha256(
        f"{openvino.__version__} {cpu}{MAX_ISA} {read_stored_checksum(onnx_file)}".encode()
    ).hexdigest()
    path = onnx_file.with_name(f"{onnx_file.stem}-{key[:16]}.openvino")
    if has_valid_checksum(path):
        return _get_core().import_model(io.BytesIO(path.read_bytes()), "CPU", SETTINGS)
    compiled = _compile_model(onnx_file)
    content = io.BytesIO()
    compiled.export_model(content)
    with suppress(Failure):  # On a full or read-only disk, the network is simply compiled again next time.
        write_with_checksum(path, content.getvalue())
    return compiled
