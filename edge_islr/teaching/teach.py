"""Adds signs to a model from one or more recordings each. No network weights change."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_islr.core.config import Config
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example, get_display_texts
from edge_islr.datasets.loader import Loader
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.lexicon.calibration import fit_lexicon_calibration
from edge_islr.lexicon.examples import (
    LexiconExample,
    add_lexicon_sources,
    find_animation_signer,
)
from edge_islr.model.builder import (
    EMPTY_MODEL_INFO,
    get_current_label,
    get_taught_exemplars,
    serialize_model,
    set_descriptions,
    set_taught_exemplars,
)
from edge_islr.model.encoder import Encoder, read_encoder_bytes
from edge_islr.model.exemplars import EVENT_ID_PATTERN, VISIT_PATTERN, remove_reconstructions
from edge_islr.model.merging import ChangeReport
from edge_islr.model.model_file import ModelFile, ModelInfo, read_model
from edge_islr.model.signers import find_signer_index
from edge_islr.model.store import require_taught_signs_kept, write_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.trials import fit_taught_calibration
from edge_islr.teaching.selection import CandidateExemplar, resolve_same_signs, select_new_exemplars
from edge_islr.teaching.self_check import check_own_recordings
from edge_islr.utils.errors import BadInput


@dataclass(frozen=True)
class TeachOptions:
    replace: bool = False
    """Remove all previously taught signs and exemplars, those of the output file included."""
    only: bool = False
    """Also remove the trained signs and their network."""
    encoder: Path | None = None
    """A file from `pretrain`, which overrides the base model's encoder and the default one."""
    about: Mapping[str, str] = field(default_factory=dict)
    """A new name, version or licence. Omitted fields keep the base model's values."""


def teach_model(
    loader: Loader | None,
    get_base_path: Callable[[], Path | None],
    output_path: Path,
    options: TeachOptions,
    confirm: Callable[[], object] = lambda: None,
    *,
    lexicon_examples: Sequence[LexiconExample] = (),
) -> ChangeReport:
    """Add the recordings and `lexicon_examples` to the model at `get_base_path()`. Duplicates are ignored.

    The base model is read while `output_path` is locked, so that concurrent commands both take effect.
    """
    encoder = Encoder(options.encoder, read_encoder_bytes(options.encoder)) if options.encoder else None
    examples: list[Example] = [*lexicon_examples]
    report = ChangeReport()
    if loader:
        examples += loader.load_examples(ENCODER_FEATURE_SETTINGS, split_at_rests=True)
        if options.replace:  # A sign whose files cannot be read would be lost.
            loader.skipped.require_none()
        for error in loader.skipped.errors:
            report.add_warning(None, f"{error} It is left out.")

    def build_content() -> bytes:
        model = read_model(get_base_path())
        # A feedback directory may predate a rename of the model's signs.
        relabeled = [
            replace(example, label=get_current_label(model.info, example.label))
            if get_feedback_provenance(example.sample) and not options.only
            else example
            for example in examples
        ]
        content = teach_examples(model, relabeled, options, report, encoder)
        if not options.replace:
            require_taught_signs_kept(output_path, content)
        return content

    write_model(output_path, build_content, confirm)
    return report


def get_feedback_provenance(sample: Sample) -> dict[str, str]:
    """Return the `visit` and `event` of a row of a feedback directory, or nothing for any other row."""
    fields = {"visit": (VISIT_PATTERN, sample.signer), "event": (EVENT_ID_PATTERN, sample.path.stem)}
    matches = {name: value for name, (pattern, value) in fields.items() if re.fullmatch(pattern, value)}
    return matches if "visit" in matches else {}


def teach_examples(
    model: ModelFile,
    examples: Sequence[Example],
    options: TeachOptions,
    report: ChangeReport,
    encoder: Encoder | None = None,
) -> bytes:
    """Return the content of `model` with `examples` added. The console and the review page call this too."""
    base = None if options.only else Classifier(Config(backend="cpu"), model)
    if encoder is None and base:
        encoder = base.encoder
    if encoder is None:
        encoder = Encoder(model.name, model.encoder)
    info = base.info if base else EMPTY_MODEL_INFO
    if options.replace:
        motions = {label: motion for label, motion in info.motions.items() if label in info.labels}
        info = info.model_copy(update={"taught": {}, "motions": motions})
    selected = select_new_exemplars(examples, info.taught, base, encoder, report)
    if not selected and report.already_known:
        raise BadInput("The model knows all of the data set's signs already. Record another, or use `train`.")
    if not selected:
        raise BadInput(next(warning.message for warning in report.warnings if warning.label is not None))
    selected, synonyms = resolve_same_signs(selected, info, encoder, report)
    info = info.model_copy(update={"synonyms": synonyms})
    report.taught = list(selected)
    info = set_descriptions(_add_exemplars(info, selected), options.about, get_display_texts(examples))
    if info.taught != model.info.taught or encoder.content != model.encoder:
        # A calibration from `calibrate` stays until enough signers allow a fit. One for a lexicon does not.
        animation_signer = find_animation_signer(info)
        is_stale = options.replace or options.encoder or animation_signer >= 0
        calibration = (
            fit_lexicon_calibration(encoder, info.taught, animation_signer)
            or fit_taught_calibration(encoder, info.taught)
            or (None if is_stale else info.taught_calibration)
        )
        info = info.model_copy(update={"taught_calibration": calibration})
    content = serialize_model(info, model, encoder.content)
    added = (candidate.example for group in selected.values() for candidate in group)
    check_own_recordings(content, [e for e in added if not isinstance(e, LexiconExample)], report)
    return content


def _add_exemplars(info: ModelInfo, selected: Mapping[str, Sequence[CandidateExemplar]]) -> ModelInfo:
    signer_count = len(info.signer_ids)
    examples = [candidate.example for group in selected.values() for candidate in group]
    info = info.add_signers(example.signer for example in examples if not isinstance(example, LexiconExample))
    info = add_lexicon_sources(info, examples)
    animation_signer = find_animation_signer(info)
    signer_ids = tuple(info.signer_ids)
    added = {
        label: [
            candidate.exemplar.model_copy(
                update={
                    "signer": animation_signer
                    if isinstance(candidate.example, LexiconExample)
                    else find_signer_index(signer_ids, candidate.example.signer),
                    **get_feedback_provenance(candidate.example.sample),
                }
            )
            for candidate in group
        ]
        for label, group in selected.items()
        if group
    }
    exemplars = {
        label: [*remove_reconstructions(get_taught_exemplars(info, label), group, signer_count), *group]
        for label, group in added.items()
    }
    return set_taught_exemplars(info, exemplars)
