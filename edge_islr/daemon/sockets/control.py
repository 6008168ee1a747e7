"""Client and server of the supervisor's private socket for status, replays, reloads and web sessions."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import zmq

from edge_islr.core.config import Config
from edge_islr.daemon.sockets.context_requests import MAX_DESCRIPTION_BYTES
from edge_islr.daemon.sockets.runtime_directory import list_active_directories
from edge_islr.daemon.sockets.wire import (
    Endpoints,
    decode_message,
    encode_message,
    receive_message,
    send_message,
)
from edge_islr.utils.errors import BadInput, Failure

# Per command. A reload may have to build an engine.
RESPONSE_TIMEOUT_S = {"status": 3, "replay": 3, "reload": 1800, "open_session": 3, "close_session": 3}


Reply = Callable[[dict[str, Any]], None]


class ControlServer:
    def __init__(
        self,
        context: zmq.Context,
        endpoint: str,
        commands: Mapping[str, Callable[[Reply, dict[str, Any]], None]],
    ) -> None:
        """A handler gets a `Reply`, which it may store and call later, and the request's body."""
        self._commands = commands
        self.socket = context.socket(zmq.ROUTER)
        self.socket.maxmsgsize = 2 * MAX_DESCRIPTION_BYTES
        self.socket.bind(endpoint)

    def handle_request(self) -> None:
        client, *request = self.socket.recv_multipart()

        def send_reply(body: dict[str, Any]) -> None:
            self.socket.send_multipart([client, b"", *encode_message("answer", body)])

        try:
            name, body = decode_message(request[1:])
            self._commands[name](send_reply, body)
        except (ValueError, KeyError, TypeError):
            send_reply({"refusal": f"Unknown command. Send one of {', '.join(self._commands)}, and its map."})


def find_daemon(endpoint: str | None) -> Path:
    """Return the runtime directory of the daemon on `endpoint`.

    If `endpoint` is None, select the daemon on the default endpoint, or else the only running one.
    """
    directories = list_active_directories(endpoint or Config().publish)
    if not (directories or endpoint):
        directories = list_active_directories()
    if not directories:
        location = f" on {endpoint}" if endpoint else ""
        raise Failure(
            f"No edge-islr is running{location} for this user. Start it with `edge-islr run`; "
            "for a service, use sudo."
        )
    if len(directories) > 1:
        raise BadInput(f"{len(directories)} daemons are running. Name one with --publish or --config.")
    return directories[0]


def send_request(runtime_directory: Path, command: str, **body: Any) -> dict[str, Any]:
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(Endpoints(runtime_directory)["control"])
        send_message(socket, command, body)
        for _ in range(RESPONSE_TIMEOUT_S[command]):
            if socket.poll(1000):
                return receive_message(socket)[1]
            if runtime_directory not in list_active_directories():
                raise Failure(f"The daemon exited during the {command!r} request. Check its log.")
        raise Failure(
            f"The {command!r} request timed out after {RESPONSE_TIMEOUT_S[command]} s. Restart the daemon."
        )


def reload_daemon(runtime_directory: Path) -> str:
    """Reload the daemon's config and model, and return the SHA-256 of the active model."""
    response = send_request(runtime_directory, "reload")
    if response["refusal"]:
        raise BadInput(f"The daemon keeps its old settings: {response['refusal']}")
    return response["sha256"]
