"""The web server, which runs its event loop on a thread of the supervisor process."""

import asyncio
import logging
import os
import socket
import threading
from functools import partial
from typing import Any

from aiohttp import web

from edge_islr.capture.frame import Frame
from edge_islr.core.config import DEFAULT_WEB_PORT
from edge_islr.daemon.daemon import Daemon
from edge_islr.utils.errors import get_bind_error_type
from edge_islr.web.app_signs import AppSignRoutes
from edge_islr.web.console import Console
from edge_islr.web.events import EventBroadcaster
from edge_islr.web.feedback import ReviewRoutes, handle_feedback
from edge_islr.web.metrics import Metrics
from edge_islr.web.operator_token import TokenGuard
from edge_islr.web.origin_guard import OriginGuard

MAX_REQUEST_BYTES = 4096

log = logging.getLogger(__name__)


class Server:
    """The public methods are called from the supervisor's thread."""

    def __init__(self, daemon: Daemon) -> None:
        config = daemon.get_active_config().config.web
        port = DEFAULT_WEB_PORT if config.port is None else config.port
        try:
            server_socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise get_bind_error_type(error.errno)(
                f"Cannot serve on port {port}: {os.strerror(error.errno or 0).lower()}. "
                "Choose another as `web.port`."
            ) from error
        port = server_socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/"
        self._events = EventBroadcaster(daemon.runtime_directory)
        self._metrics = Metrics()
        self._console = Console(daemon, self._events) if config.console else None
        guard = OriginGuard(port, config.origins)
        self._token_guard = TokenGuard() if config.console else None
        middlewares = [guard.check_request, *([self._token_guard.check_request] if self._token_guard else [])]
        app = web.Application(middlewares=middlewares, client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(guard.add_headers)
        app.add_routes(
            [
                web.get("/health", self._metrics.serve_health),
                web.get("/metrics", self._metrics.serve_metrics),
                web.post("/feedback", partial(handle_feedback, daemon)),
            ]
        )
        if config.console or config.origins:
            app.add_routes(self._events.build_routes())
            app.add_routes(AppSignRoutes(daemon).build_routes())
        if self._console:
            app.add_routes([*self._console.build_routes(), *ReviewRoutes(daemon).build_routes()])
        # Keeps clients' malformed requests out of the daemon's log.
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, handler_cancellation=True)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, server_socket).start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def log_url(self) -> None:
        if self._token_guard:
            log.info("The console is at %s?token=%s", self.url, self._token_guard.token)
        else:
            log.info("Serving %s", self.url)

    @property
    def needs_landmarks(self) -> bool:
        # The set is copied, because the event loop's thread modifies it.
        return any(listener.is_console for listener in list(self._events.listeners))

    def forward_message(self, topic: str, message: dict[str, Any]) -> None:
        self._metrics.record_message(topic, message)
        if topic == "status":
            self._events.status = message
        if self._events.listeners:
            self._loop.call_soon_threadsafe(self._events.broadcast_message, topic, message)

    def forward_landmarks(self, frame: Frame) -> None:
        if self._console:
            self._loop.call_soon_threadsafe(self._console.handle_landmarks, frame)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self) -> None:
        self._events.end_streams()
        if self._console:
            await self._console.close()
        await self._runner.cleanup()
