"""Words taught from the VLibras lexicon, and tested on recordings of people.

./dev bench lexicon DATA [PART...] [--development] [--manifest DIRECTORY]

The parts are live, top1, confirmed, idle and speed. --manifest names a directory with the whole lexicon's
manifest.json, for the search timing. Only every third word of libras-words was used for tuning.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from common import (
    CPU_CONFIG,
    DevelopmentOption,
    Experiment,
    NamesArgument,
    PathArgument,
    Row,
    load_cached_clip,
    load_classifier,
    load_examples,
    load_non_signing_clips,
    print_table,
    run_benchmark,
    run_command,
    to_recordings,
    write_recordings,
)
from edge_islr.core.config import Config
from edge_islr.datasets.loader import Loader
from edge_islr.lexicon.examples import load_lexicon_examples
from edge_islr.lexicon.store import Lexicon
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.exemplar_index import ExemplarIndex
from edge_islr.recognition.scorer import Query
from edge_islr.recognition.spotter import detect_signs
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.errors import BadInput
from edge_islr.utils.workers import Workers
from lexicon_files import serve_directory
from teaching_trials import Recording, group_by_label

WORDS = "libras-words"
SIGNER_DATASET_NAMES = ("kiosk7", "libras11", "minds20-signers")
LEMMAS = {"amo": "amar", "bom-bem": "bom"}  # These labels of libras11 are no dictionary words.
CONTEXT_SIZE = 5
CONTEXT_COUNT = 6  # For each clip, this many contexts have its word, and this many lack it.
VOCABULARY_SIZE = 20
DRAW_COUNT = 3  # of the vocabularies of VOCABULARY_SIZE
CONFIRMED_COUNT = 3
FOLD_COUNT = 2
UNTAUGHT_STRIDE = 3
LIVE_COLUMNS = ("Right", "Wrong", "Right or suggested", "Outside the context", "Not in the model")


@dataclass(frozen=True)
class LexiconExperiment(Experiment):
    @cache  # noqa: B019
    def open_lexicon(self) -> Lexicon:
        return Lexicon(str(self.data / "vlibras"))

    def find_gloss(self, label: str) -> str | None:
        try:
            return self.open_lexicon().manifest.resolve_word(LEMMAS.get(label, label))
        except BadInput:
            return None

    def list_test_sets(self) -> dict[str, list[Recording]]:
        """Return the recordings whose word names one entry."""
        words = to_recordings(load_examples(self.data / WORDS))
        test_sets = {WORDS: [r for index, r in enumerate(words) if (index % 3 == 0) == self.development]}
        if not self.development:
            test_sets |= {
                name: to_recordings(load_examples(self.data / name)) for name in SIGNER_DATASET_NAMES
            }
        return {name: [r for r in group if self.find_gloss(r.label)] for name, group in test_sets.items()}

    def teach_words(self, labels: Iterable[str], confirmed: Sequence[Recording] = ()) -> Classifier:
        """Teach the words, and then add the `confirmed` recordings as a second command would."""
        path = self.work_directory / "words.onnx"
        path.unlink(missing_ok=True)
        pairs = [(label, self.find_gloss(label)) for label in sorted(set(labels))]
        examples = load_lexicon_examples(self.open_lexicon(), pairs)
        teach_model(None, lambda: None, path, TeachOptions(only=True), lexicon_examples=examples)
        if confirmed:
            loader = Loader(write_recordings(path.with_suffix(".csv"), confirmed), Config(), Workers())
            teach_model(loader, lambda: path, path, TeachOptions())
        return load_classifier(path)


def select_first_recordings(recordings: Iterable[Recording], count: int) -> list[Recording]:
    """Return the first `count` recordings of each word by each signer."""
    counts: Counter[tuple[str, str]] = Counter()
    selected = []
    for recording in recordings:
        counts[recording.label, recording.signer] += 1
        if counts[recording.label, recording.signer] <= count:
            selected.append(recording)
    return selected


def select_live_recordings(name: str, recordings: Iterable[Recording]) -> list[Recording]:
    """The spotter is slow, so it gets 70 to 160 recordings of each data set."""
    return select_first_recordings(recordings, 2 if name == "libras11" else 1)


def score_live(classifier: Classifier, recordings: Iterable[Recording]) -> dict[str, list[bool]]:
    """Return the outcomes for each of LIVE_COLUMNS, one for each recording and context."""
    rng = np.random.default_rng(0)
    outcomes = defaultdict(list)
    for recording in recordings:
        label = recording.label
        is_taught = label in classifier.labels
        others = [other for other in classifier.labels if other != label]
        draws = [rng.permutation(others)[:CONTEXT_SIZE].tolist() for _ in range(CONTEXT_COUNT)]
        contexts = [*map(frozenset, draws), *(frozenset([label, *d[1:]]) for d in draws if is_taught)]
        events = detect_signs(classifier, CPU_CONFIG, load_cached_clip(recording.path), set(contexts))
        for context in contexts:
            guesses = [event.guess for event in events if event.context == context]
            words = [guess.label for guess in guesses if guess.label]
            if label not in context:
                outcomes["Outside the context" if is_taught else "Not in the model"].append(bool(words))
                continue
            suggested = [guess.suggestions[0] for guess in guesses if guess.suggestions]
            outcomes["Right"].append(set(words) == {label})
            outcomes["Wrong"].append(bool(set(words) - {label}))
            outcomes["Right or suggested"].append((words or suggested)[:1] == [label])
    return outcomes


def format_live_rows(outcomes: dict[str, dict[str, list[bool]]]) -> Iterator[Row]:
    """The last row is the mean of the data sets."""
    rates = {
        name: [np.mean(group[column] or np.nan) for column in LIVE_COLUMNS]
        for name, group in outcomes.items()
    }
    counts = {name: len(group["Right"]) // CONTEXT_COUNT for name, group in outcomes.items()}
    rates["mean"] = np.mean(list(rates.values()), axis=0)
    for name, values in rates.items():
        yield [name, counts.get(name, ""), *("" if np.isnan(rate) else f"{rate:.1%}" for rate in values)]


def measure_live(experiment: LexiconExperiment) -> Iterator[Row]:
    """Each data set's words are one model. The signs that it lacks come from another data set."""
    test_sets = experiment.list_test_sets()
    outcomes = {}
    for name, recordings in test_sets.items():
        classifier = experiment.teach_words(r.label for r in recordings)
        if name == WORDS:
            untaught = select_first_recordings(test_sets.get("minds20-signers", []), 1)
        else:
            untaught = test_sets[WORDS]
        untaught = [r for r in untaught if r.label not in classifier.labels][::UNTAUGHT_STRIDE]
        outcomes[name] = score_live(classifier, [*select_live_recordings(name, recordings), *untaught])
    return format_live_rows(outcomes)


