"""The config schema and its defaults."""

import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edge_islr.core.clips import is_clip_file

MAX_SOCKET_PATH_BYTES = 107  # The kernel's limit for a Unix socket.
DEFAULT_WEB_PORT = 5580
HOST_PLACEHOLDER = "{host}"

AVATAR = "avatar"
AVATAR_LOOP = "avatar-loop"

TrackerName = Literal["fast", "mediapipe"]
BackendChoice = Literal["auto", "tensorrt", "cpu", "onnxruntime"]
Precision = Literal["fp32", "fp16", "int8"]
# The V4L2 formats that OpenCV converts to BGR. It would silently replace or misread any other.
PixelFormat = Literal[
    "MJPG", "JPEG", "YUYV", "UYVY", "NV12", "NV21", "YU12", "YV12", "411P", "RGB3", "BGR3", "XR24", "AR24",
    "BA81", "GBRG", "GRBG", "S910", "GREY",
]  # fmt: skip


def is_pipeline(source: str) -> bool:
    """Whether the source is a GStreamer pipeline: an element's name, any properties, then ` ! ` and more."""
    return bool(re.match(r"\s*\w+(\s+[\w:-]+=.*)?\s+!\s", source, re.DOTALL)) and not os.path.exists(source)


def is_rtsp(source: str) -> bool:
    return source.lower().startswith(("rtsp://", "rtsps://"))


def get_url_host(url: str) -> str:
    """Return the URL's host and port, with no part of its password, whatever characters that has."""
    return re.split(r"[/?#]", url.partition("://")[2].rpartition("@")[2])[0]


