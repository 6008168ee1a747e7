"""Streams the daemon's messages as server-sent events."""

import asyncio
import json
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from edge_islr.daemon.sockets.context_requests import MAX_DESCRIPTION_BYTES, TOKEN_PATTERN
from edge_islr.daemon.sockets.control import send_request
from edge_islr.daemon.supervision.session_requests import WEB_SESSION_TOPIC
from edge_islr.utils.errors import Failure

MAX_LISTENERS = 32
MAX_QUEUE_LENGTH = 300  # A listener with a full queue is disconnected. Browsers reconnect and get a replay.
EVENT_TOPICS = ("sign", "unknown", "partial")
CLIENT_PATH = Path(__file__).with_name("static") / "edge-islr.js"

Message = dict[str, Any]
ReceiveQueueSizes = dict[tuple[int, int], int]


@dataclass(eq=False)
class Listener:
    transport: asyncio.Transport
    is_console: bool
    """Consoles also receive landmarks and lesson updates."""
    token: str | None = None
    """Names its session, whose events it gets instead of the public ones."""
    queue: asyncio.Queue[tuple[str, Message] | None] = field(default_factory=asyncio.Queue)
    """(topic, message) pairs. None ends the stream."""

    def enqueue_message(self, topic: str, message: Message) -> None:
        if self.queue.qsize() < MAX_QUEUE_LENGTH:
            self.queue.put_nowait((topic, message))
        else:
            self.transport.abort()  # Unlike enqueuing None, this also stops a handler blocked in a write.

    def count_unread_bytes(self, receive_queue_sizes: ReceiveQueueSizes) -> int:
        client_port, server_port = (
            self.transport.get_extra_info(key, ("", 0))[1] for key in ("peername", "sockname")
        )
        return receive_queue_sizes.get((client_port, server_port), 0) + self.transport.get_write_buffer_size()


class EventBroadcaster:
    def __init__(self, runtime_directory: Path) -> None:
        self.status: Message | None = None
        self.listeners: set[Listener] = set()
        self._runtime_directory = runtime_directory
        # One thread, so that a session is closed after it is opened, even if its handler was cancelled.
        self._session_executor = ThreadPoolExecutor(1)
        self._is_stopping = False

    def build_routes(self) -> list[web.AbstractRouteDef]:
        """Return the routes for apps. None of them needs a token."""
        return [
            web.get("/events", self.stream_events, allow_head=False),
            web.post("/events", self.stream_events),
            web.get("/edge-islr.js", _serve_client),
        ]

    def broadcast_message(self, topic: str, message: Message) -> None:
        for listener in self.listeners:
            if topic == WEB_SESSION_TOPIC:
                if listener.token == message["token"]:
                    listener.enqueue_message(message["topic"], message["message"])
            elif topic not in ("replay", "landmarks", "feedback", *(EVENT_TOPICS if listener.token else ())):
                listener.enqueue_message(topic, message)

    def send_to_consoles(self, topic: str, message: Message) -> None:
        for listener in self.listeners:
            if listener.is_console:
                listener.enqueue_message(topic, message)

    def end_streams(self) -> None:
        self._is_stopping = True
        for listener in self.listeners:
            listener.queue.put_nowait(None)

    async def stream_to_console(self, request: web.Request) -> web.StreamResponse:
        return await self.stream_events(request, is_console=True)

    async def stream_events(self, request: web.Request, *, is_console: bool = False) -> web.StreamResponse:
        """Send the latest status, the signs after the request's Last-Event-ID, and then live messages."""
        context = await _read_context(request)
        token = None if context is None else _get_session_token(request)
        replaced = {listener for listener in self.listeners if token and listener.token == token}
        if len(self.listeners - replaced) >= MAX_LISTENERS:
            self._evict_slowest_listener()
        if not request.transport or len(self.listeners - replaced) >= MAX_LISTENERS:
            return _build_retry_response(f"There are {MAX_LISTENERS} listeners already.")
        listener = Listener(request.transport, is_console, token)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        connection = secrets.token_hex(8)
        request_session = partial(send_request, self._runtime_directory, token=token, connection=connection)
        self.listeners.add(listener)
        try:
            if token:
                future = self._session_executor.submit(request_session, "open_session", context=context)
                reply = await asyncio.wrap_future(future)
                if refusal := reply["refusal"]:
                    if refusal["cause"] == "busy" and "session" not in request.query:
                        return _build_retry_response(refusal["message"])
                    return web.json_response(refusal, status=429 if refusal["cause"] == "busy" else 400)
                self._replace_listeners(replaced & self.listeners, listener)
            else:
                reply = await asyncio.to_thread(send_request, self._runtime_directory, "replay")
            await response.prepare(request)
            await response.write(b"retry: 500\n\n")
            await self._write_events(request, response, listener, reply)
        except (ConnectionError, Failure):
            pass  # The client has disconnected, or the daemon is stopping.
        finally:
            self.listeners.discard(listener)
            if token and not self._is_stopping:
                self._session_executor.submit(request_session, "close_session")
        return response

    def _replace_listeners(self, replaced: set[Listener], listener: Listener) -> None:
        """End a session's earlier streams, so that each message is in exactly one of them and the new one."""
        for previous in replaced:
            self.listeners.discard(previous)
            previous.queue.put_nowait(None)
            listener.queue = asyncio.Queue()

    async def _write_events(
        self, request: web.Request, response: web.StreamResponse, listener: Listener, reply: Message
    ) -> None:
        signs = reply["signs"]
        last_seq = reply.get("last_seq", signs[-1]["seq"] if signs else -1)
        run_id, seq = _parse_last_event_id(request) or (self.status["run"] if self.status else "0", last_seq)
        if listener.token and request.headers.get("Last-Event-ID") == f"{run_id}:{seq}":
            # The id is from the public stream, whose numbers are not the session's.
            public = await asyncio.to_thread(send_request, self._runtime_directory, "replay")
            received_ids = {sign["id"] for sign in public["signs"] if sign["seq"] <= seq}
            seq = max((sign["seq"] for sign in signs if sign["id"] in received_ids), default=-1)
        elif listener.token and seq > last_seq:  # The session was evicted, and counts from 0 again.
            seq = -1
        backlog = ([("status", self.status)] if self.status else []) + [("sign", sign) for sign in signs]
        while item := (backlog.pop(0) if backlog else await listener.queue.get()):
            topic, message = item
            if topic == "sign" and message["run"] == run_id and message["seq"] <= seq:
                continue
            if topic == "sign" or message.get("run", run_id) != run_id:
                run_id = message["run"]
                seq = message["seq"] if topic == "sign" else -1
            event_id = ":".join(filter(None, [run_id, str(seq), listener.token]))
            await response.write(f"id: {event_id}\nevent: {topic}\ndata: {json.dumps(message)}\n\n".encode())

    def _evict_slowest_listener(self) -> None:
        """Disconnect the listener with the most unread bytes, unless none has any."""
        queue_sizes = _read_receive_queue_sizes()
        slowest = max(self.listeners, key=lambda listener: listener.count_unread_bytes(queue_sizes))
        if slowest.count_unread_bytes(queue_sizes):
            slowest.transport.abort()
            self.listeners.discard(slowest)


