"""Brings staged rows into `comments`, rewriting only the days that they change."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.errors import ThreadsiftError
from threadsift.progress import Meter, progress
from threadsift.schemas import COMMENTS
from threadsift.spark import task_count
from threadsift.tables.comments.revisions import reached_by_changes, revise
from threadsift.tables.comments.versions import merge_versions
from threadsift.tables.delta import Table
from threadsift.tables.layout import LARGE_DAY, DataFile, SourceDay, large_days, rows_by_day, total_counts
from threadsift.tables.reading import only, read_files
from threadsift.tables.rewriting import replace_days, without_days
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files, write_frame

# Here a comment's time is fixed, so its other versions can only be on the same day. Elsewhere we must look.
FIXED_TIME_SOURCES = {"reddit", "twitter"}
SERVICE_SOURCES = {*FIXED_TIME_SOURCES, "guardian"}  # Their ids are unique. Those of users' own tables may not be.
KEY = ["source", "comment_id"]
_CLASH = "clash "


@dataclass(frozen=True)
class Corrections:
    """Stored rows that a wrong reading gave. Each frame has the columns of `KEY`."""

    withdrawn: DataFrame  # These go, if they lie on `days`.
    overwritten: DataFrame | None  # These give way to staged rows, unless they record an edit, deletion or removal.
    days: set[SourceDay]


@dataclass(frozen=True)
class Change:
    """What to commit to `comments`."""

    files: list[DataFile]
    days: set[SourceDay]  # Those that came out different. `files` hold all their rows.
    new: int = 0
    duplicates: int = 0
    updated: int = 0


def merge_comments(
    run: Run, table: Table, staged: list[DataFile], ready: set[SourceDay], corrections: Corrections | None = None
) -> Change:
    """The `staged` files, which lie in the table's folder, merged with what it holds except on the `ready` days."""
    sizes = rows_by_day(staged)
    to_merge = Counter({day: rows for day, rows in sizes.items() if day not in ready})
    merged = _merged(run, table, staged, to_merge, corrections) if to_merge or corrections else Change([], set())
    files, new = merged.files + _only_days(run, table, staged, ready), merged.new + sizes.total() - to_merge.total()
    return Change(files, merged.days | ready, new, sizes.total() - new, merged.updated)


def commit_comments(run: Run, table: Table, change: Change) -> None:
    reached = reached_by_changes(run.spark, table, change.days, change.files) if change.days else []
    before, counts = table.rows, run.counts
    revise(table, change.days, rows_by_day(change.files), reached)
    replace_days(run, table, change.days, change.files)
    counts.stored += change.new
    counts.duplicates += change.duplicates
    counts.updated += change.updated
    counts.withdrawn += before + change.new - table.rows
    counts.days_changed += len(change.days)


def new_tidy_days(table: Table, staged: list[DataFile]) -> set[SourceDay]:
    """Days that are new to the table and, if large, have a few files of their own. Only a repeated id needs merging."""
    stored, sizes = table.days, rows_by_day(staged)
    files = Counter(day for file in staged for day in file.counts)
    shared = {day for file in staged if len(file.counts) > 1 for day in file.counts}
    return {
        day
        for day, rows in sizes.items()
        if day not in stored and day[0] in FIXED_TIME_SOURCES
        if rows < LARGE_DAY or (day not in shared and rows >= (files[day] - 1) * LARGE_DAY)
    }


