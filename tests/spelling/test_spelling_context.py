"""The spelling context and the candidates file."""

import pytest

from edge_islr.recognition.spelling.context import (
    MAX_CANDIDATE_COUNT,
    SpellingContext,
    fold_text,
    read_candidates,
)
from edge_islr.utils.errors import BadInput


def test_contexts_with_the_same_candidates_are_equal_in_any_order():
    first = SpellingContext("letters", ["Zélia", "Ana", "Ana"])
    assert {first, SpellingContext("letters", {"Ana", "Zélia"})} == {first}
    assert SpellingContext("letters", []) != SpellingContext("letters")


def test_the_matching_key_ignores_accents_case_spaces_and_punctuation():
    assert (
        fold_text("Conceic\u0327a\u0303o d'Ávila-Sá")
        == fold_text("conceicao davila sa")
        == "CONCEICAODAVILASA"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("words",), "`letters` or `digits`"),
        (("digits", None, 0), "from 1 to 64"),
        (("digits", None, True), "from 1 to 64"),
        (("letters", "Secret"), "list of strings"),
        (("digits", [1234]), "Candidate 1 has the type int"),
        (("digits", ["12", "Secret"]), "Candidate 2 cannot be spelled in digits"),
        (("letters", ["Secret 2"]), "Candidate 1 cannot be spelled in letters"),
        (("letters", ["Secret\nName"]), "Candidate 1 cannot be spelled"),
        (("letters", [" "]), "Candidate 1 cannot be spelled"),
        (("letters", ["Secret" * 11]), "too long"),
        (("letters", ["Secret"], 4), "No candidate has a length of 4"),
        (("letters", ["Secret"] * (MAX_CANDIDATE_COUNT + 1)), "at most 10000"),
    ],
)
def test_an_invalid_context_is_rejected_without_naming_a_candidate(arguments, message):
    with pytest.raises(BadInput, match=message) as error:
        SpellingContext(*arguments)
    assert "Secret" not in str(error.value)


def test_a_spreadsheet_export_gives_the_same_candidates_as_a_clean_file(tmp_path):
    path = tmp_path / "names.csv"
    path.write_bytes('\ufeffJosé;;\r\n\r\n;;\r\n  Ana  Maria \r\n"Silva, Rui"\r\n'.encode())
    assert read_candidates(path, "letters") == ["José", "Ana Maria", "Silva, Rui"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("\n\n", "has no candidates"), ("0012\n\nSecret\n", "line 3 cannot"), ("12;34\n", "line 1 has several")],
)
def test_a_bad_candidates_file_is_rejected_with_its_line(tmp_path, content, message):
    path = tmp_path / "tickets.txt"
    path.write_text(content)
    with pytest.raises(BadInput, match=message) as error:
        read_candidates(path, "digits")
    assert "Secret" not in str(error.value)
