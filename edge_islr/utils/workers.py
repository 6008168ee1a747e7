"""Parallel execution of extraction and cross-validation, in local processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, TypeVar

from edge_islr.utils.errors import BadInput, Failure, summarize_error
from edge_islr.utils.gc_tuning import raise_gc_threshold

Result = TypeVar("Result")
CONNECT_TIMEOUT_S = 10


def count_cpu_cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """The number of local processes, or None for the task's default."""
    cluster: str | None = None
    """The address of a Dask scheduler to use instead of local processes."""

    def map_unordered(
        self, task: Callable[[Any, Any], Result], shared: Any, items: Sequence[Any], *, default_jobs: int
    ) -> Iterator[tuple[int, Result]]:
        """Yield (index, task(shared, item)) for each item, in completion order."""
        if not items:
            return iter(())
        if self.cluster:
            return _map_on_cluster(task, shared, items, self.cluster)
        return _map_locally(task, shared, items, min(self.jobs if self.jobs else default_jobs, len(items)))


def _map_locally(
    task: Callable[..., Result], shared: Any, items: Sequence, process_count: int
) -> Iterator[tuple[int, Result]]:
    existing_children = set(multiprocessing.active_children())
    thread_count = max(1, count_cpu_cores() // process_count)
    with ProcessPoolExecutor(
        process_count, multiprocessing.get_context("spawn"), _initialize_worker, (thread_count,)
    ) as pool:
        futures = {pool.submit(task, shared, item): index for index, item in enumerate(items)}
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BrokenProcessPool as error:
            raise Failure(
                "A worker process died, perhaps for lack of memory. Finished work is kept: "
                "run the command again with fewer --jobs."
            ) from error
        finally:
            if futures:  # After an interrupt, the pool's shutdown would wait minutes for running tasks.
                for child in set(multiprocessing.active_children()) - existing_children:
                    child.kill()


def _initialize_worker(thread_count: int) -> None:
    raise_gc_threshold()
    os.environ["OMP_NUM_THREADS"] = str(thread_count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _map_on_cluster(
    task: Callable[..., Result], shared: Any, items: Sequence, address: str
) -> Iterator[tuple[int, Result]]:
    import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise BadInput(f"No Dask scheduler answers at {address}: {summarize_error(error)}.") from error
    with client:
        # `shared` is sent once, as a task, since scattered data would be lost with the worker that holds it.
        # The closure prevents Dask from traversing it in search of nested tasks.
        shared_future = client.submit(lambda: shared, pure=False)
        futures = {
            client.submit(task, shared_future, item, pure=False): index for index, item in enumerate(items)
        }
        for future in distributed.as_completed(futures):
            yield futures.pop(future), future.result()
