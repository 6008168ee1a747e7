"""Whether `visit` separates people in a queue, and survives an occlusion of one person.

./dev bench visits DATA [--development] [--stride N] [--seed N]

Queues and occlusions are spliced from arsl10 and asl20, whose people each share one room and position.
"""

from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from common import (
    ARSL,
    SPLIT_NAMES,
    DevelopmentOption,
    PathArgument,
    load_cached_clip,
    print_table,
    run_benchmark,
)
from edge_islr.core.clips import load_clip
from edge_islr.core.config import Config
from edge_islr.datasets.reading import read_dataset
from edge_islr.landmarks.tracker import Tracker, create_tracker
from queues import (
    FPS,
    GAPS_S,
    OCCLUSION_KINDS,
    find_visit_starts,
    format_missed_visits,
    is_queue_separated,
    is_visit_kept,
    iter_signer_pairs,
    make_clip_queue,
    read_images,
)

# Model-labelled, by clothing.
ASL_WORDS_BY_PERSON = {
    "a1": ["again", "brother", "help", "no", "student", "yes"],
    "a2": ["bird", "milk", "please", "sorry", "thanks"],
    "a3": ["book", "learn", "school", "walk"],
    "a4": ["eat", "night", "sister"],
    "a5": ["hungry", "want"],
}
DEVELOPMENT_PEOPLE = {"u01", "u03", "u04", "u12", *ASL_WORDS_BY_PERSON}
"""The appearance check was tuned on these. u01, u03 and u12 wear black, with black face masks."""
VIDEO_GAPS_S = (0.0, 0.3, 1.0)
HIDDEN_S = (0.4, 0.7, 1.0)
QUEUE_FRAME_COUNT = 9

Room = dict[str, list[Path]]
"""The videos of each person."""


def list_rooms(data: Path, development: bool) -> list[Room]:
    arsl = defaultdict(list)
    for sample in read_dataset(data / "arsl10").samples:
        if sample.signer in DEVELOPMENT_PEOPLE or not development:
            arsl[sample.signer].append(sample.path)
    asl = {
        person: [data / f"asl20/{word}.mkv" for word in words]
        for person, words in ASL_WORDS_BY_PERSON.items()
    }
    return [arsl, asl]


def print_outcomes(title: str, outcomes: dict[tuple[bool, object], list[bool]]) -> None:
    """`outcomes` is keyed by whether the trials are of the development split, and by their column."""
    columns = list(dict.fromkeys(column for _, column in outcomes))
    rows = (
        [SPLIT_NAMES[split], *(f"{sum(outcomes[split, c])} of {len(outcomes[split, c])}" for c in columns)]
        for split in sorted({split for split, _ in outcomes}, reverse=True)
    )
    print_table([title, *columns], rows)


def measure_queues(tracker: Tracker, rooms: list[Room], rng: np.random.Generator, stride: int) -> None:
    """Each ordered pair of people queues at each gap: the end of one video, then the start of another."""
    outcomes = defaultdict(list)
    for room in rooms:
        starts = {}
        ends = {}
        for person, paths in room.items():
            starts[person] = read_images(rng.choice(paths), 2 * FPS)
            ends[person] = read_images(rng.choice(paths))[-QUEUE_FRAME_COUNT:]
        for gap_index, gap_s in enumerate(VIDEO_GAPS_S):
            for first, second in list(permutations(room, 2))[gap_index % stride :: stride]:
                outcomes[{first, second} <= DEVELOPMENT_PEOPLE, f"{gap_s} s"].append(
                    is_queue_separated(tracker, ends[first], starts[second], gap_s)
                )
    print_outcomes("Second person has their own visit", outcomes)


def measure_occlusions(
    tracker: Tracker, rooms: list[Room], rng: np.random.Generator, stride: int, *, is_spliced: bool
) -> None:
    """Each person is hidden at a random time of one video, which then plays backwards.

    With `is_spliced`, it cuts to another of their videos instead, in which they may sit differently.
    """
    outcomes = defaultdict(list)
    for room in rooms:
        for person, paths in room.items():
            other = rng.choice([name for name in room if name != person])
            (passer_by,) = read_images(room[other][0], 1)
            first, second = map(read_images, rng.choice(paths, 2, replace=False))
            images = first + (second if is_spliced else first[::-1])
            for kind in OCCLUSION_KINDS:
                for hidden_s in rng.permutation(HIDDEN_S)[::stride]:
                    start = rng.integers(FPS // 3, len(first))
                    hidden = slice(start, start + round(hidden_s * FPS))
                    outcomes[person in DEVELOPMENT_PEOPLE, kind].append(
                        is_visit_kept(tracker, images, hidden, kind, passer_by)
                    )
    print_outcomes(f"Visit kept, {'two recordings' if is_spliced else 'one recording'}", outcomes)


def measure_clips(data: Path, stride: int) -> None:
    """Landmark clips have no track, so position and scale alone decide."""
    pairs = list(iter_signer_pairs(data / ARSL, rounds=10))[:: stride**2]
    clips = [tuple(map(load_cached_clip, pair)) for pair in pairs]
    print_table(
        ["Missed second visits", *(f"{gap} s" for gap in GAPS_S)],
        [[ARSL, *(format_missed_visits(make_clip_queue(*pair, gap) for pair in clips) for gap in GAPS_S)]],
    )
    for name in (ARSL, "not-signing"):
        samples = read_dataset(data / name).samples[::stride]
        split_count = sum(len(find_visit_starts(load_clip(sample.path))) > 1 for sample in samples)
        print(f"{name}: {split_count} of {len(samples)} clips of one person have a second visit.")


def main(
    data: PathArgument,
    development: DevelopmentOption = False,
    stride: Annotated[int, Option(min=1, help="Run one trial in this many.")] = 1,
    seed: Annotated[int, Option(help="Selects the videos and the times of the occlusions.")] = 0,
) -> None:
    tracker = create_tracker(Config(), face=False)
    rooms = list_rooms(data, development)
    measure_queues(tracker, rooms, np.random.default_rng(seed), stride)
    for is_spliced in (False, True):
        measure_occlusions(tracker, rooms, np.random.default_rng(seed), stride, is_spliced=is_spliced)
    measure_clips(data, stride)


if __name__ == "__main__":
    run_benchmark(main)
