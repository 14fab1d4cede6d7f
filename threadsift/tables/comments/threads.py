"""Reads some days' comments in whole threads, with the rows of nearby days that are their context.

Stored files are grouped into buckets by a hash of the thread (`tables.buckets`). Where it can, each task reads its own
buckets of every file, one piece at a time. A piece is a range of buckets that fits in memory. For any other layout or
size, Spark's shuffle brings the threads together.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from threadsift.schemas import COMMENTS, conform, select_fields, with_columns
from threadsift.tables.batches import is_on_days, join_small_batches
from threadsift.tables.buckets import BUCKETS, RowGroup, buckets_of
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.reading import RowGroupReader, read_files, row_groups_of

# The columns that scoring reads.
SCORED_ON = pa.schema(column for column in COMMENTS if column.name != "url" and "observed" not in column.name)
# The columns that give a comment's position in its thread.
POSITION = select_fields(COMMENTS, "source", "comment_id", "thread_id", "parent_id", "kind", "created_at", "day")
WORDS = select_fields(COMMENTS, "author", "community", "text")  # The community's rules say which words are read.
# These two limits count a piece's bytes on the days to score. Its context may have `CONTEXT_TIMES` times as many.
USUAL_PIECE = 64 * 2**20
LARGEST_PIECE = 256 * 2**20
CONTEXT_TIMES = 10
ROWS_IN_LOOKUP = 200_000  # Each search for the piece's threads first builds a hash table of them.
BROADCAST_THREADS = 3_000_000  # Up to this many threads' hashes are sent to every executor for a join.

# Takes the rows to score, and the `POSITION` columns of their threads' rows on nearby days. Returns two masks over the
# nearby rows: which to keep as context, and which of those also need their `WORDS` columns.
ChooseContext = Callable[[pa.Table, pa.Table], tuple[NDArray[np.bool_], NDArray[np.bool_]]]


@dataclass(frozen=True)
class BucketRange:
    """A bucket range stands for the threads of some buckets, and lists the row groups that may hold them."""

    buckets: range
    own: list[RowGroup]  # The row groups of the days to score.
    context: list[RowGroup]  # The row groups of the nearby days.

    @property
    def size(self) -> int:
        """Returns the decompressed bytes of all its row groups."""
        return sum(group.size for group in self.own + self.context)

    def fits(self, most: int) -> bool:
        """Returns whether its own days have at most `most` bytes, and its context `CONTEXT_TIMES` as many."""
        own_size = sum(group.size for group in self.own)
        context_size = self.size - own_size
        return own_size <= most and context_size <= CONTEXT_TIMES * most

    def part(self, buckets: range) -> "BucketRange":
        """Returns the range for some of its buckets, with only the row groups that may hold those."""

        def overlaps(group: RowGroup) -> bool:
            return group.buckets.start < buckets.stop and buckets.start < group.buckets.stop

        return BucketRange(buckets, list(filter(overlaps, self.own)), list(filter(overlaps, self.context)))


def context_days(comments: StoredTable, days: set[SourceDay], horizon: range) -> set[SourceDay]:
    """Returns the other stored days that scoring `days` looks at. `horizon` has their offsets in days."""
    nearby: set[SourceDay] = set()
    for source, day in days:
        nearby.update((source, day + timedelta(offset)) for offset in horizon)
    return nearby & (comments.days.keys() - days)


def plan_pieces(
    comments: StoredTable, days: set[SourceDay], context: set[SourceDay], tasks: int
) -> list[list[BucketRange]] | None:
    """Returns the pieces that each task is to read.

    Returns None if there are more tasks than buckets, or if a bucket might not fit in memory.
    """
    if tasks > BUCKETS:
        return None
    whole = BucketRange(range(BUCKETS), _row_groups(comments, days), _row_groups(comments, context))
    plan = []
    for task in range(tasks):
        buckets = range(BUCKETS * task // tasks, BUCKETS * (task + 1) // tasks)
        plan.append(_cut_into_pieces(whole.part(buckets)))
    # The largest tasks go first, so that the cores finish together.
    plan.sort(key=lambda pieces: -sum(piece.size for piece in pieces))
    all_fit = all(piece.fits(LARGEST_PIECE) for piece in chain.from_iterable(plan))
    return plan if all_fit else None


def _row_groups(comments: StoredTable, days: set[SourceDay]) -> list[RowGroup]:
    """Returns the Parquet row groups of all the files that may hold one of `days`, read from their footers."""
    with ThreadPoolExecutor(16) as pool:  # An object store takes a while to answer.
        groups_by_file = pool.map(partial(row_groups_of, comments.layout), comments.files(days))
        return list(chain.from_iterable(groups_by_file))


def _cut_into_pieces(piece: BucketRange) -> list[BucketRange]:
    """Halves a range until each part is small, or until its halves would mostly read the same row groups."""
    middle = len(piece.buckets) // 2
    if not middle or piece.fits(USUAL_PIECE):
        return [piece]
    first = piece.part(piece.buckets[:middle])
    second = piece.part(piece.buckets[middle:])
    if first.size + second.size > 1.5 * piece.size:
        return [piece]
    return _cut_into_pieces(first) + _cut_into_pieces(second)


def read_piece(
    reader: RowGroupReader, piece: BucketRange, days: set[SourceDay], context: set[SourceDay], choose: ChooseContext
) -> pa.Table:
    """Returns the piece's rows on `days`, and the rows of their threads that `choose` picks from the `context` days.

    The column `wanted` is true for the former. The rows are in no order.
    """
    wanted = _with_wanted_column(_read_own_rows(reader, piece, days), wanted=True)
    if not len(wanted):
        return wanted
    nearby = _read_positions(reader, piece.context, context, wanted["thread_id"].unique())
    if not len(nearby):
        return wanted
    is_kept, needs_words = choose(wanted, nearby)
    context_parts = [nearby.filter(is_kept & ~needs_words)]
    in_need_of_words = nearby.filter(needs_words)
    if len(in_need_of_words):
        context_parts.append(_add_words(reader, piece.context, in_need_of_words))
    context_rows = [_with_wanted_column(conform(rows, SCORED_ON), wanted=False) for rows in context_parts]
    return pa.concat_tables([wanted, *context_rows])


def _read_own_rows(reader: RowGroupReader, piece: BucketRange, days: set[SourceDay]) -> pa.Table:
    """Returns the rows of the piece's buckets on `days`."""
    parts = [SCORED_ON.empty_table()]
    for group in piece.own:
        rows = _on_days(reader.read(group, SCORED_ON), group.file, days)
        if not set(group.buckets) <= set(piece.buckets):
            rows = rows.filter(np.isin(buckets_of(rows["thread_id"]), piece.buckets))
        parts.append(rows)
    return pa.concat_tables(parts)


