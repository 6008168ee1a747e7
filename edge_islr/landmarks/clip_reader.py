"""Reads a file as a landmark clip, running the tracker if it is a video."""

import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_islr.capture.frame import Frame, rotate_frames
from edge_islr.capture.frame_reader import FrameReader
from edge_islr.core.clips import MAX_FRAMES, Clip, is_clip_file, load_clip
from edge_islr.core.config import Area, Config
from edge_islr.core.skeleton import SHOULDERS, WRISTS, Array
from edge_islr.features.body import ALWAYS_RAISED_OFFSET, fit_body_frame
from edge_islr.utils.errors import BadInput

if TYPE_CHECKING:
    from edge_islr.landmarks.tracker import Tracker

log = logging.getLogger(__name__)


class ClipReader:
    """Reads videos and clip files. The tracker is loaded lazily, since clips need neither it nor FFmpeg."""

    def __init__(self, config: Config, *, face: bool) -> None:
        self._config = config
        self._needs_face = face

    @cached_property
    def tracker(self) -> "Tracker":
        from edge_islr.landmarks.tracker import create_tracker

        return create_tracker(self._config, face=self._needs_face)

    def read_clip(self, path: Path) -> Clip:
        if is_clip_file(path):
            clip = load_clip(path)
            if self._needs_face:
                clip.require_face(path)
            return clip
        from edge_islr.capture.video import read_video_frames

        reader = FrameReader(rotate_frames(read_video_frames(path), self._config.camera.rotate))
        return self.track_frames((captured.frame for captured in reader), path)

    def track_frames(self, frames: Iterable[Frame], source_name: object) -> Clip:
        """Track `frames` into a clip. `source_name` identifies them in error messages."""
        landmarks = []
        timestamps = []
        track_ids = []
        for index, frame in enumerate(frames):
            if index == 0:
                self.tracker.reset()
            if index == MAX_FRAMES:
                raise BadInput(
                    f"{source_name} has more than {MAX_FRAMES} frames. Cut it into shorter videos."
                )
            landmarks.append(self.tracker.track_frame(frame.data, frame.t))
            timestamps.append(frame.t)
            track_ids.append(self.tracker.track.id if self.tracker.track else 0)
        if not timestamps:
            raise BadInput(f"There are no frames in {source_name}.")
        xy = _mask_non_signers(np.stack(landmarks), np.array(track_ids), frame.size)
        clip = Clip(xy, np.array(timestamps), frame.size, self._config.tracker.name)
        if (region := self._config.camera.region) != Area() and np.isnan(clip.xy[:, SHOULDERS]).all():
            log.warning(
                "%s: nobody is inside `camera.region` (%s), so there are no landmarks. Widen the region, or "
                "use a config without it for videos from another camera.",
                source_name,
                region,
            )
        return clip


def _mask_non_signers(xy: Array, track_ids: Array, size: tuple[int, int]) -> Array:
    """If anybody raises a wrist, remove the people who never do, since a clip is read as one person's."""
    if len(people := set(track_ids.tolist()) - {0}) < 2:
        return xy
    is_signer = np.zeros(len(xy), bool)
    for track_id in people:
        is_own = track_ids == track_id
        if body := fit_body_frame(xy[is_own], size):
            is_signer[is_own] = (
                body.compute_vertical_offset(xy[:, WRISTS][is_own]) < ALWAYS_RAISED_OFFSET
            ).any()
    if is_signer.any():
        xy[~is_signer] = np.nan
    return xy
