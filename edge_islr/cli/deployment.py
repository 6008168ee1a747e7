"""The commands that deploy the daemon: `keys`, `install-service`, `install-model` and `bundle`."""

import json
import logging
import os
import platform
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.service.paths import InstallPaths
from edge_islr.utils.errors import BadInput
from edge_islr.utils.terminal import escape_control_characters

SERVICE_CONFIG = InstallPaths().config

log = logging.getLogger(__name__)


def generate_keys(
    directory: Annotated[Path, Argument(help="For daemon.json, and a file for each subscriber.")],
    subscribers: Annotated[list[str] | None, Argument(help="Names of subscribers to add.")] = None,
) -> None:
    """Make the CURVE keys that publishing beyond loopback needs."""
    from edge_islr.daemon.sockets.keys import create_keys

    for path in create_keys(directory, subscribers or ["subscriber"]):
        print(escape_control_characters(str(path)))


def install_service(
    config: options.ConfigFile = None,
    model: options.Model = None,
    source: options.Source = None,
    name: Annotated[str | None, Option(help="For a second camera: the unit is edge-islr-NAME.")] = None,
    allow: Annotated[
        list[str] | None, Option(help="An address or network beyond loopback. Repeatable.")
    ] = None,
    subscribers: Annotated[
        list[str] | None,
        Option("--subscriber", help="Make this machine's own keys, with one for this name. Repeatable."),
    ] = None,
    root: Annotated[Path, Option(help="Write into this disk image's directory, and start nothing.")] = Path(
        "/"
    ),
    dry_run: options.DryRun = False,
    uninstall: Annotated[
        bool, Option("--uninstall", help="Remove it, but keep its config and model.")
    ] = False,
) -> None:
    """Install the systemd service with a config, prepare its networks and engines, and start it."""
    from edge_islr.service.installing import plan_installation, plan_removal, run_steps

    paths = InstallPaths.from_camera_name(name, root)
    config_path = paths.resolve_under_root(paths.config)
    if uninstall:
        steps = plan_removal(paths)
    elif not config and os.path.exists(config_path):
        raise BadInput(f"{config_path} is installed already. Give it, or another, as --config.")
    else:
        settings = load_config(config, model=model, source=source, keys=paths.keys if subscribers else None)
        steps = plan_installation(settings, paths, allow or [], subscribers or [])
    if dry_run:
        print("\n".join(f"would {step.description}" for step in steps))
    else:
        run_steps(steps, paths)


def install_model(
    new: Annotated[Path | None, Argument(help="The .onnx file that replaces the config's model.")] = None,
    config: Annotated[Path, Option(help="The daemon's config.")] = SERVICE_CONFIG,
    rollback: Annotated[bool, Option("--rollback", help="Restore the previous model.")] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Validate a model, install it, and reload the running daemon without downtime."""
    from edge_islr.service import model_update

    if bool(new) == rollback:
        raise BadInput("Give a model, or --rollback.")
    update = model_update.install_model(new, load_config(config), dry_run=dry_run)
    if as_json:
        print(json.dumps(asdict(update)))
        return
    for title, labels in (("added", update.added), ("removed", update.removed)):
        print(escape_control_characters(f"{title}: {', '.join(labels) or 'none'}"))
    if not dry_run:
        daemon_status = "The daemon uses it now." if update.reloaded else "No running daemon uses that file."
        print(escape_control_characters(f"{update.model} is {update.sha256[:12]}. {daemon_status}"))


def create_bundle(
    output_directory: Annotated[Path, Option("--out", help="The directory to create.")],
    config_paths: Annotated[
        list[Path] | None,
        Option("--config", help="A YAML config. Repeat it for several cameras, named after their files."),
    ] = None,
    model: options.Model = None,
    machine: Annotated[
        Literal["x86_64", "aarch64"] | None,
        Option("--platform", help="The target's.  [default: this machine's]"),
    ] = None,
    python: Annotated[
        str | None, Option(help="The target's version, such as 3.10.  [default: this one]")
    ] = None,
    glibc: Annotated[str, Option(help="The target's version, or an older one.")] = "2.35",
) -> None:
    """Collect wheels, networks, model, config and an install script, for machines with no network."""
    from edge_islr.service.bundling import make_bundle
    from edge_islr.service.wheels import Target

    python = python or f"{sys.version_info.major}.{sys.version_info.minor}"
    if not re.fullmatch(r"3\.[1-9]\d", python) or not re.fullmatch(r"2\.\d\d", glibc):
        raise BadInput("Write --python like 3.10, and --glibc like 2.35.")
    target = Target(machine or platform.machine(), python, int(glibc[2:]))
    paths_by_name: dict[str | None, Path | None] = {None: config_paths[0] if config_paths else None}
    if config_paths and len(config_paths) > 1:
        paths_by_name = {path.stem: path for path in config_paths}
        if len(paths_by_name) < len(config_paths):
            raise BadInput("Each camera is named after its config file, so the files need distinct names.")
    configs = {name: load_config(path, model=model) for name, path in paths_by_name.items()}
    make_bundle(output_directory, configs, target)
    log.info("Copy %s to the target, and run its install.sh there as root.", output_directory)
