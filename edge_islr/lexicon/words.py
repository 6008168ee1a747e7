"""The words that a user asks for, and the entries that they name."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from edge_islr.core.labels import get_canonical_key, normalize_name, validate_name
from edge_islr.lexicon.manifest import Manifest, has_same_accents
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import read_text

MAX_WORDS_FILE_BYTES = 1 << 20
MAX_WORD_COUNT = 5000  # A model holds no more taught signs.
MAX_REPORTED_ERRORS = 20  # Finding the nearest glosses takes about 50 ms for each missing word.
_CELL_PADDING = ' \t,;"'  # A spreadsheet adds these around its one column.

log = logging.getLogger(__name__)


def read_word_list(path: Path) -> list[str]:
    """Return the file's lines, without blank lines and `#` comments."""
    lines = (
        normalize_name(line).strip(_CELL_PADDING)
        for line in read_text(path, MAX_WORDS_FILE_BYTES).splitlines()
    )
    words = [line for line in lines if line and not line.startswith("#")]
    if not words:
        raise BadInput(f"{path} has no word. Write one on each line.")
    return words


def resolve_words(manifest: Manifest, words: Sequence[str]) -> list[tuple[str, str]]:
    """Return a (label, gloss) pair for each `WORD` or `LABEL=WORD`, without duplicates.

    A label may have several glosses. One BadInput reports the words that name no single entry.
    """
    if len(words) > MAX_WORD_COUNT:
        raise BadInput(
            f"That is {len(words)} words, and the limit is {MAX_WORD_COUNT}. Split the vocabulary."
        )
    labels: dict[str, str] = {}
    pairs = []
    errors = []
    for text in dict.fromkeys(words):
        try:
            label, separator, word = text.partition("=")
            label = validate_name(label)
            word = validate_name(word) if separator else label
            gloss = manifest.resolve_word(word)
        except BadInput as error:
            errors.append(str(error))
            if len(errors) == MAX_REPORTED_ERRORS:
                errors.append("Later words were not checked.")
                break
        else:
            pairs.append((labels.setdefault(get_canonical_key(label), label), gloss))
            if not separator:
                _log_alternatives(word, gloss, manifest.list_senses(word))
    if errors:
        raise BadInput(" ".join(errors))
    return list(dict.fromkeys(pairs))


def _log_alternatives(word: str, gloss: str, senses: Iterable[str]) -> None:
    if others := [sense for sense in senses if sense != gloss]:
        log.info(
            "%r is %s. The lexicon also has %s. To choose one: --word '%s=%s'.",
            *(word, gloss, ", ".join(others), word, others[0]),
        )
    elif "&" in gloss or "(" in gloss or not has_same_accents(word, gloss):
        log.info("%r is %s.", word, gloss)
