"""Locks the warehouse, so that only one run at a time writes to it.

The lock is a file lock, or on HDFS a lease. Either is released when its holder dies, even by a kill.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from filelock import FileLock, Timeout

from threadsift import storage
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.tables.upkeep import scratch_folders
from threadsift.tables.warehouse import Warehouse


@contextmanager
def locked(root: str, wait_minutes: float) -> Iterator[None]:
    """Holds the warehouse's write lock during the block. Waits up to `wait_minutes` for another run to release it."""
    deadline = time.monotonic() + 60 * wait_minutes
    lock = _try_to_lock(root)
    if lock is None:
        log.info("Waiting for another run to finish with %s", root)
    while lock is None:
        if time.monotonic() >= deadline:
            raise ThreadsiftError(f"Another run still has {root} after {wait_minutes:g} minutes (wait_minutes).")
        time.sleep(0.5)
        lock = _try_to_lock(root)
    with lock:
        yield


def is_running(warehouse: Warehouse) -> bool:
    """Returns whether a run is writing to the warehouse now.

    Where the lock cannot be tried, any run whose scratch folder has not been cleared up counts as running.
    """
    if not scratch_folders(warehouse):
        return False
    try:
        if storage.is_object_store(warehouse.root):
            return True
        lock = _try_to_lock(warehouse.root)
    except OSError:  # This user may only read the warehouse.
        return True
    if lock is None:
        return True
    with lock:
        return False


def _try_to_lock(root: str) -> AbstractContextManager[object] | None:
    """Takes the lock and returns it, or returns None if another run has it.

    Object stores have no lock. There, the later of two clashing commits fails.
    """
    if storage.is_object_store(root):
        return nullcontext()
    filesystem, path = storage.locate(f"{root}/lock")
    if storage.is_hdfs(root):
        lease: AbstractContextManager[object] | None = filesystem.handler.lease(path)
        return lease
    try:
        return FileLock(path, blocking=False).acquire()
    except Timeout:
        return None
