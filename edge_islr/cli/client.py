"""The commands that connect to a running daemon: `listen`, `status` and `reload`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.terminal import escape_control_characters

log = logging.getLogger(__name__)


def print_events(
    config: options.ConfigFile = None,
    publish: options.Publish = None,
    keys: Annotated[Path | None, Option(help="A subscriber's file from `edge-islr keys`.")] = None,
    replay: Annotated[bool, Option("--replay", help="Begin with this visit's signs so far.")] = False,
    jsonl: options.JsonLines = False,
) -> None:
    """Print a daemon's events as they happen."""
    from edge_islr.api.connection import iter_messages
    from edge_islr.api.subscriber import Subscriber

    settings = load_config(config, publish=publish, keys=keys)
    if jsonl:
        for topic, message in iter_messages(settings, replay=replay):
            print_message(topic, message)
    events = Subscriber(settings.publish, keys=settings.keys, replay=replay)
    log.info("Waiting for signs from %s. Ctrl-C stops.", settings.publish)
    for event in events:
        label = escape_control_characters(event.label or "(unknown)")
        print(f"{event.start:8.2f} s  {label}  {event.confidence:.2f}", flush=True)


def print_status(
    config: options.ConfigFile = None, publish: options.Publish = None, as_json: options.Json = False
) -> None:
    """Print a running daemon's health."""
    from edge_islr.daemon.sockets.control import send_request
    from edge_islr.recognition.presence import FRAMING_HINTS

    status = send_request(_find_runtime_directory(config, publish), "status")
    if as_json:
        print(json.dumps(status))
        return
    framing = f" ({status['framing']})" if status["state"] == "badly_framed" else ""
    print(f"{status['state']}{framing}, publishing on {escape_control_characters(status['publish'])}")
    if framing:
        print(FRAMING_HINTS[status["framing"]])
    if status["problem"]:
        print(escape_control_characters(status["problem"]))
    print(f"{status['fps']} fps; {status['frames']} frames, {status['skipped']} skipped")
    if "model" in status:
        model = status["model"]
        print(f"model {model['sha256'][:12]}, {len(model['labels'])} signs, on {status['backend']}")
    for name, stage in status["stages"].items():
        latency = "" if stage["latency_ms"] is None else f", {stage['latency_ms']} ms"
        print(f"{name}: pid {stage['pid']}, {stage['restarts']} restarts{latency}")


def request_reload(config: options.ConfigFile = None, publish: options.Publish = None) -> None:
    """Make a running daemon reload its config and model, as SIGHUP does, and wait for the result."""
    from edge_islr.daemon.sockets.control import reload_daemon

    reload_daemon(_find_runtime_directory(config, publish))


def print_message(topic: str, message: dict[str, Any]) -> None:
    print(json.dumps({"topic": topic, **message}, default=repr), flush=True)


def _find_runtime_directory(config: Path | None, publish: str | None) -> Path:
    """Return the runtime directory of the daemon that --config or --publish names, or of the default one."""
    from edge_islr.daemon.sockets.control import find_daemon

    return find_daemon(
        load_config(config, publish=publish, for_socket=False).publish if config or publish else None
    )
