"""Follows the reply links of an input, whatever the order of its rows. What must be remembered is kept on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular.times import DAY, FIRST_REAL_TIME

_KEYS = """
    CREATE TEMP TABLE keys AS
    SELECT row, source, {comment_id} AS comment_id, thread_id, parent_id, reply_key, enclosing_row, created_at,
        kind = 'post' AS is_post, has_only_date,
        parent_id IS NOT NULL AND (inherits_thread OR coalesce(thread_id = spool.comment_id, true)) AS joins_parent
    FROM spool {join}
"""
# Comments of one moment are sorted after the post and then by id, which may already be right.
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
# A parent that is not in the input stands for the start of the thread.
_LINKS = """
    CREATE TEMP TABLE links AS
    SELECT settled.row, if(joins_parent, keys.parent_id, coalesce(thread_id, comment_id)) AS thread_id,
        parents.parent_id, settled.created_at
    FROM settled JOIN keys ON keys.row = settled.root LEFT JOIN parents ON parents.row = settled.row
    ORDER BY 1
"""
_NONE = -1
_UNSETTLED, _ON_THE_WAY = -1, -2  # In place of a root.
_JOINS_PARENT, _SORTS_AFTER_PARENT, _HAS_ONLY_DATE, _IS_REPLY = 1, 2, 4, 8
_ROWS_AT_ONCE = 100_000


def follow_links(database: duckdb.DuckDBPyConnection, rows: int, is_numbered: bool) -> None:
    """Makes the table `links` from the view `spool`, with each reply's thread, parent and time.

    A reply without a thread joins its parent's, and one whose time is too coarse is put after its parent.
    """
    numbered = {"comment_id": "coalesce(numbers.comment_id, spool.comment_id)", "join": "LEFT JOIN numbers USING (row)"}
    database.execute(_KEYS.format(**numbered if is_numbered else {"comment_id": "comment_id", "join": ""})).fetchall()
    database.execute(_PARENTS).fetchall()
    with _arrays_on_disk(4, rows) as (parents, times, flags, roots):
        parents[:], roots[:] = _NONE, _UNSETTLED
        own_flags = (
            f"joins_parent::INT * {_JOINS_PARENT} + has_only_date::INT * {_HAS_ONLY_DATE} "
            f"+ (parent_id IS NOT NULL)::INT * {_IS_REPLY}"
        )
        for row, time, flag in _columns(database, f"SELECT row, created_at, {own_flags} FROM keys"):
            times[row], flags[row] = time, flag
        for row, parent, is_sorted in _columns(database, "SELECT row, parent, sorts_after_parent::INT FROM parents"):
            parents[row] = parent
            flags[row] |= is_sorted * _SORTS_AFTER_PARENT
        _settle(*(array.data for array in (parents, times, flags, roots)))

        def replies(start: int) -> pa.RecordBatch:
            found = start + np.flatnonzero(flags[start : start + _ROWS_AT_ONCE] & _IS_REPLY)
            return pa.record_batch({"row": found, "root": roots[found], "created_at": times[found]})

        batches = map(replies, range(0, rows, _ROWS_AT_ONCE))
        database.register("stream", pa.RecordBatchReader.from_batches(replies(rows).schema, batches))
        database.execute("CREATE TEMP TABLE settled AS FROM stream").fetchall()
    database.execute(_LINKS).fetchall()


@contextmanager
def _arrays_on_disk(count: int, length: int) -> Iterator[Any]:
    with TemporaryFile() as file:
        yield np.asarray(np.memmap(file, np.int64, "w+", shape=(count, length)))


def _columns(database: duckdb.DuckDBPyConnection, sql: str) -> Iterator[list[Any]]:
    for batch in database.sql(sql).to_arrow_reader(_ROWS_AT_ONCE):
        yield [column.to_numpy() for column in batch.columns]


def _settle(parents: Any, times: Any, flags: Any, roots: Any) -> None:
    """Walks up to a settled ancestor and settles the way back, so each link is followed once. A loop is cut open."""
    for start in range(len(parents)):
        way = []
        row = start
        while row != _NONE and roots[row] == _UNSETTLED:
            roots[row] = _ON_THE_WAY
            way.append(row)
            row = parents[row]
        above = row if row != _NONE and roots[row] != _ON_THE_WAY else _NONE
        for row in reversed(way):
            flag = flags[row]
            roots[row] = roots[above] if above != _NONE and flag & _JOINS_PARENT else row
            if above != _NONE and times[row] <= times[above]:
                times[row] = _after(times[row], times[above], flag & _SORTS_AFTER_PARENT)
            elif above == _NONE and flag & _IS_REPLY and flag & _HAS_ONLY_DATE and times[row] % DAY == 0:
                times[row] += DAY - MICROS  # The parent may be in another file, at any time of this day.
            above = row


def _after(time: int, parents_time: int, sorts_after_parent: int) -> int:
    """Moves a reply past its parent, if its time was rounded by enough to explain that it seems earlier."""
    if time == parents_time and sorts_after_parent:
        return time
    rounded_to = next((span for span in (DAY, 60 * MICROS, MICROS) if time % span == 0 or time < FIRST_REAL_TIME), 1)
    return parents_time + 1 if parents_time < time + rounded_to else time
