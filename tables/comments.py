"""Brings staged rows into `comments`, rewriting only the days that they change."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame, SparkSession

from threadsift.errors import ThreadsiftError
from threadsift.schemas import COMMENTS
from threadsift.spark import task_count
from threadsift.tables.delta import DataFile, Partition, Table
from threadsift.tables.reading import read_files
from threadsift.tables.revisions import reached_by_changes, revise
from threadsift.tables.runs import Run
from threadsift.tables.versions import TALLY, merge_versions
from threadsift.tables.writing import write_files, write_frame

# Here a comment's time is fixed, so its other versions can only be on the same day. Elsewhere we must look.
FIXED_TIME_SOURCES = {"reddit", "twitter"}
SMALL_FILE_ROWS = 50_000


def store_comments(run: Run, table: Table, staged: list[DataFile], ready: set[Partition]) -> None:
    """Commit the `staged` files, which lie in the table's folder, merged with what it holds but on the `ready` days."""
    to_merge = [file for file in staged if file.partition not in ready]
    added, removed = _merged(run, table, to_merge) if to_merge else ([], [])
    table.discard(to_merge)
    new, changed = (sum(file.tally[name] for file in added) for name in ("new", "changed"))
    added += [file for file in staged if file.partition in ready]
    days = {file.partition for file in added + removed}
    revise(table, days, reached_by_changes(run.spark, table, added, removed), run.run_id)
    table.swap(added, removed)
    duplicates = sum(file.rows for file in to_merge) - new
    stored_now = sum(file.rows for file in staged) - duplicates
    run.counts.update(stored=stored_now, duplicates=duplicates, updated=changed - new, days_changed=len(days))


def new_tidy_days(table: Table, staged: list[DataFile]) -> dict[Partition, list[DataFile]]:
    """Days that are new to the table and no clutter of small files. Unless an id repeats, they need no merging."""
    stored, days = table.partitions(), defaultdict(list)
    for file in staged:
        if file.partition not in stored and file.partition[0] in FIXED_TIME_SOURCES:
            days[file.partition].append(file)
    return {
        day: files
        for day, files in days.items()
        if sum(file.rows for file in files) >= (len(files) - 1) * SMALL_FILE_ROWS
    }


def _merged(run: Run, table: Table, staged: list[DataFile]) -> tuple[list[DataFile], list[DataFile]]:
    """The files to add and to remove, for the days that come out different."""
    spark, stored, layout, sizes = run.spark, table.partitions(), table.layout, _rows_by_partition(staged)
    arrived = read_files(spark, table.places(staged), COMMENTS)
    movable = {source for source, _ in sizes} - FIXED_TIME_SOURCES
    elsewhere = [file for key, files in stored.items() if key[0] in movable and key not in sizes for file in files]
    touched = {*sizes, *_days_holding(spark, table.places(elsewhere), arrived)}
    held = [file for partition in touched for file in stored.get(partition, [])]

    before = _rows_by_partition(held)
    total = sizes + before
    tasks = task_count(spark, total.total(), run.settings)
    # Enough buckets to even out the busiest day over the tasks. Small days then stay in one file each.
    buckets = -(-8 * tasks * max(total.values()) // total.total())
    merged = merge_versions(arrived, read_files(spark, table.places(held), COMMENTS), tasks, buckets, bool(movable))
    written = write_frame(merged, lambda batches: write_files(batches, layout, tally=TALLY))
    if (found := sum(file.tally["arrived"] for file in written)) != sizes.total():
        raise ThreadsiftError(f"Staged {sizes.total():,} rows, but read back {found:,} from {layout.place}.")

    after = _rows_by_partition(written)
    changed = {file.partition for file in written if file.tally["changed"]}
    changed |= {partition for partition in touched if after[partition] != before[partition]}
    table.discard(file for file in written if file.partition not in changed)
    added, removed = ([file for file in files if file.partition in changed] for files in (written, held))
    return added, removed


def _days_holding(spark: SparkSession, places: list[str], arrived: DataFrame) -> list[Partition]:
    if not places:
        return []
    older = read_files(spark, places, COMMENTS).join(arrived, ["source", "comment_id"], "left_semi")
    return [tuple(row) for row in older.select("source", "day").distinct().collect()]


def _rows_by_partition(files: Iterable[DataFile]) -> Counter[Partition]:
    rows: Counter[Partition] = Counter()
    for file in files:
        rows[file.partition] += file.rows
    return rows
