"""Motion that is no sign of a vocabulary, for fitting confidence.

This writes the negatives that the package carries, from a data set with one recording of each of many signs:

    python -m edge_islr_train.pretraining.negatives DATASET
"""

import sys
from pathlib import Path

import numpy as np

from edge_islr.core.config import Config
from edge_islr.datasets.loader import Loader
from edge_islr.features.body import build_rotation_matrix
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS, crop_to_stroke, prepare_steps
from edge_islr.features.settings import LandmarkSequence
from edge_islr.model.exemplars import Exemplar
from edge_islr.recognition.trials import NEGATIVES_PATH, Negatives
from edge_islr.utils.files import write_atomically
from edge_islr.utils.workers import Workers
from edge_islr_train.synthesis.sensor_simulation import simulate_gesture

NEGATIVE_COUNT = 250  # of each class
MIN_DIRECTED_DISTANCE = 0.15  # Between a directed sign's two halves, in shoulder widths.


def build_corruptions(
    first: LandmarkSequence, second: LandmarkSequence, rng: np.random.Generator
) -> list[LandmarkSequence]:
    """Return a static hold, a fragment, two concatenated signs, a displaced sign and, if `second`
    is directed, its time reversal.
    """
    stroke = crop_to_stroke(first)
    pose = stroke.landmarks[round(rng.uniform(0.2, 0.8) * (len(stroke.timestamps) - 1))]
    jitter = rng.normal(0, 0.004, (len(first.timestamps), 1, 2)).cumsum(0) + rng.normal(
        0, 0.002, first.landmarks.shape
    )
    start = first.timestamps[0] + rng.uniform(0, 0.75) * first.duration_s
    second_timestamps = (
        first.timestamps[-1] + 0.1 + np.linspace(0, second.duration_s + 0.1, len(second.timestamps))
    )
    displaced = first.landmarks.copy()
    displaced[:, :44] += rng.choice([-1, 1]) * np.array([1, 0]) @ build_rotation_matrix(rng.normal(0, 0.7))
    return [
        LandmarkSequence((pose + jitter).astype(np.float32), first.timestamps),
        first.slice_time(start, start + first.duration_s / 4),
        LandmarkSequence(
            np.concatenate([first.landmarks, second.landmarks[::-1]]),
            np.concatenate([first.timestamps, second_timestamps]),
        ),
        LandmarkSequence(displaced, first.timestamps),
        *reverse_if_directed(second),
    ]


def reverse_if_directed(sequence: LandmarkSequence) -> list[LandmarkSequence]:
    """Return the time reversal of a sign that moves from one location or shape to another, or nothing."""
    steps = prepare_steps(sequence)[:, 1, :21]
    is_directed = np.abs(steps[3:9].mean(0) - steps[11:17].mean(0)).mean() > MIN_DIRECTED_DISTANCE
    return [sequence.reverse_time()] if is_directed else []


def write_negatives(dataset: Path) -> None:
    rng = np.random.default_rng(0)
    examples = [
        e for e in Loader(dataset, Config(), Workers()).load_examples(ENCODER_FEATURE_SETTINGS) if e.is_usable
    ]
    negatives = Negatives(
        other_signs=[
            Exemplar.from_sequence(examples[i].motion)
            for i in rng.permutation(len(examples))[:NEGATIVE_COUNT]
        ],
        non_signs=[Exemplar.from_sequence(simulate_gesture(rng)) for _ in range(NEGATIVE_COUNT)],
    )
    write_atomically(NEGATIVES_PATH, negatives.model_dump_json(exclude_none=True).encode())


if __name__ == "__main__":
    write_negatives(Path(sys.argv[1]))
