"""Threads, for work that waits or that libraries do outside Python."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_all(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    if threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """The same items, each made in one other thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        try:
            coming = pool.submit(_next, items)
            while made := coming.result():
                coming = pool.submit(_next, items)
                yield made.pop()
        finally:
            pool.submit(items.close)


def _next(items: Iterator[T]) -> list[T]:
    return list(islice(items, 1))
