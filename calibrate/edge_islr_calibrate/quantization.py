"""Quantises a model to INT8 with explicit Q/DQ nodes, the one form that TensorRT and ONNX
Runtime both run.
"""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from edge_islr.core.config import Config
from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example
from edge_islr.features.pipeline import encode_image
from edge_islr.inference.precision import is_quantized, unpack_weights
from edge_islr.model.model_file import set_model_info
from edge_islr.recognition.classifier import Classifier
from edge_islr.utils.errors import BadInput, Failure

# INT8 is scored on this backend. OpenVINO skips some roundings, and would hide what they cost on a GPU.
BACKEND: Final = "onnxruntime"
MAX_RANGE_CLIPS = 200  # At most this many clips set the activations' ranges. All clips are scored.
# Only these operators are quantised. The head stays in floats, since it is tiny and sets the confidence.
QUANTIZED_OPERATORS = ["Conv", "Relu", "MaxPool", "Add"]


@dataclass(frozen=True)
class QuantizationReport:
    clips: int
    accuracy_before: float
    accuracy_after: float
    same_guess: float

    def __str__(self) -> str:
        return (
            f"Accuracy on {self.clips} clips: {self.accuracy_before:.1%} before, "
            f"{self.accuracy_after:.1%} in INT8. The best guess is the same for {self.same_guess:.1%}."
        )


def quantize_model(
    model: Classifier, examples: Sequence[Example], max_loss: float
) -> tuple[bytes, QuantizationReport]:
    """Return the model in INT8, unless that costs more than `max_loss` points of accuracy."""
    graph = onnx.load(model.path)
    if is_quantized(graph):
        raise BadInput(f"{model.path} is INT8 already. Start from the model that `train` wrote.")
    unpack_weights(graph)
    examples = [example for example in examples if example.label in model.info.labels]
    if not examples:
        raise BadInput("The data set has none of the model's trained signs, so the loss would be unknown.")
    indices = np.random.default_rng(0).permutation(len(examples))[:MAX_RANGE_CLIPS]
    images = (encode_image(examples[index].motion, model.info.features) for index in indices)
    with tempfile.TemporaryDirectory(prefix="edge-islr-") as directory:
        candidate_path = Path(directory) / "int8.onnx"
        candidate_path.write_bytes(
            set_model_info(quantize_graph(graph, images, candidate_path).SerializeToString(), model.info)
        )
        before = _predict_labels(model, examples)
        after = _predict_labels(Classifier(Config(model=candidate_path, backend=BACKEND)), examples)
        reference = np.array([example.label for example in examples])
        report = QuantizationReport(
            len(reference),
            *(float(np.mean(a == b)) for a, b in ((before, reference), (after, reference), (before, after))),
        )
        if round(100 * (report.accuracy_before - report.accuracy_after), 6) > max_loss:
            raise Failure(
                f"INT8 lowers accuracy from {report.accuracy_before:.1%} to {report.accuracy_after:.1%}, "
                f"and --max-loss allows {max_loss:g} points. Nothing was written. Use FP16, or more clips."
            )
        return candidate_path.read_bytes(), report


def quantize_graph(graph: onnx.ModelProto, images: Iterable[Array], temporary_path: Path) -> onnx.ModelProto:
    """Quantise symmetrically, with a scale for each activation and weight channel. Biases stay in floats."""
    logging.disable(logging.WARNING)  # The quantiser recommends other settings through the root logger.
    onnx.save(
        graph, temporary_path
    )  # ONNX Runtime 1.18, which JetPack 6 gets, can quantise only from a file.
    try:
        quantize_static(
            temporary_path,
            temporary_path,
            _Reader(graph.graph.input[0].name, images),
            op_types_to_quantize=QUANTIZED_OPERATORS,
            per_channel=True,
            activation_type=QuantType.QInt8,
            weight_type=QuantType.QInt8,
            extra_options={"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False},
        )
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(temporary_path)


class _Reader(CalibrationDataReader):
    def __init__(self, name: str, images: Iterable[Array]) -> None:
        self._feeds = ({name: np.ascontiguousarray(image[None])} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _predict_labels(classifier: Classifier, examples: Sequence[Example]) -> Array:
    assert classifier.network
    labels = classifier.info.labels
    return np.array(
        [labels[classifier.network.compute_logits(e.motion)[: len(labels)].argmax()] for e in examples]
    )
