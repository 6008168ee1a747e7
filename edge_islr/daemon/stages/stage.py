"""The entry point of a stage process: `python -m edge_islr.daemon.stages.stage NAME`.

The supervisor writes one JSON command per line to its standard input. End of input means that the
supervisor has exited, for whatever reason.
"""

import importlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq

from edge_islr.core.config import Config, Section
from edge_islr.daemon.libc import release_freed_memory, set_parent_death_signal
from edge_islr.daemon.process_group import terminate_process_group
from edge_islr.daemon.sockets.context_requests import ContextDescription
from edge_islr.daemon.sockets.runtime_directory import is_deleted
from edge_islr.daemon.sockets.wire import Endpoints, SharedFrame, send_message
from edge_islr.daemon.timer import IntervalTimer
from edge_islr.utils import profiler
from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.utils.gc_tuning import raise_gc_threshold, restore_gc_threshold
from edge_islr.utils.logs import start_logging

HEARTBEAT_INTERVAL_S = 0.5
POLL_TIMEOUT_S = 0.2  # A stage's loop may block for at most this long without calling `poll_supervisor`.

CommandQueue = queue.SimpleQueue[dict[str, Any]]
CommitReload = Callable[[], dict[str, Any]]
"""Activates what a reload prepared, and returns the `status` fields that describe it."""


class StageSetup(Section):
    """The settings of a stage, which a reload can replace."""

    config: Config
    model: Path
    """The path of an in-memory copy of the model, which is unaffected by changes to the user's file."""
    handshape_model: Path | None = None
    """The path of a copy of the user's handshape model, or None for the packaged one."""
    needs_face: bool


