"""The private messages between the stages and the supervisor: a msgpack header, then an array's bytes."""

import mmap
import os
import time
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import zmq

from edge_islr.capture.frame import MAX_SIDE
from edge_islr.core.skeleton import Array
from edge_islr.core.track import Track
from edge_islr.daemon.libc import create_memory_file

MAX_QUEUE_DELAY_S = 1.0  # With a live source, a message that has waited this long in a queue is dropped.


@dataclass(frozen=True)
class Endpoints:
    """The addresses of a daemon's private sockets, in a directory that only this user can access."""

    directory: Path

    def __getitem__(self, name: str) -> str:
        return f"ipc://{self.directory / name}"


@dataclass(frozen=True)
class Packet:
    """One frame in the pipeline. `data` is its image before the landmarks stage, and its landmarks after."""

    t: float
    size: tuple[int, int]
    captured_at: float
    """This time and the next two are seconds on the monotonic clock."""
    sent_at: float
    continuous_since: float
    """The latest start time among the earlier stages. If it changes, a stage restarted and
    frames were lost.
    """
    skipped_count: int
    data: Array
    stage_ms: dict[str, float] = field(default_factory=dict)
    frame_count: int = 1
    """The number of frames this packet represents. Most empty frames are counted but not forwarded."""
    track: Track | None = None
    """Set by the landmarks stage, if its tracker follows a person."""


class SharedFrame:
    """Shared memory for the one image that is being tracked.

    It is anonymous, so the kernel frees it when its processes exit, even after SIGKILL.
    """

    # This fits the largest image. Only the pages that an image touches become resident.
    BYTES = MAX_SIDE * MAX_SIDE * 3

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, self.BYTES)

    @classmethod
    def create_descriptor(cls) -> int:
        descriptor = create_memory_file("frame")
        os.ftruncate(descriptor, cls.BYTES)
        return descriptor

    def get_view(self, shape: tuple[int, ...], dtype: str = "u1") -> Array:
        return np.ndarray(shape, dtype, self._memory)


def encode_packet(packet: Packet | None, shared_frame: SharedFrame | None = None) -> list[bytes]:
    """Encode a packet, or None for the end of the stream. With `shared_frame`, its array is copied there."""
    if packet is None:
        return [msgpack.packb(None), b""]
    header = {item.name: getattr(packet, item.name) for item in fields(packet)}
    header["data"] = (packet.data.shape, packet.data.dtype.str)
    header["track"] = packet.track.id if packet.track else None
    if shared_frame:
        shared_frame.get_view(*header["data"])[:] = packet.data
    return [msgpack.packb(header), b"" if shared_frame else packet.data.tobytes()]


def decode_packet(parts: list[bytes], shared_frame: SharedFrame | None = None) -> Packet | None:
    header = msgpack.unpackb(parts[0], use_list=False)
    if header is None:
        return None
    shape, dtype = header["data"]
    data = (
        shared_frame.get_view(shape, dtype) if shared_frame else np.frombuffer(parts[1], dtype).reshape(shape)
    )
    track = None if header["track"] is None else Track(header["track"])
    return Packet(**header | {"data": data, "track": track})


def encode_message(kind: str, body: dict[str, Any]) -> list[bytes]:
    """Encode a report, a command or a public message. Each is a UTF-8 `kind` and a msgpack map."""
    return [kind.encode(), msgpack.packb(body, unicode_errors="backslashreplace")]


def decode_message(parts: list[bytes]) -> tuple[str, dict[str, Any]]:
    """Decode the output of `encode_message`. Raises ValueError for anything else."""
    kind, packed = parts
    if not isinstance(body := msgpack.unpackb(packed), dict):
        raise ValueError(f"Expected a msgpack map as the message body, got {type(body).__name__}")
    return kind.decode(), body


def send_message(socket: zmq.Socket, kind: str, body: dict[str, Any]) -> None:
    socket.send_multipart(encode_message(kind, body))


def poll_until(socket: zmq.Socket, deadline: float | None) -> bool:
    """Return whether `socket` is readable by the monotonic time `deadline`. None means no timeout."""
    return bool(socket.poll(None if deadline is None else max(round((deadline - time.monotonic()) * 1e3), 0)))


def receive_message(socket: zmq.Socket) -> tuple[str, dict[str, Any]]:
    return decode_message(socket.recv_multipart())
