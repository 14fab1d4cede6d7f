"""Finds the comment ids that occur in several rows, and tells copies of a comment from different versions.

It compares the staged rows, which are written to files but not yet committed, with each other and with the stored ones.
Copies differ at most in when they were observed, as in two exports of one forum. Only different versions must be
merged, which takes a Spark shuffle. Ids are compared by their hashes. If two ids have the same hash, they look like two
versions of one comment, which causes only a needless merge.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.locked_sql import locked_down
from threadsift.pipeline.ingest.row_hashes import (
    OBSERVATION_TIMES,
    Hashes,
    content_hashes,
    id_hashes,
    is_among,
    observation_times,
    repeated_values,
)
from threadsift.schemas import COMMENTS, select_fields
from threadsift.source_traits import FIXED_TIME_SOURCES, SERVICE_SOURCES
from threadsift.tables.batches import record_batches, split_by_day
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, TableLayout, files_on, group_days, rows_by_day
from threadsift.tables.reading import FILE_NAME, scan_files
from threadsift.tables.rewriting import DRIVER_ROWS, map_pieces
from threadsift.tables.runs import Run

MOST_IDS_IN_TASK = 20_000_000  # A larger source is left to the merge, which spreads its ids over the cluster.

# What is kept of each row whose id is repeated.
_VERSION = pa.schema(
    [
        *select_fields(COMMENTS, "source", "day"),
        FILE_NAME,
        ("is_stored", pa.bool_()),
        ("has_text", pa.bool_()),
        ("id_hash", pa.uint64()),
        ("content_hash", pa.uint64()),
        *((name, pa.int64()) for name in OBSERVATION_TIMES),
    ]
)

_CREATE_VERSIONS = """
    CREATE TABLE versions AS SELECT *, observed_at + text_observed_at + author_observed_at AS time_sum FROM batches"""

# Creates a table of the days that need a merge. They hold an id whose rows differ in content, or which is stored twice,
# or which has no row that is the latest in all three times.
_CREATE_DAYS_WITH_VERSIONS = """
    CREATE TABLE days_with_versions AS SELECT DISTINCT source, day FROM versions WHERE id_hash IN (
        SELECT id_hash FROM versions GROUP BY id_hash
        HAVING min(content_hash) != max(content_hash)
            OR count_if(is_stored) > 1
            OR max(time_sum) != max(observed_at) + max(text_observed_at) + max(author_observed_at)
    )"""

# Returns the days on which a staged row was observed later than the stored row of its id.
_DAYS_WITH_NEWER_COPIES = """
    SELECT DISTINCT source, day FROM versions GROUP BY source, day, id_hash
    HAVING max(time_sum) > max(time_sum) FILTER (is_stored)"""

# Returns, for each file, how many of its comments have a text and a copy, on the days that need no merge.
# It counts only users' own tables, since only there can one id name two comments.
_COUNT_COPIES_BY_FILE = f"""
    SELECT file_name, count(DISTINCT id_hash) FROM versions ANTI JOIN days_with_versions USING (source, day)
    WHERE has_text AND source NOT IN {SERVICE_SOURCES} GROUP BY file_name"""


@dataclass
class IdComparison:
    """An instance describes the days on which no comment has two different versions, staged or stored."""

    distinct_rows: Counter[SourceDay] = field(default_factory=Counter)  # For each such day, counting copies once.
    # By file name, how many texts of users' own tables on those days have a copy.
    copied_texts: Counter[str] = field(default_factory=Counter)
    days_with_newer_copies: set[SourceDay] = field(default_factory=set)  # Their stored times of observation change.
    day_groups: list[set[SourceDay]] = field(default_factory=list)  # Ids were compared within each of these.


class _ComparedDays(NamedTuple):
    """An instance is one task's work: days whose ids are compared with each other, and the files that hold them."""

    days: set[SourceDay]
    files: list[DataFile]
    stored_file_names: list[str]  # The other files are staged.


def compare_ids(run: Run, comments: StoredTable, staged: list[DataFile]) -> IdComparison:
    """Returns the row counts of the days that need no merge. A staged day that the result lacks must be merged."""
    layout = comments.layout
    pieces, total_rows = _plan_comparisons(comments, staged)
    comparison = IdComparison(day_groups=[piece.days for piece in pieces])
    for part in map_pieces(run, pieces, total_rows, lambda piece: _compare(layout, piece)):
        comparison.distinct_rows.update(part.distinct_rows)
        comparison.copied_texts.update(part.copied_texts)
        comparison.days_with_newer_copies |= part.days_with_newer_copies
    return comparison


