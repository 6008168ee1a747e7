"""Matching typed words with a lexicon's glosses."""

import json
import logging
import unicodedata

import pytest

from edge_islr.lexicon.manifest import Manifest
from edge_islr.lexicon.words import read_word_list, resolve_words
from edge_islr.utils.errors import BadInput
from lexicon_files import GLOSSES

OTHER_GLOSSES = (
    "VESTIR&ROUPA",
    "VESTIR&JAQUETA",
    "ÍNDICE&LISTA",
    "BOM(+)",
    "BOM",
    "UNIBANCO",
    "GUARDA-CHUVA",
)
ENTRY = {"file": "a.glb", "duration": 2, "strokeStart": 0.5, "strokeEnd": 1.5}


def make_manifest(signs):
    return Manifest(json.dumps({"format": "autolibras-sign-pack", "version": 1, "signs": signs}).encode())


MANIFEST = make_manifest(dict.fromkeys([*GLOSSES, *OTHER_GLOSSES], ENTRY))


@pytest.mark.parametrize(
    ("word", "gloss"),
    [
        ("Sim", "SIM"),
        ("nao", "NÃO"),
        (unicodedata.normalize("NFD", "avô"), "AVÔ"),
        ("por favor", "POR_FAVOR"),
        ("guarda chuva", "GUARDA-CHUVA"),
        ("maca", "MACA"),
        ("maçã", "MAÇÃ"),
        ("banco", "BANCO"),
        ("bom", "BOM"),
        ("banco&sentar", "BANCO&SENTAR"),
        ("banco (pagar)", "BANCO_(PAGAR)"),
        ("indice", "ÍNDICE&LISTA"),
    ],
)
def test_word_resolves_to_its_gloss(word, gloss):
    assert MANIFEST.resolve_word(word) == gloss


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("avo", "AVÓ or AVÔ"),
        ("vestir", "VESTIR&JAQUETA or VESTIR&ROUPA"),
        ("bancp", "nearest: BANCO"),
        ("banco&praça", "nearest: BANCO, BANCO&SENTAR"),
        ("xyz", "lexicon search"),
        ("&", "has no '&'"),
    ],
)
def test_ambiguous_or_missing_word_is_rejected_with_candidates(word, expected):
    with pytest.raises(BadInput, match=expected):
        MANIFEST.resolve_word(word)


def test_search_lists_senses_before_other_matches():
    assert MANIFEST.search_glosses("Banco", 10) == ["BANCO", "BANCO&SENTAR", "BANCO_(PAGAR)", "UNIBANCO"]
    assert MANIFEST.search_glosses("favor", 10)[0] == "POR_FAVOR"
    assert MANIFEST.search_glosses("banco", 1) == ["BANCO"]
    assert MANIFEST.search_glosses(" ", 10) == []


def test_labels_are_as_typed_and_other_senses_are_logged(caplog):
    caplog.set_level(logging.INFO)
    pairs = resolve_words(MANIFEST, ["banco", "assento = BANCO&SENTAR", "Sim", "sim", "Sim"])
    assert pairs == [("banco", "BANCO"), ("assento", "BANCO&SENTAR"), ("Sim", "SIM")]
    assert "also has BANCO&SENTAR, BANCO_(PAGAR)" in caplog.text


def test_one_error_reports_every_unresolved_word():
    with pytest.raises(BadInput, match=r"'bancp'.*'avo'.*cannot be a name"):
        resolve_words(MANIFEST, ["bancp", "sim", "avo", "=sim"])


@pytest.mark.parametrize(
    "text",
    ["sim\npor favor", '\ufeff# Screen 1\r\n\r\n"sim";;\r\n;;\r\n por\u00a0favor ,\r\n', "sim\rpor favor\r"],
)
def test_word_list_is_read_as_editors_and_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "words.txt").write_bytes(text.encode())
    assert read_word_list(tmp_path / "words.txt") == ["sim", "por favor"]


@pytest.mark.parametrize(
    "fields",
    [{"file": "../a.glb"}, {"file": "a.txt"}, {"duration": 1e9}, {"strokeStart": 1.8}, {"strokeEnd": None}],
)
def test_invalid_entry_is_rejected_and_affects_no_other(fields):
    manifest = make_manifest({"A": ENTRY | fields, "B": ENTRY})
    assert manifest.get_entry("B").file == "a.glb"
    with pytest.raises(BadInput, match="entry 'A' is invalid"):
        manifest.get_entry("A")
