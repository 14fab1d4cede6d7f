"""Jobs that write take turns, and each clears up after those before it."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadsift import storage
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.settings import Settings
from threadsift.tables.runs import Run, recorded
from threadsift.tables.upkeep import clear_dead_runs, scratch_folders, tidy
from threadsift.tables.warehouse import Warehouse, open_warehouse


@contextmanager
def writing(job: str, settings: Settings, create: bool = False) -> Iterator[Run]:
    """A recorded run that has the warehouse to itself."""
    if create and not storage.is_remote(settings.warehouse):
        Path(settings.warehouse).mkdir(parents=True, exist_ok=True)
    elif not create:
        open_warehouse(settings.warehouse)
    with _turn(settings.warehouse, settings.wait_minutes):
        warehouse = open_warehouse(settings.warehouse, create)
        if clear_dead_runs(warehouse):
            tidy(warehouse, settings.keep_replaced_hours)
        try:
            with recorded(job, settings, warehouse) as run:
                # A scratch folder without a record in `runs` is how a killed run is known.
                storage.write_bytes(f"{warehouse.staging(run.run_id)}/started", b"")
                try:
                    yield run
                finally:
                    with run.timed("tidy"):
                        tidy(warehouse, settings.keep_replaced_hours)
        finally:
            clear_dead_runs(warehouse)


@contextmanager
def _turn(root: str, wait_minutes: float) -> Iterator[None]:
    """The system frees the lock however its holder dies. Object stores have none: there, the later commit fails."""
    if storage.is_remote(root):
        yield
        return
    with open(f"{root}/lock", "a") as lock:
        deadline = time.monotonic() + 60 * wait_minutes
        if not _takes(lock.fileno(), fcntl.LOCK_EX):
            log.info("Waiting for another run to finish with %s", root)
        while not _takes(lock.fileno(), fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise ThreadsiftError(f"Another run still has {root} after {wait_minutes:g} minutes (wait_minutes).")
            time.sleep(0.5)
        yield


def is_running(warehouse: Warehouse) -> bool:
    if storage.is_remote(warehouse.root):
        return bool(scratch_folders(warehouse))
    if not storage.exists(place := f"{warehouse.root}/lock"):
        return False
    with open(place) as lock:
        return not _takes(lock.fileno(), fcntl.LOCK_SH)


def _takes(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