async def _serve_client(_: web.Request) -> web.FileResponse:
    return web.FileResponse(CLIENT_PATH, headers={"Content-Type": "text/javascript; charset=utf-8"})


def _build_retry_response(reason: str) -> web.Response:
    """EventSource never retries after a status other than 200, but does after a stream ends."""
    return web.Response(text=f"retry: 2000\n: {reason}\n\n", content_type="text/event-stream")


async def _read_context(request: web.Request) -> bytes | None:
    """Return the JSON of the requested context, or None if the client asks for the public events."""
    if request.method == "POST":
        return await request.clone(client_max_size=MAX_DESCRIPTION_BYTES + 1).read()
    query = request.query
    fields: Message = {key: query.getall(key) for key in ("expect", "candidates") if key in query}
    fields |= {key: query[key] for key in ("spell", "length") if key in query}
    if re.fullmatch("[0-9]{1,9}", fields.get("length", "")):
        fields["length"] = int(fields["length"])
    if fields:
        return json.dumps(fields).encode()
    if "context" in request.query or "session" in request.query:
        return request.query.get("context", "{}").encode(errors="replace")
    return None


def _get_session_token(request: web.Request) -> str:
    """Return the token that the client chose, or that of its last event, or a new one."""
    if "session" in request.query:
        if not re.fullmatch(TOKEN_PATTERN, request.query["session"]):
            raise web.HTTPBadRequest(text="`session` must be 16 to 64 random ASCII letters or digits.")
        return request.query["session"]
    match = re.fullmatch(f".+:.+:({TOKEN_PATTERN})", request.headers.get("Last-Event-ID", ""))
    return match[1] if match else secrets.token_hex(16)


def _parse_last_event_id(request: web.Request) -> tuple[str, int] | None:
    """Return the run id and seq of the client's last sign. A client without Last-Event-ID gets no replay."""
    match = re.fullmatch(r"([0-9A-Za-z]+):(-?[0-9]{1,18})(:.*)?", request.headers.get("Last-Event-ID", ""))
    return (match[1], int(match[2])) if match else None


def _read_receive_queue_sizes() -> ReceiveQueueSizes:
    """Return the unread byte count of each TCP socket on this host, keyed by (local port, remote port).

    The kernel buffers minutes of events for a client that never reads, so the server's socket shows no
    backlog. Clients are on loopback, so /proc/net/tcp lists their sockets too; see proc(5).
    """
    queue_sizes = {}
    for table in filter(Path.exists, map(Path, ("/proc/net/tcp", "/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            local_port, remote_port, size = (int(row[column].partition(":")[2], 16) for column in (1, 2, 4))
            queue_sizes[local_port, remote_port] = size
    return queue_sizes
