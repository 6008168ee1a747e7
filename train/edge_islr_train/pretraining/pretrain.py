"""The pretraining pipeline, from a seed and optional real data sets to an encoder file."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example
from edge_islr.features.encoder_input import VIEW_COUNT, compute_features
from edge_islr.inference.parity import store_validation_inputs
from edge_islr.model.calibration import Calibration
from edge_islr.model.encoder import EncoderInfo, parse_encoder_info, read_encoder_bytes, set_encoder_info
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import create_directory, get_cache_directory, lock_path, write_atomically
from edge_islr_train.pretraining.batches import SIGNS_PER_BATCH, PairBatchSampler
from edge_islr_train.pretraining.confidence import EPISODE_COUNT, calibrate_encoder
from edge_islr_train.pretraining.corpus import (
    SignRecordings,
    build_real_lexicon,
    synthesize_gestures,
    synthesize_pairs,
)
from edge_islr_train.pretraining.loop import train_encoder
from edge_islr_train.pretraining.network import SignEncoder
from edge_islr_train.training.export import export_to_onnx

SIGNS_PER_STEP = 24  # Each synthetic sign is thus sampled about five times.
MAX_SIGNS = 100_000
SIGNS_PER_GESTURE = 4


def pretrain_encoder(
    datasets: Sequence[tuple[str, Sequence[Example]]], steps: int, seed: int, output_path: Path
) -> None:
    """`datasets` holds (name, examples) pairs. An interrupted run resumes from the cache."""
    lexicons = [[sign for sign in build_real_lexicon(examples) if len(sign) > 1] for _, examples in datasets]
    for (name, _), lexicon in zip(datasets, lexicons, strict=True):
        if not lexicon:
            raise BadInput(
                f"{name} has no sign with two different takes, so it teaches nothing. Leave it out."
            )
    clips = [(e.label, e.digest) for _, examples in datasets for e in examples]
    key = hashlib.sha256(repr((version("edge-islr"), steps, seed, clips)).encode()).hexdigest()[:16]
    create_directory(work_directory := get_cache_directory() / "pretraining" / key, private=True)
    with lock_path(work_directory):
        synthetic_pairs = synthesize_pairs(
            min(max(steps * SIGNS_PER_STEP, SIGNS_PER_BATCH), MAX_SIGNS), seed, work_directory
        )
        gestures = synthesize_gestures(
            len(synthetic_pairs) // SIGNS_PER_GESTURE, np.random.default_rng([seed, 3])
        )
        batches = PairBatchSampler(
            synthetic_pairs, [recordings for lexicon in lexicons for recordings in lexicon], gestures
        )
        network = train_encoder(batches, steps, seed, work_directory / "checkpoint.safetensors")
        metadata = {
            "edge_islr": version("edge-islr"),
            "seed": seed,
            "steps": steps,
            "invented_signs": len(synthetic_pairs),
            "real_takes": [
                [name, sum(map(len, lexicon))] for (name, _), lexicon in zip(datasets, lexicons, strict=True)
            ],
        }
        write_atomically(
            output_path,
            _export_encoder(network, synthetic_pairs, lexicons, metadata, np.random.default_rng([seed, 2])),
        )
        shutil.rmtree(work_directory)


def recalibrate_encoder(
    path: Path, datasets: Sequence[tuple[str, Sequence[Example]]], seed: int, output_path: Path
) -> None:
    """Refit the confidence of the encoder at `path`. Signs with one recording serve as other signs."""
    content = read_encoder_bytes(path)
    info = parse_encoder_info(path, content)
    sources = [[name, len(examples)] for name, examples in datasets]
    content = set_encoder_info(
        content, info.model_copy(update={"training": info.training | {"calibrated_on": sources}})
    )
    lexicons = [build_real_lexicon(examples) for _, examples in datasets]
    write_atomically(
        output_path, calibrate_encoder(content, lexicons, EPISODE_COUNT, np.random.default_rng(seed))
    )


def _export_encoder(
    network: SignEncoder,
    synthetic_pairs: Array,
    real_lexicons: Sequence[Sequence[SignRecordings]],
    metadata: Mapping[str, object],
    rng: np.random.Generator,
) -> bytes:
    """Fit the linear branch, cohort and confidence weights, and serialize. The fit scales with the corpus."""
    first, second = (compute_features(synthetic_pairs[:6000:2, index]) for index in range(2))
    network.fit_fixed_parts(torch.from_numpy(first), torch.from_numpy(second))
    graph = export_to_onnx(network, first[:VIEW_COUNT], ["features"], ["steps", "summaries", "crowding"])
    store_validation_inputs(graph, [first[:VIEW_COUNT]])
    info = EncoderInfo(calibration=Calibration(weights={}, threshold=1), training=dict(metadata))
    episode_count = min(max(len(synthetic_pairs) // 40, 10), EPISODE_COUNT)
    return calibrate_encoder(
        set_encoder_info(graph.SerializeToString(), info), real_lexicons, episode_count, rng
    )
