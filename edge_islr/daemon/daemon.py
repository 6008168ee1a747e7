"""The daemon's lifecycle: its resources, signal handling and systemd notifications."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import zmq

from edge_islr.capture.frame import Frame
from edge_islr.core.config import Config
from edge_islr.daemon.libc import release_large_blocks_when_freed
from edge_islr.daemon.sockets.publisher import Publisher
from edge_islr.daemon.sockets.runtime_directory import RuntimeDirectory
from edge_islr.daemon.sockets.wire import SharedFrame
from edge_islr.daemon.supervision.health import WORKING_STATES
from edge_islr.daemon.supervision.reloading import ActiveConfig
from edge_islr.daemon.supervision.supervisor import Supervisor
from edge_islr.daemon.supervision.systemd import Notifier
from edge_islr.utils.gc_tuning import restore_gc_threshold


class WebServer(Protocol):
    """The daemon's interface to its web server. The `web` package imports this one, and implements it."""

    url: str

    @property
    def needs_landmarks(self) -> bool: ...

    def log_url(self) -> None: ...

    def forward_message(self, topic: str, message: dict[str, Any]) -> None: ...

    def forward_landmarks(self, frame: Frame, /) -> None: ...


@dataclass(eq=False)
class Daemon:
    supervisor: Supervisor
    publisher: Publisher
    runtime_directory: Path
    """The private directory that holds the control socket."""
    shared_frame: SharedFrame
    web: WebServer | None = None
    _notifier: Notifier = field(default_factory=Notifier)
    _pending_signals: set[int] = field(default_factory=set)

    def get_active_config(self) -> ActiveConfig:
        """Return the config and model in use, which a reload replaces."""
        return self.supervisor.reloader.active

    def attach_web_server(self, web: WebServer) -> None:
        self.web = web
        self.publisher.publish_callbacks.append(web.forward_message)
        self.supervisor.web_sessions.forward_message = web.forward_message
        self.supervisor.on_landmarks = web.forward_landmarks

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Run until `until` returns True, a file source ends, or SIGINT or SIGTERM arrives."""
        supervisor = self.supervisor
        had_terminal = os.isatty(2)
        stop_signals = {signal.SIGINT, signal.SIGTERM}
        for signal_number in (*stop_signals, signal.SIGHUP):
            signal.signal(signal_number, lambda received, _: self._pending_signals.add(received))
        while not (stop_signals & self._pending_signals or supervisor.health.state == "ended" or until()):
            if signal.SIGHUP in self._pending_signals:
                self._pending_signals.remove(signal.SIGHUP)
                # If the terminal was closed, the camera must not stay on unnoticed.
                if had_terminal and not os.isatty(2):
                    break
                supervisor.reloader.request_reload(lambda _: None)
            supervisor.request_landmarks(bool(self.web and self.web.needs_landmarks))
            had_source = supervisor.has_source
            supervisor.run_iteration()
            if self.web and supervisor.has_source and not had_source:
                self.web.log_url()
            state = supervisor.health.state
            self._notifier.update(
                started=supervisor.epoch is not None or state == "waiting",
                healthy=state != "stalled",
                status="watching" if state in WORKING_STATES else state,
            )
        self.publisher.end_visit()
        self._notifier.send_notification("STOPPING=1")


@contextmanager
def open_daemon(read_config: Callable[[], Config]) -> Iterator[Daemon]:
    """Set up a daemon's sockets and supervisor. `read_config` is called now, and again for each reload."""
    config = read_config()
    restore_gc_threshold()
    release_large_blocks_when_freed()
    with ExitStack() as stack:
        directory = stack.enter_context(closing(RuntimeDirectory(config.publish)))
        context = stack.enter_context(zmq.Context())
        context.linger = 0
        publisher = stack.enter_context(closing(Publisher(context, config)))
        frame_descriptor = SharedFrame.create_descriptor()
        stack.callback(os.close, frame_descriptor)
        with closing(Supervisor(config, read_config, directory, frame_descriptor, publisher)) as supervisor:
            yield Daemon(supervisor, publisher, directory.path, SharedFrame(frame_descriptor))
