"""Detects the resources that two daemons on one machine cannot share."""

import itertools
import os
from collections.abc import Mapping

from edge_islr.core.config import (
    DEFAULT_WEB_PORT,
    HOST_PLACEHOLDER,
    Config,
    is_pipeline,
    is_rtsp,
    parse_tcp_address,
)
from edge_islr.service.paths import DEFAULT_NAME, InstallPaths
from edge_islr.utils.errors import BadInput


def assign_device_name(config: Config, paths: InstallPaths) -> Config:
    """Append a service's `--name` to the default `device`, so that a machine's cameras are distinct."""
    if config.device != HOST_PLACEHOLDER:
        return config
    return config.model_copy(update={"device": paths.name.replace(DEFAULT_NAME, HOST_PLACEHOLDER, 1)})


def require_no_conflict(name: str, config: Config, other_configs: Mapping[str, Config]) -> None:
    """Raise BadInput if the daemon `name` needs a port, socket, camera or device name twice on a machine."""
    addresses = _list_tcp_addresses(config)
    for (key, address), (other_key, other_address) in itertools.combinations(addresses.items(), 2):
        if _is_same_port(address, other_address):
            raise BadInput(f"{name} uses port {address[1]} for both `{key}` and `{other_key}`. Change one.")
    for other_name, other_config in other_configs.items():
        other_resources = _list_exclusive_resources(other_config)
        conflicts = [
            f"port {address[1]} (`{key}`)"
            for key, address in addresses.items()
            if any(_is_same_port(address, other) for other in _list_tcp_addresses(other_config).values())
        ]
        conflicts += [
            f"{value} (`{key}`)"
            for key, value in _list_exclusive_resources(config).items()
            if other_resources.get(key) == value
        ]
        if conflicts:
            raise BadInput(
                f"{name} and {other_name} would both use {' and '.join(conflicts)}. "
                "Give each camera's config a value of its own."
            )


def _list_tcp_addresses(config: Config) -> dict[str, tuple[str, int]]:
    """Return the host and port of each listening socket, by its config key. Port 0 is always free."""
    addresses = {
        "publish": config.publish.removeprefix("tcp://"),
        "web.metrics_address": config.web.metrics_address or "",
    }
    if config.web.is_enabled:
        addresses["web.port"] = (
            f"127.0.0.1:{DEFAULT_WEB_PORT if config.web.port is None else config.web.port}"
        )
    return {key: parsed for key, address in addresses.items() if (parsed := parse_tcp_address(address))}


def _is_same_port(address: tuple[str, int], other: tuple[str, int]) -> bool:
    return address == other or (address[1] == other[1] and "0.0.0.0" in (address[0], other[0]))


def _list_exclusive_resources(config: Config) -> dict[str, str]:
    resources = {"device": config.device}
    if config.publish.startswith("ipc://"):
        resources["publish"] = config.publish
    if config.source_kind == "camera" and not (is_rtsp(config.source) or is_pipeline(config.source)):
        resources["source"] = os.path.realpath(config.source_path)
    return resources
