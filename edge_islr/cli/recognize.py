"""The `recognize` command, which classifies one sign per file."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput, SkippedFiles
from edge_islr.utils.terminal import escape_control_characters

REJECTION_MESSAGES: dict[str | None, str] = {
    "unknown_sign": "no known sign",
    "ambiguous": "no known sign (between two signs)",
    "not_expected": "a sign that was not expected",
    "hands_lost": "no known sign (the hands were lost)",
    "badly_framed": "no known sign (badly framed)",
    "nobody": "no known sign (nobody is seen)",
}


def recognize_files(
    files: Annotated[list[Path], Argument(help="Videos or landmark clips, with one sign in each.")],
    model: options.Model = None,
    expect: Annotated[
        str | None, Option(help="Answer whether it is this sign: match, different, unsure or not visible.")
    ] = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
    tracker: options.Tracker = None,
    backend: options.Backend = None,
) -> None:
    """Name the sign in each file."""
    from edge_islr.core.labels import resolve_label
    from edge_islr.features.framing import warn_if_rotated
    from edge_islr.landmarks.clip_reader import ClipReader
    from edge_islr.recognition.classifier import Classifier
    from edge_islr.recognition.verification import verify_label

    settings = load_config(config, model=model, tracker=tracker, backend=backend)
    classifier = Classifier(settings)
    skipped = SkippedFiles()
    if expect is not None:
        expect = resolve_label(expect, classifier.labels)
    reader = ClipReader(settings, face=classifier.info.features.uses_face)
    for file in files:
        try:
            clip = reader.read_clip(file)
        except BadInput as error:
            skipped.add_error(error)
            continue
        classifier.warn_tracker_mismatch([clip.tracker])
        warn_if_rotated(clip, file, settings.camera)
        prediction = classifier.classify_clip(clip)
        result: dict[str, Any] = {
            "file": str(file),
            "label": prediction.label,
            "confidence": prediction.confidence,
            "top": prediction.top,
            "reason": prediction.reason,
            "suggestions": prediction.suggestions,
        }
        if expect:
            result |= {"expect": expect, "verdict": verify_label(classifier, clip, prediction, expect)}
            text = result["verdict"].replace("_", " ")
        elif prediction.label:
            text = f"{prediction.label} ({prediction.confidence:.2f})"
        else:
            text = REJECTION_MESSAGES[prediction.reason]
        print(json.dumps(result) if as_json else escape_control_characters(f"{file}: {text}"), flush=True)
    skipped.exit_if_any()
