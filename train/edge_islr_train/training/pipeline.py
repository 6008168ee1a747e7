"""The training pipeline, from examples to a model file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_islr.avatar.fitting import fit_trajectories
from edge_islr.datasets.examples import Example, get_display_texts, group_by_label, list_labels, list_signers
from edge_islr.features.pipeline import encode_image
from edge_islr.inference.parity import store_validation_inputs
from edge_islr.inference.precision import pack_weights
from edge_islr.model.model_file import About, ModelInfo, set_encoder, set_model_info
from edge_islr.model.signers import find_signer_index
from edge_islr.model.store import write_model
from edge_islr.model.window_lengths import choose_window_lengths
from edge_islr_calibrate.references import remap_signer_indices
from edge_islr_train.training.calibration import CalibratedEnsemble, calibrate_ensemble
from edge_islr_train.training.folds import Split, split_for_training
from edge_islr_train.training.recipes import TrainingPlan

if TYPE_CHECKING:
    from torch import nn

VALIDATION_INPUT_COUNT = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportOptions:
    """Options of the model file that do not affect training."""

    threshold: float | None = None
    compact: bool = False
    about: About = field(default_factory=About)


def train_model(
    plan: TrainingPlan, examples: Sequence[Example], output_path: Path, options: ExportOptions
) -> ModelInfo:
    from edge_islr_train.training.loop import train_network

    split = split_for_training(examples, plan)
    labels = list_labels(split.train)
    plan = plan.match_frame_interval([example.motion for example in split.train])
    if split.validation and set(list_signers(split.validation)) & set(list_signers(split.train)):
        log.warning(
            "No signer can be spared for validation, so early stopping uses a split that shares signers."
        )
    split = replace(split, validation=[e for e in split.validation if e.label in labels])
    network = train_network(plan, labels, split.train, split.validation, progress=True)
    content, info = export_model(
        network, plan, calibrate_ensemble(network, plan, labels, split.train), split, options
    )
    write_model(output_path, lambda: content)
    return info


def export_model(
    network: "nn.Module",
    plan: TrainingPlan,
    ensemble: CalibratedEnsemble,
    split: Split,
    options: ExportOptions,
) -> tuple[bytes, ModelInfo]:
    """Return the content of a trained network's model file."""
    from edge_islr_train.training.export import export_to_onnx

    calibration = ensemble.calibration
    if options.threshold is not None:
        calibration = calibration.model_copy(update={"threshold": options.threshold})
    seen_examples = [*split.train, *split.validation]
    info = ModelInfo(
        labels=tuple(ensemble.labels),
        about=options.about,
        display=get_display_texts(seen_examples),
        features=plan.features,
        calibration=calibration,
        window_seconds=choose_window_lengths([e.motion for e in split.train])
        if plan.recipe.background_count
        else (),
        motions=fit_trajectories(split.train, plan.features),
        trackers=tuple(sorted({example.tracker for example in seen_examples} - {""})),
        training={
            "edge_islr": version("edge-islr"),
            "network": plan.network or "resnet18",
            "seed": plan.seed,
            "epochs": plan.compute_epoch_count(len(split.train)),
            "clips": len(split.train),
            "negatives": len(plan.negatives),
            "signs": {
                label: {"takes": len(group), "signers": len(list_signers(group))}
                for label, group in group_by_label(split.train).items()
            },
            "signer_ids": [],
        },
    ).add_signers(list_signers([*seen_examples, *plan.negatives]))
    signer_indices = [find_signer_index(info.signer_ids, name) for name in list_signers(split.train)]
    info = info.model_copy(update={"references": remap_signer_indices(ensemble.references, signer_indices)})
    # Each input is the mean of several recordings, since an image can contain facial landmarks.
    validation_inputs = [
        np.mean([encode_image(e.motion, plan.features) for e in split.train if e.label == label], axis=0)
        for label in list_labels(split.train)[:VALIDATION_INPUT_COUNT]
    ]
    graph = export_to_onnx(network, validation_inputs[0][None], ["image"], ["logits", "embedding"])
    if options.compact:
        pack_weights(graph)
    store_validation_inputs(graph, validation_inputs)
    return set_model_info(set_encoder(graph.SerializeToString(), ensemble.encoder.content), info), info
