"""The daemon recovers from faults or reports them, and never gives one visitor's signs to the next."""

import json
import os
import re
import shutil
import signal
import socket
import time
from contextlib import ExitStack

import pytest

from edge_islr.api import Subscriber
from edge_islr.core.clips import save_clip
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory, is_listening
from helpers import RELEASED, ROOT, parse_json_lines, read_endpoint, read_next_message, run_cli, start_process
from synthetic import LABEL_CYCLE, make_sign_stream
from web_client import fetch_url, iter_server_events, start_web_daemon

pytestmark = pytest.mark.slow

APP_ORIGIN = "http://localhost:8000"


def write_two_visitor_clip(path, *second_labels):
    """The first signs olá. The second appears at the same position 0.4 s later, and signs `second_labels`."""
    clip = make_sign_stream(["olá", None, *second_labels])[0]
    clip.xy[(clip.t > 3) & (clip.t < 3.4)] = float("nan")
    save_clip(clip, path)
    return path


def test_a_visit_ends_after_its_last_sign_and_before_the_next_persons_first(write_realtime_config, tmp_path):
    source = write_two_visitor_clip(tmp_path / "q.npz", "sim")
    config = write_realtime_config([None], source=source, realtime=False)
    ended_visits = []
    messages = parse_json_lines(run_cli("run", "--config", config, "--jsonl"))
    published = [
        (message["topic"], message["visit"])
        for message in messages
        if message["topic"] in ("sign", "visit_ended")
    ]
    assert published == [("sign", 1), ("visit_ended", 1), ("sign", 2), ("visit_ended", 2)]
    with Subscriber(read_endpoint(config), on_visit_ended=ended_visits.append) as events:
        run_cli("run", "--config", config, "--wait-for-subscriber")
        assert [(events.receive(5).label, list(ended_visits)) for _ in range(2)] == [
            ("olá", []),
            ("sim", [1]),
        ]


def test_replay_and_a_reconnecting_browser_omit_the_previous_visits_signs(write_realtime_config, tmp_path):
    source = write_two_visitor_clip(tmp_path / "q.npz", "sim", *[None] * 20)
    with start_web_daemon(write_realtime_config, settings={"source": source}, origins=[APP_ORIGIN]) as (
        daemon,
        url,
    ):
        run = read_next_message(daemon, "sign", label="sim")["run"]
        with fetch_url(f"{url}/events", Origin=APP_ORIGIN, Last_Event_ID=f"{run}:-1") as response:
            assert next(iter_server_events(response))[2]["label"] == "sim"
        with Subscriber(read_endpoint(tmp_path / "live.yaml"), replay=True) as events:
            assert events.receive(30).label == "sim"


@pytest.mark.parametrize("case", ["publish", "web", "address"])
def test_the_unit_starts_the_daemon_again_after_a_busy_port_or_an_address_that_is_not_up(
    write_realtime_config, tmp_path, case
):
    unit = (ROOT / "systemd/edge-islr.service").read_text()
    assert re.search(r"^RestartPreventExitStatus=(.*)", unit, re.MULTILINE)[1] == "2"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        settings = {"publish": f"tcp://127.0.0.1:{port}"} if case == "publish" else {"web": {"port": port}}
        if case == "address":  # This address is reserved for documentation, so no interface has it.
            run_cli("keys", tmp_path)
            settings = {"publish": f"tcp://192.0.2.1:{port}", "keys": "daemon.json"}
        assert (
            "Cannot" in run_cli("run", "--config", write_realtime_config([None], **settings), status=1).stderr
        )


def test_everything_works_again_after_the_runtime_directory_is_deleted(
    write_realtime_config, model, tmp_path
):
    served_model = shutil.copy(model, tmp_path / "m.onnx")
    config = tmp_path / "live.yaml"
    with start_web_daemon(write_realtime_config, settings={"model": served_model}, origins=[APP_ORIGIN]) as (
        daemon,
        url,
    ):
        read_next_message(daemon, "sign")
        shutil.rmtree(get_runtime_directory(read_endpoint(config)))
        with fetch_url(f"{url}/events", Origin=APP_ORIGIN) as response:
            assert next(iter_server_events(response))[1] == "sign"
        stages = json.loads(run_cli("status", "--config", config, "--json").stdout)["stages"]
        os.kill(stages["landmarks"]["pid"], signal.SIGKILL)  # The new process needs the other sockets.
        read_next_message(daemon, "status", state="recovering")
        read_next_message(daemon, "sign")
        assert "uses it now" in run_cli("install-model", RELEASED / "trained.onnx", "--config", config).stdout


def test_a_public_ipc_socket_that_is_deleted_is_rebound(write_realtime_config, ipc_path):
    with start_process(
        "run", "--config", write_realtime_config(LABEL_CYCLE, publish=f"ipc://{ipc_path}"), "--jsonl"
    ) as daemon:
        read_next_message(daemon, "status")
        ipc_path.unlink()
        with Subscriber(f"ipc://{ipc_path}") as events:
            assert events.receive(20).label
        daemon.terminate()
        daemon.wait()


def test_signs_from_while_the_supervisor_was_stopped_are_not_published_as_new(write_realtime_config):
    with start_process("run", "--config", write_realtime_config(LABEL_CYCLE), "--jsonl") as daemon:
        first = read_next_message(daemon, "sign")
        os.killpg(daemon.pid, signal.SIGSTOP)
        time.sleep(7)
        os.killpg(daemon.pid, signal.SIGCONT)
        sign = read_next_message(daemon, "sign")
        assert (sign["time"] - sign["at"]) - (first["time"] - first["at"]) < 1.5
        assert sign["visit"] > first["visit"] and read_next_message(daemon, "status")["late_events"] >= 2


def test_clients_that_never_read_are_evicted_and_a_new_browser_is_accepted(write_realtime_config):
    with start_web_daemon(write_realtime_config, origins=[APP_ORIGIN]) as (_, url), ExitStack() as stack:
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        for _ in range(32):
            client = stack.enter_context(socket.create_connection(address))
            client.sendall(f"GET /events HTTP/1.1\r\nHost: {url[7:]}\r\n\r\n".encode())
            client.recv(1, socket.MSG_PEEK)
        with fetch_url(f"{url}/events", Origin=APP_ORIGIN) as response:
            assert response.status == 200 and next(iter_server_events(response))[1] == "sign"


def test_a_stopped_daemon_with_a_full_backlog_does_not_block_daemon_discovery(abstract_socket_name):
    with socket.socket(socket.AF_UNIX) as stopped:
        address = f"\0{abstract_socket_name}"
        stopped.bind(address)
        stopped.listen(1)
        assert all(is_listening(address) for _ in range(9))
