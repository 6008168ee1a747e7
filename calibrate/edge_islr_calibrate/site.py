"""Refits a model's confidence and threshold to a site's own recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.datasets.examples import Example
from edge_islr.features.edge import convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model.builder import serialize_model
from edge_islr.model.exemplars import Exemplar
from edge_islr.model.model_file import ModelFile
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.confidence import Trial, adapt_calibrations
from edge_islr.recognition.scorer import Query, Scorer
from edge_islr.recognition.spotter import detect_signs
from edge_islr.recognition.trials import MIN_TRIAL_COUNT, build_negative_trials
from edge_islr.utils.errors import BadInput
from edge_islr.utils.terminal import format_table
from edge_islr_calibrate.references import get_encoder_sequence


@dataclass(frozen=True)
class OutcomeCounts:
    threshold: float
    right: int
    wrong: int
    missed: int
    negatives_accepted: int


@dataclass(frozen=True)
class CalibrationReport:
    clips: int
    negatives: int
    before: OutcomeCounts
    after: OutcomeCounts

    def __str__(self) -> str:
        titles = ["", "Threshold", "Right", "Wrong", "Missed", f"Accepted of {self.negatives} negatives"]
        rows = [[name, *map(str, astuple(getattr(self, name)))] for name in ("before", "after")]
        return format_table([titles, *rows])


def calibrate_model(
    model: ModelFile, config: Config, examples: Sequence[Example], negative_clips: Iterable[Clip]
) -> tuple[bytes, CalibrationReport]:
    """Return the refitted model's content, and its outcome counts before and after.

    Examples whose labels the model lacks are negatives, as is every event in `negative_clips`.
    """
    classifier = Classifier(config, model)
    usable = [example for example in examples if example.is_usable]
    known = [example for example in usable if example.label in classifier.labels]
    # A taught sign matches its own exemplar perfectly, which says nothing of other recordings.
    taught = {exemplar.get_fingerprint() for sign in model.info.taught.values() for exemplar in sign.takes}
    known = [
        example
        for example in known
        if Exemplar.from_sequence(get_encoder_sequence(example, model.info.features)).get_fingerprint()
        not in taught
    ]
    if len(known) < MIN_TRIAL_COUNT:
        raise BadInput(
            f"Calibration needs at least {MIN_TRIAL_COUNT} clips of the model's signs that it was not "
            f"taught, with a hand in view, and the data set has {len(known)}. Add clips, or check labels."
        )

    def match_clip(clip: Clip) -> Query:
        return Query(classifier.match_clip(clip))

    positives = [Trial(match_clip(example.load_clip()), example.label) for example in known]
    queries = [
        match_clip(example.load_clip()) for example in usable if example.label not in classifier.labels
    ]
    queries += [
        event.query
        for clip in negative_clips
        for event in detect_signs(classifier, config, clip)
        if event.query
    ]
    site_negatives = [Trial(query, None) for query in queries]
    packaged_negatives = build_negative_trials(
        lambda exemplar: match_clip(convert_to_clip(exemplar.to_sequence(), ENCODER_FEATURE_SETTINGS)),
        len(known),
    )
    before = classifier.scorer.calibrations
    after = adapt_calibrations([*positives, *site_negatives, *packaged_negatives], before, is_on_site=True)
    info = model.info.model_copy(
        update={
            "taught_calibration": after[0] if model.info.taught else None,
            "calibration": after[1] if model.info.labels else None,
        }
    )
    counts = (
        _count_outcomes(Scorer(calibrations, len(classifier.labels)), positives, queries)
        for calibrations in (before, after)
    )
    return serialize_model(info, model, model.encoder), CalibrationReport(len(known), len(queries), *counts)


def _count_outcomes(scorer: Scorer, positives: Sequence[Trial], negatives: Sequence[Query]) -> OutcomeCounts:
    predictions = [scorer.predict_label(trial.query) for trial in positives]
    right = sum(
        prediction.label == trial.label for prediction, trial in zip(predictions, positives, strict=True)
    )
    missed = sum(prediction.label is None for prediction in predictions)
    accepted = sum(scorer.predict_label(query).label is not None for query in negatives)
    return OutcomeCounts(predictions[0].threshold, right, len(positives) - right - missed, missed, accepted)
