"""Checks that a newly taught model recognises the recordings that it was taught from, whole and live."""

import logging
import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.datasets.examples import Example
from edge_islr.model.merging import ChangeReport
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import detect_signs
from edge_islr.utils.errors import BadInput

# A check takes about 6 ms whole and 50 ms live. Recordings of an atypical duration fail most, and go first.
MAX_WHOLE_CHECK_COUNT = 1000
MAX_LIVE_CHECK_COUNT = 60

log = logging.getLogger(__name__)


def check_own_recordings(content: bytes, examples: Sequence[Example], report: ChangeReport) -> None:
    """Add a warning to `report` for each of `examples` for which the model `content` gives no right word."""
    if not examples:
        return
    with tempfile.TemporaryDirectory() as directory:
        config = Config(backend="cpu", model=Path(directory, "taught.onnx"))
        Path(directory, "taught.onnx").write_bytes(content)
        classifier = Classifier(config)
    log_durations = [math.log(max(example.motion.duration_s, 0.01)) for example in examples]
    median = statistics.median(log_durations)
    order = sorted(range(len(examples)), key=lambda index: -abs(log_durations[index] - median))
    checked_count = 0
    failure_count = 0
    for index in order[:MAX_WHOLE_CHECK_COUNT]:
        example = examples[index]
        try:
            clip = example.load_clip()
        except BadInput:  # The file was removed after it had been taught.
            continue
        problem = _describe_failure(classifier, example.label, [classifier.classify_clip(clip)])
        checked_count += 1
        if not problem and checked_count <= MAX_LIVE_CHECK_COUNT:
            problem = _describe_live_failure(classifier, config, example.label, clip)
        if problem:
            failure_count += 1
            report.add_warning(
                example.label, f"The model does not give {example.label!r} for {example.name}: {problem}"
            )
    log.info(
        "Checked %d of the %d new recordings whole and %d live: %d failed.",
        checked_count,
        len(examples),
        min(checked_count, MAX_LIVE_CHECK_COUNT),
        failure_count,
    )


def _describe_live_failure(classifier: Classifier, config: Config, label: str, clip: Clip) -> str | None:
    predictions = [event.guess for event in detect_signs(classifier, config, clip)]
    if not (problem := _describe_failure(classifier, label, predictions)):
        return None
    return f"played live, {problem}"


def _describe_failure(classifier: Classifier, label: str, predictions: Sequence[Guess]) -> str | None:
    """Return the cause and the fix, or None if `predictions` give `label` or a synonym, and no other word."""
    expected = classifier.info.synonyms.get(label, label)
    accepted = {prediction.label for prediction in predictions if prediction.label}
    if accepted == {expected}:
        return None
    if others := sorted(accepted - {expected}):
        return f"it gives {others[0]!r}. Check the label, or record it again."
    if not predictions:
        return "no raised hand is seen for long enough. Record it again, with the hands higher and in view."
    best = max(predictions, key=lambda prediction: prediction.confidence)
    if best.reason == "ambiguous":
        return f"it is between {best.top[0][0]!r} and {best.top[1][0]!r}. Remove one, or record them again."
    return f"it is rejected as {best.reason}. Record one sign from rest to rest, with the hands in view."
