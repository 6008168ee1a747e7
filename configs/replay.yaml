# Play a recording to an app under development, as if it came from a camera:
#   edge-islr run --config replay.yaml --source recording.mp4 --model signs.onnx

realtime: true

# Nothing is played until the app has subscribed, so it misses no event.
wait_for_subscriber: true

# Not the default port, so that it can run beside a live daemon.
publish: tcp://127.0.0.1:5571
