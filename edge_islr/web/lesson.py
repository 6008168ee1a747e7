"""Drives an `EnrollmentSession` from the console: timeouts, worker processes and state for the page."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from edge_islr.capture.frame import Frame
from edge_islr.daemon.daemon import Daemon
from edge_islr.datasets.file_names import infer_labels
from edge_islr.features.occurrences import split_occurrences
from edge_islr.teaching.enrollment import EnrollmentSession, Question
from edge_islr.teaching.errors import to_refusal
from edge_islr.teaching.segmenter import Recording
from edge_islr.teaching.session import RecordingSession
from edge_islr.teaching.transaction import ModelTransaction, apply_change
from edge_islr.teaching.validation import find_matching_labels, track_videos
from edge_islr.web.events import EventBroadcaster
from edge_islr.web.uploads import Upload

RECORDING_COUNT = 5  # Recordings per camera lesson.
COUNTDOWN_S = 3
# A lesson ends after this long without a recording, so that it does not record the next visitor.
RECORDING_TIMEOUT_S = 60.0
ANSWER_TIMEOUT_S = 120.0


class _EndedError(Exception):
    """Aborts the lesson with nothing stored. The argument is the final state."""


@dataclass
class Lesson:
    daemon: Daemon
    events: EventBroadcaster
    enrollment: EnrollmentSession
    page_id: str | None = None
    """The page that requested camera recording. Closing it aborts the lesson until recording is complete."""

    def __post_init__(self) -> None:
        self._jobs = self.daemon.supervisor.feedback.jobs
        self._queue = asyncio.Queue[Recording | str | _EndedError]()
        self._recording_session: RecordingSession | None = None
        self.state: dict[str, Any] = {"id": uuid.uuid4().hex, "state": "teaching", "step": 0}

    def handle_landmarks(self, frame: Frame) -> None:
        session = self._recording_session
        if session and self.state["state"] == "recording" and (recording := session.push(frame)):
            self._queue.put_nowait(recording)

    def handle_page_closed(self, page_id: str) -> None:
        if page_id == self.page_id:
            self._queue.put_nowait(_EndedError("page_left"))

    def handle_answer(self, step: int, choice: str) -> None:
        """An answer to an earlier `step`, such as from a second console, is ignored."""
        if step == self.state["step"] and choice in self.state.get("choices", ()):
            self.state["choices"] = []
            self._queue.put_nowait(choice)

    def cancel_if_waiting(self) -> None:
        """Abort a lesson that is waiting for its user. The `teaching` state is never interrupted."""
        if self.state["state"] != "teaching":
            self._queue.put_nowait(_EndedError("cancelled"))

    async def run(self, collect_signs: Callable[[], Awaitable[None]]) -> None:
        """Run the lesson. `collect_signs` is `record_from_camera` or `track_uploads`, with its argument."""
        enrollment = self.enrollment
        try:
            await collect_signs()
            if enrollment.signs:
                self._set_state("teaching")
                find_matches = partial(find_matching_labels, signs=[sign.clips for sign in enrollment.signs])
                matching_labels = await asyncio.to_thread(self._jobs.run_in_subprocess, find_matches)
                await self._prompt_user(enrollment.resolve_matches(matching_labels))
            if not enrollment.signs:
                raise _EndedError("nothing_taught")
            self._set_state("teaching")
            change = partial(ModelTransaction.teach_signs, signs=enrollment.signs, signer=enrollment.signer)
            future = self._jobs.submit_change(partial(apply_change, change=change))
            result = await asyncio.shield(asyncio.wrap_future(future))
            counts = [len(split_occurrences(clip)) for sign in enrollment.signs for clip in sign.clips]
            self._set_state("done", **result, offered=sum(counts))
        except _EndedError as error:
            self._set_state(str(error))
        except Exception as error:  # The page must receive a final state after any error.
            self._set_state("failed", refusal=to_refusal(error).to_notice())

    async def record_from_camera(self, label: str) -> None:
        await self._prompt_user(self.enrollment.add_sign(label))
        (sign,) = self.enrollment.signs
        inventory = self.enrollment.inventory
        self._recording_session = session = await asyncio.to_thread(
            RecordingSession,
            inventory.dataset_path,
            [sign.label],
            self.enrollment.signer,
            RECORDING_COUNT,
            self.daemon.get_active_config().config,
            keep_face=inventory.info.features.uses_face,
        )
        for seconds in range(COUNTDOWN_S, 0, -1):
            self._set_state("countdown", label=sign.label, seconds=seconds)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._receive_input(), 1)
        accepted_count = 0
        problem = None
        while accepted_count < RECORDING_COUNT:
            self._set_state(
                "recording", label=sign.label, takes=accepted_count, wanted=RECORDING_COUNT, problem=problem
            )
            recording = await self._wait_for_input(RECORDING_TIMEOUT_S, "timed_out")
            assert isinstance(recording, Recording)
            problem = recording.problem
            accepted_count += problem is None
        self.page_id = None
        sign.clips = session.clips

    async def track_uploads(self, uploads: Sequence[Upload]) -> None:
        self._set_state("teaching")
        face = self.enrollment.inventory.info.features.uses_face
        results = await asyncio.to_thread(
            self._jobs.run_in_subprocess,
            partial(track_videos, videos=[upload.path for upload in uploads], face=face),
        )
        labels = infer_labels([upload.label for upload in uploads])
        videos = list(zip([upload.name for upload in uploads], labels, results, strict=True))
        await self._prompt_user(self.enrollment.add_videos(videos))

    async def _prompt_user(self, questions: Iterator[Question]) -> None:
        for question in questions:
            self._set_state("asking", question=question.code, choices=question.choices, **question.values)
            question.answer = str(await self._wait_for_input(ANSWER_TIMEOUT_S, "unanswered"))

    async def _wait_for_input(self, timeout_s: float, timeout_state: str) -> Recording | str:
        """Wait for a recording or an answer. After `timeout_s`, the lesson ends in `timeout_state`."""
        try:
            return await asyncio.wait_for(self._receive_input(), timeout_s)
        except asyncio.TimeoutError:
            raise _EndedError(timeout_state) from None

    async def _receive_input(self) -> Recording | str:
        item = await self._queue.get()
        if isinstance(item, _EndedError):
            raise item
        return item

    def _set_state(self, state: str, **fields: object) -> None:
        self.state = {
            "id": self.state["id"],
            "state": state,
            "step": self.state["step"] + 1,
            "skipped": self.enrollment.skipped_files,
            **fields,
        }
        self.events.send_to_consoles("lesson", self.state)
