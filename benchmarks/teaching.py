"""Signs taught from one recording or five, and tested on other signers.

./dev bench teaching DATA [PART...] [--encoder FILE] [--models DIRECTORY] [--development]

The parts are dictionary, signers, bases, live, speed and thirds. --models keeps the base models between runs.
"""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from common import (
    ARSL,
    DEVELOPMENT_SIGNERS,
    DGS,
    LIBRAS,
    SPLIT_NAMES,
    DevelopmentOption,
    Experiment,
    NamesArgument,
    PathArgument,
    Row,
    detect_sign_events,
    load_cached_clip,
    load_classifier,
    print_table,
    read_starter_test_set,
    run_benchmark,
    run_command,
    to_recordings,
    train_open_set_folds,
    write_recordings,
)
from edge_islr.core.clips import Clip, load_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr.features.settings import LandmarkSequence
from edge_islr.model.encoder import DEFAULT_ENCODER_PATH, Encoder, read_encoder_bytes
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.exemplar_index import ExemplarIndex
from edge_islr.recognition.scorer import Query
from teaching_trials import Recording, Trial, group_by_label, iter_dictionary_trials, read_recordings

LIVE_STRIDE = 7  # The spotter is slow, so it gets every seventh clip.

Outcome = tuple[bool, bool, bool]
"""Whether the top-1 label is correct, the correct label is accepted, and an incorrect label is accepted."""
Result = tuple[str, str, Outcome]
"""A description of the model, a description of the test set, and one recording's outcome."""


@cache
def load_sequence(path: Path) -> LandmarkSequence:
    return prepare_sequence(load_clip(path), ENCODER_FEATURE_SETTINGS)


def score_as_clip(classifier: Classifier, recording: Recording) -> Outcome:
    prediction = classifier.classify_clip(load_cached_clip(recording.path))
    expected = recording.label
    return prediction.best == expected, prediction.label == expected, prediction.label not in (None, expected)


def score_as_stream(classifier: Classifier, recording: Recording) -> Outcome:
    """Any published label counts as the top-1 label."""
    labels = [event.guess.label for event in detect_sign_events(classifier, load_cached_clip(recording.path))]
    return recording.label in labels, labels == [recording.label], labels not in ([], [recording.label])


def score_recordings(
    title: str, test_name: str, classifier: Classifier, recordings: Iterable[Recording]
) -> list[Result]:
    return [(title, test_name, score_as_clip(classifier, recording)) for recording in recordings]


def score_trial(
    title: str, classifier: Classifier, trial: Trial, score: Callable[..., Outcome] = score_as_clip
) -> Iterator[Result]:
    for query in trial.queries:
        split = SPLIT_NAMES[{trial.exemplars[0].signer, query.signer} <= DEVELOPMENT_SIGNERS]
        outcome = score(classifier, query)
        yield title, "other signers", outcome
        yield title, f"other signers, {split}", outcome


def score_base_model(
    title: str,
    experiment: Experiment,
    base: Path,
    trials: Iterable[Trial],
    base_test_set: Sequence[Recording],
) -> Iterator[Result]:
    yield from score_recordings(title, "base signs, before", load_classifier(base), base_test_set)
    for trial in trials:
        classifier = experiment.teach_classifier(base, trial.exemplars)
        yield from score_trial(title, classifier, trial)
        yield from score_recordings(title, "base signs, after", classifier, base_test_set)


def print_results(results: Iterable[Result]) -> None:
    groups = defaultdict(list)
    for title, test_name, outcome in results:
        groups[title, test_name].append(outcome)
    rows = (
        [*names, len(outcomes), *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))]
        for names, outcomes in sorted(groups.items())
    )
    print_table(["Taught", "Tested on", "Clips", "Top-1", "Right word", "Wrong word"], rows)


def measure_dictionary(experiment: Experiment) -> Iterator[Row]:
    """A label that is not on the matcher's shortlist has a reciprocal rank of 0."""
    encoder = Encoder(experiment.encoder or DEFAULT_ENCODER_PATH, read_encoder_bytes(experiment.encoder))
    load_exemplars = cache(lambda path: ExemplarSet(takes=(Exemplar.from_sequence(load_sequence(path)),)))
    embed_query = cache(lambda path: encoder.embed_window(load_sequence(path)))
    for development, size in itertools.product(experiment.splits, (20, 100, 1000)):
        ranks = []
        for trial in iter_dictionary_trials(experiment.data / "wlasl", size, development=development):
            index = ExemplarIndex(encoder, {r.label: load_exemplars(r.path) for r in trial.exemplars})
            for query in trial.queries:
                evidence = index.match_window(embed_query(query.path))
                log_odds = evidence.features @ encoder.info.calibration.to_vector()
                ranking = [evidence.labels[row] for row in np.argsort(-log_odds)]
                ranks.append(ranking.index(query.label) + 1 if query.label in ranking else np.inf)
        top_k = [f"{np.mean(np.array(ranks) <= k):.1%}" for k in (1, 5)]
        yield [SPLIT_NAMES[development], size, len(ranks), *top_k, f"{np.mean(1 / np.array(ranks)):.3f}"]


