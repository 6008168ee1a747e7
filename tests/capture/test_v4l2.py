"""Mode negotiation, exposure and damaged buffers, with the real OpenCV on a mock V4L2 driver."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import SUPPORT

pytestmark = pytest.mark.slow

# The modes of a typical USB 2 webcam, and of one that has no compression.
RAW_MODES = "YUYV 640 480 30 YUYV 640 360 30 YUYV 960 540 15 YUYV 1280 720 10"
WEBCAM_MODES = f"{RAW_MODES} MJPG 640 480 30 MJPG 1280 720 30"
HD = {"width": 1280, "height": 720}
RGB_COLOUR = (200, 30, 90)
JPEG = cv2.imencode(".jpg", np.full((720, 1280, 3), RGB_COLOUR[::-1], np.uint8))[1].tobytes()


@pytest.fixture(scope="module")
def read_mock_camera(tmp_path_factory):
    if not (shutil.which("cc") and Path("/usr/include/linux/videodev2.h").exists()):
        pytest.skip("needs a C compiler and the kernel's headers")
    directory = tmp_path_factory.mktemp("v4l2")
    library = directory / "mock_v4l2.so"
    device = directory / "video0"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SUPPORT / "mock_v4l2.c"], check=True)
    device.write_bytes(JPEG.ljust(2 << 20, b"\0") * 4)
    with subprocess.Popen(
        [sys.executable, SUPPORT / "mock_v4l2_client.py", device],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"LD_PRELOAD": str(library)},
    ) as client:

        def read_frames(camera, modes=WEBCAM_MODES, buffer_sizes=None, frame_count=1, is_dim=False):
            environment = {
                "MOCK_V4L2_MODES": modes,
                "MOCK_V4L2_BUFFER_SIZES": " ".join(map(str, buffer_sizes or [len(JPEG)])),
            } | ({"MOCK_V4L2_DIM": "1"} if is_dim else {})
            request = {"environment": environment, "camera": camera, "frame_count": frame_count}
            print(json.dumps(request), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        yield read_frames


@pytest.mark.parametrize(
    ("camera", "modes", "expected_mode", "expected_warning"),
    [
        ({}, WEBCAM_MODES, "640×480 YUYV at 30 fps", None),
        (HD, WEBCAM_MODES, "1280×720 MJPG at 30 fps", None),
        (HD | {"fps": 10}, WEBCAM_MODES, "1280×720 YUYV at 10 fps", None),
        (HD, RAW_MODES, "640×360 YUYV at 30 fps", None),
        (HD | {"format": "YUYV"}, WEBCAM_MODES, "640×360 YUYV at 30 fps", None),
        (HD | {"fps": 60}, WEBCAM_MODES, "1280×720 MJPG at 30 fps", "does not reach 60 fps"),
        ({"format": "MJPG"}, RAW_MODES, "640×480 YUYV at 30 fps", "has no MJPG format"),
    ],
)
def test_mode_has_the_frame_rate_and_is_logged(
    read_mock_camera, camera, modes, expected_mode, expected_warning
):
    result = read_mock_camera(camera, modes)
    ((width, height),) = result["sizes"]
    assert f"delivers {expected_mode}" in result["log"]
    assert expected_mode.startswith(f"{width}×{height}") and expected_mode.endswith(f" {result['fps']} fps")
    assert expected_warning in result["log"] if expected_warning else "WARNING" not in result["log"]


def test_frame_rate_is_constant_in_dim_light(read_mock_camera):
    assert read_mock_camera({}, is_dim=True)["fps"] == 30


def test_empty_and_truncated_mjpg_buffers_are_skipped(read_mock_camera):
    intact = len(JPEG)
    # OpenCV discards the first buffer. After the four intact ones, every buffer is empty.
    sizes = [intact, 0, intact, 0, 0, intact, 40, intact, intact // 2, intact, 0]
    result = read_mock_camera(HD, buffer_sizes=sizes, frame_count=20)
    np.testing.assert_allclose(result["bottom_pixels"], [RGB_COLOUR] * 4, atol=3)
    assert "damaged frames" in result["error"]
