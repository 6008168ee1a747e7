"""The reception kiosk in Python: a full-screen window, or text with --terminal. Escape closes the window.

edge-islr run --config configs/browser.yaml      # its web server provides the avatar and the display texts
python examples/reception/kiosk.py
"""

import argparse
import json
import select
import sys
import urllib.request
from pathlib import Path

from edge_islr.api import Failure, Status, Subscriber
from reception import Reception, View

POLL_INTERVAL_S = 0.05
HTTP_TIMEOUT_S = 10


class Terminal:
    """Prints each new view. To press a button, type its number and Enter."""

    def __init__(self) -> None:
        self._view: View | None = None
        self._inputs = [sys.stdin]

    def show_view(self, view: View) -> None:
        buttons = view.choices + view.keys + view.buttons + view.consent_buttons
        if view != self._view:
            self._view = view
            options = [f"[{n}] {b.text}" if b.is_enabled else b.text for n, b in enumerate(buttons, 1)]
            lines = [
                " > ".join(view.answers),
                view.notice,
                view.entry,
                view.consent_text,
                " | ".join(options),
            ]
            if sys.stdout.isatty():
                print("\033[H\033[2J\033[3J", end="")  # Clears the screen and the scrollback.
            print(view.title, *filter(None, lines), sep="\n    ", flush=True)
        if select.select(self._inputs, [], [], 0)[0]:
            line = sys.stdin.readline()
            if not line:
                self._inputs = []
            enabled = {str(number): button for number, button in enumerate(buttons, 1) if button.is_enabled}
            if button := enabled.get(line.strip()):
                button.on_press()


def notify_staff(outcome: str, answers: list[str]) -> None:
    """Replace this with a request to your own queue or staff system. `outcome` is done or staff_called."""
    print(json.dumps({"outcome": outcome, "answers": answers}, ensure_ascii=False), flush=True)


def fetch_bytes(url: str) -> bytes | None:
    """Return None if the daemon has no web server, or no such resource."""
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=HTTP_TIMEOUT_S) as response:
            return response.read()
    except OSError:
        return None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("script", nargs="?", type=Path, default=Path(__file__).with_name("clinic.json"))
    parser.add_argument("--endpoint", help="the daemon's `publish` endpoint")
    parser.add_argument("--port", type=int, default=5580, help="the daemon's `web.port`")
    parser.add_argument("--lang", choices=("pt", "en"), default="pt", help="the language of each new visit")
    parser.add_argument("--terminal", action="store_true", help="print text in place of opening a window")
    arguments = parser.parse_args()
    try:
        arguments.script = json.loads(arguments.script.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.script}: {error}")
    return arguments


def run_kiosk(arguments: argparse.Namespace) -> None:
    daemon_url = f"http://127.0.0.1:{arguments.port}"
    model_hash = None
    if arguments.terminal:
        screen = Terminal()
    else:
        from window import Window  # Tk is an optional part of Python.

        screen = Window(lambda query: fetch_bytes(f"{daemon_url}/avatar?{query}"))

    def handle_status(status: Status | None) -> None:
        nonlocal model_hash
        if status and status.model and status.model.sha256 != model_hash:
            model_hash = status.model.sha256
            reception.display_texts = json.loads(fetch_bytes(f"{daemon_url}/signs") or "{}")
            if not arguments.terminal:
                screen.clear_animations()
        reception.handle_status(status)

    with Subscriber(
        arguments.endpoint,
        on_visit_started=lambda visit: reception.handle_visit_started(visit),
        on_visit_ended=lambda visit: reception.handle_visit_ended(visit),
        on_status=handle_status,
    ) as events:
        reception = Reception(events, arguments.script, arguments.lang, notify_staff)
        while True:
            screen.show_view(reception.build_view())
            if event := events.receive(POLL_INTERVAL_S):
                reception.handle_event(event)


if __name__ == "__main__":
    try:
        run_kiosk(parse_arguments())
    except Failure as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
