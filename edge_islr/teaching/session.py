"""Collects one signer's recordings from a landmark stream, for `record` and for the console."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from edge_islr.capture.frame import Frame
from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.teaching.segmenter import Recording, RecordingSegmenter


@dataclass
class RecordingSession:
    """Accepts `recordings_per_label` valid recordings of each label in order.

    Nothing is written to disk until `store_last_clip` is called.
    """

    dataset_path: Path
    labels: Sequence[str]
    signer: str
    recordings_per_label: int
    config: Config
    _: KW_ONLY
    keep_face: bool
    accepted_count: int = 0
    """The number of accepted recordings, over all labels."""
    clips: list[Clip] = field(default_factory=list)
    """The accepted recordings that have not been stored."""

    def __post_init__(self) -> None:
        """Raises BadInput now if the recordings could not be added to the data set later."""
        self._writer = DatasetWriter(self.dataset_path)
        for label in self.labels:
            self._writer.require_compatible_names(label, self.signer)
        self._segmenter = RecordingSegmenter(self.config.camera.area)
        self.presence = self._segmenter.presence

    @property
    def is_complete(self) -> bool:
        return self.accepted_count == len(self.labels) * self.recordings_per_label

    @property
    def next_recording(self) -> tuple[str, int]:
        """The expected label, and the recording's number for that label, counted from 1."""
        label_index, recording_index = divmod(self.accepted_count, self.recordings_per_label)
        return self.labels[label_index], recording_index + 1

    def push(self, frame: Frame) -> Recording | None:
        """Return the recording that this landmark frame ends. It is accepted unless it has a `problem`."""
        if self.is_complete:
            return None
        return self._accept_if_valid(self._segmenter.push(frame.t, frame.data, frame.size))

    def flush(self) -> Recording | None:
        """Like `push`, for the end of the stream."""
        return self._accept_if_valid(self._segmenter.flush())

    def accept_clip(self, clip: Clip) -> None:
        clip = clip if self.keep_face else clip.strip_face()
        self.clips.append(replace(clip, tracker=self.config.source_tracker))
        self.accepted_count += 1

    def store_last_clip(self) -> Path:
        """Move the most recently accepted clip to the data set, and return its path."""
        label = self.labels[(self.accepted_count - 1) // self.recordings_per_label]
        return self._writer.add_clip(self.clips.pop(), label, self.signer)

    def _accept_if_valid(self, recording: Recording | None) -> Recording | None:
        if recording and not recording.problem:
            self.accept_clip(recording.clip)
        return recording
