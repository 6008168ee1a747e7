"""Scores that the benchmarks of cross-validated models share."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from common import detect_sign_events, load_classifier, load_dictionary_clips, load_non_signing_clips
from edge_islr.utils.workers import Workers, count_cpu_cores

JobsOption = Annotated[int | None, typer.Option("--jobs", help="Local processes.")]
FALSE_WORD_HEADER = ["not-signing, words a minute", "libras-words", "wlasl"]
DICTIONARY_NAMES = FALSE_WORD_HEADER[1:]


def measure_false_words(data: Path, models: Sequence[Path], workers: Workers) -> list[str]:
    """Return the cells of FALSE_WORD_HEADER, live. The `models` divide the clips between them."""
    tasks = list(enumerate(models))
    results = workers.map_unordered(
        _count_false_words, (data, len(models)), tasks, default_jobs=count_cpu_cores()
    )
    totals: Counter[str] = Counter()
    for _, counts in results:
        totals.update(counts)
    return [
        f"{60 * totals['words'] / totals['seconds']:.2f} ({totals['words']})",
        *(f"{totals[name] / totals[f'{name} clips']:.1%}" for name in DICTIONARY_NAMES),
    ]


def _count_false_words(shared: tuple[Path, int], task: tuple[int, Path]) -> Counter[str]:
    data, task_count = shared
    task_index, model = task
    classifier = load_classifier(model)
    selection = slice(task_index, None, task_count)
    counts: Counter[str] = Counter()
    for development in (True, False):
        for clips in load_non_signing_clips(data, development=development).values():
            for clip in clips[selection]:
                counts.update(words=len(detect_sign_events(classifier, clip)), seconds=np.ptp(clip.t))
        for name, signs in load_dictionary_clips(data, development=development).items():
            for label, clip in signs[selection]:
                if label not in classifier.labels:
                    counts.update({name: int(bool(detect_sign_events(classifier, clip))), f"{name} clips": 1})
    return counts
