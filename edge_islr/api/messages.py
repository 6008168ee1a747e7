"""The types of the daemon's messages. docs/messages.md explains the fields."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from edge_islr.recognition.spelling.context import Alphabet


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True)

    device: str | None = None
    run: str
    seq: int
    time: float
    visit: int


class Published(_Message):
    """The base class of the events."""

    topic: Literal["sign", "unknown", "partial", "spelling", "text"]
    id: str | None = None
    label: str | None = None
    display: str | None = None
    alphabet: Alphabet | None = None
    """It is set in the events of a spelling context."""
    reason: str | None = None
    suggestions: list[str] = []
    confidence: float
    top: list[tuple[str, float]]
    start: float
    end: float
    at: float
    latency_ms: float


class SignEvent(Published):
    topic: Literal["sign"] = "sign"
    label: str = Field(...)
    display: str = Field(...)


class UnknownEvent(Published):
    topic: Literal["unknown"] = "unknown"
    label: None = None
    reason: str = "unknown_sign"


class PartialEvent(Published):
    topic: Literal["partial"] = "partial"
    label: str = Field(...)


class SpellingEvent(Published):
    """The characters of an entry so far. They may still change, so they have no confidence."""

    topic: Literal["spelling"] = "spelling"
    label: None = None
    alphabet: Alphabet = Field(...)
    text: str
    confidence: float = 0
    top: list[tuple[str, float]] = []


class TextEvent(Published):
    """An accepted spelled entry."""

    topic: Literal["text"] = "text"
    label: None = None
    alphabet: Alphabet = Field(...)
    text: str


SubscriberEvent = SignEvent | UnknownEvent | PartialEvent | SpellingEvent | TextEvent
"""A type checker narrows it by `topic`, by `isinstance` and by `match`."""

_EVENT_ADAPTER: TypeAdapter[SubscriberEvent] = TypeAdapter(
    Annotated[SubscriberEvent, Field(discriminator="topic")]
)


class ModelStatus(BaseModel):
    model_config = ConfigDict(frozen=True)

    sha256: str
    labels: tuple[str, ...]


class Status(_Message):
    """A `status` message. The fields that are not declared here are in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    state: str
    framing: str | None = None
    in_visit: bool
    feedback: bool = False
    problem: str | None = None
    fps: float = 0
    model: ModelStatus | None = None
    """None until the classifier stage has loaded the model."""


def parse_event(topic: str, message: dict[str, Any]) -> SubscriberEvent:
    """Raises ValueError if `message` is not an event of `topic`."""
    defaults = {"display": message.get("label")} if topic == "sign" else {}
    return _EVENT_ADAPTER.validate_python({**defaults, **message, "topic": topic})
