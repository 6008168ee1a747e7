"""The classifier stage, which spots signs in the landmarks and reports events and the pipeline's health."""

import copy
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import zmq

from edge_islr.daemon.libc import release_large_blocks_when_freed
from edge_islr.daemon.sockets.wire import MAX_QUEUE_DELAY_S, Packet, decode_packet
from edge_islr.daemon.stages.event_router import EventRouter
from edge_islr.daemon.stages.speller_pool import SpellerPool
from edge_islr.daemon.stages.stage import CommitReload, Stage, StageSetup
from edge_islr.daemon.stages.throughput_meter import ThroughputMeter
from edge_islr.feedback.landmark_history import LandmarkHistory
from edge_islr.model.model_file import parse_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.context import Context
from edge_islr.recognition.spelling.model import HandshapeModel
from edge_islr.recognition.spelling.speller import SpellingEvent
from edge_islr.recognition.spotter import Event, Spotter
from edge_islr.recognition.visit_speller import VisitFilter
from edge_islr.utils import profiler

SPELLER_POLL_INTERVAL_S = 0.01


def run(stage: Stage) -> None:
    socket = stage.bind_socket(zmq.PULL, "points")
    handler = _PacketHandler(stage)
    while True:
        stage.wait_for_socket(socket)
        if packet := decode_packet(socket.recv_multipart()):
            handler.process_packet(packet)
        else:
            handler.finish_stream()


