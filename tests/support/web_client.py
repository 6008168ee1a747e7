"""A daemon with its web server on, and HTTP requests to it."""

import fcntl
import json
import urllib.error
import urllib.request
from contextlib import contextmanager
from itertools import takewhile

from edge_islr.web.operator_token import load_token
from helpers import find_free_port, read_next_message, start_process
from synthetic import LABEL_CYCLE


@contextmanager
def start_web_daemon(write_realtime_config, labels=LABEL_CYCLE, settings=None, **web):
    port = find_free_port()
    config = write_realtime_config(labels, web={"port": port} | web, **(settings or {}))
    with start_process("run", "--config", config, "--jsonl") as daemon:
        # A browser test reads nothing for a while, and the daemon blocks when its stdout pipe is full.
        fcntl.fcntl(daemon.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        read_next_message(daemon, "status")
        yield daemon, f"http://127.0.0.1:{port}"


def fetch_url(url, data=None, **headers):
    """Send a request with the operator's token, unless `Authorization` is given."""
    headers.setdefault("Authorization", f"Bearer {load_token()}")
    request = urllib.request.Request(
        url, data, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    except urllib.error.HTTPError as error_response:
        return error_response


def iter_server_events(response):
    """Yield (id, topic, message) for each `sign` and `unknown` event of a response."""
    while lines := [line.decode().strip().partition(": ")[2] for line in takewhile(bytes.strip, response)]:
        if len(lines) == 3 and lines[1] in ("sign", "unknown"):
            yield lines[0], lines[1], json.loads(lines[2])
