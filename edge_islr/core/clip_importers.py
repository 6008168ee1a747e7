"""Importers for MediaPipe Holistic landmarks in .pose files, in Parquet files, and in .npy files.

A .npy frame is the pose's x, y, z and visibility, and then x, y and z of the face (optional), the left hand
and the right hand. An undetected part is all zeros. A recording is one file, or a directory with one file for
each frame.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib.format import open_memmap
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge_islr.core.skeleton import (
    BODY_PARTS,
    FACE,
    LANDMARK_COUNT,
    LEFT_HAND,
    POSE,
    RIGHT_HAND,
    ROW_BY_NAME,
    Array,
)
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import read_text

CAMERA_FILE = "holistic.json"
# A .pose file made from a WebM video can give the container's time base, 1000, as its frame rate.
MAX_POSE_FPS = 300
DEFAULT_FPS = 30
MAX_PARQUET_FRAMES = 10_000
PARQUET_COLUMNS = ("frame", "type", "landmark_index", "x", "y")
_HOLISTIC_LAYOUTS = {
    258: ((POSE, 4), (LEFT_HAND, 3), (RIGHT_HAND, 3)),
    1662: ((POSE, 4), (FACE, 3), (LEFT_HAND, 3), (RIGHT_HAND, 3)),
}
"""Maps a frame's length to each body part's rows and its number of values for one landmark."""

log = logging.getLogger(__name__)


class _CameraSettings(BaseModel):
    """The schema of CAMERA_FILE. The defaults are OpenCV's for a webcam."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    fps: float = Field(default=DEFAULT_FPS, ge=1, le=1000)
    width: int = Field(default=640, ge=1, le=100_000)
    height: int = Field(default=480, ge=1, le=100_000)


_WEBCAM = _CameraSettings()
_PHONE_CAMERA = _CameraSettings(width=1944, height=2592)  # that of the app which recorded Google's data set


def is_holistic(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".parquet") or is_frame_directory(path)


def is_frame_directory(directory: Path) -> bool:
    """Whether the .npy files in `directory` are single frames, and not whole recordings."""
    try:
        first_file = min(_iter_npy_files(directory), default=None)
        return first_file is not None and _map_npy_file(first_file).squeeze().ndim == 1
    except (OSError, ValueError):
        return False


def read_holistic_arrays(path: Path, max_frames: int) -> dict[str, Array]:
    """Return the arguments of `build_validated_clip`, or raise ValueError with the cause."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet_arrays(path)
    values = _stack_frame_files(path, max_frames) if path.is_dir() else _map_npy_file(path).squeeze()
    if values.ndim == 1 and len(values) in _HOLISTIC_LAYOUTS:
        raise ValueError("it holds one frame. Name the directory with all the frames of the recording")
    if values.ndim != 2 or values.shape[1] not in _HOLISTIC_LAYOUTS or not 0 < len(values) <= max_frames:
        raise ValueError(
            f"it has shape {values.shape}, and a Holistic recording has shape (frames, 258) or "
            f"(frames, 1662), with 2 to {max_frames} frames"
        )
    xy = np.full((len(values), LANDMARK_COUNT, 2), np.nan, np.float32)
    remaining = values
    for rows, channel_count in _HOLISTIC_LAYOUTS[values.shape[1]]:
        part_values, remaining = np.split(remaining, [channel_count * (rows.stop - rows.start)], axis=1)
        landmarks = part_values.reshape(len(values), -1, channel_count)
        if (np.abs(landmarks[..., 3:] - 0.5) > 0.501).any():
            raise ValueError("its frames do not begin with the pose's x, y, z and visibility")
        with np.errstate(over="ignore"):  # `build_validated_clip` rejects the resulting infinity.
            xy[:, rows] = np.where(landmarks[..., :2].any(2, keepdims=True), landmarks[..., :2], np.nan)
    arrays = _build_arrays(xy, np.arange(len(xy)), _read_camera_settings(path, _WEBCAM))
    return arrays | {"face_omitted": np.array(values.shape[1] == 258)}


def _build_arrays(xy: Array, frame_numbers: Array, camera: _CameraSettings) -> dict[str, Array]:
    return {
        "xy": xy,
        "t": (frame_numbers - frame_numbers[0]) / camera.fps,
        "size": np.array([camera.width, camera.height]),
        "tracker": np.array("mediapipe"),
    }


def _read_parquet_arrays(path: Path) -> dict[str, Array]:
    """Read a recording of Google's Isolated Sign Language Recognition layout: one row for each landmark."""
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as stream, parquet.ParquetFile(stream) as file:
            if missing_columns := [name for name in PARQUET_COLUMNS if name not in file.schema_arrow.names]:
                raise ValueError(f"it lacks the columns {', '.join(missing_columns)} of Google's ISLR layout")
            if not 0 < file.metadata.num_rows <= MAX_PARQUET_FRAMES * LANDMARK_COUNT:
                raise ValueError(
                    f"it has {file.metadata.num_rows} rows, and must hold 1 to {MAX_PARQUET_FRAMES} frames"
                )
            table = file.read(PARQUET_COLUMNS, use_threads=False)
        frames, indices, x, y = (
            table[name].cast("float64").to_numpy() for name in ("frame", "landmark_index", "x", "y")
        )
        parts = table["type"].cast("string").to_numpy()
    except ArrowException as error:
        raise ValueError(f"it is truncated, or has other column types ({summarize_error(error)})") from error
    rows = np.full(len(parts), -1)
    for part, (part_rows, _) in BODY_PARTS.items():
        in_part = (parts == part) & (indices >= 0) & (indices < part_rows.stop - part_rows.start)
        rows[in_part] = part_rows.start + indices[in_part]
    if (rows < 0).any():
        raise ValueError(
            f"{parts[rows.argmin()]} {indices[rows.argmin()]:g} is no MediaPipe Holistic landmark"
        )
    frame_numbers, frame_indices = np.unique(frames, return_inverse=True)
    if len(frame_numbers) > MAX_PARQUET_FRAMES:
        raise ValueError(f"it has {len(frame_numbers)} frames, and up to {MAX_PARQUET_FRAMES} are allowed")
    if np.bincount(frame_indices * LANDMARK_COUNT + rows).max() > 1:
        raise ValueError("it lists a landmark twice in one frame, and must hold one recording")
    xy = np.full((len(frame_numbers), LANDMARK_COUNT, 2), np.nan, np.float32)
    xy[frame_indices, rows] = np.stack([x, y], -1).clip(-1e6, 1e6)  # `build_validated_clip` rejects those.
    return _build_arrays(xy, frame_numbers, _read_camera_settings(path, _PHONE_CAMERA))


