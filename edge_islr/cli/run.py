"""The `run` command."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edge_islr.cli import options
from edge_islr.cli.client import print_message
from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.recognition.spelling.context import Alphabet, read_candidates
from edge_islr.utils.errors import BadInput

if TYPE_CHECKING:
    from edge_islr.daemon.daemon import Daemon
    from edge_islr.daemon.sockets.context_requests import ContextDescription
    from edge_islr.daemon.sockets.publisher import PublishCallback


def run_daemon(
    source: options.Source = None,
    model: options.Model = None,
    config: options.ConfigFile = None,
    publish: options.Publish = None,
    jsonl: options.JsonLines = False,
    expect: options.ExpectedLabels = None,
    spell: Annotated[Alphabet | None, Option(help="Read spelled entries instead of signs.")] = None,
    candidates: Annotated[
        Path | None, Option(help="With --spell: a file with one allowed entry a line.")
    ] = None,
    length: Annotated[int | None, Option(help="With --spell: the number of characters of an entry.")] = None,
    realtime: Annotated[bool | None, Option(help="Play a file as a camera would.")] = None,
    wait_for_subscriber: Annotated[bool | None, Option(help="Start when somebody has subscribed.")] = None,
    wait_for_camera: Annotated[bool | None, Option(help="Start even if the camera is absent.")] = None,
    console: Annotated[bool, Option("--console", help="Serve the web console, on loopback.")] = False,
    teach: Annotated[
        Path | None, Option(help="Let the console record into this data set, and teach.")
    ] = None,
    tracker: options.Tracker = None,
    backend: options.Backend = None,
) -> None:
    """Run the daemon, until its file ends or it is stopped. SIGHUP reloads its config and model."""
    web_overrides: dict[str, Any] | None = {"console": True} if console else None
    if teach:
        web_overrides = {"console": True, "teach": teach}
    read_config = partial(
        load_config,
        config,
        source=source,
        model=model,
        publish=publish,
        realtime=realtime,
        wait_for_subscriber=wait_for_subscriber,
        wait_for_camera=wait_for_camera,
        web=web_overrides,
        tracker=tracker,
        backend=backend,
    )
    description = _describe_printed_context(expect, spell, candidates, length)
    if description and not jsonl:
        raise BadInput(
            f"--{'spell' if spell else 'expect'} selects the events that --jsonl prints. Add --jsonl."
        )
    with open_daemon_with_web(read_config, print_message if jsonl and not description else None) as daemon:
        if description:
            _print_context_messages(daemon, description)
        daemon.run()


def _describe_printed_context(
    expected_labels: list[str] | None,
    alphabet: Alphabet | None,
    candidates_path: Path | None,
    length: int | None,
) -> "ContextDescription | None":
    from edge_islr.daemon.sockets.context_requests import describe_context

    if not alphabet:
        if candidates_path or length is not None:
            raise BadInput(
                "--candidates and --length apply to spelling. Add --spell letters or --spell digits."
            )
        return describe_context(expected_labels) if expected_labels else None
    if expected_labels:
        raise BadInput("--expect and --spell are two kinds of context. Give one of them.")
    candidates = read_candidates(candidates_path, alphabet) if candidates_path else None
    return describe_context(None, alphabet, candidates, length)


def _print_context_messages(daemon: "Daemon", description: "ContextDescription") -> None:
    """Print the events of a context instead of the public ones, which the subscribers still get."""

    def print_unless_event(topic: str, message: dict[str, Any]) -> None:
        if topic not in ("sign", "unknown", "partial", "replay"):
            print_message(topic, message)

    daemon.supervisor.sessions.set_context("stdout", None, description, print_message)
    daemon.publisher.publish_callbacks.append(print_unless_event)


@contextmanager
def open_daemon_with_web(
    read_config: Callable[[], Config], on_message: "PublishCallback | None"
) -> Iterator["Daemon"]:
    """Open the daemon, and its web server if the config enables it. `on_message` receives every message."""
    from edge_islr.daemon.daemon import open_daemon

    with open_daemon(read_config) as daemon, ExitStack() as stack:
        if daemon.get_active_config().config.web.is_enabled:
            daemon.supervisor.start_stages()  # The stages load their networks while the server is imported.
            from edge_islr.web.server import Server

            daemon.attach_web_server(stack.enter_context(closing(Server(daemon))))
        if on_message:
            daemon.publisher.publish_callbacks.append(on_message)
        yield daemon
