"""A data set's clips, loaded and prepared for one feature setting."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from edge_islr.core.clips import Clip, load_clip
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.features.body import estimate_clip_rotation, fit_body_frame, has_hands, is_within_signing_space
from edge_islr.features.occurrences import split_occurrences
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.utils.errors import BadInput, SkippedFiles


@dataclass(frozen=True)
class Example:
    sample: Sample
    name: str
    label: str
    signer: str
    motion: LandmarkSequence
    tracker: str
    digest: str
    """SHA-256 of the clip's landmarks, timestamps and frame size, for finding duplicates."""
    has_body: bool
    has_hands: bool
    is_upright: bool = True
    is_within_signing_space: bool = True
    """False if no hand is raised, or the body does not face the camera. Every model rejects such a clip."""
    whole_sample: Sample | None = None
    """The sample that this example was cut from, if that shows several occurrences."""

    def load_clip(self) -> Clip:
        """Reload the sample with all of its landmarks."""
        return self.sample.load_clip()

    @property
    def is_usable(self) -> bool:
        """Whether the clip has the body and hands that training requires. Evaluation uses every clip."""
        return self.has_body and self.has_hands


def load_examples(
    dataset: DataSet, settings: FeatureSettings, skipped: SkippedFiles, *, split_at_rests: bool = False
) -> list[Example]:
    """Load and prepare each sample. Only the landmarks that `settings` selects stay in memory.

    With `split_at_rests`, a sample gives one example for each occurrence of a sign.
    """
    examples = [
        Example(
            sample=sample,
            name=dataset.get_relative_name(sample)
            + ("" if sample.start is None else f"@{round(sample.start, 2):g}"),
            label=sample.label,
            signer=sample.signer,
            motion=prepare_sequence(clip, settings),
            tracker=clip.tracker,
            digest=hashlib.sha256(
                clip.xy.tobytes() + clip.t.tobytes() + repr(clip.size).encode()
            ).hexdigest(),
            has_body=fit_body_frame(clip.xy, clip.size) is not None,
            has_hands=has_hands(clip),
            is_upright=not estimate_clip_rotation(clip),
            is_within_signing_space=is_within_signing_space(clip),
            whole_sample=None if sample is whole_sample else whole_sample,
        )
        for whole_sample, whole_clip in iter_sample_clips(dataset, skipped, face=settings.uses_face)
        for sample, clip in (
            _split_sample(whole_sample, whole_clip) if split_at_rests else [(whole_sample, whole_clip)]
        )
    ]
    if not examples:
        skipped.log_deferred_errors()
        raise BadInput("None of the data set's files could be read.")
    return examples


def _split_sample(sample: Sample, clip: Clip) -> list[tuple[Sample, Clip]]:
    parts = split_occurrences(clip)
    if len(parts) == 1:
        return [(sample, clip)]
    return [(replace(sample, start=float(part.t[0]), end=float(part.t[-1])), part) for part in parts]


def iter_sample_clips(
    dataset: DataSet, skipped: SkippedFiles, *, face: bool
) -> Iterator[tuple[Sample, Clip]]:
    load = lru_cache(maxsize=1)(load_clip)  # Rows that slice one file are usually consecutive.
    for sample in dataset.samples:
        try:
            full_clip = load(sample.path)
            clip = full_clip.slice_time(sample.start, sample.end)
            if not len(clip.t):
                raise BadInput(
                    f"{sample.path} ends at {full_clip.t[-1]:.2f} s and has no frame from start to end."
                )
        except BadInput as error:
            skipped.add_error(error)
        else:
            if face:
                clip.require_face(sample.path)
            yield sample, clip


def list_signers(examples: Sequence[Example]) -> list[str]:
    return sorted({example.signer for example in examples})


def get_display_texts(examples: Sequence[Example]) -> dict[str, str]:
    return {example.label: example.sample.display for example in examples if example.sample.display}


def list_labels(examples: Sequence[Example]) -> list[str]:
    return sorted({example.label for example in examples})


def group_by_label(examples: Iterable[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.label].append(example)
    return dict(sorted(groups.items()))


def interleave_by_signer(examples: Sequence[Example]) -> list[Example]:
    """Order each label's examples round-robin: every signer's first, then their second, and so on."""
    counts: Counter[tuple[str, str]] = Counter()

    def count_occurrence(example: Example) -> int:
        counts[example.label, example.signer] += 1
        return counts[example.label, example.signer]

    return sorted(examples, key=count_occurrence)
