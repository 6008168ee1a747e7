"""The listener for `web.metrics_address`. It shares no routes with the loopback server."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from edge_islr.utils.errors import get_bind_error_type

# These bound the threads and file descriptors that remote clients can take from the supervisor.
MAX_CONNECTIONS = 16
IDLE_TIMEOUT_S = 5.0


class Page(NamedTuple):
    status: int
    content_type: str
    body: bytes


class MetricsListener(ThreadingTCPServer):
    """Serves `pages` by their paths on a daemon thread. HTTPServer is avoided, since it makes a DNS query."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: str, pages: Mapping[str, Callable[[], Page]]) -> None:
        host, _, port = address.rpartition(":")
        try:
            super().__init__((host, int(port)), _RequestHandler)
        except OSError as error:
            raise get_bind_error_type(error.errno)(
                f"Cannot serve metrics on {address}: {os.strerror(error.errno or 0).lower()}. "
                "Choose another as `web.metrics_address`."
            ) from error
        self.pages = pages
        self._connection_slots = threading.Semaphore(MAX_CONNECTIONS)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """A connection beyond the limit is closed at once."""
        return self._connection_slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):
                super().finish_request(request, client_address)
        finally:
            self._connection_slots.release()


class _RequestHandler(BaseHTTPRequestHandler):
    server: MetricsListener
    timeout = IDLE_TIMEOUT_S

    def do_GET(self) -> None:
        render_page = self.server.pages.get(self.path.partition("?")[0])
        if render_page is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        page = render_page()
        self.send_response(page.status)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(page.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *arguments: Any) -> None:
        """Keep clients' requests out of the daemon's log."""
