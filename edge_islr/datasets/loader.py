"""Loads clips and examples from a data set path, and records the files that are skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path

from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.datasets.cache import remove_expired_clips
from edge_islr.datasets.dataset import DataSet, Sample, warn_with_names
from edge_islr.datasets.examples import Example, iter_sample_clips, load_examples
from edge_islr.datasets.extraction import Extractor
from edge_islr.datasets.layout_detection import are_file_names_labels
from edge_islr.datasets.reading import read_dataset, warn_unlisted_files
from edge_islr.datasets.splits import Purpose, select_most_frequent_labels, select_split
from edge_islr.features.settings import FeatureSettings
from edge_islr.utils.errors import BadInput, SkippedFiles
from edge_islr.utils.workers import Workers


@dataclass
class Loader:
    path: Path
    config: Config
    workers: Workers
    _: KW_ONLY
    purpose: Purpose | None = None
    """Selects among the data set's splits. None keeps all of them."""
    top_label_count: int | None = None
    """Keep only this many of the most frequent labels."""
    quiet: bool = False
    """List unreadable files in `skipped` without logging them."""

    def __post_init__(self) -> None:
        remove_expired_clips()
        self._full_dataset = dataset = self._read_dataset(self.path)
        if self.top_label_count:
            dataset = select_most_frequent_labels(self.top_label_count, dataset)
        self.dataset = select_split(self.purpose, dataset)
        self.skipped = SkippedFiles(quiet=self.quiet)

    def extract_to(self, output_directory: Path, *, face: bool) -> DataSet:
        extractor = Extractor(self.config, self.workers, self.skipped, face, requires_signer_in_region=True)
        clips = extractor.extract_to_directory(self.dataset, output_directory)
        warn_unlisted_files(self.path, [*self._full_dataset.samples, *clips.samples])
        return clips

    def load_examples(self, settings: FeatureSettings, *, split_at_rests: bool = False) -> list[Example]:
        """Return the data set's examples. A body that is not upright counts as no body, as in the daemon."""
        warn_unlisted_files(self.path, self._full_dataset.samples)
        clips = self._extract_to_cache(self.dataset, settings)
        examples = load_examples(clips, settings, self.skipped, split_at_rests=split_at_rests)
        warn_with_names(
            "These clips are sideways or upside down, so their body is ignored (see `camera.rotate`)",
            [example.name for example in examples if not example.is_upright],
        )
        return [replace(example, has_body=example.has_body and example.is_upright) for example in examples]

    def load_negatives(self, paths: Sequence[Path], settings: FeatureSettings) -> list[Example]:
        """Return the usable clips of other data sets, read with this one's config."""
        negatives = []
        for path in paths:
            clips = self._extract_to_cache(self._read_dataset(path), settings)
            usable = [
                example for example in load_examples(clips, settings, self.skipped) if example.is_usable
            ]
            if not usable:
                raise BadInput(f"{path} shows no body with a hand, so it teaches nothing. Leave it out.")
            negatives += usable
        return negatives

    def iter_other_clips(self, path: Path, settings: FeatureSettings) -> Iterator[Clip]:
        """Return another data set's clips. Videos are tracked now, and each clip is loaded lazily."""
        return (clip for _, clip in self._iter_sample_clips(path, settings))

    def list_other_samples(self, paths: Sequence[Path], settings: FeatureSettings) -> list[Sample]:
        """Return the readable samples of other data sets, whose clips can be loaded repeatedly."""
        return [sample for path in paths for sample, _ in self._iter_sample_clips(path, settings)]

    def _read_dataset(self, path: Path) -> DataSet:
        # An unreadable file is reported when the whole data set is loaded.
        extractor = Extractor(self.config, self.workers, SkippedFiles(quiet=True), face=False)
        return read_dataset(path, partial(are_file_names_labels, extractor))

    def _iter_sample_clips(self, path: Path, settings: FeatureSettings) -> Iterator[tuple[Sample, Clip]]:
        clips = self._extract_to_cache(self._read_dataset(path), settings)
        return iter_sample_clips(clips, self.skipped, face=settings.uses_face)

    def _extract_to_cache(self, dataset: DataSet, settings: FeatureSettings) -> DataSet:
        return Extractor(self.config, self.workers, self.skipped, settings.uses_face).extract_to_cache(
            dataset
        )
