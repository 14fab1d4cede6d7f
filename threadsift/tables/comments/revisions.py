"""Finds the days that a change of comments affects, and gives them new revisions so that they are scored again.

A revision is a random token in the table's lineage, its record of each stored day. A comment is context for scoring
its thread on the next `DAYS_BACK` days, so a change can affect ("reach") those days too.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.schemas import COMMENTS, DAYS_BACK, select_fields
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.lineage import Slice, new_revision
from threadsift.tables.reading import read_files
from threadsift.tables.runs import Run

# A change in any of these columns can change the scores of other comments in the thread.
_SEEN_BY_OTHERS = ["source", "day", "thread_id", "comment_id", "parent_id", "kind", "created_at", "author", "text"]


def revise(
    comments: StoredTable,
    changed: Collection[SourceDay],
    rows: Counter[SourceDay],
    reached: Iterable[SourceDay] | None = None,
) -> None:
    """Gives the `changed` days, and the later days that the change has `reached`, a new revision in the lineage.

    `rows` says how many rows the changed days now hold. Without `reached`, every day that could be reached counts.
    """
    lineage = comments.lineage
    revision = new_revision()
    for source_day in changed:
        day_slice = lineage.get(source_day) or Slice()
        day_slice.rows = rows[source_day]
        lineage.set_day(source_day, day_slice if day_slice.rows else None)
    if reached is None:
        reached = days_after(changed)
    for source_day in {*changed, *reached}:
        stored_slice = lineage.get(source_day)
        if stored_slice:
            stored_slice.revision = revision
    for source, day in changed:
        day_before = lineage.get((source, day - timedelta(1)))
        if day_before:
            day_before.next_day = revision


def days_after(days: Iterable[SourceDay]) -> set[SourceDay]:
    """Returns the days that look back on one of `days` for context."""
    later: set[SourceDay] = set()
    for source, day in days:
        later.update((source, day + timedelta(ahead)) for ahead in range(1, DAYS_BACK + 1))
    return later


def reached_by_changes(
    run: Run, comments: StoredTable, changed: set[SourceDay], added: list[DataFile]
) -> list[SourceDay]:
    """Returns the other stored days that continue a thread in which `added` changes a comment.

    In most nightly runs there are none.
    """
    later = days_after(changed) & (comments.days.keys() - changed)
    if not later:
        return []
    changed_before_later = {source_day for source_day in changed if days_after([source_day]) & later}
    changed_threads = _changed_threads(run, comments, changed_before_later, added)
    columns = select_fields(COMMENTS, "source", "thread_id", "day")
    later_threads = read_files(run.spark, comments.layout, comments.files(), columns, later).distinct()
    pairs = later_threads.join(changed_threads.withColumnRenamed("day", "changed_on"), ["source", "thread_id"], "inner")
    reached = pairs.where(F.date_diff("day", "changed_on").between(1, DAYS_BACK)).select("source", "day").distinct()
    return [(row.source, row.day) for row in reached.collect()]


def _changed_threads(run: Run, comments: StoredTable, days: set[SourceDay], added: list[DataFile]) -> DataFrame:
    """Returns a row for each thread and each of `days` on which `added` differs from what is stored."""
    columns = select_fields(COMMENTS, *_SEEN_BY_OTHERS)
    after = read_files(run.spark, comments.layout, added, columns, days)
    before = read_files(run.spark, comments.layout, comments.files(), columns, days)
    versions = after.union(before).select("source", "day", "thread_id", F.xxhash64(*_SEEN_BY_OTHERS).alias("row"))
    # Under XOR, a row that is the same before and after cancels out.
    return versions.groupBy("source", "thread_id", "day").agg(F.bit_xor("row").alias("change")).where("change != 0")