def _iter_npy_files(directory: Path) -> Iterator[Path]:
    return (file for file in directory.iterdir() if file.suffix.lower() == ".npy" and file.name[0] != ".")


def _map_npy_file(file: Path) -> Array:
    """Memory-map `file`, so that it is never unpickled and its header cannot cause a large allocation."""
    if file.is_file():
        with suppress(ValueError, OverflowError, TokenError, SyntaxError):
            values = open_memmap(file, "r")
            if values.dtype.kind in "fiu":
                return np.asarray(values)
    raise ValueError(f"{file.name} is truncated, or is not an array of numbers")


def _stack_frame_files(directory: Path, max_frames: int) -> Array:
    files_by_index: dict[int, Path] = {}
    for file in _iter_npy_files(directory):
        numbers = re.findall(r"\d+", file.stem)
        if not numbers or files_by_index.setdefault(int(numbers[-1]), file) != file:
            raise ValueError(f"{file.name} has no unique frame number, so the frame order is undefined")
    if not 2 <= len(files_by_index) <= max_frames:
        raise ValueError(f"it holds {len(files_by_index)} frames, and 2 to {max_frames} are allowed")
    frames: list[Array] = []
    for _, file in sorted(files_by_index.items()):
        frame = _map_npy_file(file).squeeze()
        if (
            frame.ndim != 1
            or len(frame) not in _HOLISTIC_LAYOUTS
            or (frames and len(frame) != len(frames[0]))
        ):
            raise ValueError(
                f"{file.name} has shape {frame.shape}, and all frames must have 258 values or 1662"
            )
        frames.append(frame.copy())  # A view would keep its file open.
    return np.stack(frames)


def _read_camera_settings(recording_path: Path, default: _CameraSettings) -> _CameraSettings:
    """Read the nearest CAMERA_FILE, searching up to the root of a split/label/recording layout."""
    for directory in recording_path.absolute().parents[:3]:
        file = directory / CAMERA_FILE
        if file.exists():
            try:
                settings = _CameraSettings.model_validate_json(read_text(file, 10_000))
            except ValidationError as error:
                raise BadInput(
                    f"{file} must give fps, width and height ({summarize_error(error)})."
                ) from error
            return default.model_copy(update=settings.model_dump(exclude_unset=True))
    _warn_assumed_camera(default)
    return default


@cache
def _warn_assumed_camera(camera: _CameraSettings) -> None:
    log.warning(
        "Holistic arrays have no frame rate or image size, so %s is assumed. To change that, save such a "
        "line as %s in the data set's directory.",
        camera.model_dump_json(),
        CAMERA_FILE,
    )


def read_pose_arrays(path: Path) -> dict[str, Array]:
    """Return `xy`, `t` and `size` for the first person in a .pose file, or raise ValueError."""
    from pose_format import Pose

    try:
        pose = Pose.read(path.read_bytes())
    except Exception as error:  # pose-format raises arbitrary exception types for a corrupt file.
        raise ValueError("it is truncated or not in the .pose format") from error
    names = [
        (component.name.lower().removesuffix("_landmarks"), point.lower())
        for component in pose.header.components
        for point in component.points
    ]
    columns = [column for column, name in enumerate(names) if name in ROW_BY_NAME]
    if not columns or not pose.body.data.shape[1]:
        raise ValueError("it has no MediaPipe Holistic landmarks")
    size = np.array([pose.header.dimensions.width, pose.header.dimensions.height])
    if not (size.all() and pose.body.fps > 0):
        raise ValueError("its header lacks the image size or the frame rate")
    landmarks = np.asarray(pose.body.data)[:, 0, columns, :2] / size
    landmarks[pose.body.confidence[:, 0, columns] == 0] = np.nan
    xy = np.full((len(landmarks), LANDMARK_COUNT, 2), np.nan, np.float32)
    xy[:, [ROW_BY_NAME[names[column]] for column in columns]] = landmarks
    fps = pose.body.fps
    if fps > MAX_POSE_FPS:
        log.warning(
            "%s gives a frame rate of %g fps, which is implausible. %d fps is assumed.",
            path,
            fps,
            DEFAULT_FPS,
        )
        fps = DEFAULT_FPS
    return {"xy": xy, "t": np.arange(len(xy)) / fps, "size": size}
