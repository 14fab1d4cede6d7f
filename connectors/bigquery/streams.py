"""Reads a table through BigQuery's Storage Read API: the driver opens a session, and executors read its streams."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from google.api_core import exceptions
from google.api_core.retry import Retry
from google.cloud import bigquery
from google.cloud.bigquery_storage_v1 import types

from threadsift.connectors.bigquery.client import LIMITS, explained, storage_client
from threadsift.connectors.bigquery.settings import Service
from threadsift.connectors.records import MICROS, Input, TableRows

# The seconds to wait before each retry of a failed stream. The sequence starts again whenever rows arrive.
PAUSES: tuple[float, ...] = (1, 2, 4, 8, 16)
# A call that outlasts this is resumed like any other, so the limit only bounds a stall.
CALL_SECONDS: float = 300
LONGEST_PAUSE = 120
ROWS_AT_ONCE = 10_000  # One reply can hold 128 MB, and several times that as Python objects.

# A function that parses rows into comments. It takes the stream's name for messages, and a table with the columns
# `line` (the row's number) and `json` (the row as a JSON object).
RowReader = Callable[[str, pa.Table], TableRows]

_TRANSIENT = (exceptions.ServiceUnavailable, exceptions.Unknown, exceptions.DeadlineExceeded)


def open_session(
    service: Service, table: bigquery.TableReference, columns: list[str], restriction: str, most_streams: int
) -> types.ReadSession:
    """Opens a session for these columns and the rows that meet `restriction`. It is free until its streams are read."""
    wanted = types.ReadSession(
        table=table.to_bqstorage(),
        data_format=types.DataFormat.ARROW,
        read_options=types.ReadSession.TableReadOptions(selected_fields=columns, row_restriction=restriction),
    )
    with storage_client(service) as client:
        session: types.ReadSession = client.create_read_session(
            parent=f"projects/{service.project}",
            read_session=wanted,
            max_stream_count=most_streams,
            retry=Retry(lambda error: _least_pause(error) is not None, timeout=LIMITS["retry"].timeout),
            timeout=LIMITS["timeout"],
        )
    return session


@dataclass(frozen=True)
class Stream:
    """A stream is the unit that one executor task reads: its share of a read session's rows."""

    origin: str  # What messages call the stream.
    service: Service
    name: str  # What BigQuery calls it.
    schema: bytes  # A serialised Arrow schema.
    columns: dict[str, str]  # The table's column for each of Reddit's fields.
    # The table. All its streams are stored in one commit, since another session would split the rows differently.
    input: Input
    read_rows: RowReader

    def read(self) -> Iterator[TableRows]:
        """Yields the stream's rows in batches, parsed into comments and rejects (rows that cannot be stored)."""
        denied = f"Give the executors' account the role BigQuery Read Session User on {self.service.project}."
        with explained(f"read {self.origin}", denied):
            first_line = 1
            for page in self._pages():
                for rows in _reddit_fields(page, self.columns).to_batches(ROWS_AT_ONCE):
                    lines = [msgspec.json.encode(row).decode() for row in rows.to_pylist()]
                    items = pa.table({"line": range(first_line, first_line + len(rows)), "json": lines})
                    yield self.read_rows(self.origin, items)
                    first_line += len(rows)

    def _pages(self) -> Iterator[pa.RecordBatch]:
        """Yields the stream's batches. After a fault that may pass, it waits and resumes at the next row."""
        schema = pa.ipc.read_schema(pa.py_buffer(self.schema))
        offset = 0
        pauses = iter(PAUSES)
        with storage_client(self.service) as client:
            while True:
                try:
                    for reply in client.read_rows(
                        read_stream=self.name, offset=offset, retry=None, timeout=CALL_SECONDS
                    ):
                        if reply.row_count:
                            yield pa.ipc.read_record_batch(reply.arrow_record_batch.serialized_record_batch, schema)
                            offset += reply.row_count
                            pauses = iter(PAUSES)
                    return
                except exceptions.GoogleAPICallError as error:
                    least_pause = _least_pause(error)
                    pause = next(pauses, None)
                    if least_pause is None or pause is None:
                        raise
                    time.sleep(min(max(least_pause, pause), LONGEST_PAUSE))


def _least_pause(error: Exception) -> float | None:
    """Returns the fewest seconds to wait before trying again, or None if another try would not help."""
    if isinstance(error, exceptions.ResourceExhausted):
        delays = (detail.retry_delay for detail in error.details if hasattr(detail, "retry_delay"))
        return next((delay.ToTimedelta().total_seconds() for delay in delays), None)
    was_reset = isinstance(error, exceptions.InternalServerError) and "RST_STREAM" in error.message
    return 0 if was_reset or isinstance(error, _TRANSIENT) else None


def _reddit_fields(page: pa.RecordBatch, columns: dict[str, str]) -> pa.Table:
    """Returns the batch with the names and values that Reddit's dumps have.

    Columns come back in the table's order, not the one asked for, so they are taken by name.
    """
    fields = {field: _seconds_if_time(page[name]) for field, name in columns.items()}
    if "subreddit" in fields and pa.types.is_string(fields["subreddit"].type):
        # Undoes subreddit_name_prefixed, in which a person's own page is u/name where the dumps have u_name.
        bare = pc.replace_substring_regex(fields["subreddit"], "^r/", "")
        fields["subreddit"] = pc.replace_substring_regex(bare, "^u/", "u_")
    return pa.table(fields)


def _seconds_if_time(column: pa.Array) -> pa.Array:
    """Returns a column of timestamps as seconds since 1970, and any other column as it is."""
    if not pa.types.is_timestamp(column.type):
        return column
    micros = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    return pc.divide(micros.cast(pa.float64(), safe=False), MICROS)