class _PacketHandler:
    def __init__(self, stage: Stage) -> None:
        release_large_blocks_when_freed()
        self._stage = stage
        config = stage.setup.config
        self._is_live = config.is_live
        classifier = _load_classifier(stage.setup)
        may_start_mid_sign = stage.epoch is not None or config.source_kind == "camera"
        self._spotter = Spotter(classifier, config, may_start_mid_sign=may_start_mid_sign)
        self._last_packet: Packet | None = None
        self._history: LandmarkHistory | None = None
        self._router = EventRouter()
        self._contexts: list[Context] = [None]
        self._context_histories: dict[Context, LandmarkHistory] = {}
        self._last_health: dict[str, Any] = {}
        self._visit_filter = VisitFilter(self._spotter.presence)
        self._spellers = SpellerPool(
            _prepare_handshape_model(stage.setup), may_start_mid_entry=may_start_mid_sign
        )
        self._spellers.set_descriptions(stage.descriptions)
        stage.on_descriptions_changed = lambda: self._spellers.set_descriptions(stage.descriptions)
        stage.prepare_reload = self._prepare_reload
        stage.report_ready(**_get_status_fields(classifier))
        self._meter = ThroughputMeter()

    def process_packet(self, packet: Packet) -> None:
        spotter = self._spotter
        while not (self._is_live or self._spellers.is_ready):  # A file's events must not depend on timing.
            self._stage.poll_supervisor(SPELLER_POLL_INTERVAL_S)
        start_time = time.monotonic()
        if self._is_live and start_time - packet.sent_at > MAX_QUEUE_DELAY_S:
            self._meter.record_dropped(packet)
            self._mark_discontinuity()
            return
        profiler.record_duration("hop.points", start_time - packet.sent_at)
        if self._last_packet and packet.continuous_since != self._last_packet.continuous_since:
            self._mark_discontinuity()
        self._last_packet = packet
        self._update_contexts()
        self._report_events(spotter.push(packet.t, packet.data, packet.size, packet.track))
        frame = self._visit_filter.filter_frame(packet.t, packet.data, packet.size)
        self._report_spelling_events(self._spellers.push(frame))
        self._router.skip_motion(self._spellers.list_tokens_in_entry(), packet.t)
        self._update_history(packet)
        now = time.monotonic()
        profiler.record_duration("spot", now - start_time)
        profiler.record_duration("capture-to-decision", now - packet.captured_at)
        self._meter.record_processed(packet, (now - start_time) * 1e3)
        presence = spotter.presence
        health: dict[str, Any] = {
            "state": spotter.state,
            "framing": None if spotter.state == "nobody" else presence.framing,
            "in_visit": presence.visits.in_visit,
        }
        if health != self._last_health or presence.is_new_visit or self._meter.is_due:
            self._last_health = health
            self._stage.send_report(
                "health", **health, is_new_visit=presence.is_new_visit, **self._meter.read()
            )
        if self._stage.reports_landmarks:
            self._stage.send_report("landmarks", t=packet.t, size=packet.size, xy=packet.data.tobytes())

    def finish_stream(self) -> None:
        self._report_events(self._spotter.finish_stream())
        self._report_spelling_events(self._spellers.finish_stream())
        self._stage.send_report(
            "health", state="ended", framing=None, is_new_visit=False, in_visit=False, **self._meter.read()
        )

    def _mark_discontinuity(self) -> None:
        self._spotter.mark_discontinuity()
        self._visit_filter.mark_discontinuity()

    def _update_contexts(self) -> None:
        requested = {token: description.context for token, description in self._stage.descriptions.items()}
        contexts = self._router.update_contexts(requested, is_signing=self._spotter.state == "signing")
        if contexts != self._contexts:
            self._contexts = contexts
            self._spotter.set_contexts(contexts)
            for context in self._context_histories.keys() - contexts:
                del self._context_histories[context]

    def _update_history(self, packet: Packet) -> None:
        """Call after reporting the frame's events: at a new visit they belong to the previous one."""
        config = self._stage.setup.config
        visits = self._spotter.presence.visits
        if not (config.feedback.folder and visits.in_visit):
            self._history = None
            self._context_histories.clear()
            return
        if visits.is_new_visit or not self._history or self._history.size != packet.size:
            self._history = LandmarkHistory(packet.size)
            self._context_histories.clear()
        self._history.add_frame(
            packet.t,
            packet.data,
            at_rest=self._spotter.state == "resting",
            retention_s=config.recognition.buffer_seconds,
        )

    def _report_events(self, events: list[Event]) -> None:
        for index, event in enumerate(events):
            assert self._last_packet
            tokens = [
                token for token in self._router.route_event(event) if token not in self._spellers.tokens
            ]
            if not (tokens or event.context is None):
                continue
            landmarks = None
            if self._history and event.topic != "partial":
                # A shallow copy shares the frames, and tracks the end of its own context's last event.
                history = self._context_histories.setdefault(event.context, copy.copy(self._history))
                later_events = [later for later in events[index + 1 :] if later.context == event.context]
                landmarks = history.extract_event_frames(event, later_events)
            self._stage.send_report(
                "event",
                topic=event.topic,
                is_public=event.context is None,
                sessions=tokens,
                captured_at=self._last_packet.captured_at,
                landmarks=landmarks,
                **event.to_fields(),
            )

    def _report_spelling_events(self, events: Iterable[tuple[SpellingEvent, list[str]]]) -> None:
        for event, tokens in events:
            assert self._last_packet
            self._router.skip_motion(tokens, event.at)
            self._stage.send_report(
                "event",
                topic=event.topic,
                is_public=False,
                sessions=tokens,
                captured_at=self._last_packet.captured_at,
                landmarks=None,
                alphabet=event.context.alphabet,
                **event.to_fields(),
            )

    def _prepare_reload(self, setup: StageSetup) -> CommitReload:
        classifier = _load_classifier(setup)
        load_handshape_model = _prepare_handshape_model(setup)

        def commit_reload() -> dict[str, Any]:
            self._spotter.switch_classifier(classifier, setup.config)
            self._spellers.switch_model(load_handshape_model)
            return _get_status_fields(classifier)

        return commit_reload


def _load_classifier(setup: StageSetup) -> Classifier:
    model = replace(parse_model(setup.config.served_model, setup.model.read_bytes()), path=setup.model)
    classifier = Classifier(setup.config, model)
    classifier.warn_tracker_mismatch([setup.config.source_tracker])
    return classifier


def _prepare_handshape_model(setup: StageSetup) -> Callable[[], HandshapeModel]:
    """Return its loader. A user's model is loaded now, so that a broken one fails the start or the reload."""
    if setup.handshape_model is None:
        return HandshapeModel
    model = HandshapeModel(setup.handshape_model)
    return lambda: model


def _get_status_fields(classifier: Classifier) -> dict[str, Any]:
    return {
        "backend": classifier.backend.runtime,
        "backend_reason": classifier.backend.reason,
        "model": {
            "sha256": classifier.sha256,
            "labels": classifier.labels,
            "version": classifier.info.about.version,
        },
    }
