"""The `build-engine` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config import Precision
from edge_islr.core.config_file import load_config
from edge_islr.inference.backend import require_tensorrt_gpu
from edge_islr.inference.interface import OnnxFile
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import require_writable, write_atomically

log = logging.getLogger(__name__)


def build_engines(
    model: options.Model = None,
    precision: Annotated[
        Precision | None, Option(help="INT8 needs `calibrate` first.  [default: fp16]")
    ] = None,
    output_path: Annotated[
        Path | None, Option("--out", help="Also write the classifier's engine here.")
    ] = None,
    config: options.ConfigFile = None,
) -> None:
    """Build, check and cache the TensorRT engines of a model and of the landmark networks."""
    from edge_islr.inference import engine_builder
    from edge_islr.inference.precision import convert_precision, resolve_precision
    from edge_islr.inference.tensorrt import ensure_cached_engine, get_engine_precision, load_graph
    from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
    from edge_islr.model.encoder import get_encoder_precision
    from edge_islr.model.model_file import read_model

    settings = load_config(config, model=model, precision=precision)
    model_file = read_model(settings.model)
    if precision == "int8" and not model_file.info.labels:
        raise BadInput("This model has only taught signs, which have no INT8 form. Use fp16.")
    networks: list[tuple[str, OnnxFile, Precision]] = []
    if model_file.info.labels:
        networks.append(("classifier", model_file.path, settings.precision))
    if model_file.encoder:
        networks.append(("encoder", model_file.encoder, get_encoder_precision(settings.precision)))
    # `output_path` receives the engine of the first network.
    name, onnx_file, precision = networks.pop(0)
    graph = load_graph(onnx_file)
    precision = resolve_precision(graph, precision)
    if output_path:
        require_writable(output_path)
    try:
        gpu = require_tensorrt_gpu()
    except Failure as error:
        if not output_path:
            raise
        # TensorRT-RTX builds without a GPU; standard TensorRT reports an error.
        write_atomically(
            output_path, engine_builder.build_engine(convert_precision(graph, precision).SerializeToString())
        )
        log.warning("Only the %s was built, and it is neither checked nor cached: %s", name, error)
        print(f"{name:<10}  {precision}  {output_path}")
        return

    def build_and_print(name: str, onnx_file: OnnxFile, precision: Precision) -> Path:
        path = ensure_cached_engine(onnx_file, precision, gpu)
        print(f"{name:<10}  {get_engine_precision(onnx_file, precision, gpu)}  {path}", flush=True)
        return path

    engine_path = build_and_print(name, onnx_file, precision)
    if output_path:
        write_atomically(output_path, engine_path.read_bytes())
    for network in networks:
        build_and_print(*network)
    for name in NETWORK_SPECS:
        build_and_print(
            name, ensure_onnx_network(name, settings.tracker.networks), settings.tracker_precision
        )
