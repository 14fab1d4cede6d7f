"""Spreads work over this machine's cores with processes or threads, for steps that run without Spark."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa

from threadsift.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker_function: Callable[[Any], Any]  # Set in each worker process.

MOST_THREADS = 8  # More threads would mostly wait for Python's global interpreter lock.


def map_on_all_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `function(item)` for each item, in order, computed in worker processes.

    Only a few items are read ahead. A single item or a single core starts no process.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    cores = usable_cores()
    if len(first_items) < 2 or cores == 1:
        yield from map(function, chain(first_items, items))
        return
    # A forked process would inherit the locks of Arrow's and DuckDB's threads.
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(cores, spawn, initializer=_start_worker, initargs=(function,))
    yield from _map_in_order(pool, _call_in_worker, chain(first_items, items), 2 * cores)


def thread_count() -> int:
    """Returns how many threads can usefully share work that is mostly Arrow's."""
    return min(usable_cores(), MOST_THREADS)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yields `function(item)` for each item, in order, computed in threads. It suits work that releases the GIL."""
    if threads == 1:
        return map(function, items)
    return _map_in_order(ThreadPoolExecutor(threads), function, items, threads)


def _map_in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], most_running: int
) -> Iterator[Result]:
    """Yields the results in order, with at most `most_running` items submitted at a time. Then shuts the pool down."""
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= most_running:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[Any], Any]) -> None:
    """Stores the function in a new worker process. It may hold a model, so it is sent only once."""
    global _worker_function
    _worker_function = function
    # Each core has a process already. This also limits the model's neural network, which uses Arrow's thread count.
    pa.set_cpu_count(1)


def _call_in_worker(item: Any) -> Any:
    return _worker_function(item)
