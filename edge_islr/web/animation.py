"""Renders the avatar performing a sign, or one of its exemplars, as an animated WebP image."""

import asyncio
import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from aiohttp import web
from PIL import Image

from edge_islr.avatar.trajectories import REST_POSITIONS, REST_S, AvatarTrajectory
from edge_islr.core.skeleton import Array
from edge_islr.model.exemplars import Exemplar

FPS = 12
MAX_PLAYBACK_S = 10  # A longer exemplar is played faster.

# A page requests all of a sign's exemplars at once. One worker leaves the other cores to the daemon.
_render_executor = ThreadPoolExecutor(1)


async def render_animation(source: AvatarTrajectory | Exemplar) -> web.Response:
    render = _render_trajectory if isinstance(source, AvatarTrajectory) else _render_exemplar
    # The JSON is a hashable cache key.
    content = await asyncio.wrap_future(_render_executor.submit(render, source.model_dump_json()))
    return web.Response(body=content, content_type="image/webp")


def get_animation_duration_s(trajectory: AvatarTrajectory) -> float:
    """Return the duration of one loop of the animation."""
    return trajectory.total_seconds - REST_S


@lru_cache(maxsize=64)
def _render_trajectory(trajectory_json: str) -> bytes:
    trajectory = AvatarTrajectory.model_validate_json(trajectory_json)
    return _render_hands(map(trajectory.sample_hands, np.arange(REST_S, trajectory.total_seconds, 1 / FPS)))


@lru_cache(maxsize=64)
def _render_exemplar(exemplar_json: str) -> bytes:
    """The landmarks are not smoothed, so that tracking errors in the recording stay visible."""
    sequence = Exemplar.model_validate_json(exemplar_json).to_sequence()
    frame_count = round(min(sequence.duration_s, MAX_PLAYBACK_S) * FPS) + 2
    query_times = np.pad(np.linspace(0, sequence.duration_s, frame_count), (0, round(REST_S * FPS)), "edge")
    hands = (sequence.landmarks[:, :42] @ [1, 1j]).reshape(-1, 2, 21)
    resampled_hands = [
        _resample_hand(hands[:, side], sequence.timestamps, query_times, REST_POSITIONS[side])
        for side in (0, 1)
    ]
    return _render_hands(np.stack(resampled_hands, 1))


def _resample_hand(landmarks: Array, timestamps: Array, query_times: Array, rest_position: complex) -> Array:
    """Return (len(query_times), 21) complex landmarks, interpolated across gaps.

    A hand that was never detected stays at `rest_position`.
    """
    is_detected = ~np.isnan(landmarks).any(1)
    if not is_detected.any():
        return np.full((len(query_times), 21), rest_position)
    tracks = landmarks[is_detected].T
    return np.stack([np.interp(query_times, timestamps[is_detected], track) for track in tracks], 1)


def _render_hands(hand_frames: Iterable[Array]) -> bytes:
    from edge_islr.avatar.figure import draw_avatar  # Defers loading OpenCV until a console is opened.

    return encode_webp((Image.fromarray(draw_avatar(hands)).reduce(2) for hands in hand_frames), FPS)


def encode_webp(images: Iterable[Image.Image], fps: float) -> bytes:
    first_image, *other_images = images
    buffer = io.BytesIO()
    first_image.save(
        buffer, "webp", save_all=True, append_images=other_images, duration=int(1000 / fps), method=0
    )
    return buffer.getvalue()
