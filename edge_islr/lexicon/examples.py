"""Lexicon entries as examples for teaching, and the exemplars of a model that came from them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from edge_islr.core.clips import Clip
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example
from edge_islr.features.edge import convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.lexicon.projection import project_stroke
from edge_islr.lexicon.store import Lexicon
from edge_islr.model.model_file import ModelInfo, Source
from edge_islr.model.signers import ANIMATION_SIGNER_ID


@dataclass(frozen=True, kw_only=True)
class LexiconExample(Example):
    """One entry from one camera angle."""

    source: Source

    def load_clip(self) -> Clip:
        return convert_to_clip(self.motion, ENCODER_FEATURE_SETTINGS)


def load_lexicon_examples(lexicon: Lexicon, pairs: Sequence[tuple[str, str]]) -> list[LexiconExample]:
    """Return the examples of (label, gloss) `pairs`. The first of each pair's is the frontal view."""
    source = Source(name=lexicon.name, licence=lexicon.manifest.licence)
    examples = []
    for label, gloss in tqdm(pairs, "reading the lexicon", unit="word", delay=1):
        entry = lexicon.manifest.get_entry(gloss)
        examples += [
            LexiconExample(
                sample=Sample(Path(entry.file), label, ANIMATION_SIGNER_ID),
                name=gloss,
                label=label,
                signer=ANIMATION_SIGNER_ID,
                motion=sequence,
                tracker="",
                digest=hashlib.sha256(sequence.landmarks.tobytes()).hexdigest(),
                has_body=True,
                has_hands=True,
                source=source,
            )
            for sequence in project_stroke(entry, lexicon.load_animation(entry))
        ]
    return examples


def add_lexicon_sources(info: ModelInfo, examples: Iterable[Example]) -> ModelInfo:
    """Record the lexicons of `examples`, and the signer id of their exemplars."""
    sources = [example.source for example in examples if isinstance(example, LexiconExample)]
    if not sources:
        return info
    signer_ids = list(dict.fromkeys([*info.signer_ids, ANIMATION_SIGNER_ID]))
    return info.model_copy(
        update={
            "sources": tuple(dict.fromkeys([*info.sources, *sources])),
            "training": info.training | {"signer_ids": signer_ids},
        }
    )


def find_animation_signer(info: ModelInfo) -> int:
    """Return the `signer` of the model's exemplars from a lexicon, or -1, which no exemplar has."""
    signer_ids = info.signer_ids
    return signer_ids.index(ANIMATION_SIGNER_ID) if ANIMATION_SIGNER_ID in signer_ids else -1
