"""The tracker interface and factory."""

from typing import Protocol

import cv2
import numpy as np

from edge_islr.core.config import Config
from edge_islr.core.skeleton import Array
from edge_islr.core.track import Track
from edge_islr.inference.backend import load_networks
from edge_islr.inference.interface import Network
from edge_islr.landmarks.fast import FastTracker
from edge_islr.landmarks.holistic import HolisticTracker
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.landmarks.parameters import HIGH_EFFORT_PRESET, LOW_EFFORT_PRESET
from edge_islr.utils import profiler


class Tracker(Protocol):
    runtime: str
    """The name of the inference runtime."""

    @property
    def track(self) -> Track | None:
        """The person followed in the latest frame, also while they are occluded. None if there is nobody, or
        if the tracker cannot tell people apart.
        """

    def track_frame(self, image: Array, t: float) -> Array:
        """Return (543, 2) landmarks, as fractions of the RGB `image` at `t` seconds, NaN where missing."""

    def reset(self) -> None:
        """Clear the state before another recording."""


class _MirroredInputTracker:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.runtime = tracker.runtime

    @property
    def track(self) -> Track | None:
        return self._tracker.track

    def track_frame(self, image: Array, t: float) -> Array:
        return self._tracker.track_frame(cv2.flip(image, 1), t)

    def reset(self) -> None:
        self._tracker.reset()


def create_tracker(config: Config, *, face: bool) -> Tracker:
    """`face=False` allows the tracker to omit the face mesh."""
    tracker = HolisticTracker() if config.tracker.name == "mediapipe" else _create_fast_tracker(config, face)
    return _MirroredInputTracker(tracker) if config.camera.mirrored else tracker


def _create_fast_tracker(config: Config, face: bool) -> FastTracker:
    networks: dict[str, Network] = {}

    def load_named_networks(names: list[str]) -> str:
        """Add the networks to `networks`, and return the name of their runtime."""
        paths = [ensure_onnx_network(name, config.tracker.networks) for name in names]
        loaded, backend = load_networks(paths, config.backend, config.tracker_precision, cached=True)
        for name, network in zip(names, loaded, strict=True):
            side = NETWORK_SPECS[name].side
            network(np.zeros((1, side, side, 3), np.uint8))  # Warm-up: the first call is slow.
            role = name.removesuffix("_lite")
            networks[role] = profiler.wrap_with_timer(f"network.{role}", network)
        return backend.runtime

    cv2.setNumThreads(1)  # The crops are too small to benefit from a thread pool.
    runtime = load_named_networks(["detector", "pose", "recrop", *(["face"] if face else [])])
    is_high = config.tracker.effort == "high" or (config.tracker.effort == "auto" and runtime == "tensorrt")
    preset = HIGH_EFFORT_PRESET if is_high else LOW_EFFORT_PRESET
    load_named_networks([preset.hand_network, *(["upper_body"] if preset.use_upper_body_model else [])])
    return FastTracker(networks, runtime, config.camera.area, preset)
