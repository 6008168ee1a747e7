"""What `install-service` and `bundle` write: config keys, conflicts between cameras, and CURVE keys."""

import ssl
import sys
from operator import attrgetter
from pathlib import Path

import pytest
from pydantic import BaseModel

from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.daemon.sockets.keys import create_keys, read_keys
from edge_islr.recognition.spelling.model import DEFAULT_HANDSHAPE_MODEL_PATH
from edge_islr.service import bundling, installing
from edge_islr.service.paths import InstallPaths
from edge_islr.service.unit import render_unit
from edge_islr.service.wheels import Target
from edge_islr.utils.errors import BadInput
from helpers import write_config

TARGET = Target("x86_64", "3.14", 35)
NETWORK = ["192.0.2.0/24"]


@pytest.fixture(autouse=True)
def skip_networks_and_wheels(monkeypatch, tmp_path, isolated_cache):
    """Leave out the slow steps, which test_service.py runs."""
    (tmp_path / "mediapipe.whl").write_bytes(b"wheel")
    monkeypatch.setattr(installing, "_warm_cache", lambda config: None)
    monkeypatch.setattr(bundling, "collect_wheels", lambda *_: None)
    for module in (installing, bundling):
        monkeypatch.setattr(
            module, "write_model", lambda path, build_content: path.write_bytes(build_content())
        )
        monkeypatch.setattr(module, "find_verified_wheel", lambda directory: next(directory.glob("*.whl")))


def install_service(config, root, name=None, subscribers=()):
    paths = InstallPaths.from_camera_name(name, root)
    for step in installing.plan_installation(config, paths, NETWORK, subscribers):
        step.action()
    return paths


