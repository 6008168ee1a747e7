"""Measures the time of one write to a feedback directory that is at its default size limit."""

import shutil
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edge_islr.core.config import FeedbackConfig
from edge_islr.datasets.csv_table import write_csv
from edge_islr.feedback.manifests import COLUMNS
from edge_islr.feedback.store import FeedbackStore
from synthetic import make_sign_clip

EVENT_COUNT = 12_500  # 100 MB of 8 kB events.
WRITE_COUNT = 20


def print_timing(name: str, operations: list[Callable[[], object]]) -> None:
    wall_times = []
    start_cpu_time = time.process_time()
    for operation in operations:
        start = time.perf_counter()
        operation()
        wall_times.append(time.perf_counter() - start)
    cpu_ms = 1000 * (time.process_time() - start_cpu_time) / len(operations)
    print(f"{name}: {cpu_ms:.1f} ms CPU, {1000 * statistics.median(wall_times):.1f} ms wall (median)")


def main() -> None:
    clip = make_sign_clip("sim").strip_face()
    messages = [{"id": uuid.uuid4().hex, "run": "0" * 32, "visit": 1} for _ in range(WRITE_COUNT + 1)]
    with tempfile.TemporaryDirectory() as directory:
        store = FeedbackStore(FeedbackConfig(folder=Path(directory)))
        first = messages.pop()
        store.put_event(first, clip, "sim", ())
        event_ids = [uuid.uuid4().hex for _ in range(EVENT_COUNT)]
        for event_id in event_ids:
            shutil.copyfile(store.get_clip_path(str(first["id"])), store.get_clip_path(event_id))
        rows = [[f"clips/{key}.npz", "sim", "visit-00000000-1", "sim", "", "2026-01-01"] for key in event_ids]
        write_csv(store.manifest_path, [COLUMNS, *rows])
        print_timing("index, once", [store.list_events])
        for name, label in (("store", "sim"), ("correct", "olá")):
            print_timing(name, [partial(store.put_event, message, clip, label, ()) for message in messages])
        print_timing("withdraw", [partial(store.delete_events, [str(each["id"])]) for each in messages])


if __name__ == "__main__":
    main()
