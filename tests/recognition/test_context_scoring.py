"""Contexts, suggestions and synonyms, in the scorer and in the spotter."""

from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.config import Config
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.model.builder import set_taught_exemplars
from edge_islr.model.calibration import FEATURE_COLUMNS, FEATURE_NAMES, Calibration
from edge_islr.model.exemplars import Exemplar
from edge_islr.model.model_file import read_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import resolve_context
from edge_islr.recognition.exemplar_index import WindowEvidence
from edge_islr.recognition.scorer import Query, Scorer
from edge_islr.recognition.spotter import Spotter, detect_signs
from edge_islr.utils.errors import BadInput
from edge_islr_train.evaluation.splicing import splice_recordings
from synthetic import SIGNS, make_sign_clip, make_sign_stream

CALIBRATION = Calibration(
    weights={"similarity": 1, "log_sign_count": -0.5}, threshold=0.85, context_log_prior=2
)
GREETINGS = frozenset({"olá", "sim"})


@pytest.fixture(scope="module")
def classifier(model):
    return Classifier(Config(model=model))


def predict_label(log_odds, context=None, synonyms=None):
    features = np.zeros((len(log_odds), len(FEATURE_NAMES)))
    features[:, FEATURE_COLUMNS["similarity"]] = list(log_odds.values())
    evidence = WindowEvidence(list(log_odds), np.full(len(log_odds), -1), features, len(log_odds), 1)
    scorer = Scorer((CALIBRATION, CALIBRATION), 100, synonyms=synonyms)
    return scorer.predict_label(Query(evidence), None if context is None else frozenset(context))


def test_a_context_accepts_a_weak_sign_that_is_otherwise_only_suggested():
    log_odds = {"a": 0.5, "b": -1.5, "c": -5}
    assert (predict_label(log_odds).label, predict_label(log_odds).suggestions) == (None, ["a"])
    assert predict_label(log_odds, "ac").label == "a"


def test_a_clear_sign_outside_the_context_is_not_expected():
    for context in ("b", ""):
        prediction = predict_label({"a": 9, "b": -1}, context)
        assert (prediction.label, prediction.reason, prediction.suggestions) == (None, "not_expected", [])


def test_synonyms_pool_their_probability_and_give_the_expected_label():
    log_odds = {"oi": 4, "olá": 4.1, "sim": -3}
    assert predict_label(log_odds).reason == "ambiguous"
    assert predict_label(log_odds, synonyms={"olá": "oi"}).label == "oi"
    assert predict_label(log_odds, ["olá", "sim"], {"olá": "oi"}).label == "olá"


@pytest.mark.parametrize("seed", range(20))
def test_only_expected_labels_are_given_or_suggested_and_none_loses_probability(seed):
    rng = np.random.default_rng(seed)
    log_odds = dict(zip("abcde", rng.normal(-1, 3, 5), strict=True))
    context = set(rng.choice(list(log_odds), 2, replace=False))
    plain, expecting = predict_label(log_odds), predict_label(log_odds, context)
    assert {expecting.label, *expecting.suggestions} <= {None, *context}
    assert all(dict(expecting.top)[label] >= dict(plain.top)[label] for label in context)
    assert sum(dict(expecting.top).values()) < 1 and not (expecting.label and expecting.suggestions)


def test_an_unknown_label_names_the_nearest():
    assert resolve_context(["na\u0303o"], ["não", "sim"]) == {"não"}
    with pytest.raises(BadInput, match="nearest is 'não'"):
        resolve_context(["nao"], ["não", "sim"])


def test_each_context_gets_the_events_that_it_would_get_alone(classifier):
    clip, _ = make_sign_stream(["olá", "maçã", "sim"])
    contexts = [None, GREETINGS, frozenset({"maçã"})]
    events = detect_signs(classifier, Config(), clip, contexts)
    for context in contexts:
        together = [(e.guess.label, e.guess.confidence, e.end) for e in events if e.context == context]
        alone = detect_signs(classifier, Config(), clip, [context])
        assert together == [
            (e.guess.label, pytest.approx(e.guess.confidence, abs=1e-4), e.end) for e in alone
        ]
    outcomes = [event.guess.label or event.guess.reason for event in events if event.context == GREETINGS]
    assert outcomes == ["olá", "not_expected", "sim"]


@pytest.mark.parametrize("has_rests", [True, False])
def test_a_context_that_changes_with_each_sign_loses_and_repeats_none(classifier, has_rests):
    recordings = [(label, make_sign_clip(label, seed)) for seed, label in enumerate(SIGNS, 200)]
    if not has_rests:
        recordings = [(label, clip.slice_time(0.6, 2.0)) for label, clip in recordings]
    stream = splice_recordings(recordings, np.random.default_rng(0))
    expected = [sign.label for sign in stream.signs]
    spotter = Spotter(classifier, Config(), contexts=[frozenset(expected[:1])])
    received = []
    for t, xy in zip(stream.clip.t, stream.clip.xy, strict=True):
        for event in spotter.push(t, xy, stream.clip.size):
            if event.topic != "partial":
                received.append(event.guess.label)
                spotter.set_contexts([frozenset(expected[len(received) :][:1])])
    assert received + [event.guess.label for event in spotter.finish_stream()] == expected


@pytest.mark.slow
def test_quick_signs_taught_into_the_starter_get_shorter_windows():
    def make_quick_clip(label, seed):
        clip = make_sign_clip(label, seed, fps=10)
        return replace(clip, t=clip.t / 2.5)

    starter = read_model(None)
    exemplars = {
        label: [Exemplar.from_sequence(prepare_sequence(make_quick_clip(label, 0), ENCODER_FEATURE_SETTINGS))]
        for label in SIGNS
    }
    info = set_taught_exemplars(starter.info, exemplars)
    classifier = Classifier(Config(), replace(starter, info=info))
    assert min(classifier.window_lengths_s) < 0.7 * min(starter.info.window_seconds)
    recordings = [(label, make_quick_clip(label, 1).slice_time(0.24, 0.8)) for label in SIGNS]
    stream = splice_recordings(recordings, np.random.default_rng(0))
    labels = [event.guess.label for event in detect_signs(classifier, Config(), stream.clip)]
    assert labels == [sign.label for sign in stream.signs]
