"""The `demo` command, which runs the whole daemon on a synthetic signer."""

import logging
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edge_islr.cli import options
from edge_islr.cli.client import print_message
from edge_islr.cli.run import open_daemon_with_web
from edge_islr.core.config import AVATAR, AVATAR_LOOP
from edge_islr.core.config_file import load_config

if TYPE_CHECKING:
    from edge_islr.daemon.daemon import Daemon

OTHER_NAMES = ("Ana", "Bruno", "Carla", "Luana", "Lúcia", "Luís", "Marcos", "Paula")
"""The candidates besides the name that the avatar spells."""

log = logging.getLogger(__name__)


def run_demo(
    headless: Annotated[
        bool, Option("--headless", help="Play once, as fast as possible, with no console.")
    ] = False,
    jsonl: options.JsonLines = False,
    config: options.ConfigFile = None,
    publish: options.Publish = None,
    backend: options.Backend = None,
) -> None:
    """Recognise LIBRAS signs and a spelled name from a synthetic signer. Needs no camera and no files."""
    read_config = partial(
        load_config,
        config,
        source=AVATAR if headless else AVATAR_LOOP,
        realtime=not headless,
        web=None if headless else {"console": True, "port": 0},
        publish=publish,
        backend=backend,
    )
    with open_daemon_with_web(read_config, print_message if jsonl else _print_event) as daemon:
        log.info("The signer is synthetic: a drawing, which says nothing about accuracy on real people.")
        _print_spelled_name(daemon, jsonl)
        if daemon.web:
            _open_browser(daemon.web.url)
        daemon.run()


def _open_browser(url: str) -> None:
    """Open `url`, but only on a desktop: elsewhere, a text browser would take over the terminal."""
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        command = [sys.executable, "-I", "-m", "webbrowser", url]
        subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )


def _print_spelled_name(daemon: "Daemon", jsonl: bool) -> None:
    """Open a spelling context, and print its events for the interval in which the avatar spells.

    An app would change its context when it asks for a name, but the avatar does not wait to be asked.
    """
    from edge_islr.capture.avatar import DEMO_NAME
    from edge_islr.daemon.sockets.context_requests import describe_context

    sequence_numbers: Counter[str] = Counter()

    def print_entry(topic: str, message: dict[str, Any]) -> None:
        if _get_reference(message) != DEMO_NAME:
            return
        if jsonl and topic != "unknown":  # That topic's sequence numbers are those of the public events.
            print_message(topic, message | {"seq": sequence_numbers[topic]})
            sequence_numbers[topic] += 1
        elif not jsonl and topic != "spelling":
            _print_comparison("spelled", message.get("text"), message)

    description = describe_context(spell="letters", candidates=[DEMO_NAME, *OTHER_NAMES])
    daemon.supervisor.sessions.set_context("stdout", None, description, print_entry)


def _print_event(topic: str, message: dict[str, Any]) -> None:
    from edge_islr.capture.avatar import DEMO_SIGNS

    if topic == "sign" or (topic == "unknown" and _get_reference(message) in DEMO_SIGNS):
        _print_comparison("signed", message.get("label"), message)


def _print_comparison(verb: str, result: str | None, message: dict[str, Any]) -> None:
    comparison = f"{verb + ' ' + _get_reference(message):<18} recognised {result or '(unknown)':<11}"
    print(f"{message['start']:6.1f} s  {comparison} {message['confidence']:.2f}", flush=True)


def _get_reference(message: dict[str, Any]) -> str:
    """Return what the avatar signed or spelled during the event."""
    from edge_islr.capture.avatar import get_sign_at

    return get_sign_at((message["start"] + message["end"]) / 2)
