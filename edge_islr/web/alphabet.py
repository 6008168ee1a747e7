"""Serves close-ups of the avatar's hand for each character of the LIBRAS alphabet."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from aiohttp import web
from PIL import Image

from edge_islr.web.animation import FPS

IMAGE_SIDE_PIXELS = 160
MARGIN_PIXELS = 14
PAUSE_MS = 500  # An animation holds its first and last frames for this long.

# A page requests the whole alphabet at once. One worker leaves the other cores to the daemon.
_render_executor = ThreadPoolExecutor(1)


async def serve_character_image(request: web.Request) -> web.Response:
    """Respond with a WebP image, which is animated for a moving letter."""
    content = await asyncio.wrap_future(
        _render_executor.submit(_render_character, request.match_info["character"])
    )
    return web.Response(body=content, content_type="image/webp")


@cache
def _render_character(character: str) -> bytes:
    # These imports load OpenCV, so they wait until the panel is opened.
    from edge_islr.avatar.figure import NECK_PIXEL, PIXELS_PER_SHOULDER_WIDTH, draw_avatar
    from edge_islr.avatar.spelling import build_spelling_trajectory, load_character_poses

    keyframes = load_character_poses().get(character)
    if keyframes is None:
        raise web.HTTPNotFound(text="`character` must be one of A to Z, Ç and the digits.")
    trajectory = build_spelling_trajectory(character)
    ((_, start, end),) = trajectory.character_spans
    times = np.linspace(start, end, round((end - start) * FPS) + 1 if len(keyframes) > 1 else 1)
    hands = np.array([trajectory.sample_hands(time_s) for time_s in times])
    pixels = NECK_PIXEL + PIXELS_PER_SHOULDER_WIDTH * hands[:, 1].ravel()
    points = np.stack([pixels.real, pixels.imag], 1)
    center = (points.min(0) + points.max(0)) / 2
    radius = np.ptp(points, axis=0).max() / 2 + MARGIN_PIXELS
    box = (*(center - radius), *(center + radius))
    first_image, *other_images = (
        Image.fromarray(draw_avatar(pair)).crop(box).resize((IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS))
        for pair in hands
    )
    durations_ms = [PAUSE_MS, *[1000 // FPS] * (len(hands) - 2), PAUSE_MS]
    buffer = io.BytesIO()
    first_image.save(
        buffer, "webp", save_all=True, append_images=other_images, duration=durations_ms, method=0
    )
    return buffer.getvalue()
