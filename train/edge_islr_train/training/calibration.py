"""Confidence calibration of a newly trained network, from its training recordings alone.

The encoder was not trained on them, so each is held out by signer and scored against the other signers'
references. The network was, so it receives a heavily augmented copy, which scores like an unseen signer's
recording.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from edge_islr.core.config import BackendChoice
from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example, list_signers
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.model.calibration import (
    LOG_ODDS_CLIP_RANGE,
    Calibration,
    compute_one_vs_rest_log_odds,
    compute_probabilities,
)
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH, Encoder, read_encoder_bytes
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.recognition.confidence import adapt_calibrations
from edge_islr.recognition.exemplar_index import ExemplarIndex
from edge_islr.recognition.scorer import TRAINED, Query
from edge_islr.recognition.trials import build_held_out_trials
from edge_islr_calibrate.references import get_encoder_sequence, select_references
from edge_islr_train.augmentation import transforms
from edge_islr_train.augmentation.windows import WindowSampler
from edge_islr_train.training.recipes import TrainingPlan

if TYPE_CHECKING:
    from torch import nn

AUGMENTATION_ROUNDS = 2  # After this many rounds of augmentation, a training clip scores like a new signer's.
# The prior mean of the network's weight. It is low because a network is as confident on an unseen signer's
# variant that it gets wrong as on one that it gets right.
NETWORK_WEIGHT = 0.15
# ONNX Runtime computes in float32 on every CPU, so that a fit does not depend on the machine.
FITTING_BACKEND: BackendChoice = "onnxruntime" if find_spec("onnxruntime") else "cpu"

LogitFunction = Callable[[Sequence[LandmarkSequence]], Array]


@dataclass(frozen=True)
class CalibratedEnsemble:
    """A trained network and the encoder, with the encoder's references and the confidence model."""

    labels: Sequence[str]
    compute_logits: LogitFunction
    encoder: Encoder
    references: dict[str, ExemplarSet]
    calibration: Calibration

    def predict_probabilities(self, examples: Sequence[Example], settings: FeatureSettings) -> Array:
        """Return the (examples, labels) probabilities that the exported model would give."""
        index = ExemplarIndex(self.encoder, {}, self.references, self.labels)
        probabilities = np.zeros((len(examples), len(self.labels)))
        for row, example in zip(probabilities, examples, strict=True):
            window = self.encoder.embed_window(get_encoder_sequence(example, settings))
            run_network = partial(_compute_log_odds, self.compute_logits, len(self.labels), example.motion)
            evidence = index.match_window(window, (), run_network)
            row[evidence.outputs] = compute_probabilities(
                Query(evidence).to_features() @ self.calibration.to_vector()
            )
        return probabilities


def calibrate_ensemble(
    network: "nn.Module", plan: TrainingPlan, labels: Sequence[str], examples: Sequence[Example]
) -> CalibratedEnsemble:
    from edge_islr_train.training.loop import compute_logits

    return calibrate_logits(partial(compute_logits, network, plan), plan.features, labels, examples)


def calibrate_logits(
    compute_logits: LogitFunction,
    settings: FeatureSettings,
    labels: Sequence[str],
    examples: Sequence[Example],
) -> CalibratedEnsemble:
    encoder = Encoder(DEFAULT_ENCODER_PATH, read_encoder_bytes(None), FITTING_BACKEND)
    selected = select_references(examples, settings)
    references = {label: ExemplarSet(takes=tuple(e for _, e in pairs)) for label, pairs in selected.items()}
    has_background = settings.recipe == "edge"
    calibration = _build_prior(encoder.info.calibration, NETWORK_WEIGHT)
    if has_background:
        rng = np.random.default_rng(0)
        windows = WindowSampler(examples, settings)
        recordings = {
            id(example): recording for example, recording in zip(examples, windows.recordings, strict=True)
        }
        sources = {exemplar.points: example for pairs in selected.values() for example, exemplar in pairs}

        def run_network(exemplar: Exemplar) -> Array:
            if example := sources.get(exemplar.points):
                sequence = windows.sample_window(recordings[id(example)], rng)
                for _ in range(AUGMENTATION_ROUNDS):
                    sequence = transforms.apply_edge_transforms(sequence, rng)
            else:
                sequence = windows.retarget_to_random_body(exemplar.to_sequence(), rng)
            return _compute_log_odds(compute_logits, len(labels), sequence)

        # Folds are split by signer if there are several, and otherwise by recording.
        has_signers = len(list_signers(examples)) > 1
        trials = build_held_out_trials(
            encoder, references, lambda index, e: e.signer if has_signers else index, labels, run_network
        )
        calibration = adapt_calibrations(trials, (calibration, calibration))[TRAINED]
    return CalibratedEnsemble(labels, compute_logits, encoder, references, calibration)


def _build_prior(encoder_calibration: Calibration, network_weight: float) -> Calibration:
    weights = encoder_calibration.weights | {"network_log_odds": network_weight}
    return encoder_calibration.model_copy(update={"weights": weights})


def _compute_log_odds(compute_logits: LogitFunction, label_count: int, sequence: LandmarkSequence) -> Array:
    return compute_one_vs_rest_log_odds(compute_logits([sequence])[0], label_count).clip(*LOG_ODDS_CLIP_RANGE)
