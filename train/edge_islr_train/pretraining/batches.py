"""Contrastive batches with two recordings of each sign.

A transform applied to both recordings yields a new sign, which multiplies the few real signs. A transform of
one recording simulates a difference between signers. Landmarks are x + iy, as in `sample_steps`.
"""

from collections.abc import Sequence

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.features.encoder_input import compute_features, prepare_steps, swap_hand_sides
from edge_islr_train.pretraining.corpus import SignRecordings

SIGNS_PER_BATCH = 128
# Negatives per batch, which match no sign.
GESTURES_PER_BATCH = 48
REVERSED_PER_BATCH = 32
REAL_SIGN_FRACTION = 0.3  # A batch holds this fraction of the real signs, up to half of the batch.


class PairBatchSampler:
    def __init__(self, synthetic_pairs: Array, real_signs: Sequence[SignRecordings], gestures: Array) -> None:
        self._synthetic_pairs = synthetic_pairs
        self._gestures = gestures
        self._real_signs = [np.array([prepare_steps(sequence) for _, sequence in s]) for s in real_signs]

    def sample_batch(self, rng: np.random.Generator) -> Array:
        """Return (N, STEP_COUNT, 2, FEATURE_COUNT) features: each sign's first recording, then each sign's
        second, then the negatives.
        """
        minimal_pairs = rng.choice(len(self._synthetic_pairs) // 2, SIGNS_PER_BATCH // 2, replace=False)
        pairs = self._synthetic_pairs[np.stack([2 * minimal_pairs, 2 * minimal_pairs + 1], 1).ravel()]
        if real_count := min(round(REAL_SIGN_FRACTION * len(self._real_signs)), SIGNS_PER_BATCH // 2):
            signs = [
                self._real_signs[i] for i in rng.choice(len(self._real_signs), real_count, replace=False)
            ]
            pairs[:real_count] = [sign[rng.choice(len(sign), 2, replace=False)] for sign in signs]
            _apply_random_affine(pairs[:real_count], (real_count, 1), 0.4, 0.15, rng)
        _apply_random_affine(pairs, (SIGNS_PER_BATCH, 1), 0.12, 0.03, rng)
        _jitter_bones(pairs, (SIGNS_PER_BATCH, 1), 0.03, rng)
        is_reversed, is_mirrored = rng.random((2, SIGNS_PER_BATCH)) < [[0.15], [0.08]]
        pairs[is_reversed] = pairs[is_reversed][:, :, ::-1]
        pairs[is_mirrored] = pairs[is_mirrored][:, :, :, ::-1]
        _apply_random_affine(pairs, (SIGNS_PER_BATCH, 2), 0.18, 0.05, rng)
        _jitter_bones(pairs, (SIGNS_PER_BATCH, 2), 0.02, rng)
        is_swapped = rng.random((SIGNS_PER_BATCH, 2)) < 0.03
        pairs[is_swapped] = swap_hand_sides(pairs[is_swapped])
        gestures = self._gestures[rng.integers(len(self._gestures), size=(GESTURES_PER_BATCH, 1))]
        _apply_random_affine(gestures, (GESTURES_PER_BATCH, 1), 0.2, 0.05, rng)
        _jitter_bones(gestures, (GESTURES_PER_BATCH, 1), 0.035, rng)
        reversed_signs = pairs[rng.choice(SIGNS_PER_BATCH, REVERSED_PER_BATCH, replace=False), 1, ::-1]
        return compute_features(np.concatenate([pairs[:, 0], pairs[:, 1], gestures[:, 0], reversed_signs]))


def _apply_random_affine(
    pairs: Array, draw_shape: tuple[int, int], angle_std: float, shift_std: float, rng: np.random.Generator
) -> None:
    """Rotate and shear each hand by about `angle_std` radians, and translate both, in place.

    `draw_shape` is (signs, 1) for one transform per pair, or (signs, 2) for one per recording.
    """
    knuckles = pairs[..., KNUCKLE, None]
    per_hand_shape = (*draw_shape, 1, 2, 1)
    hands = pairs[..., :21] - knuckles
    rotations = np.exp(1j * rng.normal(0, angle_std, per_hand_shape), dtype=np.complex64)
    pairs[..., :21] = (
        knuckles
        + hands * rotations
        + hands.conj() * _sample_complex_normal(0.3 * angle_std, per_hand_shape, rng)
    )
    right_shift = _sample_complex_normal(shift_std, (*draw_shape, 1, 1, 1), rng)
    pairs[..., :22] += np.concatenate([-right_shift.conj(), right_shift], -2)


def _jitter_bones(pairs: Array, draw_shape: tuple[int, int], std: float, rng: np.random.Generator) -> None:
    """Perturb each bone in place by about `std` palm lengths, to vary the generator's hand model."""
    bones = _sample_complex_normal(std, (*draw_shape, 1, 2, 5, 4), rng) + _sample_complex_normal(
        0.7 * std, (*draw_shape, 1, 2, 5, 1), rng
    )
    wrists = _sample_complex_normal(2 * std, (*draw_shape, 1, 2, 1), rng)
    fingers = bones.cumsum(-1).reshape(*draw_shape, 1, 2, 20)
    pairs[..., :21] += np.concatenate([wrists, fingers], -1) * (pairs[..., KNUCKLE, None] - pairs[..., :1])


def _sample_complex_normal(std: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    return rng.normal(0, std, (*shape, 2)).astype(np.float32).view(np.complex64)[..., 0]
