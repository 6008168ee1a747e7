"""Properties of exemplars, the encoder's input, the matcher and score fusion."""

import base64
import zlib

import numpy as np
import pytest
from pydantic import ValidationError

from edge_islr.features.edge import mirror_landmarks
from edge_islr.features.encoder_input import (
    COLUMN_COUNT,
    ENCODER_FEATURE_SETTINGS,
    FEATURE_COUNT,
    FEATURE_GROUPS,
    STEP_COUNT,
    compute_features,
    prepare_steps,
    sample_steps,
)
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.features.settings import LandmarkSequence
from edge_islr.model.calibration import (
    FEATURE_COLUMNS,
    FEATURE_NAMES,
    Calibration,
    compute_one_vs_rest_log_odds,
)
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH, INT8_SCALE, Encoder, read_encoder_bytes
from edge_islr.model.exemplars import STEPS_PER_SHOULDER_WIDTH, Exemplar, ExemplarSet
from edge_islr.recognition.exemplar_index import ExemplarIndex, WindowEvidence, smooth_across_signers
from edge_islr.recognition.scorer import Query, Scorer
from synthetic import SIGNS, make_sign_clip


@pytest.fixture(scope="module")
def encoder():
    return Encoder(DEFAULT_ENCODER_PATH, read_encoder_bytes(None))


def make_sequence(label, seed=0, fps=15):
    return prepare_sequence(make_sign_clip(label, seed, fps), ENCODER_FEATURE_SETTINGS)


def compute_label_probabilities(encoder, exemplar_sets, query):
    """Return each label's probability, in descending order."""
    evidence = ExemplarIndex(encoder, exemplar_sets).match_window(encoder.embed_window(query))
    return dict(
        Scorer((encoder.info.calibration,) * 2, len(exemplar_sets)).predict_label(Query(evidence)).top
    )


def make_random_sequence(rng, frame_count):
    landmarks = rng.normal(0, 10 ** rng.uniform(-2, 1), (frame_count, COLUMN_COUNT, 2)).astype(np.float32)
    for columns in (slice(0, 21), slice(21, 42), slice(42, None)):
        landmarks[rng.random(frame_count) < rng.choice([0, 0.3, 1]), columns] = np.nan
    return LandmarkSequence(landmarks, rng.uniform(0.01, 0.2, frame_count).cumsum())


def test_the_bundled_encoder_is_small_and_trained_only_on_redistributable_data(encoder):
    assert DEFAULT_ENCODER_PATH.stat().st_size < 5e6 and b"site-packages" not in encoder.content
    assert {name for name, _ in encoder.info.training["real_takes"]} == {"minds20-hands", "dgs11"}
    calibration_sets = {name for name, _ in encoder.info.training["calibrated_on"]}
    assert calibration_sets == {"include50", "minds20-signers", "dgs11", "ghsl"}


@pytest.mark.parametrize("seed", range(10))
def test_a_stored_exemplar_keeps_its_landmarks_and_gaps(seed):
    landmarks = make_random_sequence(np.random.default_rng(seed), 22).landmarks
    exemplar = Exemplar.from_sequence(LandmarkSequence(landmarks, np.linspace(0, 1, 22)))
    stored = Exemplar.model_validate_json(exemplar.model_dump_json()).to_sequence()
    np.testing.assert_allclose(stored.landmarks, landmarks, atol=0.51 / STEPS_PER_SHOULDER_WIDTH)


@pytest.mark.parametrize(
    "content",
    [b"", bytes(COLUMN_COUNT * 4), bytes(COLUMN_COUNT * 8 + 2), bytes(1 << 24), None],
    ids=["empty", "one frame", "partial frame", "oversized", "not zlib"],
)
def test_an_exemplar_of_the_wrong_size_is_rejected(content):
    packed = b"not zlib" if content is None else zlib.compress(content)
    with pytest.raises(ValidationError):
        Exemplar(seconds=1, points=base64.b64encode(packed).decode())


@pytest.mark.parametrize("seed", range(20))
def test_any_landmarks_give_finite_features_and_probabilities(seed, encoder):
    rng = np.random.default_rng(seed)
    query, exemplar = (make_random_sequence(rng, rng.choice([1, 2, 3, 40])) for _ in range(2))
    features = compute_features(prepare_steps(query))
    assert features.shape == (STEP_COUNT, 2, FEATURE_COUNT) and np.abs(features).max() < 30
    (probability,) = compute_label_probabilities(
        encoder, {"a": ExemplarSet(takes=(Exemplar.from_sequence(exemplar),))}, query
    ).values()
    assert 0 <= probability <= 1


