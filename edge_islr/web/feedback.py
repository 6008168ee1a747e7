"""The feedback endpoints: /feedback for apps, and /review/* for the review page."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from edge_islr.core.config import Config
from edge_islr.daemon.daemon import Daemon
from edge_islr.teaching.errors import RequestRefused, to_refusal
from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.web.animation import render_animation

MAX_CHANGE_BYTES = 1 << 23  # Enough for the id of every event in the largest feedback directory.
HTTP_STATUS_BY_CAUSE = {
    "invalid": 400,
    "off": 403,
    "forgotten": 410,
    "not_taught": 422,
    "busy": 429,
    "only_sign": 409,
    "full": 507,
}


class _EventsRequest(BaseModel):
    action: Literal["try", "teach", "delete", "erase_visits"]
    events: list[str]


class _RelabelRequest(BaseModel):
    action: Literal["relabel"]
    events: list[str]
    label: str | None


class _RollbackRequest(BaseModel):
    action: Literal["roll_back"]
    round: str
    """The id of the feedback batch."""


_Change = _EventsRequest | _RelabelRequest | _RollbackRequest
_CHANGE_ADAPTER: TypeAdapter[_Change] = TypeAdapter(Annotated[_Change, Field(discriminator="action")])


async def handle_feedback(daemon: Daemon, request: web.Request) -> web.Response:
    try:
        # Shielded, so that the request completes even if its page closes immediately.
        await asyncio.shield(
            asyncio.wrap_future(daemon.supervisor.feedback.submit_request(await request.read()))
        )
    except RequestRefused as error:
        return _to_error_response(error)
    return web.Response(status=204)


class ReviewRoutes:
    """The modules that read data sets load FFmpeg, so the handlers import them lazily."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._jobs = daemon.supervisor.feedback.jobs

    def build_routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/review/overview", partial(self._call_handler, self._serve_overview)),
            web.get("/review/events/{id:[0-9a-f]{32}}", partial(self._call_handler, self._serve_animation)),
            web.post("/review/change", partial(self._call_handler, self._start_change)),
        ]

    async def _call_handler(
        self, handler: Callable[[Any], Awaitable[web.Response]], argument: object
    ) -> web.Response:
        """Call `handler(argument)` if feedback is enabled, and convert errors to JSON responses."""
        try:
            self._daemon.supervisor.feedback.require_enabled()
            return await handler(argument)
        except (Failure, OSError) as error:
            return _to_error_response(to_refusal(error))

    async def _serve_overview(self, request: web.Request) -> web.Response:
        """Respond with null if the overview still has the `version` that the page has."""
        # Read first, so that an overview that is reported as not busy includes the finished change.
        is_busy = self._jobs.is_busy
        active = self._daemon.get_active_config()

        def build_response() -> web.Response:
            from edge_islr.feedback.manifests import get_version
            from edge_islr.feedback.review import build_overview

            feedback = active.config.feedback
            assert feedback.folder
            version = str(hash((active.sha256, feedback, get_version(feedback.folder), is_busy)))
            if request.query.get("version") == version:
                return web.json_response(None)
            overview = build_overview(active.config, active.info)
            return web.json_response(overview | {"busy": is_busy, "version": version})

        return await asyncio.to_thread(build_response)

    async def _serve_animation(self, request: web.Request) -> web.Response:
        from edge_islr.feedback.history import find_taught_events
        from edge_islr.feedback.store import FeedbackStore

        active = self._daemon.get_active_config()
        store = FeedbackStore(active.config.feedback)
        event_id = request.match_info["id"]
        if store.get_clip_path(event_id).exists():
            return await render_animation(await asyncio.to_thread(store.load_exemplar, event_id))
        taught = await asyncio.to_thread(find_taught_events, store.directory, active.info)
        if event_id not in taught:
            raise web.HTTPNotFound(text="There is no event with that id.")
        return await render_animation(taught[event_id][1])

    async def _start_change(self, request: web.Request) -> web.Response:
        try:
            change = _CHANGE_ADAPTER.validate_json(
                await request.clone(client_max_size=MAX_CHANGE_BYTES).read()
            )
        except ValidationError as error:
            raise RequestRefused("invalid", f"Invalid change request ({summarize_error(error)}).") from error
        future = self._jobs.submit_change(partial(_apply_change, change=change))
        return web.json_response(await asyncio.shield(asyncio.wrap_future(future)))  # It outlives its page.


def _to_error_response(error: RequestRefused) -> web.Response:
    return web.json_response(error.to_dict(), status=HTTP_STATUS_BY_CAUSE.get(error.cause, 500))


def _apply_change(config: Config, change: _Change, reload: Callable[[], object]) -> dict[str, Any]:
    from edge_islr.feedback.review import Review

    review = Review(config, reload)
    if isinstance(change, _RollbackRequest):
        review.roll_back_batch(change.round)
    elif isinstance(change, _RelabelRequest):
        review.update_labels(change.events, change.label)
    elif change.action == "delete":
        return review.delete_events(change.events)
    elif change.action == "erase_visits":
        return review.erase_visits(change.events)
    else:
        return review.teach_events(change.events, dry_run=change.action == "try")
    return {}
