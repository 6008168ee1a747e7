"""The `mediapipe` tracker: MediaPipe Holistic with the paper's settings."""

import importlib.util
from typing import Any

from edge_islr.core.skeleton import BODY_PARTS, Array, create_empty_landmarks
from edge_islr.core.track import Track
from edge_islr.utils.errors import Failure, summarize_error

MIN_CONFIDENCE = 0.4  # The paper's threshold for both detection and tracking.
INSTALL_HINT = "Install the `mediapipe` extra as docs/research.md shows, or use the `fast` tracker."


def require_holistic() -> None:
    """Check that MediaPipe is installed, without importing it, which takes a second."""
    if not importlib.util.find_spec("mediapipe"):
        raise Failure(f"MediaPipe Holistic is not installed. {INSTALL_HINT}")


class HolisticTracker:
    runtime = "mediapipe"
    track: Track | None = None  # Holistic does not report when it switches to another person.

    def __init__(self) -> None:
        try:
            from mediapipe.python.solutions.holistic import Holistic
        except ImportError as error:
            raise Failure(
                f"MediaPipe Holistic cannot be loaded ({summarize_error(error)}). {INSTALL_HINT}"
            ) from error
        self._holistic: Any = Holistic(
            model_complexity=1,
            min_detection_confidence=MIN_CONFIDENCE,
            min_tracking_confidence=MIN_CONFIDENCE,
        )
        self._has_state = False

    def reset(self) -> None:
        """Restart the existing graph, because creating one for each recording leaks memory."""
        if self._has_state:
            self._holistic.reset()
        self._has_state = False

    def track_frame(self, image: Array, t: float) -> Array:
        self._has_state = True
        result = self._holistic.process(image)
        landmarks = create_empty_landmarks()
        for part, (rows, _) in BODY_PARTS.items():
            if part_result := getattr(result, f"{part}_landmarks"):
                landmarks[rows] = [(landmark.x, landmark.y) for landmark in part_result.landmark]
        return landmarks
