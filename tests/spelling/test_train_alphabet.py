"""The `train-alphabet` command, and the avatar's generated poses."""

import json

import numpy as np
import pytest

from edge_islr.avatar.spelling import POSES_PATH
from edge_islr.cli.alphabet import train_alphabet
from edge_islr.core.clips import save_clip
from edge_islr.recognition.spelling.context import SpellingContext
from edge_islr.recognition.spelling.model import HandshapeModel
from edge_islr.recognition.spelling.speller import Speller, spell_clip
from edge_islr.utils.errors import BadInput
from edge_islr_train.spelling.avatar_poses import serialize_poses
from spelled_entries import build_avatar_runs, splice_entry

GREEK_HANDSHAPES = {"δ": "B", "λ": "L", "ω": "Y", "ζ": "Z"}


def write_recordings(directory, handshapes):
    rng = np.random.default_rng(0)
    for label, character in handshapes.items():
        (directory / label).mkdir(parents=True)
        for index in range(2):
            entry = splice_entry(build_avatar_runs(), character, rng, rate=1, is_left=bool(index))
            save_clip(entry.clip, directory / label / f"{index}.npz")
    return directory


@pytest.mark.slow
def test_recordings_of_another_alphabet_give_a_model_that_spells_it(tmp_path):
    pytest.importorskip("torch")
    train_alphabet(
        tmp_path / "greek.onnx", write_recordings(tmp_path / "greek", GREEK_HANDSHAPES), step_count=600
    )
    model = HandshapeModel(tmp_path / "greek.onnx")
    assert model.get_alphabet("letters").onsets.keys() == {"Ζ"}  # noqa: RUF001
    clip = splice_entry(build_avatar_runs(), "LYYB", np.random.default_rng(1)).clip
    assert spell_clip(model, SpellingContext("letters", ["λώωδ", "λωδ"]), clip)[-1].text == "λώωδ"
    with pytest.raises(BadInput, match="has no digits"):
        Speller(model, SpellingContext("digits"))


@pytest.mark.slow
def test_the_same_seed_gives_the_same_file(tmp_path):
    pytest.importorskip("torch")
    paths = [tmp_path / "first.onnx", tmp_path / "second.onnx"]
    for path in paths:
        train_alphabet(path, step_count=30, seed=3)
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.slow
def test_bad_training_input_is_rejected(tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(BadInput, match="one letter or one digit"):
        train_alphabet(tmp_path / "x.onnx", write_recordings(tmp_path / "words", {"a": "A", "hello": "B"}))
    np.savez(tmp_path / "hands.npz", xy=np.zeros((3, 21, 2)))
    with pytest.raises(BadInput, match="not a file of static hands"):
        train_alphabet(tmp_path / "x.onnx", hands_path=tmp_path / "hands.npz")


def test_the_avatar_poses_match_the_training_forms():
    expected = json.loads(serialize_poses())
    stored = json.loads(POSES_PATH.read_bytes())
    assert stored.keys() == expected.keys()
    for character, keyframes in stored.items():
        np.testing.assert_allclose(keyframes, expected[character], atol=0.002)
