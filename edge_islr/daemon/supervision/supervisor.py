"""Runs the three stages, and connects them to the public and control sockets, which outlive them."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import zmq

from edge_islr.capture.frame import Frame
from edge_islr.core.config import Config
from edge_islr.core.skeleton import LANDMARK_COUNT
from edge_islr.daemon.sockets.control import ControlServer
from edge_islr.daemon.sockets.feedback_requests import FeedbackRequests
from edge_islr.daemon.sockets.publisher import Publisher, build_landmarks_message
from edge_islr.daemon.sockets.runtime_directory import RuntimeDirectory, is_deleted
from edge_islr.daemon.sockets.wire import MAX_QUEUE_DELAY_S, Endpoints, receive_message
from edge_islr.daemon.supervision.feedback_collector import FeedbackCollector
from edge_islr.daemon.supervision.health import WORKING_STATES, Health
from edge_islr.daemon.supervision.reloading import Reloader
from edge_islr.daemon.supervision.session_requests import SubscriptionRequests, WebSessionRequests
from edge_islr.daemon.supervision.sessions import SessionRegistry
from edge_islr.daemon.supervision.watchdog import STAGES, StageProcess, StageWatchdog
from edge_islr.daemon.timer import IntervalTimer
from edge_islr.utils.errors import BadInput, Failure

STATUS_INTERVAL_S = 1.0
SOCKET_CHECK_INTERVAL_S = 0.25
POLL_TIMEOUT_S = 0.1  # Bounds the time to detect a signal or a dead stage.

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self,
        config: Config,
        read_config: Callable[[], Config],
        directory: RuntimeDirectory,
        frame_descriptor: int,
        publisher: Publisher,
    ) -> None:
        self.health = Health()
        self.epoch: float | None = None
        """The stream's start time on the monotonic clock."""
        self.on_timings: Callable[[list[tuple[str, float]]], None] | None = None
        """Set it before the first iteration to enable profiling in the stages."""
        self.on_landmarks: Callable[[Frame], None] | None = None
        self._config = config
        self._directory = directory
        self._frame_descriptor = frame_descriptor
        self._publisher = publisher
        self._endpoints = Endpoints(directory.path)
        self._watchdogs = [StageWatchdog(name, self._start_stage) for name in STAGES]
        self.reloader = Reloader(config, read_config, self._watchdogs)
        self.feedback = FeedbackCollector(lambda: self.reloader.active)
        self._feedback_requests = FeedbackRequests(self.feedback.submit_request, publisher.publish_message)
        publisher.publish_callbacks.append(self.feedback.handle_message)
        self.sessions = SessionRegistry(
            publisher,
            lambda: self.reloader.active.info.all_labels,
            self._watchdogs[STAGES.index("classifier")].send_command,
            lambda: self.reloader.active.alphabets,
        )
        self.web_sessions = WebSessionRequests(self.sessions)
        self._subscription_requests = SubscriptionRequests(publisher, self.sessions)
        self._reports = publisher.socket.context.socket(zmq.PULL)
        self._reports.bind(self._endpoints["reports"])
        self._control = ControlServer(
            publisher.socket.context,
            self._endpoints["control"],
            {
                "status": lambda reply, _: reply(
                    {
                        "run": publisher.run_id,
                        "device": config.device_name,
                        "publish": config.publish,
                        **self.get_status(),
                    }
                ),
                "replay": lambda reply, _: reply({"signs": list(publisher.visit_signs)}),
                "reload": lambda reply, _: self.reloader.request_reload(reply),
                "open_session": self.web_sessions.open_session,
                "close_session": self.web_sessions.close_session,
            },
        )
        self._landmarks_requested = False
        self._status_timer = IntervalTimer(STATUS_INTERVAL_S)
        self._socket_check_timer = IntervalTimer(SOCKET_CHECK_INTERVAL_S)
        self._published_state: tuple[str, str | None, int, bool] | None = None
        self._last_poll_time = time.monotonic()
        self._late_event_count = 0

    @property
    def has_source(self) -> bool:
        """Whether the source is open. Nothing is published earlier, so a bad source prints only its error."""
        return self.epoch is not None or self._watchdogs[0].is_ready

    def start_stages(self) -> None:
        for watchdog in self._watchdogs:
            watchdog.start_if_due()

    def run_iteration(self) -> None:
        if self._socket_check_timer.try_restart():
            self._restore_sockets()
        self.start_stages()
        handlers = {
            self._reports: self._receive_report,
            self._control.socket: self._control.handle_request,
            self._publisher.socket: self._handle_subscriber_requests,
        }
        readable, _, _ = zmq.select(list(handlers), [], [], POLL_TIMEOUT_S)
        # After this process was suspended, as by Ctrl-Z, a different person may be at the camera.
        if self._is_stale(self._last_poll_time):
            self._publisher.end_visit()
        self._last_poll_time = time.monotonic()
        for socket in readable:
            handlers[socket]()
        # Without frames, there is no evidence that it is still the same person.
        if self._config.is_live and self.health.state not in WORKING_STATES:
            self._publisher.end_visit()
        self._publisher.replay_if_requested()
        if self.epoch is None and all(watchdog.is_ready for watchdog in self._watchdogs):
            self._start_stream()
        for watchdog in self._watchdogs:
            if fault := watchdog.detect_fault():
                self._handle_fault(watchdog, fault)
        self.reloader.start_pending_reload()
        self.feedback.expire_events()
        self._feedback_requests.publish_responses()
        self._publish_status()

    def request_landmarks(self, is_requested: bool) -> None:
        """Tell the stages whether `on_landmarks` needs the landmarks, which they otherwise do not report."""
        if is_requested != self._landmarks_requested:
            self._landmarks_requested = is_requested
            for watchdog in self._watchdogs:
                watchdog.send_command(landmarks_requested=is_requested)

    def get_status(self) -> dict[str, Any]:
        stages = {
            watchdog.name: {"pid": watchdog.pid, "restarts": watchdog.restart_count}
            for watchdog in self._watchdogs
        }
        return self.health.get_status(stages) | {
            "in_visit": self._publisher.in_visit,
            "feedback": self.feedback.is_enabled,
            "late_events": self._late_event_count,
            "reloads": dict(self.reloader.statistics),
        }

    def close(self) -> None:
        for watchdog in self._watchdogs:
            watchdog.stop()
        self.feedback.close()
        self.reloader.active.close()
        self._reports.close()
        self._control.socket.close()

    def _handle_subscriber_requests(self) -> None:
        for request in self._publisher.read_requests():
            self._feedback_requests.handle_request(request)
            self._subscription_requests.handle_request(request)

    def _restore_sockets(self) -> None:
        """Rebind each socket whose file has been deleted."""
        self._directory.restore_if_deleted()
        self._publisher.restore_socket()
        for name, socket in (("reports", self._reports), ("control", self._control.socket)):
            if is_deleted(self._endpoints[name]):
                log.warning("The socket %s was deleted. Rebinding it.", self._endpoints[name])
                with suppress(zmq.ZMQError):  # The deletion is still in progress; the next check retries.
                    socket.bind(self._endpoints[name])
        if any(is_deleted(self._endpoints[name]) for name in ("frames", "points")):
            for watchdog in self._watchdogs:
                if watchdog.is_ready:
                    watchdog.send_command(rebind=True)

    def _is_stale(self, timestamp: float) -> bool:
        return self._config.is_live and time.monotonic() - timestamp > MAX_QUEUE_DELAY_S

    def _start_stage(self, name: str) -> StageProcess:
        process = StageProcess(name, self._directory.path, self._frame_descriptor)
        process.send_command(
            setup=self.reloader.active.setup,
            runtime_directory=str(self._directory.path),
            frame_descriptor=self._frame_descriptor,
            epoch=self.epoch,
            landmarks_requested=self._landmarks_requested,
            descriptions=self.sessions.dump_descriptions() if name == "classifier" else {},
            profile=bool(self.on_timings),
        )
        return process

    def _start_stream(self) -> None:
        if self._config.wait_for_subscriber and not self._publisher.has_subscriber:
            self.health.set_state("waiting", expect_frames=False)
            return
        self.epoch = time.monotonic()
        self.health.set_state("starting", expect_frames=True)
        fields = self.health.status_fields
        runtimes = " and ".join(dict.fromkeys(filter(None, [fields["tracker_backend"], fields["backend"]])))
        device = "GPU" if fields["backend"] == "tensorrt" else "CPU"
        log.info("Publishing on %s. The networks run on the %s (%s).", self._config.publish, device, runtimes)
        for watchdog in self._watchdogs:
            watchdog.send_command(epoch=self.epoch)

    def _handle_fault(self, watchdog: StageWatchdog, fault: str) -> None:
        """Restart a failed stage.

        Raises Failure for a file source, which must skip no frame, and for an error exit during start-up.
        """
        failed_to_start = self.epoch is None and watchdog.process and (watchdog.process.poll() or 0) > 0
        if failed_to_start or not self._config.is_live:
            raise Failure(f"{fault}. Check the messages above and the machine's memory, then run again.")
        watchdog.schedule_restart(fault)
        self.reloader.finish_reload(f"{fault} during the reload.")
        self.health.set_state("starting" if self.epoch is None else "recovering", expect_frames=False)

    def _receive_report(self) -> None:
        kind, report = receive_message(self._reports)
        pid = report.pop("pid")
        sent_at = report.pop("sent_at")
        watchdog = next((watchdog for watchdog in self._watchdogs if watchdog.pid == pid), None)
        # Of the reports from a process that has been replaced, only events are still valid.
        if kind == "event":
            self._handle_event(report, sent_at)
        elif watchdog:
            self._handle_report(kind, report, watchdog, is_stale=self._is_stale(sent_at))

    def _handle_report(
        self, kind: str, report: dict[str, Any], sender: StageWatchdog, *, is_stale: bool
    ) -> None:
        match kind:
            case "ready":
                sender.record_heartbeat()
                self.health.status_fields |= report
                if self.epoch is not None and all(watchdog.is_ready for watchdog in self._watchdogs):
                    self.health.set_state("recovering", expect_frames=True)
            case "heartbeat":
                sender.record_heartbeat(blocked=report.get("blocked", False))
                if "problem" in report:
                    if self.health.status_fields["problem"] and report["problem"] is None:
                        self.health.set_state("recovering", expect_frames=True)
                    self.health.status_fields["problem"] = report["problem"]
                if self.on_timings:
                    self.on_timings(report["timings"])
            case "prepared":
                self.reloader.handle_prepared(sender.name, **report)
            case "committed":
                self.health.status_fields |= report
            case "failed":
                raise (BadInput if report["exit_code"] == BadInput.exit_code else Failure)(report["message"])
            case "landmarks" if not is_stale:
                landmarks = np.frombuffer(report["xy"], np.float32).reshape(LANDMARK_COUNT, 2)
                frame = Frame(report["t"], tuple(report["size"]), landmarks)
                if self.reloader.active.config.landmarks:
                    self._publisher.publish_message("landmarks", build_landmarks_message(frame))
                if self.on_landmarks:
                    self.on_landmarks(frame)
            case "health":
                self.health.frame_counts.update(report["counts"])
                if not is_stale or report["state"] == "ended":
                    self._update_health(report)

    def _update_health(self, report: dict[str, Any]) -> None:
        if not report["in_visit"]:
            self._publisher.end_visit()
        elif report["is_new_visit"] or not self._publisher.in_visit:
            self._publisher.start_visit()
        self.health.update(report)
        self._publish_status()

    def _handle_event(self, event: dict[str, Any], sent_at: float) -> None:
        topic = event.pop("topic")
        is_public = event.pop("is_public")
        tokens = event.pop("sessions")
        if self._is_stale(sent_at):
            self._late_event_count += is_public and topic != "partial"
            log.warning("Dropped an event that was queued for over %g s.", MAX_QUEUE_DELAY_S)
            return
        now = time.monotonic()
        landmarks = event.pop("landmarks")
        event["latency_ms"] = (now - event.pop("captured_at")) * 1e3
        if "alphabet" in event:
            self.sessions.deliver_spelling_event(topic, event, tokens)
            return
        if topic != "partial":
            event["id"] = uuid.uuid4().hex
        if topic == "sign":
            event["display"] = self.reloader.active.info.display.get(event["label"], event["label"])
        # A client may send feedback as soon as it receives the event, so the event is stored first.
        if landmarks and self._publisher.in_visit:
            self.feedback.add_event(
                event | {"run": self._publisher.run_id, "visit": self._publisher.visit}, landmarks
            )
        self.sessions.deliver_event(topic, event, tokens, is_public=is_public)
        if not is_public:
            return
        self._publisher.publish_message(topic, event)
        if self.on_timings:
            self.on_timings(
                [("hop.events", (now - sent_at) * 1e3), ("capture-to-publish", event["latency_ms"])]
            )

    def _publish_status(self) -> None:
        state = self.health.state, self.health.framing, self._publisher.visit, self._publisher.in_visit
        has_changed = state != self._published_state
        if (
            self.has_source
            and (has_changed or self.health.state != "ended")
            and self._status_timer.try_restart(force=has_changed)
        ):
            self._published_state = state
            self._publisher.publish_message("status", self.get_status())
