"""Follows the reply links of an input, whatever the order of its rows, to give each reply its thread, parent and time.

Rows are known by their number in the input. A row's root is the ancestor whose thread it takes, which may be itself.
The arrays with a value for each row are kept on disk, so that a large input needs little memory.

The work goes through these DuckDB tables, starting from `spool`, which holds all the rows of an input such as a file:

1. `keys` has each row's ids and time.
2. `parents` has the parent's row for each reply whose parent is in the input.
3. `settled` has each reply's root and corrected time, which are worked out in Python.
4. `links` has each reply's final thread, parent and time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular.times import DAY, FIRST_REAL_TIME

# `joins_parent` marks a reply that has no thread of its own, and so takes its parent's.
_KEYS = """
    CREATE TEMP TABLE keys AS
    SELECT row, source, {comment_id} AS comment_id, thread_id, parent_id, reply_key, enclosing_row, created_at,
        kind = 'post' AS is_post, has_only_date,
        parent_id IS NOT NULL AND (inherits_thread OR coalesce(thread_id = spool.comment_id, true)) AS joins_parent
    FROM spool {join}
"""
# Some tables' `parent_id` refers to a row by a `reply_key`, such as its number in the thread, and not by its id.
# A row's parent is the first of these that exists:
# - its `enclosing_row`, which it is nested in, in a JSON file;
# - the nearest earlier row whose `reply_key` is its `parent_id`;
# - the first row whose `reply_key`, or else id, is its `parent_id`.
# Comments with equal times are later sorted with the post first and then by id. `sorts_after_parent` says whether that
# order already puts the row after its parent.
_PARENTS = """
    CREATE TEMP TABLE parents AS
    WITH named AS (
        SELECT source, coalesce(reply_key, comment_id) AS parent_id, min(row) AS parent FROM keys GROUP BY ALL
    ), found AS (
        SELECT keys.row, keys.comment_id, coalesce(keys.enclosing_row, earlier.row, parent) AS parent
        FROM keys LEFT JOIN named USING (source, parent_id)
        ASOF LEFT JOIN (SELECT source, reply_key, row FROM keys WHERE reply_key IS NOT NULL) AS earlier
            ON earlier.source = keys.source AND earlier.reply_key = keys.parent_id AND earlier.row < keys.row
    )
    SELECT found.row, parent, above.comment_id AS parent_id,
        above.is_post OR (length(above.comment_id), above.comment_id) < (length(found.comment_id), found.comment_id)
            AS sorts_after_parent
    FROM found JOIN keys AS above ON above.row = found.parent
"""
# Here `keys` is the reply's root. If even the root has `joins_parent`, its parent is not in the input, and is taken to
# be the start of the thread. That parent's id then becomes the thread's.
_LINKS = """
    CREATE TEMP TABLE links AS
    SELECT settled.row, if(joins_parent, keys.parent_id, coalesce(thread_id, comment_id)) AS thread_id,
        parents.parent_id, settled.created_at
    FROM settled JOIN keys ON keys.row = settled.root LEFT JOIN parents ON parents.row = settled.row
    ORDER BY 1
