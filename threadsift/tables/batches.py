"""Joins, splits and filters batches of rows that are already in memory as Arrow tables."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.tables.layout import SourceDay, days_by_source


def join_small_batches(
    batches: Iterable[pa.Table], least: int, size_of: Callable[[pa.Table], int]
) -> Iterator[pa.Table]:
    """Yields the batches joined until their sizes reach `least`. The last may be smaller, and none is empty."""
    pending: list[pa.Table] = []
    size = 0
    for batch in filter(len, batches):
        pending.append(batch)
        size += size_of(batch)
        if size >= least:
            yield pa.concat_tables(pending)
            pending = []
            size = 0
    if pending:
        yield pa.concat_tables(pending)


def record_batches(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """Yields the record batches of each table in turn."""
    for rows in tables:
        yield from rows.to_batches()


def split_by(rows: pa.Table, columns: list[str]) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """Yields each value of `columns` with its rows, in order of value. Within a value, rows keep their order."""
    order = [(column, "ascending") for column in columns]
    groups = rows.group_by(columns, use_threads=False).aggregate([([], "count_all")]).sort_by(order)
    if len(groups) > 1:
        rows = rows.sort_by(order)
    start = 0
    for group in groups.to_pylist():
        yield tuple(group[column] for column in columns), rows.slice(start, group["count_all"])
        start += group["count_all"]


def split_by_day(rows: pa.Table) -> dict[SourceDay, pa.Table]:
    """Returns the rows of each source and day, in order of both."""
    sources = rows["source"]
    first_day, last_day = pc.min_max(rows["day"]).values()
    if len(rows) and first_day == last_day and pc.all(pc.equal(sources, sources[0])).as_py():  # As in a large dump.
        return {(sources[0].as_py(), first_day.as_py()): rows}
    return {(source, day): part for (source, day), part in split_by(rows, ["source", "day"])}


def is_on_days(rows: pa.Table, days: Collection[SourceDay]) -> pa.ChunkedArray:
    """Returns for each row whether its source and day are among `days`."""
    mask = pa.chunked_array([pa.repeat(False, len(rows))])
    for source, dates in days_by_source(days).items():
        is_of_source = pc.equal(rows["source"], source)
        is_on_dates = pc.is_in(rows["day"], pa.array(dates))
        mask = pc.or_(mask, pc.and_(is_of_source, is_on_dates))
    return mask
