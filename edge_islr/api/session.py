"""The client's side of a session: its context, and the ordered queue of events and visit changes."""

import secrets
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edge_islr.api.connection import Connection
from edge_islr.api.messages import Status, SubscriberEvent, parse_event
from edge_islr.core.config import Config
from edge_islr.daemon.sockets.context_requests import (
    DEFAULT_DESCRIPTION,
    ContextDescription,
    build_subscriptions,
    decode_refusal,
    encode_description,
    get_session_prefix,
)
from edge_islr.daemon.sockets.publisher import MAX_REPLAY_SIGNS
from edge_islr.daemon.sockets.subscription_filter import SUBSCRIBE, UNSUBSCRIBE
from edge_islr.utils.errors import Failure

MAX_QUEUE_LENGTH = 10_000  # Beyond this, the oldest item is dropped.
RESPONSE_TIMEOUT_S = 1.0


@dataclass(frozen=True)
class VisitChange:
    visit: int
    has_started: bool


@dataclass(frozen=True)
class StatusChange:
    status: Status | None


QueueItem = SubscriberEvent | VisitChange | StatusChange | Failure


class ClientSession:
    """It is thread-safe. `condition` guards its state, and is notified after each message."""

    def __init__(
        self, config: Config, description: ContextDescription, *, partial: bool, replay: bool
    ) -> None:
        self.condition = threading.Condition()
        self.queue: deque[QueueItem] = deque(maxlen=MAX_QUEUE_LENGTH)
        self.wake_callbacks: set[Callable[[], object]] = set()
        self.status: Status | None = None
        self.description = self._accepted_description = description
        self.is_closed = False
        self._token = secrets.token_hex(16)
        self._prefix = get_session_prefix(self._token)
        self._version = 0
        self._answered_version = -1
        self._subscriptions = build_subscriptions(self._token, 0, encode_description(description))
        self._event_topics = ("sign", "unknown", *["partial"] * partial)
        self._should_deliver_replay = replay
        self._received_signs: deque[object] = deque(maxlen=2 * MAX_REPLAY_SIGNS)
        self._session_run: str | None = None
        self._visit: tuple[str, int] | None = None
        self._is_daemon_absent = False
        # ZeroMQ sends subscriptions in byte order, so the context is set before a waiting daemon starts.
        topics = [self._prefix, "status", "visit_ended", "replay", *self._event_topics]
        self._connection = Connection(
            config,
            [*map(str.encode, topics), *self._subscriptions],
            self._handle_message,
            self._handle_silence,
        )
        self._connection.start_reading()

    def set_description(self, description: ContextDescription) -> None:
        with self.condition:
            self._send_description(description)
            self.wait_for_response()

    def wait_for_response(self) -> None:
        """Raise the daemon's refusal of the context. One that comes after the timeout stays in `queue`."""
        with self.condition:
            version = self._version
            if not self._is_daemon_absent:
                self._is_daemon_absent = not self.condition.wait_for(
                    lambda: self._answered_version >= version, RESPONSE_TIMEOUT_S
                )
            for item in self.queue:
                if isinstance(item, Failure):
                    self.queue.remove(item)
                    raise item

    def close(self) -> None:
        self._connection.close()
        with self.condition:
            self.is_closed = True
            self._notify_waiters()

    def _send_description(self, description: ContextDescription) -> None:
        subscriptions = build_subscriptions(self._token, self._version + 1, encode_description(description))
        self._connection.send_frames(
            [
                *(SUBSCRIBE + topic for topic in subscriptions),
                *(UNSUBSCRIBE + topic for topic in self._subscriptions),
            ]
        )
        self._version += 1
        self._subscriptions = subscriptions
        self.description = description

    def _notify_waiters(self) -> None:
        self.condition.notify_all()
        for callback in self.wake_callbacks:
            callback()

    def _handle_silence(self) -> None:
        with self.condition:
            self._is_daemon_absent = True
            self._set_visit(None)
            self._set_status(None)
            self._notify_waiters()

    def _handle_message(self, topic: str, message: dict[str, Any]) -> None:
        with self.condition:
            self._is_daemon_absent = False
            is_private = topic.startswith(self._prefix)
            if is_private:
                self._session_run = message["run"]
            # The public events serve a daemon on another machine whose release has no sessions.
            uses_public = message["run"] != self._session_run and self.description == DEFAULT_DESCRIPTION
            match topic.removeprefix(self._prefix):
                case "status":
                    status = Status.model_validate(message)
                    self._set_visit((status.run, status.visit) if status.in_visit else None)
                    self._set_status(status)
                case "visit_ended":
                    self._set_visit(None)
                case "context":
                    self._handle_response(message["version"], message["refusal"])
                case "replay" if is_private or uses_public:
                    for sign in message["signs"]:
                        self._add_event(parse_event("sign", sign), deliver=self._should_deliver_replay)
                    self._should_deliver_replay = True
                case "spelling" | "text" as name if is_private:
                    self._add_event(parse_event(name, message), deliver=True)
                case name if name in self._event_topics and (is_private or uses_public):
                    self._add_event(parse_event(name, message), deliver=True)
            self._notify_waiters()

    def _handle_response(self, version: int, refusal: dict[str, Any] | None) -> None:
        self._answered_version = version
        if version != self._version:
            return
        if not refusal:
            self._accepted_description = self.description
            return
        self.queue.append(decode_refusal(refusal))
        if self.description != self._accepted_description:
            self._send_description(self._accepted_description)  # A reconnection must not repeat the request.

    def _add_event(self, event: SubscriberEvent, *, deliver: bool) -> None:
        if event.topic == "sign":
            key = event.id or (event.run, event.seq)
            if key in self._received_signs:
                return
            self._received_signs.append(key)
        if deliver:
            self._set_visit((event.run, event.visit))
            self.queue.append(event)

    def _set_visit(self, visit: tuple[str, int] | None) -> None:
        if visit != self._visit:
            if self._visit:
                self.queue.append(VisitChange(self._visit[1], has_started=False))
            if visit:
                self.queue.append(VisitChange(visit[1], has_started=True))
            self._visit = visit

    def _set_status(self, status: Status | None) -> None:
        if _summarize_status(status) != _summarize_status(self.status):
            self.queue.append(StatusChange(status))
        self.status = status


def _summarize_status(status: Status | None) -> object:
    """Return the fields whose change is reported."""
    return status and (status.state, status.framing, status.problem, status.feedback, status.model)
