"""One pool of threads for kernels that release the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from markovia.core import progress
from markovia.core.checks import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

_chosen: int | None = None
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Use `count` threads; None means `MARKOVIA_THREADS`, or else every core.

    Results do not depend on the count.

    >>> set_threads(1)
    >>> get_threads()
    1
    >>> set_threads(None)
    """
    global _chosen
    _chosen = None if count is None else whole_number(count, "the thread count", 1, 1024)


@contextmanager
def limited(count: int) -> Iterator[None]:
    """Use `count` threads for a while."""
    before = _chosen
    set_threads(count)
    try:
        yield
    finally:
        set_threads(before)


def get_threads() -> int:
    """The number of threads that large jobs use.

    >>> get_threads() >= 1
    True
    """
    if _chosen is not None:
        return _chosen
    if text := os.environ.get("MARKOVIA_THREADS"):
        return whole_number(int(text) if text.isdecimal() else text, "MARKOVIA_THREADS", 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="markovia")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. The caller works too; nested calls run in place."""
    if len(items) < 2 or getattr(_this_thread, "busy", False):
        return [function(item) for item in items]
    return _in_threads(function, items)


@progress.shown("Computing")
def _in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if (threads := get_threads()) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    failures: dict[int, BaseException] = {}

    def work() -> None:
        _this_thread.busy = True
        index = 0
        try:
            while not failures and (index := next(waiting, -1)) >= 0:
                results[index] = function(items[index])
        except BaseException as failure:
            failures[index] = failure
        finally:
            _this_thread.busy = False

    workers = [_pool(threads - 1).submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for worker in workers:
        if not worker.cancel():
            worker.result()
    if failures:
        raise failures[min(failures)]
    return results
