"""How a client describes its context, and how that description travels in ZeroMQ subscriptions.

A client opens a session by subscribing to `@TOKEN/`, the prefix of all its private topics. It sets the
context by subscribing to `@TOKEN/VERSION JSON`, or to several `@TOKEN/VERSION.INDEX.COUNT PART` if the JSON
is long. ZeroMQ repeats subscriptions after a reconnection, and cancels them when the connection ends.
"""

import json
import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from edge_islr.recognition.context import Context
from edge_islr.recognition.spelling.context import Alphabet, SpellingContext
from edge_islr.utils.errors import BadInput, Failure

PRIVATE_PREFIX = "@"
TOKEN_PATTERN = "[A-Za-z0-9]{16,64}"
MAX_DESCRIPTION_BYTES = 1 << 19
PART_BYTES = 4096  # libzmq walks a client's subscriptions recursively, with one stack frame per byte.

SUBSCRIPTION_PATTERN = re.compile(
    (
        rf"{PRIVATE_PREFIX}(?P<token>{TOKEN_PATTERN})/"
        r"(?:(?P<version>\d{1,15})(?:\.(?P<index>\d{1,3})\.(?P<count>\d{1,3}))? (?P<part>.*))?"
    ).encode(),
    re.DOTALL,
)


class ContextDescription(BaseModel):
    """What one client expects. It is private to that client, so it must not be logged."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    expect: tuple[str, ...] | None = None
    spell: Alphabet | None = None
    candidates: tuple[str, ...] | None = Field(default=None, repr=False)
    length: StrictInt | None = None

    @cached_property
    def context(self) -> Context:
        return None if self.expect is None else frozenset(self.expect)

    def build_spelling_context(self) -> SpellingContext | None:
        return SpellingContext(self.spell, self.candidates, self.length) if self.spell else None


DEFAULT_DESCRIPTION = ContextDescription()


def describe_context(
    expect: Collection[str] | None = None,
    spell: Alphabet | None = None,
    candidates: Collection[str] | None = None,
    length: int | None = None,
) -> ContextDescription:
    """Return the description with its candidates in canonical order. Raises BadInput for an invalid one."""
    if isinstance(expect, str):
        raise TypeError(f"expect takes a list of labels, not one string ({expect!r})")
    if spell is None:
        if candidates is not None or length is not None:
            raise BadInput("`candidates` and `length` apply to spelling. Set `spell` to letters or digits.")
        return ContextDescription(expect=None if expect is None else tuple(expect))
    if expect is not None:
        raise BadInput("A context either expects labels or spells. Give `expect` or `spell`, not both.")
    context = SpellingContext(spell, candidates, length)
    return ContextDescription(spell=spell, candidates=context.candidates, length=length)


def parse_description(content: bytes) -> ContextDescription:
    require_description_size(len(content))
    try:
        return ContextDescription.model_validate_json(content)
    except ValidationError as error:
        # The cause is suppressed, since its text quotes the input.
        raise BadInput(
            f"Invalid context ({error.errors()[0]['msg']}). Send a JSON object whose `expect` is a list of "
            "labels (null for all), or whose `spell` is letters or digits, with an optional list of strings "
            "as `candidates` and an optional integer as `length`."
        ) from None


def encode_description(description: ContextDescription) -> bytes:
    fields = description.model_dump(exclude_defaults=True)
    content = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    require_description_size(len(content))
    return content


def require_description_size(byte_count: int) -> None:
    if byte_count > MAX_DESCRIPTION_BYTES:
        raise BadInput(f"The context's JSON exceeds {MAX_DESCRIPTION_BYTES} bytes. Send a shorter list.")


def get_session_prefix(token: str) -> str:
    return f"{PRIVATE_PREFIX}{token}/"


def build_subscriptions(token: str, version: int, content: bytes) -> list[bytes]:
    """Return the subscriptions that set a session's context to the encoded description `content`."""
    parts = [content[start : start + PART_BYTES] for start in range(0, len(content), PART_BYTES)]
    return [
        f"{get_session_prefix(token)}{version}.{index}.{len(parts)} ".encode() + part
        for index, part in enumerate(parts)
    ]


def encode_refusal(error: Failure) -> dict[str, str]:
    return {"cause": "invalid" if isinstance(error, BadInput) else "busy", "message": str(error)}


def decode_refusal(refusal: dict[str, Any]) -> Failure:
    return (BadInput if refusal["cause"] == "invalid" else Failure)(refusal["message"])


class DescriptionAssembler:
    """Joins the parts of one session's newest description, which may arrive in any order."""

    def __init__(self) -> None:
        self._version = -1
        self._parts: dict[int, bytes] | None = None

    def add_part(self, version: int, index: int, count: int, part: bytes) -> bytes | None:
        """Return the description once, when it is complete or has exceeded MAX_DESCRIPTION_BYTES."""
        if version > self._version:
            self._version = version
            self._parts = {}
        if version < self._version or self._parts is None:
            return None
        parts = self._parts
        parts[index] = part
        if len(parts) < count and sum(map(len, parts.values())) <= MAX_DESCRIPTION_BYTES:
            return None
        self._parts = None
        return b"".join(parts[index] for index in sorted(parts))
