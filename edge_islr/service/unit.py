"""Renders the bundled systemd unit for one installation."""

import ipaddress
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import edge_islr
from edge_islr.core.config import Config, get_url_host, is_pipeline, is_rtsp
from edge_islr.service.paths import InstallPaths, find_data_path
from edge_islr.utils.errors import BadInput

# ProtectHome and PrivateTmp hide these directories from the service.
HIDDEN_DIRECTORIES = ("/home", "/root", "/tmp", "/var/tmp", "/run/user")


def render_unit(config: Config, paths: InstallPaths, allowed: Sequence[str]) -> str:
    command = [*_get_launch_command(paths), "run"]
    required_paths = [sys.prefix, sys.base_prefix, str(Path(edge_islr.__file__).parents[1])]
    if paths.is_disk_image:
        required_paths = []  # These are the build machine's.
    if config.source_kind != "camera" and Path(config.source).is_absolute():
        required_paths.append(config.source)
    hidden_paths = sorted(
        {path for path in required_paths if any(map(Path(path).is_relative_to, HIDDEN_DIRECTORIES))}
    )
    overrides = {
        "ExecStart": " ".join(
            map(_quote_argument, [*command, "--config", str(paths.config), "--wait-for-camera"])
        ),
        "IPAddressAllow": " ".join(["localhost", *_list_allowed_networks(config, allowed)]),
    }
    extra_lines = [f"BindReadOnlyPaths={_quote_argument(path)}" for path in hidden_paths]
    if is_pipeline(config.source) and "argus" in config.source:
        # nvargus-daemon makes /tmp/argus_socket anew when it restarts. A mount of that one file would keep
        # the stale socket, so the service shares the whole directory.
        overrides["PrivateTmp"] = "no"
        extra_lines.append("ReadWritePaths=/tmp")
    if config.publish.startswith("ipc://"):
        directory = Path(config.publish.removeprefix("ipc://")).parent
        if directory.parent != Path("/run") or not re.fullmatch(r"edge-islr-[\w-]+", directory.name):
            raise BadInput(
                "A service's ipc socket needs a directory of its own, as in ipc:///run/edge-islr-events/signs."
            )
        # Members of the service's group may subscribe. The private sockets are in a subdirectory.
        extra_lines += [f"RuntimeDirectory={directory.name}", "RuntimeDirectoryMode=0750", "UMask=0007"]
    text = find_data_path("systemd/edge-islr.service").read_text("utf-8")
    for key, value in overrides.items():
        text = re.sub(rf"^{key}=.*", f"{key}={value}".replace("\\", r"\\"), text, flags=re.MULTILINE)
    return text.replace("\n[Install]", "".join(f"{line}\n" for line in extra_lines) + "\n[Install]")


def _get_launch_command(paths: InstallPaths) -> list[str]:
    """Return the command for edge-islr on the machine that runs the service."""
    interpreter = Path(sys.executable)
    if interpreter.is_relative_to(paths.root):
        return [str("/" / interpreter.relative_to(paths.root)), "-m", "edge_islr"]
    # This interpreter is not in the disk image, so the unit's PATH finds the image's installation.
    return ["/usr/bin/env", "edge-islr"]


def _list_allowed_networks(config: Config, allowed: Sequence[str]) -> list[str]:
    """Return the non-loopback networks that the service may reach. The IP filter accepts no hostnames."""
    try:
        networks = [str(ipaddress.ip_network(address, strict=False)) for address in allowed]
    except ValueError as error:
        raise BadInput(f"--allow: {error}. Write it like 192.168.1.0/24.") from error
    if is_rtsp(config.source):
        host = re.sub(r":\d*$", "", get_url_host(config.source)).strip("[]")
        try:
            networks.append(str(ipaddress.ip_network("127.0.0.1" if host == "localhost" else host)))
        except ValueError as error:
            if not allowed:
                raise BadInput(
                    f"The service may reach only known addresses. Put {host}'s address into the source, "
                    "or give its network and the DNS server's with --allow."
                ) from error
    if config.is_public and not allowed:
        raise BadInput("Give the subscribers' network with --allow, such as 192.168.1.0/24.")
    if config.web.metrics_address and not config.web.metrics_address.startswith("127.") and not allowed:
        raise BadInput("Give the Prometheus server's address with --allow, such as 192.168.1.10.")
    return networks


def _quote_argument(argument: str) -> str:
    """Quote an argument for systemd, which expands % and splits at spaces."""
    argument = argument.replace("%", "%%")
    return (
        argument
        if re.fullmatch(r"[\w/.%+-]+", argument)
        else '"' + re.sub(r'(["\\])', r"\\\1", argument) + '"'
    )
