"""The fast tracker compared with stock MediaPipe Holistic, in one run, on videos that it was not tuned on.

./dev stock python benchmarks/tracker.py DATA
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from agreement import measure_hand_agreement
from common import (
    CPU_CONFIG,
    DEVELOPMENT_SIGNERS,
    PathArgument,
    Row,
    list_held_out_asl_videos,
    print_table,
    run_benchmark,
)
from edge_islr.capture.frame import Frame
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.datasets.reading import read_dataset
from edge_islr.landmarks.parameters import LOW_EFFORT_PRESET
from edge_islr.landmarks.tracker import Tracker, create_tracker


def track_frames(tracker: Tracker, frames: Sequence[Frame]) -> tuple[Clip, float]:
    """Return the clip and the CPU seconds of all threads, excluding decoding and the tracker's reset."""
    tracker.reset()
    tracker.track_frame(
        np.zeros_like(frames[0].data), -1.0
    )  # Holistic loads its networks on its first frame.
    start = time.process_time()
    xy = [tracker.track_frame(frame.data, frame.t) for frame in frames]
    cpu_s = time.process_time() - start
    return Clip(np.stack(xy), np.array([frame.t for frame in frames]), frames[0].size), cpu_s


def list_held_out_videos(data: Path) -> dict[str, list[Path]]:
    libras = sorted((data / "libras-words").glob("*.mp4"))
    arsl = [
        path
        for path in sorted((data / "arsl10").glob("*/*.mp4"))
        if path.parent.name not in DEVELOPMENT_SIGNERS
    ]
    return {
        "asl20": list_held_out_asl_videos(data),
        "hd": [sample.path for sample in read_dataset(data / "hd").samples],
        "arsl10": arsl[::17],
        "libras-words": libras[1::21] + libras[2::21],  # Every third and every seventh are for development.
    }


def select_inference_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Return the frames on which the fast tracker runs its networks."""
    selected = [frames[0]]
    for frame in frames:
        if frame.t - selected[-1].t >= LOW_EFFORT_PRESET.inference_interval_s:
            selected.append(frame)
    return selected


def iter_rows(data: Path) -> Iterator[Row]:
    trackers = {
        "stock": create_tracker(Config(tracker={"name": "mediapipe"}), face=True),
        "fast": create_tracker(CPU_CONFIG, face=False),
        "fast, ONNX Runtime": create_tracker(Config(backend="onnxruntime"), face=False),
        "fast, high effort": create_tracker(Config(backend="cpu", tracker={"effort": "high"}), face=False),
    }
    for title, videos in list_held_out_videos(data).items():
        total_s: Counter[str] = Counter()
        clips = defaultdict(list)
        for video in videos:
            frames = list(read_video_frames(video))
            for name, tracker in trackers.items():
                clip, cpu_s = track_frames(tracker, frames)
                clips[name].append(clip)
                total_s[name] += cpu_s
                if name == "stock":
                    subset = select_inference_frames(frames)
                    total_s["subset"] += (
                        track_frames(tracker, subset)[1] if len(subset) < len(frames) else cpu_s
                    )
        for name in trackers:
            agreement = measure_hand_agreement(zip(clips[name], clips["stock"], strict=True))
            yield [
                f"{title}: {name}",
                f"{1e3 * total_s[name] / sum(len(clip.t) for clip in clips['stock']):.1f}",
                *(f"{total_s[baseline] / total_s[name]:.1f}×" for baseline in ("stock", "subset")),
                agreement["hands"],
                f"{agreement['recall']:.1%}",
                f"{agreement['median_distance']:.2%}",
            ]


def main(data: PathArgument) -> None:
    header = [
        "Set and tracker",
        "CPU ms/frame",
        "Ratio",
        "On our frames",
        "Raised hands",
        "Found",
        "Distance",
    ]
    print_table(header, iter_rows(data))


if __name__ == "__main__":
    run_benchmark(main)
