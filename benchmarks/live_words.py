"""The words that an app receives from the spotter, with and without a context, on unseen signers.

./dev bench live_words DATA [taught|trained|dictionary]... [--models DIRECTORY] [--development]

`taught` teaches all other signers' recordings. `trained` trains on them, or reads DIRECTORY/DATASET-*.onnx,
each beside a directory of the same stem with its test set's manifest. `dictionary` teaches one wlasl
recording of each of 100 and 1,000 words. Each recording is played once, in the default context, in a random
context of five labels that has its own, and in one that does not.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from common import (
    ARSL,
    CPU_CONFIG,
    DEVELOPMENT_SIGNERS,
    LIBRAS,
    SPLIT_NAMES,
    DevelopmentOption,
    Experiment,
    NamesArgument,
    PathArgument,
    Row,
    load_cached_clip,
    load_classifier,
    load_dictionary_clips,
    load_non_signing_clips,
    print_table,
    run_benchmark,
    to_recordings,
    train_signer_folds,
)
from edge_islr.core.clips import Clip
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.spotter import Event, detect_signs
from edge_islr_train.evaluation.stream_scores import compute_calibration_error
from teaching_trials import Recording, iter_dictionary_trials, read_recordings

MINDS = "minds20-signers"
CONTEXT_SIZE = 5
NEGATIVE_CONTEXT_COUNT = 4
MAX_DICTIONARY_CLIPS = 900
HEADER = [
    "Model",
    "Signers",
    "Context",
    "Clips",
    "Right",
    "Wrong",
    "Or suggested first",
    "Outside the context",
]
HEADER += ["wlasl", "libras-words", "Words a minute", "Suggestions a minute", "Calibration error"]

Fold = tuple[Classifier, Sequence[Recording]]


@dataclass
class Outcomes:
    """Counts for one kind of context. Each rate has a count and a total."""

    counts: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    predictions: list[tuple[float, bool]] = field(default_factory=list)

    def add_count(self, name: str, count: float, total: float = 1) -> None:
        self.counts[name] += count
        self.totals[name] += total

    def add_sign(self, label: str, events: Sequence[Event]) -> None:
        """A recording is right if its label is the only one given, and wrong if any other is."""
        words = {event.guess.label for event in events} - {None}
        is_suggested = not words and any(event.guess.suggestions[:1] == [label] for event in events)
        self.add_count("right", words == {label})
        self.add_count("wrong", bool(words - {label}))
        self.add_count("suggested", words == {label} or is_suggested)
        self.predictions += [(event.guess.confidence, event.guess.best == label) for event in events]

    def format_cells(self) -> list[str]:
        def format_rate(name: str, specifier: str) -> str:
            return format(self.counts[name] / self.totals[name], specifier) if self.totals[name] else ""

        return [
            str(self.totals["right"]),
            *(
                format_rate(name, ".1%")
                for name in ("right", "wrong", "suggested", "outside", "wlasl", "libras-words")
            ),
            *(format_rate(name, ".2f") for name in ("words", "suggestions")),
            f"{compute_calibration_error(*np.array(self.predictions).T):.3f}",
        ]


def play_clip(classifier: Classifier, clip: Clip, contexts: Sequence[Context]) -> list[list[Event]]:
    events = detect_signs(classifier, CPU_CONFIG, clip, contexts)
    return [[event for event in events if event.context == context] for context in contexts]


def sample_context(
    labels: Sequence[str], rng: np.random.Generator, size: int = CONTEXT_SIZE
) -> frozenset[str]:
    return frozenset(labels[index] for index in rng.choice(len(labels), size, replace=False))


def count_words(events: Sequence[Event]) -> int:
    return sum(event.topic == "sign" for event in events)


def score_folds(data: Path, folds: Sequence[Fold], development: bool) -> tuple[Outcomes, Outcomes]:
    """Return the outcomes without a context and with one. The folds' models take turns on the negatives."""
    rng = np.random.default_rng(0)
    plain, expecting = Outcomes(), Outcomes()
    for classifier, recordings in folds:
        for recording in recordings:
            others = [label for label in classifier.labels if label != recording.label]
            contexts = [
                None,
                sample_context(others, rng, CONTEXT_SIZE - 1) | {recording.label},
                sample_context(others, rng),
            ]
            default, inside, outside = play_clip(classifier, load_cached_clip(recording.path), contexts)
            plain.add_sign(recording.label, default)
            expecting.add_sign(recording.label, inside)
            expecting.add_count("outside", count_words(outside) > 0)
    negatives = [
        (name, *pair)
        for name, pairs in load_dictionary_clips(data, development=development).items()
        for pair in pairs
    ]
    negatives += [
        ("", "", clip)
        for clips in load_non_signing_clips(data, development=development).values()
        for clip in clips
    ]
    for index, (name, label, clip) in enumerate(negatives):
        classifier = folds[index % len(folds)][0]
        if label in classifier.labels:
            continue
        contexts = [
            None,
            *dict.fromkeys(sample_context(classifier.labels, rng) for _ in range(NEGATIVE_CONTEXT_COUNT)),
        ]
        for context, events in zip(contexts, play_clip(classifier, clip, contexts), strict=True):
            outcomes = expecting if context else plain
            if name:
                outcomes.add_count(name, count_words(events) > 0)
            else:
                minutes = np.ptp(clip.t) / 60
                outcomes.add_count("words", count_words(events), minutes)
                outcomes.add_count(
                    "suggestions", sum(bool(event.guess.suggestions) for event in events), minutes
                )
    return plain, expecting


