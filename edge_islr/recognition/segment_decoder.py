"""Decodes one interval of raised hands into signs and unknown motion, in one context."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from edge_islr.features.body import is_facing_camera
from edge_islr.features.edge import MARGIN_S
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.exemplar_index import WindowEvidence
from edge_islr.recognition.parameters import DECODER
from edge_islr.recognition.scorer import Query
from edge_islr.recognition.segmenter import RaisedInterval
from edge_islr.recognition.window_selection import Window, select_windows


class UnknownMotionHistory:
    """The spans of unrecognised motion since the last recognised sign. Chance matches cluster among them."""

    def __init__(self) -> None:
        self._spans: deque[tuple[float, float]] = deque(maxlen=64)

    def add_unknown(self, start: float, end: float) -> None:
        self._spans.append((start, end))

    def clear(self) -> None:
        self._spans.clear()

    def measure_unknown_s(self, t: float, pending_s: float) -> float:
        """Return `unknown_history_s` for a window that starts at `t`, after `pending_s` not yet added."""
        history_start = t - DECODER.history_s
        unknown_s = pending_s + sum(max(end - max(start, history_start), 0) for start, end in self._spans)
        return min(max(unknown_s - DECODER.grace_period_s, 0), DECODER.max_unknown_history_s)


@dataclass
class Segment:
    """What the decoders of all contexts share of one interval, so that each window is embedded once."""

    classifier: Classifier
    interval: RaisedInterval
    has_start: bool
    """False if the stream may have begun after the interval did."""
    contexts: Collection[Context]
    _end: float = math.nan
    _matches: dict[float, tuple[WindowEvidence, bool]] = field(default_factory=dict)

    @property
    def longest_window_s(self) -> float:
        return max(self.classifier.window_lengths_s, default=math.inf)

    def match_windows(self, starts: Sequence[float], end: float) -> list[tuple[WindowEvidence, bool]]:
        """Return each window's evidence, and whether it is wholly buffered and faces the camera."""
        if end != self._end:
            self._end = end
            self._matches = {}
        if missing := [start for start in starts if start not in self._matches]:
            buffer = self.interval.buffer
            clip = buffer.get_clip(min(missing) - DECODER.left_context_s)
            is_frontal = is_facing_camera(clip)
            matches = self.classifier.match_windows(clip, missing, end, self.contexts)
            for start, evidence in zip(missing, matches, strict=True):
                self._matches[start] = evidence, is_frontal and start >= buffer.t[0] - MARGIN_S - 1e-6
        return [self._matches[start] for start in starts]

    def has_motion(self, start: float, end: float) -> bool:
        return (
            self.interval.buffer.compute_motion_extent(start, end, fingers=True) >= DECODER.min_motion_extent
        )

    def is_static(self, t: float) -> bool:
        """Whether the hands have not moved for longer than the longest window."""
        start = t - self.longest_window_s
        return start > self.interval.start and not self.has_motion(start, t)

    def can_be_one_sign(self, start: float, end: float) -> bool:
        stretch = (end - start) / self.longest_window_s
        return stretch < DECODER.max_stretch or (
            stretch < DECODER.max_slow_stretch
            and self.interval.buffer.compute_speed(start) < DECODER.slow_speed
        )


