"""Reads RTSP cameras. A URL may contain a password, so error messages name only its host."""

import errno
import math
import time
from collections.abc import Iterator
from contextlib import suppress

import av

from edge_islr.capture.decoding import MIN_INTERVAL_S, FrameConverter, Timeline
from edge_islr.capture.frame import CameraLoginError, Frame
from edge_islr.core.config import CameraConfig, get_url_host
from edge_islr.core.config_file import read_certificate
from edge_islr.utils.errors import CameraUnavailableError

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 8.0, 3.0
MAX_LAG_S = 2.0  # A stream with more lag is reconnected, which is the only way to drop its buffered frames.
MAX_CLOCK_DRIFT = 0.01  # The camera's clock may run slower than the host's by this fraction.


def read_rtsp_frames(url: str, config: CameraConfig) -> Iterator[Frame]:
    """Yield frames indefinitely. Their intervals come from the camera's timestamps, and their offset to the
    monotonic clock from the frame with the lowest latency.
    """
    camera_name = f"The RTSP camera at {get_url_host(url)}"
    options = {
        "rtsp_transport": config.transport,
        "allowed_media_types": "video",
        "timeout": str(round(READ_TIMEOUT_S * 1e6)),
        "fpsprobesize": "0",
        "analyzeduration": "200000",  # In microseconds. The default delays the first frame by seconds.
    }
    uses_tls = url.startswith("rtsps://")
    if uses_tls:
        options |= _get_tls_options(config)
    try:
        with av.open(
            url, "r", format="rtsp", container_options=options, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S)
        ) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise CameraUnavailableError(f"{camera_name} sends no decodable video. Set it to H.264.")
            stream = container.streams.video[0]
            converter = FrameConverter(camera_name, stream)
            timeline = Timeline(1 / config.fps)
            clock_offset = math.inf
            t = -math.inf
            previous_timestamp = 0.0
            for decoded in _decode_frames(container, stream):
                now = time.monotonic()
                timestamp = timeline.to_stream_time(decoded.time)
                drift = MAX_CLOCK_DRIFT * (timestamp - previous_timestamp)
                clock_offset = min(clock_offset + drift, now - timestamp)
                previous_timestamp = timestamp
                t = max(clock_offset + timestamp, t + MIN_INTERVAL_S)
                if now - t > MAX_LAG_S:
                    raise CameraUnavailableError(
                        f"{camera_name} lags by over {MAX_LAG_S:g} s. Lower its resolution or frame rate."
                    )
                yield converter.convert_frame(t, decoded)
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError) as error:
        raise CameraLoginError(
            f"{camera_name} rejects the login ({error.strerror}). Correct the user and password in `source`, "
            "and restart. Retries are minutes apart, since a camera locks out a client that keeps failing."
        ) from None
    except av.FFmpegError as error:
        if uses_tls and error.errno == errno.EIO:  # FFmpeg has no specific error for a failed verification.
            raise CameraUnavailableError(
                f"{camera_name} failed the TLS handshake. Give its certificate as `camera.certificate`, and "
                "the host name in that certificate as `camera.certificate_host`. Also check its expiry date."
            ) from None
        reason = "timed out" if isinstance(error, av.ExitError) else error.strerror
        raise CameraUnavailableError(
            f"{camera_name} returns no frames ({reason}). Check its address, its password and the network."
        ) from None  # FFmpeg's error contains the URL, including its password.
    raise CameraUnavailableError(f"{camera_name} has ended its stream.")


def _get_tls_options(config: CameraConfig) -> dict[str, str]:
    options = {"tls_verify": "1"}  # This is the default only from FFmpeg 9.
    if config.certificate:
        read_certificate(config.certificate)
        options["ca_file"] = str(config.certificate)
    if config.certificate_host:
        options["verifyhost"] = config.certificate_host
    return options


def _decode_frames(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):  # After packet loss, decoding recovers at the next key frame.
            yield from packet.decode()
