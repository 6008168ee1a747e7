"""Wall time and peak memory of `train`, on a data set of clips and on multiples of it.

./dev bench training CLIPS WORK_DIRECTORY [MULTIPLE...]
"""

import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from common import NamesArgument, PathArgument, run_benchmark, write_recordings
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.datasets.dataset import DataSet
from edge_islr.datasets.reading import read_dataset
from helpers import COMMAND
from transforms import scale_and_shift


def write_copies(dataset: DataSet, copy_count: int, directory: Path) -> Path:
    """Return a manifest of shifted copies of `dataset`. `train` would drop exact copies as duplicates."""
    samples = []
    for index in range(copy_count):
        for sample in dataset.samples:
            path = directory / str(index) / dataset.get_relative_name(sample)
            samples.append(replace(sample, path=path))
            if not path.exists():
                save_clip(scale_and_shift(load_clip(sample.path), shift=(index / 100, 0)), path)
    return write_recordings(directory / "manifest.csv", samples)


def main(clips: PathArgument, work_directory: PathArgument, multiples: NamesArgument = None) -> None:
    dataset = read_dataset(clips)
    for multiple in map(int, multiples or (1, 10)):
        manifest = write_copies(dataset, multiple, work_directory / f"times-{multiple}")
        start = time.monotonic()
        process = subprocess.Popen([*COMMAND, "train", manifest, "--out", manifest.with_name("model.onnx")])
        _, status, usage = os.wait4(process.pid, 0)
        print(
            f"{multiple * len(dataset.samples)} clips: {time.monotonic() - start:.0f} s, "
            f"{usage.ru_maxrss * 1024 // 10**6} MB, exit status {status}"
        )


if __name__ == "__main__":
    run_benchmark(main)
