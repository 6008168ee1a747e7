"""Reads GStreamer pipelines, which a Jetson's CSI camera needs, from a `gst-launch-1.0` child process."""

import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

import av

from edge_islr.capture.decoding import FrameConverter
from edge_islr.capture.frame import Frame
from edge_islr.utils.errors import BadInput, CameraUnavailableError, Failure

LAUNCHER = "gst-launch-1.0"
# y4menc writes other sizes with padding that the format does not allow. The sink has its own file descriptor,
# because NVIDIA's camera element prints to standard output.
SINK_TEMPLATE = (
    "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2] "
    "! y4menc ! fdsink sync=false fd={}"
)
OPEN_TIMEOUT_S, READ_TIMEOUT_S = 15.0, 3.0
EXIT_TIMEOUT_S = 1.0  # Time for the launcher to exit after its stream ends.
STOP_TIMEOUT_S = 3.0  # Time for the launcher to release its camera between SIGINT and SIGKILL.
# Group 1 is GStreamer's or NVIDIA's error message, without NVIDIA's source location.
DIAGNOSTIC_PATTERN = re.compile(
    r"^(?:(?=ERROR|WARNING)|(?=\(Argus\) Error)|Error generated\. (?:\S+, \w+:\d+ )?)(.+?)(?: \(in src/.*)?$",
    re.MULTILINE,
)
FINITE_SOURCE_PATTERN = re.compile(r"filesrc\b|file://|num-buffers=\d")


def read_pipeline_frames(pipeline: str) -> Iterator[Frame]:
    """Yield frames timestamped with the monotonic clock on arrival. `pipeline` must have no sink.

    Only a pipeline with a finite source may end. The end of any other raises CameraUnavailableError.
    """
    if not shutil.which(LAUNCHER):
        raise Failure(f"A GStreamer pipeline needs {LAUNCHER}. Install gstreamer1.0-tools.")
    try:
        arguments = shlex.split(pipeline)
    except ValueError as error:
        raise BadInput("The GStreamer pipeline has an unclosed quote.") from error
    # Frames arrive through a socket, since a read from a pipe cannot time out.
    read_socket, write_socket = socket.socketpair()
    read_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 200_000))
    with read_socket, write_socket, tempfile.TemporaryFile("w+", errors="replace") as log_file:
        with subprocess.Popen(
            [LAUNCHER, "--quiet", *arguments, *SINK_TEMPLATE.format(write_socket.fileno()).split()],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            pass_fds=[write_socket.fileno()],
            # SIGPIPE stays ignored, so that the launcher shuts down cleanly if this process dies.
            restore_signals=False,
        ) as child:
            write_socket.close()
            try:
                with suppress(av.FFmpegError):  # GStreamer's diagnostic, read below, is more specific.
                    yield from _decode_frames(read_socket.fileno())
                exit_code = child.wait(EXIT_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                exit_code = None
            finally:
                read_socket.close()
                _stop_launcher(child)
        log_file.seek(0)
        diagnostic = DIAGNOSTIC_PATTERN.search(log_file.read())
    has_error = diagnostic and not diagnostic[0].startswith("WARNING")
    is_finite = FINITE_SOURCE_PATTERN.search(pipeline) and "is-live=true" not in pipeline
    if exit_code == 0 and is_finite and not has_error:
        return
    if exit_code is None and not diagnostic:
        raise CameraUnavailableError("The GStreamer pipeline returns no frames. Check its camera.")
    reason = diagnostic[1].rstrip(". ") if diagnostic else f"exit code {exit_code}"
    error_class = BadInput if "erroneous pipeline" in reason else CameraUnavailableError
    outcome = "failed" if exit_code or diagnostic else "has ended its stream"
    raise error_class(f"The GStreamer pipeline {outcome} ({reason}). Try it with {LAUNCHER} and fakesink.")


def _stop_launcher(child: "subprocess.Popen[bytes]") -> None:
    """Send SIGINT first, because SIGKILL can leave a Jetson's camera unusable."""
    child.send_signal(signal.SIGINT)
    try:
        child.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()


def _decode_frames(descriptor: int) -> Iterator[Frame]:
    with av.open(
        f"pipe:{descriptor}", "r", format="yuv4mpegpipe", timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S)
    ) as container:
        converter = FrameConverter("The GStreamer pipeline's image", container.streams.video[0])
        for decoded in container.decode(video=0):
            yield converter.convert_frame(time.monotonic(), decoded)
