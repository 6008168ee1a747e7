"""Evaluation of a data set as streams, through the daemon's spotter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from edge_islr.core.clips import load_clip
from edge_islr.core.config import Config
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.spotter import detect_signs
from edge_islr.utils.workers import Workers, count_cpu_cores
from edge_islr_train.evaluation.crossvalidation import train_fold_models
from edge_islr_train.evaluation.splicing import SignAnnotation, Stream, find_rest_time, splice_recordings
from edge_islr_train.evaluation.stream_scores import StreamResult, score_streams
from edge_islr_train.training.folds import build_folds, split_examples
from edge_islr_train.training.protocols import Fold, Protocol
from edge_islr_train.training.recipes import TrainingPlan

MAX_RECORDINGS_PER_STREAM = 200  # A stream must fit in memory.
MAX_RETRACTION_S = 1.0  # How long after an annotated sign's end the return to rest is searched for.


@dataclass(frozen=True)
class StreamOptions:
    config: Config
    rests: bool = True
    seed: int = 0
    context: Context = None


StreamRun = tuple[Path, list[Sample]]
"""A model, and the samples to test it on."""


def build_fold_runs(
    plan: TrainingPlan, examples: Sequence[Example], protocol: Protocol | Fold, workers: Workers
) -> list[StreamRun]:
    folds = build_folds(protocol, examples, plan)
    models = train_fold_models(plan, examples, folds, workers)
    return [
        (model, [e.sample for e in split_examples(examples, fold).test])
        for model, fold in zip(models, folds, strict=True)
    ]


def play_streams(
    options: StreamOptions, runs: Sequence[StreamRun], workers: Workers
) -> dict[str, list[StreamResult]]:
    """Play each run's samples to its model as streams, and return the results by signer."""
    tasks = [(model, group) for model, samples in runs for group in group_into_streams(samples, options.seed)]
    results = dict(
        tqdm(
            workers.map_unordered(_run_stream_task, options, tasks, default_jobs=count_cpu_cores()),
            "playing",
            len(tasks),
            unit="stream",
        )
    )
    results_by_signer: dict[str, list[StreamResult]] = {}
    for index, (_, group) in enumerate(tasks):
        results_by_signer.setdefault(group[0].signer, []).append(results[index])
    return results_by_signer


def summarize_streams(results_by_signer: dict[str, list[StreamResult]]) -> dict[str, Any]:
    return score_streams([stream for streams in results_by_signer.values() for stream in streams]) | {
        "signers": {signer: score_streams(streams) for signer, streams in results_by_signer.items()}
    }


def group_into_streams(samples: Sequence[Sample], seed: int) -> Iterator[list[Sample]]:
    """Group the samples into streams: the segments of one recording, or else one signer's isolated clips."""

    def get_stream_key(sample: Sample) -> tuple[str, str]:
        return sample.signer, str(sample.path) if _is_segment(sample) else ""

    for (_, recording), members in groupby(sorted(samples, key=get_stream_key), get_stream_key):
        group = list(members)
        if recording:
            yield group
        else:
            order = np.random.default_rng(seed).permutation(len(group))
            for start in range(0, len(group), MAX_RECORDINGS_PER_STREAM):
                yield [group[index] for index in order[start : start + MAX_RECORDINGS_PER_STREAM]]


def _is_segment(sample: Sample) -> bool:
    return sample.start is not None or sample.end is not None


_load_classifier = lru_cache(maxsize=1)(Classifier)


def _run_stream_task(options: StreamOptions, task: StreamRun) -> StreamResult:
    model, samples = task
    classifier = _load_classifier(options.config.model_copy(update={"model": model}))
    result = play_stream(classifier, options.config, make_stream(samples, options), options.context)
    # An event's query refers to the loaded network, which cannot be sent between processes.
    return replace(result, events=[replace(event, query=None) for event in result.events])


def make_stream(samples: Sequence[Sample], options: StreamOptions) -> Stream:
    if _is_segment(samples[0]):
        return _load_continuous_stream(samples)
    recordings = [(sample.label, load_clip(sample.path)) for sample in samples]
    return splice_recordings(recordings, np.random.default_rng(options.seed), rests=options.rests)


def play_stream(
    classifier: Classifier, config: Config, stream: Stream, context: Context = None
) -> StreamResult:
    expected_labels = set(classifier.labels) if context is None else context
    return StreamResult(
        signs=[sign for sign in stream.signs if sign.label in expected_labels],
        events=detect_signs(classifier, config, stream.clip, [context]),
        seconds=float(stream.clip.t[-1] - stream.clip.t[0]),
        outside_signs=[sign for sign in stream.signs if sign.label not in expected_labels],
    )


def _load_continuous_stream(samples: Sequence[Sample]) -> Stream:
    clip = load_clip(samples[0].path)
    spans = sorted((s.start or float(clip.t[0]), s.end or float(clip.t[-1]), s.label) for s in samples)
    next_starts = [start for start, _, _ in spans[1:]] + [np.inf]
    signs = [
        SignAnnotation(
            label,
            start,
            end,
            find_rest_time(clip.slice_time(start, min(end + MAX_RETRACTION_S, max(end, next_start)))),
        )
        for (start, end, label), next_start in zip(spans, next_starts, strict=True)
    ]
    return Stream(clip, signs)
