"""The public socket, and the fields common to all of its messages."""

import os
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from edge_islr.capture.frame import Frame
from edge_islr.core.config import Config
from edge_islr.core.skeleton import serialize_landmarks
from edge_islr.daemon.sockets.context_requests import PRIVATE_PREFIX
from edge_islr.daemon.sockets.keepalive import enable_keepalive
from edge_islr.daemon.sockets.keys import read_daemon_keys
from edge_islr.daemon.sockets.outcome_counts import OutcomeCounts
from edge_islr.daemon.sockets.runtime_directory import is_listening
from edge_islr.daemon.sockets.subscription_filter import SUBSCRIBE, SubscriptionFilter
from edge_islr.daemon.sockets.wire import send_message
from edge_islr.daemon.timer import Clock, IntervalTimer
from edge_islr.utils.errors import BadInput, Failure, get_bind_error_type
from edge_islr.utils.files import create_directory

VERSION = 1
LINGER_MS = 2000  # Bounds the flush at exit, so that a blocked subscriber cannot delay it indefinitely.
REPLAY_INTERVAL_S = 0.1  # Rate limit, so that repeated replay requests cannot flood the other subscribers.
MAX_REPLAY_SIGNS = 200  # Per visit.
# Subscribers send only topics, contexts, their keys and feedback. This fits the longest label as JSON.
MAX_REQUEST_BYTES = 1 << 14

PublishCallback = Callable[[str, dict[str, Any]], None]


def build_landmarks_message(frame: Frame) -> dict[str, Any]:
    return {"t": frame.t, "size": frame.size, **serialize_landmarks(frame.data)}


class Publisher:
    def __init__(self, context: zmq.Context, config: Config, clock: Clock = time.monotonic) -> None:
        self.run_id = uuid.uuid4().hex
        self.visit = 0
        self.in_visit = self.has_subscriber = self._is_replay_requested = False
        self.visit_signs: deque[dict[str, Any]] = deque(maxlen=MAX_REPLAY_SIGNS)
        """The current visit's `sign` messages, for subscribers that missed them."""
        self.last_status: dict[str, Any] | None = None
        self.publish_callbacks: list[PublishCallback] = []
        self._device_name = config.device_name
        self._metrics_address = config.web.metrics_address
        self._outcome_counts = OutcomeCounts()
        self._endpoint = endpoint = config.publish
        self._ipc_path = Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None
        self._sequence_numbers: Counter[str] = Counter()
        self._replay_timer = IntervalTimer(REPLAY_INTERVAL_S, clock)
        with ExitStack() as stack:
            # XPUB publishes like PUB, and also reports each subscription.
            self.socket = stack.enter_context(context.socket(zmq.XPUB))
            self.socket.linger = LINGER_MS
            self.socket.maxmsgsize = MAX_REQUEST_BYTES
            enable_keepalive(self.socket)
            self._subscription_filter = SubscriptionFilter(self.socket)
            stack.callback(self._subscription_filter.close)
            if config.keys:
                keys = read_daemon_keys(config.keys)
                authenticator = ThreadAuthenticator(context)
                authenticator.start()
                stack.callback(authenticator.stop)
                authenticator.configure_curve_callback(credentials_provider=keys)
                keys.configure_server(self.socket)
            self._bind_socket()
            if self._ipc_path:
                stack.callback(self._ipc_path.unlink, missing_ok=True)
            self._resources = stack.pop_all()

    def read_requests(self) -> list[bytes]:
        """Return the subscribers' queued frames. A session counts as a subscriber once it has a context."""
        requests = self._subscription_filter.read_frames()
        for request in requests:
            if request.startswith(SUBSCRIBE) and not request.startswith(PRIVATE_PREFIX.encode(), 1):
                self.has_subscriber = True
            self._is_replay_requested |= request == SUBSCRIBE + b"replay"
        return requests

    def replay_if_requested(self) -> None:
        if self._is_replay_requested and self._replay_timer.try_restart():
            self._is_replay_requested = False
            self.publish_message("replay", {"signs": list(self.visit_signs)})

    def start_visit(self) -> None:
        self.end_visit()
        self.visit += 1
        self.in_visit = True

    def end_visit(self) -> None:
        """Discard the visit's signs, and publish `visit_ended` so that clients do the same."""
        if self.in_visit:
            self.in_visit = False
            self.visit_signs.clear()
            self.publish_message("visit_ended", {})

    def restore_socket(self) -> None:
        """Bind again if the file of an ipc endpoint has been deleted."""
        if self._ipc_path and not os.path.exists(self._ipc_path):
            create_directory(self._ipc_path.parent, private=False)
            self._bind_socket()

    def build_message(self, seq: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Return a message for sessions. Each event passes through here once, whoever receives it."""
        self._outcome_counts.record_decision(fields)
        return self._add_common_fields(seq, fields)

    def publish_message(self, topic: str, fields: dict[str, Any]) -> None:
        self._outcome_counts.record_publication(fields)
        message = self._add_common_fields(self._sequence_numbers[topic], fields)
        self._sequence_numbers[topic] += 1
        if topic == "status":
            message["outcomes"] = self._outcome_counts.get_counts_by_scope()
            message["metrics_address"] = self._metrics_address
            self.last_status = message
        if topic == "sign" and self.in_visit:
            self.visit_signs.append(message)
        send_message(self.socket, topic, message)
        for callback in self.publish_callbacks:
            callback(topic, message)

    def close(self) -> None:
        self._resources.close()

    def _add_common_fields(self, seq: int, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            "v": VERSION,
            "device": self._device_name,
            "run": self.run_id,
            "seq": seq,
            "time": time.time(),
            "visit": self.visit,
            **fields,
        }

    def _bind_socket(self) -> None:
        path = self._ipc_path
        # ZeroMQ unlinks whatever is at an ipc path, even a listening socket or a regular file.
        if path and path.exists() and (not path.is_socket() or is_listening(path)):
            raise (Failure if path.is_socket() else BadInput)(
                f"Cannot publish on {self._endpoint}: it is already in use. Choose another with --publish."
            )
        try:
            self.socket.bind(self._endpoint)
        except zmq.ZMQError as error:
            raise get_bind_error_type(error.errno)(
                f"Cannot publish on {self._endpoint}: {os.strerror(error.errno or 0).lower()}. "
                "Choose another with --publish."
            ) from error