class SegmentDecoder:
    """Classifies windows of several lengths as time passes, and commits the best of them as signs.

    A committed window with no label is unknown motion, or a sign outside the context. A model with no window
    lengths classifies the whole segment, once it is over.
    """

    def __init__(self, segment: Segment, context: Context, history: UnknownMotionHistory) -> None:
        self._segment = segment
        self._context = context
        self._history = history
        self._interval = segment.interval
        self._lengths = segment.classifier.window_lengths_s
        self.uncommitted_start = segment.interval.start
        self._windows: list[Window] = []
        self._last_sign: Window | None = None

    def continue_from(self, other: "SegmentDecoder") -> None:
        """Take over the part of the segment that another context's decoder has not committed."""
        self.uncommitted_start = other.uncommitted_start
        self._last_sign = other._last_sign
        self._windows = [self._rescore_window(window) for window in other._windows]

    def classify_windows(self, t: float) -> Window | None:
        """Classify the windows that end at `t`, and return the best of them."""
        if t - self.uncommitted_start < DECODER.min_sign_s:
            return None
        whole_start = self.uncommitted_start - MARGIN_S
        starts = [t - length for length in self._lengths if t - length > whole_start + DECODER.max_overlap_s]
        if not starts or self._segment.can_be_one_sign(whole_start, t):
            starts.append(whole_start)
        has_committed = self.uncommitted_start > self._interval.start
        is_rest_to_rest = self._interval.began_at_rest and self._interval.is_down and not has_committed
        windows = []
        for start, (evidence, is_valid) in zip(starts, self._segment.match_windows(starts, t), strict=True):
            query = Query(evidence, is_whole=is_rest_to_rest and start == whole_start)
            prediction = self._segment.classifier.scorer.predict_label(
                query, self._context, allow_early_exit=True
            )
            if is_valid and (self._segment.has_start or has_committed):
                windows.append(Window(start, t, prediction, query))
            else:
                windows.append(Window(start, t, prediction.reject_prediction()))
        self._windows = [*self._windows, *windows] if self._lengths else windows
        best = max(windows, key=lambda window: window.guess.confidence * window.seconds)
        return replace(best, start=max(best.start, self._interval.start))

    def commit_expired(self, t: float) -> list[Window]:
        """Commit the windows that no later window can replace."""
        if not self._lengths:
            return []
        deadline = t - DECODER.commit_delay_s
        longest_s = self._segment.longest_window_s
        committed = self._commit_signs(self._select_path(None, deadline))
        if deadline - self.uncommitted_start > 2 * longest_s and not self._segment.can_be_one_sign(
            self.uncommitted_start + DECODER.commit_delay_s, t
        ):
            committed += self._commit_remainder(deadline - longest_s, DECODER.min_unknown_s)
        return committed

    def commit_if_complete(self, t: float) -> list[Window]:
        """Call this when the hands are lowered. It commits everything if a sign ends near `t`."""
        path = self._select_path(t)
        if (
            self._lengths
            and path
            and path[-1].guess.is_recognized
            and path[-1].end > t - 2 * DECODER.max_overlap_s
        ):
            return self._commit_signs(path)
        return []

    def close(self) -> list[Window]:
        committed = self._commit_signs(self._select_path(self._interval.end))
        has_committed = self.uncommitted_start > self._interval.start
        min_duration_s = DECODER.min_unknown_s if has_committed else DECODER.min_sign_s
        return committed + self._commit_remainder(self._interval.end, min_duration_s)

    def _select_path(self, end: float | None, deadline: float = math.inf) -> list[Window]:
        """Select the best sequence of windows. Return those that end before `deadline`, each rescored with
        the unexplained motion beside it.
        """
        path = select_windows(
            [w for w in self._windows if w.guess.confidence >= DECODER.min_window_confidence]
        )
        if not path or path[0].end >= deadline:
            return []
        gap_starts = [self.uncommitted_start, *(window.end for window in path)]
        gap_ends = [*(window.start for window in path), end]
        gaps_s = map(self._measure_unexplained_s, gap_starts, gap_ends)
        return [
            self._rescore_window(window, before_s, after_s, is_first=window is path[0])
            for window, (before_s, after_s) in zip(path, pairwise(gaps_s), strict=True)
            if window.end < deadline
        ]

    def _rescore_window(
        self, window: Window, before_s: float = 0, after_s: float = 0, is_first: bool = False
    ) -> Window:
        if not window.query:
            return window
        unexplained_s = min(before_s, DECODER.max_unexplained_s) + min(after_s, DECODER.max_unexplained_s)
        history_s = self._history.measure_unknown_s(window.start, before_s) if is_first else 0
        query = replace(window.query, spotter_features=(unexplained_s, history_s))
        prediction = self._segment.classifier.scorer.predict_label(
            query, self._context, allow_early_exit=True
        )
        return Window(window.start, window.end, prediction, query)

    def _measure_unexplained_s(self, start: float, end: float | None) -> float:
        if end is None or end - start < DECODER.max_overlap_s or not self._segment.has_motion(start, end):
            return 0
        return end - start - DECODER.max_overlap_s

    def _commit_signs(self, windows: list[Window]) -> list[Window]:
        committed = []
        for window in windows:
            if window.guess.is_recognized:
                committed += self._commit_remainder(window.start, DECODER.min_unknown_s)
                if not self._is_continuation(window):
                    committed.append(replace(window, start=max(window.start, self._interval.start)))
                self._last_sign = window
                self._history.clear()
                self._advance_to(window.end)
        return committed

    def _is_continuation(self, window: Window) -> bool:
        """Whether `window` only prolongs the previous sign, with no movement back to its start."""
        previous = self._last_sign
        return (
            previous is not None
            and previous.guess.best == window.guess.best
            and self._interval.buffer.compute_motion_extent(previous.middle, window.middle, fingers=False)
            <= DECODER.min_repeat_extent
        )

    def _commit_remainder(self, end: float, min_duration_s: float) -> list[Window]:
        """Commit the time before `end` with the window that covers it best. Held hands give no window."""
        start = self.uncommitted_start
        if end - start < min_duration_s:
            return []
        windows = self._windows
        self._advance_to(end)
        if not windows or not (
            start == self._interval.start or self._segment.has_motion(start, end - DECODER.retraction_s)
        ):
            return []

        def score_coverage(window: Window) -> float:
            overlap_s = max(min(window.end, end) - max(window.start, start), 0)
            return window.guess.confidence * overlap_s**2 / window.seconds

        best = max(windows, key=score_coverage)
        gaps_s = self._measure_unexplained_s(start, best.start), self._measure_unexplained_s(best.end, end)
        best = self._rescore_window(best, *gaps_s, is_first=True)
        if best.guess.is_recognized and start <= best.middle <= end and not self._is_continuation(best):
            # The selection preferred a window that its surroundings then ruled out.
            self._last_sign = best
            self._history.clear()
            return [replace(best, start=start, end=end)]
        self._history.add_unknown(start, end)
        prediction = best.guess.reject_prediction(best.guess.suggestions)
        clip = self._interval.buffer.get_clip(start).slice_time(None, end)
        return [Window(start, end, prediction.assign_rejection_reason(clip), best.query)]

    def _advance_to(self, t: float) -> None:
        self.uncommitted_start = t
        self._windows = [window for window in self._windows if window.start >= t - DECODER.max_overlap_s]
