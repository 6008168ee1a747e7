"""Prints each sign as JSON. With labels, it recognises in their context.

python subscriber.py [ENDPOINT [LABEL ...]]
"""

import json
import secrets
import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.SUB)
prefix = f"@{secrets.token_hex(16)}/" if sys.argv[2:] else ""
if prefix:
    socket.subscribe(prefix)
    socket.subscribe(f"{prefix}1 {json.dumps({'expect': sys.argv[2:]})}")
else:
    socket.subscribe("sign")
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570")
while True:
    topic, body = socket.recv_multipart()
    message = msgpack.unpackb(body)
    if message.get("refusal"):
        sys.exit(message["refusal"]["message"])
    if topic.decode() == f"{prefix}sign":
        print(json.dumps(message), flush=True)
