"""The reception dialogue: a state machine that handles the daemon's events and builds a view of itself.

It draws nothing; kiosk.py does. reception.js is the same state machine for the browser.
"""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from edge_islr.api import Failure, Published, Status, Subscriber, SubscriberEvent

TEXTS = json.loads(Path(__file__).with_name("texts.json").read_text("utf-8"))
MAX_MISSES = 2  # After this many on one screen, the kiosk offers touch input and the staff.
NO_CAMERA_STATES = ("no_camera", "stalled")
KEYS_BY_ALPHABET = {"letters": "ABCDEFGHIJKLMNOPQRSTUVWXYZÇ", "digits": "0123456789"}
MAX_ENTRY_LENGTH = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Button:
    text: str
    on_press: Callable[[], None] = field(compare=False)
    is_enabled: bool = True
    label: str | None = None
    """The sign that the avatar makes on this button."""


@dataclass
class View:
    title: str
    notice: str = ""
    is_error: bool = False
    answers: list[str] = field(default_factory=list)
    entry: str = ""
    choices: list[Button] = field(default_factory=list)
    keys: list[Button] = field(default_factory=list)
    buttons: list[Button] = field(default_factory=list)
    consent_text: str = ""
    is_consent_error: bool = False
    consent_buttons: list[Button] = field(default_factory=list)


@dataclass
class Step:
    """One action that Undo reverts."""

    answer: str | None
    """None is "I did not sign", which answers no screen."""
    event: Published | None = None
    """None if the answer was touched. A spelled entry's event has no id, and takes no feedback."""
    is_confirmed: bool = False


@dataclass
class Visit:
    """All the state of one visitor. It is replaced as a whole, so nothing is left for the next."""

    language: str
    steps: list[Step] = field(default_factory=list)
    rejected_event: Published | None = None
    """The latest `unknown` on this screen, until the visitor responds to it."""
    suggestions: list[str] = field(default_factory=list)
    miss_count: int = 0
    spelled_text: str = ""
    typed_text: str = ""
    outcome: str | None = None
    """`done` or `staff_called`."""
    has_consent: bool | None = None
    has_withdrawn: bool = False
    submitted_events: dict[str | None, Published] = field(default_factory=dict)
    """By id: the events that the daemon may have stored, even if the request failed."""
    withdrawn_ids: set[str | None] = field(default_factory=set)

    @property
    def answers(self) -> list[str]:
        return [step.answer for step in self.steps if step.answer is not None]


