"""Counts of signs and refusals, for `status` and the metrics. No label is counted."""

from collections import Counter
from typing import Any, get_args

from edge_islr.recognition.prediction import Reason


class OutcomeCounts:
    def __init__(self) -> None:
        self._total_counts: Counter[str] = Counter()
        self._public_counts: Counter[str] = Counter()

    def record_decision(self, fields: dict[str, Any]) -> None:
        """Count an event of any context, including the public one. Other messages are ignored."""
        self._total_counts.update(_list_outcomes(fields))

    def record_publication(self, fields: dict[str, Any]) -> None:
        """Attribute an event that `record_decision` has counted to the public topics."""
        self._public_counts.update(_list_outcomes(fields))

    def get_counts_by_scope(self) -> dict[str, Any]:
        scopes = {"public": self._public_counts, "context": self._total_counts - self._public_counts}
        return {
            scope: {
                "signs": counts["signs"],
                "refusals": {reason: counts[reason] for reason in get_args(Reason)},
                "suggestions": counts["suggestions"],
            }
            for scope, counts in scopes.items()
        }


def _list_outcomes(fields: dict[str, Any]) -> list[str]:
    if "id" not in fields:  # Only a final decision has one.
        return []
    return [fields.get("reason", "signs"), *(["suggestions"] if fields.get("suggestions") else [])]
