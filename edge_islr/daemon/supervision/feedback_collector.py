"""Accepts clients' feedback on recent events, and stores those events without blocking the supervisor."""

import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from edge_islr.core.config import Config
from edge_islr.daemon.supervision.jobs import JobQueue
from edge_islr.daemon.supervision.reloading import ActiveConfig
from edge_islr.daemon.timer import Clock
from edge_islr.feedback.recent_events import MAX_EVENTS, RETENTION_S, RecentEvent, RecentEvents
from edge_islr.model.exemplars import EVENT_ID_PATTERN, NOT_SIGNING
from edge_islr.teaching.errors import RequestRefused
from edge_islr.utils.errors import summarize_error

log = logging.getLogger(__name__)


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    id: str
    label: str | None = None
    withdraw: bool = False

    @model_validator(mode="after")
    def _validate_action(self) -> "_Request":
        if ("label" in self.model_fields_set) == self.withdraw:
            raise ValueError("exactly one of `label` and `withdraw` is required")
        return self


class FeedbackCollector:
    """`submit_request` and `require_enabled` are thread-safe. Call the rest from the supervisor's thread."""

    def __init__(self, get_active_config: Callable[[], ActiveConfig], clock: Clock = time.monotonic) -> None:
        self._get_active_config = get_active_config
        self._clock = clock
        self._recent_events = RecentEvents()
        self.jobs = JobQueue(get_active_config)
        self._followed_config: ActiveConfig | None = None
        self._stored_ids: set[str] = set()
        """The events that this run has stored. Their exemplars, if any, name them."""

    @property
    def is_enabled(self) -> bool:
        return bool(self._get_active_config().config.feedback.folder)

    def require_enabled(self) -> None:
        if not self.is_enabled:
            raise RequestRefused(
                "off", "Feedback is off. To switch it on, set `feedback.folder` in the daemon's config."
            )

    def add_event(self, message: dict[str, Any], landmarks: dict[str, Any]) -> None:
        self._recent_events.add_event(RecentEvent(message, landmarks, self._clock()))

    def handle_message(self, topic: str, _: dict[str, Any]) -> None:
        """Discard a visit's events when it ends, so that the next person cannot consent to storing them."""
        if topic == "visit_ended":
            self._recent_events.clear()

    def expire_events(self) -> None:
        """Evict old events. After a start or a reload, also bring the stored ones in step with the model."""
        if self.is_enabled and self._followed_config is not self._get_active_config():
            with suppress(RequestRefused):  # The queue is full, so the next call retries.
                self.jobs.submit_job(self._follow_model)
                self._followed_config = self._get_active_config()
        if self.is_enabled:
            self._recent_events.evict_expired(self._clock())
        else:
            self._recent_events.clear()

    def submit_request(self, body: bytes) -> Future[None]:
        """Queue a JSON request. The future completes after the write, or raises RequestRefused."""
        try:
            return self.jobs.submit_job(partial(self._apply_request, *self._parse_request(body)))
        except RequestRefused as error:
            rejected: Future[None] = Future()
            rejected.set_exception(error)
            return rejected

    def close(self) -> None:
        self.jobs.close()

    def _parse_request(self, body: bytes) -> tuple[_Request, RecentEvent | None]:
        self.require_enabled()
        try:
            request = _Request.model_validate_json(body)
        except ValidationError as error:
            raise RequestRefused(
                "invalid",
                f"Invalid feedback request ({summarize_error(error)}). Send JSON with the event's `id`, "
                "and either the `label` that was signed (null for no sign) or `withdraw: true`.",
            ) from error
        if request.withdraw:
            return request, None
        if not (event := self._recent_events.get(request.id)):
            raise RequestRefused(
                "forgotten",
                f"The daemon does not have that event. It keeps the last {MAX_EVENTS} for "
                f"{RETENTION_S / 60:g} minutes, and none after their visitor has left.",
            )
        return request, event

    def _follow_model(self) -> None:
        from edge_islr.feedback.store import FeedbackStore
        from edge_islr.model.store import RevisionStore

        active = self._get_active_config()
        if active.config.feedback.folder and active.config.taught_model:
            RevisionStore(active.config.taught_model).recover()
            FeedbackStore(active.config.feedback).follow_model(active.info)

    def _apply_request(self, request: _Request, event: RecentEvent | None) -> None:
        """Change only the feedback directory, unless a model may hold the event."""
        from edge_islr.feedback.store import FeedbackStore  # Lazy, since only feedback needs these.
        from edge_islr.model.builder import get_current_label

        self.require_enabled()
        active = self._get_active_config()
        store = FeedbackStore(active.config.feedback)
        store.follow_model(active.info, create=bool(event))
        row = store.get_row(request.id)
        if not event:
            is_from_earlier_run = row is not None and request.id not in self._stored_ids
            self._stored_ids.discard(request.id)
            if is_from_earlier_run or _is_named_in_model_files(active.config, request.id):
                self.jobs.run_change(partial(_change_taught_event, request=request))
            else:
                store.delete_events([request.id])
            return
        label = None if request.label is None else get_current_label(active.info, request.label)
        is_correction = row is not None and row["label"] != (NOT_SIGNING if label is None else label)
        if is_correction and _is_named_in_model_files(active.config, request.id):
            request = request.model_copy(update={"label": label})
            self.jobs.run_change(partial(_change_taught_event, request=request))
            return
        clip = event.to_clip(active.config.source_tracker)
        try:
            store.put_event(event.message, clip, label, active.info.all_labels)
        except RequestRefused as error:
            if error.cause == "full":
                log.warning("%s", error)
            raise
        self._stored_ids.add(request.id)


def _is_named_in_model_files(config: Config, event_id: str) -> bool:
    """Whether the model, an earlier one or the batch history has `event_id`, without parsing them."""
    from edge_islr.feedback.history import HISTORY_FILE_NAME
    from edge_islr.model.store import RevisionStore

    assert config.taught_model and config.feedback.folder
    paths = [
        *RevisionStore(config.taught_model).list_model_paths(),
        config.feedback.folder / HISTORY_FILE_NAME,
    ]
    return any(
        event_id in _scan_event_ids(path, path.stat().st_ino, path.stat().st_ctime_ns)
        for path in filter(Path.exists, paths)
    )


@lru_cache(maxsize=16)
def _scan_event_ids(path: Path, *_version: int) -> frozenset[str]:
    pattern = f'"({EVENT_ID_PATTERN})"'.encode()
    return frozenset(match.decode() for match in re.findall(pattern, path.read_bytes()))


def _change_taught_event(config: Config, request: _Request, reload: Callable[[], object]) -> None:
    from edge_islr.feedback.review import Review

    if request.withdraw:
        Review(config, reload).delete_events([request.id])
    else:
        Review(config, reload).update_labels([request.id], request.label)
