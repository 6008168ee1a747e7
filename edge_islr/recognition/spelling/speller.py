"""Turns a stream of landmarks into the `spelling`, `text` and `unknown` events of one context."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, WRISTS, Array
from edge_islr.features.body import ALWAYS_RAISED_OFFSET, RAISED_MAX_OFFSET, BodyFrame, fit_body_frame
from edge_islr.recognition.prediction import Reason
from edge_islr.recognition.spelling.context import MAX_ENTRY_LENGTH, SpellingContext
from edge_islr.recognition.spelling.entry import Entry
from edge_islr.recognition.spelling.matching import Matcher, Ranking
from edge_islr.recognition.spelling.model import HandshapeModel
from edge_islr.recognition.spelling.parameters import DECODER, ENTRY


@dataclass(frozen=True)
class SpellingEvent:
    topic: Literal["spelling", "text", "unknown"]
    context: SpellingContext
    text: str = field(repr=False)
    """The characters so far for `spelling`, the accepted entry for `text`, and "" for `unknown`."""
    start: float
    end: float
    at: float
    """The stream time of the latest frame when the decision was made."""
    confidence: float = 0
    top: list[tuple[str, float]] = field(default_factory=list, repr=False)
    reason: Reason | None = None
    suggestions: list[str] = field(default_factory=list, repr=False)

    def to_fields(self) -> dict[str, Any]:
        """Return the event's fields as they are published."""
        times = {"start": self.start, "end": self.end, "at": self.at}
        if self.topic == "spelling":
            return {"text": self.text} | times
        outcome: dict[str, Any] = {"text": self.text}
        if self.topic == "unknown":
            outcome = {"reason": self.reason, "suggestions": self.suggestions}
        return outcome | {"confidence": self.confidence, "top": self.top} | times


