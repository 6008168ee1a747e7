"""Blocks cross-origin requests from other sites that are open in a browser on this host."""

from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler

SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
CORS_HEADERS = {
    "Access-Control-Allow-Headers": "Last-Event-ID, Content-Type",
    "Access-Control-Allow-Private-Network": "true",
}
# These paths are open to the sites in `web.origins` and to non-browser clients.
APP_PATHS = ("/events", "/feedback", "/edge-islr.js", "/signs", "/avatar")
PAGE_PATHS = ("/", "/review")  # Any site may link to these.


class OriginGuard:
    def __init__(self, port: int, origins: Collection[str]) -> None:
        self._allowed_hosts = {f"{host}:{port}".removesuffix(":80") for host in ("127.0.0.1", "localhost")}
        self._allowed_origins = origins

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        # This blocks DNS rebinding, in which a site resolves its own host name to loopback.
        if request.host not in self._allowed_hosts:
            raise web.HTTPForbidden(text="The Host header must name 127.0.0.1 or localhost.")
        if self._is_allowed_origin(request):
            return web.Response(status=204) if request.method == "OPTIONS" else await handler(request)
        is_cross_site = (
            request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
            and request.path not in PAGE_PATHS
        )
        # Browsers send Origin with every POST, so a POST without it comes from a non-browser client.
        needs_origin = request.method not in ("GET", "HEAD") and request.path not in APP_PATHS
        if origin != f"http://{request.host}" and (origin or is_cross_site or needs_origin):
            raise web.HTTPForbidden(
                text="That site is not allowed. `web.origins` lists those that may use the apps' routes."
            )
        return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(SECURITY_HEADERS)
        if self._is_allowed_origin(request):
            response.headers.update(CORS_HEADERS | {"Access-Control-Allow-Origin": request.headers["Origin"]})

    def _is_allowed_origin(self, request: web.Request) -> bool:
        return request.path in APP_PATHS and request.headers.get("Origin") in self._allowed_origins
