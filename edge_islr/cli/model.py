"""The `model` commands, which inspect and edit a model."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from edge_islr.cli import options
from edge_islr.core.labels import validate_model_fields
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_file, require_writable
from edge_islr.utils.terminal import escape_control_characters, format_table

if TYPE_CHECKING:
    from edge_islr.model.model_file import ModelFile

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="The model's .onnx file.")]
Label = Annotated[str, Argument(help="A sign's label, as `model show` lists it.")]
OutputPath = Annotated[
    Path | None, Option("--out", help="Write the changed model here, and leave MODEL as it is.")
]
Replace = Annotated[bool, Option("--replace", help="Overwrite --out even if it has other taught signs.")]

log = logging.getLogger(__name__)
model_app = Typer(help="Inspect a model, and edit its signs.", no_args_is_help=True, rich_markup_mode=None)


@model_app.command("show")
def show_model(
    model: Annotated[Path | None, Argument(help="An .onnx file.  [default: the starter model]")] = None,
    expected_labels: Annotated[
        list[str] | None, Option("--expect", help="Compare only these signs, as on one screen. Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the signs, their recording counts and confusable signs."""
    from edge_islr.model.model_file import read_model
    from edge_islr.teaching.description import describe_model

    description = describe_model(read_model(model), expected_labels or None)
    print(json.dumps(description) if as_json else _format_description(description))


@model_app.command("rename")
def rename_sign(
    model: ModelPath,
    old: Label,
    new: Annotated[str, Argument(help="Its new label.")],
    join: Annotated[bool, Option("--join", help="If a sign is called NEW, make the two one sign.")] = False,
    output_path: OutputPath = None,
    replace: Replace = False,
) -> None:
    """Give a sign another label."""
    from edge_islr.model.editing import rename_label

    _edit_model(model, output_path, lambda file: rename_label(file, old, new, join=join), replace=replace)


@model_app.command("remove")
def remove_signs(
    model: ModelPath,
    labels: Annotated[list[str], Argument(help="The signs' labels.")],
    output_path: OutputPath = None,
    replace: Replace = False,
) -> None:
    """Remove trained or taught signs."""
    from edge_islr.model.editing import remove_labels

    _edit_model(model, output_path, lambda file: remove_labels(file, labels), replace=replace)


@model_app.command("merge")
def merge_signs(
    model: ModelPath,
    other: Annotated[Path, Argument(help="The model to copy signs from.")],
    output_path: OutputPath = None,
    replace: Replace = False,
) -> None:
    """Add another model's signs and exemplars."""
    from edge_islr.model.editing import merge_models
    from edge_islr.model.merging import ChangeReport
    from edge_islr.model.model_file import read_model

    report = ChangeReport()
    source = read_model(other)
    _edit_model(model, output_path, lambda file: merge_models(file, source, report), replace=replace)
    for warning in report.warnings:
        log.warning("%s", warning.message)


@model_app.command("display")
def set_display(
    model: ModelPath,
    label: Label,
    text: Annotated[str, Argument(help='The text, or "" for the label itself.')],
    output_path: OutputPath = None,
    replace: Replace = False,
) -> None:
    """Set the text that is shown and spoken for a sign."""
    from edge_islr.model.editing import set_display_text

    _edit_model(model, output_path, lambda file: set_display_text(file, label, text), replace=replace)


@model_app.command("about")
def set_about(
    model: ModelPath,
    name: options.Name = None,
    version: options.Version = None,
    licence: options.Licence = None,
    output_path: OutputPath = None,
    replace: Replace = False,
) -> None:
    """Set the model's name, version or licence."""
    from edge_islr.model.editing import set_about_fields

    if not (fields := validate_model_fields(name=name, version=version, licence=licence)):
        raise BadInput("Give --name, --version or --licence. `model show` prints the present ones.")
    _edit_model(model, output_path, lambda file: set_about_fields(file, fields), replace=replace)


def _edit_model(
    model: Path, output_path: Path | None, edit: Callable[["ModelFile"], bytes], *, replace: bool
) -> None:
    from edge_islr.model.model_file import read_model
    from edge_islr.model.store import require_taught_signs_kept, write_model

    require_file(model)
    target = output_path or model
    require_writable(target)

    def build_content() -> bytes:
        source = read_model(model)
        content = edit(source)
        if output_path and not replace:
            require_taught_signs_kept(target, content, source.info.all_labels)
        return content

    write_model(target, build_content)
    log.info("Wrote %s. A daemon that serves it needs `edge-islr reload`.", target)


def _format_description(description: dict[str, Any]) -> str:
    lines = [
        escape_control_characters(f"{key.title()}: {description[key] or '(none)'}")
        for key in ("name", "version", "licence")
    ]
    notes = [
        f"Source: {source['name']}, licence {source['licence'] or '(none)'}"
        for source in description["sources"]
    ]
    groups = {
        tuple(sorted([label, *sign["synonyms"]]))
        for label, sign in description["signs"].items()
        if sign["synonyms"]
    }
    notes += [f"Synonyms: {', '.join(group)}" for group in sorted(groups)]
    if context := description.get("expect"):
        pairs = "; ".join(map(" and ".join, context["confusable_pairs"]))
        notes.append(f"Easily confused in this context: {pairs or 'none'}")
        if context["unchecked"]:
            notes.append(f"Not compared, since they have no exemplars: {', '.join(context['unchecked'])}")
    lines += map(escape_control_characters, notes)
    rows = [["Sign", "Kind", "Takes", "Signers", "Display text", "Easily confused with"]]
    for label, sign in description["signs"].items():
        kinds = [kind for kind in ("trained", "taught") if sign[kind]]
        counts = (" + ".join(str(sign[kind][key] or "?") for kind in kinds) for key in ("takes", "signers"))
        rows.append(
            [label, " + ".join(kinds), *counts, sign["display"] or "", ", ".join(sign["confused_with"])]
        )
    return "\n".join([*lines, f"Signs: {len(rows) - 1}", "", format_table(rows, text_columns=(0, 1, 4, 5))])
