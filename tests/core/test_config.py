from pathlib import Path

import pytest

from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput
from helpers import ROOT, run_expecting_error

CONFIG_DIRECTORY = ROOT / "configs"


@pytest.fixture
def write_yaml(tmp_path):
    def write_text(text):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "c.yaml"

    return write_text


def test_example_configs_load_and_kiosk_yaml_equals_the_defaults():
    assert load_config(CONFIG_DIRECTORY / "kiosk.yaml") == Config()
    assert load_config(CONFIG_DIRECTORY / "replay.yaml").realtime
    for name in ("jetson", "raspberry-pi"):
        assert load_config(CONFIG_DIRECTORY / f"{name}.yaml").source_kind == "camera"


def test_absent_device_is_a_camera_and_a_file_in_shared_memory_is_not(tmp_path):
    (tmp_path / "link").symlink_to("/dev/video97")
    for source in ("/dev/absent-kiosk-cam", "/dev/cameras/door", str(tmp_path / "link")):
        assert Config(source=source).source_kind == "camera"
    assert Config(source="/dev/shm/recording.mp4").source_kind == "video"


def test_flags_override_the_file_which_overrides_defaults(write_yaml):
    path = write_yaml(
        "\ufeffsource: clips/a.mp4\r\nrealtime: true\r\ncamera:\r\ntracker:\r\n  networks: w\r\n"
    )
    loaded = load_config(path, realtime=False, model=Path("m.onnx"), publish=None, tracker="mediapipe")
    assert (loaded.source, loaded.model) == (str(path.parent / "clips/a.mp4"), Path.cwd() / "m.onnx")
    assert (loaded.realtime, loaded.publish) == (False, "tcp://127.0.0.1:5570")
    assert (loaded.tracker.name, loaded.tracker.networks) == ("mediapipe", path.parent / "w")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: 0\ncamera:\n  widht: 5", "line 3: camera.widht: unknown key. The nearest is width"),
        ("camera:\n  region:\n    lef: 0", "line 3: camera.region.lef: unknown key. The nearest is left"),
        ("camera:\n  region: {left: 0.6, right: 0.4}", "line 2: camera.region: left must be less than right"),
        ("zzz:", "line 1: zzz: unknown key"),
        ("camera:\n  fps: 900", "line 2: camera.fps: .* 120, not 900"),
        ("source: 0\nsource: 1", "line 2: source is already set on line 1"),
        ("source:", "line 1: source: it is empty"),
        ('source: ""', "line 1: source: it is empty"),
        ("source: 0\npublish:", "line 2: publish: it is empty"),
        ("camera:\n  rotate: 45", "line 2: camera.rotate: .* multiple of 90, not 45"),
        pytest.param(
            "#" * 65537, "65,537 bytes, and the limit is 65,536 bytes", id="one byte over the limit"
        ),
        ("camera:\n  format: MJPE", "line 2: camera.format: .*'MJPG'.*not 'MJPE'"),
        ("web:\n  metrics_address: 5581", "line 2: web.metrics_address: .* like 0.0.0.0:5581"),
        ("device: door-{hostname}", "line 1: device: .* braces only in {host}"),
        ("source: [", "not valid YAML"),
        ("- a", "key: value"),
        ("tracker: fast", "this is a section"),
        ("source: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("publish: tcp://0.0.0.0:5570", "must be encrypted"),
        ("publish: 5570", "write it like"),
        (f"publish: ipc:///{'a' * 120}", "at most 107 bytes"),
    ],
)
def test_invalid_config_is_rejected_with_its_line_and_key(write_yaml, text, message):
    with pytest.raises(BadInput, match=message):
        load_config(write_yaml(text))


@pytest.mark.slow
def test_cli_reports_an_unknown_key_in_one_message(write_yaml):
    assert "line 1: sorce: unknown key" in run_expecting_error("run", "--config", write_yaml("sorce: 0"))


@pytest.mark.slow
def test_source_error_omits_the_url_password():
    assert "secret" not in run_expecting_error("run", "--source", "http://me:secret@127.0.0.1/stream")
