"""Code that the benchmarks share: arguments, tables, data sets, development splits and models."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from edge_islr.core.clips import Clip, load_clip
from edge_islr.core.config import BackendChoice, Config
from edge_islr.datasets.csv_table import write_csv
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import Example, list_labels, list_signers
from edge_islr.datasets.loader import Loader
from edge_islr.features.settings import RecipeName
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.spotter import Event, detect_signs
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.logs import start_logging
from edge_islr.utils.terminal import format_table
from edge_islr.utils.workers import Workers
from edge_islr_train.evaluation.crossvalidation import train_fold_models
from edge_islr_train.training.folds import build_protocol_folds
from edge_islr_train.training.protocols import Fold
from edge_islr_train.training.recipes import make_plan
from helpers import COMMAND
from teaching_trials import Recording, Trial, iter_signer_trials, read_recordings, select_development_labels

ARSL, LIBRAS, DGS = DATASET_NAMES = ("arsl10-holistic", "libras11", "dgs11")
DEVELOPMENT_SIGNERS = {"u01", "u03", "u04", "s1", "s2", "g1"}
"""These signers were used for tuning, so their scores are reported separately."""
SPLIT_NAMES = {True: "development", False: "held out"}
WLASL_STRIDE = 10  # The spotter is slow, so it gets every tenth clip.
CPU_CONFIG = Config(backend="cpu")

PathArgument = Annotated[Path, typer.Argument(resolve_path=True)]
NamesArgument = Annotated[list[str] | None, typer.Argument()]
DevelopmentOption = Annotated[bool, typer.Option("--development", help="Use only the development split.")]
Row = Sequence[object]

load_cached_clip = cache(load_clip)


def run_benchmark(main: Callable[..., None]) -> None:
    """Call `main` with the command line's arguments. Its module's docstring is the help text."""
    start_logging()
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(help=sys.modules[main.__module__].__doc__)(main)
    app()


def print_table(header: Row, rows: Iterable[Row]) -> None:
    print(format_table([list(map(str, row)) for row in (header, *rows)]), end="\n\n", flush=True)


def run_command(*arguments: object, command: Sequence[object] = COMMAND) -> str:
    """Run edge-islr, or `command`, without a timeout, and return its stdout."""
    result = subprocess.run(list(map(str, [*command, *arguments])), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{result.args} exited with status {result.returncode}: {result.stderr}")
    return result.stdout


def write_recordings(path: Path, recordings: Iterable[Recording | Sample]) -> Path:
    """Write a manifest of `recordings`."""
    write_csv(path, [("path", "label", "signer"), *((r.path, r.label, r.signer) for r in recordings)])
    return path


@cache
def load_examples(directory: Path, recipe: RecipeName = "edge") -> list[Example]:
    return Loader(directory, Config(), Workers()).load_examples(make_plan(recipe).features)


def to_recordings(examples: Iterable[Example]) -> list[Recording]:
    return [Recording(example.sample.path, example.label, example.signer) for example in examples]


def split_signers(signers: Iterable[str]) -> tuple[set[str], set[str], set[str]]:
    """Return all `signers`, those of the development split, and the held-out ones."""
    signers = set(signers)
    return signers, signers & DEVELOPMENT_SIGNERS, signers - DEVELOPMENT_SIGNERS


def list_held_out_asl_videos(data: Path) -> list[Path]:
    """Return the videos of asl20 that the tracker was not tuned on."""
    return sorted((data / "asl20").glob("*.mkv"))[10:]


def read_starter_test_set(data: Path) -> list[Recording]:
    """Return the recordings of the signer who was left out of the starter model's training."""
    return [r for r in read_recordings(data / "minds20-signers") if r.signer == "s12"]


def load_non_signing_clips(data: Path, *, development: bool) -> dict[str, list[Clip]]:
    """Return the clips of talking and of face touching. Every third person is in the development split."""
    recordings = read_recordings(data / "not-signing")
    development_people = sorted({recording.signer for recording in recordings})[::3]
    selected = [r for r in recordings if (r.signer in development_people) == development]
    return {
        kind: [load_cached_clip(r.path) for r in selected if r.label == kind]
        for kind in ("talking", "touching")
    }


