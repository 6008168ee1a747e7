"""Reloads the config and model by two-phase commit: each stage prepares, then all commit or none does."""

import logging
import os
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, get_args

from pydantic import ValidationError

from edge_islr.core.config import Config
from edge_islr.daemon.libc import create_memory_file
from edge_islr.daemon.sockets.control import Reply
from edge_islr.daemon.stages.stage import StageSetup
from edge_islr.daemon.supervision.watchdog import StageWatchdog
from edge_islr.model.model_file import parse_model, read_model_bytes
from edge_islr.model.onnx_metadata import read_metadata
from edge_islr.recognition.spelling.context import Alphabet
from edge_islr.utils.errors import BadInput, Failure, summarize_error
from edge_islr.utils.files import require_file, require_writable
from edge_islr.utils.logs import redact_passwords

# These settings belong to open sockets and devices, so changing them requires a restart.
RESTART_REQUIRED_KEYS = (
    *("device", "source", "publish", "keys", "realtime", "web"),
    *(f"camera.{key}" for key in ("width", "height", "fps", "format", "transport", "rotate")),
    *("camera.certificate", "camera.certificate_host"),
)

log = logging.getLogger(__name__)


class ActiveConfig:
    """A config, with in-memory copies of its models, so that a restarted stage cannot load a corrupt file."""

    def __init__(self, config: Config) -> None:
        if config.feedback.folder:
            require_writable(config.feedback.folder / "manifest.csv")
        content = read_model_bytes(config.served_model)
        model = parse_model(config.served_model, content)
        self.config = config
        self.info, self.sha256 = model.info, model.sha256
        self.alphabets: tuple[Alphabet, ...] = get_args(Alphabet)
        self._model_files: list[BinaryIO] = []
        handshape_path = None
        if config.recognition.handshape_model:
            handshape_content, self.alphabets = _read_handshape_model(config.recognition.handshape_model)
            handshape_path = self._copy_to_memory(handshape_content)
        self.setup = StageSetup(
            config=config,
            model=self._copy_to_memory(content),
            handshape_model=handshape_path,
            needs_face=model.info.features.uses_face,
        ).model_dump(mode="json")

    def close(self) -> None:
        for file in self._model_files:
            file.close()

    def _copy_to_memory(self, content: bytes) -> Path:
        file = open(create_memory_file("model"), "wb")  # noqa: SIM115
        self._model_files.append(file)
        file.write(content)
        file.flush()
        return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


class Reloader:
    def __init__(
        self, config: Config, read_config: Callable[[], Config], watchdogs: Sequence[StageWatchdog]
    ) -> None:
        self.active = ActiveConfig(config)
        self.statistics: dict[str, Any] = {"accepted": 0, "refused": 0, "refusal": None}
        self._read_config = read_config
        self._watchdogs = watchdogs
        self._queued_replies: list[Reply] = []
        self._current_replies: list[Reply] = []
        self._candidate: ActiveConfig | None = None
        self._unprepared_stages: set[str] = set()

    @property
    def _reload_id(self) -> int:
        """The 1-based number of the reload in progress, or else of the next one."""
        return self.statistics["accepted"] + self.statistics["refused"] + 1

    def request_reload(self, reply: Reply) -> None:
        """Queue a reload. `reply` receives `refusal` (an error message or None) and the model's `sha256`."""
        self._queued_replies.append(reply)

    def start_pending_reload(self) -> None:
        is_ready = all(watchdog.is_ready for watchdog in self._watchdogs)
        if self._candidate or not self._queued_replies or not is_ready:
            return
        self._current_replies, self._queued_replies = self._queued_replies, []
        try:
            config = self._read_config()
            _require_no_restart_needed(self.active.config, config)
            self._candidate = ActiveConfig(config)
        except (Failure, OSError) as error:
            self.finish_reload(summarize_error(error))
            return
        self._unprepared_stages = {watchdog.name for watchdog in self._watchdogs}
        for watchdog in self._watchdogs:
            watchdog.send_command(prepare=self._candidate.setup, reload_id=self._reload_id)

    def handle_prepared(self, stage_name: str, reload_id: int, error_message: str | None) -> None:
        if self._candidate and reload_id == self._reload_id:
            self._unprepared_stages.discard(stage_name)
            if error_message or not self._unprepared_stages:
                self.finish_reload(error_message)

    def finish_reload(self, error_message: str | None) -> None:
        """Commit the reload in progress, if any, in every stage, or abort it if `error_message` is given."""
        if not self._current_replies:
            return
        if self._candidate:
            for watchdog in self._watchdogs:
                watchdog.send_command(commit=not error_message)
            if not error_message:
                self.active, self._candidate = self._candidate, self.active
            self._candidate.close()
        if error_message:
            error_message = redact_passwords(error_message)
            log.error(
                "Reload number %d is refused, and the old settings stay: %s", self._reload_id, error_message
            )
        else:
            log.info("Reload number %d is done, with the model %s.", self._reload_id, self.active.sha256[:12])
        self.statistics["refused" if error_message else "accepted"] += 1
        self.statistics["refusal"] = error_message
        for reply in self._current_replies:
            reply({"refusal": error_message, "sha256": self.active.sha256})
        self._candidate = None
        self._current_replies = []


def _read_handshape_model(path: Path) -> tuple[bytes, tuple[Alphabet, ...]]:
    """Return the file's content and its alphabets, without loading an inference runtime."""
    from edge_islr.recognition.spelling.model import MAX_MODEL_BYTES, METADATA_KEY, HandshapeModelInfo

    require_file(path, MAX_MODEL_BYTES)
    content = path.read_bytes()
    try:
        info = HandshapeModelInfo.model_validate_json(read_metadata(path, content).get(METADATA_KEY, ""))
    except ValidationError as error:
        raise BadInput(
            f"`recognition.handshape_model` must name a file from `train-alphabet`, and {path} is none."
        ) from error
    return content, tuple(info.alphabets)


def _require_no_restart_needed(old: Config, new: Config) -> None:
    changed = [key for key in RESTART_REQUIRED_KEYS if attrgetter(key)(old) != attrgetter(key)(new)]
    if changed:
        raise BadInput(f"A change of {' and '.join(changed)} takes a restart.")
