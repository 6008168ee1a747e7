"""The paper's Table 1: each landmark subset, with and without imputation."""

import logging
from dataclasses import dataclass
from typing import Any

from edge_islr.datasets.checks import validate_examples
from edge_islr.datasets.dataset import DataSet
from edge_islr.datasets.formats import minds, ufop
from edge_islr.datasets.loader import Loader
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.clip_evaluation import Evaluation, evaluate_recipe
from edge_islr_train.evaluation.clip_scores import METRICS
from edge_islr_train.training.protocols import Fold, Protocol
from edge_islr_train.training.recipes import TrainingPlan

SUBSETS = ("all", "laines", "arcanjo", "asl-1st", "asl-2nd")

# Table 1 of the paper: accuracy, precision, recall and F1 with imputation, and the F1 that imputation gained.
PUBLISHED = {
    "MINDS-Libras": {
        "all": (0.70, 0.71, 0.69, 0.66, 0.06),
        "laines": (0.95, 0.95, 0.95, 0.94, 0.04),
        "arcanjo": (0.95, 0.96, 0.94, 0.94, 0.04),
        "asl-1st": (0.95, 0.95, 0.95, 0.94, 0.06),
        "asl-2nd": (0.94, 0.95, 0.95, 0.94, 0.04),
    },
    "LIBRAS-UFOP": {
        "all": (0.72, 0.74, 0.72, 0.69, 0.18),
        "laines": (0.88, 0.90, 0.88, 0.87, 0.17),
        "arcanjo": (0.91, 0.92, 0.91, 0.90, 0.05),
        "asl-1st": (0.87, 0.89, 0.87, 0.86, 0.15),
        "asl-2nd": (0.91, 0.93, 0.91, 0.91, 0.06),
    },
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    cells: dict[tuple[str, bool], Evaluation]
    """The evaluations, by subset and by whether imputation was on."""
    published_as: str | None

    @property
    def best_cell(self) -> tuple[str, bool]:
        return max(self.cells, key=lambda cell: self.cells[cell].summary["f1"])

    @property
    def summary(self) -> dict[str, Any]:
        published = PUBLISHED.get(self.published_as or "", {})
        rows = []
        for subset in dict.fromkeys(subset for subset, _ in self.cells):
            imputed = self.cells[subset, True].summary
            not_imputed = self.cells[subset, False].summary
            published_scores = (
                dict(zip((*METRICS, "f1_gain"), published[subset], strict=True))
                if subset in published
                else None
            )
            rows.append(
                {
                    "subset": subset,
                    "imputed": imputed,
                    "not_imputed": not_imputed,
                    "f1_gain": imputed["f1"] - not_imputed["f1"],
                    "published": published_scores,
                }
            )
        return {"published_as": self.published_as, "subsets": rows}


def run_grid(
    loader: Loader,
    plans: dict[tuple[str, bool], TrainingPlan],
    protocol: Protocol | Fold,
    workers: Workers,
) -> Grid:
    cells: dict[tuple[str, bool], Evaluation] = {}
    for (subset, impute), plan in plans.items():
        log.info("Subset %s, imputation %s", subset, "on" if impute else "off")
        examples = validate_examples(loader.load_examples(plan.features))
        if other_trackers := {example.tracker for example in examples} - {"", "mediapipe"}:
            log.warning(
                "Tracker mismatch: the paper uses stock MediaPipe, and these clips come from %s.",
                ", ".join(other_trackers),
            )
        cells[subset, impute] = evaluate_recipe(plan, examples, protocol, workers)
    return Grid(cells, detect_published_dataset(loader.dataset))


def detect_published_dataset(dataset: DataSet) -> str | None:
    """Identify which of the paper's data sets this is by its file names, which extraction preserves."""
    paths = [sample.path for sample in dataset.samples]
    if all(minds.FILE_NAME.fullmatch(path.name) for path in paths):
        return "MINDS-Libras"
    if all(ufop.DIRECTORY_NAME.search(f"{path.parent.name}/{path.name}") for path in paths):
        return "LIBRAS-UFOP"
    return None
