"""The warehouse's write lock. The system frees it however its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from threadsift import storage
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.tables.upkeep import scratch_folders
from threadsift.tables.warehouse import Warehouse


@contextmanager
def locked(root: str, wait_minutes: float) -> Iterator[None]:
    """Object stores have no lock: there, the later of two clashing commits fails."""
    if storage.is_remote(root):
        yield
        return
    if _is_held(root):
        log.info("Waiting for another run to finish with %s", root)
    try:
        held = FileLock(f"{root}/lock").acquire(timeout=60 * wait_minutes, poll_interval=0.5)
    except Timeout as error:
        raise ThreadsiftError(f"Another run still has {root} after {wait_minutes:g} minutes (wait_minutes).") from error
    with held:
        yield


def is_running(warehouse: Warehouse) -> bool:
    """Without a lock to try, a run that has started and not been cleared up after counts as running."""
    if not scratch_folders(warehouse):
        return False
    try:
        return storage.is_remote(warehouse.root) or _is_held(warehouse.root)
    except OSError:  # This user may only read the warehouse.
        return True


def _is_held(root: str) -> bool:
    try:
        with FileLock(f"{root}/lock", blocking=False):
            return False
    except Timeout:
        return True