"""
_NO_ROW = -1
# These stand in place of a root for a row that has not been reached yet, and for one on the path being walked.
_UNVISITED = -1
_ON_PATH = -2
# These are the bits of a row's flags.
_JOINS_PARENT = 1
_SORTS_AFTER_PARENT = 2
_HAS_ONLY_DATE = 4
_IS_REPLY = 8
_ROWS_AT_ONCE = 100_000


def follow_links(database: duckdb.DuckDBPyConnection, row_count: int, is_numbered: bool) -> None:
    """Creates the table `links`, with each reply's thread, parent and time, from the input's rows in the view `spool`.

    A reply without a thread joins its parent's, and one whose time is too coarse is put after its parent.
    `is_numbered` says that the table `numbers` holds new ids for some of the rows.
    """
    if is_numbered:
        keys_sql = _KEYS.format(
            comment_id="coalesce(numbers.comment_id, spool.comment_id)", join="LEFT JOIN numbers USING (row)"
        )
    else:
        keys_sql = _KEYS.format(comment_id="comment_id", join="")
    database.execute(keys_sql).fetchall()
    database.execute(_PARENTS).fetchall()
    # Each array is indexed by row. `parents` and `roots` hold row numbers, and `times` microseconds since 1970.
    with _arrays_on_disk(4, row_count) as (parents, times, flags, roots):
        parents[:] = _NO_ROW
        roots[:] = _UNVISITED
        _load_links(database, parents, times, flags)
        # Python indexes a memoryview much faster than a NumPy array.
        _resolve_roots_and_times(parents.data, times.data, flags.data, roots.data)

        def replies_from(start: int) -> pa.RecordBatch:
            rows = start + np.flatnonzero(flags[start : start + _ROWS_AT_ONCE] & _IS_REPLY)
            return pa.record_batch({"row": rows, "root": roots[rows], "created_at": times[rows]})

        schema = replies_from(row_count).schema  # This batch starts past the last row, so it is empty.
        batches = map(replies_from, range(0, row_count, _ROWS_AT_ONCE))
        database.register("stream", pa.RecordBatchReader.from_batches(schema, batches))
        database.execute("CREATE TEMP TABLE settled AS FROM stream").fetchall()
    database.execute(_LINKS).fetchall()


def _load_links(database: duckdb.DuckDBPyConnection, parents: Any, times: Any, flags: Any) -> None:
    """Fills the arrays with each row's parent, time and flags, from the tables `keys` and `parents`."""
    flags_sql = (
        f"joins_parent::INT * {_JOINS_PARENT} + has_only_date::INT * {_HAS_ONLY_DATE} "
        f"+ (parent_id IS NOT NULL)::INT * {_IS_REPLY}"
    )
    for rows, row_times, row_flags in _column_batches(database, f"SELECT row, created_at, {flags_sql} FROM keys"):
        times[rows] = row_times
        flags[rows] = row_flags
    parents_sql = "SELECT row, parent, sorts_after_parent::INT FROM parents"
    for rows, row_parents, sorts_after_parent in _column_batches(database, parents_sql):
        parents[rows] = row_parents
        flags[rows] |= sorts_after_parent * _SORTS_AFTER_PARENT


@contextmanager
def _arrays_on_disk(count: int, length: int) -> Iterator[Any]:
    """Yields `count` arrays of zeros that are mapped to a temporary file."""
    with TemporaryFile() as file:
        yield np.asarray(np.memmap(file, np.int64, "w+", shape=(count, length)))


def _column_batches(database: duckdb.DuckDBPyConnection, sql: str) -> Iterator[list[Any]]:
    """Yields a query's result in batches, each as a NumPy array for each column."""
    for batch in database.sql(sql).to_arrow_reader(_ROWS_AT_ONCE):
        yield [column.to_numpy() for column in batch.columns]


def _resolve_roots_and_times(parents: Any, times: Any, flags: Any, roots: Any) -> None:
    """Sets each row's root, and moves each reply's time after its parent's where rounding has put it too early.

    From each row it walks up to an ancestor that is already resolved, and resolves the path on the way back down, so
    each link is followed once. A cycle of links is cut open.
    """
    for start in range(len(parents)):
        path = []
        row = start
        while row != _NO_ROW and roots[row] == _UNVISITED:
            roots[row] = _ON_PATH
            path.append(row)
            row = parents[row]
        parent = row if row != _NO_ROW and roots[row] != _ON_PATH else _NO_ROW
        for row in reversed(path):
            row_flags = flags[row]
            if parent == _NO_ROW:
                roots[row] = row
                if row_flags & _IS_REPLY and row_flags & _HAS_ONLY_DATE and times[row] % DAY == 0:
                    # The parent may be in another file, at any time of this day, so the reply moves to 23:59:59.
                    times[row] += DAY - MICROS
            else:
                roots[row] = roots[parent] if row_flags & _JOINS_PARENT else row
                if times[row] <= times[parent]:
                    times[row] = _time_after_parent(times[row], times[parent], row_flags & _SORTS_AFTER_PARENT)
            parent = row


def _time_after_parent(time: int, parent_time: int, sorts_after_parent: int) -> int:
    """Returns the time for a reply whose `time` is not later than its parent's.

    That is one microsecond after the parent's, if the reply would sort before it and rounding down to a whole day,
    minute or second can explain that. Otherwise `time` is returned unchanged.
    """
    if time == parent_time and sorts_after_parent:
        return time
    if time < FIRST_REAL_TIME:  # The time is only a row number, which may move anywhere within the first day.
        rounded_to = DAY
    else:
        rounded_to = next((unit for unit in (DAY, 60 * MICROS, MICROS) if time % unit == 0), 1)
    return parent_time + 1 if parent_time < time + rounded_to else time
