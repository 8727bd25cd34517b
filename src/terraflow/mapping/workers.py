"""Where blocks are computed: in this process, in one for each GPU, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from importlib.metadata import version
from itertools import chain
from typing import Any

import torch

from terraflow.errors import UserError, missing_extra
from terraflow.mapping.tiles import Index, Results, Sums, Tiles
from terraflow.models.precision import take_gpu
from terraflow.progress import note

Blocks = Sequence[Sequence[Index]]
# Gives the sums of all the blocks' tiles, in order.
Workers = Callable[[Tiles, Blocks, int], Results]

SECONDS_TO_CONNECT = 30
_one_at_a_time = threading.Lock()


def here(tiles: Tiles, blocks: Blocks, cache: int) -> Results:
    return tiles.block(list(chain(*blocks)), cache)


@contextmanager
def workers_for(scheduler: str | None, processes: int) -> Iterator[Workers]:
    if scheduler:
        with _cluster(scheduler) as workers:
            yield workers
    elif 0 < torch.cuda.device_count() < processes:
        raise UserError(f"`gpus` is {processes}, and this machine has {torch.cuda.device_count()}. Lower it.")
    elif processes > 1:
        with _processes(processes) as workers:
            yield workers
    else:
        yield here


def compute_block(engine: bytes, tiles: bytes, indexes: Sequence[Index], cache: int) -> list[Sums]:
    """A process has one engine, and that takes all its cores."""
    with _one_at_a_time:
        own = pickle.loads(tiles)
        own.engine = _engine(engine)
        return list(own.block(indexes, cache))


@lru_cache(maxsize=1)
def _engine(content: bytes) -> Any:
    return pickle.loads(content)


def _packed(tiles: Tiles) -> tuple[bytes, bytes]:
    bare = copy(tiles)
    bare.engine = None
    return pickle.dumps(tiles.engine), pickle.dumps(bare)


def _in_order(submit: Callable[[Sequence[Index]], Any], blocks: Blocks, width: Callable[[], int]) -> Results:
    """Only `width` blocks are under way, so that results can't pile up behind a slow one."""
    waiting, futures = deque(blocks), deque[Any]()
    try:
        while waiting or futures:
            while waiting and len(futures) < width():
                futures.append(submit(waiting.popleft()))
            yield from futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    context = multiprocessing.get_context("spawn")
    numbers = context.SimpleQueue()
    for number in range(count):
        numbers.put(number)
    with ProcessPoolExecutor(count, context, _take_device, (numbers, count)) as pool:

        def workers(tiles: Tiles, blocks: Blocks, cache: int) -> Results:
            job = _packed(tiles)
            return _in_order(lambda block: pool.submit(compute_block, *job, block, cache), blocks, lambda: count + 1)

        try:
            yield workers
        except BrokenProcessPool as error:
            raise UserError("A worker process ended. Was memory short? The same command resumes.") from error


def _take_device(numbers: Any, count: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(max(torch.get_num_threads() // count, 1))
    if torch.cuda.is_available():
        take_gpu(numbers.get())


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError as error:
        raise missing_extra("--scheduler") from error
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}. Check the address, and that it runs.") from error

    def workers(tiles: Tiles, blocks: Blocks, cache: int) -> Results:
        # As tasks and not as scattered data, they outlive the workers that held them.
        job = [client.submit(bytes, content) for content in _packed(tiles)]
        return _in_order(
            lambda block: client.submit(_on_cluster, version("terraflow-eo"), *job, block, cache, pure=False),
            blocks,
            lambda: 2 * len(client.nthreads()) + 1,
        )

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            note(f"{address} has no workers yet. Waiting for them.")
        try:
            yield workers
        except (KilledWorker, FutureCancelledError) as error:
            raise UserError(
                f"The cluster gave up ({error}). Check its workers' logs. The same command resumes."
            ) from error


def _on_cluster(ours: str, engine: bytes, tiles: bytes, indexes: Sequence[Index], cache: int) -> list[Sums]:
    if version("terraflow-eo") != ours:
        raise UserError(f"A worker has terraflow {version('terraflow-eo')}, and this is {ours}. Install the same.")
    return compute_block(engine, tiles, indexes, cache)
