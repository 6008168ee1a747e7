"""Applies the public socket's subscriptions, so that private topics reach only the client that named them."""

import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from string import ascii_lowercase

import zmq

from edge_islr.daemon.sockets.context_requests import PRIVATE_PREFIX, SUBSCRIPTION_PATTERN

SUBSCRIBE = b"\x01"
UNSUBSCRIBE = b"\x00"


class SubscriptionFilter:
    """Puts an XPUB socket in manual mode, where a subscription has no effect until it is applied.

    In that mode libzmq queues frames and their senders separately, and each `recv` pops one of each. A frame
    that is no subscription, such as a feedback request, has no entry among the senders. It pops the sender of
    the next subscription, which would then be applied to another client. That next subscription is therefore
    received with manual mode off, which pops no sender. A sentinel ends each batch, so there always is one.
    """

    def __init__(self, socket: zmq.Socket) -> None:
        self._socket = socket
        self._session_senders: dict[bytes, set[tuple[int, int | None]]] = {}
        """For each session's prefix, the (file descriptor, inode) of the connections that subscribed."""
        socket.set(zmq.XPUB_MANUAL, 1)
        name = secrets.token_hex(16)
        self._sentinel = SUBSCRIBE + name.encode()
        socket.bind(f"inproc://{name}")
        self._sentinel_socket = socket.context.socket(zmq.XSUB)
        self._sentinel_socket.linger = 0
        self._sentinel_socket.connect(f"inproc://{name}")

    def read_frames(self) -> list[bytes]:
        """Return the queued frames of all clients, with their subscriptions applied."""
        self._sentinel_socket.send(self._sentinel)
        frames = []
        is_sender_popped = False
        while (received := self._receive_frame(is_sender_popped)).bytes != self._sentinel:
            frame = received.bytes
            is_sender_popped = not frame.startswith((SUBSCRIBE, UNSUBSCRIBE))
            if not is_sender_popped:
                option = zmq.SUBSCRIBE if frame.startswith(SUBSCRIBE) else zmq.UNSUBSCRIBE
                for prefix in _iter_allowed_prefixes(frame[1:]):
                    self._socket.set(option, prefix)
            if is_sender_popped or not self._is_repeated_subscription(received):
                frames.append(frame)
        return frames

    def close(self) -> None:
        self._sentinel_socket.close()

    def _is_repeated_subscription(self, frame: zmq.Frame) -> bool:
        """Whether the sender's connection has already opened this session.

        libzmq reports every subscription, but only one cancellation when the connection ends.
        """
        topic = frame.bytes[1:]
        if not _is_session_prefix(topic):
            return False
        senders = self._session_senders.pop(topic, set())
        sender = None
        with suppress(zmq.ZMQError):  # The cancellation at a connection's end has no descriptor.
            descriptor = frame.get(zmq.SRCFD)
            sender = descriptor, _get_inode(descriptor)
        is_repeated = False
        if frame.bytes.startswith(UNSUBSCRIBE):
            senders = {
                other
                for other in senders
                if other != sender and other[1] and _get_inode(other[0]) == other[1]
            }
        elif sender:
            is_repeated = sender in senders
            senders.add(sender)
        if senders:
            self._session_senders[topic] = senders
        return is_repeated

    def _receive_frame(self, is_sender_popped: bool) -> zmq.Frame:
        # This queues what has arrived, the sentinel included, while manual mode is on.
        self._socket.get(zmq.EVENTS)
        self._socket.set(zmq.XPUB_MANUAL, not is_sender_popped)
        try:
            return self._socket.recv(copy=False)
        finally:
            self._socket.set(zmq.XPUB_MANUAL, 1)


def _iter_allowed_prefixes(topic: bytes) -> Iterator[bytes]:
    if not topic:
        yield from map(str.encode, ascii_lowercase)  # Every public topic starts with one of these.
    elif not topic.startswith(PRIVATE_PREFIX.encode()) or _is_session_prefix(topic):
        yield topic


def _is_session_prefix(topic: bytes) -> bool:
    match = SUBSCRIPTION_PATTERN.fullmatch(topic)
    return bool(match and not match["version"])


def _get_inode(descriptor: int) -> int | None:
    """Return None if `descriptor` is closed. A later connection may reuse it, but has another inode."""
    try:
        return os.fstat(descriptor).st_ino
    except OSError:
        return None
