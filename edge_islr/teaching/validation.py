"""Tracks and validates the console's recordings before they are enrolled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from edge_islr.capture.frame import Frame
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.features.body import find_raised_span, has_hands, has_signing
from edge_islr.features.occurrences import split_occurrences
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.model.model_file import read_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.inventory import get_file_tracking_config
from edge_islr.teaching.segmenter import MAX_RECORDING_S
from edge_islr.teaching.selection import find_majority_label
from edge_islr.utils.errors import BadInput

MAX_VIDEO_S = 20
# Two taught signs with the same movement split their probability, so that both are rejected. A taught sign
# with at least this confidence therefore also counts as a match.
MIN_MATCH_CONFIDENCE = 0.4


def track_videos(config: Config, videos: Sequence[Path], *, face: bool) -> list[Clip | RequestRefused]:
    """Return each video's clip, or the reason for its rejection."""
    reader = ClipReader(get_file_tracking_config(config), face=face)
    _ = reader.tracker  # Load it now, so that its failure is not reported as an unreadable video.
    return [_track_video(reader, video, face=face) for video in videos]


def find_matching_labels(config: Config, signs: Sequence[Sequence[Clip]]) -> list[str | None]:
    """For each sign's clips, return the served model's majority prediction, or None."""
    classifier = Classifier(Config(backend="cpu"), read_model(config.served_model))

    def predict_label(clip: Clip) -> str | None:
        prediction = classifier.classify_clip(clip)
        is_match = prediction.best in classifier.info.taught and prediction.confidence >= MIN_MATCH_CONFIDENCE
        return prediction.best if is_match else prediction.label

    return [find_majority_label([predict_label(clip) for clip in clips]) for clips in signs]


def _track_video(reader: ClipReader, video: Path, *, face: bool) -> Clip | RequestRefused:
    try:
        clip = reader.track_frames(_limit_duration(read_video_frames(video)), video)
    except BadInput as error:
        return error if isinstance(error, RequestRefused) else RequestRefused("video_unreadable")
    return validate_video_clip(clip if face else clip.strip_face())


def validate_video_clip(clip: Clip) -> Clip | RequestRefused:
    """Return `clip`, which may show its sign several times, or the reason for its rejection."""
    occurrences = split_occurrences(clip) if has_hands(clip) and has_signing(clip) else []
    durations_s = [end - start for start, end in filter(None, map(find_raised_span, occurrences))]
    if not durations_s:
        return RequestRefused("video_no_sign")
    if max(durations_s) > MAX_RECORDING_S:
        return RequestRefused("video_sign_too_long", limit=MAX_RECORDING_S)
    return clip


def _limit_duration(frames: Iterator[Frame]) -> Iterator[Frame]:
    for frame in frames:
        if frame.t > MAX_VIDEO_S:
            raise RequestRefused("video_too_long", limit=MAX_VIDEO_S)
        yield frame
