"""The console's use of the lexicon. It reads a directory or the cache, and never downloads."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edge_islr.core.config import Config
from edge_islr.lexicon.examples import load_lexicon_examples
from edge_islr.lexicon.store import Lexicon, NotCachedError
from edge_islr.model.store import Revision
from edge_islr.teaching.errors import RequestRefused, validate_form_text
from edge_islr.teaching.transaction import ModelTransaction
from edge_islr.utils.errors import BadInput

MAX_SEARCH_RESULTS = 24

log = logging.getLogger(__name__)


@contextmanager
def open_lexicon(config: Config, word: str) -> Iterator[Lexicon]:
    """Yield the lexicon at `web.lexicon`, and convert errors in reading `word` from it to RequestRefused."""
    lexicon = None
    try:
        lexicon = Lexicon(config.web.lexicon)
        yield lexicon
    except NotCachedError as error:
        options = ["--lexicon", config.web.lexicon] if config.web.lexicon else []
        command = shlex.join(["edge-islr", "lexicon", "fetch", word, *options])
        raise RequestRefused("lexicon_not_cached", str(error), command=command) from error
    except BadInput as error:
        log.warning("%s", error)
        if lexicon:
            raise RequestRefused("sense_unusable", str(error), gloss=word) from error
        raise RequestRefused("lexicon_unreadable", str(error)) from error


def search_senses(config: Config, text: str) -> dict[str, Any]:
    """Return the glosses that match `text`, its own senses first, and the lexicon's attribution."""
    with open_lexicon(config, text) as lexicon:
        senses = lexicon.manifest.list_senses(text)
        glosses = lexicon.manifest.search_glosses(text, MAX_SEARCH_RESULTS)
        return {
            "source": lexicon.name,
            "licence": lexicon.manifest.licence,
            "entries": [{"gloss": gloss, "is_sense": gloss in senses} for gloss in glosses],
        }


def teach_sense(transaction: ModelTransaction, gloss: str, label: str, *, join: bool) -> Revision:
    """Teach the entry `gloss` as `label`. An existing sign of that name gains it only with `join`."""
    label = validate_form_text(label, "sense_label")
    if known_label := transaction.find_label(label):
        if not join:
            raise RequestRefused("name_known", label=known_label)
        label = known_label
    with open_lexicon(transaction.config, gloss) as lexicon:
        examples = load_lexicon_examples(lexicon, [(label, gloss)])
    return transaction.teach_label(label, examples)
