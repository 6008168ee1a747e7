"""WLASL: the index WLASL_v0.3.json, and a video for each of its instances."""

import re
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.datasets.formats.directories import list_files, resolve_listed_samples
from edge_islr.datasets.formats.manifest import MAX_BYTES
from edge_islr.datasets.splits import normalize_split_name
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import require_file

INDEX_NAME = re.compile(r"wlasl_v[\d.]+\.json", re.IGNORECASE)


class _Instance(BaseModel):
    """`frame_start` and `frame_end` are not read. They refer to the downloads, from which WLASL's own
    `preprocess.py` cuts the videos that have the instances' ids.
    """

    video_id: str
    signer_id: int | str = ""
    split: str = ""


class _Gloss(BaseModel):
    gloss: str
    instances: list[_Instance]


def find_wlasl_index(directory: Path) -> Path | None:
    return max((path for path in directory.iterdir() if INDEX_NAME.fullmatch(path.name)), default=None)


def read_wlasl(index: Path) -> DataSet:
    require_file(index, MAX_BYTES)
    try:
        glosses = TypeAdapter(list[_Gloss]).validate_json(index.read_text("utf-8-sig"))
    except ValueError as error:
        raise BadInput(
            f"{index} is not an index like WLASL_v0.3.json ({summarize_error(error)}). Name that file, "
            "or save your index as manifest.csv with path,label,signer."
        ) from error
    listed = [
        Sample(
            Path(f"{instance.video_id}.mp4"),
            entry.gloss,
            str(instance.signer_id),
            split=normalize_split_name(instance.split),
        )
        for entry in glosses
        for instance in entry.instances
    ]
    return resolve_listed_samples("WLASL", index.parent, list_files(index.parent), listed)
