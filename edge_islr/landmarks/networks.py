"""MediaPipe's networks: downloaded once in Google's wheel, verified, converted to ONNX and cached."""

import hashlib
import logging
import re
import shlex
import subprocess
import sys
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.utils.files import get_cache_directory, has_valid_checksum, write_with_checksum
from edge_islr.utils.logs import redact_passwords

# Later releases lack these networks. The explicit platforms select the same file on every machine, and it is
# only unzipped, never installed.
PIP_DOWNLOAD_COMMAND = (
    "pip download 'mediapipe>=0.10.9,<=0.10.21' --no-deps --only-binary=:all: --python-version=3.11 "
    "--implementation=cp --platform=manylinux_2_28_x86_64 --platform=manylinux2014_x86_64"
)
MEMBER_SHA256 = {
    "pose_detection/pose_detection.tflite": (
        "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c"
    ),
    "pose_landmark/pose_landmark_full.tflite": (
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
    ),
    "holistic_landmark/hand_recrop.tflite": (
        "67d996ce96f9d36fe17d2693022c6da93168026ab2f028f9e2365398d8ac7d5d"
    ),
    "hand_landmark/hand_landmark_full.tflite": (
        "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3"
    ),
    "hand_landmark/hand_landmark_lite.tflite": (
        "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6"
    ),
    "face_landmark/face_landmark.tflite": (
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
    ),
}
MAX_MEMBER_BYTES = 16 << 20
CONVERSION_VERSION = 2  # Increment this when the converted graphs change, to invalidate the cache.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkSpec:
    member: str
    """The TensorFlow Lite file's path under mediapipe/modules/ in the wheel."""
    side: int
    """The side of the network's square input, in pixels."""
    outputs: tuple[int, ...]
    """The indices of the outputs to keep."""
    black_level: float = 0.0
    """The input value of a black pixel; white is 1."""


NETWORK_SPECS = {
    "detector": NetworkSpec("pose_detection/pose_detection.tflite", 224, (0, 1), black_level=-1.0),
    "pose": NetworkSpec("pose_landmark/pose_landmark_full.tflite", 256, (0, 1, 3)),
    "upper_body": NetworkSpec("pose_landmark/pose_landmark_full.tflite", 160, (3,)),
    "recrop": NetworkSpec("holistic_landmark/hand_recrop.tflite", 256, (0,)),
    "hand": NetworkSpec("hand_landmark/hand_landmark_full.tflite", 224, (0, 1)),
    "hand_lite": NetworkSpec("hand_landmark/hand_landmark_lite.tflite", 224, (0, 1)),
    "face": NetworkSpec("face_landmark/face_landmark.tflite", 192, (0, 1)),
}


def ensure_onnx_network(name: str, wheel_directory: Path | None = None) -> Path:
    """Return the cached ONNX file of `NETWORK_SPECS[name]`.

    A cache miss converts all networks, from the wheel in `wheel_directory` or else from a download.
    """
    path = _get_cache_path(name)
    if has_valid_checksum(path):
        return path
    try:
        with tempfile.TemporaryDirectory(prefix="edge-islr-") as directory:
            _convert_networks(wheel_directory if wheel_directory else download_wheel(Path(directory)))
    except Failure as error:
        if path.exists():
            raise Failure(f"The cached network {path} is damaged, and cannot be replaced. {error}") from error
        raise
    return path


def download_wheel(directory: Path) -> Path:
    """Download the newest MediaPipe wheel that has the networks into `directory`, and return `directory`."""
    log.info("Fetching MediaPipe's networks (34 MB). This happens once.")
    options = ["--retries=1", "--no-input", "--disable-pip-version-check", "-vv", f"--dest={directory}"]
    result = subprocess.run(
        [sys.executable, "-m", *shlex.split(PIP_DOWNLOAD_COMMAND), *options],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    if result.returncode:
        raise Failure(
            f"Cannot fetch MediaPipe's networks: {redact_passwords(_find_download_error(result))}. "
            f"On a machine with network access, run `{PIP_DOWNLOAD_COMMAND}`, "
            "copy the wheel here, and set `tracker.networks` in the config to its directory."
        )
    return directory


def find_verified_wheel(directory: Path) -> Path:
    """Return a wheel in `directory` that has every network, whatever its release and platform."""
    defect = "there is no MediaPipe wheel"
    for wheel in sorted(directory.glob("mediapipe*.whl")):
        try:
            for member in MEMBER_SHA256:
                _read_verified_member(wheel, member)
        except Failure as error:
            defect = str(error)
        else:
            return wheel
    raise Failure(f"In {directory}, {defect}. Fetch one with `{PIP_DOWNLOAD_COMMAND}`.")


def _find_download_error(result: "subprocess.CompletedProcess[str]") -> str:
    """Return the cause of pip's failure. For any unreadable index, its own error says "No matching"."""
    for reason in re.findall(r"Could not fetch URL \S+: (.*) - skipping", result.stdout):
        if not reason.startswith("404"):  # A second index need not have the package.
            cause = re.search(r"Caused by (.*)\)$", reason)
            return f"the package index cannot be read ({cause[1] if cause else reason})"
    if "Ignoring indexes" in result.stdout:
        return "downloads are disabled by PIP_NO_INDEX, as they always are for the service"
    if "No matching distribution" in result.stderr:
        return "the package index has no release of mediapipe that contains them"
    errors = re.findall(r"^ERROR: (.*)", result.stderr, re.MULTILINE)
    return ["pip failed", *result.stderr.strip().splitlines(), *errors][-1]


def _read_verified_member(wheel: Path, member: str) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive, archive.open(f"mediapipe/modules/{member}") as file:
            flatbuffer = file.read(MAX_MEMBER_BYTES)
    except KeyError as error:
        raise Failure(f"{wheel.name} does not contain {member}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise Failure(f"{wheel.name} cannot be read ({summarize_error(error)})") from error
    if hashlib.sha256(flatbuffer).hexdigest() != MEMBER_SHA256[member]:
        raise Failure(f"{member} in {wheel.name} has the wrong SHA-256")
    return flatbuffer


def _get_cache_path(name: str) -> Path:
    return get_cache_directory() / "networks" / f"{name}-{CONVERSION_VERSION}.onnx"


def _convert_networks(wheel_directory: Path) -> None:
    from edge_islr.landmarks.tflite_to_onnx import convert_to_onnx  # Only a cache miss needs this import.

    wheel = find_verified_wheel(wheel_directory)
    for name, spec in NETWORK_SPECS.items():
        flatbuffer = _read_verified_member(wheel, spec.member)
        write_with_checksum(
            _get_cache_path(name), convert_to_onnx(flatbuffer, spec.side, spec.outputs, spec.black_level)
        )
