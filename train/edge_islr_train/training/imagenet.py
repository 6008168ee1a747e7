"""Download and cache of torchvision's ImageNet weights for ResNet-18."""

import hashlib
import logging
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from huggingface_hub import constants, hf_hub_url, try_to_load_from_cache

from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.utils.files import get_cache_directory, write_atomically

REPOSITORY = "timm/resnet18.tv_in1k"
FILE_NAME = "model.safetensors"
SHA256 = "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81"
TIMEOUT_S = 120  # Applies to the connection and to each read, not to the whole download.

log = logging.getLogger(__name__)


def load_imagenet_weights() -> bytes:
    """Return the first copy with the expected SHA-256 from our cache, the hub client's cache or the hub."""
    path = get_cache_directory() / "resnet18-imagenet.safetensors"
    if path.exists():
        content = path.read_bytes()
        if _has_expected_hash(content):
            return content
        log.warning("%s is damaged, so it is fetched again.", path)
    try:
        content = _fetch_weights()
    except (OSError, HTTPException, ValueError) as error:
        raise Failure(
            f"Cannot fetch the ImageNet weights ({summarize_error(error)}). Download {FILE_NAME} "
            f"of huggingface.co/{REPOSITORY} elsewhere and save it as {path}."
        ) from error
    write_atomically(path, content)
    return content


def _fetch_weights() -> bytes:
    hub_path = try_to_load_from_cache(REPOSITORY, FILE_NAME)
    if isinstance(hub_path, str) and _has_expected_hash(content := Path(hub_path).read_bytes()):
        return content
    if constants.HF_HUB_OFFLINE:
        raise ConnectionError("HF_HUB_OFFLINE is set")
    # `hf_hub_download` raises OverflowError if HF_HUB_ETAG_TIMEOUT is very large.
    with urlopen(hf_hub_url(REPOSITORY, FILE_NAME), timeout=TIMEOUT_S) as response:
        content = response.read()
    if not _has_expected_hash(content):
        raise ValueError("the download has the wrong SHA-256")
    return content


def _has_expected_hash(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256
