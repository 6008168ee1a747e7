"""Drift in the daemon's memory, file descriptors and latency over a million frames and an hour.

./dev bench soak WORK_DIRECTORY

The source is a video at 300 fps, played in real time: the avatar appears, makes three signs and leaves, twice
a minute. One subscriber receives, another never reads, and the metrics are scraped.
"""

import itertools
import time
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import zmq

from common import PathArgument, run_benchmark
from edge_islr.api import Subscriber
from edge_islr.capture.avatar import DEMO_SIGNS, FPS, generate_avatar_frames
from edge_islr.daemon.sockets.control import find_daemon, send_request
from helpers import COMMAND, find_free_endpoint, find_free_port, write_config
from splice import write_video
from web_client import fetch_url

MIN_FRAME_COUNT = 1_000_000
MIN_DURATION_S = 3600
VIDEO_FPS = 300
CYCLE_S = 30
SCRAPE_INTERVAL_S = 10
REPORT_INTERVAL_S = 300  # The first interval is the warm-up.


def write_long_video(path: Path) -> None:
    signing = [
        cv2.resize(frame.data, (320, 240), interpolation=cv2.INTER_AREA)
        for frame in generate_avatar_frames(DEMO_SIGNS[:3])
    ]
    images = itertools.chain(signing, itertools.repeat(np.full_like(signing[0], 150)))
    upsampled = (image for image in images for _ in range(VIDEO_FPS // FPS))
    frames = zip(np.arange(CYCLE_S * VIDEO_FPS) / VIDEO_FPS, upsampled, strict=False)
    cycle_path = write_video(path.with_name("cycle.mp4"), frames)
    with av.open(str(path), "w") as output:
        for index in range(2 * MIN_DURATION_S // CYCLE_S):
            with av.open(str(cycle_path)) as cycle:
                stream = output.streams[0] if index else output.add_stream_from_template(cycle.streams[0])
                for packet in (packet for packet in cycle.demux() if packet.size):
                    offset = int(index * CYCLE_S / packet.time_base)
                    packet.pts += offset
                    packet.dts += offset
                    packet.stream = stream
                    output.mux(packet)


def collect_events(subscriber: Subscriber, port: int) -> list:
    """Return the events of one report interval, and scrape the metrics meanwhile."""
    events = []
    for _ in range(REPORT_INTERVAL_S // SCRAPE_INTERVAL_S):
        deadline = time.monotonic() + SCRAPE_INTERVAL_S
        while (timeout_s := deadline - time.monotonic()) > 0 and (event := subscriber.receive(timeout_s)):
            events.append(event)
        with fetch_url(f"http://127.0.0.1:{port}/metrics") as response:
            assert response.status == 200 and response.read()
    return events


def main(work_directory: PathArgument) -> None:
    work_directory.mkdir(parents=True, exist_ok=True)
    video = work_directory / "soak.mp4"
    if not video.exists():
        write_long_video(video)
    endpoint = find_free_endpoint()
    port = find_free_port()
    config = write_config(
        work_directory / "soak.yaml", source=video, realtime=True, publish=endpoint, web={"port": port}
    )
    daemon = psutil.Popen([*COMMAND, "run", "--config", config])
    subscriber = Subscriber(endpoint, partial=True)
    stalled_subscriber = zmq.Context.instance().socket(zmq.SUB)
    stalled_subscriber.linger = 0
    stalled_subscriber.subscribe("")
    stalled_subscriber.connect(endpoint)
    print("minutes frames skipped signs restarts | ms: p50 p95 | descriptors | MB: supervisor, stages, all")
    start = time.monotonic()
    status = {"frames": 0}
    try:
        while status["frames"] < MIN_FRAME_COUNT or time.monotonic() < start + MIN_DURATION_S:
            events = collect_events(subscriber, port)
            status = send_request(find_daemon(endpoint), "status")
            processes = [daemon, *daemon.children()]
            memory_mb = [process.memory_info().rss / 1e6 for process in processes]
            print(
                round((time.monotonic() - start) / 60),
                status["frames"],
                status["skipped"],
                sum(event.topic == "sign" for event in events),
                sum(stage["restarts"] for stage in status["stages"].values()),
                "|",
                *np.percentile([event.latency_ms for event in events], [50, 95]).round(1),
                "|",
                sum(process.num_fds() for process in processes),
                "|",
                *np.round([*memory_mb, sum(memory_mb)], 1),
                flush=True,
            )
    finally:
        daemon.terminate()


if __name__ == "__main__":
    run_benchmark(main)
