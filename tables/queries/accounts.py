"""Finds which of some words are the names of stored authors."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import COMMENTS
from threadsift.tables.delta import Table
from threadsift.tables.layout import SourceDay
from threadsift.tables.reading import gathered, only

MOST_ROWS_SEARCHED = 20_000_000  # Of one source.
ROWS_AT_ONCE = 2_000_000
_AROUND_NAME = " @_-.[]()"


def authors_among(comments: Table, source: str, near: Collection[date], spellings: Collection[str]) -> set[str]:
    """Returns the source's authors whose names, in lower case, are among `spellings`."""
    wanted = pa.array(list(spellings), pa.string())
    found: set[str] = set()
    batches = comments.scan(only(COMMENTS, "author"), _nearest_days(comments, source, near)) if spellings else ()
    # Each search first hashes all the spellings, so there should be few searches.
    for rows in gathered(batches, ROWS_AT_ONCE, len):
        authors = pc.unique(rows["author"])
        plain = pc.replace_substring(pc.replace_substring(pc.utf8_lower(authors), "u/", ""), "’", "'")
        found.update(authors.filter(pc.is_in(pc.utf8_trim(plain, _AROUND_NAME), wanted)).to_pylist())
    return found


def _nearest_days(comments: Table, source: str, near: Collection[date]) -> list[SourceDay]:
    """Returns all of a source's days, or for a very large one those that are nearest to `near`."""
    rows = {day: count for day, count in comments.rows_by_day().items() if day[0] == source}
    shown = np.array([day.toordinal() for day in set(near)] or [date.max.toordinal()])
    chosen, total = [], 0
    for day in sorted(rows, key=lambda day: np.abs(shown - day[1].toordinal()).min()):
        if total >= MOST_ROWS_SEARCHED:
            break
        chosen.append(day)
        total += rows[day]
    return chosen
