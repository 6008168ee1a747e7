"""Verification of a recording against an expected label, for learning apps."""

from typing import Literal

from edge_islr.core.clips import Clip
from edge_islr.core.labels import resolve_label
from edge_islr.features.body import has_signing
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.prediction import Guess

Verdict = Literal["match", "different", "unsure", "not_visible"]

# If the expected sign's probability is below this, the learner is told that it was another sign.
MISMATCH_MAX_PROBABILITY = 0.02


def verify_label(classifier: Classifier, clip: Clip, prediction: Guess, label: str) -> Verdict:
    """Verify that `clip` shows `label`, given the classifier's `prediction` for it. Synonyms match."""
    label = resolve_label(label, classifier.labels)
    if not has_signing(clip):
        return "not_visible"
    synonyms = classifier.info.synonyms
    first = synonyms.get(label, label)
    expected_labels = {first, *(other for other in synonyms if synonyms[other] == first)}
    if prediction.label:
        return "match" if prediction.label in expected_labels else "different"
    probability = sum(value for other, value in prediction.top if other in expected_labels)
    is_plausible = prediction.best in expected_labels or probability >= MISMATCH_MAX_PROBABILITY
    return "unsure" if is_plausible else "different"
