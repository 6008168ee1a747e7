"""Stream recognition on held-out signers.

./dev bench streams DATA [events|rates|silence|rejection|precision|verdicts]...

Each signer is played to a model that was trained on the others. The models are cached.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import onnx

from common import (
    ARSL,
    CPU_CONFIG,
    DATASET_NAMES,
    DEVELOPMENT_SIGNERS,
    DGS,
    LIBRAS,
    NamesArgument,
    PathArgument,
    Row,
    detect_sign_events,
    load_classifier,
    load_examples,
    print_table,
    run_benchmark,
    split_signers,
    train_open_set_folds,
    train_signer_folds,
)
from edge_islr.core.clips import Clip, load_clip
from edge_islr.datasets.examples import Example, list_signers
from edge_islr.inference.precision import convert_precision
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.recognition.verification import Verdict, verify_label
from edge_islr.utils.workers import Workers
from edge_islr_calibrate.quantization import quantize_model
from edge_islr_train.evaluation.stream_evaluation import (
    StreamOptions,
    build_fold_runs,
    group_into_streams,
    make_stream,
    play_stream,
    play_streams,
)
from edge_islr_train.evaluation.stream_scores import StreamResult, score_streams
from edge_islr_train.training.recipes import make_plan
from fidgeting import FIDGETS, generate_fidgeting
from transforms import drop_random_frames, resample_to_fps

OUT_OF_VOCABULARY_COUNT = 200  # Each model is tested on this many clips of other data sets' signs.
STREAM_HEADER = [
    "Streams",
    "F1",
    "Development",
    "Held out",
    "Precision",
    "Recall",
    "WER",
    "ECE",
    "Hours",
    "False",
    "Delay",
]


def format_stream_row(title: str, results_by_signer: dict[str, list[StreamResult]]) -> Row:
    total, *splits = (
        score_streams([result for signer in sorted(group) for result in results_by_signer[signer]])
        for group in split_signers(results_by_signer)
    )
    return [
        title,
        *(f"{scores['f1']:.3f}" for scores in (total, *splits)),
        *(
            f"{total[key]:.3f}"
            for key in ("precision", "recall", "word_error_rate", "calibration_error", "hours")
        ),
        total["false_events"],
        "{median}/{p95} ({signs})".format(**total["delay_ms"]),
    ]


def measure_events(data: Path) -> Iterator[Row]:
    yield STREAM_HEADER
    for name, rests in [*((name, True) for name in DATASET_NAMES), (ARSL, False), (DGS, False)]:
        runs = build_fold_runs(make_plan(), load_examples(data / name), "lopo", Workers())
        results = play_streams(StreamOptions(CPU_CONFIG, rests), runs, Workers())
        yield format_stream_row(name if rests else f"{name}, no rests", results)


def play_transformed_streams(
    directory: Path, transform: Callable[[Clip], Clip]
) -> dict[str, list[StreamResult]]:
    results = defaultdict(list)
    for model, samples in build_fold_runs(make_plan(), load_examples(directory), "lopo", Workers()):
        for group in group_into_streams(samples, seed=0):
            stream = make_stream(group, StreamOptions(CPU_CONFIG))
            transformed = replace(stream, clip=transform(stream.clip))
            results[group[0].signer].append(play_stream(load_classifier(model), CPU_CONFIG, transformed))
    return results


def measure_frame_rates(data: Path) -> Iterator[Row]:
    yield STREAM_HEADER
    transforms = {f"{fps} fps": partial(resample_to_fps, fps=fps) for fps in (10, 15, 30, 60)}
    for name, transform in {**transforms, "a fifth dropped": drop_random_frames}.items():
        yield format_stream_row(name, play_transformed_streams(data / ARSL, transform))


def measure_non_signing(data: Path) -> Iterator[Row]:
    """Count false signs on videos without signing, and on an hour of fidgeting made from arsl10's rests.

    Each arsl10 model gets its own test signer, and the other sets' models are assigned round-robin.
    """
    videos = list(map(ClipReader(CPU_CONFIG, face=False).read_clip, sorted((data / "no-signs").iterdir())))
    rng = np.random.default_rng(100)
    folds = train_signer_folds(data / ARSL)
    streams = [
        generate_fidgeting([load_clip(example.sample.path) for example in test_set], 3600 / len(folds), rng)
        for _, test_set in folds
    ]
    fidget_counts = Counter(name for _, fidgets in streams for _, name in fidgets)
    yield ["Signs from the models of", "no-signs", *FIDGETS]
    yield ["(fidget count)", "", *(fidget_counts[name] for name in FIDGETS)]
    for name in DATASET_NAMES:
        classifiers = [load_classifier(model) for model, _ in train_signer_folds(data / name)]
        false_counts = Counter(
            max((fidget for fidget in fidgets if fidget[0] < event.end), default=fidgets[0])[1]
            for index, (clip, fidgets) in enumerate(streams)
            for event in detect_sign_events(classifiers[index % len(classifiers)], clip)
        )
        video_counts = (
            sum(len(detect_sign_events(classifier, video)) for video in videos) for classifier in classifiers
        )
        yield [name, " ".join(map(str, video_counts)), *(false_counts[fidget] for fidget in FIDGETS)]


def measure_rejection(data: Path) -> Iterator[Row]:
    yield [
        "Models and out-of-vocabulary signs",
        "Rejected at 95%",
        "Development",
        "Held out",
        "Default: accepted",
        "rejected",
    ]
    for name in DATASET_NAMES:
        others = [
            example for other in DATASET_NAMES if other != name for example in load_examples(data / other)
        ]
        indices = np.random.default_rng(0).permutation(len(others))[:OUT_OF_VOCABULARY_COUNT]
        runs = ((*fold, [others[index] for index in indices]) for fold in train_signer_folds(data / name))
        yield format_rejection_row(f"{name}, other sets", runs)
    for name in (ARSL, LIBRAS):
        yield format_rejection_row(f"{name}, held-out signs", train_open_set_folds(data / name))


def format_rejection_row(title: str, runs: Iterable[tuple[Path, list[Example], list[Example]]]) -> Row:
    outcomes = []
    for model, in_vocabulary, out_of_vocabulary in runs:
        classifier = load_classifier(model)
        for index, example in enumerate([*in_vocabulary, *out_of_vocabulary]):
            prediction = classifier.classify_clip(example.load_clip())
            signer = (
                example.signer if example.signer in list_signers(in_vocabulary) else in_vocabulary[0].signer
            )
            outcomes.append(
                (
                    prediction.confidence,
                    bool(prediction.label),
                    index < len(in_vocabulary),
                    signer in DEVELOPMENT_SIGNERS,
                )
            )
    confidence, accepted, known, development = map(np.array, zip(*outcomes, strict=True))
    rejected_at_95 = [
        np.mean(confidence[group & ~known] < np.quantile(confidence[group & known], 0.05))
        for group in (np.ones_like(known), development, ~development)
    ]
    return [
        title,
        *(f"{rate:.1%}" for rate in (*rejected_at_95, accepted[known].mean(), 1 - accepted[~known].mean())),
    ]


def measure_precisions(data: Path) -> Iterator[Row]:
    """Compare accuracy in each precision on ONNX Runtime, which keeps a graph's own precision.

    INT8 is calibrated on the training signers, with no limit on its loss of accuracy.
    """
    yield ["Accuracy", "FP32", "FP16", "INT8", "INT8 on the default CPU runtime"]
    for name in (ARSL, LIBRAS):
        examples = load_examples(data / name)
        correct_counts = np.zeros(4)
        for model, test_set in train_signer_folds(data / name):
            with tempfile.TemporaryDirectory() as directory:
                fp16, int8 = (Path(directory, f"{precision}.onnx") for precision in ("fp16", "int8"))
                onnx.save(convert_precision(onnx.load(model), "fp16"), fp16)
                training_set = [example for example in examples if example.signer != test_set[0].signer]
                int8.write_bytes(quantize_model(load_classifier(model), training_set, 100)[0])
                classifiers = [
                    *(load_classifier(path, "onnxruntime") for path in (model, fp16, int8)),
                    load_classifier(int8),
                ]
                correct_counts += [
                    sum(classifier.classify_clip(e.load_clip()).best == e.label for e in test_set)
                    for classifier in classifiers
                ]
        yield [name, *(f"{count / len(examples):.1%}" for count in correct_counts)]


def measure_verdicts(data: Path) -> Iterator[Row]:
    """Count the verdicts of `recognize --expect` on the expected sign, other known signs and unknown ones."""
    verdicts = get_args(Verdict)
    yield ["The clip shows", "Checks", *verdicts]
    for name, other in ((ARSL, LIBRAS), (LIBRAS, ARSL)):
        counts = {kind: Counter() for kind in ("that sign", "another sign", "an unknown sign")}
        for model, test_set in train_signer_folds(data / name):
            classifier = load_classifier(model)
            for index, example in enumerate([*test_set, *load_examples(data / other)[::10]]):
                clip = example.load_clip()
                prediction = classifier.classify_clip(clip)
                for label in classifier.labels:
                    known_kind = "that sign" if label == example.label else "another sign"
                    kind = known_kind if index < len(test_set) else "an unknown sign"
                    counts[kind][verify_label(classifier, clip, prediction, label)] += 1
        for kind, count in counts.items():
            yield [f"{name}: {kind}", count.total(), *(f"{count[v] / count.total():.2%}" for v in verdicts)]


PARTS = {
    "events": measure_events,
    "rates": measure_frame_rates,
    "silence": measure_non_signing,
    "rejection": measure_rejection,
    "precision": measure_precisions,
    "verdicts": measure_verdicts,
}


def main(data: PathArgument, parts: NamesArgument = None) -> None:
    for part in parts or PARTS:
        header, *rows = PARTS[part](data)
        print_table(header, rows)


if __name__ == "__main__":
    run_benchmark(main)
