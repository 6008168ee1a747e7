"""The `pretrain` and `grid` commands."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_writable
from edge_islr.utils.terminal import format_table
from edge_islr_train.training.protocols import Protocol, resolve_protocol

log = logging.getLogger(__name__)


def pretrain_encoder(
    output_path: Annotated[Path, Option("--out", help="The encoder's .onnx file, for `teach --encoder`.")],
    datasets: Annotated[
        list[Path] | None, Argument(help="Data sets of real signs, in any language, to learn from as well.")
    ] = None,
    steps: Annotated[int, Option(min=1, max=1_000_000, help="Batches to train on.")] = 800,
    base_encoder: Annotated[
        Path | None, Option("--calibrate", help="Keep this encoder's network, and only fit its confidence.")
    ] = None,
    seed: options.Seed = 0,
    excluded_signers: options.ExcludedSigners = None,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
) -> None:
    """Make a sign encoder from synthetic signs and any real ones. The same command resumes a stopped run."""
    from edge_islr.datasets.loader import Loader
    from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
    from edge_islr.model.model_file import is_model_file
    from edge_islr.utils.workers import Workers
    from edge_islr_train.pretraining import pretrain as pretraining
    from edge_islr_train.training.folds import remove_signers

    require_writable(output_path)
    if is_model_file(output_path):
        raise BadInput(f"{output_path} is a model, and an encoder would replace it. Give another --out.")
    settings = load_config(config, tracker=tracker)
    loaded = []
    for path in datasets or []:
        loader = Loader(path, settings, Workers(jobs), purpose="learning")
        loaded.append((path.absolute().name, loader.load_examples(ENCODER_FEATURE_SETTINGS)))
        loader.skipped.require_none()
    all_examples = [example for _, examples in loaded for example in examples]
    kept_ids = set(map(id, remove_signers(all_examples, excluded_signers or [])))
    filtered = [
        (name, [example for example in examples if id(example) in kept_ids]) for name, examples in loaded
    ]
    if base_encoder:
        pretraining.recalibrate_encoder(base_encoder, filtered, seed, output_path)
    else:
        pretraining.pretrain_encoder(filtered, steps, seed, output_path)
    log.info("Wrote %s. Use it with `edge-islr teach DATASET --encoder %s`.", output_path, output_path)


def evaluate_grid(
    dataset: options.Dataset,
    protocol: Annotated[
        Protocol | None, Option(help="The cross-validation protocol.  [default: nested-lopo]")
    ] = None,
    test_signers: options.TestSigners = None,
    validation_signers: options.ValidationSigners = None,
    subsets: Annotated[
        list[str] | None, Option("--subset", help="Instead of the paper's five. Repeatable.")
    ] = None,
    as_json: options.Json = False,
    output_directory: options.ResultsDirectory = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    network: options.Network = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Rerun the paper's Table 1: each landmark subset, with and without imputation."""
    from edge_islr.datasets.loader import Loader
    from edge_islr.utils.workers import Workers
    from edge_islr_train.evaluation import report, tables
    from edge_islr_train.evaluation.grid import SUBSETS, run_grid
    from edge_islr_train.training.recipes import make_plan

    folds = resolve_protocol(protocol, test_signers, validation_signers) or "nested-lopo"
    plans = {
        (subset, impute): make_plan(
            "paper", subset=subset, impute=impute, epochs=epochs, seed=seed, network=network
        )
        for subset in subsets or SUBSETS
        for impute in (True, False)
    }
    if output_directory:
        require_writable(output_directory / report.REPORT)
    workers = Workers(jobs, cluster)
    loader = Loader(dataset, load_config(tracker="mediapipe"), workers)
    result = run_grid(loader, plans, folds, workers)
    summary = result.summary
    caption = tables.format_caption(result.cells[result.best_cell].summary)
    print(json.dumps(summary) if as_json else f"{format_table(tables.build_grid_rows(summary))}\n{caption}")
    if output_directory:
        report.write_grid(result, output_directory)
    loader.skipped.exit_if_any()