def _merged(
    run: Run, table: Table, staged: list[DataFile], sizes: Counter[SourceDay], corrections: Corrections | None
) -> Change:
    spark, layout = run.spark, table.layout
    arrived = read_files(spark, layout, staged, days=sizes)
    movable = {source for source, _ in sizes} - (set() if corrections else FIXED_TIME_SOURCES)
    touched = sizes.keys() | _days_holding(run, table, {d for d in table.days if d[0] in movable} - {*sizes}, arrived)
    if corrections:
        touched |= _days_holding(run, table, corrections.days, corrections.withdrawn)
        held = _corrected(run, table, touched, corrections)
    else:
        held = read_files(spark, layout, table.files(), days=touched)

    before = table.rows_by_day(touched)
    if not (total := sizes + before):
        return Change([], set())
    tasks, large = task_count(spark, total.total(), run.settings), large_days(total)
    # Enough buckets to even out the busiest day over the tasks. Small days then stay in one file each.
    buckets = -(-8 * tasks * max(total.values()) // total.total())
    merged = merge_versions(arrived, held, tasks, buckets, bool(movable), movable - SERVICE_SOURCES)
    meter = Meter.of(run.scratch, total.total())

    def write(batches: Iterator[pa.Table]) -> list[DataFile]:
        return write_files(meter.counted(batches, _versions_in), layout, _count_merged, large)

    with progress(f"Merging {sizes.total():,} rows with {before.total():,} stored ones", meter):
        written = write_frame(merged, write)
    counts, after = total_counts(file.counts for file in written), rows_by_day(written)
    found, new, different = (sum(day[name] for day in counts.values()) for name in ("arrived", "new", "changed"))
    if found != sizes.total():
        raise ThreadsiftError(f"Staged {sizes.total():,} rows, but read back {found:,} from {layout.place}.")
    if clashes := [(source, name) for (source, _), day in counts.items() for name in day if name.startswith(_CLASH)]:
        source, name = min(clashes)
        raise ThreadsiftError(
            f"Id {name.removeprefix(_CLASH)} of source {source} names two different comments. If the files each count "
            "from 1, give each its own --source, or pass --column comment_id= to make ids from the content."
        )
    changed = {day for day in touched if after[day] != before[day] or (after[day] and counts[day]["changed"])}
    return Change(_only_days(run, table, written, changed), changed, new, updated=different - new)


def _versions_in(rows: pa.Table) -> int:
    return int(pc.sum(rows["arrived"], min_count=0).as_py() + len(rows) - pc.sum(rows["new"], min_count=0).as_py())


def _count_merged(rows: pa.Table) -> Counter[str]:
    clashes = {_CLASH + found: 1 for found in rows["comment_id"].filter(rows["clashes"])[:1].to_pylist()}
    return Counter({name: pc.sum(rows[name]).as_py() for name in ("arrived", "new", "changed")} | clashes)


def _corrected(run: Run, table: Table, days: set[SourceDay], corrections: Corrections) -> DataFrame:
    """What the table holds on `days`, without the wrong rows."""
    affected, others = (
        read_files(run.spark, table.layout, table.files(), days=chosen)
        for chosen in (days & corrections.days, days - corrections.days)
    )
    rows = affected.join(corrections.withdrawn, KEY, "left_anti").select(*COMMENTS.names).union(others)
    if corrections.overwritten is None:
        return rows
    overwritten = corrections.overwritten.distinct().withColumn("overwritten", F.lit(True))
    is_original = (F.col("status") == "visible") & (F.col("observed_at") == F.col("created_at"))
    return rows.join(overwritten, KEY, "left").where(F.isnull("overwritten") | ~is_original).select(*COMMENTS.names)


def _days_holding(run: Run, table: Table, days: set[SourceDay], keys: DataFrame) -> set[SourceDay]:
    if not days:
        return set()
    rows = read_files(run.spark, table.layout, table.files(), only(COMMENTS, *KEY, "day"), days)
    found = rows.join(keys, KEY, "left_semi").select("source", "day").distinct()
    return {(row.source, row.day) for row in found.collect()}


def _only_days(run: Run, table: Table, written: list[DataFile], days: set[SourceDay]) -> list[DataFile]:
    """Uncommitted files cut down to `days`."""
    trimmed = without_days(run, table, written, rows_by_day(written).keys() - days)
    table.discard(trimmed.removed)
    return trimmed.applied_to(written)
