"""HTTP handlers for the console's lessons, its lists of signs and recordings, and vocabulary changes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from edge_islr.capture.frame import Frame
from edge_islr.daemon.daemon import Daemon
from edge_islr.feedback.erasure import erase_recordings
from edge_islr.lexicon.examples import find_animation_signer
from edge_islr.model.builder import get_taught_exemplars
from edge_islr.model.exemplars import get_exemplar_id
from edge_islr.teaching.enrollment import EnrollmentSession
from edge_islr.teaching.errors import RequestRefused, to_refusal, validate_form_text
from edge_islr.teaching.inventory import Inventory, InventoryEntry
from edge_islr.teaching.transaction import (
    Change,
    ModelTransaction,
    apply_change,
    get_revision_store,
    recover_transaction,
)
from edge_islr.teaching.validation import MAX_VIDEO_S
from edge_islr.utils.errors import summarize_error
from edge_islr.web.animation import render_animation
from edge_islr.web.events import EventBroadcaster
from edge_islr.web.lesson import Lesson
from edge_islr.web.lexicon import LexiconHandlers
from edge_islr.web.uploads import MAX_FILES, MAX_MEGABYTES, receive_videos

_Result = TypeVar("_Result")
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _LessonRequest(BaseModel):
    label: str
    signer: str
    page: str = ""


class _ErasureRequest(BaseModel):
    signer: str


class _AnswerRequest(BaseModel):
    step: int
    choice: str


class _ChangeRequest(BaseModel):
    action: Literal["rename", "display", "remove", "delete_take", "teach", "undo"]
    label: str = ""
    value: str = ""
    """The new name, the display text or the recording's id, depending on `action`."""
    join: bool = False

    def to_change(self) -> Change:
        changes: dict[str, Change] = {
            "rename": partial(
                ModelTransaction.rename_sign, label=self.label, name=self.value, join=self.join
            ),
            "display": partial(ModelTransaction.set_display, label=self.label, text=self.value),
            "remove": partial(ModelTransaction.remove_sign, label=self.label),
            "delete_take": partial(ModelTransaction.delete_recording, label=self.label, entry_id=self.value),
            "teach": ModelTransaction.teach_dataset,
            "undo": ModelTransaction.undo_change,
        }
        return changes[self.action]


