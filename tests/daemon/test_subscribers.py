"""Subscribers that are slow, late, remote or unauthorised."""

import asyncio
import json
import os
import queue
import shutil
import stat
import sys
from contextlib import contextmanager

import pytest
import zmq

from edge_islr.api import Subscriber
from edge_islr.core.clips import save_clip
from edge_islr.daemon.sockets.control import send_request
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory
from edge_islr.daemon.sockets.wire import receive_message
from helpers import (
    EXAMPLES,
    SUPPORT,
    find_free_port,
    parse_json_lines,
    parse_landmarks,
    read_endpoint,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
)
from synthetic import LABEL_CYCLE, make_sign_stream

pytestmark = pytest.mark.slow


@contextmanager
def open_raw_subscriber(endpoint, topic):
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.linger = 0
        subscriber.rcvtimeo = 60_000
        subscriber.rcvhwm, subscriber.rcvbuf = 1, 1024
        subscriber.subscribe(topic)
        subscriber.connect(endpoint)
        yield subscriber


def test_a_subscriber_that_reads_nothing_does_not_affect_another(write_realtime_config):
    config = write_realtime_config(LABEL_CYCLE[:45], realtime=False, landmarks=True, wait_for_subscriber=True)
    with (
        open_raw_subscriber(read_endpoint(config), ""),
        Subscriber(read_endpoint(config)) as active_subscriber,
    ):
        messages = parse_json_lines(run_cli("run", "--config", config, "--jsonl"))
        assert [active_subscriber.receive(10).label for _ in range(45)] == LABEL_CYCLE[:45]
    landmark_messages = [message for message in messages if message["topic"] == "landmarks"]
    assert len(landmark_messages) > 1500  # This exceeds the idle subscriber's high-water mark.
    assert parse_landmarks(landmark_messages[9]) == pytest.approx(
        make_sign_stream(LABEL_CYCLE[:1])[0].xy[9], abs=1e-5, nan_ok=True
    )


def test_a_late_subscriber_can_fetch_this_visits_signs_and_no_earlier_ones(write_realtime_config, tmp_path):
    labels = ["olá", "sim", None, "maçã", *[None] * 20]
    config = write_realtime_config(labels)
    clip, _ = make_sign_stream(labels)
    clip.xy[(clip.t > 6) & (clip.t < 8)] = float("nan")
    save_clip(clip, tmp_path / "live.npz")

    def fetch_replay_labels():
        with open_raw_subscriber(read_endpoint(config), "replay") as subscriber:
            return [sign["label"] for sign in receive_message(subscriber)[1]["signs"]]

    with start_process("run", "--config", config, "--jsonl") as daemon:
        read_next_message(daemon, "sign", label="sim")
        assert fetch_replay_labels() == ["olá", "sim"]
        read_next_message(daemon, "visit_ended")
        assert fetch_replay_labels() == []
        read_next_message(daemon, "sign", label="maçã", visit=2)
        assert (
            fetch_replay_labels()
            == [
                sign["label"]
                for sign in send_request(get_runtime_directory(read_endpoint(config)), "replay")["signs"]
            ]
            == ["maçã"]
        )
        with (
            Subscriber(read_endpoint(config)) as new_subscriber,
            start_process("listen", "--config", config, "--replay") as listener,
        ):
            assert "maçã" in listener.stdout.readline() and new_subscriber.receive(0.5) is None


def test_the_api_fetches_what_it_missed_while_its_link_was_down(write_realtime_config):
    config = write_realtime_config(LABEL_CYCLE)
    port = find_free_port()
    relay = [
        sys.executable,
        SUPPORT / "relay.py",
        port,
        read_endpoint(config).rpartition(":")[2],
    ]
    with (
        start_process("run", "--config", config, "--jsonl", "--wait-for-subscriber") as daemon,
        Subscriber(f"tcp://127.0.0.1:{port}") as events,
    ):
        with start_process(*relay, command=[]):
            received = [events.receive(60)]
        read_next_message(daemon, "sign", seq=2)
        with start_process(*relay, command=[]):
            received += [events.receive(60) for _ in range(3)]
    assert sorted((event.seq, event.label) for event in received) == list(enumerate(LABEL_CYCLE[:4]))


