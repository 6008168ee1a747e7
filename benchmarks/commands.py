"""The wall time of each command, on a small input and on a large one.

./dev bench commands DATA MODEL WORK_DIRECTORY

MODEL was trained on arsl10. `train`, `evaluate --protocol` and `grid` have benchmarks of their own.
"""

import shutil
import time
from dataclasses import replace

from common import ARSL, LIBRAS, PathArgument, print_table, run_benchmark, run_command, write_recordings
from edge_islr.datasets.reading import read_dataset
from helpers import write_config
from splice import splice_videos


def time_command(arguments: list[object]) -> str:
    start = time.monotonic()
    try:
        run_command(*arguments)
    except RuntimeError as error:
        return f"failed: {str(error)[-80:]!r}"
    return f"{time.monotonic() - start:.1f}"


def main(data: PathArgument, model: PathArgument, work_directory: PathArgument) -> None:
    work = work_directory / "commands"
    shutil.rmtree(work, ignore_errors=True)
    samples = read_dataset(data / ARSL).samples
    videos = sorted((data / "arsl10/u10").glob("*-0[12].mp4"))
    datasets = write_recordings(work / "small.csv", samples[-50:]), data / ARSL
    one_sign = write_recordings(work / "one.csv", [replace(sample, label="new") for sample in samples[-5:]])
    long_video = work / "long.mp4"
    splice_videos([(video, "") for video in videos], long_video, fps=15)
    endpoint = f"ipc://{work}/events"
    config = [
        "--config",
        write_config(work / "config.yaml", model=shutil.copy(model, work), publish=endpoint),
    ]
    output = ["--out", work / "out.onnx"]
    record = ["record", work / "recordings", "x", "--signer", "p", *config, "--source", long_video]
    cases: dict[str, list[list[object]]] = {
        "recognize: 1 clip, 450": [
            ["recognize", *config, *(sample.path for sample in part)] for part in (samples[:1], samples)
        ],
        "recognize: 1 video, 20": [["recognize", *config, *part] for part in (videos[:1], videos)],
        "run: 1 sign, 20": [["run", *config, "--source", video] for video in (videos[0], long_video)],
        "record: 1 recording, 15": [[*record, "--takes", count] for count in (1, 15)],
        "extract: 1 video, 20": [
            ["extract", path, "--out", work / path.stem] for path in (videos[0], data / "asl20")
        ],
        "teach: 5 clips, 550": [["teach", path, *config, *output] for path in (one_sign, data / LIBRAS)],
        "evaluate: 50 clips, 450": [["evaluate", path, *config] for path in datasets],
        "evaluate --stream: 50, 450": [["evaluate", path, *config, "--stream"] for path in datasets],
        "calibrate: 50, 450": [["calibrate", path, *config, *output] for path in datasets],
        "calibrate to INT8: 50, 450": [
            ["calibrate", path, *config, *output, "--precision", "int8", "--max-loss", 5] for path in datasets
        ],
        "demo --headless": [["demo", "--headless", "--publish", endpoint]],
        "doctor": [["doctor", *config, "--source", long_video]],
        "keys": [["keys", work / "keys"]],
        "install-model": [["install-model", model, *config]],
        "install-service --root": [["install-service", "--model", model, "--root", work / "image"]],
        "bundle: this machine, a Jetson": [
            ["bundle", "--out", work / "here"],
            ["bundle", "--out", work / "jetson", "--platform", "aarch64", "--python", "3.10"],
        ],
    }
    rows = ([name, *map(time_command, runs), ""][:3] for name, runs in cases.items())
    print_table(["Seconds", "Small", "Large"], rows)


if __name__ == "__main__":
    run_benchmark(main)
