"""The effect of four visitors' feedback on a model that was taught one recording per label.

./dev bench feedback ARSL10_CLIPS [FIRST_SIGNER...]

ARSL10_CLIPS is arsl10 as `extract` writes it. One signer provides the first exemplars. Four others then sign
to the running daemon, and post the true label of each event over HTTP. The review page's request teaches all
of those events. The remaining four signers are played to the daemon before and after.
"""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from common import NamesArgument, PathArgument, print_table, run_benchmark, run_command, write_recordings
from edge_islr.core.clips import Clip, load_clip, save_clip
from edge_islr_train.evaluation.splicing import SignAnnotation, splice_recordings
from helpers import start_process, write_config
from splice import score_sign_messages
from teaching_trials import Recording, group_by_label, read_recordings
from web_client import fetch_url

FIRST_SIGNERS = ("u01", "u03", "u04")  # arsl10's development split
TRAINING_SIGNERS = (*FIRST_SIGNERS, "u05", "u06")
TEST_SIGNERS = ("u08", "u09", "u10", "u12")
IDLE_S = 20  # Each visitor stays this long after their last sign.
EMPTY_S = 3  # Then the scene is empty for this long.
IDLE_FPS = 5
COLUMNS = ("correct before", "false before", "correct after", "false after", "events", "taught", "teaching s")


def write_visits(recordings: Sequence[Recording], signers: Sequence[str], path: Path) -> list[SignAnnotation]:
    """Write a clip of each signer's recordings in turn, and return its ground truth."""
    rng = np.random.default_rng(0)
    landmarks = []
    timestamps = [np.zeros(1)]
    signs = []
    for signer in signers:
        stream = splice_recordings(
            [(r.label, load_clip(r.path)) for r in recordings if r.signer == signer], rng
        )
        clip = stream.clip
        offset = timestamps[-1][-1] + 1 / IDLE_FPS - clip.t[0]
        idle = clip.xy[-1:].repeat((IDLE_S + EMPTY_S) * IDLE_FPS, 0)
        idle[IDLE_S * IDLE_FPS :] = np.nan
        landmarks += [clip.xy, idle]
        timestamps += [clip.t + offset, clip.t[-1] + offset + np.arange(1, len(idle) + 1) / IDLE_FPS]
        signs += [SignAnnotation(s.label, s.start + offset, s.end + offset, None) for s in stream.signs]
    save_clip(Clip(np.concatenate(landmarks), np.concatenate(timestamps[1:]), clip.size, clip.tracker), path)
    return signs


@contextmanager
def start_daemon(
    directory: Path, source: str, *options: str
) -> Iterator[tuple[str, Iterator[dict[str, Any]]]]:
    """Run the daemon with feedback enabled, and yield its URL and its messages."""
    config = directory / "config.yaml"
    with start_process(
        "run", "--config", config, "--source", directory / source, "--jsonl", *options
    ) as daemon:
        url = next(line for line in daemon.stderr if "console is at" in line).split()[-1]
        yield url.partition("/?")[0], map(json.loads, daemon.stdout)
        daemon.terminate()
        daemon.communicate()


def post_json(url: str, route: str, **body: Any) -> bytes:
    with fetch_url(url + route, json.dumps(body).encode(), Origin=url) as response:
        assert response.status < 300, f"POST {route} returned {response.status}: {response.read()}"
        return response.read()


def measure_event_rates(directory: Path, signs: list[SignAnnotation]) -> list[float]:
    """Return the daemon's correct events and false events, as fractions of the number of `signs`."""
    with start_daemon(directory, "test.npz") as (_, messages):
        scores = score_sign_messages([message for message in messages if message["topic"] == "sign"], signs)
    return [scores["recall"], scores["false_events"] / len(signs)]


def send_feedback(directory: Path, signs: Sequence[SignAnnotation]) -> list[str]:
    """Label each event as the sign that it overlaps most, or as no sign. Return the events' ids."""
    event_ids = []
    with start_daemon(directory, "visitors.npz") as (url, messages):
        for event in (message for message in messages if message["topic"] in ("sign", "unknown")):
            overlaps = [min(event["end"], sign.end) - max(event["start"], sign.start) for sign in signs]
            label = signs[np.argmax(overlaps)].label if max(overlaps) > 0 else None
            post_json(url, "/feedback", id=event["id"], label=label)
            event_ids.append(event["id"])
    return event_ids


def run_trial(recordings: Sequence[Recording], first_signer: str, directory: Path) -> list[float]:
    """Return a value for each of COLUMNS."""
    groups = group_by_label([recording for recording in recordings if recording.signer == first_signer])
    manifest = write_recordings(directory / "first.csv", [group[0] for group in groups.values()])
    run_command("teach", manifest, "--only", "--out", directory / "model.onnx")
    write_config(
        directory / "config.yaml",
        model="model.onnx",
        publish="ipc://events",
        feedback={"folder": "feedback"},
        web={"console": True, "port": 0},
        landmarks=True,  # These messages fill the daemon's pipe, so playback cannot outrun the feedback.
    )
    truth = write_visits(recordings, TEST_SIGNERS, directory / "test.npz")
    rates_before = measure_event_rates(directory, truth)
    visitors = [signer for signer in TRAINING_SIGNERS if signer != first_signer]
    event_ids = send_feedback(directory, write_visits(recordings, visitors, directory / "visitors.npz"))
    # This daemon waits, so it is still running when it is asked to reload.
    with start_daemon(directory, "visitors.npz", "--wait-for-subscriber") as (url, messages):
        next(message for message in messages if message.get("state") == "waiting")
        start = time.monotonic()
        taught_count = json.loads(post_json(url, "/review/change", action="teach", events=event_ids))["takes"]
        teaching_s = time.monotonic() - start
    return [*rates_before, *measure_event_rates(directory, truth), len(event_ids), taught_count, teaching_s]


def main(clips: PathArgument, first_signers: NamesArgument = None) -> None:
    results = {}
    for signer in first_signers or FIRST_SIGNERS:
        with tempfile.TemporaryDirectory() as directory:
            results[signer] = run_trial(read_recordings(clips), signer, Path(directory))
    results["mean"] = np.mean(list(results.values()), 0).tolist()
    rows = (
        [signer, *(f"{rate:.1%}" for rate in values[:4]), *(f"{count:.0f}" for count in values[4:])]
        for signer, values in results.items()
    )
    print_table(["first signer", *COLUMNS], rows)


if __name__ == "__main__":
    run_benchmark(main)