def load_dictionary_clips(data: Path, *, development: bool) -> dict[str, list[tuple[str, Clip]]]:
    """Return (label, clip) pairs of libras-words and wlasl. Every third label is in the development split."""
    libras = [
        e for index, e in enumerate(load_examples(data / "libras-words")) if (index % 3 == 0) == development
    ]
    development_labels = select_development_labels(data / "wlasl")
    wlasl = [r for r in read_recordings(data / "wlasl") if (r.label in development_labels) == development]
    return {
        "libras-words": [(example.label, example.load_clip()) for example in libras],
        "wlasl": [(r.label, load_cached_clip(r.path)) for r in wlasl[::WLASL_STRIDE]],
    }


def load_classifier(model: Path, backend: BackendChoice = "cpu") -> Classifier:
    return Classifier(Config(model=model, backend=backend))


def detect_sign_events(classifier: Classifier, clip: Clip, config: Config = CPU_CONFIG) -> list[Event]:
    """Return the `sign` events that the daemon would publish for `clip`."""
    return [event for event in detect_signs(classifier, config, clip) if event.topic == "sign"]


def train_signer_folds(directory: Path) -> list[tuple[Path, list[Example]]]:
    """For each signer, return a cached model that was trained without them, and their examples."""
    examples = load_examples(directory)
    folds = build_protocol_folds("lopo", examples, make_plan())
    models = train_fold_models(make_plan(), examples, folds, Workers())
    test_sets = ([example for example in examples if example.signer in fold.test] for fold in folds)
    return list(zip(models, test_sets, strict=True))


def train_open_set_folds(directory: Path) -> Iterator[tuple[Path, list[Example], list[Example]]]:
    """Yield three models, each trained without a third of the labels and a third of the signers.

    With each come the held-out signers' in-vocabulary examples and out-of-vocabulary examples.
    """
    examples = load_examples(directory)
    for index in range(3):
        excluded = list_labels(examples)[index::3]
        signers = tuple(list_signers(examples)[index::3])
        in_vocabulary = [example for example in examples if example.label not in excluded]
        (model,) = train_fold_models(make_plan(), in_vocabulary, [Fold(signers)], Workers())
        yield (
            model,
            [example for example in in_vocabulary if example.signer in signers],
            [example for example in examples if example.signer in signers and example.label in excluded],
        )


@dataclass(frozen=True)
class Experiment:
    """The settings of a benchmark that teaches signs."""

    data: Path
    development: bool
    """Whether to use only the development split."""
    model_directory: Path | None = None
    """Keeps the trained base models between runs."""
    encoder: Path | None = None
    _scratch: tempfile.TemporaryDirectory = field(default_factory=tempfile.TemporaryDirectory)

    @property
    def work_directory(self) -> Path:
        return Path(self._scratch.name)

    @property
    def splits(self) -> tuple[bool, ...]:
        """The keys of SPLIT_NAMES to report."""
        return (True,) if self.development else (True, False)

    def teach_classifier(self, base: Path | None, exemplars: Sequence[Recording]) -> Classifier:
        """If `base` is None, the model has only the taught signs."""
        path = self.work_directory / "taught.onnx"
        path.unlink(missing_ok=True)
        loader = Loader(write_recordings(path.with_suffix(".csv"), exemplars), Config(), Workers())
        teach_model(loader, lambda: base, path, TeachOptions(only=base is None, encoder=self.encoder))
        return load_classifier(path)

    def train_model(self, dataset_name: str) -> Path:
        path = (self.model_directory or self.work_directory) / f"{dataset_name}.onnx"
        if not path.exists():
            run_command("train", self.data / dataset_name, "--out", path)
        return path

    def iter_trials(self, recordings: Sequence[Recording], exemplar_count: int) -> Iterator[Trial]:
        selected = [r for r in recordings if r.signer in DEVELOPMENT_SIGNERS or not self.development]
        return iter_signer_trials(selected, exemplar_count)
