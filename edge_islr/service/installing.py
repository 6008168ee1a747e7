"""The steps that install the service, and those that remove it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config, read_certificate, serialize_config
from edge_islr.daemon.sockets.keys import DAEMON_FILE, create_keys, read_daemon_keys
from edge_islr.inference.backend import find_tensorrt_gpu
from edge_islr.inference.engine_cache import evict_old_engines
from edge_islr.inference.tensorrt_loader import is_jetson
from edge_islr.landmarks.networks import find_verified_wheel
from edge_islr.model.model_file import read_validated_model_bytes
from edge_islr.model.store import write_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.service.conflicts import assign_device_name, require_no_conflict
from edge_islr.service.paths import (
    CACHE_DIRECTORY,
    CONFIG_DIRECTORY,
    NETWORKS_DIRECTORY,
    STATE_DIRECTORY,
    USER,
    InstallPaths,
)
from edge_islr.service.unit import render_unit
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import (
    PRIVATE_MODE,
    get_backup_path,
    get_cache_directory,
    require_file,
    write_atomically,
)

SYSUSERS_PATH = Path("/etc/sysusers.d/edge-islr.conf")
TMPFILES_PATH = Path("/etc/tmpfiles.d/edge-islr.conf")
# systemd does not start a unit with an unknown group, so the device groups are created if they are missing.
SYSUSERS_TEXT = f"""u {USER} - "Sign recognition" {STATE_DIRECTORY}
g video -
g render -
"""
# Subscribers on an ipc socket join the service's group, so that group has no access to these directories.
TMPFILES_TEXT = f"""d {CONFIG_DIRECTORY} 0700 {USER} {USER}
d {STATE_DIRECTORY} 0700 {USER} {USER}
d {CACHE_DIRECTORY} 0700 {USER} {USER}
Z {CONFIG_DIRECTORY} - {USER} {USER}
Z {STATE_DIRECTORY} - {USER} {USER}
Z {CACHE_DIRECTORY} - {USER} {USER}
"""


@dataclass(frozen=True)
class Step:
    description: str
    action: Callable[[], object]


def plan_installation(
    config: Config, paths: InstallPaths, allowed: Sequence[str], subscribers: Sequence[str] = ()
) -> list[Step]:
    """Return the steps that install the service. Bad input is rejected here, before any step runs.

    If there are `subscribers`, this machine's own keys replace the config's.
    """
    if not config.is_live:
        raise BadInput("A service needs a camera as its source, or a recording with `realtime: true`.")
    config = assign_device_name(config, paths)
    require_no_conflict(paths.name, config, _read_other_configs(paths))
    # If the machine has a GPU that the service cannot reach, that must be an error and not a fallback.
    # Every Jetson has one, even if this venv cannot use it.
    if config.backend == "auto" and not paths.is_disk_image and (is_jetson() or find_tensorrt_gpu()):
        config = config.model_copy(update={"backend": "tensorrt"})
    model = read_validated_model_bytes(config.served_model)
    unit = render_unit(config, paths, allowed)
    private_files: dict[Path, bytes] = {}
    overrides = {"model": paths.model}
    if subscribers:
        overrides["keys"] = paths.keys
        private_files |= _generate_machine_keys(paths, subscribers)
    elif config.keys:
        overrides["keys"] = paths.keys
        private_files[paths.keys] = read_daemon_keys(config.keys).model_dump_json().encode()
    if config.camera.certificate:
        overrides["camera.certificate"] = paths.certificate
        private_files[paths.certificate] = read_certificate(config.camera.certificate)
    if config.tracker.networks:
        overrides["tracker.networks"] = NETWORKS_DIRECTORY
        wheel = find_verified_wheel(config.tracker.networks)
        private_files[NETWORKS_DIRECTORY / wheel.name] = wheel.read_bytes()
    if config.recognition.handshape_model:
        overrides["recognition.handshape_model"] = paths.handshape_model
        require_file(config.recognition.handshape_model)
        private_files[paths.handshape_model] = config.recognition.handshape_model.read_bytes()
    if config.web.teach:
        overrides["web.teach"] = paths.recordings
    if config.feedback.folder:
        overrides["feedback.folder"] = paths.feedback
    private_files[paths.config] = serialize_config(config, overrides)
    system_files = {SYSUSERS_PATH: SYSUSERS_TEXT, TMPFILES_PATH: TMPFILES_TEXT, paths.unit: unit}
    steps = [
        Step("prepare the networks and engines", partial(_warm_cache, config)),
        *(
            Step(f"make {path}", partial(_create_private_directory, paths.resolve_under_root(path)))
            for path in (CONFIG_DIRECTORY, STATE_DIRECTORY)
        ),
        Step(f"copy the networks and engines to {CACHE_DIRECTORY}", partial(copy_to_service_cache, paths)),
        *(
            Step(f"write {path}", partial(_write_secret, paths.resolve_under_root(path), content))
            for path, content in private_files.items()
        ),
        *(
            Step(f"write {path}", partial(write_atomically, paths.resolve_under_root(path), text.encode()))
            for path, text in system_files.items()
        ),
        Step(
            f"write {paths.model}", partial(write_model, paths.resolve_under_root(paths.model), lambda: model)
        ),
    ]
    if paths.is_disk_image:
        return steps
    return [
        *steps,
        _make_command_step("systemd-sysusers", str(SYSUSERS_PATH)),
        make_chown_step(),
        _make_command_step("systemctl", "daemon-reload"),
        _make_command_step("systemctl", "enable", paths.unit.name),
        _make_command_step("systemctl", "restart", paths.unit.name),
    ]


def plan_removal(paths: InstallPaths) -> list[Step]:
    """Return the steps that remove the service. They keep the config, model, recordings and feedback."""
    unit = paths.resolve_under_root(paths.unit)
    if not unit.exists():
        raise BadInput(f"{unit} is not installed. Check --name.")
    steps = []
    files = [paths.unit]
    if not paths.list_other_services():
        files += [SYSUSERS_PATH, TMPFILES_PATH]
        steps.append(
            Step(
                f"remove {CACHE_DIRECTORY}",
                partial(shutil.rmtree, paths.resolve_under_root(CACHE_DIRECTORY), ignore_errors=True),
            )
        )
    steps += [
        Step(f"remove {path}", partial(paths.resolve_under_root(path).unlink, missing_ok=True))
        for path in files
    ]
    if paths.is_disk_image:
        return steps
    return [
        _make_command_step("systemctl", "disable", "--now", unit.name),
        *steps,
        _make_command_step("systemctl", "daemon-reload"),
    ]


def make_chown_step() -> Step:
    """Return the step that gives the service's user the files that root has just written."""
    return _make_command_step("systemd-tmpfiles", "--create", str(TMPFILES_PATH))


