"""`evaluate --expect`, and labels that differ from the model's in letter case or by a synonym."""

import json

import pytest

from edge_islr.core.clips import save_clip
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example
from edge_islr.model.model_file import read_model
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import Event
from edge_islr_train.evaluation.clip_evaluation import align_labels
from edge_islr_train.evaluation.splicing import SignAnnotation
from edge_islr_train.evaluation.stream_scores import StreamResult, score_streams
from edge_islr_train.evaluation.word_scores import ModelOutputs, score_outside_signs, score_suggestions
from helpers import run_cli, run_expecting_error
from synthetic import make_sign_clip, make_sign_stream


def make_guess(best, *, is_accepted=False, suggestions=()):
    return Guess(best if is_accepted else None, 1.0, [(best, 1.0)], suggestions=list(suggestions))


def write_clips(directory, signs_by_label):
    for label, sign in signs_by_label.items():
        for seed in (1, 2):
            save_clip(make_sign_clip(sign, seed), directory / label / f"{seed}.npz")
    return directory


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        (None, ["olá", "olá", "olá", "ola", "other"]),
        (frozenset({"sim"}), ["sim", "sim", "sim", "ola", "other"]),
        (frozenset({"sim", "olá"}), ["olá", "olá", "olá", "ola", "other"]),
    ],
)
def test_labels_are_aligned_by_letter_case_and_synonym_but_not_by_accent(model, context, expected):
    info = read_model(model).info.model_copy(update={"synonyms": {"sim": "olá"}})
    examples = [
        Example(Sample(model, label), "", label, "", None, "", "", has_body=True, has_hands=True)
        for label in ("Olá", "sim", "SIM", "ola", "other")
    ]
    aligned = align_labels(examples, info, context)
    assert [e.label for e in aligned] == [e.sample.label for e in aligned] == expected


def test_clip_scores_separate_suggestions_and_outside_signs():
    pairs = [
        ("a", make_guess("a", is_accepted=True)),
        ("a", make_guess("x", suggestions="ab")),
        ("b", make_guess("a", suggestions="ab")),
        ("b", make_guess("b")),
        ("x", make_guess("a", is_accepted=True)),
        ("x", make_guess("x")),
    ]
    runs = [ModelOutputs(pairs, [], 0, context=frozenset("ab"))]
    assert score_suggestions(runs) == {"right_or_suggested": 0.5, "suggestions": 0.5}
    assert score_outside_signs(runs) == {"outside_words": 0.5, "outside_suggestions": 0, "outside_clips": 2}


def test_stream_scores_separate_wrong_words_suggestions_and_outside_signs():
    guesses = [
        make_guess("a", is_accepted=True),
        make_guess("a", is_accepted=True),
        make_guess("c", suggestions="c"),
        make_guess("a", suggestions="ad"),
        make_guess("a", is_accepted=True),
        make_guess("y"),
    ]
    events = [
        Event("sign" if guess.label else "unknown", guess, 2 * index, 2 * index + 1, 2 * index + 1)
        for index, guess in enumerate(guesses)
    ]
    signs = [SignAnnotation(label, 2 * index, 2 * index + 1, None) for index, label in enumerate("abcdxy")]
    scores = score_streams([StreamResult(signs[:4], events, 12, signs[4:])])
    assert (scores["recall"], scores["recall_with_suggestions"]) == (0.25, 0.5)
    assert (scores["wrong_word_rate"], scores["outside_word_rate"]) == (0.25, 0.5)
    assert scores["calibration_error"] == pytest.approx(0.5)


@pytest.mark.slow
def test_signs_outside_the_context_give_no_word_in_clips_streams_or_negatives(model, tmp_path):
    dataset = write_clips(tmp_path / "data", {"Olá": "olá", "sim": "sim", "maçã": "maçã"})
    save_clip(make_sign_stream([None, "maçã", None])[0], tmp_path / "other.npz")
    options = "--model", model, "--expect", "olá", "--expect", "sim", "--negatives", tmp_path / "other.npz"
    result = json.loads(run_cli("evaluate", dataset, *options, "--stream", "--json").stdout)
    assert result["expect"] == ["olá", "sim"]
    assert (result["right_words"], result["outside_words"], result["outside_clips"]) == (1, 0, 2)
    assert (result["signs"], result["f1"], result["outside_word_rate"]) == (4, 1, 0)
    assert result["false_words_per_minute"] == 0


@pytest.mark.slow
def test_a_data_set_with_no_expected_sign_is_reported(model, tmp_path):
    dataset = write_clips(tmp_path / "data", {"maçã": "maçã"})
    text = run_cli("evaluate", dataset, "--model", model, "--expect", "sim", "--out", tmp_path / "out").stdout
    assert "No clip shows an expected sign. Of the 2 signs that are not expected, 0.0% give a word." in text
    assert json.loads((tmp_path / "out/results.json").read_text())["clips"] == 0
    assert "nearest is 'maçã'" in run_expecting_error(
        "evaluate", dataset, "--model", model, "--expect", "maca"
    )
