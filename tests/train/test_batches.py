"""Sampling of training batches from clips."""

from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.skeleton import LEFT_HAND, RIGHT_HAND
from edge_islr.datasets.examples import Example
from edge_islr.features.edge import find_stroke
from edge_islr.features.pipeline import encode_image, prepare_sequence
from edge_islr_train.training.batches import BatchSampler
from edge_islr_train.training.recipes import make_plan
from synthetic import SIGNS, make_sign_clip


@pytest.mark.parametrize("subset", ["upper-body", "hands", "asl-2nd"])
@pytest.mark.parametrize("seed", range(3))
def test_any_clips_give_finite_images_and_are_left_unchanged(subset, seed):
    rng = np.random.default_rng(seed)
    plan = make_plan(subset=subset)
    examples = []
    for label in [*SIGNS] * 3:
        clip = make_sign_clip(label, fps=rng.choice([3, 15, 60])).slice_time(1, 1 + rng.choice([0, 0.4, 9]))
        clip.xy[rng.random(len(clip.t)) < rng.random(), RIGHT_HAND] = np.nan
        examples.append(
            Example(None, "", label, "", prepare_sequence(clip, plan.features), "", "", True, True)
        )
    before = [example.motion.landmarks.copy() for example in examples]
    batches = BatchSampler(plan, list(SIGNS), examples)
    for _ in range(8):
        sequences, target_mask = batches.sample_batch(range(9), rng)
        assert np.isfinite([encode_image(sequence, plan.features) for sequence in sequences]).all()
        assert (
            target_mask[:9].tolist() == np.eye(4, dtype=bool)[[0, 1, 2] * 3].tolist()
            and target_mask[9:, 3].all()
        )
    for example, landmarks in zip(examples, before, strict=True):
        np.testing.assert_array_equal(example.motion.landmarks, landmarks)


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_the_stroke_excludes_the_transitions_from_and_to_rest(fps):
    assert find_stroke(
        prepare_sequence(make_sign_clip("olá", fps=fps), make_plan().features)
    ) == pytest.approx((0.7, 1.9), abs=0.11)


def test_features_without_arms_are_invariant_to_swapped_hand_sides():
    clip = make_sign_clip("maçã")
    features = make_plan(subset="hands").features
    xy = clip.xy.copy()
    left = np.r_[LEFT_HAND]
    right = np.r_[RIGHT_HAND]
    xy[::3, np.r_[left, right]] = xy[::3, np.r_[right, left]]
    images = [
        encode_image(prepare_sequence(variant, features), features)
        for variant in (clip, replace(clip, xy=xy))
    ]
    np.testing.assert_allclose(*images, atol=1e-5)


def test_a_model_trained_on_sparse_clips_downsamples_dense_input():
    plan = make_plan()
    sparse_input, dense_input = (
        prepare_sequence(make_sign_clip("olá", fps=fps), plan.features) for fps in (3, 30)
    )
    assert plan.match_frame_interval([dense_input]) == plan
    sparse = plan.match_frame_interval([sparse_input]).features
    assert sparse.frame_seconds == pytest.approx(1 / 3, abs=0.01)
    roughness = [
        np.abs(np.diff(encode_image(dense_input, features), 2)[:, :, :14]).sum()
        for features in (sparse, plan.features)
    ]
    assert roughness[0] < 0.7 * roughness[1]
