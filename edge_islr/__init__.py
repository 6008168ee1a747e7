"""Isolated sign language recognition: capture, landmarks, features, classifier."""

import os

# These libraries send telemetry by default and read their opt-out variable at import, so it is set before
# any submodule can import them. Child processes inherit it.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")

# A camera failure is reported once, by this package.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