def flatten_settings(section, prefix=""):
    settings = {}
    for key, value in section:
        is_section = isinstance(value, BaseModel)
        settings |= flatten_settings(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return settings


@pytest.fixture
def full_config(model, tmp_path):
    """A config in which every key differs from its default."""
    create_keys(tmp_path / "keys", ["front-desk"])
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    if not authorities:
        pytest.skip("needs the system's CA certificates")
    (tmp_path / "camera.pem").write_text(ssl.DER_cert_to_PEM_cert(authorities[0]))
    path = write_config(
        tmp_path / "full.yaml",
        device="saguão-{host}",
        source="rtsps://me:s3cret@192.0.2.7/cam",
        model=model,
        publish="tcp://*:6000",
        keys="keys/daemon.json",
        landmarks=True,
        backend="cpu",
        precision="fp32",
        realtime=True,
        wait_for_subscriber=True,
        wait_for_camera=True,
        camera={
            "width": 1280,
            "height": 720,
            "fps": 25,
            "format": "MJPG",
            "transport": "udp",
            "rotate": 90,
            "certificate": "camera.pem",
            "certificate_host": "door-camera",
            "mirrored": True,
            "region": {"left": 0.1, "top": 0.2, "right": 0.8, "bottom": 0.9},
        },
        tracker={"name": "mediapipe", "effort": "high", "networks": "."},
        recognition={
            "buffer_seconds": 5,
            "min_confidence": 0.9,
            "handshape_model": DEFAULT_HANDSHAPE_MODEL_PATH,
        },
        web={
            "port": 6001,
            "origins": ["http://localhost:8000"],
            "metrics_address": "*:6002",
            "console": True,
            "picture": True,
            "teach": "recordings",
            "lexicon": "/usr/local/share/vlibras",
        },
        feedback={"folder": "events", "max_megabytes": 5},
    )
    config = load_config(path)
    default_settings = flatten_settings(Config())
    assert [key for key, value in flatten_settings(config).items() if value == default_settings[key]] == []
    return config


def assert_settings_are_preserved(original, copy, directory):
    """Paths must move into `directory`, and every other value must be unchanged."""
    for key, value in flatten_settings(original).items():
        copied_value = attrgetter(key)(copy)
        if isinstance(value, Path):
            assert copied_value != value and copied_value.is_relative_to(directory(key)), key
        else:
            assert copied_value == value, key


def test_installation_preserves_every_config_key(full_config, tmp_path):
    paths = install_service(full_config, tmp_path / "image")
    installed = load_config(paths.resolve_under_root(paths.config))
    secrets = ("keys", "camera.certificate")
    assert_settings_are_preserved(
        full_config, installed, lambda key: "/etc" if key in secrets else "/var/lib"
    )
    certificate = paths.resolve_under_root(installed.camera.certificate)
    assert certificate.read_bytes() == full_config.camera.certificate.read_bytes()
    assert (paths.resolve_under_root(installed.tracker.networks) / "mediapipe.whl").exists()


def test_bundle_preserves_every_config_key_and_contains_no_secret_key(full_config, tmp_path):
    config = full_config.model_copy(
        update={"tracker": full_config.tracker.model_copy(update={"name": "fast"})}
    )
    bundle = tmp_path / "bundle"
    bundling.make_bundle(bundle, {None: config}, TARGET)
    bundled = load_config(bundle / "config.yaml")
    assert_settings_are_preserved(config, bundled, lambda key: Path.home() if key == "keys" else bundle)
    assert bundled.model.exists() and bundled.camera.certificate.exists()
    content = b"".join(path.read_bytes() for path in bundle.rglob("*") if path.is_file())
    assert not any(read_keys(path).secret.encode() in content for path in (tmp_path / "keys").iterdir())


def test_each_machine_gets_its_own_keys_and_keeps_them(model, tmp_path):
    def install_keys(machine, subscribers):
        paths = install_service(Config(model=model), tmp_path / machine, subscribers=subscribers)
        return read_keys(paths.resolve_under_root(load_config(paths.resolve_under_root(paths.config)).keys))

    first = install_keys("first", ["desk", "laptop"])
    second = install_keys("second", ["desk", "laptop"])
    assert first.secret != second.secret and not second.callback("", first.subscribers["desk"].encode())
    reinstalled = install_keys("first", ["desk", "screen"])
    assert (reinstalled.secret, reinstalled.subscribers["desk"]) == (first.secret, first.subscribers["desk"])
    assert set(reinstalled.subscribers) == {"desk", "screen"}
    screen = read_keys(tmp_path / "first/etc/edge-islr/edge-islr-subscribers/screen.json")
    assert screen.daemon == first.public and reinstalled.callback("", screen.public.encode())


@pytest.mark.parametrize(
    ("settings", "expected_conflict"),
    [
        ({"publish": "tcp://localhost:5570"}, r"port 5570 \(`publish`\)"),
        ({"publish": "tcp://127.0.0.1:5580"}, r"port 5580 \(`publish`\)"),
        ({"web": {"console": True}}, r"port 5580 \(`web.port`\)"),
        ({"web": {"port": 0, "metrics_address": "0.0.0.0:5570"}}, r"port 5570 \(`web.metrics_address`\)"),
        ({"web": {"port": 6000}}, "port 6000 for both `publish` and `web.port`"),
        ({"source": "/dev/video0"}, r"/dev/video0 \(`source`\)"),
        ({"device": "lobby"}, r"lobby \(`device`\)"),
    ],
)
def test_two_cameras_cannot_share_a_port_or_a_device(model, tmp_path, settings, expected_conflict):
    first = Config(model=model, device="lobby", web={"console": True})
    separate = {"model": model, "source": "1", "publish": "tcp://127.0.0.1:6000"}
    second = Config(**separate | settings)
    install_service(first, tmp_path)
    with pytest.raises(BadInput, match=expected_conflict):
        install_service(second, tmp_path, "door")
    with pytest.raises(BadInput, match=expected_conflict):
        bundling.make_bundle(tmp_path / "bundle", {"lobby": first, "door": second}, TARGET)
    install_service(Config(**separate), tmp_path, "door")
    install_service(first, tmp_path)  # A service does not conflict with its own earlier installation.


def test_unit_has_this_interpreter_only_on_this_machine(tmp_path):
    assert f"ExecStart={sys.executable} -m edge_islr run " in render_unit(Config(), InstallPaths(), [])
    unit = render_unit(Config(), InstallPaths(root=tmp_path), [])
    assert "ExecStart=/usr/bin/env edge-islr run " in unit and "\nSupplementaryGroups=video render\n" in unit
    assert "BindReadOnlyPaths" not in unit


def test_metrics_beyond_loopback_need_an_allowed_address():
    config = Config(web={"metrics_address": "0.0.0.0:5581"})
    with pytest.raises(BadInput, match="Prometheus server's address with --allow"):
        render_unit(config, InstallPaths(), [])
    assert "\nIPAddressAllow=localhost 192.0.2.0/24\n" in render_unit(config, InstallPaths(), NETWORK)
