"""The web server's HTTP interface."""

import json
import re
import urllib.parse
from functools import partial
from itertools import islice

import psutil
import pytest

from edge_islr.api import Subscriber
from helpers import read_endpoint, read_next_message, run_expecting_error, start_process
from synthetic import LABEL_CYCLE
from web_client import fetch_url, iter_server_events, start_web_daemon

pytestmark = pytest.mark.slow

APP_ORIGIN = "http://localhost:8000"


def test_only_the_event_socket_listens_by_default(write_realtime_config):
    with start_process("run", "--config", write_realtime_config([None] * 9), "--jsonl") as daemon:
        read_next_message(daemon, "status", state="resting")
        processes = [psutil.Process(daemon.pid), *psutil.Process(daemon.pid).children()]
        connections = [connection for process in processes for connection in process.net_connections("inet")]
        assert [connection.laddr.ip for connection in connections] == ["127.0.0.1"]


def test_health_and_metrics_track_the_daemon_and_expose_no_label(write_realtime_config, tmp_path):
    with start_web_daemon(write_realtime_config, settings={"wait_for_subscriber": True}) as (daemon, url):
        assert fetch_url(f"{url}/health").status == 503
        with Subscriber(read_endpoint(tmp_path / "live.yaml")):
            read_next_message(daemon, "sign")
        read_next_message(daemon, "status")
        assert json.load(fetch_url(f"{url}/health")) == {"ok": True, "state": "watching"}
        text = fetch_url(f"{url}/metrics").read().decode()
        assert float(re.search(r'edge_islr_events_total{.*topic="sign"} (\S+)', text)[1]) >= 1
        assert float(re.search(r"\nedge_islr_frames_total{.*} (\S+)", text)[1]) > 9
        assert 'process="landmarks"' in text and "olá" not in text
        assert {fetch_url(url + path).status for path in ("/", "/events", "/console/picture")} == {404}
        assert "port" in run_expecting_error(
            "run",
            "--config",
            write_realtime_config([None], "second", web={"port": urllib.parse.urlsplit(url).port}),
            status=1,
        )


def test_allowed_origin_gets_live_and_replayed_events_but_no_other_endpoint(write_realtime_config, tmp_path):
    web = {"origins": [APP_ORIGIN.upper() + "/"], "console": True, "teach": tmp_path / "recordings"}
    with start_web_daemon(write_realtime_config, **web) as (daemon, url):
        with fetch_url(f"{url}/events", Origin=APP_ORIGIN) as response:
            assert response.headers["Access-Control-Allow-Origin"] == APP_ORIGIN
            event_id, _, first = next(iter_server_events(response))
        read_next_message(daemon, "sign", seq=first["seq"] + 2)
        with fetch_url(f"{url}/events", Origin=APP_ORIGIN, Last_Event_ID=event_id) as response:
            replayed = [
                (topic, message["seq"]) for _, topic, message in islice(iter_server_events(response), 2)
            ]
        assert replayed == [("sign", first["seq"] + 1), ("sign", first["seq"] + 2)]
        expected_label = urllib.parse.quote(LABEL_CYCLE[first["seq"] + 1])
        with fetch_url(
            f"{url}/events?expect={expected_label}", Origin=APP_ORIGIN, Last_Event_ID=event_id
        ) as response:
            replayed = [
                (topic, message["seq"]) for _, topic, message in islice(iter_server_events(response), 2)
            ]
        assert replayed[0] == ("sign", 0) and replayed[1] in [("unknown", 0), ("sign", 1)]

        operator_paths = ["/console/signs", "/console/take", "/review/overview", f"/review/events/{'0' * 32}"]
        change_paths = ["/console/change", "/console/erase", "/console/lesson", "/review/change"]
        for authorization in ("", "Bearer guess"):
            fetch = partial(fetch_url, Origin=url, Authorization=authorization)
            assert {fetch(url + path).status for path in operator_paths} == {401}
            assert {fetch(url + path, b"{}").status for path in change_paths} == {401}
        for path in ("/?kiosk", "/console/settings", "/console/events", "/events", "/metrics", "/health"):
            with fetch(url + path) as response:
                assert response.status == 200 and "Set-Cookie" not in response.headers

        lesson = json.dumps({"label": "x", "signer": "y"}).encode()
        forbidden = [
            fetch_url(f"{url}/events", Origin="http://localhost:8001"),
            fetch_url(f"{url}/events", Origin="null"),
            fetch_url(f"{url}/events", Host="rebound.invalid"),
            fetch_url(f"{url}/console/events", Origin=APP_ORIGIN),
            fetch_url(f"{url}/metrics", Sec_Fetch_Site="cross-site"),
            fetch_url(f"{url}/console/lesson", lesson, Origin=APP_ORIGIN),
            fetch_url(f"{url}/console/lesson", lesson),
        ]
        assert [
            (response.status, response.headers["Access-Control-Allow-Origin"]) for response in forbidden
        ] == [(403, None)] * 7
        assert {fetch_url(url + path).status for path in ("/console/picture", "/static/../server.py")} == {
            404
        }
        assert [
            fetch_url(f"{url}/console/lesson", body, Origin=url).status
            for body in (b"[", b"x" * 9999, lesson)
        ] == [400, 413, 409]
