"""The pipeline's state and throughput, derived from the stages' reports."""

import math
import time
from collections import Counter
from typing import Any

from edge_islr.daemon.timer import Clock

FRAME_TIMEOUT_S = 3.0  # The state becomes `stalled` after this long without a frame.

WORKING_STATES = ("nobody", "resting", "signing", "badly_framed")
STATES = ("starting", "waiting", *WORKING_STATES, "no_camera", "recovering", "stalled", "ended")


class Health:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.status_fields: dict[str, Any] = {"problem": None}
        self.frame_counts = Counter(frames=0, skipped=0)
        self._clock = clock
        self._report: dict[str, Any] = {"state": "starting"}
        self._last_report_time = math.inf

    @property
    def state(self) -> str:
        if self.status_fields["problem"] and self._report["state"] != "waiting":
            return "no_camera"
        return (
            "stalled" if self._clock() - self._last_report_time > FRAME_TIMEOUT_S else self._report["state"]
        )

    @property
    def framing(self) -> str | None:
        return self._report["framing"] if self.state in WORKING_STATES else None

    def set_state(self, state: str, *, expect_frames: bool) -> None:
        """Report `state` until the next frame. FRAME_TIMEOUT_S applies only if `expect_frames` is true."""
        self._report["state"] = state
        self._last_report_time = self._clock() if expect_frames else math.inf

    def update(self, report: dict[str, Any]) -> None:
        self._report = report
        self._last_report_time = self._clock()

    def get_status(self, stages: dict[str, dict[str, Any]]) -> dict[str, Any]:
        latencies_ms = self._report.get("latency_ms", {})
        return {
            "state": self.state,
            "framing": self.framing,
            "fps": self._report.get("fps", 0.0) if self.state in (*WORKING_STATES, "ended") else 0.0,
            **self.frame_counts,
            "stages": {
                name: stage | {"latency_ms": latencies_ms.get(name)} for name, stage in stages.items()
            },
            **self.status_fields,
        }
