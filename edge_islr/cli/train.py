"""The `train` command."""

import importlib
import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.core.labels import validate_model_fields
from edge_islr.inference.backend import find_tensorrt_gpu
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import require_writable

log = logging.getLogger(__name__)


def train_classifier(
    dataset: options.Dataset,
    output_path: Annotated[Path, Option("--out", help="The .onnx file to write.")],
    recipe: options.Recipe = None,
    subset: options.Subset = None,
    no_impute: options.NoImpute = False,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    network: options.Network = None,
    negatives: options.Negatives = None,
    excluded_signers: options.ExcludedSigners = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="Instead of the fitted threshold.")
    ] = None,
    compact: Annotated[
        bool, Option("--compact", help="Store the network in a quarter of the space.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Overwrite a model whose taught signs the new one lacks.")
    ] = False,
    top_label_count: options.TopLabelCount = None,
    name: options.Name = None,
    version: options.Version = None,
    licence: options.Licence = None,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    config: options.ConfigFile = None,
) -> None:
    """Train a model on a data set of videos or landmark clips."""
    from edge_islr.datasets.checks import validate_examples
    from edge_islr.datasets.loader import Loader
    from edge_islr.model.model_file import About
    from edge_islr.model.store import require_taught_labels_kept
    from edge_islr.utils.workers import Workers
    from edge_islr_train.training.folds import remove_signers, split_for_training
    from edge_islr_train.training.pipeline import ExportOptions, train_model
    from edge_islr_train.training.recipes import make_plan, warn_if_undertrained

    plan = make_plan(recipe, subset=subset, impute=not no_impute, epochs=epochs, seed=seed, network=network)
    about = About(**validate_model_fields(name=name, version=version, licence=licence))
    require_writable(output_path)
    settings = load_config(config, model=output_path, tracker=tracker)
    loader = Loader(
        dataset, settings, Workers(jobs, cluster), purpose="learning", top_label_count=top_label_count
    )
    importlib.import_module("torch")  # If PyTorch is missing, fail now and not after the videos are tracked.
    plan = plan.with_negatives(loader, negatives or []).remove_signers(excluded_signers or [])
    examples = remove_signers(loader.load_examples(plan.features), excluded_signers or [])
    loader.skipped.require_none()
    examples = validate_examples(examples)
    if not replace:
        require_taught_labels_kept(output_path, {example.label for example in examples})
    warn_if_undertrained(plan, len(split_for_training(examples, plan).train))
    info = train_model(plan, examples, output_path, ExportOptions(min_confidence, compact, about))
    log.info("Wrote %s: %d signs from %d clips.", output_path, len(info.labels), info.training["clips"])
    gpu = find_tensorrt_gpu() if settings.backend in ("auto", "tensorrt") else None
    if gpu:
        from edge_islr.inference.tensorrt import ensure_cached_engine

        try:
            log.info(
                "Its engine for %s is %s.", gpu, ensure_cached_engine(output_path, settings.precision, gpu)
            )
        except (Failure, OSError) as error:
            log.warning("The model was written, but has no engine yet: %s", error)
