"""Validates a data set before training or cross-validation."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from edge_islr.core.labels import require_consistent_spelling
from edge_islr.datasets.dataset import warn_with_names
from edge_islr.datasets.examples import Example
from edge_islr.utils.errors import BadInput

MIN_RECORDINGS_PER_SIGN = 5

log = logging.getLogger(__name__)


def validate_examples(examples: Sequence[Example]) -> list[Example]:
    """Log warnings and return `examples` without duplicates. Raises BadInput for conflicting data."""
    require_consistent_spelling(example.label for example in examples)
    require_consistent_spelling((example.signer for example in examples), kind="signers")
    if similar_labels := _describe_accent_variants(example.label for example in examples):
        log.warning(
            "The labels %s differ only in accents. They are trained as different signs.", similar_labels
        )
    examples = _remove_duplicates(examples)
    warn_with_names(
        "No body is seen in these clips, so they are not trained on",
        [example.name for example in examples if not example.has_body],
    )
    warn_with_names(
        "No hands are seen in these clips, so they are not trained on",
        [example.name for example in examples if example.has_body and not example.has_hands],
    )
    recording_counts = Counter(example.label for example in examples if example.is_usable)
    if len(recording_counts) < 2:
        raise BadInput(
            "Training needs at least two signs with a body and hands in view, "
            f"and there are {len(recording_counts)}."
        )
    warn_with_names(
        f"These signs have too few recordings to learn well (under {MIN_RECORDINGS_PER_SIGN})",
        [
            f"{label} ({recording_counts[label]})"
            for label in sorted({example.label for example in examples})
            if recording_counts[label] < MIN_RECORDINGS_PER_SIGN
        ],
    )
    signers = {example.signer for example in examples}
    if len(signers) == 1:
        cause = "The data set names no signers" if signers == {""} else "The data set has only one signer"
        log.warning("%s, so nothing shows that a model will understand anybody else.", cause)
    trackers = Counter(example.tracker for example in examples if example.tracker)
    if len(trackers) > 1:
        warn_with_names(
            "Tracker mismatch: the clips come from", [f"{name} ({count})" for name, count in trackers.items()]
        )
    return examples


def _remove_duplicates(examples: Sequence[Example]) -> list[Example]:
    """Remove duplicate clips, since one under another signer's name would leak a test clip into training."""
    originals: dict[str, Example] = {}
    duplicates = []
    for example in examples:
        # Clips with no landmarks have equal digests without being duplicates.
        original = originals.setdefault(example.digest if example.is_usable else example.name, example)
        if original.label != example.label:
            raise BadInput(
                f"{original.name} and {example.name} are duplicates with different labels "
                f"({original.label!r} and {example.label!r}). Remove the wrong one."
            )
        if original is not example:
            duplicates.append(f"{example.name} (of {original.name})")
    warn_with_names("These clips are duplicates and are left out", duplicates)
    return list(originals.values())


def _describe_accent_variants(names: Iterable[str]) -> str:
    """Return the first group of names that differ only in accents, formatted for a message."""
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[_strip_accents(name)].append(repr(name))
    return next((" and ".join(group) for group in groups.values() if len(group) > 1), "")


def _strip_accents(text: str) -> str:
    return "".join(
        char for char in unicodedata.normalize("NFD", text.casefold()) if not unicodedata.combining(char)
    )
