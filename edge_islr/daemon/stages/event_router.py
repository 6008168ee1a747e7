"""Decides which sessions get each event, so that a change of context neither loses nor doubles one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edge_islr.features.edge import MARGIN_S
from edge_islr.recognition.context import Context
from edge_islr.recognition.parameters import DECODER
from edge_islr.recognition.spotter import Event

MAX_OVERLAP_S = max(DECODER.max_overlap_s, MARGIN_S) + 1e-6  # Of two consecutive signs.


@dataclass
class _Route:
    context: Context
    delivered_end: float = -math.inf
    """The stream time at which the last delivered `sign` or `unknown` ended."""
    handover_end: float = -math.inf
    """The value of `delivered_end` at the last change of context."""


class EventRouter:
    """The contexts' decoders decide on the same motion at different times.

    If a session's new context is behind its old one, the new context's event for motion that was already
    delivered is dropped. If it is ahead, the change waits until the old context has given its own event.
    """

    def __init__(self) -> None:
        self._routes: dict[str, _Route] = {}
        self._last_events: dict[Context, Event] = {}

    def update_contexts(self, requested: Mapping[str, Context], *, is_signing: bool) -> list[Context]:
        """Call before each frame, with each session's context. Returns the contexts to decode."""
        if not is_signing:
            self._last_events.clear()
        decoded = self._list_contexts()
        self._routes = {
            token: self._routes.get(token) or _Route(context) for token, context in requested.items()
        }
        for token, route in self._routes.items():
            context = requested[token]
            if context == route.context:
                continue
            # A context that is not decoded yet continues from the decoder that is furthest ahead.
            sources = [context] if context in decoded else decoded
            if not any(
                is_after(event, route.delivered_end)
                for source, event in self._last_events.items()
                if source in sources and source != route.context
            ):
                route.context = context
                route.handover_end = route.delivered_end
        return self._list_contexts()

    def skip_motion(self, tokens: Iterable[str], t: float) -> None:
        """Give these sessions no event for the motion until the stream time `t`, which was spelling."""
        for route in filter(None, map(self._routes.get, tokens)):
            route.delivered_end = t
            route.handover_end = t

    def route_event(self, event: Event) -> list[str]:
        """Return the tokens of the sessions that get `event`."""
        tokens = [
            token
            for token, route in self._routes.items()
            if route.context == event.context and is_after(event, route.handover_end)
        ]
        if event.topic != "partial":
            self._last_events[event.context] = event
            for token in tokens:
                route = self._routes[token]
                route.delivered_end = max(route.delivered_end, event.end)
        return tokens

    def _list_contexts(self) -> list[Context]:
        return list(dict.fromkeys([None, *(route.context for route in self._routes.values())]))


def is_after(event: Event, t: float) -> bool:
    """Whether `event` is about motion after the stream time `t`."""
    if event.start >= t - MAX_OVERLAP_S:
        return event.end > t
    is_unknown_motion = event.topic == "unknown" and not event.guess.is_recognized
    return is_unknown_motion and event.end - t >= DECODER.min_unknown_s