def _add_words(reader: RowGroupReader, groups: list[RowGroup], positions: pa.Table) -> pa.Table:
    """Adds the `WORDS` columns to some rows from `_read_positions`, which must still be in order of group and row."""
    group_indexes, starts = np.unique(positions["group"], return_index=True)
    rows_by_group = np.split(positions["row"].to_numpy(), starts[1:])  # The row numbers to take from each row group.
    words = pa.concat_tables(
        reader.read(groups[index], WORDS).take(rows) for index, rows in zip(group_indexes, rows_by_group, strict=True)
    )
    return with_columns(positions, {name: words[name] for name in WORDS.names})


def _read_positions(
    reader: RowGroupReader, groups: list[RowGroup], days: set[SourceDay], threads: pa.Array
) -> pa.Table:
    """Returns the `POSITION` columns of these threads' rows on `days`.

    Two more columns say where each row is stored: `group` is an index into `groups`, and `row` is its number there.
    """

    def read_group(index: int, group: RowGroup) -> pa.Table:
        rows = reader.read(group, POSITION)
        rows = rows.append_column("group", [np.full(len(rows), index)])
        rows = rows.append_column("row", [np.arange(len(rows))])
        return _on_days(rows, group.file, days)

    tables = (read_group(index, group) for index, group in enumerate(groups))
    matches = [
        rows.filter(pc.is_in(rows["thread_id"], threads)) for rows in join_small_batches(tables, ROWS_IN_LOOKUP, len)
    ]
    return pa.concat_tables(matches).combine_chunks() if matches else POSITION.empty_table()


def _on_days(rows: pa.Table, file: DataFile, days: set[SourceDay]) -> pa.Table:
    """Returns those of a file's rows that are on `days`. A file that holds one day needs no filter."""
    return rows if file.first_day == file.last_day else rows.filter(is_on_days(rows, days))


def _with_wanted_column(rows: pa.Table, wanted: bool) -> pa.Table:
    return rows.append_column("wanted", pa.repeat(wanted, len(rows)))


def read_for_shuffle(
    spark: SparkSession, comments: StoredTable, days: set[SourceDay], context: set[SourceDay]
) -> DataFrame:
    """Returns the rows of `days`, for which `wanted` is true, and the rest of their threads on the `context` days."""
    layout = comments.layout
    files = comments.files()
    wanted = read_files(spark, layout, files, SCORED_ON, days).withColumn("wanted", F.lit(True))
    if not context:
        return wanted
    nearby = read_files(spark, layout, files, pa.schema([*POSITION, *WORDS]), context)
    nearby = nearby.withColumn("wanted", F.lit(False))
    # A collision of hashes only lets through a thread that nobody needs.
    threads = wanted.select(F.xxhash64("thread_id").alias("thread_hash")).distinct()
    if comments.rows_by_day(days).total() <= BROADCAST_THREADS or _estimate_thread_count(wanted) <= BROADCAST_THREADS:
        threads = F.broadcast(threads)  # Left to itself, Spark would shuffle the whole week to join it.
    context_rows = nearby.join(threads, F.xxhash64("thread_id") == F.col("thread_hash"), "left_semi")
    return wanted.unionByName(context_rows, allowMissingColumns=True)


def _estimate_thread_count(rows: DataFrame) -> int:
    return int(rows.select(F.approx_count_distinct("thread_id")).collect()[0][0])
