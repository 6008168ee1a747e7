"""Stream recognition with an idle hand in view, at other speeds, and of time-reversed signs.

./dev bench conditions DATA [SET...]

Each signer is played to a model that was trained on the others. The models are cached.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import (
    ARSL,
    CPU_CONFIG,
    LIBRAS,
    NamesArgument,
    PathArgument,
    load_classifier,
    print_table,
    run_benchmark,
    train_signer_folds,
)
from edge_islr.core.clips import Clip
from edge_islr_train.evaluation.splicing import Stream, splice_recordings
from edge_islr_train.evaluation.stream_evaluation import play_stream
from streams import STREAM_HEADER, format_stream_row
from transforms import IDLE_HAND_POSES, add_idle_hand, find_idle_side, reverse_time, scale_speed

CLIP_STRIDE = 3  # The spotter is slow, so it gets every third clip.
SPEEDS = (0.4, 2)


def iter_condition_streams(recordings: Sequence[tuple[str, Clip]]) -> Iterator[tuple[str, Stream]]:
    """Yield one signer's stream in each condition. An idle hand is added to the one-handed recordings."""
    stream = splice_recordings(recordings, np.random.default_rng(0))
    yield "unchanged", stream
    for speed in SPEEDS:
        signs = [replace(s, start=s.start / speed, end=s.end / speed, at_rest=None) for s in stream.signs]
        yield f"speed × {speed}", Stream(scale_speed(stream.clip, speed), signs)
    sides = [find_idle_side(clip) for _, clip in recordings]
    ((idle_side, _),) = Counter(side for side in sides if side is not None).most_common(1)
    one_handed = [recording for recording, side in zip(recordings, sides, strict=True) if side == idle_side]
    stream = splice_recordings(one_handed, np.random.default_rng(0))
    yield "one-handed, unchanged", stream
    for pose_name in IDLE_HAND_POSES:
        clip = add_idle_hand(stream.clip, idle_side, pose_name)
        yield f"one-handed, idle hand at the {pose_name}", replace(stream, clip=clip)


def report_dataset(directory: Path) -> None:
    results = defaultdict(dict)
    accepted_reversals = defaultdict(list)
    for model, test_set in train_signer_folds(directory):
        classifier = load_classifier(model)
        recordings = [(example.label, example.load_clip()) for example in test_set[::CLIP_STRIDE]]
        for condition, stream in iter_condition_streams(recordings):
            results[f"{directory.name}, {condition}"][test_set[0].signer] = [
                play_stream(classifier, CPU_CONFIG, stream)
            ]
        for label, clip in recordings:
            accepted_reversals[label].append(classifier.classify_clip(reverse_time(clip)).label == label)
    print_table(STREAM_HEADER, (format_stream_row(*item) for item in results.items()))
    print(
        "Time-reversed clips accepted as their label:",
        *(f"{label} {sum(flags)}/{len(flags)}" for label, flags in sorted(accepted_reversals.items())),
        flush=True,
    )


def main(data: PathArgument, sets: NamesArgument = None) -> None:
    for name in sets or (ARSL, LIBRAS):
        report_dataset(data / name)


if __name__ == "__main__":
    run_benchmark(main)
