"""An evaluation's files: results.json, predictions.csv and a self-contained report.html."""

import base64
import io
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from edge_islr.datasets.csv_table import write_csv
from edge_islr.features.pipeline import encode_image
from edge_islr.utils.files import write_atomically
from edge_islr_train.evaluation import tables
from edge_islr_train.evaluation.clip_evaluation import Evaluation
from edge_islr_train.evaluation.clip_scores import ClipPrediction, count_confusions
from edge_islr_train.evaluation.grid import Grid
from edge_islr_train.evaluation.word_scores import WORD_METRICS

REPORT = "report.html"
MAX_MATRIX_SIGNS = 60  # The confusion matrix shows at most this many signs: those with the most errors.
MAX_SAMPLE_SIGNS = 24
PLOT_WIDTH, PLOT_HEIGHT = 400, 220  # The area inside the axes, in pixels.
_COLUMNS = ("path", "label", "signer", "predicted", "confidence", "validation_signer", "word")


def write_evaluation(evaluation: Evaluation, curve: Sequence[dict[str, Any]], output_directory: Path) -> None:
    """`curve` is from `compute_threshold_curve`, or empty if only networks were evaluated."""
    write_csv(output_directory / "predictions.csv", [_COLUMNS, *_iter_prediction_rows(evaluation)])
    _write_results(
        output_directory,
        evaluation.summary | {"thresholds": curve},
        evaluation,
        plots=list(_iter_threshold_plots(curve)) if curve else [],
        plot_size=(PLOT_WIDTH, PLOT_HEIGHT),
        titles=tables.TITLES,
        thresholds=sorted(
            {round(p.model_prediction.threshold, 2) for p in evaluation.predictions if p.model_prediction}
            - {0}
        ),
        notes=[
            tables.format_words_note(evaluation.summary),
            tables.format_false_words_note(evaluation.summary),
        ],
    )


def write_grid(grid: Grid, output_directory: Path) -> None:
    """The report's details are those of the best cell."""
    rows = [
        (*cell, *row) for cell, evaluation in grid.cells.items() for row in _iter_prediction_rows(evaluation)
    ]
    write_csv(output_directory / "predictions.csv", [("subset", "imputed", *_COLUMNS), *rows])
    subset, imputed = grid.best_cell
    best = f"{subset}, {'with' if imputed else 'without'} imputation"
    _write_results(
        output_directory,
        grid.summary,
        grid.cells[grid.best_cell],
        grid=tables.build_grid_rows(grid.summary),
        best=best,
    )


def _write_results(
    output_directory: Path, results: dict[str, Any], evaluation: Evaluation, **template_variables: Any
) -> None:
    write_atomically(output_directory / "results.json", json.dumps(results, indent=2).encode())
    summary = evaluation.summary
    expected = evaluation.select_expected(evaluation.predictions)
    error_counts = Counter(
        name for p in expected if not p.is_correct for name in (p.example.label, p.top_label)
    )
    worst_first = sorted(summary["signs"], key=lambda sign: -error_counts[sign])
    template = jinja2.Template(
        Path(__file__).with_name(f"{REPORT}.jinja").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        summary=summary,
        caption=tables.format_caption(summary),
        signers=tables.build_signer_rows(summary),
        signs=tables.build_sign_rows(summary),
        confused=tables.build_confusion_rows(summary),
        labels=sorted(worst_first[:MAX_MATRIX_SIGNS]),
        matrix=count_confusions(expected),
        samples=list(_iter_sample_images(evaluation, sorted(worst_first[:MAX_SAMPLE_SIGNS]))),
        **template_variables,
    )
    write_atomically(output_directory / REPORT, page.encode(errors="backslashreplace"))


def _iter_prediction_rows(evaluation: Evaluation) -> Iterator[tuple]:
    for fold, predictions in evaluation.runs:
        for p in predictions:
            yield (
                p.example.name,
                p.example.label,
                p.example.signer,
                p.top_label,
                round(p.confidence, 4),
                " ".join(fold.validation),
                p.model_prediction.label if p.model_prediction else None,
            )


def _iter_sample_images(evaluation: Evaluation, signs: list[str]) -> Iterator[tuple[ClipPrediction, str]]:
    """Yield one correct and one incorrect prediction for each sign, with its input image as base64 PNG."""
    chosen = {(p.example.label, p.is_correct): p for p in reversed(evaluation.predictions)}
    for prediction in filter(
        None, (chosen.get((sign, is_correct)) for sign in signs for is_correct in (True, False))
    ):
        image = encode_image(prediction.example.motion, evaluation.features).transpose(1, 2, 0)
        normalized = (image - image.min()) / max(np.ptp(image), 1e-6)
        png = io.BytesIO()
        Image.fromarray((normalized * 255).astype(np.uint8)).save(png, "PNG")
        yield prediction, base64.b64encode(png.getvalue()).decode()


def _iter_threshold_plots(curve: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield each plot's title, the maximum of its y axis, and its SVG polyline `points` by metric."""
    lines = {metric: _format_polyline(curve, metric, 1) for metric in WORD_METRICS}
    yield {"title": "Percent of the clips", "y_max": 100, "lines": lines}
    metric = "false_words_per_minute"
    if curve[0][metric] is not None:
        y_max = 4 * max(math.ceil(curve[0][metric] / 4), 1)  # The axis has four intervals.
        lines = {metric: _format_polyline(curve, metric, y_max)}
        yield {"title": "False words a minute while nobody signs", "y_max": y_max, "lines": lines}


def _format_polyline(curve: Sequence[dict[str, Any]], metric: str, y_max: float) -> str:
    return " ".join(
        f"{PLOT_WIDTH * row['threshold']:.1f},{PLOT_HEIGHT * (1 - row[metric] / y_max):.1f}" for row in curve
    )
