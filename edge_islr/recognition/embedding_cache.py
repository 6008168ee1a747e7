"""A disk cache of the embeddings of trained signs' references, which saves a second at start-up.

Taught exemplars are never cached, since a deleted one must leave no trace.
"""

import hashlib
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge_islr.model.encoder import Embeddings, Encoder
from edge_islr.model.exemplars import Exemplar
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import (
    create_directory,
    get_cache_directory,
    has_valid_checksum,
    write_with_checksum,
)

CACHE_VERSION = 2  # An entry stores Embeddings by field name, so this changes with those names.
MIN_CACHED_EXEMPLARS = 100  # Fewer are embedded about as fast as they would be read.
MAX_CACHE_ENTRIES = 4


def _get_directory() -> Path:
    return get_cache_directory() / "references"


def clear_reference_embeddings() -> None:
    for path in _get_directory().glob("*"):
        path.unlink(missing_ok=True)


def load_reference_embeddings(encoder: Encoder, exemplars: Sequence[Exemplar]) -> Embeddings:
    if len(exemplars) < MIN_CACHED_EXEMPLARS:
        return encoder.embed_exemplars(exemplars)
    key = [
        CACHE_VERSION,
        encoder.backend.runtime,
        *((exemplar.seconds, exemplar.points) for exemplar in exemplars),
    ]
    digest = hashlib.sha256(encoder.content + repr(key).encode()).hexdigest()
    path = _get_directory() / f"{digest[:32]}.npz"
    with suppress(OSError):  # Another process may evict the entry meanwhile.
        if has_valid_checksum(path):
            with np.load(path) as stored:
                return Embeddings(**stored)
    embeddings = encoder.embed_exemplars(exemplars)
    np.savez(content := io.BytesIO(), **vars(embeddings))
    with suppress(Failure, OSError):  # On a full or read-only disk, they are embedded again next time.
        create_directory(path.parent, private=True)
        write_with_checksum(path, content.getvalue())
        entries = sorted(path.parent.glob("*.npz"), key=lambda entry: -entry.stat().st_mtime_ns)
        for entry in entries[MAX_CACHE_ENTRIES:]:
            entry.unlink()
            entry.with_suffix(".sha256").unlink()
    return embeddings
