"""Distinguishes SOURCE/WORD.mp4 from label/signer.mp4, which look alike, by comparing some recordings."""

import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from edge_islr.core.skeleton import Array
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.examples import load_examples
from edge_islr.datasets.extraction import Extractor
from edge_islr.datasets.reading import build_layout_error
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH, Encoder, read_encoder_bytes
from edge_islr.utils.errors import BadInput


@dataclass(frozen=True)
class LayoutParameters:
    pair_count: int = 9  # of each kind
    # The median similarity is about 0.75 for one sign by two people, and 0.4 for two signs by one person.
    min_same_sign_similarity: float = 0.55
    min_margin: float = 0.15  # If both kinds of pair are similar, the file names must lead by this.
    min_unmatched_pair_count: int = 6  # If no file name recurs, fewer dissimilar pairs may be variants.


LAYOUT = LayoutParameters()

log = logging.getLogger(__name__)


def are_file_names_labels(extractor: Extractor, dataset: DataSet) -> bool:
    """Whether `dataset.samples_by_file_name` is the right reading. Raises BadInput if that is unclear."""
    samples = dataset.samples_by_file_name
    directory_pairs = _select_pairs(samples, lambda sample: sample.path.parent, lambda sample: sample.label)
    name_pairs = _select_pairs(samples, lambda sample: sample.label, lambda sample: sample.path.parent)
    selected = list(dict.fromkeys(sample for pair in (*directory_pairs, *name_pairs) for sample in pair))
    embeddings = _embed_samples(extractor, DataSet(dataset.root, selected))
    by_directory, by_name = (
        [float(embeddings[a] @ embeddings[b]) for a, b in pairs if a in embeddings and b in embeddings]
        for pairs in (directory_pairs, name_pairs)
    )
    if not by_directory:  # The files cannot be used, which loading them reports.
        return False
    directory_similarity = statistics.median(by_directory)
    name_similarity = statistics.median(by_name or [-math.inf])
    if directory_similarity >= max(LAYOUT.min_same_sign_similarity, name_similarity - LAYOUT.min_margin):
        return False
    if name_similarity < LAYOUT.min_same_sign_similarity and (
        by_name or len(by_directory) < LAYOUT.min_unmatched_pair_count
    ):
        raise build_layout_error(dataset)
    log.warning(
        "The recordings in one directory of %s show different signs, so the labels are the file names: "
        "%s is %r.",
        dataset.root,
        dataset.get_relative_name(samples[0]),
        samples[0].label,
    )
    return True


def _select_pairs(
    samples: Sequence[Sample],
    get_shared_key: Callable[[Sample], Hashable],
    get_distinct_key: Callable[[Sample], Hashable],
) -> list[tuple[Sample, Sample]]:
    """Return pairs that agree in one key and differ in the other, from as many groups as possible."""
    groups: dict[Hashable, dict[Hashable, Sample]] = defaultdict(dict)
    for sample in samples:
        groups[get_shared_key(sample)].setdefault(get_distinct_key(sample), sample)
    rounds = zip_longest(*(pairwise(group.values()) for group in groups.values()))
    return [pair for pairs in rounds for pair in pairs if pair][: LAYOUT.pair_count]


def _embed_samples(extractor: Extractor, dataset: DataSet) -> dict[Sample, Array]:
    """Return the pooled embedding of the first occurrence of a sign in each usable sample."""
    encoder = Encoder(DEFAULT_ENCODER_PATH, read_encoder_bytes(None))
    # The index in the label identifies each sample after its path has changed to that of its clip.
    indexed = [Sample(sample.path, str(index)) for index, sample in enumerate(dataset.samples)]
    try:
        clips = extractor.extract_to_cache(DataSet(dataset.root, indexed))
        examples = load_examples(clips, ENCODER_FEATURE_SETTINGS, extractor.skipped, split_at_rests=True)
    except BadInput:
        return {}
    return {
        dataset.samples[int(example.label)]: encoder.embed_sequences([example.motion]).pooled_embeddings[0]
        for example in reversed(examples)
        if example.is_usable
    }
