"""Reads the mock webcam of mock_v4l2.c, which must be preloaded, through the product and the real OpenCV.

Each line of stdin is a JSON request with `environment`, `camera` and `frame_count`. Each gets a JSON line.
"""

import ctypes
import io
import itertools
import json
import logging
import os
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from edge_islr.capture.camera import read_camera_frames
from edge_islr.core.config import CameraConfig
from edge_islr.utils.errors import CameraUnavailableError

driver = ctypes.CDLL(os.environ["LD_PRELOAD"])
for request in map(json.loads, sys.stdin):
    driver.mock_v4l2_reset()
    log = io.StringIO()
    logging.basicConfig(stream=log, level=logging.INFO, force=True)
    result = {"sizes": [], "bottom_pixels": [], "error": None}
    frames = read_camera_frames(
        Path(sys.argv[1]), CameraConfig(**request["camera"]), clock=itertools.count(step=0.1).__next__
    )
    with patch.dict(os.environ, request["environment"]), closing(frames):
        try:
            for frame in itertools.islice(frames, request["frame_count"]):
                result["sizes"].append(frame.size)
                result["bottom_pixels"].append(frame.data[-1, -1].tolist())
        except CameraUnavailableError as error:
            result["error"] = str(error)
    result["fps"] = ctypes.c_uint.in_dll(driver, "mock_v4l2_delivered_fps").value
    print(json.dumps(result | {"log": log.getvalue()}), flush=True)
