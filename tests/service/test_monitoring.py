"""A real Prometheus with the shipped config, rules and dashboard queries, on three daemons."""

import json
import re
import shutil
import socket
import subprocess
import urllib.error
import urllib.parse
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from edge_islr.api import Subscriber
from edge_islr.daemon.sockets.outcome_counts import OutcomeCounts
from edge_islr.utils.errors import Failure
from edge_islr.web.metrics_listener import MAX_CONNECTIONS, MetricsListener, Page
from helpers import ROOT, find_free_port, read_endpoint, read_next_message, start_process, wait_until
from rtsp_camera import PASSWORD, start_rtsp_server
from splice import write_video
from synthetic import LABEL_CYCLE, generate_moving_frames
from web_client import fetch_url

pytestmark = pytest.mark.slow

MONITORING_DIRECTORY = ROOT / "configs/monitoring"
# A socket on 127.0.0.1 refuses connections to this address, as it does those from another machine.
OTHER_LOCAL_ADDRESS = "127.0.0.2"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus"
)


@needs_prometheus
def test_promtool_accepts_the_config_and_each_alert_fires_only_for_its_fault():
    subprocess.run(["promtool", "check", "config", MONITORING_DIRECTORY / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alert_cases.yml")], check=True)


def start_prometheus(directory, targets, port):
    """Start it with the shipped files. Only the targets, the intervals and the alerts' delays are changed."""
    config = (MONITORING_DIRECTORY / "prometheus.yml").read_text().replace("15s", "500ms")
    (directory / "prometheus.yml").write_text(re.sub(r"\[kiosk-1.*\]", json.dumps(targets), config))
    rules = (MONITORING_DIRECTORY / "alerts.yml").read_text()
    (directory / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 1s", rules))
    return start_process(
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address=127.0.0.1:{port}",
        command=["prometheus"],
    )


@needs_prometheus
def test_prometheus_scrapes_three_daemons_and_alerts_when_one_camera_is_cut(write_realtime_config, tmp_path):
    rtsp_port = find_free_port()
    prometheus_port = find_free_port()
    video = write_video(tmp_path / "empty-room.mp4", generate_moving_frames(1500, fps=5))
    settings = {
        "door": {"source": f"rtsp://kiosk:{PASSWORD}@127.0.0.1:{rtsp_port}/camera"},
        "desk": {"device": "desk"},
        "saguão": {"device": "saguão"},
    }
    door_device = socket.gethostname()
    targets = {}
    configs = {}

    def query_prometheus(expression):
        url = f"http://127.0.0.1:{prometheus_port}/api/v1/query?query={urllib.parse.quote(expression)}"
        with suppress(urllib.error.URLError), fetch_url(url) as response:
            if response.status != 503:  # It is starting.
                return json.load(response)["data"]["result"]
        return []

    def query_devices(expression):
        return {series["metric"]["device"] for series in query_prometheus(expression)}

    with ExitStack() as stack:
        camera = stack.enter_context(start_rtsp_server(video, rtsp_port))
        for name, overrides in settings.items():
            port = find_free_port()
            targets[name] = f"{OTHER_LOCAL_ADDRESS}:{port}"
            web = {"port": 0, "console": True, "metrics_address": targets[name]}
            configs[name] = write_realtime_config(LABEL_CYCLE, name, web=web, **overrides)
            stack.enter_context(start_process("run", "--config", configs[name]))
        with start_process("listen", "--config", configs["saguão"], "--jsonl") as listener:
            assert {read_next_message(listener, topic)["device"] for topic in ("status", "sign")} == {
                "saguão"
            }
        stack.enter_context(start_prometheus(tmp_path, list(targets.values()), prometheus_port))
        stack.enter_context(Subscriber(read_endpoint(configs["desk"]), expect=["sim"]))

        camera_alert = 'ALERTS{alertname="EdgeIslrCameraOut", alertstate="firing"}'
        wait_until(lambda: query_devices("edge_islr_frames_total > 0") == {door_device, "desk", "saguão"})
        wait_until(lambda: not query_devices(camera_alert))
        camera.kill()
        wait_until(lambda: query_devices(camera_alert) == {door_device})
        assert query_devices('edge_islr_state{state="no_camera"} == 1') == {door_device}
        assert fetch_url(f"http://{targets['door']}/health").status == 503

        for expression in (
            "edge_islr_visits_total > 0",
            'edge_islr_signs_total{scope="public"} > 0',
            'edge_islr_framing_seconds_total{framing="good"} > 0',
        ):
            wait_until(lambda expression=expression: query_devices(expression) == {"desk", "saguão"})
        context_refusals = 'edge_islr_refusals_total{scope="context", reason="not_expected"} > 0'
        wait_until(lambda: query_devices(context_refusals) == {"desk"})
        assert len(query_prometheus("count by (sha256) (edge_islr_model_info)")) == 1

        dashboard = json.loads((MONITORING_DIRECTORY / "grafana-dashboard.json").read_text())
        for panel in dashboard["panels"]:
            expression = (
                panel["targets"][0]["expr"].replace("$device", ".*").replace("$__rate_interval", "1m")
            )
            wait_until(lambda expression=expression: query_prometheus(expression))

        url = f"http://{targets['desk']}"
        text = fetch_url(f"{url}/metrics").read().decode()
        assert not any(label in text for label in LABEL_CYCLE)
        assert all('device="desk"' in line for line in text.splitlines() if not line.startswith("#"))
        paths = ("/", "/events", "/feedback", "/review", "/console/events", "/static/console.js")
        assert {fetch_url(url + path).status for path in paths} == {404}


def test_listener_limits_its_connections_and_reports_a_busy_port():
    address = ("127.0.0.1", find_free_port())
    text_address = f"{address[0]}:{address[1]}"

    def is_serving():
        with suppress(OSError):
            return fetch_url(f"http://{text_address}/health").read() == b"ok"

    with MetricsListener(text_address, {"/health": lambda: Page(200, "text/plain", b"ok")}) as listener:
        with ExitStack() as stack:
            for _ in range(MAX_CONNECTIONS):
                stack.enter_context(socket.create_connection(address))
            assert not is_serving()
        wait_until(is_serving)
        with pytest.raises(Failure, match=r"already in use.*web\.metrics_address"):
            MetricsListener(text_address, {})
        listener.shutdown()


def test_outcomes_are_counted_once_in_their_scope():
    counts = OutcomeCounts()
    sign = {"id": "1", "label": "sim"}
    refusal = {"id": "2", "reason": "ambiguous", "suggestions": ["sim", "olá"]}
    for fields in (sign, refusal, refusal | {"suggestions": []}, {"label": "a partial guess"}):
        counts.record_decision(fields)
    counts.record_publication(sign)
    public, context = counts.get_counts_by_scope().values()
    assert (public["signs"], sum(public["refusals"].values()), public["suggestions"]) == (1, 0, 0)
    assert (context["signs"], context["refusals"]["ambiguous"], context["suggestions"]) == (0, 2, 1)
