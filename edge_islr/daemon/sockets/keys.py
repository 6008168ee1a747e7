"""CURVE keys. The daemon's file lists its subscribers, and each of them has a file of its own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import zmq
from pydantic import BaseModel, Field, ValidationError

from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import PRIVATE_MODE, read_text, write_atomically

DAEMON_FILE = "daemon.json"

Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}$")]
"""A key in ZeroMQ's Z85 text form."""


class Keys(BaseModel):
    daemon: Key
    """The daemon's public key."""
    public: Key
    secret: Key
    subscribers: dict[str, Key] = {}

    def configure_server(self, socket: zmq.Socket) -> None:
        socket.curve_secretkey, socket.curve_server = self.secret.encode(), True

    def configure_client(self, socket: zmq.Socket) -> None:
        socket.curve_serverkey = self.daemon.encode()
        socket.curve_publickey, socket.curve_secretkey = self.public.encode(), self.secret.encode()

    def callback(self, domain: str, key: bytes) -> bool:
        """Whether the daemon authorises `key`. The name is the one that pyzmq's authenticator calls."""
        return key.decode() in (self.public, *self.subscribers.values())


def read_keys(path: Path) -> Keys:
    try:
        return Keys.model_validate_json(read_text(path, 1 << 20))
    except ValidationError as error:
        raise BadInput(
            f"{path} is not a key file ({summarize_error(error)}). Make one with `edge-islr keys`."
        ) from None


def read_daemon_keys(path: Path) -> Keys:
    if (keys := read_keys(path)).public != keys.daemon:
        raise BadInput(f"{path} holds a subscriber's keys. The daemon needs its own {DAEMON_FILE}.")
    return keys


def create_keys(directory: Path, names: Sequence[str]) -> list[Path]:
    """Add subscribers, and the daemon's own keys if it has none. Existing keys are never replaced."""
    path = directory / DAEMON_FILE
    daemon = read_daemon_keys(path) if path.exists() else _generate_keys(None)
    files = {name: directory / f"{name}.json" for name in names}
    for name, file in files.items():
        if not re.fullmatch(r"\w[\w.-]{0,60}", name) or file == path:
            raise BadInput(f"{name!r} is not a valid subscriber name. Use letters, digits and dashes.")
        if name in daemon.subscribers or file.exists():
            raise BadInput(f"{name} has keys in {directory} already. Choose another name.")
    for name, file in files.items():
        keys = _generate_keys(daemon.public)
        write_atomically(file, keys.model_dump_json(indent=2, exclude={"subscribers"}).encode(), PRIVATE_MODE)
        daemon.subscribers[name] = keys.public
    write_atomically(path, daemon.model_dump_json(indent=2).encode(), PRIVATE_MODE)
    return [path, *files.values()]


def _generate_keys(daemon: str | None) -> Keys:
    public, secret = (key.decode() for key in zmq.curve_keypair())
    return Keys(daemon=daemon or public, public=public, secret=secret)
