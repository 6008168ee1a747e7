"""The example reception kiosk. The same scenarios run against its Python and its browser version."""

import json
import runpy
import signal
import sys
from itertools import count, dropwhile
from urllib.parse import urlsplit

import numpy as np
import pytest

from chromium import VIEWPORT_SIZES, expect, save_screenshots
from edge_islr.api import FeedbackRefused, Status
from edge_islr.api.messages import parse_event
from edge_islr.core.clips import Clip, save_clip
from edge_islr.core.config import FeedbackConfig
from edge_islr.feedback.store import FeedbackStore
from edge_islr.model.editing import set_display_text
from edge_islr.model.model_file import read_model
from helpers import EXAMPLES, ROOT, read_endpoint, start_process, wait_until
from spelled_entries import build_avatar_runs, splice_entry
from web_client import fetch_url, start_web_daemon

RECEPTION = EXAMPLES / "reception"
CLINIC = json.loads((RECEPTION / "clinic.json").read_text("utf-8"))
CONTEXTS = [screen["expect"] for screen in CLINIC["screens"] if "expect" in screen]
LABELS = [label for context in CONTEXTS for label in context]
MESSAGE = {"run": "r", "seq": 0, "time": 0, "visit": 1}
STATUS = MESSAGE | {"state": "resting", "in_visit": True, "feedback": True}
STATUS["model"] = {"sha256": "0", "labels": LABELS}
EVENT = MESSAGE | {"confidence": 0.5, "top": [], "start": 0, "end": 1, "at": 1, "latency_ms": 0}
FIRST_QUESTION = "How can we help?"
DELETE_BUTTON = "Stop, and delete my movements"

MOCK_CLIENT_MODULE = """
export class Subscriber extends EventTarget {
  status = null;
  stored = {};
  finished = [];
  isFailing = false;
  constructor() {
    super();
    window.client = this;
    addEventListener("finished", ({ detail }) => this.finished.push([detail.outcome, detail.answers]));
  }
  get labels() { return this.status?.model.labels; }
  get framing() { return this.status.framing; }
  on(topic, handler) {
    this.addEventListener(topic, (event) => handler(event.detail));
    return this;
  }
  emit(topic, detail) {
    if (topic === "status") this.status = detail;
    this.dispatchEvent(new CustomEvent(topic, { detail }));
  }
  async expect(labels) { this.context = labels; }
  async spell(alphabet, { candidates, length }) { this.context = [alphabet, candidates, length]; }
  async correct({ id }, label) { this.stored[id] = label; }
  async reject({ id }) { this.stored[id] = null; }
  async withdraw({ id }) {
    if (this.isFailing) throw new Error("failed");
    delete this.stored[id];
  }
}
"""


class Driver:
    """Sends messages to a kiosk that has a mock client, and presses its buttons."""

    def __init__(self):
        self._event_ids = map(str, count())

    def start_visit(self):
        self.send_message("status", STATUS)
        self.send_message("visit_started", 1)

    def send_event(self, topic, **fields):
        event_id = next(self._event_ids)
        self.send_message(topic, EVENT | {"topic": topic, "id": event_id} | fields)
        return event_id

    def send_entry(self, topic, alphabet, **fields):
        self.send_event(topic, id=None, alphabet=alphabet, **fields)

    def send_sign(self, label):
        return self.send_event("sign", label=label, display=label)

    def send_unknown(self, *suggestions, reason="unknown_sign"):
        return self.send_event("unknown", suggestions=list(suggestions), reason=reason)


class PythonDriver(Driver):
    """It is also the kiosk's mock client."""

    def __init__(self, script):
        super().__init__()
        self.stored = {}
        self.finished = []
        self._is_failing = False
        reception_type = runpy.run_path(str(RECEPTION / "reception.py"))["Reception"]
        self._reception = reception_type(self, script, "en", lambda *result: self.finished.append([*result]))

    @property
    def context(self):
        return self.expect

    def spell(self, alphabet, candidates, length):
        self.expect = [alphabet, candidates, length]

    def correct(self, event, label):
        self.stored[event.id] = label

    def reject(self, event):
        self.stored[event.id] = None

    def withdraw(self, event):
        if self._is_failing:
            raise FeedbackRefused("failed", "The directory is read-only.")
        del self.stored[event.id]

    def set_failing(self, is_failing):
        self._is_failing = is_failing

    def send_message(self, topic, message):
        if topic == "status":
            self._reception.handle_status(message and Status(**message))
        elif topic.startswith("visit_"):
            getattr(self._reception, f"handle_{topic}")(message)
        else:
            self._reception.handle_event(parse_event(topic, message))

    def _list_buttons(self):
        view = self._reception.build_view()
        return view.choices + view.keys + view.buttons + view.consent_buttons

    def list_enabled_buttons(self):
        return [button.text for button in self._list_buttons() if button.is_enabled]

    def press_button(self, text):
        (button,) = (button for button in self._list_buttons() if button.is_enabled and button.text == text)
        button.on_press()

    def list_answers(self):
        return self._reception.build_view().answers

    def read_text(self):
        view = self._reception.build_view()
        buttons = [button.text for button in self._list_buttons()]
        return "\n".join([*view.answers, view.title, view.notice, view.entry, view.consent_text, *buttons])

    def save_screenshots(self, name):
        pass