class TeachingRoutes:
    """Runs at most one lesson at a time, and refuses the console's other changes during it."""

    def __init__(self, daemon: Daemon, events: EventBroadcaster) -> None:
        self._daemon = daemon
        self._events = events
        self._lesson: Lesson | None = None
        self._task: asyncio.Task[Any] | None = None
        self._connection_counts = Counter[str]()
        """The number of open event streams, by page id."""
        recover_transaction(daemon.get_active_config().config)

    def get_routes(self) -> list[web.AbstractRouteDef]:
        lexicon = LexiconHandlers(self._daemon, self._run_change)
        handlers: list[tuple[str, str, _Handler]] = [
            ("GET", "lesson", self._get_lesson_state),
            ("POST", "lesson", self._start_camera_lesson),
            ("DELETE", "lesson", self._cancel_lesson),
            ("POST", "answer", self._submit_answer),
            ("POST", "videos", self._start_video_lesson),
            ("GET", "signs", self._list_signs),
            ("GET", "takes", self._list_recordings),
            ("GET", "take", self._render_recording),
            ("POST", "change", self._apply_change),
            ("POST", "erase", self._erase_signer),
            ("GET", "senses", lexicon.search_senses),
            ("GET", "sense", lexicon.render_sense),
            ("POST", "sense", lexicon.teach_sense),
        ]
        return [
            web.route(method, f"/console/{path}", partial(_handle_errors, handler))
            for method, path, handler in handlers
        ]

    async def stream_events(self, request: web.Request) -> web.StreamResponse:
        """Stream the console's events, and notify the lesson when a page's last stream closes."""
        page_id = request.query.get("page", "")
        self._connection_counts[page_id] += 1
        try:
            return await self._events.stream_to_console(request)
        finally:
            self._connection_counts -= Counter([page_id])
            if self._lesson and not self._connection_counts[page_id]:
                self._lesson.handle_page_closed(page_id)

    def handle_landmarks(self, frame: Frame) -> None:
        if self._lesson:
            self._lesson.handle_landmarks(frame)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _get_lesson_state(self, _: web.Request) -> web.Response:
        return web.json_response(self._lesson.state if self._lesson else None)

    async def _start_camera_lesson(self, request: web.Request) -> web.Response:
        body = _LessonRequest.model_validate_json(await request.read())
        inventory = await self._load_inventory()
        if not self._connection_counts[body.page]:
            raise RequestRefused("offline")
        label = validate_form_text(body.label, "label")
        enrollment = EnrollmentSession(inventory, validate_form_text(body.signer, "signer"))
        lesson = Lesson(self._daemon, self._events, enrollment, body.page)
        self._start_task(partial(lesson.run, partial(lesson.record_from_camera, label)))
        self._lesson = lesson
        return web.json_response(lesson.state, status=202)

    async def _start_video_lesson(self, request: web.Request) -> web.Response:
        self._require_idle()
        with ExitStack() as open_files:
            uploads = await receive_videos(request, open_files)
            enrollment = EnrollmentSession(await self._load_inventory(), request.query.get("signer", ""))
            lesson = Lesson(self._daemon, self._events, enrollment)
            task = self._start_task(partial(lesson.run, partial(lesson.track_uploads, uploads)))
            task_files = open_files.pop_all()
        task.add_done_callback(lambda _: task_files.close())
        self._lesson = lesson
        return web.json_response(lesson.state, status=202)

    async def _cancel_lesson(self, _: web.Request) -> web.Response:
        if self._lesson:
            self._lesson.cancel_if_waiting()
        return web.Response(status=204)

    async def _submit_answer(self, request: web.Request) -> web.Response:
        body = _AnswerRequest.model_validate_json(await request.read())
        if self._lesson:
            self._lesson.handle_answer(body.step, body.choice)
        return web.Response(status=204)

    async def _list_signs(self, _: web.Request) -> web.Response:
        inventory = await self._load_inventory()
        active = self._daemon.get_active_config()
        undoable = await asyncio.to_thread(
            get_revision_store(active.config).get_undoable_revision, active.sha256
        )
        return web.json_response(
            {
                "signs": inventory.describe_signs(),
                "signers": inventory.signers,
                "undo": undoable.get_summary() if undoable else None,
                "limits": {"files": MAX_FILES, "megabytes": MAX_MEGABYTES, "seconds": MAX_VIDEO_S},
            }
        )

    async def _list_recordings(self, request: web.Request) -> web.Response:
        entries = await self._load_entries(request.query.get("label", ""))
        animation_signer = find_animation_signer(self._daemon.get_active_config().info)
        return web.json_response(
            [
                {
                    "id": key,
                    "signer": entry.signer,
                    "taught": entry.is_taught,
                    "playable": bool(entry.exemplar),
                    "lexicon": bool(entry.exemplar and entry.exemplar.signer == animation_signer),
                }
                for key, entry in entries.items()
            ]
        )

    async def _render_recording(self, request: web.Request) -> web.Response:
        label = request.query.get("label", "")
        entry_id = request.query.get("id", "")
        # An exemplar in the model is rendered without reading the data set.
        for exemplar in get_taught_exemplars(self._daemon.get_active_config().info, label):
            if get_exemplar_id(exemplar) == entry_id:
                return await render_animation(exemplar)
        entry = (await self._load_entries(label)).get(entry_id)
        if not (entry and entry.exemplar):
            raise web.HTTPNotFound(text="There is no readable recording with that label and id.")
        return await render_animation(entry.exemplar)

    async def _apply_change(self, request: web.Request) -> web.Response:
        change = _ChangeRequest.model_validate_json(await request.read()).to_change()
        return web.json_response(await self._run_change(partial(apply_change, change=change)))

    async def _erase_signer(self, request: web.Request) -> web.Response:
        signer = validate_form_text(
            _ErasureRequest.model_validate_json(await request.read()).signer, "signer"
        )
        return web.json_response(asdict(await self._run_change(partial(erase_recordings, signers=[signer]))))

    async def _run_change(self, change: Callable[..., _Result]) -> _Result:
        self._require_idle()
        future = asyncio.wrap_future(self._daemon.supervisor.feedback.jobs.submit_change(change))
        future.add_done_callback(lambda _: self._events.send_to_consoles("vocabulary", {}))
        return await asyncio.shield(future)  # The change continues if its page is closed.

    def _start_task(self, work: Callable[[], Coroutine[Any, Any, _Result]]) -> asyncio.Task[_Result]:
        self._require_idle()
        self._task = task = asyncio.create_task(work())
        task.add_done_callback(lambda _: self._events.send_to_consoles("vocabulary", {}))
        return task

    def _require_idle(self) -> None:
        if self._task and not self._task.done():
            raise RequestRefused("busy")

    async def _load_inventory(self) -> Inventory:
        active = self._daemon.get_active_config()
        assert active.config.web.teach
        return await asyncio.to_thread(Inventory, active.config.web.teach, active.info, active.config)

    async def _load_entries(self, label: str) -> dict[str, InventoryEntry]:
        inventory = await self._load_inventory()
        return await asyncio.to_thread(inventory.list_entries, label)


async def _handle_errors(handler: _Handler, request: web.Request) -> web.StreamResponse:
    """Convert an exception in `handler` to a response with an error code, which the page localises."""
    try:
        return await handler(request)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=f"That request is malformed: {summarize_error(error)}.") from error
    except web.HTTPException:
        raise
    except Exception as error:  # The HTTP server's own error log is disabled.
        refusal = to_refusal(error)
        status = {"busy": 409, "offline": 409, "failed": 500}.get(refusal.cause, 400)
        return web.json_response(refusal.to_notice(), status=status)
