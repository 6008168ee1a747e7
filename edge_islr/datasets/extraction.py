"""Extracts landmark clips from videos in parallel, skipping those that are up to date."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tqdm import tqdm

from edge_islr.capture.file_types import reject_unsupported_file_type
from edge_islr.core.clip_importers import is_frame_directory
from edge_islr.core.clips import Clip, is_clip_file, load_clip, save_clip
from edge_islr.core.config import Area, Config
from edge_islr.datasets.cache import get_clip_cache_directory, mark_used
from edge_islr.datasets.dataset import DataSet
from edge_islr.datasets.formats import manifest
from edge_islr.features.body import fit_body_frame
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.landmarks.networks import ensure_onnx_network
from edge_islr.utils.errors import BadInput, SkippedFiles
from edge_islr.utils.files import compute_file_fingerprint, require_file, require_writable
from edge_islr.utils.workers import Workers, count_cpu_cores


@dataclass(frozen=True)
class Extractor:
    config: Config
    workers: Workers
    skipped: SkippedFiles
    face: bool
    """Whether the clips keep the face mesh."""
    requires_signer_in_region: bool = False
    """Skip a video with nobody inside `camera.region`. An evaluation must count such a video instead."""

    def extract_to_directory(self, dataset: DataSet, output_directory: Path) -> DataSet:
        """Write a clip for each file of the data set under `output_directory`, and a manifest of them."""
        output_directory = Path(os.path.abspath(output_directory))
        targets = _map_target_paths(dataset, output_directory)
        manifest_path = output_directory / manifest.NAME
        require_writable(manifest_path)
        if manifest_path.exists():
            listed = {sample.path for sample in manifest.read_manifest(manifest_path).samples}
            if output_directory == dataset.root or not listed <= set(targets.values()):
                raise BadInput(
                    f"{manifest_path} is not from an earlier run on this data set, and would be lost. "
                    "Choose another --out, or delete it."
                )
        clips = self._extract_dataset(dataset, output_directory, targets)
        manifest.write_manifest(clips)
        return clips

    def extract_to_cache(self, dataset: DataSet) -> DataSet:
        """Return the data set with its videos replaced by clips, which are kept in the cache."""
        if all(is_clip_file(sample.path) for sample in dataset.samples):
            return dataset
        suffix = f"-{self.config.tracker.name}{'' if self.face else '-no-face'}"
        output_directory = get_clip_cache_directory("clips", bytes(dataset.root), suffix)
        clips = self._extract_dataset(dataset, output_directory, _map_target_paths(dataset, output_directory))
        for sample in clips.samples:
            mark_used(sample.path)
        return clips

    def _extract_dataset(
        self, dataset: DataSet, output_directory: Path, targets: dict[Path, Path]
    ) -> DataSet:
        if not (clips := self._extract_files(targets)):
            self.skipped.log_deferred_errors()
            raise BadInput("None of the data set's files could be read.")
        return DataSet(
            output_directory,
            [replace(sample, path=clips[sample.path]) for sample in dataset.samples if sample.path in clips],
        )

    def _extract_files(self, targets: dict[Path, Path]) -> dict[Path, Path]:
        """Extract the missing or outdated clips, and return the entries of `targets` that then exist."""
        completed = {}
        pending = []
        for source, target in targets.items():
            try:
                if self._is_current(source, target):
                    completed[source] = target
                else:
                    pending.append(source)
            except BadInput as error:
                self.skipped.add_error(error)
        tracker = self.config.tracker
        if tracker.name == "fast" and not self.workers.cluster and not all(map(is_clip_file, pending)):
            ensure_onnx_network("pose", tracker.networks)  # Download the networks once for all workers.
        pending.sort(key=lambda source: -source.stat().st_size)  # Longest first, to balance the workers.
        results = self.workers.map_unordered(
            _extract_clip, (self.config, self.face), pending, default_jobs=count_cpu_cores()
        )
        for index, result in tqdm(
            results, "extracting", len(completed) + len(pending), initial=len(completed), unit="file"
        ):
            source = pending[index]
            if isinstance(result, BadInput):
                self.skipped.add_error(result)
            elif self._is_signer_excluded(source, result):
                self.skipped.add_error(
                    BadInput(f"{source} is skipped, since `camera.region` excludes the signer. Widen it.")
                )
            else:
                save_clip(replace(result, origin=self._describe_origin(source)), targets[source])
                completed[source] = targets[source]
        return completed

    def _is_signer_excluded(self, source: Path, clip: Clip) -> bool:
        return (
            self.requires_signer_in_region
            and self.config.camera.region != Area()
            and not is_clip_file(source)
            and fit_body_frame(clip.xy, clip.size) is None
        )

    def _describe_origin(self, source: Path) -> str:
        """The cache key that is stored in each clip. Changing its format invalidates existing caches."""
        camera = self.config.camera.model_dump_json(include={"rotate", "mirrored", "region"})
        return f"{compute_file_fingerprint(source)} {camera} {self.config.tracker.effort}"

    def _is_current(self, source: Path, target: Path) -> bool:
        if not is_clip_file(source):
            reject_unsupported_file_type(source)
        if not is_frame_directory(source):
            require_file(source)
        if source == target:
            return True
        try:
            clip = load_clip(target)
        except BadInput:
            return False
        if not clip.origin:
            raise BadInput(
                f"{target} was not made by extract, so it is not overwritten. Choose another --out."
            )
        return (
            clip.origin == self._describe_origin(source)
            and not (self.face and clip.face_omitted)
            and (is_clip_file(source) or clip.tracker == self.config.tracker.name)
            and not self._is_signer_excluded(source, clip)
        )


def _map_target_paths(dataset: DataSet, output_directory: Path) -> dict[Path, Path]:
    """Map each file to its clip's path. Files that differ only in their extension keep it in the name."""
    names = {sample.path: Path(dataset.get_relative_name(sample)) for sample in dataset.samples}
    if duplicates := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise BadInput(f"{dataset.root / duplicates[0]} exists in UTF-8 and in Latin-1. Rename one of them.")
    stem_counts = Counter(name.with_suffix("") for name in names.values())
    return {
        path: output_directory
        / (name.with_suffix(".npz") if stem_counts[name.with_suffix("")] == 1 else f"{name}.npz")
        for path, name in names.items()
    }


_get_clip_reader = cache(ClipReader)  # Each worker process loads its tracker once.


def _extract_clip(settings: tuple[Config, bool], source: Path) -> Clip | BadInput:
    config, face = settings
    try:
        clip = _get_clip_reader(config, face=face).read_clip(source)
    except BadInput as error:
        return error
    return clip if face else clip.strip_face()
