"""Data sets with no manifest: `label/clip.mp4`, `train/label/clip.mp4`, `WORD.mp4` or `SOURCE/WORD.mp4`."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from edge_islr.capture.file_types import IMAGE_SUFFIXES, reject_unsupported_file_type
from edge_islr.capture.video import VIDEO_SUFFIXES
from edge_islr.core.clip_importers import CAMERA_FILE, is_frame_directory, is_holistic
from edge_islr.core.clips import is_clip_file
from edge_islr.core.labels import get_canonical_key
from edge_islr.datasets.dataset import DataSet, Sample, warn_skipped_files, warn_with_names
from edge_islr.datasets.file_names import decode_file_name, infer_labels, is_word
from edge_islr.datasets.splits import SPLITS, normalize_split_name
from edge_islr.utils.errors import BadInput

SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
INDEX_SUFFIXES = re.compile(r"\.(csv|tsv|jsonl?|xlsx?|ods|parquet)", re.IGNORECASE)
# A directory with such a name holds the recordings of all signs, so the name is not a label.
GENERIC_DIRECTORY_NAMES = re.compile(
    r"(\w+[_ -])?(v[ií]deos|clips|recordings|landmarks|dataset)([_ -]\w+)?", re.IGNORECASE
)
LAYOUT_HINT = "Use label/clip.mp4 directories, or add a manifest.csv with path,label,signer."


def list_files(root: Path) -> list[Path]:
    """List the files under `root`, except hidden ones and those that macOS and Windows add.

    A directory of one recording's per-frame arrays counts as one file.
    """
    files: list[Path] = []
    for directory, directories, names in os.walk(root, followlinks=True):
        directories[:] = filter(_is_visible, directories)
        paths = [Path(directory, name) for name in filter(_is_visible, names)]
        is_recording_directory = (
            not directories and is_frame_directory(Path(directory)) and not _list_non_array_recordings(paths)
        )
        files += [Path(directory)] if is_recording_directory else paths
    return sorted(files)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in (*SYSTEM_FILES, CAMERA_FILE)


def is_recording(path: Path) -> bool:
    return bool(VIDEO_SUFFIXES.fullmatch(path.suffix)) or is_clip_file(path)


def _list_non_array_recordings(files: list[Path]) -> list[Path]:
    return [path for path in files if is_recording(path) and not is_holistic(path)]


def resolve_listed_samples(
    name: str, root: Path, files: Iterable[Path], listed: Sequence[Sample], directory_name: str = "videos"
) -> DataSet:
    """Match each entry of a published index to the video in `files`, or else the clip, with its stem.

    If the index lists one stem in several directories, the whole path below `root` must match.
    """
    listed_paths = {sample.path.parent / sample.path.stem for sample in listed}
    are_stems_unique = len({path.name for path in listed_paths}) == len(listed_paths)

    def get_key(path: Path) -> Path | str:
        return path.stem if are_stems_unique else root / path.parent / path.stem

    recordings = sorted(filter(is_recording, files), key=lambda path: path.parent.name == directory_name)
    paths = {get_key(path): path for path in recordings}
    samples = [replace(sample, path=path) for sample in listed if (path := paths.get(get_key(sample.path)))]
    kind = "videos" if directory_name == "videos" else "files"
    if not samples:
        raise BadInput(
            f"None of the {kind} that {name} lists is under {root}. Put them in {root / directory_name}."
        )
    missing = [sample.path.name for sample in listed if get_key(sample.path) not in paths]
    warn_with_names(f"{len(missing)} of {name}'s {len(listed)} {kind} are missing, and are left out", missing)
    return DataSet(root, samples, [sample.label for sample in listed])


def read_label_directories(root: Path, files: list[Path]) -> DataSet:
    # Arrays beside videos are some other program's features of those videos, and not more recordings.
    recordings = _list_non_array_recordings(files) or list(filter(is_recording, files))
    other_files = sorted(set(files) - set(recordings))
    if not recordings:
        # The deepest files are the recordings, and any above them only describe those.
        for path in sorted(other_files, key=lambda path: -len(path.parts)):
            reject_unsupported_file_type(path.parent if IMAGE_SUFFIXES.fullmatch(path.suffix) else path)
        raise BadInput(f"{root} has no manifest.csv, videos or landmark clips. Check the path.")
    names = [path.relative_to(root) for path in recordings]
    # "train" and "test" are also signs, so they count as splits only if there is no other directory.
    is_split = all(name.parts[0].lower() in SPLITS for name in names) and any(
        len(name.parts) > 2 for name in names
    )
    if not is_split:
        _require_labels(root, names, [path for path in other_files if path.parent == root])
    samples = [_create_sample(root, name, is_split=is_split) for name in names]
    warn_with_names(
        "These names are not in UTF-8, and are read as Latin-1 (rename them if that is wrong)",
        [decoded for name in names if (decoded := decode_file_name(name.as_posix())) != name.as_posix()],
    )
    warn_skipped_files("they are neither videos nor landmark clips", root, other_files)
    used_directories = {directory for path in recordings for directory in path.parents}
    empty_directories = sorted(
        {
            path.parent.relative_to(root).as_posix()
            for path in other_files
            if path.parent not in used_directories
        }
    )
    warn_with_names(
        "These directories hold no video or landmark clip, so they give no sign", empty_directories
    )
    return DataSet(
        root, _remove_recording_numbers(root, samples), (), _relabel_samples_by_file_name(root, samples)
    )


def _remove_recording_numbers(root: Path, samples: list[Sample]) -> list[Sample]:
    """Give numbered files in `root` itself, such as WORD_1 and WORD-02, one label."""
    stems = [sample.label for sample in samples if sample.path.parent == root]
    labels = {stem: label for stem, label in zip(stems, infer_labels(stems), strict=True) if label != stem}
    warn_with_names(
        "These names are read as a label and a recording's number (to keep a number in a label, use a "
        "directory of that name)",
        [f"{stem} as {label!r}" for stem, label in labels.items()],
    )
    return [
        replace(sample, label=labels.get(sample.label, sample.label))
        if sample.path.parent == root
        else sample
        for sample in samples
    ]


def _relabel_samples_by_file_name(root: Path, samples: list[Sample]) -> list[Sample]:
    """Return the samples as SOURCE/WORD.mp4, or none if the names rule that layout out."""
    if any(sample.path.parent.parent != root for sample in samples):
        return []
    labels = infer_labels([decode_file_name(sample.path.stem) for sample in samples])
    words = {
        (sample.label, get_canonical_key(label))
        for sample, label in zip(samples, labels, strict=True)
        if is_word(label) and get_canonical_key(sample.label) not in get_canonical_key(label)
    }
    directory_count = len({sample.label for sample in samples})
    if len(words) <= directory_count or 2 * sum(map(is_word, labels)) <= len(labels):
        return []
    # Directories that share no word are themes, and not signers. Sources may differ in letter case.
    has_sources = max(Counter(word for _, word in words).values()) > 1
    spellings: dict[str, str] = {}
    return [
        Sample(
            sample.path,
            spellings.setdefault(get_canonical_key(label), label),
            sample.label if has_sources else "",
        )
        for sample, label in zip(samples, labels, strict=True)
    ]


def _create_sample(root: Path, name: Path, *, is_split: bool) -> Sample:
    match decode_file_name(name.as_posix()).split("/"):
        case (file_name,):
            return Sample(root / name, Path(file_name).stem)
        case (label, _) if not is_split:
            return Sample(root / name, label)
        case (split, label, _) if is_split:
            return Sample(root / name, label, split=normalize_split_name(split))
    depth = "is not at split/label/clip" if is_split else "is more than one directory deep"
    raise BadInput(f"{root / name} {depth}, so its label is unclear. {LAYOUT_HINT}")


def _require_labels(root: Path, names: list[Path], root_files: list[Path]) -> None:
    """Reject a layout whose directory or file names are not labels, since they would be trained as such."""
    if any(len(name.parts) > 2 for name in names):
        return  # `_create_sample` rejects that, and names the file.
    directories = sorted({name.parent.name for name in names})
    index = next((path for path in root_files if INDEX_SUFFIXES.fullmatch(path.suffix)), None)
    if directories == [""]:
        unlabelled = bool(index or (root / names[0]).is_dir()) and all(
            name.stem.isdecimal() for name in names
        )
    elif len(directories) == 1:
        unlabelled = bool(index or GENERIC_DIRECTORY_NAMES.fullmatch(directories[0]))
    else:
        unlabelled = all(
            GENERIC_DIRECTORY_NAMES.fullmatch(directory) or directory.lower() in SPLITS
            for directory in directories
        )
    if unlabelled:
        description = " and ".join(f"{directory}/" for directory in directories if directory)
        hint = (
            f"If {index.name} holds the labels, save it as manifest.csv with path,label,signer."
            if index
            else LAYOUT_HINT
        )
        raise BadInput(
            f"In {root}, {description or 'the file numbers'} would be taken for signs' names. {hint}"
        )
