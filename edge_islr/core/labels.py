"""Normalisation and validation of user-entered labels."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from edge_islr.utils.errors import BadInput

MAX_NAME_LENGTH = 100  # In characters, for a label or a signer's name.
MAX_TEXT_LENGTH = 1000  # In characters, for a display text or a licence.

# Soft hyphens, zero-width spaces and bidirectional controls. Joiners are kept, since Persian, the Indic
# scripts and emoji need them.
_FORMAT_CONTROLS = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Fillers and variation selectors, which are invisible although their Unicode category is not Cf.
_INVISIBLE_FILLERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")


def normalize_unicode(text: str) -> str:
    """Convert `text` to NFC and strip it. macOS decomposes accents, whereas most editors compose them."""
    return unicodedata.normalize("NFC", text).strip()


def normalize_name(text: str) -> str:
    """Return `text` in NFC, with single spaces and without format controls, or "" if it is invisible."""
    name = " ".join(normalize_unicode(_FORMAT_CONTROLS.sub("", text)).split())
    return name if _strip_invisible(name).strip() else ""


def get_canonical_key(name: str) -> str:
    """Return a key that ignores letter case, repeated spaces and invisible characters."""
    return normalize_name(_strip_invisible(name)).casefold()


def _strip_invisible(name: str) -> str:
    return "".join(char for char in _INVISIBLE_FILLERS.sub("", name) if unicodedata.category(char) != "Cf")


def validate_name(text: str) -> str:
    """Validate and normalise a new label or a signer's name."""
    return validate_line(text, MAX_NAME_LENGTH, "a name")


def validate_text(text: str, kind: str = "a display text") -> str:
    """Validate and normalise a line of at most MAX_TEXT_LENGTH characters, which may be empty."""
    return validate_line(text, MAX_TEXT_LENGTH, kind) if text.strip() else ""


def validate_model_fields(**fields: str | None) -> dict[str, str]:
    """Validate a model's name, version or licence, omitting None values. An empty string clears a field."""
    return {
        field: validate_text(text, f"a model's {field}") for field, text in fields.items() if text is not None
    }


def validate_line(text: str, max_length: int, kind: str) -> str:
    """Validate and normalise one visible line of text. `kind` describes the value in the error message."""
    line = normalize_name(text)
    has_controls = any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in text.strip())
    if has_controls or not 0 < len(line) <= max_length:
        raise BadInput(
            f"{text.strip()[:MAX_NAME_LENGTH]!r} cannot be {kind}. "
            f"Use one line of 1 to {max_length} visible characters."
        )
    return line


def require_consistent_spelling(new: Iterable[str], known: Iterable[str] = (), kind: str = "labels") -> None:
    """Reject distinct names with the same canonical key, since only the user can disambiguate them."""
    known = set(known)
    names_by_key = {get_canonical_key(name): name for name in known}
    for name in sorted(set(new) - known):
        existing = names_by_key.setdefault(get_canonical_key(name), name)
        if existing != name:
            difference = (
                "letter case" if existing.casefold() == name.casefold() else "spaces or invisible characters"
            )
            raise BadInput(
                f"The {kind} {existing!r} and {name!r} differ only in {difference}. "
                "Spell them alike, or tell them apart."
            )


def _fold_accents(name: str) -> str:
    return "".join(
        char for char in unicodedata.normalize("NFD", name.casefold()) if not unicodedata.combining(char)
    )


def resolve_label(text: str, labels: Collection[str]) -> str:
    """Return the member of `labels` that `text` names, or raise BadInput with the closest match."""
    label = text if text in labels else normalize_name(text)
    if label not in labels:
        labels_by_key = {_fold_accents(known): known for known in sorted(labels)}
        (key,) = difflib.get_close_matches(_fold_accents(label[:MAX_NAME_LENGTH]), labels_by_key, 1, 0)
        nearest = labels_by_key[key]
        raise BadInput(f"The model has no sign {label[:MAX_NAME_LENGTH]!r}. The nearest is {nearest!r}.")
    return label
