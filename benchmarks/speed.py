"""The speed of the whole pipeline, compared with the paper's in the same run.

./dev stock python benchmarks/speed.py DATA MODEL WORK_DIRECTORY [file|window|extract|live]...

MODEL is any model of the `edge` recipe.
"""

import itertools
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

import paper_pipeline
from common import (
    ARSL,
    NamesArgument,
    PathArgument,
    Row,
    list_held_out_asl_videos,
    load_classifier,
    print_table,
    run_benchmark,
    run_command,
)
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import load_clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import Array
from edge_islr.landmarks.clip_reader import ClipReader
from helpers import COMMAND
from splice import write_video

TABLE_3_FRAME_COUNT = 139  # the length of the video in the paper's Table 3
HD_SIZE = (1280, 720)
PROFILE_HEADER = [
    "Source",
    "Frames",
    "Skipped",
    "Publish p95",
    "Decision p99",
    "Hops p50",
    "Hops p95",
    "CPU %",
    "Landmarks and classifier",
    "MB",
    "Proportional MB",
]


def time_job(job: Callable[[], object]) -> float:
    time.sleep(0.5)  # PyTorch's threads busy-wait for a while after their work.
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare_times(
    title: str, job: Callable[[], object], baseline: Callable[[], object], repeats: int
) -> None:
    """Print both median wall times. The jobs alternate, so that changes in the machine's load affect both."""
    job_s, baseline_s = np.median([(time_job(job), time_job(baseline)) for _ in range(repeats)], axis=0)
    print(f"{title}: {job_s:.3g} s against {baseline_s:.3g} s, {baseline_s / job_s:.1f}×", flush=True)


def iter_images(videos: Iterable[Path], size: tuple[int, int] | None = None) -> Iterator[Array]:
    """Yield the videos' images. With a `size`, each is scaled to that height and padded to that width."""
    for frame in itertools.chain.from_iterable(map(read_video_frames, videos)):
        image = frame.data
        if size:
            image = cv2.resize(image, (round(frame.size[0] * size[1] / frame.size[1]), size[1]))
            padding = size[0] - image.shape[1]
            image = cv2.copyMakeBorder(image, 0, 0, padding // 2, padding - padding // 2, cv2.BORDER_CONSTANT)
        yield image


def iter_static_scene(video: Path, frame_count: int) -> Iterator[Array]:
    """Repeat the first image of `video` at 720p, with simulated sensor noise."""
    image = next(iter_images([video], HD_SIZE)).astype(np.int16)
    noise = np.random.default_rng(0).normal(0, 3, (7, *image.shape)).astype(np.int16)
    return itertools.islice(itertools.cycle(np.clip(image + noise, 0, 255).astype(np.uint8)), frame_count)


def write_video_once(path: Path, images: Iterable[Array], fps: int = 30) -> Path:
    if not path.exists():
        write_video(path, ((index / fps, image) for index, image in enumerate(images)))
    return path


def benchmark_file(data: Path, model: Path, work: Path) -> None:
    images = iter_images(reversed(list_held_out_asl_videos(data)))
    path = write_video_once(work / "table-3.mp4", itertools.islice(images, TABLE_3_FRAME_COUNT))
    classifier = load_classifier(model, "auto")
    reader = ClipReader(Config(), face=False)
    compare_times(
        "File to label, loaded",
        lambda: classifier.classify_clip(reader.read_clip(path)),
        lambda: paper_pipeline.classify_video(path),
        repeats=5,
    )
    compare_times(
        "File to label, from the shell",
        lambda: run_command("recognize", path, "--model", model),
        lambda: run_command(paper_pipeline.__file__, path, command=[sys.executable]),
        repeats=3,
    )


def benchmark_window(data: Path, model: Path, work: Path) -> None:
    clips = [load_clip(path) for path in sorted((data / ARSL).glob("u1*/*.npz"))]
    for backend in ("cpu", "onnxruntime"):
        classifier = load_classifier(model, backend)
        compare_times(
            f"{len(clips)} windows, on {classifier.backend.runtime}",
            lambda classifier=classifier: list(map(classifier.classify_clip, clips)),
            lambda: list(map(paper_pipeline.classify_clip, clips)),
            repeats=5,
        )


def benchmark_extract(data: Path, model: Path, work: Path) -> None:
    def run_extract(tracker: str) -> None:
        shutil.rmtree(work / "clips", ignore_errors=True)
        run_command("extract", data / "asl20", "--out", work / "clips", "--tracker", tracker)

    compare_times("extract asl20", lambda: run_extract("fast"), lambda: run_extract("mediapipe"), repeats=1)


def profile_source(name: str, source: Path, model: Path, *command_prefix: str) -> Row:
    options = "--source", source, "--model", model, "--seconds", 60, "--json"
    profile = json.loads(run_command("profile", *options, command=[*command_prefix, *COMMAND]))
    steps = profile["steps"]
    hops = [times for step, times in steps.items() if step.startswith("hop.")]
    return [
        name,
        profile["frames"],
        profile["skipped"],
        steps.get("capture-to-publish", {}).get("p95", ""),
        steps["capture-to-decision"]["p99"],
        *(" ".join(f"{times[percentile]:.2f}" for times in hops) for percentile in ("p50", "p95")),
        profile["cpu_percent"],
        round(sum(profile["processes"][stage]["cpu_percent"] for stage in ("landmarks", "classifier")), 1),
        profile["memory_mb"],
        profile["proportional_memory_mb"],
    ]


def benchmark_live(data: Path, model: Path, work: Path) -> None:
    asl = list_held_out_asl_videos(data)
    empty_room = data / "no-signs/people-detection.mp4"
    sources = {
        **{path.stem: path for path in sorted((data / "hd").glob("ksl-*"))},
        "asl20, 720p": write_video_once(work / "asl-720.mp4", iter_images(asl, HD_SIZE)),
        "at rest, 720p": write_video_once(work / "rest-720.mp4", iter_static_scene(asl[0], 300)),
        "empty room, 720p": write_video_once(work / "empty-720.mp4", iter_static_scene(empty_room, 450)),
    }
    full_hd = write_video_once(work / "asl-1080.mp4", iter_images(asl * 2, (1920, 1080)), fps=60)
    rows = [profile_source(name, path, model) for name, path in sources.items()]
    rows.append(profile_source("asl20, 1080p, 60 fps, one core", full_hd, model, "taskset", "-c", "0"))
    print_table(PROFILE_HEADER, rows)


PARTS = {
    "file": benchmark_file,
    "window": benchmark_window,
    "extract": benchmark_extract,
    "live": benchmark_live,
}


def main(
    data: PathArgument, model: PathArgument, work_directory: PathArgument, parts: NamesArgument = None
) -> None:
    work_directory.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        PARTS[part](data, model, work_directory)


if __name__ == "__main__":
    run_benchmark(main)
