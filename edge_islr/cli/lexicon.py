"""The `lexicon` commands."""

import json
import logging
from typing import Annotated

from typer import Argument, Option, Typer

from edge_islr.cli import options
from edge_islr.utils.terminal import escape_control_characters

LexiconLocation = Annotated[
    str | None,
    Option(
        "--lexicon",
        metavar="DIR_OR_URL",
        help="A directory or a URL with a manifest.json.  [default: the published VLibras lexicon]",
    ),
]

log = logging.getLogger(__name__)
lexicon_app = Typer(help="Look up signs in a lexicon.", no_args_is_help=True, rich_markup_mode=None)


@lexicon_app.command("search")
def search_lexicon(
    text: Annotated[list[str], Argument(help="A word or a part of one, in any case and without accents.")],
    location: LexiconLocation = None,
    limit: Annotated[int, Option(min=1, help="The most entries to print.")] = 40,
    as_json: options.Json = False,
) -> None:
    """List a word's senses, then the entries that contain it, or else the nearest ones."""
    from edge_islr.lexicon.store import Lexicon

    query = " ".join(text)
    glosses = Lexicon(location, allow_download=True).manifest.search_glosses(query, limit + 1)
    if as_json:
        print(json.dumps(glosses[:limit]))
    elif glosses:
        print("\n".join(map(escape_control_characters, glosses[:limit])))
    if not glosses:
        log.info("No entry resembles %r. Verbs are listed in the infinitive.", query)
    elif len(glosses) > limit:
        log.info("More entries match. Raise --limit to list them.")


@lexicon_app.command("fetch")
def fetch_words(
    words: Annotated[list[str] | None, Argument(help="Words or entries.")] = None,
    location: LexiconLocation = None,
) -> None:
    """Download the manifest and every sense of these words to the cache, for use without a network."""
    from tqdm import tqdm

    from edge_islr.lexicon.store import Lexicon

    lexicon = Lexicon(location, allow_download=True)
    manifest = lexicon.manifest
    glosses = [
        gloss for word in words or () for gloss in manifest.list_senses(word) or [manifest.resolve_word(word)]
    ]
    for gloss in tqdm(glosses, "fetching", unit="entry", delay=1):
        lexicon.load_animation(manifest.get_entry(gloss))
    log.info("Available without a network: %s.", ", ".join(["the manifest", *glosses]))
