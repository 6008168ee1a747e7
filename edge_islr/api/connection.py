"""A client's socket, and the thread that reads it while the app is busy."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import zmq

from edge_islr.core.config import Config
from edge_islr.daemon.sockets.keepalive import enable_keepalive
from edge_islr.daemon.sockets.keys import read_keys
from edge_islr.daemon.sockets.subscription_filter import SUBSCRIBE
from edge_islr.daemon.sockets.wire import decode_message, receive_message
from edge_islr.utils.errors import BadInput, summarize_error

MAX_MESSAGE_BYTES = 1 << 24
SILENCE_TIMEOUT_S = 2.5  # A daemon publishes `status` every second.
INVALID_MESSAGE_WARNING = "Ignored a message that is not in edge-islr's format. Check the endpoint."

log = logging.getLogger(__name__)


def connect_socket(config: Config, topics: Collection[bytes] = ()) -> zmq.Socket:
    """Return an XSUB socket that is subscribed to `topics`."""
    keys = read_keys(config.keys) if config.keys else None
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.XSUB)
    socket.linger = 0
    socket.sndhwm = 0  # Beyond the high-water mark, subscriptions are dropped silently.
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    enable_keepalive(socket)
    try:
        if keys:
            keys.configure_client(socket)
        for topic in topics:
            socket.send(SUBSCRIBE + topic)
        socket.connect(config.publish.replace("//0.0.0.0:", "//127.0.0.1:"))
    except zmq.ZMQError as error:
        socket.close()
        raise BadInput(f"Cannot subscribe to {config.publish}: {summarize_error(error)}.") from error
    return socket


def iter_messages(config: Config, *, replay: bool = False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the daemon's messages of every public topic as they arrive, indefinitely."""
    with connect_socket(config, [b"", *[b"replay"] * replay]) as socket:
        while True:
            try:
                yield receive_message(socket)
            except ValueError:
                log.warning(INVALID_MESSAGE_WARNING)


class Connection:
    """The callbacks run on the connection's own thread. The methods are thread-safe."""

    def __init__(
        self,
        config: Config,
        topics: Collection[bytes],
        on_message: Callable[[str, dict[str, Any]], None],
        on_silence: Callable[[], None],
    ) -> None:
        socket = connect_socket(config, topics)
        endpoint = f"inproc://{secrets.token_hex(16)}"
        commands = socket.context.socket(zmq.PULL)
        commands.bind(endpoint)
        self._commands = socket.context.socket(zmq.PUSH)
        self._commands.connect(endpoint)
        self._lock = threading.Lock()
        self._on_message = on_message
        self._on_silence = on_silence
        self._thread = threading.Thread(target=self._run_loop, args=(socket, commands), daemon=True)

    def start_reading(self) -> None:
        self._thread.start()

    def send_frames(self, frames: Iterable[bytes]) -> None:
        with self._lock:
            self._commands.send_multipart(list(frames))

    def close(self) -> None:
        with self._lock:
            if not self._commands.closed:
                self._commands.send(b"")
                self._commands.close()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run_loop(self, socket: zmq.Socket, commands: zmq.Socket) -> None:
        with socket, commands, suppress(zmq.ContextTerminated):
            deadline = time.monotonic() + SILENCE_TIMEOUT_S
            while True:
                readable, _, _ = zmq.select([socket, commands], [], [], max(deadline - time.monotonic(), 0))
                is_silent = socket not in readable and time.monotonic() >= deadline
                if is_silent:
                    self._on_silence()
                if is_silent or socket in readable:
                    deadline = time.monotonic() + SILENCE_TIMEOUT_S
                if commands in readable:
                    for frame in commands.recv_multipart():
                        if not frame:
                            return
                        socket.send(frame)
                if socket in readable:
                    try:
                        self._on_message(*decode_message(socket.recv_multipart()))
                    except (ValueError, KeyError, TypeError):
                        log.warning(INVALID_MESSAGE_WARNING)
