"""Detects the format of a data set path and reads it."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from edge_islr.capture.file_types import reject_unsupported_file_type
from edge_islr.core.labels import normalize_name, validate_text
from edge_islr.datasets.dataset import DataSet, Sample, warn_skipped_files
from edge_islr.datasets.file_names import decode_file_name
from edge_islr.datasets.formats import manifest
from edge_islr.datasets.formats.asl_citizen import read_asl_citizen
from edge_islr.datasets.formats.directories import is_recording, list_files, read_label_directories
from edge_islr.datasets.formats.google_islr import read_google_islr
from edge_islr.datasets.formats.landmark_table import read_landmark_table
from edge_islr.datasets.formats.minds import read_minds
from edge_islr.datasets.formats.ufop import read_ufop
from edge_islr.datasets.formats.wlasl import find_wlasl_index, read_wlasl
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_file

log = logging.getLogger(__name__)


def read_dataset(path: Path, are_file_names_labels: Callable[[DataSet], bool] | None = None) -> DataSet:
    """`are_file_names_labels` decides between two readings of a layout. Without it, that is an error."""
    dataset = _read_any_format(Path(os.path.abspath(path)))
    if dataset.samples_by_file_name:
        if not are_file_names_labels:
            raise build_layout_error(dataset)
        if are_file_names_labels(dataset):
            dataset = DataSet(dataset.root, list(dataset.samples_by_file_name))
    spellings = Counter(map(normalize_name, {sample.label for sample in dataset.samples}))
    for label in sorted(label for label, count in spellings.items() if label and count > 1):
        log.warning(
            "The label %r is stored in two accent forms, or with other spaces or invisible marks. "
            "They count as one.",
            label,
        )
    samples = list(map(_normalize_names, dataset.samples))
    _require_unique_display_texts(samples)
    return DataSet(dataset.root, samples, list(map(normalize_name, dataset.listed_labels)))


def build_layout_error(dataset: DataSet) -> BadInput:
    sample = dataset.samples[0]
    return BadInput(
        f"In {dataset.root}, {dataset.get_relative_name(sample)} could be the sign {sample.label!r} "
        f"(label/clip.mp4) or the sign {dataset.samples_by_file_name[0].label!r} (SOURCE/WORD.mp4). "
        "Add a manifest.csv with path,label,signer."
    )


def _normalize_names(sample: Sample) -> Sample:
    if not (label := normalize_name(sample.label)):
        raise BadInput(f"The label of {sample.path}, {sample.label!r}, is invisible. Give it another.")
    display = validate_text(sample.display)
    return replace(sample, label=label, signer=normalize_name(sample.signer), display=display)


def _require_unique_display_texts(samples: list[Sample]) -> None:
    texts: dict[str, str] = {}
    for sample in samples:
        if (
            sample.display
            and (first_text := texts.setdefault(sample.label, sample.display)) != sample.display
        ):
            raise BadInput(
                f"{sample.label!r} has two display texts, {first_text!r} and {sample.display!r}. Keep one."
            )


def warn_unlisted_files(path: Path, samples: list[Sample]) -> None:
    """If `path` is a directory with a manifest, warn about its recordings that are not in `samples`."""
    directory = Path(os.path.abspath(path))
    if directory.is_dir() and (manifest_path := manifest.find_manifest(directory)):
        # `record --keep-video` saves each video with the same stem as its clip.
        listed_stems = {sample.path.with_suffix("") for sample in samples}
        recordings = filter(is_recording, list_files(directory))
        unlisted = (file for file in recordings if file.with_suffix("") not in listed_stems)
        warn_skipped_files(f"{manifest_path.name} does not list them", directory, unlisted)


def _read_any_format(path: Path) -> DataSet:
    if not path.exists():
        raise BadInput(f"{path}: no such file or directory. Check the path.")
    if path.is_dir():
        return _read_directory(path)
    require_file(path)
    if path.suffix.lower() == ".json":
        return read_wlasl(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return (
            read_landmark_table(path)
            or read_asl_citizen(path)
            or read_google_islr(path)
            or manifest.read_manifest(path)
        )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise BadInput(f"{path} is a spreadsheet. Save it as CSV (UTF-8).")
    if not is_recording(path):
        reject_unsupported_file_type(path)
    return _read_single_recording(path)


def _read_directory(path: Path) -> DataSet:
    if manifest_path := manifest.find_manifest(path):
        return manifest.read_manifest(manifest_path)
    if index := find_wlasl_index(path):
        return read_wlasl(index)
    if dataset := read_asl_citizen(path) or read_google_islr(path):
        return dataset
    files = list_files(path)
    if files == [path]:
        return _read_single_recording(path)
    return read_minds(path, files) or read_ufop(path, files) or read_label_directories(path, files)


def _read_single_recording(path: Path) -> DataSet:
    return DataSet(path.parent, [Sample(path, decode_file_name(path.stem))])
