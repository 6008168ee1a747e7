"""The routes from which an app gets the model's display texts and avatar animations. They need no token.

An animation is drawn from the sign's smoothed avatar trajectory. No exemplar or stored event is served.
"""

from aiohttp import web

from edge_islr.daemon.daemon import Daemon
from edge_islr.web.animation import render_animation


class AppSignRoutes:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def build_routes(self) -> list[web.AbstractRouteDef]:
        return [web.get("/signs", self._serve_display_texts), web.get("/avatar", self.serve_animation)]

    async def _serve_display_texts(self, _: web.Request) -> web.Response:
        info = self._daemon.get_active_config().info
        return web.json_response({label: info.display.get(label, label) for label in info.all_labels})

    async def serve_animation(self, request: web.Request) -> web.Response:
        trajectory = self._daemon.get_active_config().info.motions.get(request.query.get("label", ""))
        if not trajectory:
            raise web.HTTPNotFound(text="The model has no avatar trajectory for that `label`.")
        return await render_animation(trajectory)
