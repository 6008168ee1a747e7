"""A context: the labels that one subscriber expects now."""

from collections.abc import Collection

from edge_islr.core.labels import resolve_label

Context = frozenset[str] | None
"""None is the default context, in which every sign of the model may come at any time."""


def resolve_context(expected_labels: Collection[str] | None, labels: Collection[str]) -> Context:
    """Return the context of the model's `labels`. Raises BadInput, naming the nearest, for an unknown one."""
    if isinstance(expected_labels, str):
        raise TypeError("expect takes a list of labels, not one string")
    if expected_labels is None:
        return None
    known = set(labels)
    return frozenset(resolve_label(label, known) for label in expected_labels)
