"""Finds the sources that hold the same comments as a new source, as two exports of one forum do."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa

from threadsift.locked_sql import locked_down
from threadsift.schemas import COMMENTS, select_fields
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.batches import record_batches
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, rows_by_day
from threadsift.tables.reading import scan_files

_COMPARED = select_fields(COMMENTS, "source", "comment_id", "created_at", "text")

# Creates the table `rows`, with a row for each distinct comment that has text: its source, whether it has a time, a
# hash of its id, and a hash of its id, time and text together. A comment without a time is stored on 1970-01-01.
# Texts go through MD5, since similar ones often collide in DuckDB's own `hash`.
_CREATE_HASHED_ROWS = """
    CREATE TABLE rows AS SELECT DISTINCT source, md5_number_lower(comment_id) AS id,
        created_at >= TIMESTAMPTZ '1970-01-02' AS is_dated,
        hash(id, if(is_dated, created_at, NULL), md5_number_lower(text)) AS comment
    FROM compared WHERE text IS NOT NULL"""

# Returns each distinct list of sources that have a comment in common.
_SOURCES_SHARING_A_COMMENT = """
    SELECT DISTINCT list_sort(list(source)) FROM rows GROUP BY comment HAVING count(*) > 1"""

# Returns whether `$one` and `$other` have the same comment under most of the ids that they share. Two unrelated tables
# can both have an "ok" with the same made-up id, so without times, most rows of the smaller source must agree.
_ARE_ONE_SOURCE = """
    WITH one AS (FROM rows WHERE source = $one), other AS (FROM rows WHERE source = $other)
    SELECT 2 * count_if(one.comment = other.comment) > if(
        bool_or(one.is_dated), count(*), least((SELECT count(*) FROM one), (SELECT count(*) FROM other))
    )
    FROM one JOIN other USING (id)"""


def overlapping_sources(comments: StoredTable, staged: list[DataFile], new: Sequence[str]) -> dict[str, list[str]]:
    """Returns, for each `new` source, the stored sources or earlier new ones that have its comments.

    `staged` are the files of new rows, which are written but not yet committed.
    """
    staged = [file for file in staged if file.partition["source"] not in SERVICE_SOURCES]
    days = _days_to_compare(comments, staged, new)
    if len({source for source, _ in days}) < 2:
        return {}
    with locked_down(memory_limit="1GB") as connection:
        _load_hashed_rows(connection, comments, staged, days)
        return _match_sources(connection, new)


def _days_to_compare(comments: StoredTable, staged: list[DataFile], new: Sequence[str]) -> set[SourceDay]:
    """Returns the stored and staged days of the user's own sources, on the dates on which a new source has rows."""
    staged_days = rows_by_day(staged)
    new_dates = {day for source, day in staged_days if source in new}
    stored_days = {(source, day) for source, day in comments.days if day in new_dates and source not in SERVICE_SOURCES}
    return stored_days | {(source, day) for source, day in staged_days if day in new_dates}


def _match_sources(connection: duckdb.DuckDBPyConnection, new: Sequence[str]) -> dict[str, list[str]]:
    """Returns the sources that each new source matches.

    If it matches an earlier new source that has matches of its own, those are listed in place of that source.
    """
    groups = [sources for (sources,) in connection.execute(_SOURCES_SHARING_A_COMMENT).fetchall()]
    matches_by_source: dict[str, list[str]] = {}
    for index, source in enumerate(new):
        candidates: set[str] = set()
        for group in groups:
            if source in group:
                candidates.update(group)
        candidates -= set(new[index:])
        matches: set[str] = set()
        for other in sorted(candidates):
            stands_for = matches_by_source.get(other, [other])
            if not matches.issuperset(stands_for) and _are_one_source(connection, source, other):
                matches.update(stands_for)
        if matches:
            matches_by_source[source] = sorted(matches)
    return matches_by_source


def _load_hashed_rows(
    connection: duckdb.DuckDBPyConnection, comments: StoredTable, staged: list[DataFile], days: set[SourceDay]
) -> None:
    """Creates the DuckDB table `rows`, with hashes of the stored and staged comments on `days`."""
    tables = scan_files(comments.layout, [*comments.files(), *staged], _COMPARED, days)
    connection.register("compared", pa.RecordBatchReader.from_batches(_COMPARED, record_batches(tables)))
    connection.execute(_CREATE_HASHED_ROWS)


def _are_one_source(connection: duckdb.DuckDBPyConnection, one: str, other: str) -> bool:
    return connection.execute(_ARE_ONE_SOURCE, {"one": one, "other": other}).fetchall() == [(True,)]
