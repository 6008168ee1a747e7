"""Checks each of the daemon's dependencies, and reports a fix for each failure."""

import glob
import grp
import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import zmq

from edge_islr.capture.frame import Frame
from edge_islr.capture.sources import read_source_frames
from edge_islr.core.config import Config
from edge_islr.daemon.sockets.publisher import Publisher
from edge_islr.daemon.sockets.runtime_directory import list_active_directories
from edge_islr.features.body import estimate_body_rotation
from edge_islr.features.framing import format_rotation_hint
from edge_islr.inference import cuda, tensorrt_loader
from edge_islr.inference.tensorrt_loader import is_jetson
from edge_islr.landmarks.tracker import Tracker, create_tracker
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.presence import FRAMING_HINTS, ROTATED_FRAMINGS, Presence
from edge_islr.utils.errors import Failure
from edge_islr.utils.logs import redact_passwords

CAPTURE_DURATION_S = 2.0
SAMPLED_FRAME_COUNT = 10
MIN_FPS = 12
# Limits on an image's mean and standard deviation, in grey levels from 0 to 255.
MIN_BRIGHTNESS = 45
MAX_BRIGHTNESS = 225
MIN_CONTRAST = 12
GPU_DEVICES = (
    "/dev/nvidiactl",
    "/dev/nvidia-uvm",
    "/dev/nvgpu/igpu0/ctrl",
    "/dev/nvhost-ctrl-gpu",
    "/dev/nvmap",
)
# CUDA on JetPack 6 also opens these, which belong to the `render` group. Elsewhere it does not need them.
JETSON_DEVICES = "/dev/dri/renderD*"

Level = Literal["ok", "note", "warning", "failed"]
Result = tuple[Level, str]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str


def run_checks(read_config: Callable[[], Config]) -> Iterator[Finding]:
    try:
        doctor = _Doctor(read_config())
    except Failure as error:
        yield Finding("config", "failed", redact_passwords(str(error)))
        return
    yield Finding("config", "ok", "It is valid.")
    for check in (
        doctor.check_permissions,
        doctor.check_gpu,
        doctor.check_tensorrt,
        doctor.check_model,
        doctor.check_networks,
        doctor.check_publish,
        doctor.check_camera,
        doctor.check_framing,
        doctor.check_lighting,
    ):
        try:
            level, message = check()
        except Failure as error:
            level, message = "failed", str(error)
        yield Finding(check.__name__.removeprefix("check_"), level, redact_passwords(message))


def list_required_devices(config: Config) -> list[Path]:
    paths = [
        str(config.source_path),
        *GPU_DEVICES,
        *(sorted(glob.glob(JETSON_DEVICES)) if is_jetson() else []),
    ]
    return [Path(path) for path in paths if os.path.exists(path) and Path(path).is_char_device()]


def can_open(device: Path) -> bool:
    return os.access(device, os.R_OK | os.W_OK)


def get_group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


class _Doctor:
    """One method per check. Later checks use the tracker and frames of earlier ones. No frame is stored."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tracker: Tracker | None = None
        self._frames: list[Frame] = []

    def check_permissions(self) -> Result:
        if inaccessible := [device for device in list_required_devices(self._config) if not can_open(device)]:
            groups = ",".join(sorted({get_group_name(device.stat().st_gid) for device in inaccessible}))
            return (
                "failed",
                f"This user cannot open {', '.join(map(str, inaccessible))}. "
                f"Run `sudo usermod -aG {groups} $USER`, and log in again.",
            )
        return "ok", "This user can open every camera and GPU device."

    def check_gpu(self) -> Result:
        hint = (
            "A Jetson needs the `tensorrt` extra, and a user in the `video` and `render` groups."
            if is_jetson()
            else "For an NVIDIA GPU, install its driver and the `tensorrt` extra."
        )
        return self._check_gpu_dependency(cuda.get_gpu_name, hint)

    def check_tensorrt(self) -> Result:
        return self._check_gpu_dependency(
            lambda: f"Version {tensorrt_loader.import_tensorrt().__version__}.", "See docs/gpu.md."
        )

    def check_model(self) -> Result:
        classifier = Classifier(self._config)
        return "ok", f"{len(classifier.labels)} signs, on {classifier.backend.runtime}."

    def check_networks(self) -> Result:
        self._tracker = create_tracker(self._config, face=False)
        return "ok", f"They run on {self._tracker.runtime}."

    def check_publish(self) -> Result:
        if list_active_directories(self._config.publish):
            return (
                "note",
                "A daemon is running with this config. Stop it if the camera turns out to be in use.",
            )
        with zmq.Context() as context, closing(Publisher(context, self._config)):
            return "ok", f"{self._config.publish} is free."

    def check_camera(self) -> Result:
        if self._config.source_kind == "clip":
            return "note", "The source is a landmark clip, with no frames to check."
        timestamps: list[float] = []
        for frame in read_source_frames(self._config):
            timestamps.append(frame.t)
            if frame.t - timestamps[0] >= len(self._frames) * CAPTURE_DURATION_S / SAMPLED_FRAME_COUNT:
                self._frames.append(frame)
            if frame.t - timestamps[0] >= CAPTURE_DURATION_S:
                break
        if len(timestamps) < 2:
            return "failed", "It gave less than two frames. Check the source."
        fps = (len(timestamps) - 1) / (timestamps[-1] - timestamps[0])
        summary = f"{frame.size[0]}×{frame.size[1]} at {fps:.0f} fps."
        if fps < MIN_FPS:
            return "warning", f"{summary} Quick signs need more: add light, or lower the resolution."
        return "ok", summary

    def check_framing(self) -> Result:
        if not (self._frames and self._tracker):
            return "note", "Not checked, with no frames or no networks."
        presence = Presence(self._config.camera.area)
        visibilities = []
        rotations = []
        for frame in self._frames:
            landmarks = self._tracker.track_frame(frame.data, frame.t)
            presence.update_presence(frame.t, landmarks, frame.size)
            visibilities.append(presence.visibility)
            rotations.append(estimate_body_rotation(landmarks, frame.size))
        visibility = statistics.mode(visibilities)
        if visibility in ROTATED_FRAMINGS:
            return "warning", format_rotation_hint(
                statistics.mode(filter(None, rotations)), self._config.camera
            )
        return (
            ("warning", FRAMING_HINTS[visibility])
            if visibility in FRAMING_HINTS
            else ("ok", "The person is well framed.")
        )

    def check_lighting(self) -> Result:
        if not self._frames:
            return "note", "Not checked, with no frames."
        # The last frame is used, since the exposure has settled by then.
        grey = cv2.cvtColor(self._frames[-1].data, cv2.COLOR_RGB2GRAY)
        if grey.mean() < MIN_BRIGHTNESS:
            return "warning", "The image is dark, which blurs hands. Add light, and check the lens's cover."
        if grey.mean() > MAX_BRIGHTNESS or grey.std() < MIN_CONTRAST:
            return "warning", "The image is washed out. Turn the camera away from the light, and clean it."
        return "ok", "The image is bright enough."

    def _check_gpu_dependency(self, probe: Callable[[], str], hint: str) -> Result:
        try:
            return "ok", probe()
        except Failure as error:
            if self._config.backend == "tensorrt":
                return "failed", f"{error} {hint}"
            return "note", f"{error} The CPU is used. {hint}"
