"""Receiving a running daemon's events."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path

from edge_islr.api.connection import connect_socket
from edge_islr.api.messages import Published, Status, SubscriberEvent, UnknownEvent
from edge_islr.api.session import RESPONSE_TIMEOUT_S, ClientSession, StatusChange, VisitChange
from edge_islr.core.config_file import load_config
from edge_islr.core.labels import normalize_name
from edge_islr.daemon.sockets.context_requests import ContextDescription, describe_context
from edge_islr.daemon.sockets.feedback_requests import send_feedback
from edge_islr.feedback.errors import FeedbackRefused
from edge_islr.model.model_file import MAX_LABEL_LENGTH
from edge_islr.recognition.spelling.context import Alphabet, fold_text
from edge_islr.utils.errors import Failure


class Subscriber:
    """A daemon's events, to iterate over with `for` or `async for`. It waits for a daemon to start, and
    outlives one that stops. After a lost connection it fetches the current visit's signs that it missed.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        keys: str | PathLike[str] | None = None,
        expect: Collection[str] | None = None,
        spell: Alphabet | None = None,
        candidates: Collection[str] | None = None,
        length: int | None = None,
        partial: bool = False,
        replay: bool = False,
        on_visit_started: Callable[[int], object] | None = None,
        on_visit_ended: Callable[[int], object] | None = None,
        on_status: Callable[[Status | None], object] | None = None,
    ) -> None:
        """With `replay`, it begins with what the person in front of the camera has signed so far.

        `spell`, `candidates` and `length` are the arguments of the method `spell`.

        `on_visit_started` and `on_visit_ended` are called with the visit's number. A visit also ends when the
        daemon becomes unreachable. `on_status` is called when the state, the framing or the model changes,
        and with None when the daemon becomes unreachable. All calls come in order with the events, from
        `receive` or from the loop that iterates over them.
        """
        self._on_visit_started = on_visit_started
        self._on_visit_ended = on_visit_ended
        self._on_status = on_status
        self._config = load_config(publish=endpoint, keys=Path(keys) if keys else None)
        description = describe_context(expect, spell, candidates, length)
        self._session = ClientSession(self._config, description, partial=partial, replay=replay)
        self._finalizer = weakref.finalize(self, self._session.close)
        if expect is not None or spell:
            try:
                self._session.wait_for_response()
            except Failure:
                self.close()
                raise

    @property
    def expect(self) -> Collection[str] | None:
        """The labels that this subscriber expects, or None for all. A change holds from the next sign.

        A label that the model lacks raises BadInput, and too many different contexts raise Failure. The
        previous context then stays. If no daemon is running yet, `receive` raises them when one starts.
        Setting it ends spelling.
        """
        labels = self._session.description.expect
        return None if labels is None else list(labels)

    @expect.setter
    def expect(self, labels: Collection[str] | None) -> None:
        self._session.set_description(describe_context(labels))

    def spell(
        self, alphabet: Alphabet, candidates: Collection[str] | None = None, length: int | None = None
    ) -> None:
        """Receive spelled entries instead of signs, until `expect` is set. It raises as `expect` does.

        `candidates` are the allowed entries, and `length` is the number of characters of an entry.
        """
        self._session.set_description(describe_context(None, alphabet, candidates, length))

    @property
    def status(self) -> Status | None:
        """The daemon's latest status, or None while it is unreachable."""
        return self._session.status

    @property
    def framing(self) -> str | None:
        """How the person is placed in the picture, or None if nobody is there."""
        status = self.status
        return status.framing if status else None

    @property
    def labels(self) -> tuple[str, ...]:
        """The model's labels. It waits up to a second for them, and is empty if no daemon has answered."""
        status = self.wait_for_status(RESPONSE_TIMEOUT_S)
        return status.model.labels if status and status.model else ()

    def wait_for_status(self, timeout: float | None = None) -> Status | None:
        """Return the status once the daemon has loaded its model, or None after `timeout` seconds."""
        with self._session.condition:
            is_loaded = self._session.condition.wait_for(lambda: self.status and self.status.model, timeout)
            return self.status if is_loaded else None

    def receive(self, timeout: float | None = None) -> SubscriberEvent | None:
        """Return the next event, or None after `timeout` seconds or once the subscriber is closed."""
        session = self._session
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with session.condition:
                remaining_s = None if deadline is None else deadline - time.monotonic()
                session.condition.wait_for(lambda: session.queue or session.is_closed, remaining_s)
                if session.is_closed or not session.queue:
                    return None
                item = session.queue.popleft()
            if isinstance(item, Failure):
                raise item
            if isinstance(item, VisitChange):
                if callback := self._on_visit_started if item.has_started else self._on_visit_ended:
                    callback(item.visit)
            elif isinstance(item, StatusChange):
                if self._on_status:
                    self._on_status(item.status)
            elif item.alphabet == (description := session.description).spell:
                return _restrict_to_context(item, description)

    async def receive_async(self, timeout: float | None = None) -> SubscriberEvent | None:
        """The asynchronous form of `receive`. Cancelling it loses no event."""
        loop = asyncio.get_running_loop()
        has_message = asyncio.Event()

        def wake_task() -> None:
            with suppress(RuntimeError):  # The loop was closed with this task pending.
                loop.call_soon_threadsafe(has_message.set)

        timer = None if timeout is None else loop.call_later(timeout, has_message.set)
        with self._session.condition:
            self._session.wake_callbacks.add(wake_task)
        try:
            while not (event := self.receive(0)):
                if self._session.is_closed or (timer and loop.time() >= timer.when() - 1e-3):
                    return None
                await has_message.wait()
                has_message.clear()
            return event
        finally:
            if timer:
                timer.cancel()
            with self._session.condition:
                self._session.wake_callbacks.discard(wake_task)

    def __iter__(self) -> Iterator[SubscriberEvent]:
        return iter(self.receive, None)

    async def __aiter__(self) -> AsyncIterator[SubscriberEvent]:
        while event := await self.receive_async():
            yield event

    def confirm(self, event: Published) -> None:
        """Tell the daemon that the event was right, which lets it store the event's landmarks.

        This and the next three methods wait until that is done, and may be called from any thread. They raise
        `FeedbackRefused`, for example when the daemon's config does not enable feedback.
        """
        self._send_feedback(event, label=event.label)

    def correct(self, event: Published, label: str) -> None:
        """Tell the daemon which label was signed. It may be one that the model lacks."""
        if len(label) > MAX_LABEL_LENGTH:
            raise FeedbackRefused("invalid", f"A label can have at most {MAX_LABEL_LENGTH} characters.")
        self._send_feedback(event, label=label)

    def reject(self, event: Published) -> None:
        """Tell the daemon that the event was no sign."""
        self._send_feedback(event, label=None)

    def withdraw(self, event: Published) -> None:
        """Retract any feedback on the event, and have its stored landmarks deleted."""
        self._send_feedback(event, withdraw=True)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Subscriber":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _send_feedback(self, event: Published, **fields: object) -> None:
        if not event.id:
            raise FeedbackRefused("invalid", "Only `sign` and `unknown` events with an `id` take feedback.")
        with connect_socket(self._config) as socket:
            send_feedback(socket, {"id": event.id, **fields})


def _restrict_to_context(event: SubscriberEvent, description: ContextDescription) -> SubscriberEvent:
    """An event that was decided before a change of context must not give a result of the previous one."""
    if event.topic == "partial" or event.topic == "spelling":
        return event
    if event.topic == "unknown":
        suggestions = [result for result in event.suggestions if _is_allowed(result, description)]
        return event.model_copy(update={"suggestions": suggestions})
    if _is_allowed(event.text if event.topic == "text" else event.label, description):
        return event
    return UnknownEvent(
        **event.model_dump(exclude={"topic", "label", "display", "text", "reason"}), reason="not_expected"
    )


def _is_allowed(result: str, description: ContextDescription) -> bool:
    """Whether the context allows `result`, which is a label or a spelled entry."""
    if description.spell:
        is_listed = description.candidates is None or result in description.candidates
        return is_listed and description.length in (None, len(fold_text(result)))
    return description.expect is None or normalize_name(result) in map(normalize_name, description.expect)
