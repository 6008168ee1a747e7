"""Selects the best sequence of non-overlapping windows, by dynamic programming."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_islr.recognition.parameters import DECODER
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.scorer import Query


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    guess: Guess
    query: Query | None = None
    """What `guess` was computed from. None if the window cannot be a sign, whatever it resembles."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


def select_windows(windows: Sequence[Window]) -> list[Window]:
    """Maximise the confidence-weighted time that is covered. `windows` must be sorted by their ends."""
    paths: list[tuple[float, list[Window]]] = [(0.0, [])]
    for window in windows:
        candidates = []
        for score, path in paths:
            uncovered_start = max(path[-1].end, window.start) if path else window.start
            if uncovered_start - window.start <= DECODER.max_overlap_s:
                cost = _compute_split_cost(path[-1], window) if path else 0
                candidates.append(
                    (score + (window.end - uncovered_start) * window.guess.confidence - cost, path)
                )
        score, path = max(candidates, key=lambda candidate: candidate[0])
        paths.append((score, [*path, window]))
    return max(paths, key=lambda scored_path: scored_path[0])[1]


def _compute_split_cost(first: Window, second: Window) -> float:
    """One long sign is preferred to two short ones. The cost scales with duration, to suit any speed."""
    fraction = DECODER.repeat_cost if first.guess.best == second.guess.best else DECODER.split_cost
    return fraction * (first.seconds + second.seconds)
