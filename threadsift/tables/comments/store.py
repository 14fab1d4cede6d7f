"""Merges staged rows into `comments`, rewriting only the days that they change.

Staged rows are new rows that have been written to files in the table's folder, but not committed.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.errors import ThreadsiftError
from threadsift.frames import collect_results
from threadsift.progress import Meter, progress
from threadsift.schemas import COMMENTS, select_fields
from threadsift.source_traits import FIXED_TIME_SOURCES
from threadsift.spark import task_count
from threadsift.tables.comments.clashes import SharedIds
from threadsift.tables.comments.revisions import reached_by_changes, revise
from threadsift.tables.comments.versions import merge_versions
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import (
    DataFile,
    DayCounts,
    SourceDay,
    TableLayout,
    large_days,
    rows_by_day,
    total_counts,
)
from threadsift.tables.reading import FILE_NAME, read_files
from threadsift.tables.rewriting import replace_days, without_days
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files

KEY = ["source", "comment_id"]


@dataclass(frozen=True)
class Withdrawal:
    """A withdrawal names stored rows to take out, because the input that gave them is removed or was read wrongly."""

    keys: DataFrame  # With the columns of `KEY`.
    days: set[SourceDay]  # Only rows on these days go.


@dataclass(frozen=True)
class MergedComments:
    """A merge's result holds the files to commit to `comments`, the days that they replace, and counts for the run."""

    files: list[DataFile] = field(default_factory=list)
    days: set[SourceDay] = field(default_factory=set)  # The days that changed. `files` hold all their rows.
    revised_days: set[SourceDay] = field(default_factory=set)  # The changed days that must be scored again.
    new: int = 0
    duplicates: int = 0
    updated: int = 0
    shared_ids: SharedIds = field(default_factory=SharedIds)


@dataclass(frozen=True)
class UnmergedDays:
    """These are the staged days that need no merge, because no comment on them has two different versions."""

    days: set[SourceDay] = field(default_factory=set)
    changed_days: set[SourceDay] = field(default_factory=set)  # They gain comments, or later times of observation.
    new_rows: Counter[SourceDay] = field(default_factory=Counter)  # For those of the days that gain comments.
    files: list[DataFile] = field(default_factory=list)  # They hold all the rows of the changed days.
    copied_texts: Counter[str] = field(default_factory=Counter)  # By file name, the texts that have a copy.


def merge_comments(
    run: Run,
    table: StoredTable,
    staged: list[DataFile],
    unmerged: UnmergedDays,
    read_again: Collection[str] = (),
    withdrawal: Withdrawal | None = None,
) -> MergedComments:
    """Merges the `staged` files, which lie in the table's folder, with what it holds. Commits nothing.

    The result includes the `unmerged` days. `read_again` names the files whose inputs have been stored before.
    """
    sizes = rows_by_day(staged)
    to_merge = Counter({source_day: rows for source_day, rows in sizes.items() if source_day not in unmerged.days})
    if to_merge or withdrawal:
        merged = _merge_on_spark(run, table, staged, to_merge, read_again, withdrawal)
    else:
        merged = MergedComments()
    merged.shared_ids.add_copies(unmerged.copied_texts)
    new = merged.new + unmerged.new_rows.total()
    return replace(
        merged,
        files=merged.files + unmerged.files,
        days=merged.days | unmerged.changed_days,
        revised_days=merged.revised_days | unmerged.new_rows.keys(),
        new=new,
        duplicates=sizes.total() - new,
    )


def commit_comments(run: Run, table: StoredTable, change: MergedComments) -> None:
    """Commits a merge, marks the days that must be scored again, and adds to the run's counts."""
    rows_before = table.rows
    reached = reached_by_changes(run, table, change.revised_days, change.files)
    revise(table, change.revised_days, rows_by_day(change.files), reached)
    replace_days(run, table, change.days, change.files)
    counts = run.counts
    counts.stored += change.new
    counts.duplicates += change.duplicates
    counts.updated += change.updated
    counts.withdrawn += rows_before + change.new - table.rows
    counts.days_changed += len(change.revised_days)