def measure_top1(experiment: LexiconExperiment) -> Iterator[Row]:
    """Classify whole clips among VOCABULARY_SIZE words. Words of libras-words pad a smaller vocabulary."""
    test_sets = experiment.list_test_sets()
    rng = np.random.default_rng(0)
    accuracies = []
    for name, recordings in test_sets.items():
        by_label = group_by_label(recordings)
        classifier = experiment.teach_words([*by_label, *(r.label for r in test_sets[WORDS])])
        encoder = classifier.encoder
        windows = {
            example.sample.path: encoder.embed_window(example.motion)
            for example in load_examples(experiment.data / name)
        }
        hits = []
        for _ in range(DRAW_COUNT if len(by_label) != VOCABULARY_SIZE else 1):
            labels = rng.permutation(list(by_label)).tolist()
            for start in range(0, len(labels), VOCABULARY_SIZE):
                tested = labels[start : start + VOCABULARY_SIZE]
                padding = [
                    label for label in rng.permutation(classifier.labels).tolist() if label not in tested
                ]
                vocabulary = [*tested, *padding][:VOCABULARY_SIZE]
                index = ExemplarIndex(encoder, {label: classifier.info.taught[label] for label in vocabulary})
                hits += [
                    classifier.scorer.predict_label(Query(index.match_window(windows[r.path]))).best == label
                    for label in tested
                    for r in by_label[label]
                ]
        accuracies.append(np.mean(hits))
        yield [name, len(by_label), len(recordings), f"{accuracies[-1]:.1%}"]
    yield ["mean", "", "", f"{np.mean(accuracies):.1%}"]


