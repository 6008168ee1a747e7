"""Reads V4L2 cameras through OpenCV."""

import fcntl
import logging
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_islr.capture.frame import Frame, validate_frame_size
from edge_islr.core.config import CameraConfig
from edge_islr.core.skeleton import Array
from edge_islr.utils.errors import CameraUnavailableError

FREEZE_TIMEOUT_S = 1.0  # A camera is reopened after this long with only repeated or damaged buffers.
FPS_TOLERANCE = 0.05  # A mode that is slower by this fraction, such as 29.97 for 30, counts as fast enough.
# If no format has the frame rate at the configured size, that size is scaled by these factors.
FALLBACK_SCALES = (0.75, 0.5)
MIN_FALLBACK_HEIGHT = 360
JPEG_FORMATS = ("MJPG", "JPEG")
# From the kernel's videodev2.h and v4l2-controls.h.
VIDIOC_S_CTRL = 0xC008561C
V4L2_CID_EXPOSURE_AUTO_PRIORITY = 0x009A0903

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraMode:
    pixel_format: str
    width: int
    height: int
    fps: float
    """Zero or negative if the driver reports no frame rate."""

    def __str__(self) -> str:
        frame_rate = f"{self.fps:.4g} fps" if self.fps > 0 else "an unreported frame rate"
        return f"{self.width}×{self.height} {self.pixel_format} at {frame_rate}"

    def compute_fps_deficit(self, requested_fps: float) -> float:
        is_slow = 0 < self.fps < requested_fps * (1 - FPS_TOLERANCE)
        return requested_fps - self.fps if is_slow else 0.0


def read_camera_frames(
    device: Path, config: CameraConfig, clock: Callable[[], float] = time.monotonic
) -> Iterator[Frame]:
    """Yield frames indefinitely, timestamped with `clock` on arrival."""
    if not device.exists():
        devices = sorted(map(str, Path("/dev").glob("video*")))
        raise CameraUnavailableError(
            f"There is no camera at {device} (available: {', '.join(devices) if devices else 'none'}). "
            "Connect it or choose another."
        )
    if not os.access(device, os.R_OK | os.W_OK):  # udev grants access shortly after the device appears.
        raise CameraUnavailableError(
            f"Camera {device}: permission denied. Add this user to the `video` group."
        )
    camera = cv2.VideoCapture(str(device.resolve()), cv2.CAP_V4L2)
    try:
        if camera.isOpened():
            mode = _negotiate_mode(camera, config)
            _log_mode(device, mode, config)
            # For a damaged JPEG, OpenCV's own conversion returns all or part of the previous image.
            camera.set(cv2.CAP_PROP_CONVERT_RGB, int(mode.pixel_format not in JPEG_FORMATS))
            _disable_dynamic_frame_rate(device)
        yield from _read_frames(camera, device, config.fps, clock)
    finally:
        camera.release()


def _negotiate_mode(camera: cv2.VideoCapture, config: CameraConfig) -> CameraMode:
    """Set the mode that is nearest to the config's frame rate, and then to its size, and return it.

    A driver substitutes its nearest mode for any request without an error, so each one is read back.
    """
    # OpenCV's default is uncompressed, which needs no decoding, but USB 2 limits it to 10 fps at 720p.
    pixel_formats = [_read_mode(camera).pixel_format, "MJPG"]
    configured_mode = CameraMode(config.format or "", config.width, config.height, config.fps)
    if config.format and _apply_mode(camera, configured_mode).pixel_format == config.format:
        pixel_formats = [config.format]
    scales = [1.0, *(scale for scale in FALLBACK_SCALES if config.height * scale >= MIN_FALLBACK_HEIGHT)]
    requests = (
        CameraMode(pixel_format, round(config.width * scale), round(config.height * scale), config.fps)
        for scale in scales
        for pixel_format in pixel_formats
    )
    costs = {}
    for request in requests:
        mode = _apply_mode(camera, request)
        size_error = abs(mode.width - config.width) + abs(mode.height - config.height)
        costs[request] = (mode.compute_fps_deficit(config.fps), size_error)
        if not any(costs[request]):
            return mode
    return _apply_mode(camera, min(costs, key=costs.__getitem__))


