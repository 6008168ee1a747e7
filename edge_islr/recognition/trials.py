"""Calibration trials from a model's own exemplars, and from the negatives that the package carries."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edge_islr.core.skeleton import Array
from edge_islr.model.calibration import Calibration
from edge_islr.model.encoder import Embeddings, Encoder
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.recognition.confidence import MODEL_FIT, Trial, adapt_calibrations, weight_trials
from edge_islr.recognition.exemplar_index import ExemplarIndex, list_exemplars
from edge_islr.recognition.scorer import TAUGHT, Query

NEGATIVES_PATH = Path(__file__).with_name("negatives.json")
MIN_TRIAL_COUNT = 20  # With fewer positive trials, nothing is fitted.
MAX_TRIAL_COUNT = 400
MAX_FOLD_COUNT = 10  # With more signers than this, several are held out together.


class Negatives(BaseModel):
    other_signs: list[Exemplar]
    """Real signs of a language that few models are made for."""
    non_signs: list[Exemplar]
    """Synthetic gestures."""


def build_negative_trials(match_exemplar: Callable[[Exemplar], Query], positive_count: int) -> list[Trial]:
    negatives = Negatives.model_validate_json(NEGATIVES_PATH.read_bytes())
    return [
        *weight_trials(
            [*map(match_exemplar, negatives.other_signs)], MODEL_FIT.other_sign_weight * positive_count
        ),
        *weight_trials(
            [*map(match_exemplar, negatives.non_signs)], MODEL_FIT.non_sign_weight * positive_count
        ),
    ]


def fit_taught_calibration(encoder: Encoder, signs: Mapping[str, ExemplarSet]) -> Calibration | None:
    """Calibrate taught signs by leaving each signer out. Returns None if too few signs have two signers."""
    trials = build_held_out_trials(encoder, signs, lambda _, exemplar: exemplar.signer)
    return adapt_calibrations(trials, (encoder.info.calibration,) * 2)[TAUGHT] if trials else None


def build_held_out_trials(
    encoder: Encoder,
    signs: Mapping[str, ExemplarSet],
    get_group: Callable[[int, Exemplar], int | None],
    trained_labels: Sequence[str] = (),
    run_network: Callable[[Exemplar], Array] | None = None,
) -> list[Trial]:
    """Match each group's exemplars against those of the other groups, and add the package's negatives.

    `get_group` takes an exemplar's index within its sign, and the exemplar. Group None is never held out.
    With `run_network`, the `signs` are the references of the `trained_labels`. The result is empty if there
    would be fewer than MIN_TRIAL_COUNT positive trials.
    """
    groups = {label: [get_group(*pair) for pair in enumerate(sign.takes)] for label, sign in signs.items()}
    ordered_groups = sorted(
        {group for sign_groups in groups.values() for group in sign_groups if group is not None}
    )
    fold_by_group = {group: index % MAX_FOLD_COUNT for index, group in enumerate(ordered_groups)}
    folds = {label: [fold_by_group.get(group, -1) for group in groups[label]] for label in signs}  # type: ignore[arg-type]
    queries = [
        (fold, label, exemplar)
        for label, sign in signs.items()
        if len(set(folds[label]) - {-1}) > 1
        for fold, exemplar in zip(folds[label], sign.takes, strict=True)
        if fold >= 0
    ]
    if len(queries) < MIN_TRIAL_COUNT:
        return []
    queries = [
        queries[index] for index in np.random.default_rng(0).permutation(len(queries))[:MAX_TRIAL_COUNT]
    ]
    exemplars = list_exemplars(signs)
    embeddings = encoder.embed_exemplars(exemplars)
    rows = {id(exemplar): row for row, exemplar in enumerate(exemplars)}

    def get_embeddings(subset: Sequence[Exemplar], _: bool) -> Embeddings:
        indices = [rows[id(exemplar)] for exemplar in subset]
        return Embeddings(*(values[indices] for values in vars(embeddings).values()))

    def build_matcher(held_out_fold: int | None) -> Callable[[Exemplar], Query]:
        remaining = {
            label: ExemplarSet.model_construct(takes=kept)
            for label, sign in signs.items()
            if (
                kept := tuple(
                    e for e, fold in zip(sign.takes, folds[label], strict=True) if fold != held_out_fold
                )
            )
        }
        index = ExemplarIndex(
            encoder, {} if run_network else remaining, remaining, trained_labels, get_embeddings
        )
        return lambda exemplar: Query(
            index.match_window(
                encoder.embed_window(exemplar.to_sequence()),
                (),
                partial(run_network, exemplar) if run_network else None,
            )
        )

    trials = []
    for held_out_fold in sorted({fold for fold, _, _ in queries}):
        match_exemplar = build_matcher(held_out_fold)
        trials += [
            Trial(match_exemplar(exemplar), label)
            for fold, label, exemplar in queries
            if fold == held_out_fold
        ]
    return trials + build_negative_trials(build_matcher(None), len(trials))
