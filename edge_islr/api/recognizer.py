"""Recognising files and frames in this process, with no daemon."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from edge_islr.capture.frame import CLOCKWISE_ROTATIONS, validate_frame_size
from edge_islr.core.config_file import load_config
from edge_islr.core.skeleton import Array
from edge_islr.daemon.sockets.context_requests import describe_context
from edge_islr.daemon.stages.event_router import is_after
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import resolve_context
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spelling.context import Alphabet, SpellingContext
from edge_islr.recognition.spelling.model import DEFAULT_HANDSHAPE_MODEL_PATH, HandshapeModel
from edge_islr.recognition.spelling.speller import Speller, SpellingEvent
from edge_islr.recognition.spotter import Event, Spotter
from edge_islr.recognition.verification import Verdict, verify_label
from edge_islr.recognition.visit_speller import VisitFilter, detect_entries, spell_frame
from edge_islr.utils.errors import BadInput

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class EntryEvent(SpellingEvent):
    """A `spelling`, `text` or `unknown` event of a spelling context."""

    @property
    def guess(self) -> Guess:
        """Its `label` is the accepted entry, or None."""
        label = self.text if self.topic == "text" else None
        return Guess(label, self.confidence, self.top, reason=self.reason, suggestions=self.suggestions)


class Recognizer:
    """Recognises signs in files and images. It is not thread-safe. Invalid input raises `BadInput`."""

    _last_t: float
    _spelled_until: float
    """The stream time until which the motion was spelling, and so is no sign."""

    def __init__(
        self,
        model: FilePath | None = None,
        *,
        config: FilePath | None = None,
        expect: Collection[str] | None = None,
        spell: Alphabet | None = None,
        candidates: Collection[str] | None = None,
        length: int | None = None,
    ) -> None:
        spelling_context = describe_context(expect, spell, candidates, length).build_spelling_context()
        self._config = load_config(Path(config) if config else None, model=model)
        self._classifier = Classifier(self._config)
        face = self._classifier.info.features.uses_face
        # Files and the stream have a tracker each, so that a file does not disturb a stream in progress.
        self._file_reader = ClipReader(self._config, face=face)
        self._stream_reader = ClipReader(self._config, face=face)
        self._context = resolve_context(expect, self.labels)
        self._speller = Speller(self._handshape_model, spelling_context) if spelling_context else None
        self._reset_stream()

    @property
    def expect(self) -> Collection[str] | None:
        """The expected labels, or None for all. In a stream, a change holds from the next sign.

        Setting it ends spelling.
        """
        return self._context

    @expect.setter
    def expect(self, labels: Collection[str] | None) -> None:
        self._context = resolve_context(labels, self.labels)
        self._speller = None
        self._spotter.set_contexts([self._context])

    def spell(
        self, alphabet: Alphabet, candidates: Collection[str] | None = None, length: int | None = None
    ) -> None:
        """Read spelled entries instead of signs, in files and in the stream, until `expect` is set.

        `candidates` are the allowed entries, and `length` is the number of characters of an entry.
        """
        context = SpellingContext(alphabet, candidates, length)
        if not self._speller or self._speller.context != context:
            is_mid_stream = self._last_t > -math.inf
            self._speller = Speller(self._handshape_model, context, may_start_mid_entry=is_mid_stream)
        self._context = None
        self._spotter.set_contexts([])

    @property
    def labels(self) -> tuple[str, ...]:
        return self._classifier.labels

    def recognize(self, file: FilePath) -> Guess:
        """Classify the single sign in a video or a landmark clip or, when spelling, its single entry."""
        if not self._speller:
            return self._classifier.classify_clip(self._file_reader.read_clip(Path(file)), self._context)
        entries = [entry for entry in self.read_entries(file) if entry.reason != "unknown_sign"]
        if len(entries) == 1:
            return entries[0].guess
        return Guess(None, 0, [], reason="ambiguous" if entries else "unknown_sign")

    def read_entries(self, file: FilePath) -> list[EntryEvent]:
        """Return a `text` or `unknown` event for each spelled entry in a video or a landmark clip."""
        if not self._speller:
            raise BadInput("read_entries needs a spelling context. Call spell() first.")
        speller = Speller(self._handshape_model, self._speller.context)
        clip = self._file_reader.read_clip(Path(file))
        return [
            EntryEvent(**vars(event)) for event in detect_entries(speller, self._config.camera.area, clip)
        ]

    def check(self, file: FilePath, label: str) -> Verdict:
        """Verify whether the file shows the sign `label`."""
        clip = self._file_reader.read_clip(Path(file))
        return verify_label(self._classifier, clip, self._classifier.classify_clip(clip), label)

    def push(self, picture: Array, t: float) -> list[Event | EntryEvent]:
        """Process `picture`, a (height, width, 3) uint8 RGB image at `t` seconds, and return its events."""
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
            raise BadInput(
                f"`picture` must be (height, width, 3) uint8 RGB, not {picture.shape} {picture.dtype}."
            )
        if not self._last_t < t < math.inf:
            raise BadInput(
                f"`t` must be finite and increasing, got {t} after {self._last_t}. "
                "Call finish() between streams."
            )
        validate_frame_size("The picture", picture.shape[1], picture.shape[0])
        image = CLOCKWISE_ROTATIONS[self._config.camera.rotate].transform_image(picture)
        self._last_t = t
        # The image is made contiguous once, or OpenCV would copy it for each crop.
        tracker = self._stream_reader.tracker
        landmarks = tracker.track_frame(np.ascontiguousarray(image), t)
        size = (image.shape[1], image.shape[0])
        sign_events = self._spotter.push(t, landmarks, size, tracker.track)
        frame = self._visit_filter.filter_frame(t, landmarks, size)
        spelling_events = spell_frame(self._speller, frame) if self._speller else []
        if spelling_events or (self._speller and self._speller.is_spelling):
            self._spelled_until = t
        return self._merge_events(sign_events, spelling_events)

    def finish(self) -> list[Event | EntryEvent]:
        """End the stream: return the events of any sign or entry in progress, and reset for another."""
        events = self._merge_events(
            self._spotter.finish_stream(), self._speller.finish_stream() if self._speller else []
        )
        if self._last_t > -math.inf:
            self._stream_reader.tracker.reset()
        if self._speller:
            self._speller = Speller(self._handshape_model, self._speller.context)
        self._reset_stream()
        return events

    @cached_property
    def _handshape_model(self) -> HandshapeModel:
        return HandshapeModel(self._config.recognition.handshape_model or DEFAULT_HANDSHAPE_MODEL_PATH)

    def _merge_events(
        self, sign_events: list[Event], spelling_events: list[SpellingEvent]
    ) -> list[Event | EntryEvent]:
        return [
            *(event for event in sign_events if is_after(event, self._spelled_until)),
            *(EntryEvent(**vars(event)) for event in spelling_events),
        ]

    def _reset_stream(self) -> None:
        contexts = [] if self._speller else [self._context]
        self._spotter = Spotter(self._classifier, self._config, contexts=contexts)
        self._visit_filter = VisitFilter(self._spotter.presence)
        self._spelled_until = -math.inf
        self._last_t = -math.inf
