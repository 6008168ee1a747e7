"""Per-step durations in this process. Nothing is recorded until `start` is called."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_timings: list[tuple[str, float]] | None = None


def start() -> None:
    global _timings
    _timings = []


def record_duration(step: str, seconds: float) -> None:
    if _timings is not None:
        _timings.append((step, seconds * 1e3))


def wrap_with_timer(step: str, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        start_time = time.perf_counter()
        result = function(*args, **kwargs)
        record_duration(step, time.perf_counter() - start_time)
        return result

    return wrapper


def drain_timings() -> list[tuple[str, float]]:
    """Remove and return the recorded (step, milliseconds) pairs. Other threads may append concurrently."""
    return [_timings.pop(0) for _ in range(len(_timings))] if _timings else []
