"""Finds which of some words are the names of stored authors."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.parallel import map_in_threads, thread_count
from threadsift.schemas import COMMENTS, select_fields
from threadsift.tables.batches import join_small_batches
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import SourceDay

MOST_ROWS_SEARCHED = 20_000_000  # No more days of a source are searched once they have this many rows.
ROWS_AT_ONCE = 2_000_000
_AROUND_NAME = " @_-.[]()"  # These characters are trimmed from both ends of a name.


def authors_among(comments: StoredTable, source: str, near: Collection[date], spellings: Collection[str]) -> set[str]:
    """Returns the source's authors whose names, in lower case, are among `spellings`.

    Of a very large source, only the days nearest to `near` are searched.
    """
    wanted = pa.array(list(spellings), pa.string())

    def search(rows: pa.Table) -> list[str]:
        authors = rows["author"]
        is_wanted = pc.is_in(_normalised(authors), wanted)
        return list(pc.unique(authors.filter(is_wanted)).to_pylist())

    batches = (
        comments.scan(select_fields(COMMENTS, "author"), _nearest_days(comments, source, near)) if spellings else ()
    )
    names: set[str] = set()
    # Each search first hashes all the spellings, so there should be few searches.
    for matches in map_in_threads(search, join_small_batches(batches, ROWS_AT_ONCE, len), thread_count()):
        names.update(matches)
    return names


def _normalised(names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the names in lower case, without Reddit's `u/` and without punctuation at their ends."""
    # Most batches are ASCII, for which Arrow has quicker functions.
    if pc.all(pc.string_is_ascii(names)).as_py():
        lowered = pc.ascii_lower(names)
    else:
        lowered = pc.replace_substring(pc.utf8_lower(names), "’", "'")
    has_prefix = pc.or_(pc.starts_with(lowered, "u/"), pc.starts_with(lowered, "/u/"))
    if pc.any(has_prefix).as_py():
        lowered = pc.replace_substring_regex(lowered, "^/?u/", "")
    return pc.ascii_trim(lowered, _AROUND_NAME)


def _nearest_days(comments: StoredTable, source: str, near: Collection[date]) -> list[SourceDay]:
    """Returns all of a source's days, or for a very large one those nearest to `near` (the newest if it is empty)."""
    rows_on = {day: count for (day_source, day), count in comments.rows_by_day().items() if day_source == source}
    near_ordinals = np.array([day.toordinal() for day in set(near)] or [date.max.toordinal()])
    chosen: list[SourceDay] = []
    total = 0
    for day in sorted(rows_on, key=lambda day: np.abs(near_ordinals - day.toordinal()).min()):
        if total >= MOST_ROWS_SEARCHED:
            break
        chosen.append((source, day))
        total += rows_on[day]
    return chosen
