"""Feedback over the public socket, so that any client that can receive an event can also label it.

An XSUB socket may send a publisher any frame that does not start like a subscription. A request is one such
frame: PREFIX, a tag chosen by the sender, and the same JSON as the HTTP request body. The response is a
`feedback` message with that tag.
"""

import json
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import zmq

from edge_islr.daemon.sockets.wire import poll_until, receive_message
from edge_islr.daemon.timer import Clock, IntervalTimer
from edge_islr.feedback.errors import FeedbackRefused
from edge_islr.utils.errors import Failure

TOPIC = "feedback"
PREFIX = b"feedback "
TAG_LENGTH = 16
RESPONSE_TIMEOUT_S = (
    60.0  # A request may wait for teaching, and withdrawing a taught event reloads the model.
)
# At most this many responses are published per interval, so that no sender can flood the other subscribers.
MAX_PENDING_REQUESTS = 32
RESPONSE_INTERVAL_S = 0.1


class FeedbackRequests:
    """The server side."""

    def __init__(
        self,
        submit_request: Callable[[bytes], Future[None]],
        publish_message: Callable[[str, dict[str, Any]], None],
        clock: Clock = time.monotonic,
    ) -> None:
        self._submit_request = submit_request
        self._publish_message = publish_message
        self._pending_tags: dict[Future[None], str] = {}
        self._response_timer = IntervalTimer(RESPONSE_INTERVAL_S, clock)

    def handle_request(self, frame: bytes) -> None:
        if frame.startswith(PREFIX) and len(self._pending_tags) < MAX_PENDING_REQUESTS:
            request = frame.removeprefix(PREFIX)
            future = self._submit_request(request[TAG_LENGTH:])
            self._pending_tags[future] = request[:TAG_LENGTH].decode("latin-1")

    def publish_responses(self) -> None:
        completed = [future for future in self._pending_tags if future.done()]
        if completed and self._response_timer.try_restart():
            for future in completed:
                error_fields = None
                try:
                    future.result()
                except FeedbackRefused as error:
                    error_fields = error.to_dict()
                self._publish_message(TOPIC, {"tag": self._pending_tags.pop(future), "refusal": error_fields})


def send_feedback(socket: zmq.Socket, request: dict[str, Any]) -> None:
    """Send `request` on an XSUB socket, and wait until the daemon has processed it."""
    tag = secrets.token_hex(TAG_LENGTH // 2)
    deadline = time.monotonic() + RESPONSE_TIMEOUT_S
    socket.send(b"\x01" + TOPIC.encode())
    socket.send(PREFIX + (tag + json.dumps(request)).encode())
    while poll_until(socket, deadline):
        _, response = receive_message(socket)
        if response["tag"] == tag:
            if response["refusal"]:
                raise FeedbackRefused(**response["refusal"])
            return
    raise Failure(
        f"The feedback request timed out after {RESPONSE_TIMEOUT_S:g} s. Check that the daemon is running."
    )
