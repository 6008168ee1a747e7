"""The `teach` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.cli.lexicon import LexiconLocation
from edge_islr.core.config_file import load_config
from edge_islr.core.labels import validate_model_fields
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_writable

MAX_LISTED_LABELS = 30

log = logging.getLogger(__name__)


def teach_signs(
    output_path: Annotated[Path, Option("--out", help="The .onnx file to write.")],
    dataset: Annotated[
        Path | None, Argument(help="A manifest, a directory or one recording; see docs/data.md.")
    ] = None,
    words: Annotated[
        list[str] | None, Option("--word", help="A word of the lexicon, or LABEL=GLOSS. Repeatable.")
    ] = None,
    words_path: Annotated[Path | None, Option("--words", help="A file with one such word a line.")] = None,
    lexicon: LexiconLocation = None,
    model: options.Model = None,
    replace: Annotated[
        bool, Option("--replace", help="Drop the signs and exemplars that --model or --out was taught.")
    ] = False,
    only: Annotated[bool, Option("--only", help="Make a model with no signs but those taught now.")] = False,
    encoder: Annotated[
        Path | None, Option(help="From `pretrain`.  [default: the model's own, or the bundled one]")
    ] = None,
    top_label_count: options.TopLabelCount = None,
    name: options.Name = None,
    version: options.Version = None,
    licence: options.Licence = None,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
) -> None:
    """Add signs to a model from recordings or from the lexicon, in seconds and without PyTorch."""
    from edge_islr.datasets.loader import Loader
    from edge_islr.lexicon.examples import load_lexicon_examples
    from edge_islr.lexicon.store import Lexicon
    from edge_islr.lexicon.words import read_word_list, resolve_words
    from edge_islr.teaching import teach as teaching
    from edge_islr.utils.workers import Workers

    about = validate_model_fields(name=name, version=version, licence=licence)
    require_writable(output_path)
    words = [*(words or ()), *(read_word_list(words_path) if words_path else ())]
    if not words and (lexicon or not dataset):
        raise BadInput("Name the lexicon's words with --word or --words, or give only a data set.")
    settings = load_config(config, model=model, tracker=tracker, backend="cpu")
    loader = (
        Loader(
            dataset, settings, Workers(jobs), purpose="learning", top_label_count=top_label_count, quiet=True
        )
        if dataset
        else None
    )
    lexicon_examples = []
    if words:
        source = Lexicon(lexicon, allow_download=True)
        lexicon_examples = load_lexicon_examples(source, resolve_words(source.manifest, words))
        log.info(
            "Signs from %s are under the licence %r; see docs/lexicon.md.",
            source.name,
            source.manifest.licence,
        )
    teach_options = teaching.TeachOptions(replace=replace, only=only, encoder=encoder, about=about)
    report = teaching.teach_model(
        loader, lambda: settings.served_model, output_path, teach_options, lexicon_examples=lexicon_examples
    )
    for warning in report.warnings:
        log.warning("%s", warning.message)
    if report.already_known:
        log.info("The model knows these already: %s.", _format_labels(report.already_known))
    log.info("Wrote %s, which was taught: %s.", output_path, _format_labels(report.taught))


def _format_labels(labels: list[str]) -> str:
    omitted_count = len(labels) - MAX_LISTED_LABELS
    return ", ".join(labels[:MAX_LISTED_LABELS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