class BrowserDriver(Driver):
    def __init__(self, script, page, origin):
        super().__init__()
        self._page = page
        port = urlsplit(origin).port
        page.route("**/clinic.json", lambda route: route.fulfill(json=script))
        page.route(
            "**/edge-islr.js",
            lambda route: route.fulfill(body=MOCK_CLIENT_MODULE, content_type="text/javascript"),
        )
        page.goto(f"{origin}/reception/?lang=en&port={port}")
        page.wait_for_function("() => window.client")

    stored = property(lambda self: self._page.evaluate("client.stored"))
    finished = property(lambda self: self._page.evaluate("client.finished"))
    context = property(lambda self: self._page.evaluate("client.context"))

    def set_failing(self, is_failing):
        self._page.evaluate("value => (client.isFailing = value)", is_failing)

    def send_message(self, topic, message):
        self._page.evaluate("([topic, message]) => client.emit(topic, message)", [topic, message])

    def list_enabled_buttons(self):
        return self._page.locator("button:enabled").all_inner_texts()

    def press_button(self, text):
        self._page.get_by_role("button", name=text, exact=True).click()

    def list_answers(self):
        return self._page.locator("#answers li").all_inner_texts()

    def read_text(self):
        return self._page.locator("body").inner_text()

    def save_screenshots(self, name):
        save_screenshots(self._page, f"reception-{name}")


@pytest.fixture(params=["python", pytest.param("browser", marks=pytest.mark.slow)])
def create_driver(request):
    def start_kiosk(script):
        if request.param == "python":
            driver = PythonDriver(script)
        else:
            origin = request.getfixturevalue("serve_examples")()
            driver = BrowserDriver(script, request.getfixturevalue("page"), origin)
        driver.start_visit()
        return driver

    return start_kiosk


@pytest.fixture
def kiosk(create_driver):
    """A kiosk with the three screens of signs, at the start of a visit."""
    return create_driver(CLINIC | {"screens": CLINIC["screens"][:3]})


def start_terminal_kiosk(directory, port):
    options = ["--terminal", "--port", port, "--endpoint", read_endpoint(directory / "live.yaml")]
    return start_process(
        directory / "script.json", *options, command=[sys.executable, RECEPTION / "kiosk.py"]
    )


def test_clinic_script_expects_only_signs_of_the_starter_model():
    assert set(LABELS) <= set(read_model(ROOT / "edge_islr/model/starter.onnx").info.all_labels)


def test_visitor_finishes_by_sign_suggestion_and_touch_and_only_confirmed_events_are_stored(kiosk):
    assert "Hello!" in kiosk.read_text() and kiosk.context == CONTEXTS[0]
    assert "Get a vaccine" in kiosk.read_text() and "Get a vaccine" not in kiosk.list_enabled_buttons()
    kiosk.press_button("Yes, keep them")
    sign_id = kiosk.send_sign("vacina")
    assert kiosk.context == CONTEXTS[1] and kiosk.stored == {}

    suggestion_id = kiosk.send_unknown("filho")
    kiosk.send_unknown("aluno")  # The hand reaches for the screen.
    assert "Did you mean" in kiosk.read_text() and "My student" not in kiosk.read_text()
    kiosk.press_button("My child")
    assert kiosk.context == CONTEXTS[2] and kiosk.stored == {suggestion_id: "filho"}

    kiosk.send_unknown("medo")
    kiosk.press_button("✗ No")
    assert "sign again" in kiosk.read_text() and "Call the staff" not in kiosk.read_text()
    kiosk.send_unknown()
    kiosk.send_unknown("medo")  # The hand reaches for the screen.
    assert {"Is afraid", "Feels bad", "Call the staff"} <= set(kiosk.list_enabled_buttons())
    kiosk.press_button("Feels bad")
    assert kiosk.list_answers() == ["Get a vaccine", "My child", "Feels bad"] and not kiosk.finished
    kiosk.save_screenshots("summary")

    kiosk.press_button("✓ Confirm")
    assert kiosk.finished == [["done", ["vacina", "filho", "ruim"]]] and not kiosk.list_answers()
    assert kiosk.stored == {sign_id: "vacina", suggestion_id: "filho"}
    kiosk.save_screenshots("done")


