"""Index of the console's model and data set by label, with each exemplar matched to its manifest rows."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from edge_islr.core.config import Config
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.examples import load_examples
from edge_islr.datasets.extraction import Extractor
from edge_islr.datasets.splits import select_split
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model.builder import get_taught_exemplars
from edge_islr.model.exemplars import Exemplar, get_exemplar_id
from edge_islr.model.model_file import ModelInfo
from edge_islr.model.signers import find_signer_index
from edge_islr.utils.errors import BadInput, SkippedFiles
from edge_islr.utils.workers import Workers


@dataclass
class InventoryEntry:
    exemplar: Exemplar | None
    """None if the recording's file cannot be read."""
    is_taught: bool
    signer: str
    """Empty for an exemplar in the model whose signer the data set does not name."""
    rows: list[Sample] = field(default_factory=list)


def get_file_tracking_config(config: Config) -> Config:
    """Return the config for video files, to which the camera's mirroring and region do not apply."""
    return Config(tracker=config.tracker)


@dataclass
class Inventory:
    """Excludes the rows of the data set's held-out split."""

    dataset_path: Path
    info: ModelInfo
    config: Config
    draft: DataSet | None = None
    """The rows to index in place of those at `dataset_path`."""

    def __post_init__(self) -> None:
        self._dataset = self.draft if self.draft else DatasetWriter(self.dataset_path).dataset
        self._rows: dict[str, list[Sample]] = defaultdict(list)
        for sample in select_split("learning", self._dataset).samples:
            self._rows[sample.label].append(sample)
        self.signers = sorted({sample.signer for sample in self._dataset.samples} - {""})
        self.labels = list(dict.fromkeys([*self.info.all_labels, *self._rows]))

    def get_rows(self, label: str) -> list[Sample]:
        return self._rows.get(label, [])

    def describe_signs(self) -> list[dict[str, Any]]:
        trained_labels = set(self.info.labels)
        return [
            {
                "label": label,
                "display": self.info.display.get(label, ""),
                "trained": label in trained_labels,
                "takes": len(get_taught_exemplars(self.info, label)),
                "rows": len(self.get_rows(label)),
                "signers": sorted({sample.signer for sample in self.get_rows(label)} - {""}),
            }
            for label in self.labels
        ]

    def list_entries(self, label: str) -> dict[str, InventoryEntry]:
        """Return the label's recordings by id: those in the model, then those only in the data set."""
        signer_ids = tuple(self.info.signer_ids)
        signer_names = {find_signer_index(signer_ids, name): name for name in self.signers}
        signer_names[None] = ""
        entries = {
            get_exemplar_id(exemplar): InventoryEntry(exemplar, True, signer_names.get(exemplar.signer, ""))
            for exemplar in get_taught_exemplars(self.info, label)
        }
        for sample in self.get_rows(label):
            exemplars = {get_exemplar_id(exemplar): exemplar for exemplar in self.load_exemplars(sample)}
            row_hash = hashlib.sha256(repr(replace(sample, label="")).encode()).hexdigest()[:16]
            listed_ids = [entry_id for entry_id in exemplars if entry_id in entries]
            for entry_id in listed_ids if listed_ids else [next(iter(exemplars), row_hash)]:
                entry = entries.setdefault(entry_id, InventoryEntry(exemplars.get(entry_id), False, ""))
                entry.signer = sample.signer
                entry.rows.append(sample)
        return entries

    def load_exemplars(self, sample: Sample) -> list[Exemplar]:
        """Return the exemplar of the whole recording, and then of each occurrence if it has several."""
        extractor = Extractor(get_file_tracking_config(self.config), Workers(), SkippedFiles(), face=False)
        try:
            clips = extractor.extract_to_cache(DataSet(self._dataset.root, [sample]))
            examples = load_examples(clips, ENCODER_FEATURE_SETTINGS, extractor.skipped, split_at_rests=True)
            if len(examples) > 1:
                examples = load_examples(clips, ENCODER_FEATURE_SETTINGS, extractor.skipped) + examples
        except BadInput:
            return []
        return [Exemplar.from_sequence(example.motion) for example in examples]
