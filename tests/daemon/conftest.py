import tempfile
import uuid
from pathlib import Path

import pytest


@pytest.fixture
def ipc_path():
    """An unused path that, unlike `tmp_path`, is always short enough for a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="edge-islr-test-", dir="/tmp") as directory:
        yield Path(directory, "events")


@pytest.fixture
def abstract_socket_name():
    return f"edge-islr-test-{uuid.uuid4().hex}"
