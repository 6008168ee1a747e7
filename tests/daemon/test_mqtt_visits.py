"""The MQTT example ends visits, and keeps no word for a later subscriber."""

import json
import os
import queue
import shutil
import sys

import pytest

from helpers import EXAMPLES, find_free_port, read_endpoint, run_cli, start_process


@pytest.mark.slow
def test_the_bridge_ends_a_visit_after_its_words_and_when_it_is_killed(write_realtime_config):
    mqtt = pytest.importorskip("paho.mqtt.client")
    if not (mosquitto := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs Mosquitto")
    port = find_free_port()
    config = write_realtime_config(["olá"], realtime=False, wait_for_subscriber=True)
    messages = queue.SimpleQueue()

    def receive_visit(topic):
        message = messages.get(timeout=60)
        # A message with QoS 0 is neither queued during an outage nor sent again.
        assert (message.topic, message.qos) == (f"edge-islr/{topic}", 0)
        return json.loads(message.payload)["visit"]

    with start_process("-p", port, command=[mosquitto]) as broker:
        assert any(line.endswith(" running\n") for line in broker.stderr)
        app = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        app.on_subscribe = lambda *_: messages.put("subscribed")
        app.on_message = lambda *arguments: messages.put(arguments[2])
        app.connect("127.0.0.1", port)
        app.subscribe("edge-islr/#", qos=1)
        app.loop_start()
        assert messages.get(timeout=60) == "subscribed"
        command = [sys.executable, EXAMPLES / "mqtt_bridge.py"]
        with start_process("127.0.0.1", port, read_endpoint(config), command=command) as bridge:
            assert receive_visit("visit_ended") is None
            run_cli("run", "--config", config)
            assert (receive_visit("sign"), receive_visit("visit_ended")) == (1, 1)
            bridge.kill()
            assert receive_visit("visit_ended") is None
        app.subscribe("edge-islr/#", qos=1)  # A retained word would arrive now, before the probe.
        assert messages.get(timeout=60) == "subscribed"
        app.publish("edge-islr/probe", '{"visit": 0}')
        assert receive_visit("probe") == 0
        app.loop_stop()
