"""The one queue of changes to a daemon's model, its data set and its stored events."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from edge_islr.core.config import Config
from edge_islr.daemon.sockets.control import reload_daemon
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory
from edge_islr.daemon.supervision.reloading import ActiveConfig
from edge_islr.model.model_file import read_model_bytes
from edge_islr.teaching.errors import RequestRefused, to_refusal
from edge_islr.utils.errors import Failure
from edge_islr.utils.workers import Workers

MAX_QUEUED_JOBS = 16

_Result = TypeVar("_Result")


class JobQueue:
    """Runs jobs one at a time, in order. Every method is thread-safe."""

    def __init__(self, get_active_config: Callable[[], ActiveConfig]) -> None:
        self._get_active_config = get_active_config
        self._executor = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._job_count = 0

    @property
    def is_busy(self) -> bool:
        return self._job_count > 0

    def submit_job(self, job: Callable[[], _Result]) -> Future[_Result]:
        """Queue `job`. It can only fail with RequestRefused, as can this call if the queue is full."""
        with self._lock:
            if self._job_count == MAX_QUEUED_JOBS:
                raise RequestRefused("busy", f"{MAX_QUEUED_JOBS} requests are waiting already. Try again.")
            self._job_count += 1
        return self._executor.submit(self._run_job, job)

    def submit_change(self, change: Callable[..., _Result]) -> Future[_Result]:
        return self.submit_job(partial(self.run_change, change))

    def run_change(self, change: Callable[..., _Result]) -> _Result:
        """Call `change(config, reload=...)` in a subprocess. Only a job may call this."""
        config = self._get_active_config().config
        try:
            return self.run_in_subprocess(partial(change, reload=partial(_request_reload, config.publish)))
        except RequestRefused:
            raise
        except Exception:  # The process may have been killed between its commit and the reload.
            from edge_islr.teaching.transaction import recover_transaction

            recover_transaction(config)
            model_hash = hashlib.sha256(read_model_bytes(config.served_model)).hexdigest()
            if model_hash != self._get_active_config().sha256:
                _request_reload(config.publish)
            raise

    def run_in_subprocess(self, work: Callable[[Config], _Result]) -> _Result:
        """Slow work in this process would delay the daemon's events."""
        config = self._get_active_config().config
        ((_, result),) = Workers().map_unordered(_run_work, config, [work], default_jobs=1)
        return result

    def close(self) -> None:
        """Queued jobs still run. It does not wait for them, since one may be waiting for a reload."""
        self._executor.shutdown(wait=False)

    def _run_job(self, job: Callable[[], _Result]) -> _Result:
        try:
            return job()
        except Exception as error:
            raise to_refusal(error) from None
        finally:
            with self._lock:
                self._job_count -= 1


def _request_reload(endpoint: str) -> None:
    try:
        reload_daemon(get_runtime_directory(endpoint))
    except Failure as error:  # The daemon has logged the cause.
        raise RequestRefused("not_reloaded", str(error)) from error


def _run_work(config: Config, work: Callable[[Config], _Result]) -> _Result:
    return work(config)
