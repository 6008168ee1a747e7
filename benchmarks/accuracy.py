"""Accuracy of the `edge` and `paper` recipes on held-out signers.

./dev bench accuracy DATA [SET[:RECIPE]...] [--jobs N]
./dev bench accuracy DATA [SET...] --live [--jobs N]

`--live` scores the events of `edge` models on streams, and their false words.
Folds are cached, so an interrupted run resumes.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from common import (
    ARSL,
    CPU_CONFIG,
    DATASET_NAMES,
    DGS,
    LIBRAS,
    NamesArgument,
    PathArgument,
    Row,
    load_examples,
    print_table,
    run_benchmark,
    split_signers,
)
from edge_islr.features.settings import RecipeName
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.clip_evaluation import Evaluation, evaluate_recipe
from edge_islr_train.evaluation.stream_evaluation import StreamOptions, build_fold_runs, play_streams
from edge_islr_train.evaluation.stream_scores import score_streams
from edge_islr_train.training.protocols import Fold
from edge_islr_train.training.recipes import make_plan
from fold_scores import FALSE_WORD_HEADER, JobsOption, measure_false_words

LIVE_METRICS = ("f1", "precision", "recall", "wrong_word_rate", "calibration_error")
POOLED_FOLD = Fold(
    test=("arsl10-holistic/u12", "libras11/s5", "dgs11/g5", "minds20-hands/g8"),
    validation=("arsl10-holistic/u10", "libras11/s4", "dgs11/g4", "minds20-hands/g7"),
)


def evaluate_dataset(data: Path, name: str, recipe: RecipeName, workers: Workers) -> Evaluation:
    if name != "pooled":
        return evaluate_recipe(make_plan(recipe), load_examples(data / name, recipe), "lopo", workers)
    pooled = [
        replace(example, label=f"{part}/{example.label}", signer=f"{part}/{example.signer}")
        for part in (*DATASET_NAMES, "minds20-hands")
        for example in load_examples(data / part, recipe)
    ]
    return evaluate_recipe(make_plan(recipe), pooled, POOLED_FOLD, workers)


def format_errors(evaluation: Evaluation, signers: set[str]) -> str:
    correct = [p.is_correct for p in evaluation.predictions if p.example.signer in signers]
    return f"{correct.count(False)}/{len(correct)}" if correct else ""


def iter_rows(data: Path, selections: list[str], workers: Workers) -> Iterator[Row]:
    for selection in selections:
        name, _, selected_recipe = selection.partition(":")
        for recipe in [selected_recipe] if selected_recipe else ["edge", "paper"]:
            result = evaluate_dataset(data, name, recipe, workers)
            signers = result.summary["signers"]
            yield [
                f"{name}: {recipe}",
                f"{result.summary['accuracy']:.1%}",
                *(format_errors(result, group) for group in split_signers(signers)),
                " ".join(f"{100 * scores['accuracy']:.0f}" for scores in signers.values()),
            ]


def print_live_tables(data: Path, name: str, workers: Workers) -> None:
    runs = build_fold_runs(make_plan(), load_examples(data / name), "lopo", workers)
    results = play_streams(StreamOptions(CPU_CONFIG), runs, workers)
    rows = []
    for split, signers in zip(("all", "development", "held out"), split_signers(results), strict=True):
        scores = score_streams([result for signer in sorted(signers) for result in results[signer]])
        rows.append([split, scores["signs"], *(f"{scores[key]:.3f}" for key in LIVE_METRICS)])
    print_table([name, "signs", *LIVE_METRICS], rows)
    print_table(FALSE_WORD_HEADER, [measure_false_words(data, [model for model, _ in runs], workers)])


def main(
    data: PathArgument,
    sets: NamesArgument = None,
    live: Annotated[bool, typer.Option("--live")] = False,
    jobs: JobsOption = None,
) -> None:
    if live:
        for name in sets or [ARSL, LIBRAS]:
            print_live_tables(data, name, Workers(jobs))
        return
    header = ["Set and recipe", "Accuracy", "Errors", "Development", "Held out", "By signer"]
    print_table(header, iter_rows(data, sets or [LIBRAS, ARSL, DGS, "pooled"], Workers(jobs)))


if __name__ == "__main__":
    run_benchmark(main)
