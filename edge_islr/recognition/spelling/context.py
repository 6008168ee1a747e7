"""A spelling context: the entry that one subscriber expects now.

Candidates may be personal data, so no repr and no error message contains one.
"""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from edge_islr.core.labels import MAX_NAME_LENGTH, get_canonical_key, normalize_name
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import read_text

Alphabet = Literal["letters", "digits"]

MAX_CANDIDATE_COUNT = 10_000
MAX_ENTRY_LENGTH = 64  # In spelled characters, which excludes spaces and punctuation.
MAX_CANDIDATE_FILE_BYTES = 2 << 20


@dataclass(frozen=True, init=False)
class SpellingContext:
    """It is hashable, and the order of `candidates` does not affect equality."""

    alphabet: Alphabet
    candidates: tuple[str, ...] | None = field(repr=False)
    """The allowed entries, sorted. None allows any entry, and an empty tuple allows none."""
    length: int | None
    """The number of spelled characters, or None for any number."""

    def __init__(
        self, alphabet: Alphabet, candidates: Collection[str] | None = None, length: int | None = None
    ) -> None:
        """Raise BadInput for an invalid argument."""
        if alphabet not in get_args(Alphabet):
            raise BadInput("The alphabet to spell must be `letters` or `digits`.")
        if length is not None and (type(length) is not int or not 1 <= length <= MAX_ENTRY_LENGTH):
            raise BadInput(f"The length of an entry must be an integer from 1 to {MAX_ENTRY_LENGTH}.")
        object.__setattr__(self, "alphabet", alphabet)
        object.__setattr__(self, "length", length)
        object.__setattr__(
            self, "candidates", None if candidates is None else _validate_candidates(candidates, alphabet)
        )
        if length and self.candidates and all(len(fold_text(text)) != length for text in self.candidates):
            raise BadInput(f"No candidate has a length of {length}. Correct the length, or omit it.")


def fold_text(text: str) -> str:
    """Return the matching key of `text`: upper case, without accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).upper()))


def read_candidates(path: Path, alphabet: Alphabet) -> list[str]:
    """Read one candidate a line. Blank lines, and a spreadsheet's quotes and empty cells, are ignored."""
    candidates = []
    for line_number, line in enumerate(read_text(path, MAX_CANDIDATE_FILE_BYTES).split("\n"), 1):
        if cell := normalize_name(line.strip().replace("\t", ";")).strip(' ,;|"'):
            location = f"{path}, line {line_number}"
            if any(separator in cell for separator in (";|," if alphabet == "digits" else ";|")):
                raise BadInput(f"{location} has several columns. Write one allowed entry a line.")
            candidates.append(_validate_candidate(cell, alphabet, location))
    if not candidates:
        raise BadInput(f"{path} has no candidates. Write one allowed entry a line.")
    return candidates


def _validate_candidates(candidates: Collection[str], alphabet: Alphabet) -> tuple[str, ...]:
    if isinstance(candidates, str | bytes) or not isinstance(candidates, Collection):
        raise BadInput("The candidates must be a list of strings.")
    if len(candidates) > MAX_CANDIDATE_COUNT:
        raise BadInput(f"There are {len(candidates)} candidates. Give at most {MAX_CANDIDATE_COUNT}.")
    validated = [
        _validate_candidate(text, alphabet, f"Candidate {number}")
        for number, text in enumerate(candidates, 1)
    ]
    return tuple(sorted({get_canonical_key(text): text for text in sorted(validated)}.values()))


def _validate_candidate(text: str, alphabet: Alphabet, location: str) -> str:
    """Return `text` without surrounding whitespace. `location` identifies it in the error message."""
    if not isinstance(text, str):
        raise BadInput(f"{location} has the type {type(text).__name__}. Give a string.")
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH or len(key := fold_text(text)) > MAX_ENTRY_LENGTH:
        raise BadInput(
            f"{location} is too long. Use at most {MAX_ENTRY_LENGTH} {alphabet}, "
            f"and {MAX_NAME_LENGTH} characters in total."
        )
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in text)
    if has_controls or not (key.isalpha() if alphabet == "letters" else key.isdecimal()):
        raise BadInput(
            f"{location} cannot be spelled in {alphabet}. "
            f"Use {alphabet}, with optional spaces and punctuation."
        )
    return text
