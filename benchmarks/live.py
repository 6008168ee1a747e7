"""Event F1, repeatability and memory of the daemon, from videos to a subscriber.

./dev bench live DATA WORK_DIRECTORY
"""

import json
import random
import statistics
import time
from contextlib import suppress
from pathlib import Path

import psutil

from common import PathArgument, run_benchmark, run_command, write_recordings
from edge_islr.daemon.profile import get_peak_memory_mb
from edge_islr.daemon.supervision.watchdog import STAGES
from edge_islr.datasets.reading import read_dataset
from helpers import COMMAND, SUBSCRIBER, find_free_endpoint, start_process
from splice import score_sign_messages, splice_videos

TEST_SIGNERS = ("u10", "u12")


def play_source(source: Path, model: Path, *options: str) -> list[dict]:
    """Return the signs that the example subscriber receives. Print the wall time and the peak memory."""
    endpoint = find_free_endpoint()
    arguments = ["run", "--source", source, "--model", model, "--publish", endpoint, "--wait-for-subscriber"]
    peaks: dict[str, int] = {}
    with start_process(endpoint, command=SUBSCRIBER) as subscriber:
        start = time.monotonic()
        daemon = psutil.Popen([*COMMAND, *arguments, *options])
        while daemon.poll() is None:
            with suppress(psutil.Error, IndexError, OSError):  # A stage may be exiting.
                for stage in daemon.children():
                    if (name := stage.cmdline()[-1]) in STAGES:
                        peaks[name] = get_peak_memory_mb(stage.pid)
            time.sleep(0.2)
        print(
            source.name,
            *options,
            f"{time.monotonic() - start:.1f} s; peak MB {peaks} = {sum(peaks.values())}",
        )
        time.sleep(0.5)
        subscriber.kill()
        return [json.loads(line) for line in subscriber.stdout]


def main(data: PathArgument, work_directory: PathArgument) -> None:
    samples = read_dataset(data / "arsl10").samples
    model = work_directory / "seven-signers.onnx"
    training_set = [sample for sample in samples if sample.signer not in TEST_SIGNERS]
    run_command("train", write_recordings(work_directory / "training.csv", training_set), "--out", model)

    test_set = [(sample.path, sample.label) for sample in samples if sample.signer in TEST_SIGNERS]
    random.Random(0).shuffle(test_set)
    video = work_directory / "spliced.mp4"
    truth = splice_videos(test_set, video, fps=15)
    runs = [play_source(video, model, *options) for options in ([], [], ["--realtime"])]
    print(score_sign_messages(runs[0], truth))
    first, second, realtime = (
        [[event[key] for key in ("label", "top", "start", "end", "at")] for event in run] for run in runs
    )
    print(f"Same events on a second run: {second == first}; in real time: {realtime == first}")
    print(f"Median latency in real time: {statistics.median(e['latency_ms'] for e in runs[2]):.0f} ms")
    for name in ("no-signs", "hd"):  # `hd` has only out-of-vocabulary signs.
        labels = [
            event["label"] for path in sorted((data / name).iterdir()) for event in play_source(path, model)
        ]
        print(f"False signs on {name}: {labels}")


if __name__ == "__main__":
    run_benchmark(main)
