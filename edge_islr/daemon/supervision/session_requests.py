"""Connects sessions to their two transports: ZeroMQ subscriptions, and the web server's control requests."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from edge_islr.daemon.sockets.context_requests import (
    SUBSCRIPTION_PATTERN,
    DescriptionAssembler,
    encode_refusal,
    get_session_prefix,
    parse_description,
)
from edge_islr.daemon.sockets.control import Reply
from edge_islr.daemon.sockets.publisher import PublishCallback, Publisher
from edge_islr.daemon.sockets.subscription_filter import SUBSCRIBE, UNSUBSCRIBE
from edge_islr.daemon.sockets.wire import send_message
from edge_islr.daemon.supervision.sessions import Message, SessionRegistry
from edge_islr.utils.errors import Failure

WEB_SESSION_TOPIC = "session"
"""The topic under which a web session's messages are forwarded to the web server."""


@dataclass
class _Subscription:
    count: int = 0
    """It exceeds 1 while a client has reconnected and its old connection has not timed out."""
    assembler: DescriptionAssembler = field(default_factory=DescriptionAssembler)
    needs_replay: bool = True
    sequence_numbers: Counter[str] = field(default_factory=Counter)


class SubscriptionRequests:
    def __init__(self, publisher: Publisher, sessions: SessionRegistry) -> None:
        self._publisher = publisher
        self._sessions = sessions
        self._subscriptions: dict[str, _Subscription] = {}

    def handle_request(self, frame: bytes) -> None:
        match = SUBSCRIPTION_PATTERN.fullmatch(frame[1:])
        if not match:
            return
        token = match["token"].decode()
        if frame.startswith(SUBSCRIBE) and not match["version"]:
            previous = self._subscriptions.get(token, _Subscription())
            self._subscriptions[token] = _Subscription(previous.count + 1)
            if self._publisher.last_status:
                self._send_message(token, "status", self._publisher.last_status)
        elif token not in self._subscriptions:
            return
        elif frame.startswith(SUBSCRIBE):
            self._add_part(token, match)
        elif frame.startswith(UNSUBSCRIBE) and not match["version"]:
            self._subscriptions[token].count -= 1
            if not self._subscriptions[token].count:
                del self._subscriptions[token]
                self._sessions.disconnect_session(token, self)

    def _add_part(self, token: str, match: re.Match[bytes]) -> None:
        subscription = self._subscriptions[token]
        version = int(match["version"])
        content = subscription.assembler.add_part(
            version, int(match["index"] or 0), int(match["count"] or 1), match["part"]
        )
        if content is None:
            return
        try:
            session = self._sessions.set_context(
                token, self, parse_description(content), partial(self._send_message, token)
            )
        except Failure as error:
            self._send_response(token, "context", version=version, refusal=encode_refusal(error))
            return
        self._publisher.has_subscriber = True
        self._send_response(token, "context", version=version, refusal=None)
        if subscription.needs_replay:
            subscription.needs_replay = False
            self._send_response(token, "replay", signs=list(session.visit_signs))

    def _send_response(self, token: str, topic: str, **fields: Any) -> None:
        sequence_numbers = self._subscriptions[token].sequence_numbers
        self._send_message(token, topic, self._publisher.build_message(sequence_numbers[topic], fields))
        sequence_numbers[topic] += 1

    def _send_message(self, token: str, topic: str, message: Message) -> None:
        send_message(self._publisher.socket, get_session_prefix(token) + topic, message)


class WebSessionRequests:
    """A web session's token is prefixed in the registry, so that it cannot name a ZeroMQ client's session."""

    def __init__(self, sessions: SessionRegistry) -> None:
        self.forward_message: PublishCallback = lambda topic, message: None
        self._sessions = sessions

    def open_session(self, reply: Reply, request: Message) -> None:
        token = request["token"]

        def forward_event(topic: str, message: Message) -> None:
            self.forward_message(WEB_SESSION_TOPIC, {"token": token, "topic": topic, "message": message})

        try:
            session = self._sessions.set_context(
                f"web-{token}", request["connection"], parse_description(request["context"]), forward_event
            )
        except Failure as error:
            reply({"refusal": encode_refusal(error)})
        else:
            last_seq = session.sequence_numbers["sign"] - 1
            reply({"refusal": None, "signs": list(session.visit_signs), "last_seq": last_seq})

    def close_session(self, reply: Reply, request: Message) -> None:
        self._sessions.disconnect_session(f"web-{request['token']}", request["connection"])
        reply({})
