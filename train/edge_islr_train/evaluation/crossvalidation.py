"""Cross-validation. Each fold's result is cached, so an interrupted run resumes."""

import hashlib
import importlib.util
import io
import os
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example, list_labels
from edge_islr.model.encoder import read_encoder_bytes
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import (
    get_cache_directory,
    has_valid_checksum,
    write_atomically,
    write_with_checksum,
)
from edge_islr.utils.workers import Workers, count_cpu_cores
from edge_islr_train.training.calibration import calibrate_ensemble
from edge_islr_train.training.folds import split_examples
from edge_islr_train.training.pipeline import ExportOptions, export_model
from edge_islr_train.training.protocols import Fold
from edge_islr_train.training.recipes import TrainingPlan

DEFAULT_JOBS = 2  # Two parallel trainings use the cores better than one, and still fit in memory.


def run_folds(
    plan: TrainingPlan,
    examples: Sequence[Example],
    folds: Sequence[Fold],
    workers: Workers,
    *,
    keep_models: bool = False,
) -> list[Array]:
    """Return, for each fold, the (test examples, labels) probabilities of a network trained without them."""
    paths = _compute_cache_paths(plan, examples, folds)
    results = {}
    for path in paths:
        if not keep_models or has_valid_checksum(path.with_suffix(".onnx")):
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
                results[path] = stored["probabilities"]
    pending = [index for index, path in enumerate(paths) if path not in results]
    finished = workers.map_unordered(
        _run_fold,
        (plan, examples, keep_models),
        [folds[index] for index in pending],
        default_jobs=min(DEFAULT_JOBS, count_cpu_cores()),
    )
    for pending_index, (probabilities, model) in tqdm(
        finished, "folds", total=len(folds), initial=len(results), unit="fold"
    ):
        path = paths[pending[pending_index]]
        buffer = io.BytesIO()
        np.savez(buffer, probabilities=probabilities)
        write_atomically(path, buffer.getvalue())
        if model:
            write_with_checksum(path.with_suffix(".onnx"), model)
        results[path] = probabilities
    return [results[path] for path in paths]


def train_fold_models(
    plan: TrainingPlan, examples: Sequence[Example], folds: Sequence[Fold], workers: Workers
) -> list[Path]:
    """Return, for each fold, the path of a model that was trained without its test signers."""
    run_folds(plan, examples, folds, workers, keep_models=True)
    return [path.with_suffix(".onnx") for path in _compute_cache_paths(plan, examples, folds)]


def _run_fold(shared: tuple[TrainingPlan, Sequence[Example], bool], fold: Fold) -> tuple[Array, bytes | None]:
    from edge_islr_train.training.loop import predict_probabilities, train_network

    plan, examples, keep_model = shared
    split = split_examples(examples, fold)
    labels = list_labels(examples)
    if len(split.train) < 2:
        raise BadInput(f"Without signer {', '.join(fold.test)} there is nothing left to train on. Add clips.")
    plan = plan.remove_signers([*fold.test, *fold.validation]).match_frame_interval(
        [example.motion for example in split.train]
    )
    network = train_network(plan, labels, split.train, split.validation)
    model = (
        calibrate_ensemble(network, plan, labels, split.train)
        if keep_model or plan.evaluates_ensemble
        else None
    )
    if model and plan.evaluates_ensemble:
        probabilities = model.predict_probabilities(split.test, plan.features)
    else:
        probabilities = predict_probabilities(network, plan, split.test)
    if not (keep_model and model):
        return probabilities, None
    return probabilities, export_model(network, plan, model, split, ExportOptions())[0]


def _compute_cache_paths(
    plan: TrainingPlan, examples: Sequence[Example], folds: Sequence[Fold]
) -> list[Path]:
    source = _read_network_source(plan.network)
    encoder_digest = hashlib.sha256(read_encoder_bytes(None)).hexdigest()
    paths = []
    for fold in folds:
        split = split_examples(examples, fold)
        key = (
            (
                plan.features.model_dump_json(exclude={"frame_seconds"}),
                plan.recipe.revision,
                plan.compute_epoch_count(len(split.train)),
                plan.seed,
            ),
            (plan.network, source, list_labels(examples), encoder_digest),
            [[(e.digest, e.label) for e in part] for part in (split.train, split.validation, split.test)],
            *(example.digest for example in plan.remove_signers([*fold.test, *fold.validation]).negatives),
        )
        paths.append(
            get_cache_directory() / "folds" / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.npz"
        )
    return paths


def _read_network_source(network: str | None) -> bytes:
    """Return a custom network's source for the cache key, so that editing it invalidates cached folds."""
    if network:
        sys.path.append(os.getcwd())
        with suppress(ImportError, ValueError, OSError):  # Building the network will report what is wrong.
            if (spec := importlib.util.find_spec(network.partition(":")[0])) and spec.origin:
                return Path(spec.origin).read_bytes()
    return b""