def iter_taught_folds(experiment: Experiment, development: bool) -> Iterator[tuple[str, list[Fold]]]:
    for name in (ARSL, LIBRAS, MINDS):
        recordings = read_recordings(experiment.data / name)
        signers = sorted({r.signer for r in recordings if (r.signer in DEVELOPMENT_SIGNERS) == development})
        folds = [
            (
                experiment.teach_classifier(None, [r for r in recordings if r.signer != signer]),
                [r for r in recordings if r.signer == signer],
            )
            for signer in signers
        ]
        yield f"{name}, taught", folds


def iter_trained_folds(experiment: Experiment, development: bool) -> Iterator[tuple[str, list[Fold]]]:
    for name in (ARSL, LIBRAS):
        if experiment.model_directory:
            paths = sorted(experiment.model_directory.glob(f"{name}-*.onnx"))
            tests = [(path, read_recordings(path.with_suffix(""))) for path in paths]
        else:
            tests = [(path, to_recordings(test)) for path, test in train_signer_folds(experiment.data / name)]
        folds = [
            (load_classifier(p), test)
            for p, test in tests
            if (test[0].signer in DEVELOPMENT_SIGNERS) == development
        ]
        yield f"{name}, trained", folds


def iter_dictionary_folds(experiment: Experiment, development: bool) -> Iterator[tuple[str, list[Fold]]]:
    for size, trial_count in ((100, 3), (1000, 1)):
        trials = islice(
            iter_dictionary_trials(experiment.data / "wlasl", size, development=development), trial_count
        )
        folds = [
            (
                experiment.teach_classifier(None, trial.exemplars),
                trial.queries[:: len(trial.queries) * trial_count // MAX_DICTIONARY_CLIPS + 1],
            )
            for trial in trials
        ]
        # `teach` leaves out a recording that shows no sign, and no context can name a word that it lacks.
        yield f"{size} wlasl words", [(c, [r for r in tested if r.label in c.labels]) for c, tested in folds]


PARTS = {"taught": iter_taught_folds, "trained": iter_trained_folds, "dictionary": iter_dictionary_folds}


def iter_rows(experiment: Experiment, part: str, development: bool) -> Iterator[Row]:
    for title, folds in PARTS[part](experiment, development):
        if folds:
            for context, outcomes in zip(
                ("none", "five"), score_folds(experiment.data, folds, development), strict=True
            ):
                yield [title, SPLIT_NAMES[development], context, *outcomes.format_cells()]


def main(
    data: PathArgument,
    parts: NamesArgument = None,
    models: Annotated[
        Path | None, Option(help="Trained models, each with a manifest of its test set.")
    ] = None,
    development: DevelopmentOption = False,
) -> None:
    for part in parts or PARTS:
        print_table(HEADER, iter_rows(Experiment(data, development, models), part, development))


if __name__ == "__main__":
    run_benchmark(main)
