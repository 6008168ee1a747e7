"""Replaces a config's model, and reloads the daemon that serves it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from edge_islr.core.config import Config
from edge_islr.daemon.sockets.control import reload_daemon
from edge_islr.daemon.sockets.runtime_directory import list_active_directories
from edge_islr.model.builder import EMPTY_MODEL_INFO
from edge_islr.model.model_file import ModelInfo, parse_model, read_model, read_model_bytes
from edge_islr.model.store import get_previous_model_path, write_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.service.installing import TMPFILES_PATH, copy_to_service_cache, make_chown_step
from edge_islr.service.paths import STATE_DIRECTORY, InstallPaths
from edge_islr.utils.errors import BadInput

log = logging.getLogger(__name__)


@dataclass
class ModelUpdate:
    model: str
    sha256: str = ""
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dropped_display: dict[str, str] = field(default_factory=dict)
    """The old display text of each remaining label whose text the new model lacks or changes."""
    reloaded: bool = False
    """Whether a running daemon now uses it."""


def install_model(new_path: Path | None, config: Config, *, dry_run: bool = False) -> ModelUpdate:
    """Replace the config's model and reload its daemon. If `new_path` is None, roll back."""
    target = config.model or config.taught_model
    if target is None:
        raise BadInput("The config names no model file to replace. Add `model: signs.onnx` to it.")
    update = ModelUpdate(str(target))
    is_reload_requested = False

    def read_validated_content() -> bytes:
        source = new_path or get_previous_model_path(target)
        if not (new_path or source.exists()):
            raise BadInput(f"There is no earlier model to go back to: {source} is missing.")
        content = read_model_bytes(source)
        # Loading runs the model once. On a GPU it also builds the engine and checks its parity.
        classifier = Classifier(config, parse_model(source, content))
        old = _read_info(target)
        new_labels = set(classifier.labels)
        old_labels = set(old.all_labels)
        update.dropped_display = {
            label: text
            for label, text in old.display.items()
            if label in new_labels and classifier.info.display.get(label) != text
        }
        for label, text in update.dropped_display.items():
            log.warning(
                "The new model drops the display text %r of %r. `model display` sets it.", text, label
            )
        update.sha256 = classifier.sha256
        update.added = sorted(new_labels - old_labels)
        update.removed = sorted(old_labels - new_labels)
        return content

    def confirm_model() -> None:
        nonlocal is_reload_requested
        is_reload_requested = True
        update.reloaded = reload_service(config, target) == update.sha256

    if dry_run:
        read_validated_content()
        return update
    try:
        write_model(target, read_validated_content, confirm_model)
    except KeyboardInterrupt:
        if is_reload_requested:  # The daemon may have loaded the new model, and the old file is back.
            reload_service(config, target)
        raise
    return update


def reload_service(config: Config, model_path: Path) -> str | None:
    """Reload the config's daemon, if it runs, and return the SHA-256 of the model that it then serves."""
    restore_ownership(model_path)
    directories = list_active_directories(config.publish)
    return reload_daemon(directories[0]) if directories else None


def restore_ownership(path: Path) -> None:
    """If `path` belongs to the service, give its user the files that root has just written."""
    if path.is_relative_to(STATE_DIRECTORY) and TMPFILES_PATH.exists():
        copy_to_service_cache(InstallPaths())
        make_chown_step().action()


def _read_info(model: Path) -> ModelInfo:
    """A missing or broken model counts as empty, so that it can still be replaced."""
    try:
        return read_model(model).info
    except BadInput:
        return EMPTY_MODEL_INFO
