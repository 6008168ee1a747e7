"""A model's trained network, loaded into an inference backend."""

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.config import BackendChoice, Precision
from edge_islr.core.skeleton import LANDMARK_COUNT, Array
from edge_islr.features.pipeline import encode_image, prepare_sequence
from edge_islr.features.settings import LandmarkSequence
from edge_islr.inference.backend import load_networks
from edge_islr.model.calibration import LOG_ODDS_CLIP_RANGE, compute_one_vs_rest_log_odds
from edge_islr.model.model_file import ModelFile
from edge_islr.utils import profiler
from edge_islr.utils.errors import wrap_load_errors

# A removed sign no longer competes, and must not pass for the nearest remaining one.
_REMOVED_SIGN_LOG_ODDS = -40.0

_encode_image = profiler.wrap_with_timer("encode", encode_image)


class TrainedNetwork:
    def __init__(
        self, model: ModelFile, backend: BackendChoice = "cpu", precision: Precision = "fp16"
    ) -> None:
        """Load the network and run it once. Raises BadInput unless its output matches the metadata."""
        info = self._info = model.info
        with wrap_load_errors(model.name):
            (network,), self.backend = load_networks([model.path], backend, precision)
            self._network = profiler.wrap_with_timer("classify", network)
            class_count = len(info.labels) + len(info.removed_outputs) + bool(info.window_seconds)
            logits = self.compute_logits(prepare_sequence(create_warm_up_clip(), info.features))
            if len(logits) != class_count or not np.isfinite(logits).all():
                raise ValueError(
                    f"expected one finite score for each label, {class_count} logits in all, "
                    f"got {len(logits)} of which {np.isfinite(logits).sum()} are finite"
                )

    def compute_logits(self, sequence: LandmarkSequence) -> Array:
        """Return the logits of the labels, then that of "no sign", then those of the removed outputs."""
        image = np.ascontiguousarray(_encode_image(sequence, self._info.features)[None])
        logits = self._network(image)[0].ravel().astype(np.float64)
        is_removed = np.isin(np.arange(len(logits)), self._info.removed_outputs)
        return logits[np.argsort(is_removed, kind="stable")]

    def compute_log_odds(self, sequence: LandmarkSequence) -> Array:
        """Return the `network_log_odds` feature of each label."""
        logits = self.compute_logits(sequence)
        if logits.argmax() >= len(logits) - len(self._info.removed_outputs):
            return np.full(len(self._info.labels), _REMOVED_SIGN_LOG_ODDS)
        return compute_one_vs_rest_log_odds(logits, len(self._info.labels)).clip(*LOG_ODDS_CLIP_RANGE)


def create_warm_up_clip() -> Clip:
    """Return a clip with a gap, which exercises the whole feature path so that no import delays an event."""
    xy = np.random.default_rng(0).random((3, LANDMARK_COUNT, 2), np.float32)
    xy[1] = np.nan
    return Clip(xy, np.arange(3) / 10, (640, 480))
