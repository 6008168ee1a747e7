"""Sending feedback to a running daemon, through the Python API and HTTP."""

import json
import stat
import threading

import numpy as np
import pytest

from edge_islr.api import FeedbackRefused, Subscriber
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config_file import load_config
from edge_islr.core.skeleton import FACE
from edge_islr.daemon.sockets.control import reload_daemon
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory
from edge_islr.datasets.reading import read_dataset
from edge_islr.features.body import find_raised_span
from edge_islr.model.model_file import read_model
from edge_islr.utils.errors import BadInput
from helpers import read_endpoint, read_next_message, run_cli, write_config
from stored_events import teach_initial_model
from synthetic import make_sign_clip, make_sign_stream
from web_client import fetch_url, start_web_daemon

APP_ORIGIN = "http://localhost:8000"


def reload_with_changes(config, **changes):
    write_config(config, **json.loads(config.read_text()) | changes)
    reload_daemon(get_runtime_directory(read_endpoint(config)))


def get_error_cause(send_feedback, *arguments):
    with pytest.raises(FeedbackRefused) as error_info:
        send_feedback(*arguments)
    return error_info.value.cause


def post_feedback(url, origin=None, **body):
    headers = {"Origin": origin} if origin else {}
    return fetch_url(f"{url}/feedback", json.dumps(body).encode(), **headers)


@pytest.mark.slow
def test_disabled_feedback_retains_nothing_and_endpoints_reject_requests(write_realtime_config, tmp_path):
    settings = {"wait_for_subscriber": True}
    config = tmp_path / "live.yaml"
    with (
        start_web_daemon(
            write_realtime_config, ["olá", *[None] * 60], settings, origins=[APP_ORIGIN], console=True
        ) as (daemon, url),
        Subscriber(read_endpoint(config)) as events,
    ):
        event = events.receive(60)
        files = set(tmp_path.rglob("*"))
        assert (event.label, event.display) == ("olá", "olá")
        assert read_next_message(daemon, "status")["feedback"] is False
        assert (
            get_error_cause(events.confirm, event) == get_error_cause(events.correct, event, "sim") == "off"
        )
        responses = (
            post_feedback(url, APP_ORIGIN, id=event.id, label="olá"),
            fetch_url(f"{url}/review/overview"),
        )
        for response in responses:
            assert (response.status, json.load(response)["cause"]) == (403, "off")

        reload_with_changes(config, feedback={"folder": "feedback"})
        assert get_error_cause(events.confirm, event) == "forgotten"
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.slow
def test_only_current_visitors_events_are_stored_and_only_on_request(write_realtime_config, tmp_path):
    clip = make_sign_stream(["sim", None, "olá", "maçã", *[None] * 60])[0]
    clip.xy[(clip.t > 3) & (clip.t < 4.5)] = np.nan
    save_clip(clip, tmp_path / "two.npz")
    run_cli("keys", tmp_path / "keys", "desk")
    settings = {"source": "two.npz", "wait_for_subscriber": True, "keys": "keys/daemon.json"}
    directory = tmp_path / "feedback"
    config = tmp_path / "live.yaml"

    def read_stored_labels(name="manifest.csv"):
        rows = (directory / name).read_text("utf-8").splitlines()[1:]
        return [sample.label for sample in read_dataset(directory / name).samples] if rows else []

    with (
        start_web_daemon(
            write_realtime_config,
            [None],
            settings | {"feedback": {"folder": directory}},
            origins=[APP_ORIGIN],
        ) as (_, url),
        Subscriber(read_endpoint(config), keys=tmp_path / "keys/desk.json") as events,
    ):
        previous_visitors_event, first, second = (events.receive(60) for _ in range(3))
        assert get_error_cause(events.confirm, previous_visitors_event) == "forgotten"
        assert post_feedback(url, id=previous_visitors_event.id, label="sim").status == 410
        assert not directory.exists()

        for _ in range(2):
            events.confirm(first)
        (sample,) = read_dataset(directory).samples
        stored_clip = load_clip(sample.path)
        original_clip = make_sign_clip("olá", seed=99)
        assert (sample.label, sample.signer) == ("olá", f"visit-{first.run[:8]}-2")
        assert np.ptp(find_raised_span(stored_clip)) == pytest.approx(
            np.ptp(find_raised_span(original_clip)), abs=0.15
        )
        assert np.isnan(stored_clip.xy[:, FACE]).all() and not np.isnan(original_clip.xy[:, FACE]).any()
        modes = {stat.S_IMODE(path.stat().st_mode) for path in [directory, *directory.rglob("*")]}
        assert modes == {0o700, 0o600}

        app_response = post_feedback(url, APP_ORIGIN, id=second.id, label="=bom  dia")
        assert (app_response.status, app_response.headers["Access-Control-Allow-Origin"]) == (204, APP_ORIGIN)
        assert read_stored_labels() == ["olá", "=bom dia"]
        assert "'=bom dia" in (directory / "manifest.csv").read_text("utf-8")
        events.reject(second)
        assert (read_stored_labels(), read_stored_labels("not-signing.csv")) == (["olá"], ["(not signing)"])
        events.withdraw(second)
        assert read_stored_labels("not-signing.csv") == [] and list(directory.rglob("*.npz")) == [sample.path]

        for origin in ("http://localhost:8001", "null"):
            assert post_feedback(url, origin, id=second.id, label="sim").status == 403
        bodies = [{}, {"label": 5}, {"label": ""}, {"label": "OLÁ"}, {"label": "sim", "withdraw": True}]
        assert {post_feedback(url, id=second.id, **body).status for body in bodies} == {400}
        for label in ("a\nb", "x" * 50_000):
            assert get_error_cause(events.correct, second, label) == "invalid"

        reload_with_changes(config, feedback={"folder": str(directory), "max_megabytes": 0.0001})
        assert post_feedback(url, id=second.id, label="maçã").status == 507
        events.correct(first, "sim")
        assert read_stored_labels() == ["sim"] and list(directory.rglob("*.npz")) == [sample.path]

        reload_with_changes(config, feedback={})
        assert get_error_cause(events.confirm, first) == "off"
        reload_with_changes(config, feedback={"folder": str(directory)})
        assert get_error_cause(events.confirm, first) == "forgotten"


