"""Finds rows of `comments` or `scores` by id, in memory that does not grow with the days searched."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threadsift.parallel import map_in_threads, thread_count
from threadsift.schemas import select_fields
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, TableLayout
from threadsift.tables.reading import open_file, read_groups

FILES_AT_ONCE = 100
ROWS_READ_AT_ONCE = 50_000
KEYS_AT_ONCE = 1_000_000  # Each search first hashes all the wanted values, so there should be few searches.
KeyFunction = Callable[[pa.ChunkedArray], pa.Array | pa.ChunkedArray]  # Returns a value for each key.


class DayRange(NamedTuple):
    """A day range is some consecutive days of one source, with both ends included."""

    source: str
    first: date
    last: date


def find_rows(
    table: StoredTable,
    days: DayRange,
    key: str,
    values: Collection[str] | pa.Array,
    columns: list[str],
    spelled: KeyFunction = lambda keys: keys,
) -> Iterator[pa.Table]:
    """Yields `columns` of the rows on `days` whose column `key` is in `values`.

    `spelled` turns stored keys into the form that `values` have. The other columns are read only from row groups with a
    match.
    """
    if not len(values):
        return iter(())
    wanted = values if isinstance(values, pa.Array) else pa.array(list(values), pa.string())
    search = partial(_search, table.layout, days, key, lambda keys: pc.is_in(spelled(keys), wanted), columns)
    return filter(len, map_in_threads(search, _file_groups(table, days), thread_count()))


def _file_groups(table: StoredTable, days: DayRange) -> Iterator[list[DataFile]]:
    """Yields the files that may hold the days, about `KEYS_AT_ONCE` rows at a time."""
    group: list[DataFile] = []
    for file in table.files():
        if file.partition["source"] == days.source and file.first_day <= days.last and days.first <= file.last_day:
            group.append(file)
            if sum(member.rows for member in group) >= KEYS_AT_ONCE or len(group) == FILES_AT_ONCE:
                yield group
                group = []
    if group:
        yield group


def _search(
    layout: TableLayout, days: DayRange, key: str, is_wanted: KeyFunction, columns: list[str], files: list[DataFile]
) -> pa.Table:
    """Returns the wanted rows of some files. It tests the keys of all the files at once, and then reads the hits."""
    schema = select_fields(layout.schema, *dict.fromkeys([*columns, "day"]))
    parts = [schema.empty_table()]
    with ExitStack() as stack:
        opened_files = [stack.enter_context(open_file(layout, file)) for file in files]
        keys_by_file = [
            read_groups(opened, file, list(range(opened.num_row_groups)), select_fields(layout.schema, key))
            for opened, file in zip(opened_files, files, strict=True)
        ]
        hits = np.asarray(is_wanted(pa.concat_tables(keys_by_file)[key]), bool)
        hits_by_file = _split_mask(hits, [len(keys) for keys in keys_by_file])
        for opened, file, file_hits in zip(opened_files, files, hits_by_file, strict=True):
            parts.extend(_read_hits(opened, file, file_hits, schema))
    rows = pa.concat_tables(parts).combine_chunks()
    is_on_days = pc.and_(pc.greater_equal(rows["day"], days.first), pc.less_equal(rows["day"], days.last))
    return rows.filter(is_on_days).select(columns)


def _split_mask(mask: NDArray[np.bool_], sizes: list[int]) -> list[NDArray[np.bool_]]:
    """Returns the mask cut into consecutive parts of these sizes."""
    return np.split(mask, np.cumsum(sizes)[:-1])


def _read_hits(
    opened: pq.ParquetFile, file: DataFile, hits: NDArray[np.bool_], schema: pa.Schema
) -> Iterator[pa.Table]:
    """Yields the rows that `hits` marks. It reads only the row groups that hold any, a few at a time."""
    sizes = [opened.metadata.row_group(number).num_rows for number in range(opened.num_row_groups)]
    hits_by_group = _split_mask(hits, sizes)
    groups_with_hits = [number for number, group_hits in enumerate(hits_by_group) if group_hits.any()]
    groups_at_once = max(1, ROWS_READ_AT_ONCE // max(sizes, default=1))
    for start in range(0, len(groups_with_hits), groups_at_once):
        numbers = groups_with_hits[start : start + groups_at_once]
        mask = np.concatenate([hits_by_group[number] for number in numbers])
        yield read_groups(opened, file, numbers, schema, mask)


def spans_backwards(first: date, last: date) -> Iterator[tuple[date, date]]:
    """Yields ranges that cover the days, newest first and doubling in length, for a search that mostly ends early."""
    length = 1
    while last >= first:
        start = last - timedelta(min(length - 1, (last - first).days))
        yield start, last
        last = start - timedelta(1)
        length *= 2
