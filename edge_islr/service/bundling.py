"""Creates a bundle: one directory with everything that an offline installation needs."""

import hashlib
import logging
import re
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from edge_islr.core.config import Config
from edge_islr.core.config_file import read_certificate, serialize_config
from edge_islr.daemon.sockets.keys import DAEMON_FILE, read_daemon_keys
from edge_islr.landmarks.networks import download_wheel, find_verified_wheel
from edge_islr.model.model_file import read_validated_model_bytes
from edge_islr.model.store import write_model
from edge_islr.service.conflicts import assign_device_name, require_no_conflict
from edge_islr.service.paths import InstallPaths
from edge_islr.service.wheels import Target, collect_wheels
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import (
    PRIVATE_MODE,
    create_temporary_path,
    require_file,
    require_writable,
    write_atomically,
)

TENSORRT_EXTRA = "system-tensorrt"

log = logging.getLogger(__name__)


def make_bundle(output_directory: Path, configs: Mapping[str | None, Config], target: Target) -> None:
    """Write a bundle to `output_directory` atomically.

    `configs` has each camera's config by its name, which is None for a machine's only camera.
    """
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise BadInput(f"{output_directory} is there already. Choose another --out, or delete it.")
    require_writable(output_directory / "install.sh")
    service_configs: dict[str, Config] = {}
    camera_files: dict[str, bytes] = {}
    for name, config in configs.items():
        _require_bundleable(config, target)
        paths = InstallPaths.from_camera_name(name, Path("/"))
        named_config = assign_device_name(config, paths)
        require_no_conflict(paths.name, named_config, service_configs)
        service_configs[paths.name] = named_config
        camera_files |= _collect_camera_files(name, named_config)
    backends = {config.backend for config in configs.values()}
    # TensorRT has no wheel to collect, so the target's system package is used. The CUDA bindings are small.
    on_gpu = "tensorrt" in backends or (target.machine == "aarch64" and "auto" in backends)
    if on_gpu and target.machine != "aarch64":
        log.warning(
            "TensorRT cannot be bundled. Install it for the target's Python %s first, such as with NVIDIA's "
            "python3-libnvinfer package.",
            target.python,
        )
    script = _render_install_script(target, on_gpu, configs)
    output_directory.absolute().parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_path(output_directory.absolute().parent, Path.mkdir) as temporary_directory:
        directory = temporary_directory / "bundle"
        directory.mkdir()
        for file_name, content in camera_files.items():
            if file_name.endswith(".onnx"):
                write_model(directory / file_name, partial(bytes, content))
            else:  # A config is private, since its source may hold a password.
                mode = PRIVATE_MODE if file_name.endswith(".yaml") else 0o666
                write_atomically(directory / file_name, content, mode)
        wheel_directory = next(filter(None, (config.tracker.networks for config in configs.values())), None)
        wheel = find_verified_wheel(wheel_directory or download_wheel(temporary_directory))
        write_atomically(directory / "networks" / wheel.name, wheel.read_bytes())
        log.info("Gathering wheels for Python %s on %s.", target.python, target.machine)
        collect_wheels(directory / "wheels", target, [TENSORRT_EXTRA] if on_gpu else [])
        write_atomically(directory / "install.sh", script.encode(), 0o777)
        files = sorted(path for path in directory.rglob("*") if path.is_file() and path.suffix != ".yaml")
        checksums = (
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(directory)}\n"
            for path in files
        )
        write_atomically(directory / "SHA256SUMS", "".join(checksums).encode())
        directory.replace(output_directory)


def _require_bundleable(config: Config, target: Target) -> None:
    if config.tracker.name != "fast":
        raise BadInput("A bundle has only the `fast` tracker. Remove `tracker.name` from the config.")
    needs_onnxruntime = target.machine == "aarch64" or config.backend in ("onnxruntime", "tensorrt")
    if needs_onnxruntime and target.python == "3.15":
        raise BadInput(
            f"Backend `{config.backend}` on {target.machine} needs ONNX Runtime, which has no build for "
            "Python 3.15. Use Python 3.14 on the target, and give --python 3.14."
        )


def _get_file_prefix(camera_name: str | None) -> str:
    return f"{camera_name}." if camera_name else ""


def _collect_camera_files(camera_name: str | None, config: Config) -> dict[str, bytes]:
    """Return one camera's files by name. The config keeps every key, with paths that work on the target."""
    prefix = _get_file_prefix(camera_name)
    overrides = {"model": f"{prefix}model.onnx", "tracker.networks": "networks"}
    files = {overrides["model"]: read_validated_model_bytes(config.served_model)}
    if config.keys:
        overrides["keys"] = f"{_get_user_keys_directory(camera_name)}/{DAEMON_FILE}"
    if config.camera.certificate:
        overrides["camera.certificate"] = f"{prefix}camera.pem"
        files[overrides["camera.certificate"]] = read_certificate(config.camera.certificate)
    if config.recognition.handshape_model:
        overrides["recognition.handshape_model"] = f"{prefix}handshapes.onnx"
        require_file(config.recognition.handshape_model)
        files[overrides["recognition.handshape_model"]] = config.recognition.handshape_model.read_bytes()
    if config.web.teach:
        overrides["web.teach"] = f"{prefix}takes"
    if config.feedback.folder:
        overrides["feedback.folder"] = f"{prefix}feedback"
    return files | {f"{prefix}config.yaml": serialize_config(config, overrides)}


def _get_user_keys_directory(camera_name: str | None) -> str:
    """Return the keys' directory for `--no-service`. It is outside the bundle, which machines may share."""
    return f"~/.config/edge-islr/{_get_file_prefix(camera_name)}keys"


def _render_camera_command(camera_name: str | None, config: Config) -> str:
    """Return the line of install.sh for one camera. Only the subscribers' names leave this machine."""
    subscribers = (list(read_daemon_keys(config.keys).subscribers) or ["subscriber"]) if config.keys else []
    if not all(re.fullmatch(r"\w[\w.-]*", name) for name in subscribers):
        raise BadInput(f"{config.keys} has an invalid subscriber name. Use letters, digits and dashes.")
    arguments = [
        f"{_get_file_prefix(camera_name)}config.yaml",
        _get_user_keys_directory(camera_name),
        " ".join(subscribers),
        *([f"--name={camera_name}"] if camera_name else []),
    ]
    return f'install_camera {shlex.join(arguments)} "$@"'


def _render_install_script(target: Target, on_gpu: bool, configs: Mapping[str | None, Config]) -> str:
    text = Path(__file__).with_name("install.sh").read_text("utf-8")
    placeholders = {
        "CAMERAS": "\n".join(_render_camera_command(name, config) for name, config in configs.items()),
        "PYTHON": target.python,
        "MACHINE": target.machine,
        "VENV_OPTIONS": "--system-site-packages" if on_gpu else "",
        "EXTRAS": f"[{TENSORRT_EXTRA}]" if on_gpu else "",
    }
    for name, value in placeholders.items():
        text = text.replace(f"@{name}@", value)
    return text
