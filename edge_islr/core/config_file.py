"""Loading the YAML config. Flags override the file, which overrides the defaults."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from edge_islr.core.config import Config, Section, TrackerName
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import read_text, require_file

MAX_CONFIG_BYTES = 1 << 16
MAX_CERTIFICATE_BYTES = 1 << 20
MAX_KEY_DEPTH = 3  # As in camera.region.left. The limit also stops the traversal of recursive aliases.


def load_config(
    path: Path | None = None, *, tracker: TrackerName | None = None, for_socket: bool = True, **flags: Any
) -> Config:
    """Return the config at `path`, overridden by each flag that is not None.

    Paths in the file are relative to it. If `for_socket` is false, `publish` only identifies a daemon, so
    it needs no keys.
    """
    config = _read_config_file(path) if path else Config()
    try:
        overrides = Config.model_validate({key: value for key, value in flags.items() if value is not None})
    except ValidationError as error:
        details = error.errors()[0]
        flag = str(details["loc"][0]).replace("_", "-")
        raise BadInput(f"--{flag}: {_format_validation_error(details)}.") from error
    changes = {key: getattr(overrides, key) for key in overrides.model_fields_set}
    if "web" in changes:
        changes["web"] = config.web.model_copy(update=overrides.web.model_dump(exclude_unset=True))
    if tracker:
        changes["tracker"] = config.tracker.model_copy(update={"name": tracker})
    config = config.model_copy(update=changes)
    if for_socket and config.is_public and not config.keys:
        raise BadInput(
            f"{config.publish} is beyond loopback, so its events must be encrypted. "
            "Make keys with `edge-islr keys`, and name the file as `keys` in the config."
        )
    # The console teaches its whole data set, which must not include unreviewed feedback events.
    if config.web.teach and config.feedback.folder:
        directory = config.web.teach.parent if config.web.teach.suffix.lower() == ".csv" else config.web.teach
        if config.feedback.folder.resolve().is_relative_to(directory.resolve()):
            raise BadInput(
                f"`feedback.folder` lies in {directory}, which the console teaches from. Choose another."
            )
    return config


def read_certificate(path: Path) -> bytes:
    """Return the content of `camera.certificate`. FFmpeg would ignore a file that is not PEM."""
    import ssl

    require_file(path, MAX_CERTIFICATE_BYTES)
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError as error:
        raise BadInput(
            f"{path} has no PEM certificate. Convert a DER file with `openssl x509 -inform der -in FILE`."
        ) from error
    return path.read_bytes()


def _read_config_file(path: Path) -> Config:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        line_numbers = _map_keys_to_lines(path, yaml.compose(text, yaml.SafeLoader), ())
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None)
        raise BadInput(f"{location} is not valid YAML: {problem if problem else error}.") from error
    if settings is None:
        return Config()
    if not isinstance(settings, dict):
        raise BadInput(f"{path} must hold `key: value` lines, such as `source: 0`.")
    # A section whose keys are all commented out is parsed as null.
    sections = [name for name, field in Config.model_fields.items() if isinstance(field.default, Section)]
    settings = {key: value for key, value in settings.items() if value is not None or key not in sections}
    try:
        return Config.model_validate(settings, context=path.absolute().parent)
    except ValidationError as error:
        details = error.errors()[0]
        key = tuple(map(str, details["loc"]))
        location = f"{path}, line {line_numbers[key]}" if key in line_numbers else path
        raise BadInput(f"{location}: {'.'.join(key)}: {_format_validation_error(details)}.") from error


def _map_keys_to_lines(
    path: Path, node: yaml.Node | None, parent_key: tuple[str, ...]
) -> dict[tuple[str, ...], int]:
    """Return each key's line number. A duplicate key is rejected, since PyYAML silently keeps the last."""
    line_numbers: dict[tuple[str, ...], int] = {}
    if isinstance(node, yaml.MappingNode) and len(parent_key) < MAX_KEY_DEPTH:
        for key_node, value_node in node.value:
            key = (*parent_key, str(key_node.value))
            line = key_node.start_mark.line + 1
            if key in line_numbers:
                raise BadInput(
                    f"{path}, line {line}: {'.'.join(key)} is already set on line {line_numbers[key]}. "
                    "Keep one."
                )
            line_numbers |= {key: line} | _map_keys_to_lines(path, value_node, key)
    return line_numbers


def _format_validation_error(details: Any) -> str:
    """Format one item of pydantic's `ValidationError.errors()`."""
    if details["type"] == "extra_forbidden":
        *parent_keys, key = details["loc"]
        section: Any = Config
        for parent_key in parent_keys:
            section = section.model_fields[parent_key].annotation
        matches = difflib.get_close_matches(str(key).lower(), section.model_fields, n=1)
        hint = f"The nearest is {matches[0]}" if matches else f"Use one of {', '.join(section.model_fields)}"
        return f"unknown key. {hint}"
    if details["type"] == "value_error":
        return str(details["ctx"]["error"])
    if details["type"] == "model_type":
        return "this is a section: put indented `key: value` lines under it"
    value = details["input"]
    if value in (None, ""):
        return "it is empty. Give it a value, or leave it out to get the default"
    return details["msg"] + ("" if isinstance(value, list | dict) else f", not {value!r}")


def serialize_config(config: Config, overrides: Mapping[str, object]) -> bytes:
    """Return the non-default settings as YAML. `overrides` has dotted keys, such as `tracker.networks`."""
    settings = config.model_dump(mode="json", exclude_defaults=True)
    for dotted_key, value in overrides.items():
        section, _, key = dotted_key.rpartition(".")
        (settings.setdefault(section, {}) if section else settings)[key] = str(value)
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode()
