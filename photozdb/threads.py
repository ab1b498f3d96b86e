"""Work on every core. Kernels, scikit-learn's fitting, Arrow and DuckDB all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    function: Callable[[T], R], items: Iterable[T], threads: int, *, ahead: int = 1
) -> Generator[R, None, None]:
    """Map on threads, taking at most `ahead` more items than there are threads."""
    if threads == 1:
        yield from map(function, items)
        return
    pool, pending = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(in_order(function, items, cores(), ahead=1_000))
