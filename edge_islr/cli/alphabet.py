"""The `train-alphabet` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.files import require_writable

DEFAULT_STEP_COUNT = 8000
STEPS_PER_TOKEN = 5  # A longer training generates proportionally more tokens of each character,
MAX_TOKEN_COUNT = 2000  # up to this number, which bounds the memory.

log = logging.getLogger(__name__)


def train_alphabet(
    output_path: Annotated[Path, Option("--out", help="The .onnx file to write.")],
    dataset: Annotated[
        Path | None,
        Argument(help="Recordings whose labels are single letters or digits.  [default: synthetic LIBRAS]"),
    ] = None,
    hands_path: Annotated[
        Path | None, Option("--hands", help="An .npz file of static 3D hands; see docs/spelling.md.")
    ] = None,
    step_count: Annotated[
        int, Option("--steps", min=100, max=1_000_000, help="The number of training batches.")
    ] = DEFAULT_STEP_COUNT,
    seed: options.Seed = 0,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
) -> None:
    """Train a handshape model for spelling."""
    import numpy as np

    from edge_islr.datasets.loader import Loader
    from edge_islr.utils.workers import Workers
    from edge_islr_train.spelling.libras import FORMS, LOGIT_BIASES
    from edge_islr_train.spelling.recordings import generate_recorded_tokens, load_recordings
    from edge_islr_train.spelling.synthesis import generate_character_tokens, load_recorded_hands
    from edge_islr_train.spelling.training import train_handshape_model

    require_writable(output_path)
    recorded = load_recorded_hands(hands_path) if hands_path else {}
    rng = np.random.default_rng(seed)
    token_count = min(step_count // STEPS_PER_TOKEN, MAX_TOKEN_COUNT)
    if dataset:
        loader = Loader(dataset, load_config(config, tracker=tracker), Workers(jobs), purpose="learning")
        tokens = generate_recorded_tokens(load_recordings(loader), token_count, rng)
    else:
        tokens = {key: generate_character_tokens(key, token_count, recorded, rng) for key in FORMS}
    train_handshape_model(tokens, recorded, output_path, step_count, seed, {} if dataset else LOGIT_BIASES)
    log.info("Wrote %s, with the characters %s.", output_path, "".join(tokens))
