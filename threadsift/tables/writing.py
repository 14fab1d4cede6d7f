"""Writes Parquet files into a table's folder, where no reader sees them until they are committed.

Executors write with PyArrow, so rows need not go back to the JVM and no file is renamed afterwards.

A day is one source's rows on one date. Rows of `comments` are grouped into buckets by a hash of their thread. In
`scores`, the "marked" rows, which have a flag, a category or a match of a watch list, are written apart from the rest.
"""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import call

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.parallel import map_in_threads
from threadsift.schemas import conform
from threadsift.tables.batches import join_small_batches, split_by, split_by_day
from threadsift.tables.buckets import write_in_buckets
from threadsift.tables.layout import LARGE_DAY, ROWS, DataFile, DayCounts, SourceDay, TableLayout
from threadsift.tables.marked import MARK_STATISTICS, marked_apart

Count = Callable[[pa.Table], Counter[str]]  # Returns named totals for some rows of one day.
BUFFER_BYTES = 96 * 2**20
OUR_FILE = re.compile(r"(.*/)?[0-9a-f]{32}\.parquet")  # Matches the paths that `new_path` makes.
_DICTIONARY_ENCODED_COLUMNS = [
    *("source", "thread_id", "kind", "community", "day", "status", "language"),
    *("context_status", "stage", "model_id", "run_id", "input_id", "reading_id", "threshold", "own_thresholds"),
]


def write_files(
    batches: Iterable[pa.Table],
    layout: TableLayout,
    count: Count | None = None,
    large: Collection[SourceDay] = (),
    threads: int = 1,
) -> list[DataFile]:
    """Writes the batches as new, uncommitted files of the table, and returns those files.

    Small days share files. The days in `large` get files of their own, however few of their rows are in these batches.
    Each returned file has `counts` for its days: the number of rows, and any further totals that `count` computes.
    """
    large = set(large)

    def write_tasks() -> Iterator[Callable[[], DataFile]]:
        for rows in join_small_batches(batches, BUFFER_BYTES, lambda batch: batch.nbytes):
            if layout.by_day:
                days = split_by_day(rows)
                large.update(source_day for source_day, part in days.items() if len(part) >= LARGE_DAY)
                for days_of_file in _pack_into_files(days, large):
                    yield partial(_write_days, days_of_file, layout, count)
            elif layout.partition_by:
                for (value,), part in split_by(rows, [layout.partition_by]):
                    yield partial(_write_file, part, layout, {layout.partition_by: value})
            else:
                yield partial(_write_file, rows, layout, {})

    return list(map_in_threads(call, write_tasks(), threads))


def count_days(days: dict[SourceDay, pa.Table], count: Count | None) -> DayCounts:
    """Returns each day's number of rows, together with the totals that `count` gives for it."""
    counts: DayCounts = {}
    for source_day, rows in days.items():
        totals = count(rows) if count else Counter[str]()
        counts[source_day] = Counter({ROWS: len(rows), **totals})
    return counts


def new_path(partition: dict[str, str]) -> str:
    """Returns a random path for a new file of this partition, relative to the table's folder."""
    folder = "".join(f"{column}={value}/" for column, value in partition.items())
    return f"{folder}{uuid.uuid4().hex}.parquet"


def _pack_into_files(
    days: dict[SourceDay, pa.Table], large: Collection[SourceDay]
) -> Iterator[dict[SourceDay, pa.Table]]:
    """Yields the days that go into each file: one large day, or consecutive small days of one source."""
    days_of_file: dict[SourceDay, pa.Table] = {}
    source_of_file: str | None = None
    size = 0
    for (source, day), rows in days.items():
        weight = LARGE_DAY if (source, day) in large else len(rows)
        if days_of_file and (size + weight > LARGE_DAY or source != source_of_file):
            yield days_of_file
            days_of_file = {}
            size = 0
        days_of_file[source, day] = rows
        source_of_file = source
        size += weight
    yield days_of_file


def _write_days(days: dict[SourceDay, pa.Table], layout: TableLayout, count: Count | None) -> DataFile:
    """Writes some days of one source as one file, and returns it with its range of days and its counts."""
    source, first = min(days)
    _, last = max(days)
    file = _write_file(pa.concat_tables(days.values()), layout, {"source": source})
    return replace(file, first_day=first, last_day=last, counts=count_days(days, count))


def _write_file(rows: pa.Table, layout: TableLayout, partition: dict[str, str]) -> DataFile:
    """Writes the rows as one new, uncommitted Parquet file of the partition, and returns its description."""
    path = new_path(partition)
    rows = conform(rows, layout.schema)
    options = {
        "use_dictionary": _DICTIONARY_ENCODED_COLUMNS,
        "write_statistics": ["day", "created_at", "score", *MARK_STATISTICS],
    }
    with storage.create(f"{layout.place}/{path}") as sink:
        with pq.ParquetWriter(sink, layout.schema, compression="zstd", store_schema=False, **options) as writer:
            if layout.by_thread:
                write_in_buckets(writer, rows, path)
            else:
                parts = marked_apart(rows) if layout.name == "scores" else [rows]
                for part in parts:
                    writer.write_table(part, row_group_size=100_000)
        return DataFile(path, len(rows), sink.tell(), partition)