@pytest.mark.slow
def test_a_correction_and_a_withdrawal_reach_the_model(write_realtime_config, tmp_path):
    model_path = teach_initial_model(tmp_path, ["olá", "sim"])
    settings = {"model": model_path, "feedback": {"folder": "feedback"}, "wait_for_subscriber": True}
    with (
        start_web_daemon(write_realtime_config, ["olá", *[None] * 200], settings, console=True) as (
            daemon,
            url,
        ),
        Subscriber(read_endpoint(tmp_path / "live.yaml")) as events,
    ):
        threading.Thread(target=daemon.stdout.read, daemon=True).start()
        event = events.receive(60)
        body = json.dumps({"action": "teach", "events": [event.id]}).encode()

        def list_events():
            overview = json.load(fetch_url(f"{url}/review/overview"))
            return [(stored["label"], stored["taught"]) for stored in overview["events"]]

        events.confirm(event)
        assert fetch_url(f"{url}/review/change", body, Origin=url).status == 200
        assert list_events() == [("olá", True)]
        events.correct(event, "oi")
        assert list_events() == [("oi", False)] and len(read_model(model_path).info.taught["olá"].takes) == 1
        assert fetch_url(f"{url}/review/change", body, Origin=url).status == 200
        events.withdraw(event)
        assert list_events() == [] and "oi" not in read_model(model_path).info.taught
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if event.id.encode() in path.read_bytes() + bytes(path)]


def test_feedback_directory_inside_the_teach_directory_is_rejected(tmp_path):
    config = write_config(tmp_path / "c.yaml", feedback={"folder": "recordings/field"})
    with pytest.raises(BadInput, match=r"`feedback\.folder`.* (lies in|inside)"):
        load_config(config, web={"console": True, "teach": tmp_path / "recordings"})


@pytest.mark.slow
def test_installed_service_stores_feedback_in_its_state_directory(model, tmp_path):
    feedback = {"folder": "field", "max_megabytes": 5}
    config = write_config(tmp_path / "c.yaml", model=model, feedback=feedback)
    run_cli("install-service", "--config", config, "--root", tmp_path / "image")
    installed = load_config(tmp_path / "image/etc/edge-islr/edge-islr.yaml").feedback
    assert (str(installed.folder), installed.max_megabytes) == ("/var/lib/edge-islr/edge-islr-feedback", 5)
    assert (
        "StateDirectory=edge-islr\n" in (tmp_path / "image/etc/systemd/system/edge-islr.service").read_text()
    )
