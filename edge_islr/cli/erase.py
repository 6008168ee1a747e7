"""The `erase` command."""

import json
import logging
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import get_backup_path, require_file
from edge_islr.utils.terminal import escape_control_characters

log = logging.getLogger(__name__)


def erase_recordings(
    signers: Annotated[list[str] | None, Option("--signer", help="A signer's name.")] = None,
    visits: Annotated[list[str] | None, Option("--visit", help="A visit, such as visit-1a2b3c4d-7.")] = None,
    event_ids: Annotated[list[str] | None, Option("--event", help="An event's id.")] = None,
    config: options.ConfigFile = None,
    model: Annotated[Path | None, Option(help="The .onnx file.  [default: the config's]")] = None,
    dataset: Annotated[Path | None, Option(help="A data set.  [default: `web.teach`]")] = None,
    feedback: Annotated[Path | None, Option(help="A feedback directory.  [default: the config's]")] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Erase a signer, a visit or an event from a model, its earlier revisions and its recordings."""
    from edge_islr.feedback import erasure
    from edge_islr.model.exemplars import EVENT_ID_PATTERN, VISIT_PATTERN
    from edge_islr.service.model_update import reload_service, restore_ownership

    if not (signers or visits or event_ids):
        raise BadInput("Give --signer, --visit or --event.")
    for option, values, pattern in (
        ("--visit", visits, VISIT_PATTERN),
        ("--event", event_ids, EVENT_ID_PATTERN),
    ):
        if invalid := [value for value in values or [] if not re.fullmatch(pattern, value)]:
            raise BadInput(f"{invalid[0]!r} is no valid {option}. Copy it from the feedback manifest.")
    if missing := [path for path in (dataset, feedback) if path and not path.exists()]:
        raise BadInput(f"{missing[0]}: no such directory. Check the path.")
    if model and not get_backup_path(model).exists():  # A deleted model's earlier revisions can be erased.
        require_file(model)
    settings = load_config(
        config,
        model=model,
        web={"console": True, "teach": dataset} if dataset else None,
        feedback={"folder": feedback} if feedback else None,
    )
    model_path = settings.model if settings.model else settings.taught_model
    if model_path is None:
        raise BadInput("Give the daemon's --config, or --model, --dataset or --feedback.")

    def reload_model() -> None:
        if not (config and reload_service(settings, model_path)):
            log.info("A daemon that serves %s needs `edge-islr reload`.", model_path)

    try:
        report = erasure.erase_recordings(
            settings,
            reload_model,
            signers=[*(signers or []), *(visits or [])],
            event_ids=event_ids or [],
            dry_run=dry_run,
        )
    finally:
        restore_ownership(model_path)
    if not (report.models or report.rows or report.events):
        raise BadInput(
            f"Nothing matches in {model_path} or its recordings. Check the spelling. If another user or "
            "machine taught the model, a name is found only with its --dataset."
        )
    for warning in report.warnings:
        log.warning("%s", warning)
    summary = (
        f"{'Would erase' if dry_run else 'Erased'} {report.exemplars} exemplars from {len(report.models)} "
        f"model files, {report.rows} rows of the data set and {report.events} stored events."
    )
    print(json.dumps(asdict(report)) if as_json else escape_control_characters(summary))
