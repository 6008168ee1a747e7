"""The unit, its installation, bundles and the doctor."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.config_file import load_config
from edge_islr.daemon.sockets.keys import create_keys, read_keys
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.service.wheels import Target
from helpers import COMMAND, ROOT, find_free_endpoint, run_cli, run_expecting_error, write_config
from splice import write_video

UNIT = ROOT / "systemd/edge-islr.service"
NETWORK_NAMESPACE_COMMAND = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]

needs_namespaces = pytest.mark.skipif(
    not shutil.which("unshare")
    or subprocess.run([*NETWORK_NAMESPACE_COMMAND, "true"], capture_output=True).returncode,
    reason="needs iproute2, and permission to create a network namespace",
)


def assert_unit_is_hardened(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
    report = subprocess.check_output(["systemd-analyze", "security", "--offline=true", unit], text=True)
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 2.0


@pytest.mark.slow
def test_bundled_unit_is_valid_hardened_and_exposes_the_gpu():
    assert not re.search(
        r"^(PrivateDevices|DeviceAllow|DevicePolicy|ProtectClock)=", UNIT.read_text(), re.MULTILINE
    )
    assert re.search(
        r"^RestrictAddressFamilies=.*AF_NETLINK", UNIT.read_text(), re.MULTILINE
    )  # or ZeroMQ aborts
    assert_unit_is_hardened(UNIT)


@pytest.mark.slow
def test_install_and_uninstall_preserve_user_files(model, tmp_path):
    run_cli("keys", tmp_path / "keys")
    source = "rtsp://me:s3cret@192.0.2.7/cam"
    root = tmp_path / "image"
    config = write_config(
        tmp_path / "c.yaml", source=source, model=model, keys="keys/daemon.json", publish="tcp://*:5570"
    )
    (root / "etc").mkdir(parents=True)
    (root / "etc/group").write_text("video:x:44:\n")
    install = ["install-service", "--config", config, "--root", root, "--name", "door"]
    assert "--allow" in run_expecting_error(*install)
    plan = run_cli(*install, "--allow", "192.0.2.0/24", "--dry-run").stdout
    assert "would write /etc/systemd/system/edge-islr-door.service" in plan and "s3cret" not in plan
    assert [path.name for path in root.rglob("*")] == ["etc", "group"]

    run_cli(*install, "--allow", "192.0.2.0/24")
    unit = root / "etc/systemd/system/edge-islr-door.service"
    installed = root / "etc/edge-islr/edge-islr-door.yaml"
    text = unit.read_text()
    settings = load_config(installed)
    assert (
        "SupplementaryGroups=video render\n" in text
        and "IPAddressAllow=localhost 192.0.2.0/24 192.0.2.7/32\n" in text
    )
    assert "ExecStart=/usr/bin/env edge-islr run " in text and "BindReadOnlyPaths" not in text
    assert "s3cret" not in text and settings.source == source and not installed.parent.stat().st_mode & 0o007
    assert (root / settings.model.relative_to("/")).read_bytes() == model.read_bytes()
    shutil.copytree(root / "var/cache", tmp_path / "cache")
    offline = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PIP_NO_INDEX": "1"}
    assert (
        subprocess.run(
            [*COMMAND, "doctor", "--source", "avatar", "--publish", find_free_endpoint()], env=offline
        ).returncode
        == 0
    )
    shutil.copy(unit, tmp_path)

    run_cli("install-service", "--uninstall", "--root", root, "--name", "door")
    assert installed.exists() and not unit.exists() and not (root / "var/cache/edge-islr").exists()
    assert_unit_is_hardened(tmp_path / unit.name)


def test_requirements_are_filtered_for_the_target():
    requirements = [
        "a; platform_machine == 'x86_64'",
        "b; python_version < '3.11'",
        "c; extra == 'gpu'",
        "d>=2",
    ]
    assert list(map(str, Target("aarch64", "3.10", 35).filter_requirements(requirements, ["gpu"]))) == [
        "b",
        "c",
        "d>=2",
    ]
    assert list(map(str, Target("x86_64", "3.12", 35).filter_requirements(requirements, []))) == ["a", "d>=2"]


@needs_namespaces
@pytest.mark.slow
def test_bundle_installs_two_cameras_and_recognizes_offline(avatar_video, tmp_path):
    bundle = tmp_path / "para o quiosque"
    root = tmp_path / "image"
    venv = root / "opt/edge-islr"
    create_keys(tmp_path / "keys", ["front-desk"])
    door = write_config(tmp_path / "door.yaml", source=0, publish=find_free_endpoint())
    desk = write_config(tmp_path / "desk.yaml", source=1, publish="tcp://*:5571", keys="keys/daemon.json")
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    run_cli("bundle", "--out", bundle, "--glibc", glibc, "--config", door, "--config", desk)
    minimal_environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHON": os.path.realpath(sys.executable),
    }

    def run_offline(*command):
        return subprocess.run(
            [*NETWORK_NAMESPACE_COMMAND, *command],
            env=minimal_environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    installed = run_offline(
        bundle / "install.sh", "--prefix", venv, "--root", root, "--allow", "192.0.2.0/24"
    )
    assert installed.returncode == 0, installed.stderr
    for name in ("door", "desk"):
        unit = (root / f"etc/systemd/system/edge-islr-{name}.service").read_text()
        assert "ExecStart=/opt/edge-islr/bin/python -m edge_islr run " in unit and str(root) not in unit
        assert load_config(root / f"etc/edge-islr/edge-islr-{name}.yaml").device == f"{{host}}-{name}"
    subscriber = read_keys(root / "etc/edge-islr/edge-islr-desk-subscribers/front-desk.json")
    assert subscriber.daemon == read_keys(root / "etc/edge-islr/edge-islr-desk-keys.json").public
    assert subscriber.daemon != read_keys(tmp_path / "keys/daemon.json").public
    run = run_offline(
        venv / "bin/edge-islr",
        "run",
        "--config",
        bundle / "door.config.yaml",
        "--source",
        avatar_video,
        "--jsonl",
    )
    assert '"label": "barulho"' in run.stdout, run.stderr
    (bundle / "door.model.onnx").write_bytes(DEFAULT_MODEL_PATH.read_bytes()[:-1])
    assert "damaged" in run_offline(bundle / "install.sh", "--prefix", venv).stderr
    assert "there already" in run_expecting_error("bundle", "--out", bundle)


@needs_namespaces
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.slow
def test_run_makes_no_dns_query_no_external_connection_and_no_file(avatar_video, tmp_path):
    # The web port is free in the daemon's network namespace, but an endpoint's lock is shared through /tmp.
    config = write_config(
        tmp_path / "c.yaml", source=avatar_video, publish=find_free_endpoint(), web={"console": True}
    )
    run_cli("doctor", "--source", "avatar", "--publish", find_free_endpoint())  # fills the cache
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg,open,openat,creat,mkdir,rename"
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "-e", calls, "-o", tmp_path / "trace"]
    command = [*NETWORK_NAMESPACE_COMMAND, *trace, *COMMAND, "run", "--config", config, "--jsonl"]
    run = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert run.returncode == 0 and '"label": "barulho"' in run.stdout, run.stderr
    traced = (tmp_path / "trace").read_text()
    assert set(re.findall(r'inet_addr\("(.*?)"', traced)) == {"127.0.0.1"}
    assert not re.search(r"AF_INET6|htons\(53\)|/etc/resolv.conf|systemd/resolve", traced)
    written = set(re.findall(r'"(.*?)", [\w|]*O_(?:WRONLY|RDWR|CREAT)(?!.*ENOENT)', traced))
    assert {
        path for path in written if not path.startswith(("/dev/null", "/dev/shm/sem.", "/proc/"))
    } == set()


def run_doctor(*options, status=0):
    report = json.loads(
        run_cli("doctor", "--json", "--publish", find_free_endpoint(), *options, status=status).stdout
    )
    return {check["check"]: (check["level"], check["message"]) for check in report["checks"]}


@pytest.mark.slow
def test_doctor_accepts_a_good_scene_and_reports_a_dark_or_distant_one(tmp_path):
    good = run_doctor("--source", "avatar")
    assert {good[check][0] for check in ("config", "model", "networks", "camera", "framing", "lighting")} == {
        "ok"
    }
    image = next(generate_avatar_frames()).data
    dark = run_doctor(
        "--source", write_video(tmp_path / "dark.mp4", ((t / 5, image // 16) for t in range(9)))
    )
    assert "dark" in dark["lighting"][1] and "5 fps" in dark["camera"][1] and dark["camera"][0] == "warning"
    small = np.ascontiguousarray(image[::5, ::5])
    far = run_doctor("--source", write_video(tmp_path / "far.mp4", ((t / 30, small) for t in range(9))))
    assert "too far" in far["framing"][1]


@pytest.mark.slow
def test_doctor_reports_a_fix_for_each_failure(tmp_path):
    failing = run_doctor("--source", "97", "--model", tmp_path / "gone.onnx", status=1)
    assert failing["camera"][0] == failing["model"][0] == "failed" and "Connect it" in failing["camera"][1]
    assert failing["networks"][0] == "ok"
    assert (
        "nearest is source"
        in run_doctor("--config", write_config(tmp_path / "c.yaml", sorce=0), status=2)["config"][1]
    )


@pytest.mark.skipif(
    os.geteuid() or not shutil.which("systemd-tmpfiles"), reason="needs root and systemd's tools"
)
@pytest.mark.slow
def test_only_the_service_user_can_read_secrets(model, tmp_path):
    run_cli("keys", tmp_path / "keys")
    settings = {"source": "rtsp://me:s3cret@192.0.2.7/cam", "publish": "ipc:///run/edge-islr-events/signs"}
    config = write_config(tmp_path / "c.yaml", model=model, keys="keys/daemon.json", **settings)
    root = tmp_path / "image"
    run_cli("install-service", "--config", config, "--root", root)
    subprocess.run(["systemd-sysusers", f"--root={root}"], check=True)
    subprocess.run(["systemd-tmpfiles", f"--root={root}", "--create"], check=True)
    assert {"video", "render"} <= set(re.findall(r"^\w+", (root / "etc/group").read_text(), re.MULTILINE))
    user, group = map(int, (root / "etc/passwd").read_text().splitlines()[-1].split(":")[2:4])

    def can_read(uid, path):
        return not subprocess.run(
            ["cat", path], cwd=root, user=uid, group=group, capture_output=True
        ).returncode

    for path in (
        "etc/edge-islr/edge-islr.yaml",
        "etc/edge-islr/edge-islr-keys.json",
        "var/lib/edge-islr/edge-islr.onnx",
    ):
        assert can_read(user, path) and not can_read(user - 1, path)
