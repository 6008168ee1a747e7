"""Two data sets with published results, beside those results.

./dev bench published DATA minds|include [--train] [--jobs N]

`--train` adds trained models to the taught ones. For `minds` that is eight trainings.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import numpy as np
import typer

from common import (
    CPU_CONFIG,
    PathArgument,
    Row,
    load_classifier,
    print_table,
    run_benchmark,
    run_command,
    write_recordings,
)
from edge_islr.datasets.loader import Loader
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.clip_evaluation import (
    Evaluation,
    build_fold_evaluation_sets,
    evaluate_recipe,
    with_word_scores,
)
from edge_islr_train.evaluation.clip_scores import METRICS, build_predictions
from edge_islr_train.evaluation.grid import PUBLISHED
from edge_islr_train.evaluation.tables import TITLES
from edge_islr_train.training.recipes import make_plan
from fold_scores import JobsOption
from teaching_trials import read_recordings

COLUMNS = (*METRICS, "right_words", "wrong_words")
MINDS_SUBSET = "hands"  # minds20-signers has no other landmarks but the shoulders.
TEACH = ("teach", "--only")
TRAIN = ("train",)
INCLUDE_50_ACCURACY = 0.945  # Sridhar, Ganesan, Kumar and Khapra, ACM Multimedia 2020.


def format_row(title: str, scores: dict[str, Any]) -> Row:
    return [title, *(f"{scores[metric]:.1%}" if metric in scores else "" for metric in COLUMNS)]


def iter_trained_minds_rows(data: Path, workers: Workers) -> Iterator[Row]:
    plan = make_plan(subset=MINDS_SUBSET)
    examples = Loader(data / "minds20-signers", CPU_CONFIG, workers).load_examples(plan.features)
    evaluation_sets = build_fold_evaluation_sets(plan, examples, "lopo", workers, [])
    evaluation = with_word_scores(
        evaluate_recipe(plan, examples, "lopo", workers), evaluation_sets, CPU_CONFIG
    )
    yield format_row("train", evaluation.summary)
    network_runs = []
    for (fold, _), evaluation_set in zip(evaluation.runs, evaluation_sets, strict=True):
        classifier = load_classifier(evaluation_set.model)
        logits = np.array([classifier.network.compute_logits(e.motion)[:-1] for e in evaluation_set.examples])
        network_runs.append((fold, build_predictions(evaluation_set.examples, classifier.labels, logits)))
    yield format_row("its network alone", Evaluation("lopo", plan.features, "", network_runs).summary)


def iter_minds_rows(data: Path, train: bool, workers: Workers) -> Iterator[Row]:
    recordings = read_recordings(data / "minds20-signers")
    runs = []
    for signer in sorted({recording.signer for recording in recordings}):
        with TemporaryDirectory() as directory:
            others = write_recordings(
                Path(directory) / "a.csv", (r for r in recordings if r.signer != signer)
            )
            test = write_recordings(Path(directory) / "b.csv", (r for r in recordings if r.signer == signer))
            runs.append(build_and_evaluate(TEACH, others, test))
    print("Accuracy of `teach` by signer:", *(f"{run['accuracy']:.0%}" for run in runs))
    yield format_row("teach", {metric: np.mean([run[metric] for run in runs]) for metric in COLUMNS})
    if train:
        yield from iter_trained_minds_rows(data, workers)
    for subset in ("asl-2nd", "arcanjo"):
        scores = PUBLISHED["MINDS-Libras"][subset][: len(METRICS)]
        yield format_row(f"published, {subset}", dict(zip(METRICS, scores, strict=True)))


def iter_include_rows(data: Path, train: bool) -> Iterator[Row]:
    for command in (TEACH, TRAIN) if train else (TEACH,):
        yield format_row(command[0], build_and_evaluate(command, data / "include50", data / "include50"))
    yield format_row("published", {"accuracy": INCLUDE_50_ACCURACY})


def build_and_evaluate(command: Sequence[str], training_set: Path, test_set: Path) -> dict[str, Any]:
    with TemporaryDirectory() as directory:
        model = Path(directory) / "model.onnx"
        run_command(*command, training_set, "--out", model)
        return json.loads(run_command("evaluate", test_set, "--model", model, "--backend", "cpu", "--json"))


def main(
    data: PathArgument,
    name: Literal["minds", "include"],
    train: Annotated[bool, typer.Option("--train")] = False,
    jobs: JobsOption = None,
) -> None:
    rows = iter_minds_rows(data, train, Workers(jobs)) if name == "minds" else iter_include_rows(data, train)
    print_table(["Model", *(TITLES[metric] for metric in COLUMNS)], rows)


if __name__ == "__main__":
    run_benchmark(main)