def test_next_visitor_inherits_no_answer_language_or_consent(kiosk):
    initial_text = kiosk.read_text()
    kiosk.press_button("Yes, keep them")
    kiosk.send_sign("vacina")
    kiosk.send_unknown(reason="not_expected")
    assert "only understand the signs on this screen" in kiosk.read_text()
    kiosk.send_unknown()
    kiosk.press_button("Português")
    kiosk.press_button("Chamar a equipe")
    assert kiosk.finished == [["staff_called", ["vacina"]]]
    kiosk.send_message("visit_ended", 1)
    assert kiosk.read_text().strip() == "Stand in front of the camera to begin"
    kiosk.save_screenshots("idle")
    kiosk.send_message("visit_started", 2)
    assert kiosk.read_text() == initial_text and kiosk.context == CONTEXTS[0]
    kiosk.send_unknown("vacina")
    kiosk.press_button("Get a vaccine")
    assert kiosk.stored == {}


def test_undo_after_i_did_not_sign_keeps_the_earlier_word(kiosk):
    kiosk.press_button("Yes, keep them")
    word_id = kiosk.send_unknown("vacina")
    kiosk.press_button("Get a vaccine")
    gesture_id = kiosk.send_unknown("filho")
    kiosk.press_button("I did not sign")
    assert kiosk.stored == {word_id: "vacina", gesture_id: None}
    kiosk.press_button("↶ Undo")
    assert kiosk.list_answers() == ["Get a vaccine"] and kiosk.stored == {word_id: "vacina"}
    kiosk.press_button("↶ Undo")
    assert kiosk.list_answers() == [] and kiosk.stored == {} and kiosk.context == CONTEXTS[0]


@pytest.mark.parametrize("has_left", [False, True])
def test_failed_deletion_is_shown_as_failed_and_retried(kiosk, has_left):
    kiosk.press_button("Yes, keep them")
    kiosk.send_unknown("vacina")
    kiosk.press_button("Get a vaccine")
    kiosk.set_failing(True)
    kiosk.press_button(DELETE_BUTTON)
    assert "NOT deleted" in kiosk.read_text() and kiosk.stored
    kiosk.set_failing(False)
    if has_left:
        kiosk.send_message("visit_started", 2)
        assert "deleted" not in kiosk.read_text()
        kiosk.send_message("status", STATUS)
    else:
        kiosk.press_button("Try to delete them again")
        assert "Your movements were deleted." in kiosk.read_text()
    assert kiosk.stored == {}


def test_framing_and_faults_are_shown_and_a_fault_clears_the_answers(kiosk):
    kiosk.send_sign("vacina")
    kiosk.send_message("status", STATUS | {"state": "badly_framed", "framing": "hands_lost"})
    assert "I cannot see your hands" in kiosk.read_text() and kiosk.list_answers()
    for status, expected_text in (
        (STATUS | {"state": "no_camera"}, "The camera is not working"),
        (STATUS | {"model": {"sha256": "1", "labels": LABELS[1:]}}, f"lacks these signs: {LABELS[0]}"),
        (None, "Not connected"),
    ):
        kiosk.send_message("status", status)
        assert expected_text in kiosk.read_text() and not kiosk.list_enabled_buttons()
    kiosk.save_screenshots("offline")
    kiosk.send_message("status", STATUS)
    assert FIRST_QUESTION in kiosk.read_text() and not kiosk.list_answers()


def test_name_and_ticket_are_spelled_suggested_or_typed_and_never_stored(create_driver):
    kiosk = create_driver(CLINIC)
    for context in CONTEXTS:
        kiosk.send_sign(context[0])
    assert kiosk.context == ["letters", None, None]
    kiosk.send_entry("spelling", "letters", text="AN")
    assert "AN" in kiosk.read_text().splitlines()
    kiosk.save_screenshots("spelling")
    kiosk.send_entry("unknown", "letters", suggestions=["ANA", "ANNA"])
    kiosk.press_button("ANNA")
    assert kiosk.context == ["digits", None, 4]
    kiosk.send_entry("text", "digits", text="2000")
    assert kiosk.list_answers()[3:] == ["ANNA", "2000"] and kiosk.context == CONTEXTS[0]

    kiosk.press_button("↶ Undo")
    kiosk.press_button("I would rather type")
    for key in "221⌫0":
        kiosk.press_button(key)
    kiosk.send_entry("text", "digits", text="1111")  # The typing hand is read as digits.
    assert "OK" not in kiosk.list_enabled_buttons()
    kiosk.save_screenshots("keys")
    for text in ("0", "OK", "Yes, keep them", "✓ Confirm"):
        kiosk.press_button(text)
    assert kiosk.finished == [["done", ["vacina", "filho", "medo", "ANNA", "2200"]]]
    assert list(kiosk.stored.values()) == ["vacina", "filho", "medo"]


