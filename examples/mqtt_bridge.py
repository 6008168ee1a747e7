"""Passes each sign, and the end of each visit, to an MQTT broker as JSON.

python -m pip install paho-mqtt
python mqtt_bridge.py [BROKER_HOST [BROKER_PORT [ENDPOINT]]]
"""

import json
import sys

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge_islr.api import Subscriber

VISIT_ENDED_TOPIC = "edge-islr/visit_ended"
KEEPALIVE_S = 5
UNKNOWN_VISIT = json.dumps({"visit": None})


def main(host: str = "127.0.0.1", port: str = "1883", endpoint: str | None = None) -> None:
    broker = Client(CallbackAPIVersion.VERSION2)

    def publish_visit_ended(visit: int) -> None:
        broker.publish(VISIT_ENDED_TOPIC, json.dumps({"visit": visit}))

    # A visit can end during an outage, so apps are told to clear their words before and after one.
    broker.will_set(VISIT_ENDED_TOPIC, UNKNOWN_VISIT)
    broker.on_connect = lambda *_: broker.publish(VISIT_ENDED_TOPIC, UNKNOWN_VISIT)
    broker.connect(host, int(port), KEEPALIVE_S)
    broker.loop_start()  # This loop also reconnects to the broker.
    for event in Subscriber(endpoint, on_visit_ended=publish_visit_ended):
        # QoS 0 and no retention, since a queued word would be delivered during another person's visit.
        # The label stays out of the topic, where / + and # have meanings.
        broker.publish(f"edge-islr/{event.topic}", event.model_dump_json())


if __name__ == "__main__":
    main(*sys.argv[1:])