def parse_tcp_address(address: str) -> tuple[str, int] | None:
    """Return the normalised host and the port of `HOST:PORT`, or None if `address` has another form."""
    match = re.fullmatch(r"([\w.-]+|\*):(\d{1,5})", address)
    if not match or not 0 < int(match[2]) < 1 << 16:
        return None
    host = {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(match[1].lower(), match[1])
    if re.fullmatch(r"[\d.]+", host):
        host = str(ipaddress.ip_address(host))
    return host, int(match[2])


def _is_device_path(path: str) -> bool:
    """Whether `path` names a device, even an absent one: udev removes a camera's alias along with it."""
    resolved = Path(os.path.realpath(path))
    return os.path.isabs(path) and resolved.is_relative_to("/dev") and not resolved.is_relative_to("/dev/shm")


def _resolve_config_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` against the validation context, which is the config file's directory if there is one."""
    base_directory = info.context if info.context else Path()
    return (base_directory / path.expanduser()).absolute()


ConfigPath = Annotated[Path, AfterValidator(_resolve_config_path)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Area(Section):
    """A rectangle in the image, in fractions of its width and height from the top left."""

    left: float = Field(default=0, ge=0, le=1)
    top: float = Field(default=0, ge=0, le=1)
    right: float = Field(default=1, ge=0, le=1)
    bottom: float = Field(default=1, ge=0, le=1)

    @model_validator(mode="after")
    def _check_order(self) -> "Area":
        if self.left >= self.right or self.top >= self.bottom:
            raise ValueError("left must be less than right, and top less than bottom")
        return self

    def contains_point(self, x: float, y: float) -> bool:
        """Whether the point is inside. A point outside the image is clamped to its edge first."""
        x = min(max(x, 0), 1)
        y = min(max(y, 0), 1)
        return self.left <= x <= self.right and self.top <= y <= self.bottom


class CameraConfig(Section):
    width: int = Field(default=640, ge=160, le=4096)
    height: int = Field(default=480, ge=120, le=4096)
    fps: float = Field(default=30, ge=5, le=120)
    format: Annotated[PixelFormat, BeforeValidator(lambda value: str(value).upper())] | None = None
    transport: Literal["tcp", "udp"] = "tcp"
    certificate: ConfigPath | None = None
    certificate_host: str | None = Field(default=None, min_length=1, max_length=253)
    rotate: int = Field(default=0, ge=0, le=270, multiple_of=90)
    mirrored: bool = False
    region: Area = Area()

    @property
    def area(self) -> Area:
        """The config's `region`, in the coordinates of the unmirrored image."""
        if not self.mirrored:
            return self.region
        return self.region.model_copy(update={"left": 1 - self.region.right, "right": 1 - self.region.left})


class TrackerConfig(Section):
    name: TrackerName = "fast"
    effort: Literal["auto", "low", "high"] = "auto"
    networks: ConfigPath | None = None


class RecognitionConfig(Section):
    buffer_seconds: float = Field(default=8.0, ge=2, le=30)
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    handshape_model: ConfigPath | None = None


class WebConfig(Section):
    port: int | None = Field(default=None, ge=0, lt=1 << 16)
    origins: tuple[str, ...] = ()
    console: bool = False
    picture: bool = False
    teach: ConfigPath | None = None
    lexicon: str | None = None
    metrics_address: str | None = None

    @property
    def is_enabled(self) -> bool:
        return self != WebConfig()

    @field_validator("lexicon")
    @classmethod
    def _resolve_lexicon(cls, location: str | None, info: ValidationInfo) -> str | None:
        if location is None or "://" in location:
            return location
        return str(_resolve_config_path(Path(location), info))

    @field_validator("metrics_address")
    @classmethod
    def _check_metrics_address(cls, address: str | None) -> str | None:
        if address is None:
            return None
        parsed = parse_tcp_address(address)
        if not parsed or not re.fullmatch(r"[\d.]+", parsed[0]):
            raise ValueError("write an IPv4 address of this machine and a port, like 0.0.0.0:5581")
        return f"{parsed[0]}:{parsed[1]}"

    @field_validator("origins")
    @classmethod
    def _check_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        """Check the origins, and normalise them to the form in which a browser sends them."""
        normalized = [
            re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin.lower().rstrip("/"))
            for origin in origins
        ]
        if not all(re.fullmatch(r"[a-z][a-z0-9+.-]*://[\w.:\[\]-]+", origin) for origin in normalized):
            raise ValueError("write each like http://localhost:8000, with no path and no wildcard")
        return tuple(normalized)

    @model_validator(mode="after")
    def _check_console(self) -> "WebConfig":
        if (self.picture or self.teach) and not self.console:
            raise ValueError("picture and teach are parts of the console; add `console: true`")
        return self


class FeedbackConfig(Section):
    folder: ConfigPath | None = None
    max_megabytes: float = Field(default=100, gt=0, le=1000)


class Config(Section):
    device: str = HOST_PLACEHOLDER
    source: str = Field(default="0", min_length=1)
    model: ConfigPath | None = None
    publish: str = "tcp://127.0.0.1:5570"
    keys: ConfigPath | None = None
    landmarks: bool = False
    backend: BackendChoice = "auto"
    precision: Precision = "fp16"
    realtime: bool = False
    wait_for_subscriber: bool = False
    wait_for_camera: bool = False
    camera: CameraConfig = CameraConfig()
    tracker: TrackerConfig = TrackerConfig()
    recognition: RecognitionConfig = RecognitionConfig()
    web: WebConfig = WebConfig()
    feedback: FeedbackConfig = FeedbackConfig()

    @property
    def device_name(self) -> str:
        """The name of this daemon in messages and metrics."""
        return self.device.replace(HOST_PLACEHOLDER, socket.gethostname())

    @property
    def is_public(self) -> bool:
        return not re.match(r"ipc://|tcp://127(\.\d+){3}:", self.publish)

    @property
    def is_live(self) -> bool:
        """Whether the source produces frames regardless of its consumer."""
        return self.realtime or self.source_kind == "camera"

    @property
    def source_path(self) -> Path:
        """The source as a path. A camera index N becomes /dev/videoN."""
        return Path(f"/dev/video{self.source}" if self.source.isdecimal() else self.source)

    @property
    def source_tracker(self) -> str:
        """The tracker that produces the source's landmarks; empty for a clip, which contains them."""
        return "" if self.source_kind == "clip" else self.tracker.name

    @property
    def taught_model(self) -> Path | None:
        """The model file that the console and the review page teach into, or None if both are off."""
        directory = self.web.teach if self.web.teach else self.feedback.folder
        if directory is None:
            return None
        return self.model if self.model else directory / "model.onnx"

    @property
    def served_model(self) -> Path | None:
        taught = self.taught_model
        return taught if taught and taught.exists() else self.model

    @property
    def tracker_precision(self) -> Precision:
        """The landmark networks are never quantised."""
        return "fp32" if self.precision == "fp32" else "fp16"

    @property
    def source_kind(self) -> Literal["camera", "video", "clip"]:
        if (
            self.source.isdecimal()
            or is_pipeline(self.source)
            or is_rtsp(self.source)
            or _is_device_path(self.source)
            or Path(self.source).is_char_device()
        ):
            return "camera"
        return "clip" if is_clip_file(Path(self.source)) else "video"

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        if (
            not re.fullmatch(r"[^{}]{1,100}", device.replace(HOST_PLACEHOLDER, "_"))
            or not device.isprintable()
        ):
            raise ValueError(f"write 1 to 100 printable characters, with braces only in {HOST_PLACEHOLDER}")
        return device

    @field_validator("source")
    @classmethod
    def _check_source(cls, source: str, info: ValidationInfo) -> str:
        # Errors never quote the source, since a URL may hold a password.
        if "\0" in source:
            raise ValueError("it contains a null character")
        if is_rtsp(source):
            if re.search(r"[/?#\s]", source.partition("://")[2].rpartition("@")[0]):
                raise ValueError("in a password, write / as %2F, ? as %3F and # as %23; in a path, @ as %40")
            return re.sub(r"^\w+", lambda scheme: scheme[0].lower(), source)
        if is_pipeline(source) or source in (AVATAR, AVATAR_LOOP):
            return source
        if "://" in source:
            raise ValueError("the only URL that is read is rtsp://; for others, use a GStreamer pipeline")
        return source if source.isdecimal() else str(_resolve_config_path(Path(source), info))

    @field_validator("publish")
    @classmethod
    def _check_publish(cls, endpoint: str, info: ValidationInfo) -> str:
        if match := re.fullmatch(r"ipc://([^@*].*)", endpoint):
            path = _resolve_config_path(Path(match[1]), info)
            if len(bytes(path)) > MAX_SOCKET_PATH_BYTES:
                raise ValueError(
                    f"a socket's path can have at most {MAX_SOCKET_PATH_BYTES} bytes; choose a shorter one"
                )
            return f"ipc://{path}"
        address = parse_tcp_address(endpoint.removeprefix("tcp://"))
        if not address or not endpoint.startswith("tcp://"):
            raise ValueError("write it like tcp://127.0.0.1:5570 or ipc:///run/edge-islr/events")
        return f"tcp://{address[0]}:{address[1]}"
