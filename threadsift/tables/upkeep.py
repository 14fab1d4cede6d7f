"""Deletes what no reader needs, such as dead runs' leftovers and replaced files, and compacts small files.

A table's lineage is a JSON file that records what each of its days was made from. A commit asks for a "purge" when the
files that it replaced hold text that must not stay.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from threadsift import storage
from threadsift.log import log
from threadsift.tables.damage import is_readable
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import LARGE_DAY, Damaged, DataFile, large_days
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import past_runs, record_killed, started_at
from threadsift.tables.warehouse import TABLES, Warehouse
from threadsift.tables.writing import OUR_FILE, write_files

MOST_SMALL_FILES = 30  # A partition with more small files than this is compacted.
LONGEST_RUN = timedelta(hours=48)  # Without a lock, a file counts as abandoned only once it is this old.


def _abandoned_before(warehouse: Warehouse) -> datetime:
    """Returns the time before which anything uncommitted is known to belong to no running job."""
    if storage.is_object_store(warehouse.root):
        return datetime.now(UTC) - LONGEST_RUN
    # Elsewhere the write lock rules out other runs, so everything up to now counts.
    return datetime.now(UTC) + timedelta(seconds=1)


def scratch_folders(warehouse: Warehouse) -> list[str]:
    """Returns the ids of the runs that have a scratch folder: those under way, and those not yet cleared up after."""
    return [name for name, info in storage.list_below(warehouse.staging()) if not info.is_file]


def clear_dead_runs(warehouse: Warehouse, own_id: str | None = None) -> bool:
    """Removes the scratch folders of runs that have ended. Returns whether any of those runs was killed."""
    folders = [name for name in scratch_folders(warehouse) if name != own_id]
    try:
        recorded = {run.run_id for run in past_runs(warehouse)} if folders else set()
    except (Damaged, OSError, ValueError):  # `runs` is damaged. The run that repairs it clears up.
        return False
    killed = [name for name in folders if name not in recorded and started_at(name) < _abandoned_before(warehouse)]
    for run_id in killed:
        log.warning("Run %s was killed. Clearing up after it.", run_id)
        record_killed(warehouse, run_id)
    for run_id in recorded.intersection(folders).union(killed):
        storage.remove_folder(warehouse.staging(run_id))
    return bool(killed)


def tidy(warehouse: Warehouse, keep_replaced_hours: int) -> None:
    """Compacts each table's small files, and deletes the data files and lineage files that are no longer needed.

    Replaced files stay for `keep_replaced_hours`, since a reader in mid-query may still need them. A table that has
    lost its log or lineage is left as it is, for `repair`.
    """
    for name in TABLES:
        if not storage.exists(warehouse.layout(name).recovery_marker):
            with suppress(Damaged):
                _tidy_table(warehouse, name, keep_replaced_hours)


def _tidy_table(warehouse: Warehouse, name: str, keep_hours: int) -> None:
    """Does the work of `tidy` for one table. If its last commit asked for a purge, replaced files go at once."""
    # The folder is listed before the table is opened, so that a file committed in between is seen to be in use.
    listing = storage.list_below(warehouse.layout(name).place, recursive=True)
    table = warehouse.table(name)
    purge = table.layout.by_day and table.lineage.purge
    abandoned_before = _abandoned_before(warehouse)
    if name == "runs":  # Jobs that only read take no lock, and add to `runs` at any moment.
        abandoned_before -= timedelta(minutes=10)
    _compact(table, purge)
    modified = {path: info.mtime for path, info in listing if path.endswith(".parquet") and "_delta_log/" not in path}
    _delete_unused_files(table, modified, 0 if purge else keep_hours, abandoned_before)
    # A reader loads the lineage as soon as it opens the table, but reads data files for as long as its query runs.
    # So old lineage files are kept for only `keep_hours` minutes.
    _delete_old_lineage(table, min(abandoned_before, datetime.now(UTC) - timedelta(minutes=keep_hours)))


def _delete_unused_files(
    table: StoredTable, modified: dict[str, datetime], keep_hours: int, abandoned_before: datetime
) -> None:
    """Deletes the files that were replaced over `keep_hours` ago, and abandoned ones that were never committed.

    `modified` has the time of last change of each Parquet file in the table's folder.
    """
    unused = modified.keys() - {file.path for file in table.files()}
    if not unused:
        return
    replaced = set(table.delta.vacuum(0, dry_run=True, enforce_retention_duration=False))
    expired = set(table.delta.vacuum(keep_hours, dry_run=True, enforce_retention_duration=False))
    for path in unused:
        # Another engine takes no lock, and may be about to commit a file that it is writing.
        limit = abandoned_before if OUR_FILE.fullmatch(path) else datetime.now(UTC) - LONGEST_RUN
        if path in expired or (path not in replaced and modified[path] < limit):
            storage.remove_file(f"{table.layout.place}/{path}")
            if "/" in path:
                folder, _, _ = path.rpartition("/")
                storage.remove_empty_folder(f"{table.layout.place}/{folder}")


def _delete_old_lineage(table: StoredTable, before: datetime) -> None:
    """Deletes the table's lineage files that were written before `before`, except the current one."""
    if table.layout.by_day:
        folder, _, current = table.lineage_place.rpartition("/")
        for name, info in storage.list_below(folder):
            if name != current and info.mtime < before:
                storage.remove_file(f"{folder}/{name}")


def _compact(table: StoredTable, purge: bool) -> None:
    """Joins the small files of each partition that has more than `MOST_SMALL_FILES` of them."""
    layout = table.layout
    large = large_days(table.rows_by_day()) if layout.by_day else frozenset()
    small_by_partition: dict[str, list[DataFile]] = defaultdict(list)
    for file in table.files():
        is_of_large_day = file.first_day == file.last_day and (file.partition.get("source"), file.first_day) in large
        if file.rows < LARGE_DAY // 2 and not is_of_large_day:
            small_by_partition[str(file.partition)].append(file)
    to_join: list[DataFile] = []
    for files in small_by_partition.values():
        if len(files) > MOST_SMALL_FILES:
            to_join += files
    # The files are checked first, since `forget` runs even on a damaged warehouse.
    if to_join and all(is_readable(layout, file) for file in to_join):
        table.swap(write_files(scan_files(layout, to_join), layout, large=large), to_join, purge)
