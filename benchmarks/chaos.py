"""Recovery times after each stage is killed or stopped at a random time, while the avatar signs in real time.

./dev bench chaos [COUNT]

SIGKILL and SIGSTOP are each sent COUNT times, to the three stages in turn.
"""

import itertools
import json
import os
import queue
import random
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from typer import Argument

from common import print_table, run_benchmark
from edge_islr.capture.avatar import DEMO_SIGNS, get_sign_at
from edge_islr.daemon.supervision.health import WORKING_STATES
from edge_islr.daemon.supervision.watchdog import STAGES
from helpers import COMMAND, find_free_endpoint

SIGN_DURATION_S = 3.5


class ObservedDaemon:
    def __init__(self) -> None:
        options = ["--source", "avatar-loop", "--realtime", "--jsonl", "--publish", find_free_endpoint()]
        self.process = subprocess.Popen(
            [*COMMAND, "run", *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.signs: list[dict[str, Any]] = []
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self) -> None:
        for line in self.process.stdout:
            self._lines.put(line)

    def receive_until(self, condition: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
        while True:
            message = json.loads(self._lines.get(timeout=60))
            if message["topic"] == "sign":
                self.signs.append(message)
            if condition(message):
                return message


def main(count: Annotated[int, Argument()] = 102) -> None:
    rng = random.Random(0)
    daemon = ObservedDaemon()
    delays = defaultdict(list)
    status = daemon.receive_until(lambda message: message.get("state") in WORKING_STATES)
    for stage in itertools.islice(itertools.cycle(STAGES), count):
        for signal_number in (signal.SIGKILL, signal.SIGSTOP):
            time.sleep(rng.uniform(0, SIGN_DURATION_S))
            start = time.time()
            os.kill(status["stages"][stage]["pid"], signal_number)
            daemon.receive_until(lambda message: message.get("state") == "recovering")
            status = daemon.receive_until(lambda message: message.get("state") in WORKING_STATES)
            event = daemon.receive_until(lambda message: "latency_ms" in message)
            delays[f"{signal_number.name} {stage}"].append((status["time"] - start, event["time"] - start))
    daemon.process.terminate()
    print_table(
        ["Seconds to", "Count", "a frame: median", "max", "an event: median", "max"],
        (
            [
                name,
                len(pairs),
                *(
                    f"{statistic(column):.2f}"
                    for column in np.transpose(pairs)
                    for statistic in (np.median, np.max)
                ),
            ]
            for name, pairs in sorted(delays.items())
        ),
    )
    signs = [(sign["label"], (sign["start"] + sign["end"]) / 2) for sign in daemon.signs]
    incorrect = [(label, t) for label, t in signs if label != get_sign_at(t)]
    # A sign recurs only after all of DEMO_SIGNS.
    duplicate_count = sum(
        get_sign_at(first) == get_sign_at(second) and second - first < len(DEMO_SIGNS)
        for (_, first), (_, second) in itertools.pairwise(signs)
    )
    print(f"{len(signs)} signs, {duplicate_count} duplicates; incorrect: {incorrect}")


if __name__ == "__main__":
    run_benchmark(main)
