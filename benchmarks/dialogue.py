"""Simulated visitors at the example reception kiosk.

./dev bench dialogue DATA [arsl10-holistic|libras11]... [--visitors N] [--development]

A visitor is a signer who taught nothing to the model. Each of three screens expects five random labels, and
the visitor signs one of them. Their recordings go through the spotter, and its events through the kiosk's own
state machine, which sets the context. They answer a suggestion truly, and repeat a missed sign once, with
another recording. A wrong word or a second miss fails the visit: they use neither Undo nor touch input.
"""

import runpy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import typer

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
    load_cached_clip,
    print_table,
    run_benchmark,
)
from edge_islr.api import Status, SubscriberEvent
from edge_islr.api.messages import parse_event
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.spotter import Event, Spotter
from helpers import EXAMPLES
from teaching_trials import Recording, group_by_label, read_recordings

SCREEN_COUNT = 3
CONTEXT_SIZE = 5
ATTEMPT_COUNT = 2
TEACHER_COUNT = 5
PAUSE_S = 1.0  # between two recordings
MESSAGE_FIELDS = {"run": "", "seq": 0, "time": 0, "visit": 1}
OUTCOMES = ("finished", "wrong word", "two misses")

Reception = runpy.run_path(str(EXAMPLES / "reception/reception.py"))["Reception"]


class SpotterClient:
    """Replaces the kiosk's `Subscriber` with a spotter in this process."""

    def __init__(self, classifier: Classifier) -> None:
        self._spotter = Spotter(classifier, CPU_CONFIG)
        self._end_s = 0.0

    def _set_context(self, labels: Collection[str]) -> None:
        self._spotter.set_contexts([frozenset(labels)])

    expect = property(fset=_set_context)

    def play_recording(self, recording: Recording) -> Iterator[SubscriberEvent]:
        """Frames are pushed lazily, so a change of context holds for the rest of the recording."""
        clip = load_cached_clip(recording.path)
        timestamps = (clip.t - clip.t[0] + self._end_s + PAUSE_S).tolist()
        self._end_s = timestamps[-1]
        for t, xy in zip(timestamps, clip.xy, strict=True):
            yield from map(_to_message, self._spotter.push(t, xy, clip.size))
        yield from map(_to_message, self._spotter.finish_stream())


def _to_message(event: Event) -> SubscriberEvent:
    return parse_event(event.topic, MESSAGE_FIELDS | {"latency_ms": 0} | event.to_fields())


def simulate_visit(
    classifier: Classifier, recordings: dict[str, list[Recording]], rng: np.random.Generator
) -> Counter[str]:
    """Return the count of the visit's outcome, and of its repetitions and questions."""
    contexts = [rng.choice(list(recordings), CONTEXT_SIZE, False).tolist() for _ in range(SCREEN_COUNT)]
    intended = [context[0] for context in contexts]
    attempts = [rng.permutation(len(recordings[label]))[:ATTEMPT_COUNT] for label in intended]
    script = {"screens": [{"question": "?", "expect": sorted(context)} for context in contexts]}
    client = SpotterClient(classifier)
    submitted: list[list[str]] = []
    kiosk = Reception(client, script, "en", lambda _, answers: submitted.append(answers))
    model: Any = {"sha256": "", "labels": classifier.labels}
    kiosk.handle_status(Status(**MESSAGE_FIELDS, state="resting", in_visit=True, model=model))
    kiosk.handle_visit_started(1)
    counts: Counter[str] = Counter()
    for screen_index, label in enumerate(intended):
        for attempt_index, recording_index in enumerate(attempts[screen_index]):
            counts["repetitions"] += attempt_index > 0
            for event in client.play_recording(recordings[label][recording_index]):
                kiosk.handle_event(event)
            counts["questions"] += _answer_suggestions(kiosk.build_view(), label, screen_index)
            if len(kiosk.build_view().answers) > screen_index:
                break
        else:
            return counts + Counter(["two misses"])
        if kiosk.build_view().answers != intended[: screen_index + 1]:
            return counts + Counter(["wrong word"])
    kiosk.build_view().buttons[0].on_press()
    assert submitted == [intended]
    return counts + Counter(["finished"])


def _answer_suggestions(view: Any, label: str, screen_index: int) -> bool:
    """Press the suggestion of `label`, or else No. Returns whether the kiosk asked."""
    no_button = next((button for button in view.buttons if button.text == "✗ No"), None)
    if no_button:
        choices = view.choices if len(view.answers) == screen_index else []
        next((choice for choice in choices if choice.label == label), no_button).on_press()
    return no_button is not None


def iter_folds(signers: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield (visitors, teachers). The teachers are up to five of the other signers, in rotation."""
    group_size = min(3, max(1, len(signers) - TEACHER_COUNT))
    ordered = sorted(signers, key=lambda signer: signer not in DEVELOPMENT_SIGNERS)
    for start in range(0, len(ordered), group_size):
        end = start + group_size
        yield ordered[start:end], (ordered[end:] + ordered[:start])[:TEACHER_COUNT]


def measure_dataset(experiment: Experiment, name: str, visit_count: int) -> dict[tuple, Counter[str]]:
    recordings = read_recordings(experiment.data / name)
    totals: dict[tuple, Counter[str]] = defaultdict(Counter)
    for visitors, teachers in iter_folds(sorted({recording.signer for recording in recordings})):
        if experiment.development and not DEVELOPMENT_SIGNERS.issuperset(visitors):
            continue
        first_teacher = group_by_label([r for r in recordings if r.signer == teachers[0]])
        exemplar_sets = {
            f"{len(teachers)} people": [r for r in recordings if r.signer in teachers],
            "one recording a word": [group[0] for group in first_teacher.values()],
        }
        for condition, exemplars in exemplar_sets.items():
            classifier = experiment.teach_classifier(None, exemplars)
            for signer in visitors:
                own = group_by_label([r for r in recordings if r.signer == signer])
                key = (name, condition, SPLIT_NAMES[signer in DEVELOPMENT_SIGNERS])
                for seed in range(visit_count):
                    rng = np.random.default_rng([seed, *signer.encode()])
                    totals[key] += simulate_visit(classifier, own, rng)
    return totals


def main(
    data: PathArgument,
    names: NamesArgument = None,
    visitors: Annotated[int, typer.Option(min=1, help="The number of visits by each signer.")] = 20,
    development: DevelopmentOption = False,
) -> None:
    experiment = Experiment(data, development)
    for name in names or (ARSL, LIBRAS):
        rows = []
        for key, counts in sorted(measure_dataset(experiment, name, visitors).items()):
            visit_count = sum(counts[outcome] for outcome in OUTCOMES)
            fractions = [f"{counts[outcome] / visit_count:.1%}" for outcome in OUTCOMES]
            rates = [f"{counts[kind] / visit_count:.2f}" for kind in ("questions", "repetitions")]
            rows.append([*key, visit_count, *fractions, *rates])
        header = ["Data set", "Taught by", "Signers", "Visits", *map(str.capitalize, OUTCOMES)]
        print_table([*header, "Questions a visit", "Repetitions a visit"], rows)


if __name__ == "__main__":
    run_benchmark(main)
