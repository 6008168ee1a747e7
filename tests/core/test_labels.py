import pytest

from edge_islr.core.labels import require_consistent_spelling, validate_name
from edge_islr.utils.errors import BadInput


@pytest.mark.parametrize("text", [" bom dia ", "bom  dia", "bom\u00a0dia", "\ufeffbom \u200b dia\u200e"])
def test_whitespace_and_format_controls_are_normalized(text):
    assert validate_name(text) == "bom dia"


@pytest.mark.parametrize("name", ["می\u200cروم", "👩\u200d⚕\ufe0f"])
def test_zero_width_joiners_are_kept(name):
    assert validate_name(name) == name


@pytest.mark.parametrize("text", ["", "\u3000", "\u200d", "\u2800\ufe0f", "a\tb", "x" * 101])
def test_invisible_overlong_or_control_character_name_is_rejected(text):
    with pytest.raises(BadInput, match="cannot be a name"):
        validate_name(text)


def test_names_with_the_same_canonical_key_are_rejected():
    with pytest.raises(BadInput, match="invisible characters"):
        require_consistent_spelling([validate_name("sim\u200d")], ["sim"])