class Speller:
    """It uses only the frames' timestamps, so a recording gives the same events at any playback speed.

    Every entry that gave a `spelling` event ends with one `text` or `unknown` event, unless `reset` drops it.
    """

    def __init__(
        self, model: HandshapeModel, context: SpellingContext, *, may_start_mid_entry: bool = False
    ) -> None:
        """`may_start_mid_entry` is for live streams, where an entry in the first frames may be incomplete.

        Raises BadInput if `model` lacks the context's alphabet.
        """
        self.context = context
        self._model = model
        self._matcher = Matcher(context, model.get_alphabet(context.alphabet).characters)
        self.reset()
        self._may_start_mid_entry = may_start_mid_entry

    @property
    def is_spelling(self) -> bool:
        """Whether an entry is under way and has given a `spelling` event."""
        return self._echoed_text is not None

    def reset(self) -> None:
        """Drop the unfinished entry without an event. Call it for a new visit, or after lost frames."""
        self._entry: Entry | None = None
        self._echoed_text: str | None = None
        self._body: BodyFrame | None = None
        self._raised_threshold = RAISED_MAX_OFFSET
        self._side = 0
        self._unoccluded_t = math.inf
        self._was_occluded = False
        self._lowered_t: float | None = None
        self._t = -math.inf
        self._body_t = -math.inf
        self._may_start_mid_entry = True

    def push(self, t: float, xy: Array, size: tuple[int, int]) -> list[SpellingEvent]:
        """Process one frame's (543, 2) landmarks, and return the events that it completes."""
        if t <= self._t:
            return []
        events = []
        if self._body and t - self._body_t > ENTRY.lost_timeout_s:
            events = self.finish_stream()
        self._t = t
        if body := fit_body_frame(xy[None], size):
            self._body = body
            self._body_t = t
        if self._body is None:
            self._may_start_mid_entry &= bool(np.isfinite(xy[HAND_ROWS]).any())
            return events
        hands = xy[HAND_ROWS] @ np.array([size[0], 1j * size[1]])
        offsets = self._compute_offsets(hands, size)
        side = self._select_side(hands, offsets, size)
        if side is not None and offsets[side] < self._raised_threshold:
            self._unoccluded_t = t
            return events + self._extend_entry(hands[side], size)
        # Without the hand, the pose's wrists show whether the arm is still raised.
        wrist_offsets = self._body.compute_vertical_offset(xy[WRISTS])
        is_raised = wrist_offsets < self._raised_threshold
        is_occluded = side is None and bool(is_raised[self._side] if self._entry else is_raised.any())
        self._unoccluded_t = min(self._unoccluded_t, t) if is_occluded else t
        self._was_occluded |= t - self._unoccluded_t > ENTRY.max_occlusion_s
        if self._entry is None:
            self._may_start_mid_entry &= is_occluded
            self._was_occluded &= is_occluded
            return events
        is_lowered = side is not None or bool((wrist_offsets >= self._raised_threshold).all())
        if is_lowered and self._lowered_t is None:
            self._lowered_t = t
        if self._lowered_t is not None and t - self._lowered_t >= ENTRY.lowered_timeout_s:
            return events + self._close_entry(is_truncated=False)
        if t - self._entry.last_t >= (ENTRY.occluded_timeout_s if is_occluded else ENTRY.lost_timeout_s):
            return events + self._close_entry(is_truncated=is_occluded or self._body_t < t)
        return events

    def finish_stream(self) -> list[SpellingEvent]:
        """End the unfinished entry and reset. If the hand was not lowered, the entry is `unknown`."""
        events = self._close_entry(is_truncated=self._lowered_t is None)
        self.reset()
        return events

    def _compute_offsets(self, hands: Array, size: tuple[int, int]) -> Array:
        """Return each hand's distance below the neck in shoulder widths, or infinity if it is missing."""
        assert self._body
        # The wrist is the higher point of a hand that points down, as in M, N and Q.
        pixels = hands[..., [0, KNUCKLE]].imag.min(-1)
        offsets = (pixels / size[1] - self._body.origin[1]) * self._body.scale[1]
        return np.where(np.isfinite(hands).all(-1), offsets, np.inf)

    def _select_side(self, hands: Array, offsets: Array, size: tuple[int, int]) -> int | None:
        """Return the index of the spelling hand, or None if it is not tracked."""
        assert self._body
        highest = int(offsets.argmin())
        if np.isinf(offsets[highest]):
            return None
        if self._entry:
            # The tracker may swap the sides, so the hand is followed by its position.
            distances = np.abs(hands[:, 0] - self._entry.last_hand[0]) * self._body.scale[0] / size[0]
            distances[np.isinf(offsets)] = np.inf
            nearest = int(distances.argmin())
            is_same_hand = nearest == self._side or distances[nearest] < ENTRY.max_hand_jump
            if is_same_hand and (
                self.is_spelling or offsets[nearest] < offsets[highest] + ENTRY.hand_switch_margin
            ):
                self._side = nearest
                return nearest
            if self.is_spelling:
                return None
            self._entry = None
        self._side = highest
        return highest

    def _extend_entry(self, hand: Array, size: tuple[int, int]) -> list[SpellingEvent]:
        self._lowered_t = None
        if self._entry is None:
            self._entry = Entry(self._model, self.context.alphabet, self._t, hand)
            return []
        entry = self._entry
        entry.push(self._t, hand)
        text = entry.get_text()
        if self._t - entry.first_t > ENTRY.max_duration_s or len(text) > MAX_ENTRY_LENGTH:
            return self._close_entry(is_truncated=True)
        if text == (self._echoed_text or ""):
            return []
        self._echoed_text = text
        segments = entry.list_character_segments()
        if not segments:
            return [SpellingEvent("spelling", self.context, text, self._t, self._t, self._t)]
        offset = self._compute_offsets(entry.get_step_hand(segments[-1].start), size)
        self._raised_threshold = float(
            np.clip(offset + ENTRY.lowering_distance, ALWAYS_RAISED_OFFSET, RAISED_MAX_OFFSET)
        )
        start = entry.get_step_time(segments[0].start)
        return [SpellingEvent("spelling", self.context, text, start, self._t, self._t)]

    def _close_entry(self, *, is_truncated: bool) -> list[SpellingEvent]:
        entry = self._entry
        was_echoed = self.is_spelling
        may_lack_start = self._may_start_mid_entry
        self._entry = None
        self._echoed_text = None
        self._lowered_t = None
        self._may_start_mid_entry = is_truncated and was_echoed
        is_truncated |= self._was_occluded
        self._was_occluded = False
        if entry is None:
            return []
        entry.flush()
        segments = entry.list_character_segments()
        if not segments:
            times = (entry.first_t, entry.last_t, self._t)
            return [SpellingEvent("unknown", self.context, "", *times, reason="unknown_sign")] * was_echoed
        start = entry.get_step_time(segments[0].start)
        end = entry.get_step_time(segments[-1].stop - 1)
        is_truncated |= may_lack_start and start - entry.first_t < ENTRY.min_lead_in_s
        ranking = self._matcher.rank_strings(entry.build_network())
        spelling_probability = entry.compute_spelling_probability()
        top = [(text, probability * spelling_probability) for text, probability in ranking.top]
        confidence = top[0][1] if top else 0.0
        if (
            ranking.is_decisive
            and spelling_probability >= DECODER.min_spelling_probability
            and not is_truncated
        ):
            return [SpellingEvent("text", self.context, top[0][0], start, end, self._t, confidence, top)]
        reason = _get_rejection_reason(ranking, spelling_probability, is_truncated)
        suggestions = [] if reason == "unknown_sign" else [text for text, _ in top]
        return [
            SpellingEvent(
                "unknown", self.context, "", start, end, self._t, confidence, top, reason, suggestions
            )
        ]


def _get_rejection_reason(ranking: Ranking, spelling_probability: float, is_truncated: bool) -> Reason:
    if spelling_probability < 0.5:
        return "unknown_sign"
    if is_truncated:
        return "hands_lost"
    return "not_expected" if ranking.outside_probability > 0.5 else "ambiguous"


def spell_clip(model: HandshapeModel, context: SpellingContext, clip: Clip) -> list[SpellingEvent]:
    """Return all events of a whole recording."""
    speller = Speller(model, context)
    events = [
        event
        for t, xy in zip(clip.t.tolist(), clip.xy, strict=True)
        for event in speller.push(t, xy, clip.size)
    ]
    return events + speller.finish_stream()
