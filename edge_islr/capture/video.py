"""Reads and writes video files through PyAV, which reports per-frame timestamps and corruption."""

import io
import itertools
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edge_islr.capture.decoding import FrameConverter, Timeline
from edge_islr.capture.file_types import reject_unsupported_file_type
from edge_islr.capture.frame import Frame
from edge_islr.core.skeleton import Array
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import PRIVATE_MODE, require_file, write_atomically

VIDEO_SUFFIXES = re.compile(
    r"\.(3g[2p]|asf|avi|f[4l]v|gif|h26[45]|hevc|m2?ts|m4v|mkv|mov|mp4|mpe?g|mxf|ogv|qt|ts|vob|webm|wmv|y4m)",
    re.IGNORECASE,
)
# Without this allowlist, FFmpeg would also play a text file, or follow a playlist to other files and hosts.
_ALLOWED_FORMATS = "mov,matroska,avi,flv,mpeg,mpegts,ogg,asf,gif,h264,hevc,mxf,yuv4mpegpipe"
# Before PyAV 19, which older Pythons cannot install, a tag that is not UTF-8 is an error by default.
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
DEFAULT_FPS = 30  # Assumed only until the first two timestamps give the actual interval.
DURATION_TOLERANCE_S = 0.25
LOOKAHEAD_FRAME_COUNT = 3  # A timestamp is validated against those of this many later frames.
# Where two MPEG-TS recordings are concatenated, FFmpeg flags a packet as corrupt at most this many packets
# before the second one's key frame.
MAX_CONCATENATION_PACKETS = 2
# After the last video packet, an index, audio or padding may fill this fraction of a file or this many bytes.
MAX_TRAILING_FRACTION, MAX_TRAILING_BYTES = 0.2, 1 << 14
TICKS_PER_SECOND = 3000  # The timestamp resolution of written videos.

log = logging.getLogger(__name__)


def read_video_frames(path: Path, skip_s: float = 0.0) -> Iterator[Frame]:
    """Yield upright RGB frames. Raises BadInput, possibly after some frames, unless the whole video decodes.

    Frames before `skip_s` may be omitted.
    """
    reject_unsupported_file_type(path)
    require_file(path)
    with path.open("rb") as file:
        try:
            container = av.open(
                file, mode="r", container_options={"format_whitelist": _ALLOWED_FORMATS}, **_METADATA_OPTIONS
            )
        except (av.FFmpegError, OSError) as error:
            raise BadInput(
                f"{path} is not a video, or is truncated before its index. Copy or export it again."
            ) from error
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise BadInput(f"{path} contains no decodable video stream. Export it as H.264.")
            try:
                yield from _read_container(path, container, skip_s)
            except av.FFmpegError as error:
                raise BadInput(
                    f"{path} is truncated or damaged ({summarize_error(error)}). Copy it again."
                ) from error


def _read_container(path: Path, container: Any, skip_s: float) -> Iterator[Frame]:
    stream = container.streams.video[0]
    converter = FrameConverter(path, stream)
    interval_s = 1 / float(stream.guessed_rate if stream.guessed_rate else DEFAULT_FPS)
    timeline = Timeline(interval_s)
    seek_origin = None
    if skip_s and stream.start_time is not None:
        with suppress(av.FFmpegError):  # A raw stream cannot seek, so it is decoded from its start.
            container.seek(stream.start_time + int(skip_s / stream.time_base), stream=stream)
            seek_origin = float(stream.start_time * stream.time_base)
    decoded_frames = _decode_frames(path, container, stream)
    lookahead = deque(itertools.islice(decoded_frames, LOOKAHEAD_FRAME_COUNT))
    if not lookahead:
        raise BadInput(f"{path} is truncated or contains no frames. Copy or export it again.")
    while lookahead:
        lookahead.extend(itertools.islice(decoded_frames, 1))
        decoded = lookahead.popleft()
        if seek_origin is not None and decoded.time is not None:
            timeline = Timeline(interval_s, decoded.time - seek_origin)
            seek_origin = None
        t = timeline.to_stream_time(decoded.time, [later.time for later in lookahead])
        yield converter.convert_frame(t, decoded)


