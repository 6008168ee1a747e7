"""Writing and concatenating videos, and scoring the events that the daemon publishes for them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import av

from edge_islr.capture.video import add_h264_stream, encode_frames, read_video_frames
from edge_islr.core.skeleton import Array
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import Event
from edge_islr_train.evaluation.splicing import SignAnnotation
from edge_islr_train.evaluation.stream_scores import StreamResult, score_streams


def write_video(path: Path, frames: Iterable[tuple[float, Array]], rotation: int = 0, **options: str) -> Path:
    """Write (seconds, RGB image) pairs as an H.264 video. `options` go to the container."""
    with av.open(str(path), "w", options=options) as container:
        stream = add_h264_stream(container)
        if rotation:
            stream.set_display_rotation(rotation)
        encode_frames(container, stream, frames)
    return path


def splice_videos(videos: Sequence[tuple[Path, str]], output_path: Path, fps: float) -> list[SignAnnotation]:
    """Join (video, label) pairs end to end, with hard cuts."""
    truth: list[SignAnnotation] = []

    def iter_frames() -> Iterable[tuple[float, Array]]:
        frame_count = 0
        for path, label in videos:
            start = frame_count / fps
            for frame in read_video_frames(path):
                yield frame_count / fps, frame.data
                frame_count += 1
            truth.append(SignAnnotation(label, start, frame_count / fps, None))

    write_video(output_path, iter_frames())
    return truth


def score_sign_messages(messages: Sequence[dict[str, Any]], truth: list[SignAnnotation]) -> dict[str, Any]:
    """Score `sign` messages by the rules of `evaluate --stream`."""
    events = [
        Event(
            "sign",
            Guess(message["label"], message["confidence"], message["top"]),
            message["start"],
            message["end"],
            message["at"],
        )
        for message in messages
    ]
    return score_streams([StreamResult(truth, events, truth[-1].end)])
