"""Gives ids to the rows that have none, and a thread and a parent to the rows that are nested in others."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.tabular.comments import Columns
from threadsift.connectors.tabular.formats.table import InputBatch
from threadsift.connectors.tabular.times import DATE_ONLY, FIRST_REAL_TIME, precision
from threadsift.fingerprints import content_id

NO_ROW = -1
# The id of a row that has none is a hash of these fields.
IN_CONTENT_ID = ("thread_id", "parent_id", "author", "created_at", "title", "text")


def enclosing_rows(rows: Columns, depths: list[int] | None) -> np.ndarray:
    """Returns for each record the position of the comment that it is nested in, or `NO_ROW`.

    `depths` holds each record's nesting depth in a JSON file, where replies follow their parent. Depths 0, 1, 2, 1 give
    `NO_ROW`, 0, 1, 0. A record that is rejected (it has a `reason`) or skipped encloses nothing.
    """
    enclosing = np.full(len(rows["reason"]), NO_ROW)
    if not depths:
        return enclosing
    is_comment = pc.and_not(rows["reason"].is_null(), rows["is_skipped"]).to_pylist()
    ancestors: list[int] = []  # The current row's ancestors, outermost first.
    for row, depth in enumerate(depths):
        del ancestors[depth:]
        enclosing[row] = ancestors[-1] if ancestors else NO_ROW
        ancestors.append(row if is_comment[row] else NO_ROW)
    return enclosing


def with_ids(rows: Columns, enclosing: np.ndarray) -> Columns:
    """Returns the rows with each missing id made from the row's content, so that it is the same in any order of rows.

    A nested row first takes the thread, parent, community and time that it lacks from the row that encloses it. An
    enclosing row without a time takes that of its earliest reply.
    """
    if not rows["comment_id"].null_count and (enclosing == NO_ROW).all():
        return rows
    columns: dict[str, list[Any]] = {
        name: rows[name].to_pylist() for name in ("comment_id", "community", *IN_CONTENT_ID)
    }
    ids = columns["comment_id"]
    threads = columns["thread_id"]
    parents = columns["parent_id"]
    communities = columns["community"]
    times = columns["created_at"]
    authors = columns["author"]
    titles = columns["title"]
    texts = columns["text"]
    earliest_reply_times = _earliest_reply_times(times, enclosing)
    for row, outer_row in enumerate(enclosing.tolist()):
        if times[row] is None:
            times[row] = earliest_reply_times.get(row)
        if outer_row != NO_ROW:
            threads[row] = threads[row] or threads[outer_row] or ids[outer_row]
            parents[row] = parents[row] or ids[outer_row]
            communities[row] = communities[row] or communities[outer_row]
            if times[row] is None and _is_real_time(times[outer_row]):
                times[row] = times[outer_row] + 1  # One microsecond later, so that the reply sorts after its parent.
        if ids[row] is None:
            time = times[row] if _is_real_time(times[row]) else None
            ids[row] = content_id(threads[row], parents[row], authors[row], time, titles[row], texts[row])
    changed = ("comment_id", "thread_id", "parent_id", "community", "created_at")
    return rows | {name: pa.array(columns[name], rows[name].type) for name in changed}


def _is_real_time(time: int | None) -> bool:
    """Tells whether a time is given, and is not a placeholder on 1970-01-01."""
    return time is not None and time >= FIRST_REAL_TIME


def _earliest_reply_times(times: list[Any], enclosing: np.ndarray) -> dict[int, int]:
    """Returns, by the position of each enclosing row, the earliest time among the rows directly nested in it."""
    earliest: dict[int, int] = {}
    for row in np.flatnonzero(enclosing != NO_ROW).tolist():
        time = times[row]
        if _is_real_time(time):
            outer_row = enclosing[row]
            earliest[outer_row] = min(time, earliest.get(outer_row, time))
    return earliest


def copy_keys(rows: Columns, spelled_times: pa.Array, batch: InputBatch) -> pa.Array:
    """Returns a key for each row that says whether rows with the same content are one comment or several.

    Such rows get the same id from `with_ids`. If they are several comments, `input_rows` later numbers them as `ID`,
    `ID-2` and so on. `spelled_times` are the rows' times as the table wrote them. A key is one of these:

    - NULL: the row needs no number, since it has an id, or both an author and a time of day.
    - "": the row has no author, so it counts as a comment of its own however many rows are like it.
    - A hash of the whole record: the row has an author but no time of day. Rows with one hash are one comment.
    """
    keys = np.full(len(batch), None, object)
    if rows["comment_id"].null_count:
        lacks_id = np.array(rows["comment_id"].is_null())
        has_author = np.array(rows["author"].is_valid())
        keys[lacks_id & ~has_author] = ""
        hashed_rows = np.flatnonzero(lacks_id & has_author & (precision(spelled_times) == DATE_ONLY))
        keys[hashed_rows] = [content_id(str(record)) for record in batch.take(hashed_rows.tolist()).records()]
    return pa.array(keys, pa.string())
