"""Reads a lexicon entry's binary glTF file: keyframes for named nodes. The file is untrusted."""

import json
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_islr.core.skeleton import Array

MAX_ANIMATION_BYTES = 1 << 21  # The largest published file has 132 kB.
MAX_CHANNEL_COUNT = 400
MAX_KEYFRAME_COUNT = 4000  # for each channel
MAX_VALUE = 1000.0  # of a time in seconds, a quaternion's component, or an offset

_HEADER = struct.Struct("<4sIII4s")  # magic, version, file length, and the JSON chunk's length and type
_CHUNK_HEADER_BYTES = 8
_DTYPES: dict[int, np.dtype] = {5122: np.dtype("<i2"), 5126: np.dtype("<f4")}
_WIDTHS = {"rotation": 4, "translation": 3, "scale": 3}


@dataclass(frozen=True)
class Channel:
    times_s: Array
    """(K,) strictly increasing."""
    values: Array
    """(K, 4) unit xyzw quaternions, each in the hemisphere of the previous one, or (K, 3) vectors."""

    def interpolate_values(self, times_s: Array) -> Array:
        return np.stack([np.interp(times_s, self.times_s, column) for column in self.values.T], axis=1)


Animation = dict[tuple[str, str], Channel]
"""The channels by node name and property: `rotation`, `translation` or `scale`."""


def parse_animation(content: bytes) -> Animation:
    """Raises ValueError, which names the defect, for anything but a complete and bounded animation."""
    try:
        magic, version, length, json_length, chunk_type = _HEADER.unpack_from(content)
        if (magic, version, chunk_type) != (b"glTF", 2, b"JSON"):
            raise ValueError("it is not a binary glTF 2 file")
        if length != len(content):
            raise ValueError(f"it has {len(content)} bytes, and its header declares {length}")
        json_end = _HEADER.size + json_length
        return _parse_channels(
            json.loads(content[_HEADER.size : json_end]), content[json_end + _CHUNK_HEADER_BYTES :]
        )
    except (struct.error, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"its glTF structure is invalid: {type(error).__name__} {error}") from error


def _parse_channels(document: dict[str, Any], buffer: bytes) -> Animation:
    animation = document["animations"][0]
    if len(animation["channels"]) > MAX_CHANNEL_COUNT:
        raise ValueError(f"it has more than {MAX_CHANNEL_COUNT} channels")
    channels = {}
    for channel in animation["channels"]:
        name = str(document["nodes"][channel["target"]["node"]]["name"])
        path = channel["target"]["path"]
        if path not in _WIDTHS:
            continue
        sampler = animation["samplers"][channel["sampler"]]
        times_s = _read_accessor(document, buffer, sampler["input"], 1)[:, 0]
        values = _read_accessor(document, buffer, sampler["output"], _WIDTHS[path])
        if len(values) != len(times_s) or (times_s[1:] <= times_s[:-1]).any():
            raise ValueError(f"the {path} of {name!r} needs one value for each time, in increasing order")
        channels[name, path] = Channel(times_s, _align_quaternions(values) if path == "rotation" else values)
    return channels


def _read_accessor(document: dict[str, Any], buffer: bytes, index: int, width: int) -> Array:
    accessor = document["accessors"][index]
    view = document["bufferViews"][accessor["bufferView"]]
    dtype = _DTYPES[accessor["componentType"]]
    if not 0 < accessor["count"] <= MAX_KEYFRAME_COUNT:
        raise ValueError(f"accessor {index} must have 1 to {MAX_KEYFRAME_COUNT} keyframes")
    if view.get("byteStride", width * dtype.itemsize) != width * dtype.itemsize:
        raise ValueError(f"accessor {index} is interleaved")
    offset = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
    values = np.frombuffer(buffer, dtype, accessor["count"] * width, offset).reshape(-1, width)
    if dtype.kind == "i":
        return values / np.iinfo(dtype).max
    if not np.abs(values).max() <= MAX_VALUE:
        raise ValueError(f"accessor {index} has a value that is not between {-MAX_VALUE} and {MAX_VALUE}")
    return values.astype(float)


def _align_quaternions(quaternions: Array) -> Array:
    """Normalise them, and choose each one's sign so that linear interpolation takes the shorter arc."""
    norms = np.linalg.norm(quaternions, axis=1, keepdims=True)
    if norms.min() < 0.5:
        raise ValueError("a rotation is not a unit quaternion")
    is_flipped = (quaternions[1:] * quaternions[:-1]).sum(1) < 0
    norms[1:][is_flipped.cumsum() % 2 == 1] *= -1
    return quaternions / norms
