"""Starts and ends every job that changes the tables: locks the warehouse, records the run, repairs and tidies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadsift import storage
from threadsift.pipeline.maintenance.erase import finish_erasures
from threadsift.pipeline.maintenance.repair import refuse_losses, repair
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.upgrades.migrate import migrate
from threadsift.settings import Settings
from threadsift.spark import check_classic
from threadsift.tables.damage import Damage, find_damage
from threadsift.tables.locking import locked
from threadsift.tables.runs import Run, recorded
from threadsift.tables.upkeep import clear_dead_runs, tidy
from threadsift.tables.warehouse import check_place


@contextmanager
def writing(job: str, settings: Settings, create: bool = False) -> Iterator[Run]:
    """Yields a recorded run that holds the warehouse's lock, once the warehouse is undamaged and in the current format.

    Raises if repairing it would give up data.
    """
    with locked_run(job, settings, create) as run:
        damage = find_damage(run.warehouse)
        refuse_losses(run.warehouse, damage)
        prepare_warehouse(run, damage)
        yield run


@contextmanager
def locked_run(job: str, settings: Settings, create: bool = False) -> Iterator[Run]:
    """Yields a recorded run that holds the warehouse's lock, whatever state the warehouse is in.

    With `create`, a missing warehouse is made. At the end, files that are no longer needed are deleted.
    """
    check_place(settings.warehouse)
    if create:
        # These jobs read sources. Without this check, each source would be fetched and then fail on its own.
        check_classic(settings)
        if not storage.is_remote(settings.warehouse):
            Path(settings.warehouse).mkdir(parents=True, exist_ok=True)
    else:
        open_warehouse(settings.warehouse)  # Raises if there is none, before any lock is taken.
    with locked(settings.warehouse, settings.wait_minutes):
        warehouse = open_warehouse(settings.warehouse, create)
        try:
            with recorded(job, settings, warehouse) as run:
                # A killed run is recognised later by a scratch folder that has no record in `runs`.
                run.scratch = warehouse.staging(run.run_id)
                storage.write_bytes(f"{run.scratch}/started", b"")
                warehouse.key()  # Raises if the secret key is missing or wrong.
                try:
                    yield run
                finally:
                    if not warehouse.needs_migration:
                        with run.timed("tidy"):
                            tidy(run.warehouse, settings.keep_replaced_hours)
        finally:
            clear_dead_runs(warehouse)


def prepare_warehouse(run: Run, damage: list[Damage]) -> None:
    """Migrates the warehouse, repairs the `damage`, clears up after killed runs, and finishes pending erasures.

    The erasures come last, because a repair can bring erased rows back, and both it and a migration may ask for one.
    """
    if run.warehouse.needs_migration:
        with run.timed("migrate"):
            damage = migrate(run, damage)
    repair(run, damage)
    was_a_run_killed = clear_dead_runs(run.warehouse, run.run_id)
    # `purge` says that the last commit replaced files whose text must be deleted, and the next commit would reset it.
    # It is checked as well because, on an object store, a killed run is noticed only after days.
    if was_a_run_killed or run.warehouse.table("comments").lineage.purge:
        tidy(run.warehouse, run.settings.keep_replaced_hours)
    finish_erasures(run)
