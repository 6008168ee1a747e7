"""From typed words to a model that recognises them."""

import json

import pytest

from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config import Config
from edge_islr.lexicon.examples import load_lexicon_examples
from edge_islr.lexicon.store import Lexicon
from edge_islr.model.model_file import read_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.spotter import detect_signs
from edge_islr.teaching.description import describe_model
from helpers import run_cli, run_expecting_error
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow


def test_words_are_taught_from_a_url_and_recordings_join_them(server, lexicon_directory, tmp_path):
    model = tmp_path / "m.onnx"
    (tmp_path / "words.txt").write_text("nao\nassento=BANCO&SENTAR\n")
    options = ["--lexicon", server.url, "--only", "--out", model]
    assert "nearest: BANCO" in run_expecting_error("teach", "--word", "bancp", *options)
    assert not model.exists()
    run_cli("teach", "--word", "sim", "--words", tmp_path / "words.txt", *options)
    assert len(server.requested_paths) == 4
    text = run_cli("model", "show", model, "--expect", "sim", "--expect", "nao").stdout
    assert "Source: invented signs at abc123, licence CC0-1.0" in text
    assert "in this context: none" in text and "assento" not in text
    classifier = Classifier(Config(model=model, backend="cpu"))
    pairs = [("sim", "SIM"), ("nao", "NÃO"), ("assento", "BANCO&SENTAR")]
    for example in load_lexicon_examples(Lexicon(str(lexicon_directory)), pairs):
        assert classifier.classify_clip(example.load_clip()).label == example.label

    save_clip(make_sign_clip("sim", 0), tmp_path / "recordings/sim/1.npz")
    run_cli("teach", tmp_path / "recordings", "--model", model, "--out", model)
    joined = read_model(model)
    assert describe_model(joined)["signs"]["sim"]["taught"] == {"takes": 4, "signers": 2}
    assert (joined.info.sources, joined.info.motions) == (classifier.info.sources, classifier.info.motions)


def test_search_prints_the_senses(lexicon_directory):
    result = run_cli("lexicon", "search", "banco", "--lexicon", lexicon_directory, "--json")
    assert json.loads(result.stdout) == ["BANCO", "BANCO&SENTAR", "BANCO_(PAGAR)"]


def test_animations_recognize_real_signers(data_directory, tmp_path):
    words = ["acontecer", "amarelo", "espelho", "sapo"]
    (tmp_path / "words.txt").write_text("\n".join(words))
    model = tmp_path / "m.onnx"
    run_cli(
        "teach",
        "--words",
        tmp_path / "words.txt",
        "--lexicon",
        data_directory / "vlibras",
        "--only",
        "--out",
        model,
    )
    config = Config(model=model, backend="cpu")
    classifier = Classifier(config)
    outcomes = [
        event.guess.label == word
        for word in words
        for path in sorted(data_directory.glob(f"minds20-signers/*/{word}-1.npz"))[:4]
        for event in detect_signs(classifier, config, load_clip(path), [frozenset(words)])
        if event.topic == "sign"
    ]
    assert outcomes.count(True) >= 8 and outcomes.count(False) <= 1
