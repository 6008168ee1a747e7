"""Opens the frame source that the config's `source` names, and reconnects cameras that fail."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from edge_islr.capture.frame import CameraLoginError, Frame, rotate_frames
from edge_islr.core.clips import load_clip
from edge_islr.core.config import AVATAR, AVATAR_LOOP, Config, is_pipeline, is_rtsp
from edge_islr.utils.errors import BadInput, CameraUnavailableError
from edge_islr.utils.logs import redact_passwords

MIN_BACKOFF_S, MAX_BACKOFF_S = 0.25, 4.0
BACKOFF_RESET_S = 5.0  # A connection that lasts this long resets the backoff to `MIN_BACKOFF_S`.
# The delays after successive rejected logins; the last one repeats. Hikvision and Dahua cameras lock a client
# out after five failures, and then reject the correct password too. The fifth comes after 81 minutes.
LOGIN_BACKOFFS_S = (60.0, 240.0, 960.0, 3600.0)

log = logging.getLogger(__name__)


def read_source_frames(config: Config, skip_s: float = 0.0) -> Iterator[Frame]:
    """Return the source's frames. A recording may omit those before `skip_s`, to avoid decoding them."""
    if config.source_kind == "clip":
        clip = load_clip(Path(config.source))
        return (Frame(float(t), clip.size, xy) for t, xy in zip(clip.t, clip.xy, strict=True))
    return rotate_frames(_open_image_source(config, skip_s), config.camera.rotate)


def _open_image_source(config: Config, skip_s: float) -> Iterator[Frame]:
    """OpenCV and PyAV each bundle their own FFmpeg, so only the one in use is imported."""
    if config.source in (AVATAR, AVATAR_LOOP):
        from edge_islr.capture.avatar import generate_avatar_frames

        return generate_avatar_frames(repeat=config.source == AVATAR_LOOP, skip_s=skip_s)
    if is_pipeline(config.source):
        from edge_islr.capture.gstreamer import read_pipeline_frames

        return read_pipeline_frames(config.source)
    if is_rtsp(config.source):
        from edge_islr.capture.rtsp import read_rtsp_frames

        return read_rtsp_frames(config.source, config.camera)
    if config.source_kind == "camera":
        from edge_islr.capture.camera import read_camera_frames

        return read_camera_frames(config.source_path, config.camera)
    from edge_islr.capture.video import read_video_frames

    return read_video_frames(Path(config.source), skip_s)


class ReconnectingCamera:
    """Reopens a camera after each failure, with exponential backoff."""

    def __init__(self, open_camera: Callable[[], Iterator[Frame]], *, wait_if_absent: bool) -> None:
        """A failure before the first frame is raised, unless `wait_if_absent` is true."""
        self.error_message: str | None = None
        """The reason why there are currently no frames."""
        self.last_activity_time = time.monotonic()
        """The time of the last frame or next connection attempt. It stops advancing if the driver hangs."""
        self._open_camera = open_camera
        self._wait_if_absent = wait_if_absent

    def __iter__(self) -> Iterator[Frame | None]:
        """Yield frames, and None after each failure."""
        backoff_s = MIN_BACKOFF_S
        has_connected = False
        rejected_login_count = 0
        while True:
            open_time = self.last_activity_time = time.monotonic()
            try:
                for frame in self._open_camera():
                    if self.error_message:
                        log.info("The camera has reconnected.")
                    self.error_message = None
                    self.last_activity_time = time.monotonic()
                    has_connected = True
                    rejected_login_count = 0
                    yield frame
                return
            except BadInput as error:
                if not (
                    has_connected or (self._wait_if_absent and isinstance(error, CameraUnavailableError))
                ):
                    raise
                message = redact_passwords(str(error))
                if message != self.error_message:
                    log.warning("%s Waiting for it.", message)
                self.error_message = message
                is_login_rejected = isinstance(error, CameraLoginError)
            if self.last_activity_time - open_time > BACKOFF_RESET_S:
                backoff_s = MIN_BACKOFF_S
            delay_s = backoff_s
            if is_login_rejected:
                delay_s = LOGIN_BACKOFFS_S[min(rejected_login_count, len(LOGIN_BACKOFFS_S) - 1)]
                rejected_login_count += 1
            yield None
            # Otherwise the watchdog would restart the stage during a long delay, which would log in again.
            self.last_activity_time = time.monotonic() + delay_s
            time.sleep(delay_s)
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