def _plan_comparisons(comments: StoredTable, staged: list[DataFile]) -> tuple[list[_ComparedDays], int]:
    """Returns the groups of days within which a staged id could repeat, and their number of rows."""
    staged_rows = rows_by_day(staged)
    all_rows = staged_rows + comments.rows_by_day()
    groups = []
    for source in sorted({source for source, _ in staged_rows}):
        if source in FIXED_TIME_SOURCES:  # All the versions of a comment are on one day.
            staged_days = _of_source(staged_rows, source)
            groups += group_days(Counter({source_day: all_rows[source_day] for source_day in staged_days}), DRIVER_ROWS)
            continue
        source_rows = _of_source(all_rows, source)
        if source_rows.total() <= MOST_IDS_IN_TASK:
            groups.append(set(source_rows))
    pieces = []
    for group in groups:
        stored = comments.files(group)
        pieces.append(_ComparedDays(group, stored + files_on(staged, group), [file.name for file in stored]))
    total_rows = sum(all_rows[source_day] for group in groups for source_day in group)
    return pieces, total_rows


def _of_source(rows: Counter[SourceDay], wanted: str) -> Counter[SourceDay]:
    return Counter({(source, day): count for (source, day), count in rows.items() if source == wanted})


def _compare(layout: TableLayout, piece: _ComparedDays) -> IdComparison:
    """Compares the ids of one group of days. Whole rows are read only on the days that have a repeated id."""
    hashes_by_day = _id_hashes_by_day(layout, piece.files, piece.days)
    repeated = repeated_values(hashes_by_day.values())
    comparison = IdComparison()
    days_with_repeats = set()
    for source_day, hashes in hashes_by_day.items():
        comparison.distinct_rows[source_day] = len(hashes) - len(repeated_values([hashes]))
        if is_among(hashes, repeated).any():
            days_with_repeats.add(source_day)
    if not days_with_repeats:
        return comparison

    batches = scan_files(layout, piece.files, pa.schema([*COMMENTS, FILE_NAME]), days_with_repeats)
    versions = (_versions_in(rows, repeated, piece.stored_file_names) for rows in batches)
    with locked_down(memory_limit="1GB", threads=1) as connection:
        connection.register("batches", pa.RecordBatchReader.from_batches(_VERSION, record_batches(versions)))
        connection.execute(_CREATE_VERSIONS)
        connection.execute(_CREATE_DAYS_WITH_VERSIONS)
        for source_day in connection.execute("FROM days_with_versions").fetchall():
            del comparison.distinct_rows[source_day]
        comparison.days_with_newer_copies.update(connection.execute(_DAYS_WITH_NEWER_COPIES).fetchall())
        comparison.copied_texts.update(dict(connection.execute(_COUNT_COPIES_BY_FILE).fetchall()))
    return comparison


def _versions_in(rows: pa.Table, repeated: Hashes, stored_file_names: list[str]) -> pa.Table:
    """Returns a row of `_VERSION` for each row whose id has one of the `repeated` hashes."""
    hashes = id_hashes(rows)
    is_repeated = is_among(hashes, repeated)
    rows = rows.filter(is_repeated)
    columns = {
        "source": rows["source"],
        "day": rows["day"],
        "file_name": rows["file_name"],
        "is_stored": pc.is_in(rows["file_name"], pa.array(stored_file_names, pa.string())),
        "has_text": rows["text"].is_valid(),
        "id_hash": hashes[is_repeated],
        "content_hash": content_hashes(rows),
        **observation_times(rows),
    }
    return pa.table(columns, _VERSION)


def _id_hashes_by_day(layout: TableLayout, files: list[DataFile], days: set[SourceDay]) -> dict[SourceDay, Hashes]:
    """Returns the hashes of each day's ids, in order of value, which makes searching for them quicker."""
    hash_batches = defaultdict(list)
    for batch in scan_files(layout, files, select_fields(COMMENTS, "source", "day", "comment_id"), days):
        for source_day, rows in split_by_day(batch).items():
            hash_batches[source_day].append(id_hashes(rows))
    return {source_day: np.sort(np.concatenate(batches)) for source_day, batches in hash_batches.items()}
