"""Clears out what no reader needs: dead runs' leftovers, replaced files, and the many small files of `runs`."""

from datetime import UTC, datetime, timedelta

from threadsift import storage
from threadsift.log import log
from threadsift.tables.delta import Table
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import past_runs, record_killed, started_at
from threadsift.tables.warehouse import TABLES, Warehouse
from threadsift.tables.writing import write_files

MOST_SMALL_FILES = 30
LONGEST_RUN = timedelta(hours=48)  # Without a lock, only what is older than this is known to be nobody's.


def _abandoned_before(warehouse: Warehouse) -> datetime:
    return datetime.now(UTC) - (LONGEST_RUN if storage.is_remote(warehouse.root) else timedelta(seconds=-1))


def scratch_folders(warehouse: Warehouse) -> list[str]:
    """The ids of the runs that are under way, or that nobody has cleared up after."""
    return [name for name, info in storage.list_below(warehouse.staging()) if not info.is_file]


def clear_dead_runs(warehouse: Warehouse) -> bool:
    """Remove the scratch folders of runs that have ended. Says whether any of them was killed."""
    folders = scratch_folders(warehouse)
    known = {run["run_id"] for run in past_runs(warehouse)} if folders else set()
    killed = [name for name in folders if name not in known and started_at(name) < _abandoned_before(warehouse)]
    for run_id in killed:
        log.warning("Run %s was killed. Clearing up after it.", run_id)
        record_killed(warehouse, run_id)
    for run_id in known.intersection(folders).union(killed):
        storage.remove_folder(warehouse.staging(run_id))
    return bool(killed)


def tidy(warehouse: Warehouse, keep_replaced_hours: int) -> None:
    """Replaced files stay for a while, since a reader in mid-query may still need them."""
    for name in TABLES:
        # Jobs that only read take no turn, and add to `runs` at any moment.
        margin = timedelta(minutes=10 * (name == "runs"))
        _sweep(warehouse, name, keep_replaced_hours, _abandoned_before(warehouse) - margin)
    _compact(warehouse.table("runs"))


def _sweep(warehouse: Warehouse, name: str, keep_replaced_hours: int, abandoned_before: datetime) -> None:
    # Listed before the table is opened, so that a file committed in between is seen to be in use.
    place = warehouse.layout(name).place
    found = [(path, info) for path, info in storage.list_below(place, recursive=True) if info.is_file]
    table = warehouse.table(name)
    in_use = {file.path for file in table.files()} | {table.notes_place.removeprefix(f"{place}/")}
    spare = [(path, info) for path, info in found if path not in in_use and not path.startswith("_delta_log")]
    if not spare:
        return
    replaced, expired = (
        set(table.delta.vacuum(hours, dry_run=True, enforce_retention_duration=False))
        for hours in (0, keep_replaced_hours)
    )
    # A reader takes in the notes as it opens the table, so they stay a minute for each hour that a file does.
    notes_before = min(abandoned_before, datetime.now(UTC) - timedelta(minutes=keep_replaced_hours))
    for path, info in spare:
        if path.startswith("_notes/"):
            is_needless = info.mtime < notes_before
        else:
            is_needless = path in expired or (
                path.endswith(".parquet") and path not in replaced and info.mtime < abandoned_before
            )
        if is_needless:
            storage.remove_file(f"{place}/{path}")


def _compact(table: Table) -> None:
    if len(files := table.files()) > MOST_SMALL_FILES:
        table.swap(write_files(scan_files(table.places(files), table.layout.schema), table.layout), files)
