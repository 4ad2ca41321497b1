"""Runs a function over a stream on threads, keeping the order, so that results repeat bit for bit."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Memory bandwidth is used up by then, and each further thread holds another batch.
_MOST_THREADS = 8
_worker = threading.local()


def thread_count() -> int:
    """ABLINE_THREADS, or else the cores that this process may use."""
    asked = os.environ.get("ABLINE_THREADS", "")
    if asked.isdecimal():
        return max(1, int(asked))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with a few items in progress at once."""
    stream = iter(items)
    first = deque(islice(stream, 2))
    if len(first) < 2 or getattr(_worker, "active", False):
        yield from map(function, chain(first, stream))
        return
    from concurrent.futures import Future, wait

    threads = thread_count()
    pool = _pool(threads)
    pending: deque[Future[Result]] = deque()
    try:
        while first:
            pending.append(pool.submit(function, first.popleft()))
        for item in stream:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


@cache
def _pool(threads: int) -> Any:
    """Threads are kept, because new ones take milliseconds to spread over the cores."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, "abline", initializer=setattr, initargs=(_worker, "active", True))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS has one thread count for the whole process, so overlapping fits share one limit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None


_shared = _BlasLimit()
_inherited: set[str] = set()


def polars_can_run() -> bool:
    """False in a forked child of a process with Polars, where its queries would wait for threads that are gone."""
    return "polars" not in _inherited


if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_shared.reset)
    os.register_at_fork(after_in_child=lambda: _inherited.update(sys.modules.keys() & {"polars"}))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keeps BLAS from competing with our own threads for the cores."""
    with _shared.lock:
        if not _shared.holders:
            _shared.limit = _blas().limit(limits=1)
        _shared.holders += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.holders -= 1
            if not _shared.holders and _shared.limit:
                _shared.limit.restore_original_limits()
