"""Export of a trained network as an ONNX graph with a fixed input shape."""

import logging
import warnings

import onnx
import torch

from edge_islr.core.skeleton import Array
from edge_islr.utils.errors import Failure, summarize_error

OPSET = 18  # This is the oldest opset that PyTorch's exporter writes directly. TensorRT 10.3 reads up to 20.


def export_to_onnx(
    network: torch.nn.Module, example_input: Array, input_names: list[str], output_names: list[str]
) -> onnx.ModelProto:
    network = network.cpu().to(memory_format=torch.contiguous_format).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = torch.onnx.export(
                network,
                (torch.tensor(example_input).contiguous(),),
                input_names=input_names,
                output_names=output_names,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise Failure(
                f"The network cannot be exported to ONNX: {summarize_error(error.__cause__ or error)}"
            ) from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter records a stack trace on each node, which would reveal the trainer's file paths.
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        element.ClearField("metadata_props")
    return model
