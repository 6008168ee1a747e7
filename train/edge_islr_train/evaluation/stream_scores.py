"""Event-level metrics of a stream: published events against annotated signs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spotter import Event
from edge_islr_train.evaluation.splicing import SignAnnotation

CALIBRATION_BIN_COUNT = 10

Outcome = tuple[Event, SignAnnotation | None]
"""An event, and the sign that it matches."""


@dataclass(frozen=True)
class StreamResult:
    signs: list[SignAnnotation]
    """The stream's signs that the model knows and the context expects."""
    events: list[Event]
    seconds: float
    outside_signs: Sequence[SignAnnotation] = ()
    """The stream's other signs. A word for one of them is a false event."""


def compute_overlap_s(event: Event, sign: SignAnnotation) -> float:
    return min(event.end, sign.end) - max(event.start, sign.start)


def match_events(events: Sequence[Event], signs: Sequence[SignAnnotation]) -> list[SignAnnotation | None]:
    """Return, for each event, the overlapping sign with its top-1 label, or None. Each sign matches once."""
    unmatched = list(signs)
    matches = []
    for event in events:
        overlaps = [
            (compute_overlap_s(event, sign), sign) for sign in unmatched if sign.label == event.guess.best
        ]
        overlap_s, sign = max(overlaps, key=lambda pair: pair[0], default=(0.0, None))
        matches.append(sign if overlap_s > 0 else None)
        if sign and overlap_s > 0:
            unmatched.remove(sign)
    return matches


def count_sign_outcomes(stream: StreamResult, outcomes: Sequence[Outcome]) -> Counter[str]:
    """Count the signs that got a `wrong` word, an `outside` word, or only a correct first `suggestion`.

    An event that is not a hit belongs to the sign that it overlaps most.
    """
    hit_signs = {sign for event, sign in outcomes if event.topic == "sign"}
    signs = [*stream.signs, *stream.outside_signs]
    found = set()
    for event, matched_sign in outcomes:
        if matched_sign and event.topic == "sign":
            continue
        sign = max(signs, key=partial(compute_overlap_s, event), default=None)
        if sign is None or compute_overlap_s(event, sign) <= 0:
            continue
        if event.topic == "sign" and event.guess.best != sign.label:
            found.add(("outside" if sign in stream.outside_signs else "wrong", sign))
        elif event.guess.suggestions[:1] == [sign.label] and sign not in hit_signs:
            found.add(("suggestion", sign))
    return Counter(outcome for outcome, _ in found)


def compute_edit_distance(hypothesis: Sequence[str], reference: Sequence[str]) -> int:
    row = list(range(len(reference) + 1))
    for label in hypothesis:
        previous_row, row = row, [row[0] + 1]
        for column, expected in enumerate(reference):
            row.append(
                min(previous_row[column] + (label != expected), previous_row[column + 1] + 1, row[column] + 1)
            )
    return row[-1]


def compute_calibration_error(confidences: Array, is_correct: Array) -> float:
    """Return the expected calibration error (ECE) over equal-width confidence bins."""
    bins = np.minimum((confidences * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins))


def score_streams(streams: Sequence[StreamResult]) -> dict[str, Any]:
    edit_count = 0
    outcomes: list[Outcome] = []
    sign_outcomes: Counter[str] = Counter()
    for stream in streams:
        accepted = [event for event in stream.events if event.topic == "sign"]
        events = accepted + [event for event in stream.events if event.topic == "unknown"]
        # A `not_expected` event that names its outside sign is correct for the calibration error.
        matches = match_events(events, [*stream.signs, *stream.outside_signs])
        stream_outcomes = list(zip(events, matches, strict=True))
        outcomes += stream_outcomes
        sign_outcomes += count_sign_outcomes(stream, stream_outcomes)
        edit_count += compute_edit_distance([e.guess.best for e in accepted], [s.label for s in stream.signs])
    hits = [(event, sign) for event, sign in outcomes if sign and event.topic == "sign"]
    sign_count = sum(len(stream.signs) for stream in streams)
    outside_count = sum(len(stream.outside_signs) for stream in streams)
    event_count = sum(event.topic == "sign" for event, _ in outcomes)
    hours = sum(stream.seconds for stream in streams) / 3600
    delays_ms = [1e3 * (event.at - sign.at_rest) for event, sign in hits if sign.at_rest is not None]
    median, p95 = np.percentile(delays_ms, [50, 95]).round(1).tolist() if delays_ms else (None, None)
    confidences = np.array([(event.guess.confidence, bool(sign)) for event, sign in outcomes])
    return {
        "precision": len(hits) / max(event_count, 1),
        "recall": len(hits) / max(sign_count, 1),
        "f1": 2 * len(hits) / max(sign_count + event_count, 1),
        "recall_with_suggestions": (len(hits) + sign_outcomes["suggestion"]) / max(sign_count, 1),
        "wrong_word_rate": sign_outcomes["wrong"] / max(sign_count, 1),
        "outside_word_rate": sign_outcomes["outside"] / outside_count if outside_count else None,
        "word_error_rate": edit_count / sign_count if sign_count else None,
        "false_events_per_hour": (event_count - len(hits)) / hours if hours else None,
        "hours": hours,
        "delay_ms": {"median": median, "p95": p95, "signs": len(delays_ms)},
        "calibration_error": compute_calibration_error(*confidences.T) if outcomes else None,
        "signs": sign_count,
        "outside_signs": outside_count,
        "events": event_count,
        "false_events": event_count - len(hits),
        "unknown_events": len(outcomes) - event_count,
    }