def test_candidates_are_never_suggested(create_driver):
    kiosk = create_driver({"screens": [{"question": "Name?", "spell": "letters", "candidates": ["Ana"]}]})
    assert kiosk.context == ["letters", ["Ana"], None]
    kiosk.send_entry("unknown", "letters", suggestions=["Ana"])
    assert "Ana" not in kiosk.read_text() and "sign again" in kiosk.read_text()


@pytest.mark.slow
def test_both_kiosks_finish_with_a_real_daemon(page, write_realtime_config, serve_examples, model, tmp_path):
    labels = ["olá", "sim", "maçã"]
    script = {"screens": [{"question": "?", "expect": [label]} for label in labels]}
    (tmp_path / "script.json").write_text(json.dumps(script))
    (tmp_path / "m.onnx").write_bytes(set_display_text(read_model(model), "olá", "<b>Bom dia</b>"))
    store = FeedbackStore(FeedbackConfig(folder=tmp_path / "field"))
    settings = {"model": "m.onnx", "feedback": {"folder": store.directory}, "wait_for_subscriber": True}
    origin = serve_examples()
    page.route("**/clinic.json", lambda route: route.fulfill(json=script))

    def press_button(text):
        page.get_by_role("button", name=text, exact=True).click()

    with start_web_daemon(write_realtime_config, labels * 20, settings, origins=[origin]) as (daemon, url):
        port = urlsplit(url).port
        assert fetch_url(f"{url}/avatar?label=absent", Authorization="").status == 404
        with page.expect_response("**/signs"):
            page.goto(f"{origin}/reception/?port={port}&lang=en")
        with start_terminal_kiosk(tmp_path, port) as terminal:
            expect(page.locator("#choices img").first).to_have_js_property("naturalWidth", 320)
            assert "    <b>Bom dia</b> > sim > maçã\n" in terminal.stdout

        press_button("Yes, keep them")
        expect(page.locator("#answers li")).to_have_text(["<b>Bom dia</b>", "sim", "maçã"])
        for width, height in VIEWPORT_SIZES:
            page.set_viewport_size({"width": width, "height": height})
            expect(page.get_by_role("button", name=DELETE_BUTTON)).to_be_in_viewport(ratio=1)
        assert not store.directory.exists()
        press_button("✓ Confirm")
        wait_until(lambda: sorted(event.label for event in store.list_events()) == sorted(labels))

        page.route("**/feedback", lambda route: route.fulfill(status=500))
        press_button(DELETE_BUTTON)
        expect(page.locator("#consent-text.error")).to_contain_text("NOT deleted")
        assert len(store.list_events()) == 3
        save_screenshots(page, "reception-deletion-failed")
        page.unroute("**/feedback")
        expect(page.locator("#consent-text")).to_have_text("Your movements were deleted.")
        assert not store.list_events() and not list(store.directory.rglob("*.npz"))

        daemon.send_signal(signal.SIGSTOP)
        expect(page.locator("#title")).to_have_text("Not connected")
        daemon.send_signal(signal.SIGCONT)
        expect(page.get_by_role("button", name="Yes, keep them")).to_be_visible()


@pytest.mark.slow
def test_both_kiosks_read_a_spelled_number_from_a_real_daemon(
    page, write_realtime_config, serve_examples, tmp_path
):
    entry = splice_entry(build_avatar_runs(), "2048", np.random.default_rng(0)).clip
    xy = np.concatenate([entry.xy] * 20)
    save_clip(Clip(xy, np.arange(len(xy)) / 30, entry.size), tmp_path / "number.npz")
    script = {"screens": CLINIC["screens"][-1:]}
    (tmp_path / "script.json").write_text(json.dumps(script))
    page.route("**/clinic.json", lambda route: route.fulfill(json=script))
    origin = serve_examples()
    settings = {"source": "number.npz"}
    with start_web_daemon(write_realtime_config, [None], settings, origins=[origin]) as (_, url):
        port = urlsplit(url).port
        page.goto(f"{origin}/reception/?port={port}")
        with start_terminal_kiosk(tmp_path, port) as terminal:
            assert "    2048\n" in dropwhile(lambda line: line != "Está tudo certo?\n", terminal.stdout)
        expect(page.locator("#answers li")).to_have_text(["2048"])
