"""The pretraining corpus: synthetic recordings and those of real data sets."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example, group_by_label
from edge_islr.features.encoder_input import crop_to_stroke, prepare_steps, sample_steps
from edge_islr.features.settings import LandmarkSequence
from edge_islr.utils.files import has_valid_checksum, write_with_checksum
from edge_islr_train.synthesis.sensor_simulation import (
    Camera,
    simulate_gesture,
    simulate_sign,
    simulate_tracking,
)
from edge_islr_train.synthesis.signs import Seeds, generate_sign, sample_minimal_pair, sample_seeds
from edge_islr_train.synthesis.trajectory import synthesize_trajectory

CHUNK_SIZE = 500  # Synthetic signs per random seed and cache file.
VARIANT_PROBABILITY = 0.12  # That a sign's two signers use forms that differ in one parameter.

SignRecordings = list[tuple[str, LandmarkSequence]]
"""(signer, sequence) for each recording of one sign."""


def synthesize_pairs(sign_count: int, seed: int, cache_directory: Path) -> Array:
    """Return (sign_count, 2, STEP_COUNT, 2, 23): two signers' recordings of each sign, from `sample_steps`.

    Signs 2i and 2i + 1 are a minimal pair. Chunks in `cache_directory` are reused.
    """
    chunks = []
    for offset in tqdm(range(0, sign_count, CHUNK_SIZE), "synthesizing signs", unit="batch"):
        if not has_valid_checksum(path := cache_directory / f"signs-{offset}.npy"):
            rng = np.random.default_rng([seed, 0, offset])
            content = io.BytesIO()
            np.save(content, _synthesize_chunk(min(CHUNK_SIZE, sign_count - offset), rng))
            write_with_checksum(path, content.getvalue())
        chunks.append(np.load(path, allow_pickle=False))
    return np.concatenate(chunks)


def _synthesize_chunk(sign_count: int, rng: np.random.Generator) -> Array:
    pairs = []
    for seeds in _sample_minimal_pairs(sign_count, rng):
        variant = sample_minimal_pair(seeds, rng) if rng.random() < VARIANT_PROBABILITY else seeds
        pairs.append([sample_steps(crop_to_stroke(simulate_sign(form, rng))) for form in (seeds, variant)])
    return np.array(pairs)


def _sample_minimal_pairs(sign_count: int, rng: np.random.Generator) -> Iterator[Seeds]:
    for _ in range(sign_count // 2):
        seeds = sample_seeds(rng)
        yield from (seeds, sample_minimal_pair(seeds, rng))


def synthesize_gestures(count: int, rng: np.random.Generator) -> Array:
    """Return (count, STEP_COUNT, 2, 23) gestures, from `prepare_steps`."""
    return np.array([prepare_steps(simulate_gesture(rng)) for _ in range(count)])


def synthesize_lexicon(sign_count: int, rng: np.random.Generator) -> list[SignRecordings]:
    """Return four signers' recordings of each sign. The first signer has five, which differ only in noise.

    Signs 2i and 2i + 1 are a minimal pair.
    """
    lexicon = []
    for sign in map(generate_sign, _sample_minimal_pairs(sign_count, rng)):
        scenes = {signer: (synthesize_trajectory(sign, rng), Camera(rng)) for signer in "abcd"}
        lexicon.append([(signer, simulate_tracking(*scenes[signer], rng)) for signer in "aaaaabcd"])
    return lexicon


def build_real_lexicon(examples: Sequence[Example]) -> list[SignRecordings]:
    """Return each sign's distinct usable recordings."""
    distinct = {example.digest: example for example in examples if example.is_usable}.values()
    return [[(e.signer, e.motion) for e in group] for group in group_by_label(distinct).values()]
