"""Rate limiting for periodic work in a polling loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]
"""Returns monotonic time in seconds."""


@dataclass
class IntervalTimer:
    interval_s: float
    clock: Clock = time.monotonic
    _deadline: float = -math.inf

    def try_restart(self, *, force: bool = False) -> bool:
        """Start a new interval if the last one has elapsed or `force` is true, and return whether it did."""
        now = self.clock()
        if not force and now < self._deadline:
            return False
        self._deadline = now + self.interval_s
        return True
