"""The sign encoder: a small pretrained network that maps a landmark sequence to comparable embeddings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from edge_islr.core.config import BackendChoice, Precision
from edge_islr.core.skeleton import Array
from edge_islr.features.encoder_input import (
    COLUMN_COUNT,
    VIEW_COUNT,
    build_views,
    compute_features,
    compute_motion_magnitude,
    prepare_steps,
)
from edge_islr.features.settings import LandmarkSequence
from edge_islr.inference.backend import load_networks
from edge_islr.model.calibration import Calibration
from edge_islr.model.exemplars import Exemplar
from edge_islr.model.migration import migrate_encoder_metadata
from edge_islr.model.onnx_metadata import read_metadata, set_metadata
from edge_islr.utils import profiler
from edge_islr.utils.errors import BadInput, summarize_error, wrap_load_errors
from edge_islr.utils.files import require_file

DEFAULT_ENCODER_PATH = Path(__file__).with_name("encoder.onnx")
METADATA_KEY = "edge_islr_encoder"
VERSION = 2  # This changes with the encoder's input, its outputs or the meaning of its weights.
MAX_BYTES = 1 << 25
INT8_SCALE = 127  # Step embeddings are quantised to int8, in which this value represents 1.


class EncoderInfo(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = VERSION
    calibration: Calibration
    """The confidence model of taught signs, until a model has fitted its own."""
    training: dict[str, Any] = {}
    """A human-readable record of the pretraining."""


@dataclass(frozen=True)
class Embeddings:
    """The embeddings of N exemplars, or of N views of one window."""

    step_embeddings: Array
    """(N, parts, steps, width) int8 vectors of norm INT8_SCALE. Each part encodes one feature group."""
    pooled_embeddings: Array
    """(N, D) unit vectors, for shortlisting."""
    cohort_scores: Array
    """(N,) similarity to a fixed cohort of signs, which measures hubness."""
    motion_extents: Array
    """(N,) in shoulder widths; see `compute_motion_magnitude`."""
    durations_s: Array
    """(N,)"""


def concatenate_embeddings(parts: Sequence[Embeddings]) -> Embeddings:
    return Embeddings(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def read_encoder_bytes(path: Path | None) -> bytes:
    """Return the validated content of a file from `pretrain`, or of the default encoder for None."""
    path = path or DEFAULT_ENCODER_PATH
    require_file(path, MAX_BYTES)
    content = path.read_bytes()
    parse_encoder_info(path, content)
    return content


def parse_encoder_info(path: Path, content: bytes) -> EncoderInfo:
    if not (text := read_metadata(path, content).get(METADATA_KEY)):
        raise BadInput(f"{path} is not a sign encoder. Make one with `edge-islr pretrain`.")
    try:
        fields = json.loads(text)
        if (version := fields["version"]) > VERSION:
            raise BadInput(f"{path} has an encoder of version {version}, which this edge-islr cannot run.")
        return EncoderInfo.model_validate(migrate_encoder_metadata(fields))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadInput(f"{path} has a broken encoder ({summarize_error(error)}). Copy it again.") from error


def set_encoder_info(content: bytes, info: EncoderInfo) -> bytes:
    return set_metadata(content, {METADATA_KEY: info.model_dump_json()})


class Encoder:
    def __init__(
        self, name: Path, content: bytes, backend: BackendChoice = "cpu", precision: Precision = "fp16"
    ) -> None:
        """`name` is the path that `content` came from, for error messages."""
        self.info = parse_encoder_info(name, content)
        self.content = content
        with wrap_load_errors(name):
            (network,), self.backend = load_networks([content], backend, get_encoder_precision(precision))
            self._network = profiler.wrap_with_timer("classify", network)
            self.embed_window(LandmarkSequence(np.zeros((2, COLUMN_COUNT, 2), np.float32), np.arange(2.0)))

    def embed_window(self, sequence: LandmarkSequence) -> Embeddings:
        """Embed each view of a sequence that was prepared with ENCODER_FEATURE_SETTINGS."""
        return self._embed_steps(
            build_views(prepare_steps(sequence)), np.full(VIEW_COUNT, sequence.duration_s)
        )

    def embed_sequences(self, sequences: Sequence[LandmarkSequence]) -> Embeddings:
        steps = np.array([prepare_steps(sequence) for sequence in sequences])
        return self._embed_steps(steps, np.array([sequence.duration_s for sequence in sequences]))

    def embed_exemplars(self, exemplars: Sequence[Exemplar]) -> Embeddings:
        return self.embed_sequences([exemplar.to_sequence() for exemplar in exemplars])

    def _embed_steps(self, steps: Array, durations_s: Array) -> Embeddings:
        batches = []
        for first in range(0, len(steps), VIEW_COUNT):  # The graph's batch size is fixed at VIEW_COUNT.
            batch = steps.take(range(first, first + VIEW_COUNT), axis=0, mode="clip")
            vectors, pooled, cohort_scores = self._network(compute_features(batch))
            if vectors.ndim != 4 or not (np.isfinite(pooled).all() and np.isfinite(cohort_scores).all()):
                raise ValueError("its encoder does not give finite embeddings")
            batches.append((np.rint(vectors.clip(-1, 1) * INT8_SCALE).astype(np.int8), pooled, cohort_scores))
        vectors, pooled, cohort_scores = (
            np.concatenate(output)[: len(steps)] for output in zip(*batches, strict=True)
        )
        return Embeddings(
            vectors, pooled, cohort_scores, compute_motion_magnitude(steps), np.maximum(durations_s, 0.05)
        )


def get_encoder_precision(requested_precision: Precision) -> Precision:
    """The encoder is never quantised. Beside an INT8 network it runs in FP16."""
    return "fp16" if requested_precision == "int8" else requested_precision
