"""The commands that create data sets: `record` and `extract`."""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.core.labels import validate_name
from edge_islr.utils.errors import BadInput
from edge_islr.utils.terminal import escape_control_characters

log = logging.getLogger(__name__)


def record_dataset(
    dataset: Annotated[Path, Argument(help="A data set's directory, new or not.")],
    signer: Annotated[str, Option(help="Who signs: any name or code.")],
    signs: Annotated[list[str] | None, Argument(help="The labels of the signs to record.")] = None,
    recording_count: Annotated[int, Option("--takes", min=1, max=100, help="Of each sign.")] = 5,
    not_signing: Annotated[
        float | None, Option(min=1, max=600, help="Instead of signs: this many seconds of other movement.")
    ] = None,
    keep_video: Annotated[bool, Option("--keep-video", help="Also store each recording's frames.")] = False,
    keep_face: options.KeepFace = False,
    source: options.Source = None,
    config: options.ConfigFile = None,
    tracker: options.Tracker = None,
    backend: options.Backend = None,
) -> None:
    """Prompt for recordings of signs, segment them, and add their landmarks to a data set."""
    from edge_islr.datasets.writer import NOT_SIGNING
    from edge_islr.model.model_file import read_model
    from edge_islr.teaching.recorder import Recorder
    from edge_islr.teaching.session import RecordingSession

    if bool(signs) == bool(not_signing):
        raise BadInput("Name the signs to record, or give --not-signing SECONDS.")
    labels = [validate_name(sign) for sign in signs or [NOT_SIGNING]]
    signer = validate_name(signer)
    settings = load_config(config, source=source, tracker=tracker, backend=backend)
    if not keep_face and settings.model and settings.model.exists():
        keep_face = read_model(settings.model).info.features.uses_face
    session = RecordingSession(dataset, labels, signer, recording_count, settings, keep_face=keep_face)
    recorder = Recorder(session, settings, partial(print, file=sys.stderr), keep_video=keep_video)
    for path in [recorder.record_movement(not_signing)] if not_signing else recorder.record_signs():
        print(escape_control_characters(str(path)), flush=True)


def extract_landmarks(
    dataset: options.Dataset,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the clips and their manifest.")
    ],
    top_label_count: options.TopLabelCount = None,
    keep_face: options.KeepFace = False,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    config: options.ConfigFile = None,
    backend: options.Backend = None,
) -> None:
    """Convert videos to landmark clips. The same command resumes a stopped run."""
    from edge_islr.datasets.loader import Loader
    from edge_islr.utils.workers import Workers

    settings = load_config(config, tracker=tracker, backend=backend)
    loader = Loader(dataset, settings, Workers(jobs, cluster), top_label_count=top_label_count)
    # The paper uses Holistic's whole output, including the face.
    clips = loader.extract_to(output_directory, face=keep_face or settings.tracker.name == "mediapipe")
    log.info("%d clips are listed in %s.", len(clips.samples), output_directory / "manifest.csv")
    loader.skipped.exit_if_any()
