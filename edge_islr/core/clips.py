"""Landmark clips: the per-frame landmarks of a recording, and their .npz format."""

import io
import math
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from edge_islr.core.clip_importers import (
    is_frame_directory,
    is_holistic,
    read_holistic_arrays,
    read_pose_arrays,
)
from edge_islr.core.skeleton import FACE, LANDMARK_COUNT, Array
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import PRIVATE_MODE, require_file, write_atomically

MAX_FRAMES = 108_000  # One hour at 30 fps.
MAX_UNPACKED_BYTES = 1 << 30
CHUNK_FRAMES = 1000  # The chunk size for conversion and validation, which bounds peak memory.
# A larger coordinate must be in pixels. The tracker extrapolates legs by at most a few frame heights.
MAX_COORDINATE = 20.0


@dataclass(frozen=True)
class Clip:
    xy: Array
    """(T, 543, 2) fractions of the frame's width and height, NaN where missing."""
    t: Array
    """(T,) strictly increasing seconds."""
    size: tuple[int, int]
    """The frame's width and height in pixels."""
    tracker: str = ""
    """The tracker that produced the landmarks; empty if unknown."""
    origin: str = ""
    """The source video's fingerprint, by which `extract` skips completed work."""
    face_omitted: bool = False
    """Whether the face mesh was omitted deliberately, as opposed to not detected."""

    def strip_face(self) -> "Clip":
        xy = self.xy.copy()
        xy[:, FACE] = np.nan
        return replace(self, xy=xy, face_omitted=True)

    def require_face(self, name: object) -> None:
        """Raise BadInput if the face was omitted. A model that uses it would treat it as undetected."""
        if self.face_omitted:
            raise BadInput(
                f"{name} was stored without the face, which this model or subset needs. "
                "Extract or record it again with --keep-face."
            )

    def slice_time(self, start: float | None, end: float | None) -> "Clip":
        """Return the frames from `start` to `end` seconds, both included."""
        first = 0 if start is None else np.searchsorted(self.t, start - 1e-6)
        stop = None if end is None else np.searchsorted(self.t, end + 1e-6)
        return replace(self, xy=self.xy[first:stop], t=self.t[first:stop])


def is_clip_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".pose") or is_holistic(path)


def save_clip(clip: Clip, path: Path) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        xy=clip.xy.astype(np.float32),
        t=clip.t,
        size=np.array(clip.size),
        tracker=clip.tracker,
        origin=clip.origin,
        face_omitted=clip.face_omitted,
    )
    write_atomically(path, buffer.getvalue(), PRIVATE_MODE)


def load_clip(path: Path) -> Clip:
    """Read a clip from our .npz format, a .pose file, or Holistic's landmarks in Parquet or .npy files."""
    if not is_frame_directory(path):
        require_file(path, MAX_UNPACKED_BYTES)
    try:
        if is_holistic(path):
            return build_validated_clip(**read_holistic_arrays(path, MAX_FRAMES))
        arrays = read_pose_arrays(path) if path.suffix.lower() == ".pose" else _read_npz_arrays(path)
        return build_validated_clip(**arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise BadInput(f"{path} is truncated or not a landmark clip. Extract it again.") from error
    except (ValueError, MemoryError, RuntimeError) as error:
        raise BadInput(f"{path} is not a valid landmark clip: {summarize_error(error)}.") from error


def _read_npz_arrays(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"the archive unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
    with np.load(path, allow_pickle=False) as arrays:
        if missing_keys := [key for key in ("xy", "t", "size") if key not in arrays]:
            raise ValueError(f"the archive lacks {', '.join(missing_keys)}")
        names = [key.name for key in fields(Clip) if key.name in arrays and key.name != "xy"]
        with arrays.zip.open("xy.npy" if "xy.npy" in arrays.zip.namelist() else "xy") as member:
            return {"xy": _read_npy_as_float32(member)} | {name: np.asarray(arrays[name]) for name in names}


def _read_npy_as_float32(file: IO[bytes]) -> Array:
    """Read a .npy array in chunks, so that a long clip is never in memory in two precisions."""
    is_version_1 = npy.read_magic(file) == (1, 0)
    shape, is_fortran_order, dtype = (
        npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    )(file)
    if dtype.kind not in "fiu":
        raise ValueError(f"xy has dtype {dtype}, and must hold numbers, not text or pickled objects")
    if math.prod(shape) * dtype.itemsize > MAX_UNPACKED_BYTES:
        raise ValueError(f"xy has shape {shape}, which is too large")
    values = np.empty(math.prod(shape), np.float32)
    chunk_length = CHUNK_FRAMES * LANDMARK_COUNT * 2
    for chunk in np.split(values, range(chunk_length, len(values), chunk_length)):
        with np.errstate(over="ignore"):  # `build_validated_clip` rejects the resulting infinity.
            chunk[:] = np.frombuffer(file.read(len(chunk) * dtype.itemsize), dtype, len(chunk))
    return values.reshape(shape, order="F" if is_fortran_order else "C")


def build_validated_clip(
    xy: Array, t: Array, size: Array, tracker: object = "", origin: object = "", face_omitted: object = False
) -> Clip:
    """Return the arrays as a Clip, or raise ValueError that names the invalid one."""
    if any(array.dtype.kind not in "fiu" for array in (xy, t, size)):
        raise ValueError(f"xy, t and size must hold numbers, not {xy.dtype}, {t.dtype} and {size.dtype}")
    if xy.shape[1:] != (LANDMARK_COUNT, 2):
        raise ValueError(f"xy has shape {xy.shape}, not (frames, {LANDMARK_COUNT}, 2)")
    if not 0 < len(xy) <= MAX_FRAMES:
        raise ValueError(f"xy has {len(xy)} frames, and 1 to {MAX_FRAMES} are allowed")
    if t.shape != (len(xy),) or not np.isfinite(t).all() or (t[1:] <= t[:-1]).any():
        raise ValueError("t must hold one time for each frame, in rising seconds")
    if size.shape != (2,) or not (np.isfinite(size) & (size >= 1)).all():
        raise ValueError("size must be the frame's width and height in pixels")
    xy = np.ascontiguousarray(xy, np.float32)
    for chunk in np.split(xy, range(CHUNK_FRAMES, len(xy), CHUNK_FRAMES)):
        if (np.abs(chunk) > MAX_COORDINATE).any():
            raise ValueError("xy must be fractions of the frame's width and height, not pixels")
        chunk[np.isnan(chunk[..., 0]) | np.isnan(chunk[..., 1])] = np.nan
    return Clip(
        xy,
        t.astype(np.float64),
        (int(size[0]), int(size[1])),
        str(tracker),
        str(origin),
        str(face_omitted) == "True",
    )
