"""Runs the steps that need all the rows of one input, such as a file or an archive.

The rows are first written to a temporary Arrow file, which the SQL here knows as `spool`. DuckDB then numbers
identical rows without ids, finds ids that different comments share, and follows reply links. Last, the rows are read
back a batch at a time, with those changes applied.

Besides a comment's fields, `spool` has `row` (the row's number in the input, from 0), `line` (its line in the file),
and the helper columns that `_add_batch` and `UserTableReader.rows` add.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.mappings.field_mapping import FieldMapping
from threadsift.connectors.records import Reject, TableRows
from threadsift.connectors.tabular.comments import Columns
from threadsift.connectors.tabular.engine import connection
from threadsift.connectors.tabular.formats.table import InputBatch
from threadsift.connectors.tabular.reader import UserTableReader
from threadsift.connectors.tabular.reply_links import follow_links
from threadsift.connectors.tabular.times import FIRST_REAL_TIME, UNDATED
from threadsift.locked_sql import locked_down

_BYTES_IN_MEMORY = 32 * 2**20
_ROWS_IN_MEMORY = 100_000
_CLASH_REASON = "id belongs to a different comment in an earlier row; --column comment_id= makes ids from the content"
_COMMENT_COLUMNS = (
    "source",
    "comment_id",
    "thread_id",
    "parent_id",
    "kind",
    "community",
    "created_at",
    "status",
    "author",
    "text",
    "url",
)
_SPOOLED_COLUMNS = (*_COMMENT_COLUMNS, "observed_at", "is_account_deleted", "reply_key", "copy_key", "inherits_thread")

# Different comments whose ids were hashed from the same content become `ID`, `ID-2`, and so on. Rows with the same
# `copy_key` are one comment, and get the same number. A row whose key is '' is always a comment of its own, and one
# whose key is NULL needs no number (see `identity.copy_keys`). The query yields only the rows whose id changes.
_NUMBERED_IDS = """
    WITH copies AS (
        SELECT row, comment_id, if(copy_key = '', row, min(row) OVER (PARTITION BY comment_id, copy_key)) AS first_row
        FROM spool WHERE copy_key IS NOT NULL
    ), numbered AS (
        SELECT row, comment_id, dense_rank() OVER (PARTITION BY comment_id ORDER BY first_row) AS number FROM copies
    )
    SELECT row, comment_id || '-' || number AS comment_id FROM numbered WHERE number > 1
"""
# This becomes the table `repeated`, so that `_CLASHES` need only compare the rows whose id occurs more than once.
_REPEATED_IDS = "SELECT hash(source, comment_id) AS key FROM spool WHERE may_clash GROUP BY ALL HAVING count(*) > 1"
# A row clashes with the first row of its id if its text differs, and so does its author or its time. A different text
# alone is an edit. An edit may also move the time, so the time is ignored where a row has an author and `observed_at`.
_CLASHES = f"""
    WITH versions AS (
        SELECT row, source, comment_id,
            CASE WHEN text IS NOT NULL THEN md5_number_lower(text) END AS text,
            CASE WHEN author IS NOT NULL THEN md5_number_lower(lower(author)) END AS author,
            CASE WHEN created_at >= {FIRST_REAL_TIME} AND (observed_at IS NULL OR author IS NULL)
                THEN created_at END AS time
        FROM spool WHERE may_clash AND hash(source, comment_id) IN (FROM repeated)
    )
    SELECT row, '{_CLASH_REASON}' AS reason FROM versions
    WINDOW same_id AS (PARTITION BY source, comment_id ORDER BY row)
    QUALIFY text != first(text) OVER same_id
        AND (author != first(author) OVER same_id OR time != first(time) OVER same_id)
