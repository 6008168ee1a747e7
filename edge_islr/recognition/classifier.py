"""The classifier: a loaded model, which scores a clip or the windows of a stream."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.features.body import fit_body_frame, has_hands, has_signing, subsample_long_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.occurrences import split_occurrences
from edge_islr.features.pipeline import prepare_sequence, prepare_windows
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.model.encoder import Embeddings, Encoder
from edge_islr.model.exemplars import Exemplar
from edge_islr.model.model_file import ModelFile, ModelInfo, read_model
from edge_islr.model.network import TrainedNetwork, create_warm_up_clip
from edge_islr.model.window_lengths import choose_window_lengths, merge_window_lengths
from edge_islr.recognition.context import Context
from edge_islr.recognition.embedding_cache import load_reference_embeddings
from edge_islr.recognition.exemplar_index import ExemplarIndex, WindowEvidence
from edge_islr.recognition.parameters import DECISION
from edge_islr.recognition.prediction import NO_PREDICTION, Guess
from edge_islr.recognition.scorer import Query, Scorer
from edge_islr.utils import profiler
from edge_islr.utils.errors import wrap_load_errors

WINDOW_SAMPLE_COUNT = 200  # The taught signs' window lengths are chosen from about this many of them.

log = logging.getLogger(__name__)
_prepare_windows = profiler.wrap_with_timer("impute", prepare_windows)


class Classifier:
    def __init__(self, config: Config, model: ModelFile | None = None) -> None:
        """Load the config's model. A caller that has read it already can pass it as `model`."""
        model = model or read_model(config.served_model)
        self.path = model.path
        info = self.info = model.info
        self.sha256 = model.sha256
        self.labels = info.all_labels
        self.encoder = Encoder(model.name, model.encoder, config.backend, config.precision)
        self.network = TrainedNetwork(model, config.backend, config.precision) if info.labels else None
        self.backend = (self.network or self.encoder).backend
        taught_lengths = _choose_taught_window_lengths(info)
        self.window_lengths_s = merge_window_lengths(info.window_seconds, taught_lengths)
        """Empty if the network has no "no sign" class, and can only classify a whole segment."""
        taught_calibration = info.taught_calibration or self.encoder.info.calibration
        self.scorer = Scorer(
            (taught_calibration, info.calibration or taught_calibration),
            len(self.labels),
            (taught_lengths, info.window_seconds),
            config.recognition.min_confidence,
            info.synonyms,
        )
        with wrap_load_errors(model.name):
            self._index = ExemplarIndex(
                self.encoder, info.taught, info.references, info.labels, self._embed_exemplars
            )
            self.scorer.predict_label(Query(self.match_clip(create_warm_up_clip())))

    def classify_clip(self, clip: Clip, context: Context = None) -> Guess:
        """Classify a recording of one sign, which it may show several times, or in several forms."""
        occurrences = split_occurrences(clip)
        if len(occurrences) == 1:
            return self._classify_occurrence(clip, context)
        predictions = [self._classify_occurrence(occurrence, context) for occurrence in occurrences]
        best = max(predictions, key=lambda prediction: (prediction.is_recognized, prediction.confidence))
        recognized = list(dict.fromkeys(p.best for p in predictions if p.is_recognized))
        if len(recognized) > 1:
            suggestions = list(dict.fromkeys(p.label for p in predictions if p.label))
            rejected = best.reject_prediction(suggestions[: DECISION.max_suggestion_count])
            return replace(rejected, reason="ambiguous")
        if not recognized:  # The rest may be a pause within one sign.
            whole = self._classify_occurrence(clip, context)
            return whole if whole.is_recognized else best
        # One match among many other movements is likely to be chance.
        supporting = [p for p in predictions if p.best == best.best and (p.is_recognized or p.suggestions)]
        has_support = 2 * len(supporting) >= len(predictions)
        return best if has_support else best.reject_prediction([best.label] if best.label else [])

    def _classify_occurrence(self, clip: Clip, context: Context) -> Guess:
        clip = subsample_long_clip(clip)
        if fit_body_frame(clip.xy, clip.size) is None or not has_hands(clip):
            return NO_PREDICTION.assign_rejection_reason(clip)
        prediction = self.scorer.predict_label(Query(self.match_clip(clip, [context])), context)
        return (prediction if has_signing(clip) else prediction.reject_prediction()).assign_rejection_reason(
            clip
        )

    def match_clip(self, clip: Clip, contexts: Collection[Context] = ()) -> WindowEvidence:
        return self._match_sequences(lambda settings: [prepare_sequence(clip, settings)], contexts)[0]

    def match_windows(
        self, clip: Clip, starts: Sequence[float], end: float, contexts: Collection[Context] = ()
    ) -> list[WindowEvidence]:
        return self._match_sequences(lambda settings: _prepare_windows(clip, settings, starts, end), contexts)

    def warn_tracker_mismatch(self, trackers: Iterable[str]) -> None:
        if self.info.trackers and (others := set(trackers) - {"", *self.info.trackers}):
            log.warning(
                "Tracker mismatch: the model was trained on landmarks from %s, and these come from %s.",
                " and ".join(self.info.trackers),
                " and ".join(sorted(others)),
            )

    def _embed_exemplars(self, exemplars: Sequence[Exemplar], are_references: bool) -> Embeddings:
        if are_references:
            return load_reference_embeddings(self.encoder, exemplars)
        return self.encoder.embed_exemplars(exemplars)

    def _match_sequences(
        self, prepare: Callable[[FeatureSettings], list[LandmarkSequence]], contexts: Collection[Context]
    ) -> list[WindowEvidence]:
        network_inputs = encoder_inputs = prepare(self.info.features)
        if not self.info.features.has_same_preprocessing(ENCODER_FEATURE_SETTINGS):
            encoder_inputs = prepare(ENCODER_FEATURE_SETTINGS)
        return [
            self._index.match_window(
                self.encoder.embed_window(encoder_input),
                contexts,
                partial(self.network.compute_log_odds, network_input) if self.network else None,
            )
            for network_input, encoder_input in zip(network_inputs, encoder_inputs, strict=True)
        ]


def _choose_taught_window_lengths(info: ModelInfo) -> Sequence[float]:
    if not (info.labels and info.taught and info.window_seconds):
        return info.window_seconds
    signs = list(info.taught.values())[:: len(info.taught) // WINDOW_SAMPLE_COUNT + 1]
    return choose_window_lengths([sign.takes[0].to_sequence() for sign in signs])
