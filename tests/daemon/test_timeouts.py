"""The daemon's timeouts and rate limits, on an injected clock."""

import json
import socket
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import zmq

from edge_islr.core.config import Config
from edge_islr.daemon.sockets import feedback_requests
from edge_islr.daemon.sockets.publisher import REPLAY_INTERVAL_S, Publisher
from edge_islr.daemon.supervision.feedback_collector import FeedbackCollector
from edge_islr.daemon.supervision.health import FRAME_TIMEOUT_S, Health
from edge_islr.daemon.supervision.systemd import Notifier
from edge_islr.daemon.supervision.watchdog import (
    BACKOFF_BASE_S,
    HEARTBEAT_TIMEOUT_S,
    MAX_FAILURES,
    MIN_STABLE_UPTIME_S,
    START_TIMEOUT_S,
    StageProcess,
    StageWatchdog,
)
from edge_islr.feedback.recent_events import RETENTION_S
from edge_islr.utils.errors import Failure
from helpers import find_free_endpoint


@dataclass
class ManualClock:
    now: float = 100.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def watchdog(clock):
    """A watchdog whose mock process has just started."""
    methods = {"poll.return_value": None, "is_suspended.return_value": False}
    watchdog = StageWatchdog("capture", lambda _: Mock(StageProcess, pid=None, **methods), clock)
    watchdog.start_if_due()
    watchdog.detect_fault()
    return watchdog


def measure_time_to_fault(watchdog, clock):
    """Check the watchdog once per second, and return the seconds until it reports a fault."""
    start_time = clock.now
    while not watchdog.detect_fault():
        clock.now += 1
    return clock.now - start_time


def test_a_stage_without_heartbeats_is_stalled_after_the_timeout(watchdog, clock):
    watchdog.record_heartbeat()
    assert measure_time_to_fault(watchdog, clock) == HEARTBEAT_TIMEOUT_S + 1
    assert watchdog.detect_fault() == "The capture stage stalled"


def test_a_blocked_camera_is_a_stall_despite_heartbeats(watchdog):
    watchdog.record_heartbeat(blocked=True)
    assert watchdog.detect_fault() == "The capture stage stalled"


@pytest.mark.parametrize(
    ("is_suspended", "timeout_s"), [(False, START_TIMEOUT_S), (True, HEARTBEAT_TIMEOUT_S)]
)
def test_a_starting_stage_gets_the_start_timeout_unless_suspended(watchdog, clock, is_suspended, timeout_s):
    watchdog.process.is_suspended.return_value = is_suspended
    assert timeout_s < measure_time_to_fault(watchdog, clock) <= timeout_s + HEARTBEAT_TIMEOUT_S


def test_a_suspension_of_every_process_is_not_a_stall(watchdog, clock):
    watchdog.record_heartbeat()
    clock.now += 10 * HEARTBEAT_TIMEOUT_S
    assert measure_time_to_fault(watchdog, clock) > HEARTBEAT_TIMEOUT_S


def test_restarts_back_off_exponentially_until_the_failure_limit(watchdog, clock):
    for failure_index in range(MAX_FAILURES):
        watchdog.schedule_restart("It exited")
        clock.now += BACKOFF_BASE_S * (2**failure_index - 1) - 0.01
        watchdog.start_if_due()
        assert watchdog.process is None
        clock.now += 0.02
        watchdog.start_if_due()
        assert watchdog.process
    with pytest.raises(Failure, match=f"after {MAX_FAILURES} restarts in a row"):
        watchdog.schedule_restart("It exited")


def test_a_stable_stage_is_restarted_immediately_any_number_of_times(watchdog, clock):
    for _ in range(2 * MAX_FAILURES):
        watchdog.record_heartbeat()
        clock.now += MIN_STABLE_UPTIME_S
        watchdog.record_heartbeat()
        watchdog.schedule_restart("It exited")
        watchdog.start_if_due()
        assert watchdog.process
    assert watchdog.restart_count == 2 * MAX_FAILURES


def test_the_pipeline_is_stalled_only_while_frames_are_expected(clock):
    health = Health(clock)
    health.set_state("waiting", expect_frames=False)
    clock.now += 10 * FRAME_TIMEOUT_S
    assert health.state == "waiting"
    health.update({"state": "resting", "framing": "good", "fps": 30.0})
    clock.now += FRAME_TIMEOUT_S
    assert (health.state, health.framing, health.get_status({})["fps"]) == ("resting", "good", 30)
    clock.now += 0.1
    assert (health.state, health.framing, health.get_status({})["fps"]) == ("stalled", None, 0)


def test_replays_are_rate_limited(clock):
    endpoint = find_free_endpoint()
    with (
        zmq.Context() as context,
        closing(Publisher(context, Config(publish=endpoint), clock)) as publisher,
        context.socket(zmq.SUB) as subscriber,
    ):
        callback = Mock()
        publisher.publish_callbacks.append(callback)
        subscriber.linger = 0
        subscriber.connect(endpoint)
        for _ in range(3):
            subscriber.subscribe("replay")
            assert publisher.socket.poll(60_000) and publisher.read_requests()
            publisher.replay_if_requested()
        assert callback.call_count == 1
        for _ in range(2):
            clock.now += REPLAY_INTERVAL_S
            publisher.replay_if_requested()
            assert callback.call_count == 2


def test_feedback_responses_are_rate_limited(clock):
    def submit_request(_):
        future = Future()
        future.set_result(None)
        return future

    publish_message = Mock()
    requests = feedback_requests.FeedbackRequests(submit_request, publish_message, clock)
    for _ in range(2 * feedback_requests.MAX_PENDING_REQUESTS):
        requests.handle_request(feedback_requests.PREFIX + b"tag")
        requests.publish_responses()
    assert publish_message.call_count == 1
    clock.now += feedback_requests.RESPONSE_INTERVAL_S
    requests.publish_responses()
    assert publish_message.call_count == 1 + feedback_requests.MAX_PENDING_REQUESTS


def test_feedback_is_rejected_once_the_event_has_expired(clock, tmp_path, monkeypatch):
    monkeypatch.setattr(FeedbackCollector, "_apply_request", Mock())
    active = SimpleNamespace(config=Config(feedback={"folder": tmp_path}))
    request = json.dumps({"id": "a", "label": None}).encode()
    with closing(FeedbackCollector(lambda: active, clock)) as collector:
        collector.add_event({"id": "a"}, {})
        clock.now += RETENTION_S - 1
        collector.expire_events()
        assert collector.submit_request(request).exception() is None
        clock.now += 2
        collector.expire_events()
        assert collector.submit_request(request).exception().cause == "forgotten"


def test_keepalives_are_sent_three_times_per_watchdog_timeout(clock, abstract_socket_name, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{abstract_socket_name}")
    monkeypatch.setenv("WATCHDOG_USEC", "1500000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{abstract_socket_name}")
        notifier = Notifier(clock)
        for _ in range(6):
            notifier.update(started=True, healthy=True, status="watching")
            clock.now += 0.25
        notifier.send_notification("STOPPING=1")
        lines = list(iter(lambda: systemd.recv(99).decode(), "STOPPING=1"))
    assert lines == ["READY=1", "STATUS=watching", *["WATCHDOG=1"] * 3]
