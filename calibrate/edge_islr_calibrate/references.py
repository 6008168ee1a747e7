"""Selects the exemplars of trained signs, against which the encoder checks the network."""

from collections.abc import Mapping, Sequence

from edge_islr.datasets.examples import Example, group_by_label, interleave_by_signer, list_signers
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.model.exemplars import Exemplar, ExemplarSet

MAX_REFERENCES_PER_SIGN = 32
MIN_REFERENCES_PER_SIGN = 3
MAX_REFERENCE_COUNT = 2000  # A large vocabulary's signs divide this, so that the model loads quickly.


def get_encoder_sequence(example: Example, settings: FeatureSettings) -> LandmarkSequence:
    """Return the encoder's input for an example that was prepared with `settings`."""
    if settings.has_same_preprocessing(ENCODER_FEATURE_SETTINGS):
        return example.motion
    return prepare_sequence(example.load_clip(), ENCODER_FEATURE_SETTINGS)


def select_references(
    examples: Sequence[Example], settings: FeatureSettings
) -> dict[str, list[tuple[Example, Exemplar]]]:
    """Select each sign's examples round-robin by signer, so that every signer's variant is present.

    An exemplar's `signer` is an index into `list_signers(examples)`.
    """
    groups = group_by_label(
        interleave_by_signer(list({example.digest: example for example in examples}.values()))
    )
    signers = list_signers(examples)
    count = min(
        max(MAX_REFERENCE_COUNT // max(len(groups), 1), MIN_REFERENCES_PER_SIGN), MAX_REFERENCES_PER_SIGN
    )
    return {
        label: [
            (
                example,
                Exemplar.from_sequence(
                    get_encoder_sequence(example, settings), signers.index(example.signer)
                ),
            )
            for example in group[:count]
        ]
        for label, group in groups.items()
    }


def remap_signer_indices(
    references: Mapping[str, ExemplarSet], indices: Sequence[int | None]
) -> dict[str, ExemplarSet]:
    """Replace each exemplar's `signer` by its entry in `indices`."""
    return {
        label: ExemplarSet(
            takes=tuple(e.model_copy(update={"signer": indices[e.signer or 0]}) for e in sign.takes)
        )
        for label, sign in references.items()
    }
