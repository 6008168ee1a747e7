"""The paper's authors' landmark tables: one CSV for a whole data set, one row for each frame."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_islr.core.clips import build_validated_clip, save_clip
from edge_islr.core.skeleton import ROW_BY_NAME, Array, create_empty_landmarks
from edge_islr.datasets.cache import get_clip_cache_directory, mark_used
from edge_islr.datasets.csv_table import Table, find_table, parse_cell
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats import manifest
from edge_islr.datasets.splits import normalize_split_name
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import compute_file_fingerprint

# Each group has the names that the authors' tables give to one column. The first that a table has is read:
# beside `sign_id`, a `category` is a theme, and a video with `sample_id`s holds several recordings.
LABEL_COLUMNS = ("sign_id", "class_id", "category")
VIDEO_COLUMNS = ("video_name", "sequence_id", "sample_id")
FRAME_COLUMNS = ("frame_id", "frame")
SIGNER_COLUMNS = ("person", "participant_id", "interpreter", "signer", "signer_id")
_PARTS = {"face": "face", "pose": "pose", "hand_0": "left_hand", "hand_1": "right_hand"}
# A table has no timestamps or frame size, so these are those of the data sets that it is published for.
FPS = 30
MINDS_SIZE = (1920, 1080)
KSL_SIZE = (1280, 720)
UFOP_SIZE = (640, 480)
# OpenPose has this many landmarks in these parts, and the same indices are other landmarks in MediaPipe.
OPENPOSE_COUNTS = {"face": (70,), "pose": (18, 25)}
READER_VERSION = 2  # Increment when the parsing changes, to invalidate cached tables.


def read_landmark_table(path: Path) -> DataSet | None:
    """Read a landmark table, or return None for another kind of CSV. It is split into cached clips once."""
    table = find_table(path, set(), (LABEL_COLUMNS, VIDEO_COLUMNS, FRAME_COLUMNS))
    if table is None:
        return None
    _reject_openpose_table(table)
    root = get_clip_cache_directory(
        "tables", f"{READER_VERSION} {path.resolve()!r} {compute_file_fingerprint(path)}".encode()
    )
    if not (root / manifest.NAME).exists():
        samples = []
        for index, ((label, name, signer, _, split), frames) in enumerate(_read_recordings(table).items()):
            frame_numbers = sorted(frames)
            try:
                clip = build_validated_clip(
                    np.stack([frames[frame] for frame in frame_numbers]),
                    (np.array(frame_numbers) - frame_numbers[0]) / FPS,
                    np.array(_infer_frame_size(table, name)),
                    "mediapipe",
                )
            except ValueError as error:
                raise BadInput(f"{path}, video {name}: {error}.") from error
            # The numbered directory keeps equal names apart, and the sanitised name cannot point outside it.
            stem = re.sub(r"[^\w-]", "_", Path(name).stem)[:100] or "video"
            samples.append(
                Sample(root / str(index) / f"{stem}.npz", label, signer, split=normalize_split_name(split))
            )
            save_clip(clip, samples[-1].path)
        if not samples:
            raise BadInput(f"{path} has a header but no rows.")
        manifest.write_manifest(DataSet(root, samples))
    for cached in root.rglob("*"):
        mark_used(cached)
    return manifest.read_manifest(root / manifest.NAME)


def _reject_openpose_table(table: Table) -> None:
    for part, counts in OPENPOSE_COUNTS.items():
        landmark_names = {
            match[1] for title in table.header if (match := re.fullmatch(rf"{part}_0*(\w+)_x", title))
        }
        if len(landmark_names) in counts and landmark_names == set(map(str, range(len(landmark_names)))):
            raise BadInput(
                f"{table.path} has {len(landmark_names)} numbered {part} landmarks, as OpenPose gives, "
                "and only MediaPipe Holistic's landmarks can be read. Run `edge-islr extract` on the "
                "videos. If these are some of MediaPipe's landmarks, add empty columns for the rest."
            )


def _infer_frame_size(table: Table, video: str) -> tuple[int, int]:
    if re.search(r"sinalizador|^(minds|include50)::", video, re.IGNORECASE):
        return MINDS_SIZE
    return KSL_SIZE if "interpreter" in table.header or video.startswith("ksl::") else UFOP_SIZE


def _read_recordings(table: Table) -> dict[tuple[str, ...], dict[float, Array]]:
    """Map each (label, video, signer, sample id, split) to its (543, 2) landmarks by frame number."""
    columns, flat_indices = _find_coordinate_columns(table)
    key_columns = [
        next((table.header.index(name) for name in names if name in table.header), None)
        for names in (LABEL_COLUMNS, VIDEO_COLUMNS, SIGNER_COLUMNS, ("sample_id",), ("split",), FRAME_COLUMNS)
    ]
    recordings: dict[tuple[str, ...], dict[float, Array]] = defaultdict(dict)
    for location, cells in tqdm(table.iter_rows(), "reading", unit="frame"):
        label, video, signer, sample_id, split, number = (
            "" if column is None else parse_cell(cells[column], location) for column in key_columns
        )
        frames = recordings[label, video, signer, sample_id, split]
        if not (label and video):
            raise BadInput(f"{location}: the sign or the video's name is empty. Fill it in.")
        landmarks = create_empty_landmarks()
        try:
            frame = float(number)
            landmarks.ravel()[flat_indices] = [
                float(cells[column].replace(",", ".") or "nan") for column in columns
            ]
        except ValueError as error:
            raise BadInput(f"{location}: {error}. Frames and coordinates must be numbers, or NaN.") from error
        if frame in frames:
            raise BadInput(f"{location}: frame {number} of {video} is listed twice. Keep one.")
        frames[frame] = landmarks
    return recordings


def _find_coordinate_columns(table: Table) -> tuple[list[int], list[int]]:
    """Return the indices of the x and y columns, and the index of each in a flattened (543, 2) array."""
    flat_indices = {}
    for column, title in enumerate(table.header):
        if match := re.fullmatch(r"(face|pose|hand_[01])_0*(\w+)_([xy])", title):
            row = ROW_BY_NAME.get((_PARTS[match[1]], match[2]))
            if row is None:
                raise BadInput(f"{table.path}: the column {title} names no MediaPipe Holistic landmark.")
            if not {f"{title[:-1]}x", f"{title[:-1]}y"} <= set(table.header):
                raise BadInput(f"{table.path}: the column {title} lacks its pair. A landmark needs x and y.")
            flat_indices[column] = 2 * row + "xy".index(match[3])
    if not flat_indices:
        raise BadInput(f"{table.path} has no landmark columns, such as hand_0_wrist_x.")
    return list(flat_indices), list(flat_indices.values())
