"""The pipeline's frame rate and each stage's mean latency."""

import time
from collections import Counter, defaultdict
from typing import Any

from edge_islr.daemon.sockets.wire import Packet

AVERAGING_WINDOW_S = 1.0


class ThroughputMeter:
    """Counts frames since the last `read`, and gives the rate and mean latencies of the last full window."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._averages: dict[str, Any] = {}
        self._start_window()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._window_start >= AVERAGING_WINDOW_S

    def record_processed(self, packet: Packet, classifier_ms: float) -> None:
        self._counts.update(frames=packet.frame_count, skipped=packet.skipped_count)
        self._frame_count += packet.frame_count
        for name, latency_ms in (packet.stage_ms | {"classifier": classifier_ms}).items():
            self._total_ms[name] += latency_ms * packet.frame_count

    def record_dropped(self, packet: Packet) -> None:
        self._counts.update(skipped=packet.skipped_count + packet.frame_count)

    def read(self) -> dict[str, Any]:
        if self.is_due:
            self._averages = {
                "fps": round(self._frame_count / (time.monotonic() - self._window_start), 1),
                "latency_ms": {name: round(ms / self._frame_count, 2) for name, ms in self._total_ms.items()},
            }
            self._start_window()
        counts, self._counts = self._counts, Counter()
        return {"counts": counts, **self._averages}

    def _start_window(self) -> None:
        self._window_start: float = time.monotonic()
        self._frame_count: int = 0
        self._total_ms: defaultdict[str, float] = defaultdict(float)