def measure_signers(experiment: Experiment) -> Iterator[Result]:
    out_of_vocabulary = read_recordings(experiment.data / DGS)[::8]
    for name, exemplar_count in itertools.product((ARSL, LIBRAS), (1, 5)):
        recordings = read_recordings(experiment.data / name)
        title = f"{name}, {exemplar_count} per sign, --only"
        for trial in experiment.iter_trials(recordings, exemplar_count):
            classifier = experiment.teach_classifier(None, trial.exemplars)
            same_signer = [
                r for r in recordings if r.signer == trial.exemplars[0].signer and r not in trial.exemplars
            ]
            yield from score_trial(title, classifier, trial)
            yield from score_recordings(title, "the same signer", classifier, same_signer)
            yield from score_recordings(title, "dgs11's signs", classifier, out_of_vocabulary)


def measure_bases(experiment: Experiment) -> Iterator[Result]:
    """The starter model's signs are tested on its held-out group, and a trained model's on training clips."""
    data = experiment.data
    for (name, other), exemplar_count in itertools.product(((ARSL, LIBRAS), (LIBRAS, ARSL)), (1, 5)):
        for base, base_name, base_test_set in (
            (DEFAULT_MODEL_PATH, "the starter model", read_starter_test_set(data)),
            (experiment.train_model(other), f"a model of {other}", read_recordings(data / other)[::5]),
        ):
            title = f"{name}, {exemplar_count} per sign, into {base_name}"
            trials = experiment.iter_trials(read_recordings(data / name), exemplar_count)
            yield from score_base_model(title, experiment, base, trials, base_test_set)


def measure_thirds(experiment: Experiment) -> Iterator[Result]:
    """Teach signs into a model of the same data set's other signs. This part trains six models."""
    for name in (ARSL, LIBRAS):
        title = f"a third of {name}, 5 per sign"
        for base, in_vocabulary, out_of_vocabulary in train_open_set_folds(experiment.data / name):
            trials = experiment.iter_trials(to_recordings(out_of_vocabulary), 5)
            yield from score_base_model(title, experiment, base, trials, to_recordings(in_vocabulary))


def measure_live(experiment: Experiment) -> Iterator[Result]:
    """Score the same recordings as clips and through the spotter."""
    bases = {"--only": None, "into the starter model": DEFAULT_MODEL_PATH}
    for name, (base_name, base) in itertools.product((ARSL, LIBRAS), bases.items()):
        recordings = read_recordings(experiment.data / name)
        for trial in experiment.iter_trials(recordings, 1):
            classifier = experiment.teach_classifier(base, trial.exemplars)
            subset = Trial(trial.exemplars, [r for r in recordings[::LIVE_STRIDE] if r in trial.queries])
            for mode, score in (("clips", score_as_clip), ("live", score_as_stream)):
                yield from score_trial(f"{name}, 1 per sign, {base_name}, {mode}", classifier, subset, score)


def measure_window_ms(classifier: Classifier, clips: Sequence[Clip]) -> float:
    """Classify windows of several lengths in one call, as the spotter does."""
    lengths_s = np.array(classifier.window_lengths_s)
    start = time.process_time()
    for clip in clips:
        for evidence in classifier.match_windows(clip, (clip.t[-1] - lengths_s).tolist(), clip.t[-1]):
            classifier.scorer.predict_label(Query(evidence), allow_early_exit=True)
    return 1e3 * (time.process_time() - start) / len(clips) / len(lengths_s)


def measure_speed(experiment: Experiment) -> Iterator[Row]:
    """Times are CPU times, on one thread."""
    groups = list(group_by_label(read_recordings(experiment.data / "wlasl")).values())[:1000]
    clips = [load_cached_clip(recording.path) for recording in read_recordings(experiment.data / ARSL)[::15]]
    starter = load_classifier(DEFAULT_MODEL_PATH)
    model = experiment.work_directory / "large.onnx"
    for max_exemplars, options in ((1, []), (1, ["--only"]), (None, ["--only"])):
        exemplars = [recording for group in groups for recording in group[:max_exemplars]]
        manifest = write_recordings(model.with_suffix(".csv"), exemplars)
        model.unlink(missing_ok=True)
        start = sum(os.times()[2:4])  # the children's user and system time
        run_command("teach", manifest, "--out", model, *options)
        teaching_s = sum(os.times()[2:4]) - start
        start = time.process_time()
        classifier = load_classifier(model)
        loading_s = time.process_time() - start
        added_ms = np.median(
            [
                measure_window_ms(classifier, clips) - (0 if options else measure_window_ms(starter, clips))
                for _ in range(5)
            ]
        )
        values = teaching_s, model.stat().st_size / 1e6, loading_s, added_ms
        yield [
            "--only" if options else "into the starter model",
            len(exemplars),
            *(f"{v:.1f}" for v in values),
        ]


def main(
    data: PathArgument,
    parts: NamesArgument = None,
    encoder: Path | None = None,
    models: Path | None = None,
    development: DevelopmentOption = False,
) -> None:
    experiment = Experiment(data, development, models, encoder)
    reports = {
        "dictionary": lambda: print_table(
            ["wlasl, one exemplar", "Labels", "Tests", "Top-1", "Top-5", "Mean reciprocal rank"],
            measure_dictionary(experiment),
        ),
        "signers": lambda: print_results(measure_signers(experiment)),
        "bases": lambda: print_results(measure_bases(experiment)),
        "live": lambda: print_results(measure_live(experiment)),
        "speed": lambda: print_table(
            ["1,000 signs", "Recordings", "`teach`, s", "File, MB", "Loading, s", "Added ms per window"],
            measure_speed(experiment),
        ),
        "thirds": lambda: print_results(measure_thirds(experiment)),
    }
    for part in parts or reports:
        reports[part]()


if __name__ == "__main__":
    run_benchmark(main)