def run_steps(steps: Sequence[Step], paths: InstallPaths) -> None:
    if not paths.is_disk_image:
        if os.geteuid():
            raise Failure("Only root can change a service. Use sudo, or look first with --dry-run.")
        if not Path("/run/systemd/system").is_dir():
            raise Failure(
                "systemd is not running here. To prepare a disk image, give its directory as --root."
            )
    os.umask(0o022)
    for step in steps:
        print(step.description, flush=True)
        step.action()


def copy_to_service_cache(paths: InstallPaths) -> None:
    """Copy this user's networks and engines into the service's cache, and evict its old engines."""
    cache = get_cache_directory()
    for path in [*cache.glob("networks/*"), *cache.glob("engines/*")]:
        target = paths.resolve_under_root(CACHE_DIRECTORY / path.relative_to(cache))
        last_used = max(file.stat().st_mtime for file in (path, target) if file.exists())
        if not target.is_file() or target.read_bytes() != path.read_bytes():
            write_atomically(target, path.read_bytes())
        os.utime(target, (last_used, last_used), follow_symlinks=False)  # Eviction is ordered by mtime.
    evict_old_engines(paths.resolve_under_root(CACHE_DIRECTORY / "engines"))


def _warm_cache(config: Config) -> None:
    """Load every network once, so that the service starts offline. Later models may need the face network."""
    from edge_islr.landmarks.tracker import create_tracker

    Classifier(config)
    create_tracker(config, face=True)


def _create_private_directory(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    directory.chmod(0o700)


def _write_secret(path: Path, content: bytes) -> None:
    """Write keys or a config privately (it may hold a camera's password), and back up the old file."""
    if path.exists() and (old := path.read_bytes()) != content:
        write_atomically(get_backup_path(path), old, PRIVATE_MODE)
    write_atomically(path, content, PRIVATE_MODE)


def _make_command_step(*arguments: str) -> Step:
    def run_command() -> None:
        result = subprocess.run(arguments, capture_output=True, text=True)
        if result.returncode:
            raise Failure(f"`{' '.join(arguments)}` failed: {' '.join(result.stderr.split())}")

    return Step(f"run {' '.join(arguments)}", run_command)


def _read_other_configs(paths: InstallPaths) -> dict[str, Config]:
    """Return the other installed services' configs, except invalid ones, whose services cannot start."""
    configs = {}
    for other in paths.list_other_services():
        with suppress(BadInput, PermissionError):  # --dry-run needs no root, but the configs are private.
            config = load_config(other.resolve_under_root(other.config))
            configs[other.name] = assign_device_name(config, other)
    return configs


def _generate_machine_keys(paths: InstallPaths, subscribers: Sequence[str]) -> dict[Path, bytes]:
    """Return the key files for exactly these subscribers. Keys that the machine already has are kept."""
    with tempfile.TemporaryDirectory(prefix="edge-islr-") as temporary_directory:
        daemon_path = Path(temporary_directory, DAEMON_FILE)
        new_names = set(subscribers)
        if os.path.exists(paths.resolve_under_root(paths.keys)):
            keys = read_daemon_keys(paths.resolve_under_root(paths.keys))
            keys.subscribers = {name: key for name, key in keys.subscribers.items() if name in subscribers}
            new_names -= set(keys.subscribers)
            daemon_path.write_text(keys.model_dump_json())
        _, *subscriber_paths = create_keys(daemon_path.parent, sorted(new_names))
        return {paths.subscriber_keys / path.name: path.read_bytes() for path in subscriber_paths} | {
            paths.keys: daemon_path.read_bytes()
        }
