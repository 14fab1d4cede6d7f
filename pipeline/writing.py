"""What every job that changes the tables does first and last."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadsift import storage
from threadsift.pipeline.maintenance.erase import finish_erasure
from threadsift.pipeline.maintenance.migrate import check_key, migrate
from threadsift.pipeline.maintenance.repair import Losses, examine, repair
from threadsift.settings import Settings
from threadsift.spark import check_classic
from threadsift.tables.locking import locked
from threadsift.tables.runs import Run, recorded
from threadsift.tables.upkeep import clear_dead_runs, tidy
from threadsift.tables.warehouse import check_place, open_warehouse


@contextmanager
def writing(job: str, settings: Settings, create: bool = False, losses: Losses = Losses.REFUSE) -> Iterator[Run]:
    """A recorded run that has the warehouse to itself, whole and in the current format."""
    check_place(settings.warehouse)
    if create:  # These jobs read sources, each of which would otherwise be fetched and then fail on its own.
        check_classic(settings)
    if create and not storage.is_remote(settings.warehouse):
        Path(settings.warehouse).mkdir(parents=True, exist_ok=True)
    elif not create:
        open_warehouse(settings.warehouse)
    with locked(settings.warehouse, settings.wait_minutes):
        warehouse = open_warehouse(settings.warehouse, create)
        try:
            with recorded(job, settings, warehouse) as run:
                # A scratch folder without a record in `runs` is how a killed run is known.
                run.scratch = warehouse.staging(run.run_id)
                storage.write_bytes(f"{run.scratch}/started", b"")
                _prepare(run, losses)
                try:
                    yield run
                finally:
                    with run.timed("tidy"):
                        tidy(warehouse, settings.keep_replaced_hours)
        finally:
            clear_dead_runs(warehouse)


def _prepare(run: Run, losses: Losses) -> None:
    warehouse = run.warehouse
    damage = examine(run, losses)
    check_key(warehouse, damage)
    if warehouse.needs_migration:
        with run.timed("migrate"):
            migrate(run, damage)
        damage = examine(run, losses)
    repair(run, damage)
    if clear_dead_runs(warehouse, run.run_id):
        tidy(warehouse, run.settings.keep_replaced_hours)
    finish_erasure(run)
