"""The trade-off between correct words for other signers and false words, at each confidence threshold.

./dev bench trade_off DATA PLOT.svg [--development]

Everything is played once at the lowest threshold, and each higher one filters those predictions.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from common import (
    ARSL,
    DEVELOPMENT_SIGNERS,
    LIBRAS,
    DevelopmentOption,
    Experiment,
    PathArgument,
    detect_sign_events,
    load_cached_clip,
    load_dictionary_clips,
    print_table,
    run_benchmark,
    to_recordings,
    train_signer_folds,
)
from edge_islr.core.config import Config, RecognitionConfig
from edge_islr.core.skeleton import Array
from edge_islr.recognition.classifier import Classifier
from teaching_trials import Recording, read_recordings

THRESHOLDS = np.array([0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9])
LOW_THRESHOLD_CONFIG = Config(backend="cpu", recognition=RecognitionConfig(min_confidence=THRESHOLDS[0]))
COLOURS = ("#003050", "#0072b2", "#56b4e9", "#702000", "#d55e00", "#e69f00")

Run = tuple[Classifier, list[Recording]]
"""A model, and the recordings by other signers that it is tested on."""
Curve = tuple[Array, Array, Array]
"""At each threshold, the percentages of correct, incorrect and out-of-vocabulary acceptances."""


def load_low_threshold_classifier(model: Path) -> Classifier:
    return Classifier(LOW_THRESHOLD_CONFIG.model_copy(update={"model": model}))


def iter_taught_runs(experiment: Experiment, name: str, exemplar_count: int) -> Iterator[Run]:
    """Each signer provides the exemplars in turn."""
    for trial in experiment.iter_trials(read_recordings(experiment.data / name), exemplar_count):
        signer = trial.exemplars[0].signer
        queries = [
            r for r in trial.queries if ({r.signer, signer} <= DEVELOPMENT_SIGNERS) == experiment.development
        ]
        yield load_low_threshold_classifier(experiment.teach_classifier(None, trial.exemplars).path), queries


def iter_trained_runs(experiment: Experiment, name: str) -> Iterator[Run]:
    """Each signer is left out of training in turn."""
    for model, test_set in train_signer_folds(experiment.data / name):
        if (test_set[0].signer in DEVELOPMENT_SIGNERS) == experiment.development:
            yield load_low_threshold_classifier(model), to_recordings(test_set)


def compute_acceptance_percentages(confidences: Iterable[float]) -> Array:
    return 100 * (np.fromiter(confidences, float)[:, None] >= THRESHOLDS).mean(0)


def compute_curve(experiment: Experiment, runs: Sequence[Run]) -> Curve:
    """The out-of-vocabulary signs are divided equally among the models."""
    dictionaries = load_dictionary_clips(experiment.data, development=experiment.development)
    signs = [sign for group in dictionaries.values() for sign in group]
    predictions = []
    false_confidences = []
    for index, (classifier, queries) in enumerate(runs):
        predictions += [(r.label, classifier.classify_clip(load_cached_clip(r.path))) for r in queries]
        false_confidences += [
            max(
                (e.guess.confidence for e in detect_sign_events(classifier, clip, LOW_THRESHOLD_CONFIG)),
                default=0,
            )
            for label, clip in signs[index :: len(runs)]
            if label not in classifier.labels
        ]
    return (
        compute_acceptance_percentages(p.confidence if p.label == label else 0 for label, p in predictions),
        compute_acceptance_percentages(
            0 if p.label in (None, label) else p.confidence for label, p in predictions
        ),
        compute_acceptance_percentages(false_confidences),
    )


def to_pixels(false_percent: float, correct_percent: float) -> tuple[int, int]:
    return round(60 + 32 * false_percent), round(320 - 5 * (correct_percent - 40))


def render_text(x: float, y: float, text: object, anchor: str = "middle", attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {attributes}>{text}</text>'


def render_plot(curves: dict[str, Curve]) -> str:
    elements = [
        '<svg xmlns="http://www.w3.org/2000/svg" width="560" height="370" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>'
        '<path d="M60 20V320H540" fill="none" stroke="black"/>',
        *(render_text(to_pixels(percent, 40)[0], 336, percent) for percent in range(0, 16, 2)),
        *(render_text(54, to_pixels(0, percent)[1] + 4, percent, "end") for percent in range(40, 101, 10)),
        render_text(300, 356, "Foreign signs that give a word, %"),
        render_text(-170, 22, "Right words, %", attributes='transform="rotate(-90)"'),
    ]
    for row, ((title, (correct, _, false)), colour) in enumerate(zip(curves.items(), COLOURS, strict=True)):
        points = list(map(to_pixels, false, correct))
        polyline = " ".join(f"{x},{y}" for x, y in points)
        elements += [
            f'<polyline points="{polyline}" fill="none" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points),
            render_text(535, 222 + 17 * row, title, "end", f'fill="{colour}"'),
        ]
    return "\n".join([*elements, "</svg>\n"])


def main(data: PathArgument, plot: PathArgument, development: DevelopmentOption = False) -> None:
    experiment = Experiment(data, development)
    curves = {}
    for name in (LIBRAS, ARSL):
        title = name.removesuffix("-holistic")
        curves[f"{title}, trained"] = compute_curve(experiment, list(iter_trained_runs(experiment, name)))
        for count in (5, 1):
            runs = list(iter_taught_runs(experiment, name, count))
            curves[f"{title}, taught {count} a sign"] = compute_curve(experiment, runs)
    rows = (
        [title, *("{:.1f} {:.1f} {:.1f}".format(*percentages) for percentages in zip(*curve, strict=True))]
        for title, curve in curves.items()
    )
    print_table(["Correct, incorrect and out-of-vocabulary, %", *THRESHOLDS], rows)
    plot.write_text(render_plot(curves))


if __name__ == "__main__":
    run_benchmark(main)
