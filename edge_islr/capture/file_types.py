"""Errors, with conversion hints, for files that are neither videos nor landmark clips."""

import re
from pathlib import Path

from edge_islr.utils.errors import BadInput

IMAGE_SUFFIXES = re.compile(r"\.(bmp|heic|jpe?g|png|ppm|tiff?|webp)", re.IGNORECASE)
DATA_SUFFIXES = re.compile(r"\.(csv|h5|hdf5|jsonl?|mat|parquet|pickle|pkl|pth?|tsv)", re.IGNORECASE)
ARCHIVE_SUFFIXES = re.compile(r"\.(7z|gz|rar|tar|tgz|zip)", re.IGNORECASE)

_ENCODING_HINT = (
    "Encode each recording's images as a video, as in `ffmpeg -framerate 30 -i %04d.jpg sign.mp4`."
)


def reject_unsupported_file_type(path: Path) -> None:
    """Raise BadInput, with a conversion hint, if `path` is an unsupported format common in data sets."""
    if path.is_dir() and any(IMAGE_SUFFIXES.fullmatch(file.suffix) for file in path.iterdir()):
        raise BadInput(
            f"{path} is a folder of pictures, not a video, so it has no frame rate. {_ENCODING_HINT}"
        )
    if not path.is_file():
        return
    if IMAGE_SUFFIXES.fullmatch(path.suffix):
        raise BadInput(f"{path} is a still image, not a video. {_ENCODING_HINT}")
    if DATA_SUFFIXES.fullmatch(path.suffix):
        raise BadInput(
            f"{path} is a {path.suffix} data file, not a video or a landmark clip. Save landmarks as .npz "
            "with xy, t and size, and an index as manifest.csv with path,label,signer (see docs/data.md)."
        )
    if ARCHIVE_SUFFIXES.fullmatch(path.suffix):
        raise BadInput(f"{path} is an archive, not a video. Unpack it, and pass the path of its contents.")
