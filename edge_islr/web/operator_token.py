"""The token that keeps this machine's other users and programs from the operator's routes."""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler

from edge_islr.teaching.errors import RequestRefused
from edge_islr.utils.files import load_secret

COOKIE_NAME = "edge-islr-token"
# The kiosk view needs these. Every other path under OPERATOR_PREFIXES requires the token.
PUBLIC_PATHS = ("/console/events", "/console/settings", "/console/sign", "/console/picture")
OPERATOR_PREFIXES = ("/console/", "/review/")


def load_token() -> str:
    return load_secret("console-token").hex()


class TokenGuard:
    def __init__(self) -> None:
        self.token = load_token()

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_operator_path = request.path.startswith(OPERATOR_PREFIXES) and request.path not in PUBLIC_PATHS
        candidates = (
            request.query.get("token", ""),
            request.cookies.get(COOKIE_NAME, ""),
            request.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        if is_operator_path and not any(map(self._is_valid, candidates)):
            error = RequestRefused("unauthorized", "Open the link with the token that the daemon has logged.")
            return web.json_response({**error.to_dict(), **error.to_notice()}, status=401)
        response = await handler(request)
        if self._is_valid(candidates[0]) and not response.prepared:
            response.set_cookie(COOKIE_NAME, self.token, httponly=True, samesite="Strict")
        return response

    def _is_valid(self, candidate: str) -> bool:
        return hmac.compare_digest(candidate.encode(errors="replace"), self.token.encode())