def _apply_mode(camera: cv2.VideoCapture, request: CameraMode) -> CameraMode:
    """Return the mode that the driver chose. The frame rate is set last, since a format change resets it."""
    camera.set(cv2.CAP_PROP_FOURCC, int.from_bytes(request.pixel_format.encode("latin-1"), "little"))
    camera.set(cv2.CAP_PROP_FRAME_WIDTH, request.width)
    camera.set(cv2.CAP_PROP_FRAME_HEIGHT, request.height)
    camera.set(cv2.CAP_PROP_FPS, request.fps)
    return _read_mode(camera)


def _read_mode(camera: cv2.VideoCapture) -> CameraMode:
    fourcc = int(camera.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
    return CameraMode(
        fourcc.to_bytes(4, "little").decode("latin-1"),
        int(camera.get(cv2.CAP_PROP_FRAME_WIDTH)),
        int(camera.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        camera.get(cv2.CAP_PROP_FPS),
    )


def _log_mode(device: Path, mode: CameraMode, config: CameraConfig) -> None:
    log.info("Camera %s delivers %s.", device, mode)
    if config.format and mode.pixel_format != config.format:
        log.warning("Camera %s has no %s format. Remove `camera.format`.", device, config.format)
    elif mode.compute_fps_deficit(config.fps):
        fix = "Remove `camera.format`" if config.format else "Lower `camera.fps`, or use another camera"
        log.warning("Camera %s does not reach %g fps. %s.", device, config.fps, fix)


def _disable_dynamic_frame_rate(device: Path) -> None:
    """Stop auto exposure from lowering the frame rate in dim light. OpenCV has no property for this."""
    with suppress(OSError), device.open("r+b", buffering=0) as file:  # Many cameras lack the control.
        fcntl.ioctl(file, VIDIOC_S_CTRL, struct.pack("Ii", V4L2_CID_EXPOSURE_AUTO_PRIORITY, 0))


def _read_frames(
    camera: cv2.VideoCapture, device: Path, fps: float, clock: Callable[[], float]
) -> Iterator[Frame]:
    previous_image: Array | None = None
    previous_timestamp = None
    fault_start_time = None
    while camera.grab() and device.exists():
        t = clock()
        image = _retrieve_image(camera)
        timestamp = camera.get(cv2.CAP_PROP_POS_MSEC)
        # A static scene can repeat an image, but not with the same driver timestamp.
        if image is not None and not (
            previous_image is not None
            and timestamp == previous_timestamp
            and np.array_equal(image, previous_image)
        ):
            previous_image = image
            previous_timestamp = timestamp
            fault_start_time = None
            frame = Frame.from_image(t, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
            validate_frame_size(device, *frame.size)
            yield frame
        elif fault_start_time is None:
            fault_start_time = t
        elif t - fault_start_time > FREEZE_TIMEOUT_S:
            fault = "sending damaged frames" if image is None else "repeating one frame"
            raise CameraUnavailableError(
                f"Camera {device} keeps {fault} for {FREEZE_TIMEOUT_S:g} s. Check its cable."
            )
        else:
            time.sleep(1 / fps)
    raise CameraUnavailableError(
        f"Camera {device} returns no frames: it is in use, disconnected or not a camera."
    )


def _retrieve_image(camera: cv2.VideoCapture) -> Array | None:
    """Decode the grabbed buffer to BGR. Return None if it is damaged."""
    try:
        has_image, image = camera.retrieve()
        if has_image and len(image) == 1:  # An unconverted buffer is one row of bytes.
            return cv2.imdecode(image, cv2.IMREAD_COLOR)
    except cv2.error:  # An empty buffer raises this.
        return None
    return image if has_image else None
