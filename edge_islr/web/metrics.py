"""The Prometheus metrics and health endpoints. Neither exposes recognised labels."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

import psutil
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_islr.daemon.supervision.health import FRAME_TIMEOUT_S, STATES, WORKING_STATES
from edge_islr.features.framing import Framing
from edge_islr.web.metrics_listener import MetricsListener, Page

LATENCY_BUCKETS_S = (0.005, 0.01, 0.02, 0.033, 0.05, 0.1, 0.25, 0.5, 1.0)


class Metrics(Collector):
    """All of its input is the daemon's messages. They arrive on the supervisor's thread."""

    def __init__(self) -> None:
        self._status: dict[str, Any] = {}
        self._status_time = 0.0
        self._start_time = time.time()
        self._listener: MetricsListener | None = None
        self._event_counter = Counter("edge_islr_events", "Published events.", ["topic"], registry=None)
        self._latency_histogram = Histogram(
            "edge_islr_latency_seconds",
            "From capture to publishing.",
            buckets=LATENCY_BUCKETS_S,
            registry=None,
        )
        for topic in ("sign", "unknown", "partial"):
            self._event_counter.labels(topic)
        self._framing_seconds = dict.fromkeys(get_args(Framing), 0.0)
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def record_message(self, topic: str, message: dict[str, Any]) -> None:
        if topic == "status":
            self._record_status(message)
        elif "latency_ms" in message:
            self._event_counter.labels(topic).inc()
            self._latency_histogram.observe(message["latency_ms"] / 1e3)

    async def serve_health(self, _: web.Request) -> web.Response:
        return _to_response(self._render_health())

    async def serve_metrics(self, _: web.Request) -> web.Response:
        return _to_response(self._render_metrics())

    def collect(self) -> Iterator[Metric]:
        if not (status := self._status):
            return
        for family in (
            *self._event_counter.collect(),
            *self._latency_histogram.collect(),
            *self._collect_recognition_metrics(status),
            *self._collect_pipeline_metrics(status),
        ):
            family.samples = [
                sample._replace(labels={"device": status["device"], **sample.labels})
                for sample in family.samples
            ]
            yield family

    def _record_status(self, status: dict[str, Any]) -> None:
        now = time.monotonic()
        if framing := self._status.get("framing"):
            self._framing_seconds[framing] += min(now - self._status_time, FRAME_TIMEOUT_S)
        self._status_time = now
        self._status = status
        if status["metrics_address"] and not self._listener:
            pages = {"/health": self._render_health, "/metrics": self._render_metrics}
            self._listener = MetricsListener(status["metrics_address"], pages)

    def _get_state(self) -> str:
        is_stale = self._status and time.monotonic() - self._status_time > FRAME_TIMEOUT_S
        return "stalled" if is_stale else self._status.get("state", "starting")

    def _render_health(self) -> Page:
        state = self._get_state()
        is_working = state in WORKING_STATES
        body = json.dumps({"ok": is_working, "state": "watching" if is_working else state})
        return Page(200 if is_working else 503, "application/json", body.encode())

    def _render_metrics(self) -> Page:
        return Page(200, CONTENT_TYPE_LATEST, generate_latest(self._registry))

    def _collect_recognition_metrics(self, status: dict[str, Any]) -> Iterator[Metric]:
        if model := status.get("model"):  # It is absent until the classifier stage is ready.
            info = GaugeMetricFamily(
                "edge_islr_model_info", "The model in use.", labels=["sha256", "version"]
            )
            info.add_metric([model["sha256"][:12], model.get("version", "")], 1)
            yield info
        yield CounterMetricFamily("edge_islr_visits", "Visits.", status["visit"])
        yield _add_samples(
            CounterMetricFamily(
                "edge_islr_framing_seconds", "Time with a person in view.", labels=["framing"]
            ),
            self._framing_seconds,
        )
        signs = CounterMetricFamily("edge_islr_signs", "Recognised signs.", labels=["scope"])
        suggestions = CounterMetricFamily(
            "edge_islr_suggestions", "Refusals with suggestions.", labels=["scope"]
        )
        refusals = CounterMetricFamily(
            "edge_islr_refusals", "Refusals by reason.", labels=["scope", "reason"]
        )
        for scope, counts in status["outcomes"].items():
            signs.add_metric([scope], counts["signs"])
            suggestions.add_metric([scope], counts["suggestions"])
            for reason, count in counts["refusals"].items():
                refusals.add_metric([scope, reason], count)
        yield from (signs, suggestions, refusals)

    def _collect_pipeline_metrics(self, status: dict[str, Any]) -> Iterator[Metric]:
        stages = status["stages"]
        current_state = self._get_state()
        yield GaugeMetricFamily("edge_islr_start_time_seconds", "Unix time of the start.", self._start_time)
        yield CounterMetricFamily("edge_islr_frames", "Frames tracked.", status["frames"])
        yield CounterMetricFamily("edge_islr_skipped_frames", "Frames skipped.", status["skipped"])
        yield GaugeMetricFamily("edge_islr_fps", "Frames tracked in the last second.", status["fps"])
        yield _add_samples(
            GaugeMetricFamily("edge_islr_state", "1 for the current state.", labels=["state"]),
            {state: state == current_state for state in STATES},
        )
        yield _add_samples(
            CounterMetricFamily("edge_islr_restarts", "Restarts per stage.", labels=["stage"]),
            {name: stage["restarts"] for name, stage in stages.items()},
        )
        yield _add_samples(
            CounterMetricFamily("edge_islr_reloads", "Reloads by outcome.", labels=["outcome"]),
            {outcome: status["reloads"][outcome] for outcome in ("accepted", "refused")},
        )
        yield _add_samples(
            GaugeMetricFamily(
                "edge_islr_stage_seconds", "Mean time per frame in the last second.", labels=["stage"]
            ),
            {
                name: stage["latency_ms"] / 1e3
                for name, stage in stages.items()
                if stage["latency_ms"] is not None
            },
        )
        cpu = CounterMetricFamily(
            "edge_islr_cpu_seconds", "CPU time since process start.", labels=["process"]
        )
        memory = GaugeMetricFamily("edge_islr_memory_bytes", "Resident set size.", labels=["process"])
        stage_pids = {name: stage["pid"] for name, stage in stages.items() if stage["pid"]}
        for name, pid in {"supervisor": os.getpid(), **stage_pids}.items():
            with suppress(psutil.Error):  # The stage is restarting.
                process = psutil.Process(pid)
                cpu.add_metric([name], sum(process.cpu_times()[:2]))
                memory.add_metric([name], process.memory_info().rss)
        yield from (cpu, memory)


def _to_response(page: Page) -> web.Response:
    return web.Response(status=page.status, body=page.body, headers={"Content-Type": page.content_type})


def _add_samples(family: GaugeMetricFamily | CounterMetricFamily, values_by_label: dict[str, Any]) -> Metric:
    for label, value in values_by_label.items():
        family.add_metric([label], float(value))
    return family
