"""A local RTSP camera, served by rtsp_server.py."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from helpers import SUPPORT, start_process

PASSWORD = "s3cret!word"
RTSP_PROBE = """
import gi
gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gst, GstRtspServer
Gst.init(None)
assert all(map(Gst.ElementFactory.find, ("qtdemux", "rtph264pay", "rtpbin", "appsink")))
"""


@contextmanager
def start_rtsp_server(video, port, *tls_files):
    command = ["/usr/bin/python3", SUPPORT / "rtsp_server.py"]
    if (
        not shutil.which(command[0])
        or subprocess.run([command[0], "-c", RTSP_PROBE], capture_output=True).returncode
    ):
        pytest.skip("needs Debian's python3-gi, gir1.2-gst-rtsp-server-1.0 and gstreamer1.0-plugins-good")
    with start_process(video, port, PASSWORD, *tls_files, command=command) as server:
        assert server.stdout.readline() == "serving\n", server.stderr.read()
        yield server
