"""Recording at a terminal: tracks a source, prompts the signer, and optionally saves the video."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edge_islr.capture.frame import Frame
from edge_islr.capture.frame_reader import FrameReader, Pacing
from edge_islr.capture.sources import read_source_frames
from edge_islr.capture.video import write_video
from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import Array
from edge_islr.features.body import has_hands
from edge_islr.landmarks.tracker import create_tracker
from edge_islr.recognition.presence import FRAMING_HINTS
from edge_islr.teaching.segmenter import MAX_RECORDING_S, RECORDING_HINTS, Recording
from edge_islr.teaching.session import RecordingSession
from edge_islr.utils.errors import BadInput

FRAMING_HINT_DELAY_S = 2.0  # Bad framing is reported once it has lasted this long.


@dataclass
class Recorder:
    session: RecordingSession
    config: Config
    print_message: Callable[[str], None]
    _: KW_ONLY
    keep_video: bool

    def __post_init__(self) -> None:
        if self.keep_video and self.config.source_kind == "clip":
            raise BadInput("--source is a landmark clip, which has no images to keep. Omit --keep-video.")
        self._video_buffer_s = MAX_RECORDING_S + 2
        self._jpeg_frames: deque[tuple[float, Array]] = deque()
        frames = self._track_source()
        first_frame = list(itertools.islice(frames, 1))  # An invalid source fails here, before any prompt.
        self._landmark_frames = itertools.chain(first_frame, frames)

    def record_signs(self) -> Iterator[Path]:
        """Prompt for each recording, store it as soon as it ends, and yield its path."""
        recordings = self._iter_recordings()
        while not self.session.is_complete:
            label, number = self.session.next_recording
            self.print_message(
                f"{label}, recording {number} of {self.session.recordings_per_label}: "
                "rest your hands, sign, and rest again."
            )
            if not (recording := next(recordings, None)):
                raise BadInput(
                    f"The source ended before recording {number} of {label}. The earlier recordings are kept."
                )
            if recording.problem:
                self.print_message(f"Not kept. {RECORDING_HINTS[recording.problem]}")
            else:
                yield self._store_recording(recording.clip)

    def record_movement(self, seconds: float) -> Path:
        """Record `seconds` of non-signing movement as one clip, and return its path."""
        self.print_message(f"For {seconds:g} seconds, move as people do when they are not signing.")
        self._video_buffer_s = seconds + 1
        frames = []
        for frame in self._landmark_frames:
            frames.append(frame)
            if frame.t - frames[0].t >= seconds:
                break
        else:
            self.print_message(f"The source ended before {seconds:g} seconds.")
        clip = Clip(
            np.array([frame.data for frame in frames]),
            np.array([frame.t for frame in frames]),
            frames[0].size,
        )
        if not has_hands(clip):
            raise BadInput(f"Not kept. {RECORDING_HINTS['no_hands']}")
        self.session.accept_clip(clip)
        return self._store_recording(clip)

    def _iter_recordings(self) -> Iterator[Recording | None]:
        visibility = ""
        hint_time = math.inf
        for frame in self._landmark_frames:
            if recording := self.session.push(frame):
                yield recording
            if visibility != self.session.presence.visibility:
                visibility = self.session.presence.visibility
                hint_time = frame.t + FRAMING_HINT_DELAY_S
            elif frame.t >= hint_time and visibility in FRAMING_HINTS:
                # A terminal has no camera preview, so the signer cannot see the problem.
                self.print_message(FRAMING_HINTS[visibility])
                hint_time = math.inf
        yield self.session.flush()

    def _track_source(self) -> Iterator[Frame]:
        if self.config.source_kind == "clip":
            yield from read_source_frames(self.config)
            return
        tracker = create_tracker(self.config, face=self.session.keep_face)
        pacing: Pacing = "camera" if self.config.source_kind == "camera" else "offline"
        for captured in FrameReader(read_source_frames(self.config), pacing, time.monotonic()):
            frame = captured.frame
            if self.keep_video:
                self._jpeg_frames.append((frame.t, cv2.imencode(".jpg", frame.data)[1]))
                while frame.t - self._jpeg_frames[0][0] > self._video_buffer_s:
                    self._jpeg_frames.popleft()
            yield replace(frame, data=tracker.track_frame(frame.data, frame.t))

    def _store_recording(self, clip: Clip) -> Path:
        path = self.session.store_last_clip()
        if self.keep_video:
            images = (
                (timestamp - clip.t[0], np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))
                for timestamp, jpeg in self._jpeg_frames
                if timestamp >= clip.t[0]
            )
            write_video(path.with_suffix(".mkv"), images)
        return path
