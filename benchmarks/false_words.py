"""False positives of the spotter, for people who are not signing and for out-of-vocabulary signs.

./dev bench false_words DATA MODEL_DIRECTORY [MODEL...] [--development]

MODEL_DIRECTORY keeps the trained models between runs.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from common import (
    ARSL,
    DATASET_NAMES,
    LIBRAS,
    SPLIT_NAMES,
    DevelopmentOption,
    Experiment,
    NamesArgument,
    PathArgument,
    Row,
    detect_sign_events,
    load_classifier,
    load_dictionary_clips,
    load_non_signing_clips,
    print_table,
    run_benchmark,
)
from edge_islr.core.clips import Clip
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.recognition.classifier import Classifier
from teaching_trials import iter_signer_trials, read_recordings

# The data set, the second signer's exemplars per label (None: all signers' recordings), and the base model.
TAUGHT_MODELS = {
    "arsl10-5-takes-only": (ARSL, 5, None),
    "arsl10-every-take-only": (ARSL, None, None),
    "arsl10-1-take-into-starter": (ARSL, 1, DEFAULT_MODEL_PATH),
    "libras11-5-takes-into-starter": (LIBRAS, 5, DEFAULT_MODEL_PATH),
}


def build_classifier(experiment: Experiment, name: str) -> Classifier:
    if name not in TAUGHT_MODELS:
        return load_classifier(DEFAULT_MODEL_PATH if name == "starter" else experiment.train_model(name))
    dataset_name, exemplar_count, base = TAUGHT_MODELS[name]
    exemplars = read_recordings(experiment.data / dataset_name)
    if exemplar_count:
        exemplars = list(iter_signer_trials(exemplars, exemplar_count))[1].exemplars
    return experiment.teach_classifier(base, exemplars)


def format_events_per_minute(classifier: Classifier, clips: Sequence[Clip]) -> str:
    event_count = sum(len(detect_sign_events(classifier, clip)) for clip in clips)
    return f"{60 * event_count / sum(np.ptp(clip.t) for clip in clips):.2f} ({event_count})"


def format_false_accept_rate(classifier: Classifier, signs: Sequence[tuple[str, Clip]]) -> str:
    clips = [clip for label, clip in signs if label not in classifier.labels]
    return f"{np.mean([bool(detect_sign_events(classifier, clip)) for clip in clips]):.1%}"


def iter_rows(experiment: Experiment, names: Sequence[str]) -> Iterator[Row]:
    for name in names:
        classifier = build_classifier(experiment, name)
        for development in experiment.splits:
            non_signing = load_non_signing_clips(experiment.data, development=development)
            dictionaries = load_dictionary_clips(experiment.data, development=development)
            yield [
                name,
                SPLIT_NAMES[development],
                *(format_events_per_minute(classifier, clips) for clips in non_signing.values()),
                *(format_false_accept_rate(classifier, signs) for signs in dictionaries.values()),
            ]


def main(
    data: PathArgument,
    model_directory: PathArgument,
    models: NamesArgument = None,
    development: DevelopmentOption = False,
) -> None:
    print_table(
        ["Model", "Split", "Talking, per minute", "Touching, per minute", "libras-words", "wlasl"],
        iter_rows(
            Experiment(data, development, model_directory),
            models or [*DATASET_NAMES, "starter", *TAUGHT_MODELS],
        ),
    )


if __name__ == "__main__":
    run_benchmark(main)
