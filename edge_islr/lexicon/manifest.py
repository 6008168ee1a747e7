"""A lexicon's manifest, and the lookup of typed words among its glosses. The file is untrusted."""

import difflib
import json
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from edge_islr.core.labels import MAX_NAME_LENGTH
from edge_islr.utils.errors import BadInput, summarize_error

MAX_MANIFEST_BYTES = 1 << 25  # The published one has 5.5 MB.
MAX_ENTRY_COUNT = 100_000
MAX_DURATION_S = 60
NEAREST_COUNT = 5

_SENSE_SEPARATOR = re.compile(r"[&(\[{]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_Text = Annotated[str, Field(max_length=300)]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    gloss: str
    file: str = Field(pattern=r"^[^/\\\x00-\x1f]{1,200}\.glb$")
    duration_s: float = Field(alias="duration", gt=0, le=MAX_DURATION_S)
    stroke_start_s: float = Field(alias="strokeStart", ge=0)
    stroke_end_s: float = Field(alias="strokeEnd")

    @model_validator(mode="after")
    def _require_ordered_times(self) -> "Entry":
        if not self.stroke_start_s <= min(self.stroke_end_s, self.duration_s):
            raise ValueError("strokeStart must not exceed strokeEnd or duration")
        return self


class _Header(BaseModel):
    format: Literal["autolibras-sign-pack"]
    version: Literal[1]
    license: _Text = ""
    source: _Text = ""
    source_commit: _Text = Field("", alias="sourceCommit")


class Manifest:
    def __init__(self, content: bytes) -> None:
        """Raises ValueError. An entry is validated when it is used, so an invalid one affects no other."""
        try:
            fields = json.loads(content)
        except RecursionError as error:
            raise ValueError("it is nested too deeply") from error
        header = _Header.model_validate(fields)
        self.licence = header.license
        self.source = header.source
        self.source_commit = header.source_commit
        signs = fields.get("signs")
        if not isinstance(signs, dict) or not 0 < len(signs) <= MAX_ENTRY_COUNT:
            raise ValueError(f"`signs` must map 1 to {MAX_ENTRY_COUNT:,} glosses to their entries")
        self._signs: dict[str, Any] = {
            gloss: entry for gloss, entry in signs.items() if len(gloss) <= MAX_NAME_LENGTH
        }

    def get_entry(self, gloss: str) -> Entry:
        fields = self._signs.get(gloss)
        if not isinstance(fields, dict):
            raise BadInput(f"The lexicon has no entry {gloss[:MAX_NAME_LENGTH]!r}.")
        try:
            return Entry.model_validate(fields | {"gloss": gloss})
        except ValidationError as error:
            raise BadInput(
                f"The lexicon's entry {gloss!r} is invalid ({summarize_error(error)}). Choose another."
            ) from error

    def resolve_word(self, word: str) -> str:
        """Return the gloss that `word` names. Raises BadInput, with candidates, for none or several."""
        glosses = self.list_senses(word)
        plain = [gloss for gloss in glosses if _fold_accents(gloss) == _fold_accents(word)]
        candidates = [word] if word in plain else plain or glosses
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise BadInput(
                f"{word!r} may be {' or '.join(candidates)}. "
                f"Choose one, as in '{_SENSE_SEPARATOR.split(word)[0]}={candidates[0]}'."
            )
        nearest = self.search_glosses(word, NEAREST_COUNT)
        hint = f"The nearest: {', '.join(nearest)}." if nearest else "Try `edge-islr lexicon search`."
        raise BadInput(f"The lexicon has no {word!r}. {hint}")

    def list_senses(self, word: str) -> list[str]:
        """Return the plain entry of `word` and then its senses, or only the sense that `word` names.

        Accents are ignored unless some gloss has exactly those of `word`.
        """
        glosses = self._glosses_by_headword.get(_fold_accents(_get_headword(word)), [])
        if _SENSE_SEPARATOR.search(word):
            glosses = [gloss for gloss in glosses if _fold_accents(gloss) == _fold_accents(word)]
            exact = [gloss for gloss in glosses if _fold_case(gloss) == _fold_case(word)]
        else:
            exact = [gloss for gloss in glosses if _fold_case(_get_headword(gloss)) == _fold_case(word)]
        return sorted(exact or glosses, key=_get_sense_order)

    def search_glosses(self, text: str, limit: int) -> list[str]:
        """Return the senses of `text`, the glosses that begin with it or contain it, or else similar ones."""
        key = _fold_accents(text[:MAX_NAME_LENGTH])
        headword = _fold_accents(_get_headword(text[:MAX_NAME_LENGTH]))
        if not key:
            return []
        senses = self._glosses_by_headword.get(headword, [])
        containing = sorted(
            (not folded.startswith(key), f" {key} " not in f" {folded} ", len(folded), gloss)
            for gloss, folded in self._folded_glosses.items()
            if key in folded
        )
        glosses = [*self.list_senses(text), *senses, *(gloss for *_, gloss in containing)]
        if not senses and len(glosses) < limit:
            similar = difflib.get_close_matches(headword, self._glosses_by_headword, NEAREST_COUNT, 0.7)
            glosses += [gloss for other in similar for gloss in self._glosses_by_headword[other]]
        return list(dict.fromkeys(glosses))[:limit]

    @cached_property
    def _folded_glosses(self) -> dict[str, str]:
        return {gloss: _fold_accents(gloss) for gloss in self._signs}

    @cached_property
    def _glosses_by_headword(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for gloss, folded in self._folded_glosses.items():
            groups[_get_headword(folded)].append(gloss)
        return dict(groups)


def has_same_accents(word: str, gloss: str) -> bool:
    return _fold_case(_get_headword(word)) == _fold_case(_get_headword(gloss))


def _get_sense_order(gloss: str) -> tuple[bool, str]:
    return bool(_SENSE_SEPARATOR.search(gloss)), gloss


def _get_headword(gloss: str) -> str:
    return _SENSE_SEPARATOR.split(gloss, maxsplit=1)[0].strip("_ ")


def _fold_case(text: str) -> str:
    """Underscores, hyphens between words and spaces are equivalent."""
    spaced = re.sub(r"(?<=\w)-(?=\w)", " ", text) if "-" in text else text
    return " ".join(unicodedata.normalize("NFD", spaced.casefold()).replace("_", " ").split())


def _fold_accents(text: str) -> str:
    return _ACCENTS.sub("", _fold_case(text))