def _merge_on_spark(
    run: Run,
    table: StoredTable,
    staged: list[DataFile],
    sizes: Counter[SourceDay],
    read_again: Collection[str],
    withdrawal: Withdrawal | None,
) -> MergedComments:
    """Merges the staged rows with the stored ones, and writes the result. `sizes` counts the rows to merge by day."""
    arrived = read_files(run.spark, table.layout, staged, pa.schema([*COMMENTS, FILE_NAME]), sizes)
    # In a movable source, a comment's time can change, so it may already be stored under another day.
    movable_sources = {source for source, _ in sizes}
    if not withdrawal:
        movable_sources -= FIXED_TIME_SOURCES
    other_days = {(source, day) for source, day in table.days if source in movable_sources} - set(sizes)
    touched = sizes.keys() | _days_holding(run, table, other_days, arrived)
    if withdrawal:
        touched |= _days_holding(run, table, withdrawal.days, withdrawal.keys)
        held = _without_withdrawn(run, table, touched, withdrawal, arrived)
    else:
        held = read_files(run.spark, table.layout, table.files(), days=touched)

    rows_before = table.rows_by_day(touched)
    all_rows = sizes + rows_before
    if not all_rows:
        return MergedComments()
    tasks = task_count(run.spark_context, all_rows.total(), run.settings)
    buckets = _bucket_count(all_rows, tasks)
    merged = merge_versions(arrived, held, read_again, tasks, buckets, days_can_move=bool(movable_sources))
    meter = Meter.of(run.scratch, all_rows.total())
    with progress(f"Merging {sizes.total():,} rows with {rows_before.total():,} stored ones", meter):
        written, shared_ids = _write_merged(merged, table.layout, large_days(all_rows), meter)

    counts = total_counts(file.counts for file in written)
    read_back = _total(counts, "arrived")
    if read_back != sizes.total():
        raise ThreadsiftError(f"Staged {sizes.total():,} rows, but read back {read_back:,} from {table.layout.place}.")
    rows_after = rows_by_day(written)

    def days_that_are(column: str) -> set[SourceDay]:
        """Returns the days that have gained or lost rows, or have a row for which the column is true."""
        days: set[SourceDay] = set()
        for source_day in touched:
            rows = rows_after[source_day]
            if rows != rows_before[source_day] or (rows and counts[source_day][column]):
                days.add(source_day)
        return days

    changed_days = days_that_are("changed")
    trimmed = without_days(run, table, written, rows_after.keys() - changed_days)
    table.discard(trimmed.removed)
    new = _total(counts, "new")
    return MergedComments(
        files=trimmed.applied_to(written),
        days=changed_days,
        revised_days=days_that_are("revised"),
        new=new,
        updated=_total(counts, "revised") - new,
        shared_ids=shared_ids,
    )


def _bucket_count(rows: Counter[SourceDay], tasks: int) -> int:
    """Returns how many parts to split each day into, so that the busiest day is evened out over the tasks.

    The busiest day gets eight parts for each task that its share of the rows would fill. So when all days are small,
    each stays in one file.
    """
    busiest_day = max(rows.values())
    return -(-8 * tasks * busiest_day // rows.total())  # The two minus signs round the quotient up.


def _write_merged(
    merged: DataFrame, layout: TableLayout, large: frozenset[SourceDay], meter: Meter
) -> tuple[list[DataFile], SharedIds]:
    """Writes the merged rows on the executors. Returns the files, and the ids that staged files share with others."""

    def write(batches: Iterator[pa.Table]) -> list[tuple[list[DataFile], SharedIds]]:
        shared = SharedIds()

        def counted() -> Iterator[pa.Table]:
            for batch in meter.counted(batches, _versions_in):
                shared.add_rows(batch)
                yield batch.drop_columns(["files", "likeness"])

        return [(write_files(counted(), layout, _count_merged, large), shared)]

    written: list[DataFile] = []
    shared_ids = SharedIds()
    for files, shared_in_task in collect_results(merged, write):
        written += files
        shared_ids.add(shared_in_task)
    return written, shared_ids


def _total(counts: DayCounts, name: str) -> int:
    return sum(day_counts[name] for day_counts in counts.values())


def _versions_in(rows: pa.Table) -> int:
    """Returns how many versions, staged or stored, went into these merged rows."""
    staged = pc.sum(rows["arrived"], min_count=0).as_py()
    stored = len(rows) - pc.sum(rows["new"], min_count=0).as_py()
    return int(staged + stored)


def _count_merged(rows: pa.Table) -> Counter[str]:
    return Counter({name: pc.sum(rows[name]).as_py() for name in ("arrived", "new", "changed", "revised")})


def _without_withdrawn(
    run: Run, table: StoredTable, days: set[SourceDay], withdrawal: Withdrawal, arrived: DataFrame
) -> DataFrame:
    """Returns what the table holds on `days`, less the withdrawn rows.

    A withdrawn row that records a deletion or removal is kept if its comment is also in `arrived`. That status may have
    come from elsewhere than the withdrawn input.
    """
    affected = read_files(run.spark, table.layout, table.files(), days=days & withdrawal.days)
    others = read_files(run.spark, table.layout, table.files(), days=days - withdrawal.days)
    kept = affected.join(withdrawal.keys, KEY, "left_anti")
    taken_down = affected.where(F.col("status") != "visible").join(withdrawal.keys, KEY, "left_semi")
    return others.unionByName(kept).unionByName(taken_down.join(arrived, KEY, "left_semi"))


def _days_holding(run: Run, table: StoredTable, days: set[SourceDay], keys: DataFrame) -> set[SourceDay]:
    """Returns those of `days` on which the table holds a comment that `keys` names."""
    if not days:
        return set()
    rows = read_files(run.spark, table.layout, table.files(), select_fields(COMMENTS, *KEY, "day"), days)
    matching_days = rows.join(keys, KEY, "left_semi").select("source", "day").distinct()
    return {(row.source, row.day) for row in matching_days.collect()}