"""


@dataclass(frozen=True)
class _SpooledBatch:
    """An instance holds what stays in memory for one batch while its rows wait in the temporary file."""

    table_index: int
    rejects: pa.Table  # Lines and reasons, which take far less memory as a table than as `Reject` objects.
    skipped: int


@dataclass(frozen=True)
class _SpooledTable:
    """An instance holds what is known about one table once all its batches are in the temporary file."""

    place: str
    mapping: FieldMapping | None  # None for an empty table.
    time_of_observation: int | None  # The `observed_at` for its rows that have none.


class InputRows:
    """An instance collects the rows of one input. Call `add` for each of its tables, and then `finish` once.

    `extra_fields`, such as labels, are passed on unchanged as the mapping gives them.
    """

    def __init__(self, extra_fields: Sequence[str] = ()) -> None:
        self._extra_fields = extra_fields
        self._file: Any = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._writer: pa.RecordBatchStreamWriter | None = None
        self._batches: list[_SpooledBatch] = []
        self._tables: list[_SpooledTable] = []
        self._row_count = 0  # Rejected and skipped rows count too.
        # Each of these steps reads the whole file, so it runs only if some row may need it.
        self._needs_numbers = False
        self._may_clash = False
        self._needs_links = False

    def add(self, table: UserTableReader, is_preview: bool = False) -> None:
        """Reads a table into the temporary file. For a preview, it reads only the table's sample."""
        batches = [table.sample] if is_preview else table.batches()
        for batch in batches:
            self._add_batch(table, batch)
        self._needs_links |= bool(table.fields.get("parent_id")) and table.has_coarse_times
        mapping = table.settled.mapping if len(table.sample) else None
        self._tables.append(_SpooledTable(table.table.place, mapping, table.time_of_observation))

    def _add_batch(self, table: UserTableReader, batch: InputBatch) -> None:
        """Writes the batch's usable rows to the file, and keeps its rejects and its count of skipped rows in memory."""
        rows, values = table.rows(batch)
        is_skipped = np.array(rows["is_skipped"])
        is_rejected = np.array(rows["reason"].is_valid()) & ~is_skipped
        rejects = _rejects_table(batch, rows["reason"], is_rejected)
        self._batches.append(_SpooledBatch(len(self._tables), rejects, int(is_skipped.sum())))

        row_numbers = np.arange(self._row_count, self._row_count + len(batch))
        self._row_count += len(batch)
        is_from_service = pc.equal(rows["source"], table.settled.shape.source or "")
        columns = {name: rows[name] for name in _SPOOLED_COLUMNS}
        columns |= {name: values[name] for name in self._extra_fields}
        columns |= {
            "row": row_numbers,
            "line": batch.lines,
            # For a nested reply that names no parent, this is the `row` of the record around it. Otherwise it is NULL.
            "enclosing_row": pc.subtract(row_numbers, rows["rows_above"]),
            # Whether another comment may have the same id. The ids of a service such as Reddit are known to be unique.
            "may_clash": pc.and_not(rows["has_own_id"], is_from_service),
            "has_only_date": np.full(len(batch), table.has_only_dates),
        }
        kept = pa.record_batch(columns)
        if is_rejected.any() or is_skipped.any():
            kept = kept.filter(~is_rejected & ~is_skipped)
        self._note_needed_steps(kept, has_nested_rows=batch.depths is not None)
        self._writer = self._writer or pa.ipc.new_stream(self._file, kept.schema)
        self._writer.write_batch(kept)

    def _note_needed_steps(self, rows: pa.RecordBatch, has_nested_rows: bool) -> None:
        """Records which of the steps over the whole input these rows call for."""
        self._needs_numbers |= rows["copy_key"].null_count < len(rows)
        self._may_clash |= rows["may_clash"].true_count > 0
        # A row lacks a thread if its `thread_id` is NULL or only its own id.
        lacks_thread = pc.coalesce(pc.equal(rows["thread_id"], rows["comment_id"]), True)
        has_replies_without_thread = pc.and_(lacks_thread, rows["parent_id"].is_valid()).true_count > 0
        has_reply_keys = rows["reply_key"].null_count < len(rows)
        self._needs_links |= has_replies_without_thread or has_nested_rows or has_reply_keys

    def finish(self) -> Iterator[TableRows]:
        """Yields the finished rows of all the tables that were added, a batch at a time and in their order."""
        with self._file, ExitStack() as stack:
            if not self._writer:
                return
            self._writer.close()
            is_large = self._row_count > _ROWS_IN_MEMORY
            database = stack.enter_context(locked_down("256MB", threads=1) if is_large else connection().cursor())
            change_tables = self._create_change_tables(database)
            for spooled, batch in zip(self._batches, self._read_spool(), strict=True):
                rows = dict(zip(batch.schema.names, batch.columns, strict=True))
                rows["reason"] = pa.nulls(len(batch), pa.string())
                if len(batch):
                    in_batch = f"row BETWEEN {rows['row'][0]} AND {rows['row'][-1]}"
                    for name in change_tables:
                        rows |= _changed_columns(rows, database.sql(f"FROM {name} WHERE {in_batch}").to_arrow_table())
                yield self._as_table_rows(rows, spooled)

    def _read_spool(self) -> pa.RecordBatchReader:
        self._file.seek(0)
        return pa.ipc.open_stream(self._file)

    def _create_change_tables(self, database: duckdb.DuckDBPyConnection) -> list[str]:
        """Creates tables that hold new values for some of the rows, and returns the names of those to apply.

        Each is sorted by its first column, `row`. Its other columns replace the columns of the same name.
        """

        def create_table(name: str, sql: str) -> bool:
            """Creates a table from a query on `spool`, and tells whether it has any rows."""
            database.register("spool", self._read_spool())  # A stream can be read only once.
            [(row_count,)] = database.execute(f"CREATE TEMP TABLE {name} AS {sql} ORDER BY 1").fetchall()
            return bool(row_count)

        names = []
        if self._needs_numbers and create_table("numbers", _NUMBERED_IDS):
            names.append("numbers")
        if self._may_clash and create_table("repeated", _REPEATED_IDS) and create_table("clashes", _CLASHES):
            names.append("clashes")
        if self._needs_links:
            database.register("spool", self._read_spool())
            follow_links(database, self._row_count, is_numbered="numbers" in names)
            names.append("links")
        return names

    def _as_table_rows(self, rows: Columns, spooled: _SpooledBatch) -> TableRows:
        """Returns a batch's comments and rejects. A row that has a `reason` by now is one whose id clashes."""
        table = self._tables[spooled.table_index]
        observed_at = _observed_at(rows, table.time_of_observation)
        columns = {name: rows[name] for name in (*_COMMENT_COLUMNS, "line", *self._extra_fields)}
        columns |= {
            "thread_id": pc.coalesce(rows["thread_id"], rows["comment_id"]),
            "observed_at": observed_at,
            # When the author's account was seen to be deleted, and NULL if it was not.
            "author_observed_at": pc.if_else(
                rows["is_account_deleted"], pc.coalesce(observed_at, rows["created_at"]), None
            ),
        }
        comments = pa.table(columns)
        clashing_lines = rows["line"].filter(rows["reason"].is_valid()).to_pylist()
        if clashing_lines:
            comments = comments.filter(rows["reason"].is_null())
        rejects = [Reject(**reject) for reject in spooled.rejects.to_pylist()]
        rejects += [Reject(line, _CLASH_REASON) for line in clashing_lines]
        rejects.sort(key=lambda reject: reject.line)
        return TableRows(table.place, comments, rejects, spooled.skipped, table.mapping)


