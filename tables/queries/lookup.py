"""Finds rows of `comments` or `scores` by id, in memory that does not grow with the days searched."""

from collections.abc import Callable, Collection, Iterator
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds


def on_days(source: str, first: date, last: date) -> pc.Expression:
    return (pc.field("source") == source) & (pc.field("day") >= first) & (pc.field("day") <= last)


def find_rows(
    table: ds.Dataset,
    where: pc.Expression,
    key: str,
    values: Collection[str],
    columns: list[str],
    spelled: Callable[[pa.ChunkedArray], pa.Array | pa.ChunkedArray] = lambda keys: keys,
) -> Iterator[pa.Table]:
    """Yields the rows whose `key`, once `spelled`, is in `values`. Other columns are read only where one is found."""
    wanted = pa.array(list(values), pa.string())
    for file in table.get_fragments(where) if values else ():
        for group in file.split_by_row_group(where, table.schema):
            hits = pc.is_in(spelled(group.to_table(table.schema, [key], where, use_threads=False)[key]), wanted)
            if pc.any(hits).as_py():
                yield group.to_table(table.schema, columns, where, use_threads=False).filter(hits)


def spans_backwards(first: date, last: date) -> Iterator[tuple[date, date]]:
    """Ranges that cover the days, newest first and ever longer, for a search that will mostly end early."""
    length = 1
    while last >= first:
        start = last - timedelta(min(length - 1, (last - first).days))
        yield start, last
        last, length = start - timedelta(1), 2 * length
