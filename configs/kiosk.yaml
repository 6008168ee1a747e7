# A kiosk with a USB camera:  edge-islr run --config kiosk.yaml
# These are the defaults. docs/config.md has every key. Paths are relative to this file.

# The name in messages and metrics. {host} is the host name.
device: "{host}"

# Better: the camera's path under /dev/v4l/by-id/, which survives replugging.
source: 0

# From `edge-islr train`. Without it, the starter model is used.
# model: signs.onnx

# Where subscribers connect: tcp://127.0.0.1:PORT or ipc://PATH.
publish: tcp://127.0.0.1:5570

camera:
  # What to ask of the camera. The frame rate has priority over the size, and the log gives the result.
  width: 640
  height: 480
  fps: 30
  # For a camera on its side or upside down: turn the picture clockwise by 90, 180 or 270 degrees.
  rotate: 0
  # Only somebody whose neck is in this part of the picture is read: narrow it to keep a queue out.
  region:
    left: 0
    top: 0
    right: 1
    bottom: 1

recognition:
  # In place of the model's own threshold. Higher gives fewer wrong words and more `unknown`.
  # min_confidence: 0.8

web:
  # /health and /metrics, on loopback.
  # port: 5580
  # The same two pages for Prometheus on another machine. See docs/fleet.md.
  # metrics_address: 0.0.0.0:5581
  # Captions for the kiosk's own screen, at http://127.0.0.1:5580/?kiosk
  # console: true

feedback:
  # Stores the events that an app confirms or corrects, for the review page. Ask each visitor first.
  # folder: feedback
  max_megabytes: 100
