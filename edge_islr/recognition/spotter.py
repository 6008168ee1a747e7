"""Sign spotting: turns a stream of landmarks into events, for several contexts at once."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import Array
from edge_islr.core.track import Track
from edge_islr.features.impute import MAX_GAP_S
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.parameters import DECODER, SEGMENTATION
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.scorer import Query
from edge_islr.recognition.segment_decoder import Segment, SegmentDecoder, UnknownMotionHistory
from edge_islr.recognition.segmenter import RaisedInterval, Segmenter
from edge_islr.recognition.window_selection import Window

State = Literal["nobody", "resting", "signing", "badly_framed"]


@dataclass(frozen=True)
class Event:
    topic: Literal["sign", "unknown", "partial"]
    guess: Guess
    start: float
    end: float
    at: float
    """The stream time of the latest frame when the decision was made."""
    context: Context = None
    """The expected labels that the decision was made with."""
    query: Query | None = field(default=None, compare=False, repr=False)
    """The input of the confidence model, for calibration."""

    def to_fields(self) -> dict[str, Any]:
        """Return the event's fields as they are published."""
        outcome: dict[str, Any] = {"label": self.guess.best}
        if self.topic == "unknown":
            outcome = {"reason": self.guess.reason, "suggestions": self.guess.suggestions}
        times = {"start": self.start, "end": self.end, "at": self.at}
        return outcome | {"confidence": self.guess.confidence, "top": self.guess.top} | times


class Spotter:
    """It uses only the frames' timestamps, so a recording gives the same events at any playback speed.

    Each context has its own decoder and gets its own events, which the other contexts do not affect.
    """

    def __init__(
        self,
        classifier: Classifier,
        config: Config,
        *,
        contexts: Iterable[Context] = (None,),
        may_start_mid_sign: bool = False,
    ) -> None:
        """`may_start_mid_sign` is for live streams: a sign in the first frames, or after a gap, has lost its
        beginning.
        """
        self._segmenter = Segmenter(config.camera.area, config.recognition.buffer_seconds)
        self.presence = self._segmenter.presence
        self._classifier = classifier
        self._may_start_mid_sign = may_start_mid_sign
        self._segment: Segment | None = None
        self._histories: dict[Context, UnknownMotionHistory] = {}
        self._decoders: dict[Context, SegmentDecoder] = {}
        self._first_t = self._t = self._last_classified_t = -math.inf
        self._is_static = False
        self.set_contexts(contexts)

    @property
    def state(self) -> State:
        if self.presence.visibility != "good":
            return "nobody" if self.presence.visibility == "nobody" else "badly_framed"
        return "signing" if self._segment and not self._is_static else "resting"

    def set_contexts(self, contexts: Iterable[Context]) -> None:
        """Replace the contexts. A new one decides all that no earlier context has given an event for."""
        ordered = sorted(contexts, key=lambda context: context is not None)  # The default is decoded first.
        self._histories = {
            context: self._histories.get(context) or UnknownMotionHistory() for context in ordered
        }
        if self._segment:
            self._update_decoders(self._segment)

    def switch_classifier(self, classifier: Classifier, config: Config) -> None:
        """Switch to another model and config. The old model finishes the current segment."""
        self._classifier = classifier
        self._segmenter.set_limits(config.camera.area, config.recognition.buffer_seconds)

    def mark_discontinuity(self) -> None:
        """Record that frames were lost. Half a sign can resemble another sign, so both halves are dropped."""
        self._segmenter.reset()
        self._segment = None
        self._may_start_mid_sign = True
        self._t = -math.inf

    def push(self, t: float, xy: Array, size: tuple[int, int], track: Track | None = None) -> list[Event]:
        """Process one frame's (543, 2) landmarks, and return the events that it completes."""
        if self._may_start_mid_sign and t - self._t > MAX_GAP_S:
            self.mark_discontinuity()
        events = self._close_truncated(self._segmenter.push(t, xy, size, track))
        if self.presence.is_new_visit:
            self._histories = {context: UnknownMotionHistory() for context in self._histories}
        if self._t == -math.inf:
            self._first_t = t
        self._t = t
        if self._segmenter.interval:
            events += self._advance_segment(self._segmenter.interval, t)
        return events

    def finish_stream(self) -> list[Event]:
        """Return the events of the unfinished segment, and empty the buffer."""
        return self._close_truncated(self._segmenter.reset())

    def _update_decoders(self, segment: Segment) -> None:
        segment.contexts = list(self._histories)
        leader = max(self._decoders.values(), key=lambda decoder: decoder.uncommitted_start, default=None)
        for context in self._histories.keys() - self._decoders.keys():
            self._decoders[context] = SegmentDecoder(segment, context, self._histories[context])
            if leader:
                self._decoders[context].continue_from(leader)
        self._decoders = {context: self._decoders[context] for context in self._histories}

    def _advance_segment(self, interval: RaisedInterval, t: float) -> list[Event]:
        if not self._segment:
            has_start = not self._may_start_mid_sign or t - self._first_t > SEGMENTATION.rest_timeout_s
            self._segment = Segment(self._classifier, interval, has_start, ())
            self._decoders = {}
            self._update_decoders(self._segment)
            self._last_classified_t = t
            self._is_static = False
        if interval.is_over:
            if interval.just_lowered or not interval.is_down or not self._segment.classifier.window_lengths_s:
                self._classify_windows(min(t, interval.end + SEGMENTATION.rest_timeout_s))
            self._segment = None
            return self._collect_events(SegmentDecoder.close)
        if not interval.just_lowered and (interval.is_down or t - self._last_classified_t < DECODER.period_s):
            return []
        self._last_classified_t = t
        if interval.just_lowered:
            self._classify_windows(t)
            return self._collect_events(lambda decoder: decoder.commit_if_complete(t))
        self._is_static = self._segment.is_static(t)
        best_windows = {} if self._is_static else self._classify_windows(t)
        events = self._collect_events(lambda decoder: decoder.commit_expired(t))
        decided = {event.context for event in events}
        return events + [
            Event("partial", best.guess, best.start, t, t, context)
            for context, best in best_windows.items()
            if best and context not in decided
        ]

    def _close_truncated(self, interval: RaisedInterval | None) -> list[Event]:
        if not (interval and self._segment):
            return []
        self._segment = None
        if self._last_classified_t < interval.end:
            self._classify_windows(self._t)
        return self._collect_events(SegmentDecoder.close)

    def _classify_windows(self, t: float) -> dict[Context, Window | None]:
        return {context: decoder.classify_windows(t) for context, decoder in self._decoders.items()}

    def _collect_events(self, commit: Callable[[SegmentDecoder], list[Window]]) -> list[Event]:
        return [
            Event("sign" if w.guess.label else "unknown", w.guess, w.start, w.end, self._t, context, w.query)
            for context, decoder in self._decoders.items()
            for w in commit(decoder)
        ]


def detect_signs(
    classifier: Classifier, config: Config, clip: Clip, contexts: Iterable[Context] = (None,)
) -> list[Event]:
    """Return the `sign` and `unknown` events of a whole recording, in each of `contexts`."""
    spotter = Spotter(classifier, config, contexts=contexts)
    events = [
        event
        for t, xy in zip(clip.t.tolist(), clip.xy, strict=True)
        for event in spotter.push(t, xy, clip.size)
    ]
    return [event for event in [*events, *spotter.finish_stream()] if event.topic != "partial"]