def test_an_app_gets_signs_that_it_does_not_expect_as_unknown_also_with_asyncio(write_realtime_config):
    config = write_realtime_config(LABEL_CYCLE[:3], realtime=False, wait_for_subscriber=True)

    async def receive_three_events(events):
        received = []
        async for event in events:
            received.append((event.topic, event.label))
            events.expect = ["mac\u0327a\u0303"]
            if len(received) == 3:
                return received

    with Subscriber(read_endpoint(config)) as events, start_process("run", "--config", config):
        received = asyncio.run(asyncio.wait_for(receive_three_events(events), 60))
    assert received == [("sign", "olá"), ("sign", "maçã"), ("unknown", None)]


def test_only_a_subscriber_with_listed_keys_receives_from_a_daemon_that_has_keys(
    write_realtime_config, tmp_path
):
    run_cli("keys", tmp_path / "keys", "desk")
    run_cli("keys", tmp_path / "keys", "door")
    assert "already" in run_expecting_error("keys", tmp_path / "keys", "desk")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "keys").iterdir()} == {0o600}
    public, secret = (key.decode() for key in zmq.curve_keypair())
    unlisted = json.loads((tmp_path / "keys/desk.json").read_text()) | {"public": public, "secret": secret}
    (tmp_path / "unlisted.json").write_text(json.dumps(unlisted))
    config = write_realtime_config(
        LABEL_CYCLE[:2], realtime=False, wait_for_subscriber=True, keys="keys/daemon.json"
    )
    with (
        Subscriber(read_endpoint(config)) as unencrypted,
        Subscriber(read_endpoint(config), keys=tmp_path / "unlisted.json") as unauthorized,
        start_process("run", "--config", config, "--jsonl") as daemon,
    ):
        for _ in range(2):
            read_next_message(daemon, "status", state="waiting")
        with Subscriber(read_endpoint(config), keys=tmp_path / "keys/desk.json") as desk:
            assert [desk.receive(60).label for _ in range(2)] == LABEL_CYCLE[:2]
        assert daemon.wait(30) == 0 and unencrypted.receive(0) is None and unauthorized.receive(0) is None
    assert "subscriber's keys" in run_expecting_error(
        "run", "--config", write_realtime_config([None], keys="keys/desk.json")
    )
    assert "edge-islr keys" in run_expecting_error("run", "--publish", f"tcp://*:{find_free_port()}")


def test_two_daemons_serve_two_sources_from_a_deep_directory_on_private_sockets(
    write_realtime_config, tmp_path, monkeypatch
):
    deep_directory = tmp_path / ("pasta-funda-" * 12)
    deep_directory.mkdir()
    monkeypatch.chdir(deep_directory)
    monkeypatch.setenv("TMPDIR", str(deep_directory))
    first_config, second_config = (
        write_realtime_config(["olá"] * 20, "one"),
        write_realtime_config(["sim"] * 20, "two"),
    )
    with (
        start_process("run", "--config", first_config, "--jsonl") as first,
        start_process("run", "--config", second_config, "--jsonl") as second,
    ):
        for daemon, config, label in ((first, first_config, "olá"), (second, second_config, "sim")):
            sign = read_next_message(daemon, "sign")
            assert (sign["label"], sign["run"]) == (
                label,
                json.loads(run_cli("status", "--config", config, "--json").stdout)["run"],
            )
            assert stat.S_IMODE(get_runtime_directory(read_endpoint(config)).stat().st_mode) == 0o700


def test_the_mqtt_bridge_passes_signs_to_mosquitto(write_realtime_config):
    mqtt = pytest.importorskip("paho.mqtt.client")
    port = find_free_port()
    if not (mosquitto := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs Mosquitto")
    config = write_realtime_config(LABEL_CYCLE[:2], realtime=False, wait_for_subscriber=True)
    received = queue.SimpleQueue()
    with start_process("-p", port, command=[mosquitto]) as broker:
        # An earlier line, written before the broker listens, has this word in its middle.
        assert any(line.endswith(" running\n") for line in broker.stderr)
        app = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        app.on_subscribe = lambda *_: received.put("ready")
        app.on_message = lambda *call: received.put(call[2])
        app.connect("127.0.0.1", port)
        app.subscribe("edge-islr/sign", qos=1)
        app.loop_start()
        assert received.get(timeout=60) == "ready"
        with start_process(
            "127.0.0.1", port, read_endpoint(config), command=[sys.executable, EXAMPLES / "mqtt_bridge.py"]
        ):
            run_cli("run", "--config", config)
            assert [json.loads(received.get(timeout=60).payload)["label"] for _ in range(2)] == LABEL_CYCLE[
                :2
            ]
        app.loop_stop()
