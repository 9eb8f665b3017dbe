"""Runs the steps that are apart from each other at once. NumPy, Arrow and gRPC release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 4  # As many as a client has connections, by default


def concurrently(step: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return list(map(step, items))
    pool = ThreadPoolExecutor(_THREADS, "gpureduce")
    try:
        return list(pool.map(step, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for a server.
