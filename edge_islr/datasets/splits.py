"""Selects a data set's training or held-out split, and its most frequent labels."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Literal

from edge_islr.datasets.dataset import DataSet, warn_with_names
from edge_islr.utils.errors import BadInput

Purpose = Literal["learning", "scoring"]

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""Maps the spellings that data sets use to canonical split names."""

log = logging.getLogger(__name__)


def normalize_split_name(text: str) -> str:
    return SPLITS.get(text.lower(), text)


def select_most_frequent_labels(count: int, dataset: DataSet) -> DataSet:
    """Keep the `count` labels with the most samples over all splits. Ties go to the label listed first."""
    label_counts = Counter(dataset.listed_labels or [sample.label for sample in dataset.samples])
    selected_labels = {label for label, _ in label_counts.most_common(count)}
    if not (samples := [sample for sample in dataset.samples if sample.label in selected_labels]):
        raise BadInput(f"All recordings of the {count} commonest signs are missing. Raise --commonest.")
    return replace(dataset, samples=samples)


def select_split(purpose: Purpose | None, dataset: DataSet) -> DataSet:
    """Return the splits for `purpose`, or all splits if it is None, and log the selection.

    The `test` split is held out for scoring, or `val` if there is no `test`.
    """
    splits = {sample.split for sample in dataset.samples}
    unknown_splits = splits - {"", *SPLITS.values()} if purpose else set()
    if not splits & set(SPLITS.values()):
        warn_with_names(
            "No split is named train, val or test, so all splits are used", sorted(unknown_splits)
        )
        return dataset
    # A misspelt `test` split must not leak into training.
    warn_with_names(
        "These splits are not named train, val or test, so their recordings are left out",
        sorted(unknown_splits),
    )
    splits -= unknown_splits
    held_out = {"test"} if "test" in splits else splits & {"val"}
    selected_splits = {"learning": splits - held_out, "scoring": held_out, None: splits}[purpose]
    if not selected_splits:
        log.warning("The data set has no split for %s, so %s is used.", purpose, _format_splits(splits))
        selected_splits = splits
    samples = [sample for sample in dataset.samples if sample.split in selected_splits]
    suffix = (
        f", and leaving out {_format_splits(splits - selected_splits)}" if splits - selected_splits else ""
    )
    log.info("Using %d clips from %s%s.", len(samples), _format_splits(selected_splits), suffix)
    return replace(dataset, samples=samples)


def _format_splits(splits: set[str]) -> str:
    return " and ".join(
        f"the `{split}` split" if split else "those with no split" for split in sorted(splits)
    )
