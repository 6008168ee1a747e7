"""The `calibrate` command."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.inference.onnxruntime import require_onnxruntime
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import require_writable

log = logging.getLogger(__name__)


def calibrate_model(
    dataset: options.Dataset,
    output_path: Annotated[Path, Option("--out", help="The .onnx file to write.")],
    model: options.Model = None,
    negatives: Annotated[
        Path | None, Option(help="A recording, or a directory of them, with none of the signs.")
    ] = None,
    precision: Annotated[Literal["int8"] | None, Option(help="Quantise, and keep the threshold.")] = None,
    max_loss: Annotated[float, Option(min=0, help="Points of accuracy that INT8 may cost.")] = 0.5,
    as_json: options.Json = False,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
) -> None:
    """Refit a model's confidence and threshold to a site's recordings, or quantise it on them."""
    from edge_islr.datasets.loader import Loader
    from edge_islr.model.model_file import read_model
    from edge_islr.model.store import write_model
    from edge_islr.recognition.classifier import Classifier
    from edge_islr.utils.workers import Workers
    from edge_islr_calibrate import site
    from edge_islr_train.evaluation.clip_evaluation import SHARED, describe_split

    if precision and negatives:
        raise BadInput(
            "Quantising takes no negatives. Calibrate twice: with --precision, then with --negatives."
        )
    require_writable(output_path)
    if precision:
        require_onnxruntime("INT8 quantisation")
        from edge_islr_calibrate import quantization
    settings = load_config(
        config, model=model, tracker=tracker, backend=quantization.BACKEND if precision else "cpu"
    )
    loader = Loader(dataset, settings, Workers(jobs), purpose="learning")
    info = read_model(settings.served_model).info
    if precision and not info.labels:
        raise BadInput("This model has only taught signs, and so no network to quantise. Use `train`.")
    examples = loader.load_examples(info.features)
    negative_clips = loader.iter_other_clips(negatives, info.features) if negatives else []
    loader.skipped.require_none()
    report: Any = None

    def build_calibrated_model() -> bytes:
        nonlocal report
        current = read_model(settings.served_model)
        if current.info.features != info.features:
            raise Failure("Another command has replaced the model meanwhile. Run this one again.")
        if precision:
            content, report = quantization.quantize_model(Classifier(settings, current), examples, max_loss)
        else:
            if describe_split(current.info, (example.signer for example in examples)) == SHARED:
                log.warning(
                    "The model has learnt from some of these signers, so it may be too sure of new ones."
                )
            content, report = site.calibrate_model(current, settings, examples, negative_clips)
        loader.skipped.require_none()  # The negatives are read lazily, during calibration.
        return content

    write_model(output_path, build_calibrated_model)
    print(json.dumps(asdict(report)) if as_json else report)
