"""The default executor of a study."""

import queue
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

import loky

from ecodrive.core.validation import check_int

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class LocalProcesses(Executor):
    """Single-threaded worker processes with fault isolation: a crash fails only that worker's current call.

    A process pool fails all of its calls when one process dies, so each worker here is a pool of size one.

    Args:
        workers: The number of processes. By default, one per core.

    Raises:
        ValueError: If ``workers`` is not a positive integer.
    """

    def __init__(self, workers: int | None = None) -> None:
        workers = loky.cpu_count() if workers is None else workers
        check_int("workers", workers)
        self._dispatch_threads = ThreadPoolExecutor(workers)
        self._idle_workers: queue.SimpleQueue[Executor] = queue.SimpleQueue()

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Schedule ``fn(*args, **kwargs)`` on a worker, and return its future."""
        return self._dispatch_threads.submit(self._call_in_worker, fn, args, kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers, as `concurrent.futures.Executor.shutdown` specifies."""
        self._dispatch_threads.shutdown(wait, cancel_futures=cancel_futures)
        while not self._idle_workers.empty():
            self._idle_workers.get().shutdown()

    def _call_in_worker[T](self, function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        try:
            worker = self._idle_workers.get_nowait()
        except queue.Empty:
            worker = loky.ProcessPoolExecutor(1, env=SINGLE_THREAD_ENVIRONMENT)
        future = worker.submit(function, *args, **kwargs)
        if not isinstance(future.exception(), BrokenExecutor):
            self._idle_workers.put(worker)
        return future.result()
