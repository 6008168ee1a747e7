"""Helpers that run the command line in a subprocess and parse its output."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import onnx
import psutil
import pytest

from edge_islr.core.skeleton import BODY_PARTS, create_empty_landmarks

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
RELEASED = ROOT / "tests/released/f921deb"
RELEASED_DC9E676 = ROOT / "tests/released/dc9e676"
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "edge_islr"]
SUBSCRIBER = [sys.executable, EXAMPLES / "subscriber.py"]


needs_gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="needs GStreamer's tools")


def run_cli(*arguments, status=0):
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=1200)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_expecting_error(*arguments, status=2):
    """Run a command that must fail, and return the one line that it prints."""
    result = run_cli(*arguments, status=status)
    (line,) = result.stderr.splitlines()
    assert result.stdout == ""
    return line


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def find_free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def start_process(*arguments, command=COMMAND):
    """Run a process in a group of its own, as under a terminal, and kill it at the end if it still runs."""
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_next_message(daemon, topic, **fields):
    """Return the next matching message from a process that prints JSON lines."""
    for line in daemon.stdout:
        message = json.loads(line)
        if message["topic"] == topic and fields.items() <= message.items():
            return message
    raise AssertionError(f"The output ended before a {topic!r} message with {fields}: {daemon.stderr.read()}")


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def find_free_port():
    return int(find_free_endpoint().rpartition(":")[2])


def write_config(path, **settings):
    """Write the settings as JSON, which is valid YAML too."""
    path.write_text(json.dumps(settings, default=str))
    return path


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_s} s."
        time.sleep(0.05)


def make_metadata_editor(**changes):
    def update_metadata(path):
        graph = onnx.load(path)
        graph.metadata_props[0].value = json.dumps(json.loads(graph.metadata_props[0].value) | changes)
        onnx.save(graph, path)

    return update_metadata


def read_endpoint(config):
    return json.loads(config.read_text())["publish"]


def parse_sign_events(result):
    keys = ("label", "confidence", "top", "start", "end", "at")
    return [
        {key: message[key] for key in keys}
        for message in parse_json_lines(result)
        if message["topic"] == "sign"
    ]


def parse_landmarks(message):
    """Return the (543, 2) array of a `landmarks` message."""
    xy = create_empty_landmarks()
    for part, (rows, _) in BODY_PARTS.items():
        if message[part]:
            xy[rows] = [point or (float("nan"),) * 2 for point in message[part]]
    return xy


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")
