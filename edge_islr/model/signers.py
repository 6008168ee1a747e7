"""Pseudonymous ids for a model's signers, so that a copy of the model identifies nobody.

A name is easy to guess, so a plain or salted hash would reveal it. An id is therefore an HMAC under a
secret key that stays in the user's data directory. Only that user can test a name against it.
"""

import hashlib
import hmac
import secrets
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from edge_islr.utils.files import load_secret

UNNAMED = ""  # This id stands for any number of signers whose names the data set does not give.
ANIMATION_SIGNER_ID = "lexicon-avatar"  # A lexicon's signer is no person, so its id is not keyed.


def add_signer_ids(ids: Sequence[str], names: Iterable[str]) -> list[str]:
    """Return the ids, followed by a new one for each name that is not among them.

    The new ids share one salt, since a lookup costs one HMAC per distinct salt.
    """
    salt = secrets.token_hex(4)
    # Format 1 models hold bare hashes, which become keyed ids here.
    known_ids = tuple(
        signer_id if "-" in signer_id or signer_id == UNNAMED else _create_id(signer_id, salt)
        for signer_id in ids
    )
    new_names = [name for name in sorted(set(names)) if not find_signer_indices(known_ids, name)]
    return [*known_ids, *(_create_id(_hash_name(name), salt) for name in new_names)]


def find_signer_index(ids: Sequence[str], name: str) -> int | None:
    return min(find_signer_indices(ids, name), default=None)


def find_signer_indices(ids: Sequence[str], name: str) -> set[int]:
    """Return the indices of the ids of `name`. After a merge, one signer may have several."""
    name_hash = _hash_name(name)
    return {
        indices[signer_id]
        for salt, indices in _group_ids_by_salt(tuple(ids)).items()
        if (signer_id := _create_id(name_hash, salt)) in indices
    }


@lru_cache(maxsize=4)
def _group_ids_by_salt(ids: tuple[str, ...]) -> dict[str, dict[str, int]]:
    groups: dict[str, dict[str, int]] = {}
    for index, signer_id in enumerate(ids):
        groups.setdefault(signer_id.partition("-")[0], {}).setdefault(signer_id, index)
    return groups


def can_identify_all_signers(ids: Sequence[str]) -> bool:
    """False if some signer has no name, or was recorded under another user's key."""
    person_ids = set(ids) - {ANIMATION_SIGNER_ID}
    return all(signer_id.startswith(_build_prefix(signer_id.partition("-")[0])) for signer_id in person_ids)


def _hash_name(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]


def _create_id(name_hash: str, salt: str) -> str:
    """Return a signer's id. The salt makes one signer's ids in two models unlinkable."""
    if name_hash == _hash_name(""):
        return UNNAMED
    prefix = _build_prefix(salt)
    return prefix + _compute_hmac(prefix + name_hash)


def _build_prefix(salt: str) -> str:
    """Return the salt, and a check value that tells whether an id was made with this user's key."""
    return f"{salt}-{_compute_hmac(salt)[:8]}-"


def _compute_hmac(text: str) -> str:
    return hmac.new(_load_key(), text.encode(errors="replace"), "sha256").hexdigest()[:16]


@cache
def _load_key() -> bytes:
    return load_secret("signer-key")