def measure_confirmed(experiment: LexiconExperiment) -> Iterator[Row]:
    """Each word gains one recording from each of CONFIRMED_COUNT signers, and other signers are tested."""
    outcomes: dict[str, dict[str, list[bool]]] = {}
    for name, recordings in experiment.list_test_sets().items():
        if name == WORDS:  # It has one recording of each word.
            continue
        outcomes[name] = defaultdict(list)
        signers = sorted({r.signer for r in recordings})
        fold_count = max(FOLD_COUNT, -(-len(signers) // (len(signers) - CONFIRMED_COUNT)))
        for fold in range(fold_count):
            tested = signers[fold::fold_count]
            candidates = select_first_recordings((r for r in recordings if r.signer not in tested), 1)
            confirmed = [r for group in group_by_label(candidates).values() for r in group[:CONFIRMED_COUNT]]
            classifier = experiment.teach_words((r.label for r in recordings), confirmed)
            queries = select_live_recordings(name, (r for r in recordings if r.signer in tested))
            for column, values in score_live(classifier, queries).items():
                outcomes[name][column] += values
    return format_live_rows(outcomes)


def measure_idle(experiment: LexiconExperiment) -> Iterator[Row]:
    """Count the words that people who are not signing give, with the words of libras-words."""
    classifier = experiment.teach_words(r.label for r in experiment.list_test_sets()[WORDS])
    contexts = [
        frozenset(classifier.labels[start::CONTEXT_COUNT][:CONTEXT_SIZE]) for start in range(CONTEXT_COUNT)
    ]
    for kind, clips in load_non_signing_clips(experiment.data, development=experiment.development).items():
        minutes = sum(clip.t[-1] - clip.t[0] for clip in clips) / 60
        counts = Counter(
            event.context is None
            for clip in clips
            for event in detect_signs(classifier, CPU_CONFIG, clip, [None, *contexts])
            if event.topic == "sign"
        )
        yield [
            kind,
            f"{minutes:.1f}",
            f"{counts[False] / len(contexts) / minutes:.2f}",
            f"{counts[True] / minutes:.2f}",
        ]


def time_command(title: str, *arguments: object) -> Row:
    start_cpu_s = sum(os.times()[2:4])  # the children's user and system time
    start_s = time.perf_counter()
    run_command(*arguments)
    return [title, f"{sum(os.times()[2:4]) - start_cpu_s:.2f}", f"{time.perf_counter() - start_s:.2f}"]


def measure_speed(experiment: LexiconExperiment, manifest_directory: Path) -> Iterator[Row]:
    """Time whole commands. The lexicon is served from this process, and is cached before the timing."""
    labels = [example.label for example in load_examples(experiment.data / WORDS)]
    words = list(filter(experiment.find_gloss, labels))[:100]
    words_path = experiment.work_directory / "words.txt"
    words_path.write_text("\n".join(words), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch, serve_directory(experiment.data / "vlibras") as server:
        patch.setenv("XDG_CACHE_HOME", str(experiment.work_directory / "cache"))
        run_command("lexicon", "fetch", *words, "--lexicon", server.url)
        for index, options in enumerate([["--only"], []]):
            model = experiment.work_directory / f"speed-{index}.onnx"
            arguments = ["--words", words_path, "--lexicon", server.url, "--out", model, *options]
            yield time_command(" ".join(["teach, 100 words", *options]), "teach", *arguments)
    for text in ("banco", "obrigdo"):
        yield time_command(
            f"lexicon search {text}", "lexicon", "search", text, "--lexicon", manifest_directory
        )


def main(
    data: PathArgument,
    parts: NamesArgument = None,
    development: DevelopmentOption = False,
    manifest: Path | None = None,
) -> None:
    experiment = LexiconExperiment(data, development)
    reports = {
        "live": (["Nothing recorded", "Clips", *LIVE_COLUMNS], measure_live),
        "top1": (["Among 20 words", "Words", "Clips", "Top-1"], measure_top1),
        "confirmed": (["Three confirmed", "Clips", *LIVE_COLUMNS], measure_confirmed),
        "idle": (["Not signing", "Minutes", "Words a minute, context", "No context"], measure_idle),
        "speed": (["Command", "CPU, s", "Wall, s"], lambda e: measure_speed(e, manifest or data / "vlibras")),
    }
    for part in parts or reports:
        header, measure = reports[part]
        print_table(header, measure(experiment))


if __name__ == "__main__":
    run_benchmark(main)
