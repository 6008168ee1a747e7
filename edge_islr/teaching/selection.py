"""Selects the recordings of a data set that become exemplars, with a warning for each one that is skipped."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.labels import get_canonical_key, require_consistent_spelling
from edge_islr.datasets.examples import Example, group_by_label, interleave_by_signer
from edge_islr.features.edge import convert_to_clip, get_column_layout
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model.encoder import Encoder
from edge_islr.model.exemplars import MAX_EXEMPLARS_PER_SIGN, Exemplar, ExemplarSet
from edge_islr.model.merging import ChangeReport
from edge_islr.model.model_file import MAX_LABEL_LENGTH, ModelInfo
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.matcher import Matcher
from edge_islr.teaching.synonyms import LabelComparator, LabelComparison
from edge_islr.utils.errors import BadInput

MIN_RECORDINGS_FOR_OUTLIERS = 3  # With fewer recordings by one signer, the outlier cannot be identified.
# An outlier's similarity to its nearest neighbour by the same signer is below MAX_OUTLIER_SIMILARITY, and
# more than OUTLIER_MARGIN below that signer's median.
MAX_OUTLIER_SIMILARITY = 0.75
OUTLIER_MARGIN = 0.25


@dataclass(frozen=True)
class CandidateExemplar:
    example: Example
    exemplar: Exemplar


def select_new_exemplars(
    examples: Sequence[Example],
    taught: Mapping[str, ExemplarSet],
    base: Classifier | None,
    encoder: Encoder,
    report: ChangeReport,
) -> dict[str, list[CandidateExemplar]]:
    """Return, for each label to teach, its exemplars that `taught` lacks. The list may be empty."""
    selected = {}
    known_labels = [*(base.info.labels if base else ()), *taught]
    for label, usable in _iter_usable_examples(examples, known_labels, report):
        stored = taught[label].takes if label in taught else ()
        candidates = [
            CandidateExemplar(example, Exemplar.from_sequence(example.motion))
            for example in interleave_by_signer(usable)
        ]
        distinct = {candidate.exemplar.get_fingerprint(): candidate for candidate in candidates}
        stored_fingerprints = {exemplar.get_fingerprint() for exemplar in stored}
        new = [candidate for key, candidate in distinct.items() if key not in stored_fingerprints]
        if new and base and label not in base.info.taught:
            predicted = _predict_majority_label(base, [candidate.example for candidate in new], label)
            if predicted == label:
                report.already_known.append(label)
                continue
            if predicted in known_labels:
                report.add_warning(
                    label, f"The model took {label!r} for {predicted!r}, so it may now confuse the two."
                )
        _report_split_recordings(label, new, report)
        outliers = list(_find_outliers(list(distinct.values()), encoder)) if new else []
        for name in (candidate.example.name for candidate in new if candidate.exemplar in outliers):
            report.add_warning(label, f"{name} is unlike the other recordings of {label!r}, and is left out.")
        new = [candidate for candidate in new if candidate.exemplar not in outliers]
        remaining_capacity = MAX_EXEMPLARS_PER_SIGN - len(stored)
        if len(new) > remaining_capacity:
            report.add_warning(
                label,
                f"A sign holds up to {MAX_EXEMPLARS_PER_SIGN} exemplars, so {len(new) - remaining_capacity} "
                f"of {label!r} are left out. To choose others, edit the data set and use --replace.",
            )
        selected[label] = new[:remaining_capacity]
    return selected


def resolve_same_signs(
    selected: Mapping[str, Sequence[CandidateExemplar]],
    info: ModelInfo,
    encoder: Encoder,
    report: ChangeReport,
) -> tuple[dict[str, list[CandidateExemplar]], dict[str, str]]:
    """Return `selected` without its copies of other signs' recordings, and the model's synonyms.

    A label is compared only with the first of a group of synonyms, so that similarity does not chain. A group
    persists when its labels get more exemplars.
    """
    stored = {label: sign.takes for label, sign in info.taught.items()}
    signs = stored | {
        label: (*stored.get(label, ()), *(candidate.exemplar for candidate in group))
        for label, group in selected.items()
        if group
    }
    synonyms = {label: first for label, first in info.synonyms.items() if label in stored and first in stored}
    remaining = {label: list(group) for label, group in selected.items()}
    pending = [label for label in signs if selected.get(label)]
    if not pending:
        return remaining, synonyms
    comparator = LabelComparator(encoder, signs)
    excluded = {*pending, *synonyms}
    for label in (label for label in pending if label not in synonyms):
        comparisons = comparator.compare_with_nearest(label, excluded)
        is_first = label in synonyms.values()
        if not is_first and (first := next((c.other for c in comparisons if c.is_same_sign), None)):
            synonyms[label] = first
            report.add_warning(
                label,
                f"{_describe_sign(label, selected)} is the same sign as {_describe_sign(first, selected)}, "
                f"so they are synonyms. The model gives {first!r}, unless only {label!r} is expected.",
            )
            continue
        excluded.remove(label)
        for comparison in comparisons:
            if not _remove_copies(comparison, signs, stored, remaining, report) and comparison.is_confusable:
                report.add_warning(
                    label,
                    f"{label!r} is very like {comparison.other!r}, so both may often be rejected. If they "
                    "are one sign, teach both from the same recordings, which makes them synonyms.",
                )
    return remaining, synonyms


def _describe_sign(label: str, selected: Mapping[str, Sequence[CandidateExemplar]]) -> str:
    return f"{label!r} ({selected[label][0].example.name})" if selected.get(label) else repr(label)


def _remove_copies(
    comparison: LabelComparison,
    signs: Mapping[str, Sequence[Exemplar]],
    stored_labels: Collection[str],
    remaining: dict[str, list[CandidateExemplar]],
    report: ChangeReport,
) -> bool:
    """Keep a recording that two different signs share under one of them. Returns whether any was removed.

    It stays with the label that it fits better, unless the other's copy is stored already. A label's only
    recording stays.
    """
    rows = [(label, exemplar) for label in (comparison.label, comparison.other) for exemplar in signs[label]]
    is_changed = False
    for better, worse in comparison.list_copies():
        for (kept_label, _), (label, exemplar) in ((rows[better], rows[worse]), (rows[worse], rows[better])):
            group = remaining.get(label, [])
            copy = next((candidate for candidate in group if candidate.exemplar is exemplar), None)
            if copy and (len(group) > 1 or label in stored_labels):
                remaining[label] = [candidate for candidate in group if candidate is not copy]
                report.add_warning(
                    label,
                    f"{copy.example.name} is a recording of {kept_label!r} too, so {label!r} omits it.",
                )
                is_changed = True
                break
    return is_changed


def _report_split_recordings(
    label: str, candidates: Sequence[CandidateExemplar], report: ChangeReport
) -> None:
    occurrences = defaultdict(list)
    for candidate in candidates:
        occurrences[candidate.example.whole_sample].append(candidate.example)
    for sample, examples in occurrences.items():
        if sample and len(examples) > 1:
            starts = ", ".join(f"{example.motion.timestamps[0]:.1f}" for example in examples)
            report.add_warning(
                label,
                f"{examples[0].name.rpartition('@')[0]} shows {len(examples)} signs with rests between them, "
                f"at {starts} s. Each is taught as {label!r}. A manifest's start and end can select one.",
            )


def find_majority_label(labels: Sequence[str | None]) -> str | None:
    """Return the value that makes up more than half of `labels`, or None."""
    return next((label for label, count in Counter(labels).items() if 2 * count > len(labels)), None)


def _iter_usable_examples(
    examples: Sequence[Example], known_labels: Sequence[str], report: ChangeReport
) -> Iterator[tuple[str, list[Example]]]:
    """Yield each label that can be taught, with its usable examples."""
    spellings = {get_canonical_key(label): label for label in known_labels}
    for label, group in group_by_label(examples).items():
        tracked = [example for example in group if example.is_usable]
        usable = [example for example in tracked if example.is_within_signing_space]
        try:
            if len(label) > MAX_LABEL_LENGTH:
                raise BadInput(
                    f"A label can have at most {MAX_LABEL_LENGTH} characters. Shorten {label[:20]!r}..."
                )
            if tracked and not usable:
                raise BadInput(
                    f"No recording of {label!r} shows a raised hand on a body that faces the camera, so no "
                    "model could recognise it. Record it again."
                )
            if not usable:
                raise BadInput(f"No recording of {label!r} shows a body and a hand. Record it again.")
            require_consistent_spelling([label], [spellings.setdefault(get_canonical_key(label), label)])
        except BadInput as error:
            report.add_warning(label, str(error))
            continue
        for name in (example.name for example in group if not example.is_usable):
            report.add_warning(label, f"{name} shows no body or no hand, and is left out.")
        for name in (example.name for example in tracked if not example.is_within_signing_space):
            report.add_warning(label, f"{name} shows no raised hand or faces away, and is left out.")
        yield label, usable


def _predict_majority_label(base: Classifier, examples: Sequence[Example], label: str) -> str | None:
    """Inference is slow, so for a new `label` it stops if the first example is rejected."""
    predictions = [base.classify_clip(_get_input_clip(examples[0], base)).label]
    if predictions[0] or label in base.info.labels:
        predictions += [base.classify_clip(_get_input_clip(example, base)).label for example in examples[1:]]
    return find_majority_label(predictions)


def _get_input_clip(example: Example, base: Classifier) -> Clip:
    """Reload the file only if the network needs landmarks that the encoder's features omit."""
    encoder_rows = get_column_layout(ENCODER_FEATURE_SETTINGS.rows).rows.tolist()
    if base.info.features.recipe == "edge" and set(base.info.features.rows) <= set(encoder_rows):
        return convert_to_clip(example.motion, ENCODER_FEATURE_SETTINGS)
    return example.load_clip()


def _find_outliers(candidates: Sequence[CandidateExemplar], encoder: Encoder) -> Iterator[Exemplar]:
    """Matching accepts whatever is near any one exemplar, so a mislabelled recording must not be stored.

    Only recordings by the same signer are compared, since another signer may use a variant of the sign.
    """
    for signer, count in Counter(candidate.example.signer for candidate in candidates).items():
        group = [candidate for candidate in candidates if candidate.example.signer == signer]
        # One video may show one form twice and another form once.
        if len({c.example.whole_sample or c.exemplar for c in group}) < MIN_RECORDINGS_FOR_OUTLIERS:
            continue
        sequences = [candidate.example.motion for candidate in group]
        matcher = Matcher(encoder.embed_sequences(sequences), [count], [1], 1)
        similarities = np.array(
            [matcher.compute_similarities(encoder.embed_window(each), np.arange(count)) for each in sequences]
        ).mean(2)
        np.fill_diagonal(similarities, -1)
        nearest = similarities.max(1)
        threshold = min(MAX_OUTLIER_SIMILARITY, np.median(nearest) - OUTLIER_MARGIN)
        yield from (group[index].exemplar for index in np.flatnonzero(nearest < threshold))