@pytest.mark.parametrize("seed", range(5))
def test_each_feature_group_depends_only_on_its_own_parameter(seed):
    rng = np.random.default_rng(seed)
    original = make_sequence("maçã", seed)
    steps = sample_steps(original)

    def find_changed_groups(other):
        difference = np.abs(compute_features(other) - compute_features(steps))[3:-3, 1]
        return {name for name, columns in FEATURE_GROUPS.items() if difference[:, columns].max() > 1e-3}

    shifted, rotated = steps.copy(), steps.copy()
    shifted[:, 1, :22] += rng.uniform(0.1, 0.3)
    rotated[:, 1, :21] = steps[:, 1, 9:10] + (steps[:, 1, :21] - steps[:, 1, 9:10]) * np.exp(
        1j * rng.uniform(0.3, 1)
    )
    assert find_changed_groups(shifted) == {"location"} and find_changed_groups(rotated) == {
        "location",
        "finger directions",
    }
    left_handed = LandmarkSequence(
        mirror_landmarks(original.landmarks, ENCODER_FEATURE_SETTINGS), original.timestamps
    )
    np.testing.assert_allclose(sample_steps(left_handed)[:, ::-1], steps, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_taught_sign_is_nearest_to_its_own_exemplars_for_any_exemplar_counts(seed, encoder):
    rng = np.random.default_rng(seed)

    def make_exemplars(label):
        count = rng.integers(1, 11)
        return tuple(
            Exemplar.from_sequence(make_sequence(label, rng.integers(1000), rng.choice([10, 30])))
            for _ in range(count)
        )

    exemplar_sets = {label: ExemplarSet(takes=make_exemplars(label)) for label in SIGNS}
    for label in SIGNS:
        probabilities = compute_label_probabilities(encoder, exemplar_sets, make_sequence(label, 1000 + seed))
        assert (
            next(iter(probabilities)) == label and probabilities[label] > encoder.info.calibration.threshold
        )


@pytest.mark.parametrize("label", SIGNS)
@pytest.mark.parametrize("position", [(0.1, 0.85), (0.1, 0.4), (0.4, -0.5)], ids=["belly", "chest", "ear"])
def test_an_idle_hand_does_not_change_the_top_label(label, position, encoder):
    exemplar_sets = {
        name: ExemplarSet(takes=(Exemplar.from_sequence(make_sequence(name)),)) for name in SIGNS
    }
    query = make_sequence(label, 7)
    query.landmarks[:, [*range(21), 42]] += position - query.landmarks[0, 9]
    assert next(iter(compute_label_probabilities(encoder, exemplar_sets, query))) == label


@pytest.mark.parametrize("seed", range(20))
def test_a_trained_probability_rises_with_its_own_log_odds_and_falls_with_a_taught_signs(seed):
    rng = np.random.default_rng(seed)
    weights = {"similarity": rng.uniform(0.1, 2), "network_log_odds": rng.uniform(0.1, 2)}
    scorer = Scorer((Calibration(weights=weights, threshold=0.7),) * 2, 5)
    logits = rng.normal(0, 0.5, 4)
    encoder_log_odds = rng.normal(0, 1, 3)
    exemplar_log_odds = rng.normal(-1, 1, 2)

    def fuse_probabilities(logits, encoder_log_odds, exemplar_log_odds):
        features = np.zeros((5, len(FEATURE_NAMES)))
        features[:, FEATURE_COLUMNS["similarity"]] = np.r_[encoder_log_odds, exemplar_log_odds]
        outputs = np.array([0, 1, 2, -1, -1])
        evidence = WindowEvidence(
            list("abcde"), outputs, features, 5, 1, lambda: compute_one_vs_rest_log_odds(logits, 3)
        )
        return np.array([probability for _, probability in sorted(scorer.predict_label(Query(evidence)).top)])

    baseline = fuse_probabilities(logits, encoder_log_odds, exemplar_log_odds)
    increment = 0.5 * np.eye(4)[0]
    assert (
        baseline.sum() < 1
        and fuse_probabilities(logits, encoder_log_odds, exemplar_log_odds + 0.5)[0] < baseline[0]
    )
    assert (
        min(
            fuse_probabilities(logits + increment, encoder_log_odds, exemplar_log_odds)[0],
            fuse_probabilities(logits, encoder_log_odds + increment[:3], exemplar_log_odds)[0],
        )
        > baseline[0]
    )


@pytest.mark.parametrize("seed", range(5))
def test_two_signs_that_differ_only_in_direction_are_distinguished(seed, encoder):
    def make_sweep(seed):
        query = make_sequence("sim", seed)
        query.landmarks[:, [*range(21, 42), 43], 0] += np.linspace(-0.3, 0.3, len(query.timestamps))[:, None]
        return query

    forward, backward = (
        ExemplarSet(takes=(Exemplar.from_sequence(sequence),))
        for sequence in (make_sweep(0), make_sweep(0).reverse_time())
    )
    query = make_sweep(seed + 1)
    threshold = encoder.info.calibration.threshold
    assert (
        compute_label_probabilities(encoder, {"there": forward, "back": backward}, query)["there"] > threshold
    )
    assert compute_label_probabilities(encoder, {"back": backward}, query)["back"] < threshold


@pytest.mark.parametrize("seed", range(3))
def test_smoothing_moves_exemplars_closer_only_across_signers(encoder, seed):
    sequences = [
        make_sequence(label, seed) for label in np.random.default_rng(seed).permutation(list(SIGNS))[:2]
    ]
    exemplar_sets = [
        ExemplarSet(takes=tuple(map(Exemplar.from_sequence, sequences, signers)))
        for signers in ((0, 0), (0, 1))
    ]
    embeddings = encoder.embed_exemplars([exemplar for sign in exemplar_sets for exemplar in sign.takes])
    before = embeddings.step_embeddings.astype(float)
    after = smooth_across_signers(embeddings, exemplar_sets).step_embeddings.astype(float)
    np.testing.assert_array_equal(after[:2], before[:2])
    assert np.linalg.norm(after[2] - after[3]) < 0.9 * np.linalg.norm(before[2] - before[3])
    np.testing.assert_allclose(np.linalg.norm(after, axis=-1), INT8_SCALE, atol=2)
