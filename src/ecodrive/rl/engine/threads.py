"""Limit torch's threads for a block of code, and provide a second thread for concurrent update steps."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from ecodrive.core.validation import check_int

_current_executor: ContextVar[Executor | None] = ContextVar("ecodrive_executor", default=None)


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set torch's intra-op thread count, and restore it afterwards."""
    previous_count = torch.get_num_threads()
    if previous_count == thread_count:
        yield
        return
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def use_cores(threads: int | None = None) -> Iterator[None]:
    """Share ``threads`` cores between this thread and one worker, which `get_executor` then returns.

    The default is two, unless torch is limited to one thread. Torch's own threads synchronize at every layer, which
    is slow for small networks and very slow on a busy machine. These two synchronize once per block of updates.
    """
    core_count = min(2, torch.get_num_threads()) if threads is None else threads
    check_int("threads", core_count)
    threads_per_worker = max(1, core_count // 2)
    executor = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads_per_worker,))
    with use_torch_threads(threads_per_worker), executor, _current_executor.set(executor if core_count > 1 else None):
        yield


def get_executor() -> Executor | None:
    """Return the worker of the enclosing `use_cores` block, or None if there is no core to spare."""
    return _current_executor.get()
