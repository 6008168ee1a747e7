"""One Speller for each distinct spelling context. They are built on a worker thread, as is their model."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from edge_islr.daemon.sockets.context_requests import ContextDescription
from edge_islr.recognition.spelling.model import HandshapeModel
from edge_islr.recognition.spelling.speller import Speller, SpellingEvent
from edge_islr.recognition.visit_speller import VisitFrame, spell_frame
from edge_islr.utils.errors import BadInput

MAX_BACKLOG_FRAMES = 150  # The frames that are buffered for a Speller while it is being built.

log = logging.getLogger(__name__)


@dataclass
class _Decoder:
    speller: Future[Speller | None]
    tokens: list[str] = field(default_factory=list)
    backlog: deque[VisitFrame] = field(default_factory=deque)
    has_lost_frames: bool = False

    def get_speller(self) -> Speller | None:
        return self.speller.result() if self.speller.done() else None

    def push(self, frame: VisitFrame) -> list[SpellingEvent]:
        # A backlog must not give one visit's entry to the next visit.
        if self.backlog and (frame.is_boundary or len(self.backlog) >= MAX_BACKLOG_FRAMES):
            self.backlog.clear()
            self.has_lost_frames = True
        self.backlog.append(frame)
        speller = self.get_speller()
        if not speller:
            return []
        if self.has_lost_frames:
            self.has_lost_frames = False
            speller.reset()
        events = [event for buffered in self.backlog for event in spell_frame(speller, buffered)]
        self.backlog.clear()
        return events


class SpellerPool:
    def __init__(self, load_model: Callable[[], HandshapeModel], *, may_start_mid_entry: bool) -> None:
        """`load_model` is called once, for the first spelling context."""
        self.tokens: set[str] = set()
        """The sessions that spell."""
        self._load_model = cache(load_model)
        self._may_start_mid_entry = may_start_mid_entry
        self._decoders: dict[ContextDescription, _Decoder] = {}
        self._executor = ThreadPoolExecutor(1)

    @property
    def is_ready(self) -> bool:
        return all(decoder.speller.done() for decoder in self._decoders.values())

    def set_descriptions(self, descriptions: Mapping[str, ContextDescription]) -> None:
        """Take each session's context by its token, and drop the Spellers that no session uses."""
        tokens_by_description: dict[ContextDescription, list[str]] = {}
        for token, description in descriptions.items():
            if description.spell:
                tokens_by_description.setdefault(description, []).append(token)
        for description in self._decoders.keys() - tokens_by_description.keys():
            self._decoders.pop(description).speller.cancel()
        for description, tokens in tokens_by_description.items():
            if description not in self._decoders:
                self._decoders[description] = _Decoder(self._submit_speller(description))
            self._decoders[description].tokens = tokens
        self.tokens = {token for decoder in self._decoders.values() for token in decoder.tokens}

    def switch_model(self, load_model: Callable[[], HandshapeModel]) -> None:
        """Rebuild the Spellers with another model. The rest of an unfinished entry gives `unknown`."""
        if load_model is self._load_model.__wrapped__:
            return
        self._load_model = cache(load_model)
        for description, decoder in self._decoders.items():
            decoder.speller = self._submit_speller(description)

    def push(self, frame: VisitFrame) -> Iterator[tuple[SpellingEvent, list[str]]]:
        """Yield the events that `frame` completes, each with the tokens of the sessions that get it."""
        self._may_start_mid_entry = True
        for decoder in self._decoders.values():
            for event in decoder.push(frame):
                yield event, decoder.tokens

    def finish_stream(self) -> Iterator[tuple[SpellingEvent, list[str]]]:
        for decoder in self._decoders.values():
            if speller := decoder.get_speller():
                for event in speller.finish_stream():
                    yield event, decoder.tokens

    def list_tokens_in_entry(self) -> list[str]:
        """Return the sessions whose entry is under way."""
        return [
            token
            for decoder in self._decoders.values()
            if (speller := decoder.get_speller()) and speller.is_spelling
            for token in decoder.tokens
        ]

    def _submit_speller(self, description: ContextDescription) -> Future[Speller | None]:
        return self._executor.submit(_build_speller, self._load_model, description, self._may_start_mid_entry)


def _build_speller(
    load_model: Callable[[], HandshapeModel], description: ContextDescription, may_start_mid_entry: bool
) -> Speller | None:
    context = description.build_spelling_context()
    assert context
    try:
        return Speller(load_model(), context, may_start_mid_entry=may_start_mid_entry)
    except BadInput as error:  # Signs are still recognised for the other sessions.
        log.error("A subscriber's spelling context gets no events: %s", error)
        return None