def _decode_frames(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    """Yield decoded frames, then check the duration against the header: truncation often raises no error."""
    can_concatenate = container.format.name in ("mpegts", "mpeg")
    end_s = 0.0
    packet_count = end_byte = 0
    corrupt_packet_number = 0  # Of the first corrupt packet since the last key frame; 0 if there is none.
    has_corrupt_packet = False
    for packet in container.demux():  # All streams are read, since the audio may be longer than the video.
        if packet.pts is not None:
            end_ticks = packet.pts + packet.duration if packet.duration else packet.pts
            end_s = max(end_s, float(end_ticks * packet.time_base))
        if packet.stream is not stream:
            continue
        packet_count += packet.size > 0
        if packet.pos is not None:
            end_byte = max(end_byte, packet.pos + packet.size)
        if packet.is_corrupt and not corrupt_packet_number:
            corrupt_packet_number = packet_count
            has_corrupt_packet = True
        elif packet.is_keyframe and not packet.is_corrupt:
            corrupt_packet_number = 0
        # The flag indicates concatenation, not packet loss, if a key frame follows and no frame is corrupt.
        has_packet_loss = corrupt_packet_number and not (
            can_concatenate
            and packet.size
            and packet_count - corrupt_packet_number < MAX_CONCATENATION_PACKETS
        )
        frames = [] if has_packet_loss else packet.decode()
        if has_packet_loss or (has_corrupt_packet and any(frame.is_corrupt for frame in frames)):
            raise BadInput(f"{path} is truncated or damaged at {end_s:.1f} s. Copy it again.")
        yield from frames
    # A format that can be concatenated has no header, and FFmpeg only estimates its duration.
    duration_s = container.duration / av.time_base if container.duration and not can_concatenate else 0
    if container.format.name == "avi":  # FFmpeg scales an AVI's duration to the remaining file size.
        duration_s = float(stream.frames * stream.time_base)
    if 0 < end_s < duration_s - DURATION_TOLERANCE_S and not 0 < stream.frames <= packet_count:
        raise BadInput(f"{path} is truncated: it ends at {end_s:.1f} s of {duration_s:.1f} s. Copy it again.")
    file_size = path.stat().st_size
    if end_byte and file_size - end_byte > max(MAX_TRAILING_FRACTION * file_size, MAX_TRAILING_BYTES):
        log.warning(
            "The last %.0f%% of %s is not part of its video. If it is another recording that was appended, "
            "join the two with a video editor.",
            100 * (file_size - end_byte) / file_size,
            path,
        )


def write_video(path: Path, frames: Iterable[tuple[float, Array]]) -> None:
    """Write (seconds, RGB image) pairs as H.264 in a Matroska file."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="matroska") as container:
        encode_frames(container, add_h264_stream(container), frames)
    write_atomically(path, buffer.getvalue(), PRIVATE_MODE)


def add_h264_stream(container: av.container.OutputContainer) -> av.VideoStream:
    stream = container.add_stream("h264", rate=30, options={"crf": "18", "preset": "veryfast"})
    stream.codec_context.time_base = Fraction(1, TICKS_PER_SECOND)
    return stream


def encode_frames(
    container: av.container.OutputContainer, stream: av.VideoStream, frames: Iterable[tuple[float, Array]]
) -> None:
    for index, (t, image) in enumerate(frames):
        if index == 0:  # 4:2:0 chroma subsampling needs an even width and height.
            stream.codec_context.height, stream.codec_context.width = (side & ~1 for side in image.shape[:2])
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts, frame.time_base = round(t * TICKS_PER_SECOND), Fraction(1, TICKS_PER_SECOND)
        container.mux(stream.encode(frame))
    container.mux(stream.encode())
