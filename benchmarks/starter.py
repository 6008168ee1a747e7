"""The shipped starter model on its held-out signer and on input that it must reject, or its recipe.

./dev bench starter DATA [--recipe both|hands] [--jobs N]

`--recipe both` leaves each signer out of the starter's data set in turn. `--recipe hands` does the same
with only its clips from minds20-hands, so that minds20-signers is also an unseen extraction.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import numpy as np
import typer

from common import (
    CPU_CONFIG,
    PathArgument,
    Row,
    detect_sign_events,
    load_classifier,
    print_table,
    run_benchmark,
    write_recordings,
)
from edge_islr.core.clips import Clip, load_clip
from edge_islr.core.skeleton import SHOULDERS
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import list_signers
from edge_islr.datasets.loader import Loader
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.utils.workers import Workers, count_cpu_cores
from edge_islr_train.evaluation.crossvalidation import train_fold_models
from edge_islr_train.starter_dataset import join_extractions
from edge_islr_train.training.protocols import Fold
from edge_islr_train.training.recipes import make_plan
from fold_scores import FALSE_WORD_HEADER, JobsOption, measure_false_words
from teaching_trials import read_recordings
from transforms import TRANSFORMS

NAMED, UNNAMED = "minds20-signers", "minds20-hands"
NEGATIVE_NAMES = ("dgs11", "include50")
EPOCH_COUNTS = {"both": 15, "hands": 30}  # Both recipes get about the same number of batches.
DEVELOPMENT_SIGNERS = {"s01", "s02"}
HELD_OUT_SIGNER = "s12"
OUTCOMES = ("top-1", "right words", "wrong words")


def move_shoulders(clip: Clip, scale: float = 1, offset: float = 0) -> Clip:
    """Return the clip with its shoulders `scale` times as wide, and `offset` shoulder widths lower."""
    shoulders = clip.xy[:, SHOULDERS]
    neck = shoulders.mean(1, keepdims=True)
    shoulder_width = np.ptp(shoulders[0, :, 0]) * clip.size[0] / clip.size[1]  # in image heights
    xy = clip.xy.copy()
    xy[:, SHOULDERS] = neck + (shoulders - neck) * scale + [0, offset * shoulder_width]
    return replace(clip, xy=xy)


CONDITIONS = {
    **{name: TRANSFORMS[name] for name in ("unchanged", "30 fps", "other hand")},
    **{f"shoulders × {scale}": partial(move_shoulders, scale=scale) for scale in (0.8, 1.25)},
    **{f"shoulders {offset:+}": partial(move_shoulders, offset=offset) for offset in (-0.25, 0.25)},
}


def count_outcomes(_: None, task: tuple[Path, Sequence[Sample]]) -> dict[str, Counter[str]]:
    """Return the counts of `clips` and of OUTCOMES for one model, by the name of the test."""
    model, samples = task
    classifier = load_classifier(model)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    named_tests = {f"{NAMED}, {name}": transform for name, transform in CONDITIONS.items()}
    for sample in samples:
        clip = sample.load_clip()
        tests = named_tests if NAMED in sample.path.parts else {UNNAMED: CONDITIONS["unchanged"]}
        for test, transform in tests.items():
            prediction = classifier.classify_clip(transform(clip))
            label = sample.label
            flags = prediction.best == label, prediction.label == label, prediction.label not in (label, None)
            counts[test].update(["clips", *compress(OUTCOMES, flags)])
    return counts


def format_outcomes(title: str, counts: Sequence[Counter[str]]) -> Row:
    total = sum(counts, Counter())
    return [title, total["clips"], *(f"{total[outcome] / total['clips']:.1%}" for outcome in OUTCOMES)]


def evaluate_recipe(data: Path, recipe: str, workers: Workers) -> None:
    samples = join_extractions(data / NAMED, data / UNNAMED)
    training_samples = [sample for sample in samples if recipe == "both" or UNNAMED in sample.path.parts]
    plan = make_plan(subset="hands", epochs=EPOCH_COUNTS[recipe])
    with TemporaryDirectory() as directory:
        loader = Loader(
            write_recordings(Path(directory) / "train.csv", training_samples), CPU_CONFIG, workers
        )
        examples = loader.load_examples(plan.features)
        plan = plan.with_negatives(loader, [data / name for name in NEGATIVE_NAMES])
    signers = list_signers(examples)
    models = train_fold_models(plan, examples, [Fold((signer,)) for signer in signers], workers)
    tasks = [
        (model, [sample for sample in samples if sample.signer == signer])
        for model, signer in zip(models, signers, strict=True)
    ]
    results = workers.map_unordered(count_outcomes, None, tasks, default_jobs=count_cpu_cores())
    counts = {signers[index]: result for index, result in sorted(results)}
    groups = {
        "development": counts.keys() & DEVELOPMENT_SIGNERS,
        "held out": counts.keys() - DEVELOPMENT_SIGNERS,
        **{signer: {signer} for signer in signers},
    }
    print_table(
        [NAMED, "clips", *OUTCOMES],
        (
            format_outcomes(name, [counts[signer][f"{NAMED}, unchanged"] for signer in group])
            for name, group in groups.items()
        ),
    )
    print_table(
        ["All signers", "clips", *OUTCOMES],
        (format_outcomes(test, [result[test] for result in counts.values()]) for test in counts[signers[0]]),
    )
    print_table(FALSE_WORD_HEADER, [measure_false_words(data, models, workers)])


def evaluate_shipped_model(data: Path, workers: Workers) -> None:
    samples = [s for s in join_extractions(data / NAMED, data / UNNAMED) if s.signer == HELD_OUT_SIGNER]
    counts = count_outcomes(None, (DEFAULT_MODEL_PATH, samples))
    print_table(
        [HELD_OUT_SIGNER, "clips", *OUTCOMES], (format_outcomes(test, [counts[test]]) for test in counts)
    )
    cells = measure_false_words(data, [DEFAULT_MODEL_PATH], workers)
    classifier = load_classifier(DEFAULT_MODEL_PATH)
    clips = (load_clip(recording.path) for recording in read_recordings(data / "kiosk7"))
    word_rate = np.mean([bool(detect_sign_events(classifier, clip)) for clip in clips])
    print_table([*FALSE_WORD_HEADER, "kiosk7"], [[*cells, f"{word_rate:.1%}"]])


def main(
    data: PathArgument,
    recipe: Annotated[Literal["both", "hands"] | None, typer.Option()] = None,
    jobs: JobsOption = None,
) -> None:
    if recipe:
        evaluate_recipe(data, recipe, Workers(jobs))
    else:
        evaluate_shipped_model(data, Workers(jobs))


if __name__ == "__main__":
    run_benchmark(main)
