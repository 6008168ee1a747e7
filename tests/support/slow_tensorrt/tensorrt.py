"""A fake TensorRT whose builds block until the file `go` appears in the directory $BUILD_DIRECTORY."""

import os
import time
from pathlib import Path
from unittest.mock import MagicMock

ILogger = object
NetworkDefinitionCreationFlag, MemoryPoolType, OnnxParser = MagicMock(), MagicMock(), MagicMock()


class Builder:
    def __init__(self, logger):
        self.create_network, self.create_builder_config = MagicMock(), MagicMock()

    def build_serialized_network(self, network, config):
        directory = Path(os.environ["BUILD_DIRECTORY"])
        (directory / "building").touch(exist_ok=False)
        (directory / f"{os.getpid()}.build").touch()
        while not (directory / "go").exists():
            time.sleep(0.02)
        time.sleep(0.3)  # This gives a second builder, if there wrongly is one, time to collide.
        (directory / "building").unlink()
        pool, limit = config.set_memory_pool_limit.call_args.args
        assert pool is MemoryPoolType.WORKSPACE
        return str(limit).encode()
