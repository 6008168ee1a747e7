"""Sign synthesis, and the `pretrain` command."""

import numpy as np
import pytest

from edge_islr.api import Recognizer
from edge_islr.features.encoder_input import VIEW_COUNT, compute_features, prepare_steps
from edge_islr.model.encoder import INT8_SCALE, Embeddings, parse_encoder_info
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.recognition.matcher import Matcher
from edge_islr_train.pretraining.batches import PairBatchSampler
from edge_islr_train.pretraining.corpus import synthesize_gestures, synthesize_lexicon, synthesize_pairs
from edge_islr_train.synthesis import geometry, hand
from helpers import run_cli, run_expecting_error


@pytest.mark.parametrize("seed", range(5))
def test_rotations_are_right_handed_and_a_forearm_ends_at_the_upper_arm(seed):
    rng = np.random.default_rng(seed)
    axis = rng.normal(size=3)
    vector = rng.normal(size=3)
    wrist = rng.uniform(-0.6, 0.6, 3) + 0.5 * geometry.OUT
    np.testing.assert_allclose(
        geometry.build_rotation(axis) @ geometry.build_rotation(axis).T, np.eye(3), atol=1e-6
    )
    rotated = vector @ geometry.build_rotation(axis * 1e-4)
    np.testing.assert_allclose((rotated - vector) * 1e4, np.cross(axis, vector), atol=1e-2)
    elbow = wrist - 0.75 * geometry.compute_forearm_direction(wrist)
    assert np.linalg.norm(elbow - 0.5 * geometry.SIDE) == pytest.approx(0.85, abs=1e-3)


def test_handshapes_have_the_expected_extended_fingers_and_contacts():
    landmarks = {name: hand.compute_landmarks(forms[0]) for name, forms in hand.SHAPES.items()}
    extended = {name: (landmarks[name][8::4, 1] > 0.38).tolist() for name in ("S", "1", "V", "Y", "5")}
    assert extended == {"S": [0] * 4, "1": [1, 0, 0, 0], "V": [1, 1, 0, 0], "Y": [0, 0, 0, 1], "5": [1] * 4}
    assert np.linalg.norm(landmarks["F"][4] - landmarks["F"][8]) < 0.03
    assert {name for targets in hand.CHANGES.values() for name in targets} <= set(hand.SHAPES)


@pytest.mark.slow
def test_between_signer_distance_is_below_between_sign_distance():
    lexicon = synthesize_lexicon(40, np.random.default_rng(0))
    features = np.array(
        [
            [compute_features(prepare_steps(sequence)).ravel() for _, sequence in recordings]
            for recordings in lexicon
        ]
    )
    same_signer, other_signer, other_sign = (
        np.median(np.linalg.norm(features[:, 0] - other, axis=1))
        for other in (features[:, 1], features[:, -1], np.roll(features[:, -1], 1, axis=0))
    )
    assert 0 < same_signer < other_signer < 0.9 * other_sign


@pytest.mark.slow
def test_training_scores_pairs_as_the_matcher_does():
    torch = pytest.importorskip("torch")
    from edge_islr_train.pretraining.network import compute_similarities

    vectors = np.rint(
        geometry.normalize_vectors(np.random.default_rng(0).normal(size=(6, 1, 10, 48))) * INT8_SCALE
    )
    recordings, window = (
        Embeddings(v.astype(np.int8), *[np.ones(len(v))] * 4) for v in (vectors, vectors[[0] * VIEW_COUNT])
    )
    served = Matcher(recordings, [6], [1], 1).compute_similarities(window, np.arange(6))[:, 0]
    trained = compute_similarities(
        *(torch.tensor(v[:, 0] / INT8_SCALE).float() for v in (vectors[:1], vectors))
    )[0]
    np.testing.assert_allclose(served, trained, atol=1e-5)


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    pytest.importorskip("torch")
    from edge_islr_train.pretraining.loop import train_encoder

    class InterruptingSampler(PairBatchSampler):
        batch_count = 0
        interrupt_at = None

        def sample_batch(self, rng):
            self.batch_count += 1
            if self.batch_count == self.interrupt_at:
                raise KeyboardInterrupt
            return super().sample_batch(rng)

    batches = InterruptingSampler(
        synthesize_pairs(128, 0, tmp_path), [], synthesize_gestures(8, np.random.default_rng(0))
    )
    uninterrupted = train_encoder(batches, 4, 0, tmp_path / "whole.safetensors").state_dict()
    batches.batch_count = 0
    batches.interrupt_at = 3
    with pytest.raises(KeyboardInterrupt):
        train_encoder(batches, 4, 0, tmp_path / "stopped.safetensors")
    resumed = train_encoder(batches, 4, 0, tmp_path / "stopped.safetensors").state_dict()
    assert batches.batch_count == 5 and all(
        weights.equal(resumed[name]) for name, weights in uninterrupted.items()
    )


@pytest.mark.slow
def test_pretrain_makes_an_encoder_that_teach_can_use(synthetic_dataset, isolated_cache, tmp_path):
    pytest.importorskip("torch")
    encoder = tmp_path / "encoder.onnx"
    model = tmp_path / "m.onnx"
    run_cli("pretrain", synthetic_dataset, "--steps", 6, "--without-signer", "p3", "--out", encoder)
    assert parse_encoder_info(encoder, encoder.read_bytes()).training["real_takes"] == [
        [synthetic_dataset.name, 24]
    ]
    assert not list((isolated_cache / "pretraining").iterdir())
    run_cli("teach", synthetic_dataset / "p1/sim-0.npz", "--only", "--encoder", encoder, "--out", model)
    same, other = (
        Recognizer(model).recognize(synthetic_dataset / f"p3/{label}-0.npz") for label in ("sim", "maçã")
    )
    assert "sim-0" in (same.label, *same.suggestions) and same.confidence > other.confidence
    assert "two different takes" in run_expecting_error(
        "pretrain", synthetic_dataset / "p1/sim-0.npz", "--out", encoder
    )
    model.write_bytes(DEFAULT_MODEL_PATH.read_bytes())
    assert "is a model" in run_expecting_error("pretrain", "--out", model)
