"""HTTP handlers with which the console searches the lexicon, plays an entry and teaches it."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from aiohttp import web
from PIL import Image
from pydantic import BaseModel, Field

from edge_islr.core.config import Config
from edge_islr.core.labels import MAX_NAME_LENGTH
from edge_islr.daemon.daemon import Daemon
from edge_islr.lexicon.projection import draw_entry_frames, project_stroke
from edge_islr.teaching.errors import validate_form_text
from edge_islr.teaching.senses import open_lexicon, search_senses, teach_sense
from edge_islr.teaching.transaction import apply_change
from edge_islr.web.animation import encode_webp

FPS = 16
MAX_FRAME_COUNT = 160  # A longer entry has a lower frame rate, which bounds the encoder's memory.
SLOW_MOTION_FACTOR = 2.5

_Result = TypeVar("_Result")


class _RenderRequest(BaseModel):
    gloss: str = Field(max_length=MAX_NAME_LENGTH)
    slow: bool = False


class _TeachRequest(BaseModel):
    gloss: str = Field(max_length=MAX_NAME_LENGTH)
    label: str
    join: bool = False


class LexiconHandlers:
    """The lexicon is read in one subprocess at a time, since parsing it would delay the daemon's events."""

    def __init__(self, daemon: Daemon, run_change: Callable[..., Awaitable[dict[str, Any]]]) -> None:
        self._daemon = daemon
        self._run_change = run_change
        self._executor = ThreadPoolExecutor(1)

    async def search_senses(self, request: web.Request) -> web.Response:
        text = validate_form_text(request.query.get("word", ""), "word")
        return web.json_response(await self._run_in_subprocess(partial(search_senses, text=text)))

    async def render_sense(self, request: web.Request) -> web.Response:
        query = _RenderRequest.model_validate(dict(request.query))
        content = await self._run_in_subprocess(partial(_render_sense, query=query))
        return web.Response(body=content, content_type="image/webp")

    async def teach_sense(self, request: web.Request) -> web.Response:
        body = _TeachRequest.model_validate_json(await request.read())
        change = partial(teach_sense, gloss=body.gloss, label=body.label, join=body.join)
        summary = await self._run_change(partial(apply_change, change=change))
        synonym = self._daemon.get_active_config().info.synonyms.get(summary["labels"][0])
        return web.json_response(summary | {"synonym": synonym})

    async def _run_in_subprocess(self, work: Callable[[Config], _Result]) -> _Result:
        """A request that is abandoned while it is queued does not run."""
        jobs = self._daemon.supervisor.feedback.jobs
        return await asyncio.wrap_future(self._executor.submit(jobs.run_in_subprocess, work))


def _render_sense(config: Config, query: _RenderRequest) -> bytes:
    with open_lexicon(config, query.gloss) as lexicon:
        entry = lexicon.manifest.get_entry(query.gloss)
        animation = lexicon.load_animation(entry)
        project_stroke(entry, animation)  # Rejects an entry that could not be taught.
    fps = min(FPS, MAX_FRAME_COUNT / entry.duration_s)
    frames = draw_entry_frames(entry, animation, fps)
    return encode_webp(map(Image.fromarray, frames), fps / SLOW_MOTION_FACTOR if query.slow else fps)
