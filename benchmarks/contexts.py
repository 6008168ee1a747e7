"""The spotter's CPU time with one context and with four, beside the default that the daemon always runs.

./dev bench contexts DATA
"""

import time
from collections.abc import Iterator

import numpy as np

from common import (
    ARSL,
    CPU_CONFIG,
    Experiment,
    PathArgument,
    Row,
    load_cached_clip,
    load_classifier,
    print_table,
    run_benchmark,
)
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.recognition.spotter import detect_signs
from live_words import sample_context
from teaching_trials import iter_dictionary_trials, read_recordings

CONTEXT_COUNTS = (0, 1, 4)
CLIP_STRIDE = 15


def iter_rows(experiment: Experiment) -> Iterator[Row]:
    """The counts take turns on each clip, so that a change in the machine's load affects them alike."""
    clips = [load_cached_clip(r.path) for r in read_recordings(experiment.data / ARSL)[::CLIP_STRIDE]]
    exemplars = next(iter_dictionary_trials(experiment.data / "wlasl", 100, development=False)).exemplars
    models = {
        "starter": load_classifier(DEFAULT_MODEL_PATH),
        "100 words": experiment.teach_classifier(None, exemplars),
    }
    rng = np.random.default_rng(0)
    for name, classifier in models.items():
        contexts = [None, *(sample_context(classifier.labels, rng) for _ in range(max(CONTEXT_COUNTS)))]
        cpu_s = np.zeros(len(CONTEXT_COUNTS))
        for clip in clips:
            for column, count in enumerate(CONTEXT_COUNTS):
                start = time.process_time()
                detect_signs(classifier, CPU_CONFIG, clip, contexts[: count + 1])
                cpu_s[column] += time.process_time() - start
        core_fractions = cpu_s / sum(np.ptp(clip.t) for clip in clips)
        yield [name, *(f"{fraction:.1%}" for fraction in core_fractions), f"{cpu_s[-1] / cpu_s[-2] - 1:+.0%}"]


def main(data: PathArgument) -> None:
    print_table(
        ["Model", "No context", "One", "Four", "Four against one"], iter_rows(Experiment(data, False))
    )


if __name__ == "__main__":
    run_benchmark(main)