class Stage:
    """A stage's sockets, settings and connection to the supervisor."""

    def __init__(self, commands: CommandQueue) -> None:
        self._commands = commands
        arguments = commands.get()
        self.setup = self._next_setup = StageSetup.model_validate(arguments["setup"])
        self.start_time = time.monotonic()
        self.epoch: float | None = arguments["epoch"]
        """The stream's start time on the monotonic clock. At start-up it is known only after a restart."""
        self.shared_frame = SharedFrame(arguments["frame_descriptor"])
        self.get_heartbeat_fields: Callable[[], dict[str, Any]] = dict
        """Returns the fields to add to each heartbeat. A change in them is reported immediately."""
        self.prepare_reload: Callable[[StageSetup], CommitReload] = lambda _: dict
        """Loads what a reload needs. It runs on a worker thread while the stage's loop continues."""
        self.descriptions = {
            token: ContextDescription(**description)
            for token, description in arguments["descriptions"].items()
        }
        """The context of each session, by its token."""
        self.on_descriptions_changed: Callable[[], None] = lambda: None
        self._landmarks_requested: bool = arguments["landmarks_requested"]
        self._endpoints = Endpoints(Path(arguments["runtime_directory"]))
        self._reports = self.connect_socket(zmq.PUSH, "reports")
        self._bound_sockets: dict[str, zmq.Socket] = {}
        self._heartbeat_timer = IntervalTimer(HEARTBEAT_INTERVAL_S)
        self._last_heartbeat_fields: dict[str, Any] = {}
        self._executor = ThreadPoolExecutor(1)
        self._pending_reload: tuple[int, Future[CommitReload]] | None = None
        self._commit_reload: CommitReload = dict
        if arguments["profile"]:
            profiler.start()

    @property
    def reports_landmarks(self) -> bool:
        return self._landmarks_requested or self.setup.config.landmarks

    def bind_socket(self, socket_type: int, name: str) -> zmq.Socket:
        socket: zmq.Socket = zmq.Context.instance().socket(socket_type)
        socket.bind(self._endpoints[name])
        self._bound_sockets[self._endpoints[name]] = socket
        return socket

    def connect_socket(self, socket_type: int, name: str) -> zmq.Socket:
        socket: zmq.Socket = zmq.Context.instance().socket(socket_type)
        socket.reconnect_ivl = 10  # In milliseconds.
        socket.sndhwm = 64
        socket.connect(self._endpoints[name])
        return socket

    def send_report(self, kind: str, **body: Any) -> None:
        send_message(self._reports, kind, {"pid": os.getpid(), "sent_at": time.monotonic(), **body})

    def report_ready(self, **status_fields: Any) -> float:
        """Report that this stage is ready, wait for the others, and return the stream's start time."""
        restore_gc_threshold()
        release_freed_memory()
        profiler.drain_timings()  # Discards the warm-up's timings.
        self.send_report("ready", **status_fields)
        while self.epoch is None:
            self.poll_supervisor(POLL_TIMEOUT_S)
        return self.epoch

    def wait_for_socket(self, socket: zmq.Socket, event: int = zmq.POLLIN) -> None:
        self.poll_supervisor()
        while not socket.poll(round(POLL_TIMEOUT_S * 1e3), event):
            self.poll_supervisor()
        self.poll_supervisor()  # A command that came during the wait applies to this frame.

    def poll_supervisor(self, timeout_s: float = 0.0) -> None:
        """Execute queued commands, waiting up to `timeout_s` for the first, and send a heartbeat if due."""
        while timeout_s or not self._commands.empty():
            with suppress(queue.Empty):
                self._handle_command(self._commands.get(timeout=timeout_s))
            timeout_s = 0.0
        if self._pending_reload and self._pending_reload[1].done():
            reload_id, future = self._pending_reload
            self._pending_reload = None
            error = future.exception()
            self._commit_reload = dict if error else future.result()
            self.send_report(
                "prepared", reload_id=reload_id, error_message=summarize_error(error) if error else None
            )
        fields = self.get_heartbeat_fields()
        if self._heartbeat_timer.try_restart(force=fields != self._last_heartbeat_fields):
            self._last_heartbeat_fields = fields
            self.send_report("heartbeat", timings=profiler.drain_timings(), **fields)

    def _handle_command(self, command: dict[str, Any]) -> None:
        match command:
            case {"epoch": epoch}:
                self.epoch = epoch
            case {"rebind": _}:
                for endpoint in filter(is_deleted, self._bound_sockets):
                    with suppress(zmq.ZMQError):  # The command is repeated until the file exists.
                        self._bound_sockets[endpoint].bind(endpoint)
            case {"landmarks_requested": landmarks_requested}:
                self._landmarks_requested = landmarks_requested
            case {"session": token, "description": None}:
                self.descriptions.pop(token, None)
                self.on_descriptions_changed()
            case {"session": token, "description": description}:
                self.descriptions[token] = ContextDescription(**description)
                self.on_descriptions_changed()
            case {"prepare": setup, "reload_id": reload_id}:
                self._next_setup = StageSetup.model_validate(setup)
                self._pending_reload = reload_id, self._executor.submit(self.prepare_reload, self._next_setup)
            case {"commit": is_accepted}:
                if is_accepted:
                    self.setup = self._next_setup
                    self.send_report("committed", **self._commit_reload())
                self._pending_reload = None
                self._commit_reload = dict
                release_freed_memory()


def _read_commands(commands: CommandQueue) -> None:
    for line in sys.stdin:
        commands.put(json.loads(line))
    terminate_process_group(os.getpid())


def main(name: str) -> None:
    raise_gc_threshold()
    start_logging()
    set_parent_death_signal()
    commands = CommandQueue()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    try:
        # Each stage imports only its own libraries, which limits the memory use of the three.
        module = importlib.import_module(f"edge_islr.daemon.stages.{name}")
        stage = Stage(commands)
        module.run(stage)
    except Failure as error:
        stage.send_report("failed", message=str(error), exit_code=error.exit_code)
        threading.Event().wait()  # The report is sent asynchronously. The supervisor then kills this process.
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # A normal exit would wait for the sockets and for the thread that reads stdin.


if __name__ == "__main__":
    main(sys.argv[1])