class Reception:
    def __init__(
        self, client: Subscriber, script: dict[str, Any], language: str, on_finished: Callable[..., object]
    ) -> None:
        """`script` is a file such as clinic.json. `on_finished(outcome, answers)` notifies the staff."""
        self.display_texts: dict[str, str] = {}
        """The model's display text of each label. The script's own texts override them."""
        self._client = client
        self._screens = script["screens"]
        self._script_texts = script.get("display", {})
        self._default_language = language
        self._on_finished = on_finished
        self._status: Status | None = None
        self._is_in_visit = False
        self._visit = Visit(language)
        self._context: dict[str, Any] | None = None
        self._pending_deletions: dict[str | None, Published] = {}

    def handle_visit_started(self, _visit: int) -> None:
        self._is_in_visit = True
        self._reset_visit()

    def handle_visit_ended(self, _visit: int) -> None:
        self._is_in_visit = False
        self._reset_visit()

    def handle_status(self, status: Status | None) -> None:
        self._status = status
        if self._describe_problem():
            self._reset_visit()  # Somebody else may be there when the camera returns.
        else:
            self._update_context()
            self._send_deletions()

    def handle_event(self, event: SubscriberEvent) -> None:
        visit = self._visit
        screen = self._get_screen()
        if not screen or visit.outcome or visit.typed_text:
            return
        visit.spelled_text = event.text if event.topic == "spelling" else ""
        if event.topic == "sign":
            self._add_step(Step(event.label, event))
        elif event.topic == "text":
            self._add_step(Step(event.text))
        elif event.topic == "unknown":
            # A hand that reaches for the screen is an `unknown` too, and must not replace the choices.
            is_asking = bool(visit.suggestions)
            if not is_asking:
                visit.rejected_event = event
                # Candidates may be other people's names, so they are never suggested.
                may_ask = visit.miss_count < MAX_MISSES and "candidates" not in screen
                visit.suggestions = event.suggestions if may_ask else []
            if is_asking or not visit.suggestions:
                visit.miss_count += 1

    def build_view(self) -> View:
        visit = self._visit
        if problem := self._describe_problem():
            return View(problem, self._get_text("ask_staff"), is_error=True)
        if not self._is_in_visit:
            return View(self._get_text("idle"))
        if visit.outcome:
            view = View(self._get_text(visit.outcome))
        elif screen := self._get_screen():
            view = self._build_question_view(screen)
        else:
            view = View(
                self._get_text("summary"), buttons=[self._create_button("confirm", self._confirm_answers)]
            )
        if not visit.outcome:
            view.answers = [self._get_display_text(answer) for answer in visit.answers]
            if visit.steps and not visit.suggestions:
                view.buttons.append(self._create_button("undo", self._undo_step))
        view.buttons.append(self._create_button("other_language", self._toggle_language))
        self._add_consent_view(view)
        return view

    def _build_question_view(self, screen: dict[str, Any]) -> View:
        visit = self._visit
        event = visit.rejected_event
        offers_fallback = visit.miss_count >= MAX_MISSES
        if suggestions := visit.suggestions:
            view = View(self._get_text("suggestion"), self._get_text("suggestion_help"))
            view.choices = [self._create_choice(Step(label, event, True), True) for label in suggestions]
            view.buttons.append(self._create_button("no", self._decline_suggestions))
        else:
            view = View(self._translate_text(screen["question"]), self._get_notice(screen))
            labels = screen.get("expect", ())
            view.choices = [self._create_choice(Step(label), offers_fallback) for label in labels]
            if "spell" in screen and offers_fallback:
                view.keys = self._create_keys(screen)
            elif "spell" in screen:
                view.buttons.append(self._create_button("show_keys", self._show_keys))
        view.entry = visit.typed_text if view.keys else visit.spelled_text
        if event:
            view.buttons.append(self._create_button("not_signing", self._dismiss_event))
        if offers_fallback:
            view.buttons.append(
                self._create_button("call_staff", partial(self._finish_visit, "staff_called"))
            )
        return view

    def _get_notice(self, screen: dict[str, Any]) -> str:
        visit = self._visit
        framing = self._status and self._status.framing
        keys = [framing] if framing in TEXTS else []
        if visit.miss_count >= MAX_MISSES:
            keys.append("fallback")
        elif "spell" in screen:
            keys += ["retry", screen["spell"]] if visit.miss_count else [screen["spell"]]
        elif visit.rejected_event and visit.rejected_event.reason == "not_expected":
            keys.append("not_expected")
        elif visit.miss_count:
            keys.append("retry")
        elif not visit.answers:
            keys.append("greeting")
        return " ".join(map(self._get_text, keys))

    def _add_consent_view(self, view: View) -> None:
        visit = self._visit
        if visit.withdrawn_ids & self._pending_deletions.keys():
            view.consent_text = self._get_text("deletion_failed")
            view.is_consent_error = True
            view.consent_buttons = [self._create_button("retry_deletion", self._send_deletions)]
        elif visit.has_withdrawn:
            view.consent_text = self._get_text("deleted")
        elif visit.has_consent is None and self._status and self._status.feedback:
            view.consent_text = self._get_text("consent")
            view.consent_buttons = [
                self._create_button("agree", partial(self._set_consent, True)),
                self._create_button("decline", partial(self._set_consent, False)),
            ]
        if visit.has_consent:
            view.consent_buttons.append(self._create_button("withdraw", partial(self._set_consent, False)))

    def _describe_problem(self) -> str | None:
        status = self._status
        if status and status.state in NO_CAMERA_STATES:
            return self._get_text("no_camera")
        if not status or not status.model:
            return self._get_text("offline")
        labels = {label for screen in self._screens for label in screen.get("expect", ())}
        missing_labels = sorted(labels - set(status.model.labels))
        return f"{self._get_text('missing_labels')} {', '.join(missing_labels)}" if missing_labels else None

    def _get_screen(self) -> dict[str, Any] | None:
        """Return the first screen without an answer, or None at the summary."""
        index = len(self._visit.answers)
        return self._screens[index] if index < len(self._screens) else None

    def _translate_text(self, text: str | dict[str, str]) -> str:
        return text if isinstance(text, str) else text[self._visit.language]

    def _get_text(self, key: str) -> str:
        return self._translate_text(TEXTS[key])

    def _get_display_text(self, label: str) -> str:
        return self._translate_text(self._script_texts.get(label) or self.display_texts.get(label, label))

    def _create_button(self, key: str, on_press: Callable[[], None]) -> Button:
        return Button(self._get_text(key), on_press)

    def _create_choice(self, step: Step, is_enabled: bool) -> Button:
        text = self._get_display_text(step.answer or "")
        is_spelled = step.event is not None and step.event.alphabet is not None
        return Button(text, partial(self._add_step, step), is_enabled, None if is_spelled else step.answer)

    def _create_keys(self, screen: dict[str, Any]) -> list[Button]:
        text = self._visit.typed_text
        has_room = len(text) < screen.get("length", MAX_ENTRY_LENGTH)
        is_complete = not has_room if "length" in screen else bool(text)
        characters = KEYS_BY_ALPHABET[screen["spell"]]
        return [
            *(Button(key, partial(self._set_typed_text, text + key), has_room) for key in characters),
            Button("⌫", partial(self._set_typed_text, text[:-1]), bool(text)),
            Button("OK", partial(self._add_step, Step(text)), is_complete),
        ]

    def _show_keys(self) -> None:
        self._visit.miss_count = MAX_MISSES

    def _set_typed_text(self, text: str) -> None:
        self._visit.typed_text = text

    def _reset_visit(self) -> None:
        self._visit = Visit(self._default_language)
        self._update_context()

    def _update_context(self) -> None:
        screen = self._get_screen() or self._screens[0]
        if screen is not self._context and not self._describe_problem():
            if "spell" in screen:
                self._client.spell(screen["spell"], screen.get("candidates"), screen.get("length"))
            else:
                self._client.expect = screen["expect"]
            self._context = screen

    def _enter_screen(self) -> None:
        self._visit.rejected_event = None
        self._visit.suggestions = []
        self._visit.miss_count = 0
        self._visit.spelled_text = ""
        self._visit.typed_text = ""
        self._update_context()
        self._sync_feedback()

    def _add_step(self, step: Step) -> None:
        self._visit.steps.append(step)
        self._enter_screen()

    def _undo_step(self) -> None:
        self._visit.steps.pop()
        self._enter_screen()

    def _dismiss_event(self) -> None:
        visit = self._visit
        miss_count = visit.miss_count if visit.suggestions else visit.miss_count - 1
        self._add_step(Step(None, visit.rejected_event, True))
        visit.miss_count = miss_count

    def _decline_suggestions(self) -> None:
        self._visit.rejected_event = None
        self._visit.suggestions = []
        self._visit.miss_count += 1

    def _confirm_answers(self) -> None:
        for step in self._visit.steps:
            step.is_confirmed = True
        self._finish_visit("done")

    def _finish_visit(self, outcome: str) -> None:
        self._visit.outcome = outcome
        self._on_finished(outcome, self._visit.answers)
        self._sync_feedback()

    def _toggle_language(self) -> None:
        self._visit.language = "en" if self._visit.language == "pt" else "pt"

    def _set_consent(self, has_consent: bool) -> None:
        self._visit.has_withdrawn = bool(self._visit.has_consent)
        self._visit.has_consent = has_consent
        self._sync_feedback()

    def _sync_feedback(self) -> None:
        """Make the daemon store the confirmed events if the visitor consents, and no others."""
        visit = self._visit
        steps = [step for step in visit.steps if visit.has_consent and step.is_confirmed]
        for event_id in visit.submitted_events.keys() - {step.event.id for step in steps if step.event}:
            self._pending_deletions[event_id] = visit.submitted_events.pop(event_id)
            visit.withdrawn_ids.add(event_id)
        self._send_deletions()
        for step in steps:
            if step.event and step.event.id and step.event.id not in visit.submitted_events:
                visit.submitted_events[step.event.id] = step.event
                self._send_feedback(step.event, step.answer)

    def _send_feedback(self, event: Published, label: str | None) -> None:
        try:
            if label is None:
                self._client.reject(event)
            else:
                self._client.correct(event, label)
        except Failure as error:
            log.warning("The event was not stored: %s", error)

    def _send_deletions(self) -> None:
        """A deletion that fails is retried at each change of status, also after the visitor has left."""
        for event_id, event in list(self._pending_deletions.items()):
            try:
                self._client.withdraw(event)
            except Failure as error:
                log.error("Event %s was not deleted: %s", event_id, error)
                return
            del self._pending_deletions[event_id]
