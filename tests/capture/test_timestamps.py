"""Videos with outlier timestamps, and concatenated recordings."""

from fractions import Fraction

import av
import numpy as np
import pytest

from edge_islr.capture.decoding import Timeline
from edge_islr.capture.video import LOOKAHEAD_FRAME_COUNT, read_video_frames
from edge_islr.utils.errors import BadInput
from splice import write_video
from synthetic import generate_moving_frames

TS_PACKET_BYTES = 188  # An MPEG-TS file is made of packets of this many bytes.


def repair_timestamps(timestamps):
    timeline = Timeline(1 / 30)
    return np.array(
        [
            timeline.to_stream_time(s, timestamps[i + 1 : i + 1 + LOOKAHEAD_FRAME_COUNT])
            for i, s in enumerate(timestamps)
        ]
    )


@pytest.mark.parametrize("seed", range(200))
def test_outlier_timestamps_shift_no_other_frame(seed):
    """The frame rate varies, the video pauses, and runs of one or two frames have outlier timestamps."""
    rng = np.random.default_rng(seed)
    times = np.r_[0, np.cumsum(rng.choice([1, 2, 7, 90], 59, p=[0.6, 0.25, 0.1, 0.05]))] / 30
    timestamps = list(times + rng.uniform(0, 1000))
    is_valid = np.ones(60, bool)
    for first in range(rng.integers(1, 6), 54, 12):
        for index in range(first, first + rng.integers(1, 3)):
            ahead = timestamps[first + 5] + rng.uniform(0, 15)
            behind = timestamps[first - 1] - rng.uniform(0, 15)
            timestamps[index] = [ahead, behind, None][rng.integers(3)]
            is_valid[index] = False
    result = repair_timestamps(timestamps)
    assert (np.diff(result) > 0).all()
    np.testing.assert_allclose(result[is_valid], times[is_valid], atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_stream_time_increases_for_random_timestamps_with_lookahead(seed):
    timestamps = np.random.default_rng(seed).integers(-30, 30, 500) / 2
    assert (np.diff(repair_timestamps(list(timestamps))) > 0).all()


def test_one_outlier_timestamp_in_a_file_shifts_nothing(tmp_path):
    clean = write_video(tmp_path / "clean.mkv", generate_moving_frames(12, fps=30))
    with av.open(str(clean)) as source, av.open(str(tmp_path / "outlier.mkv"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                if round(packet.pts * packet.time_base * 30) == 3:
                    packet.pts = int(Fraction(5) / packet.time_base)
                packet.stream = stream
                target.mux(packet)
    with av.open(str(tmp_path / "outlier.mkv")) as container:
        assert [frame.time for frame in container.decode()][3] == 5
    times = [frame.t for frame in read_video_frames(tmp_path / "outlier.mkv")]
    assert times == pytest.approx(np.arange(12) / 30, abs=2e-3)


@pytest.mark.parametrize("second_starts_at", [0, 25 / 15, 3600])
def test_concatenated_recordings_are_read_as_one(tmp_path, second_starts_at):
    first = write_video(tmp_path / "1.ts", generate_moving_frames(25))
    second = write_video(
        tmp_path / "2.ts", ((second_starts_at + t, p) for t, p in generate_moving_frames(20))
    )
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(read_video_frames(tmp_path / "joined.ts"))
    parts = [frame.data for path in (first, second) for frame in read_video_frames(path)]
    np.testing.assert_array_equal([frame.data for frame in frames], parts)
    assert [frame.t for frame in frames] == pytest.approx(np.arange(45) / 15, abs=0.14)


@pytest.mark.parametrize(("suffix", "options"), [("mp4", {}), ("ts", {"mpegts_start_pid": "300"})])
def test_an_appended_recording_that_cannot_be_decoded_logs_a_warning(tmp_path, caplog, suffix, options):
    first = write_video(tmp_path / f"1.{suffix}", generate_moving_frames(25))
    second = write_video(tmp_path / f"2.{suffix}", generate_moving_frames(200), **options)
    assert len(list(read_video_frames(first))) == 25 and not caplog.text
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert len(list(read_video_frames(first))) == 25 and "appended" in caplog.text


@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.9])
def test_a_stream_that_lost_packets_is_rejected(tmp_path, fraction):
    content = write_video(tmp_path / "v.ts", generate_moving_frames(60)).read_bytes()
    cut = int(len(content) * fraction) // TS_PACKET_BYTES * TS_PACKET_BYTES
    (tmp_path / "v.ts").write_bytes(content[:cut] + content[cut + 5 * TS_PACKET_BYTES :])
    with pytest.raises(BadInput, match="damaged"):
        list(read_video_frames(tmp_path / "v.ts"))
