"""The console's pages and its read-only endpoints."""

import io
import time
from functools import partial
from pathlib import Path

from aiohttp import web
from PIL import Image

from edge_islr.capture.frame import Frame
from edge_islr.core.config import AVATAR, AVATAR_LOOP
from edge_islr.daemon.daemon import Daemon
from edge_islr.daemon.sockets.publisher import build_landmarks_message
from edge_islr.web.alphabet import serve_character_image
from edge_islr.web.animation import get_animation_duration_s
from edge_islr.web.app_signs import AppSignRoutes
from edge_islr.web.events import EventBroadcaster

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_IMAGE_SIZE = (640, 640)
# When capture stops, the last frame stays in shared memory, and may show a visitor who has left.
MAX_IMAGE_AGE_S = 0.5


class Console:
    def __init__(self, daemon: Daemon, events: EventBroadcaster) -> None:
        config = daemon.get_active_config().config
        self._daemon = daemon
        self._events = events
        self._image_shape = (0, 0, 3)
        self._image_expires_at = 0.0
        self._is_synthetic = config.source in (AVATAR, AVATAR_LOOP)
        self._serves_image = self._is_synthetic or (config.web.picture and config.source_kind != "clip")
        self._teaching = None
        if config.web.teach:
            # This import loads FFmpeg, which only teaching needs.
            from edge_islr.web.teaching import TeachingRoutes

            self._teaching = TeachingRoutes(daemon, events)

    def build_routes(self) -> list[web.AbstractRouteDef]:
        stream_events = self._teaching.stream_events if self._teaching else self._events.stream_to_console
        routes = [
            web.get("/", partial(_serve_page, "index.html")),
            web.get("/review", partial(_serve_page, "review.html")),
            web.static("/static", STATIC_DIRECTORY),
            web.get("/alphabet/{character}", serve_character_image),
            web.get("/console/events", stream_events, allow_head=False),
            web.get("/console/settings", self._serve_settings),
            web.get("/console/sign", AppSignRoutes(self._daemon).serve_animation),
        ]
        if self._serves_image:
            routes.append(web.get("/console/picture", self._serve_camera_image))
        return routes + (self._teaching.get_routes() if self._teaching else [])

    def handle_landmarks(self, frame: Frame) -> None:
        self._image_shape = (frame.size[1], frame.size[0], 3)
        self._image_expires_at = time.monotonic() + MAX_IMAGE_AGE_S
        self._events.send_to_consoles("landmarks", build_landmarks_message(frame) | {"face": None})
        if self._teaching:
            self._teaching.handle_landmarks(frame)

    async def close(self) -> None:
        if self._teaching:
            await self._teaching.close()

    async def _serve_settings(self, _: web.Request) -> web.Response:
        active = self._daemon.get_active_config()
        trajectories = active.info.motions
        return web.json_response(
            {
                "run": self._daemon.publisher.run_id,
                "picture": self._serves_image,
                "synthetic": self._is_synthetic,
                "mirrored": active.config.camera.mirrored,
                "teach": bool(self._teaching),
                "review": bool(active.config.feedback.folder),
                "signs": [
                    {
                        "label": label,
                        "display": active.info.display.get(label),
                        "taught": label in active.info.taught,
                        "seconds": get_animation_duration_s(trajectories[label])
                        if label in trajectories
                        else None,
                    }
                    for label in active.info.all_labels
                ],
            }
        )

    async def _serve_camera_image(self, request: web.Request) -> web.Response:
        # The user's opt-in to the image applies to one run of the daemon, which the page passes as `run`.
        run_id = self._daemon.publisher.run_id
        if time.monotonic() >= self._image_expires_at or request.query.get("run", run_id) != run_id:
            raise web.HTTPNotFound(text="There is no live image for this `run`.")
        image = Image.fromarray(self._daemon.shared_frame.get_view(self._image_shape).copy())
        image.thumbnail(MAX_IMAGE_SIZE, Image.Resampling.BOX)
        buffer = io.BytesIO()
        image.save(buffer, "jpeg", quality=80)
        return web.Response(body=buffer.getvalue(), content_type="image/jpeg")


async def _serve_page(file_name: str, _: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC_DIRECTORY / file_name)