def _rejects_table(batch: InputBatch, row_reasons: pa.Array, is_rejected: np.ndarray) -> pa.Table:
    """Returns the line and the reason of each record that could not be parsed, and of each rejected row."""
    lines = [reject.line for reject in batch.rejects] + batch.lines[is_rejected].tolist()
    reasons = [reject.reason for reject in batch.rejects] + row_reasons.filter(is_rejected).to_pylist()
    return pa.table({"line": lines, "reason": pa.array(reasons, pa.string()).dictionary_encode()})


def _observed_at(rows: Columns, table_observed_at: int | None) -> pa.Array:
    """Returns when each row was observed, which tells the newer of two versions of a comment.

    A visible row without an `observed_at` gets `table_observed_at`, or `UNDATED` if it has no real `created_at` either.
    """
    is_undated = pc.less(rows["created_at"], FIRST_REAL_TIME)
    default = pc.if_else(is_undated, UNDATED, pa.scalar(table_observed_at, pa.int64()))
    is_visible = pc.equal(rows["status"], "visible")
    return pc.coalesce(rows["observed_at"], pc.if_else(is_visible, default, None))


def _changed_columns(rows: Columns, changes: pa.Table) -> Columns:
    """Returns the columns that `changes` has besides `row`, with its new values in place of the old ones."""
    # For each row, this is its position in `changes`, or NULL if it does not change.
    positions = pc.index_in(rows["row"], changes["row"].combine_chunks())
    names = changes.column_names[1:]
    return {name: pc.coalesce(changes[name].combine_chunks().take(positions), rows[name]) for name in names}
