"""Replaces days of a BigQuery table: the rows go to a staging table, and MERGE swaps them in."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from datetime import date
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.cloud import bigquery
from requests import RequestException

from threadsift.connectors.bigquery.client import LIMITS, ONE_TRY, explained, finish, rest_client, temporary_table
from threadsift.connectors.bigquery.filters import Parameter
from threadsift.connectors.bigquery.settings import Service
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.settings import Days

PART_BYTES = 2**30  # The size of each uploaded file. Each takes a load job, and BigQuery limits a table's jobs a day.
UPLOAD_SECONDS = 600  # For each 100 MB chunk.
PARTITIONS_IN_JOB = 4_000  # BigQuery lets one job change this many.
PARTITIONS_IN_TABLE = 10_000  # BigQuery lets one table have this many.
ROOM_TO_GROW = 2_000  # A new table with fewer partitions to spare is partitioned by month.

_COLUMNS_OF_SCORES = {"source", "comment_id", "score"}
_TYPES = [
    (pa.types.is_string, "STRING"),
    (pa.types.is_boolean, "BOOLEAN"),
    (pa.types.is_integer, "INTEGER"),
    (pa.types.is_floating, "FLOAT"),
    (pa.types.is_date, "DATE"),
    (pa.types.is_timestamp, "TIMESTAMP"),
]


def replace_days(service: Service, table: str, rows: pa.RecordBatchReader, days: Collection[date], asked: Days) -> None:
    """Replaces the table's rows on `days` with `rows`.

    `asked` is the range of days that the user chose. If it has both ends, the table's other days in it are emptied.
    """
    dataset = table.rpartition(".")[0]
    schema = [_schema_field(field) for field in rows.schema]
    denied = (
        f"The account needs the roles BigQuery Job User on {service.project} and BigQuery Data Editor on {dataset}."
    )
    with explained(f"export to {table}", denied), closing(rest_client(service)) as client:
        _create_or_extend_table(client, table, schema, len(days))
        replaced = sorted({*days, *_days_in_table(client, service, table, asked)})
        staging = temporary_table(client, dataset, schema)
        try:
            _load(client, service, staging, rows)
            sql = _merge_statement(table, f"{dataset}.{staging.table_id}", rows.schema.names)
            for start in range(0, len(replaced), PARTITIONS_IN_JOB):
                job_days = replaced[start : start + PARTITIONS_IN_JOB]
                days_parameter = bigquery.ArrayQueryParameter("days", "DATE", job_days)
                _query(client, service, sql, job_days[0], job_days[-1], days_parameter)
        finally:
            with suppress(GoogleAPIError, RequestException):  # It expires anyway.
                client.delete_table(staging, **ONE_TRY)


def _days_in_table(client: bigquery.Client, service: Service, table: str, asked: Days) -> list[date]:
    """Returns the days within `asked` on which the table has rows.

    A range with an open end gives none, so that an export never empties days that the user did not name.
    """
    if not (asked.first and asked.last):
        return []
    sql = f"SELECT DISTINCT day FROM `{table}` WHERE day BETWEEN @first AND @last"
    return [row.day for row in _query(client, service, sql, asked.first, asked.last).result(**LIMITS)]


def _query(
    client: bigquery.Client, service: Service, sql: str, first: date, last: date, *more: Parameter
) -> bigquery.QueryJob:
    """Runs a statement with the parameters `@first` and `@last`, and returns the finished job."""
    ends = [bigquery.ScalarQueryParameter(name, "DATE", day) for name, day in (("first", first), ("last", last))]
    config = bigquery.QueryJobConfig(query_parameters=[*ends, *more], maximum_bytes_billed=int(service.max_bytes))
    job = client.query(sql, config, job_retry=None, **LIMITS)
    finish(job, service)
    return job


def _schema_field(field: pa.Field) -> bigquery.SchemaField:
    """Returns BigQuery's column for an Arrow field.

    No column is REQUIRED: BigQuery refuses to load Parquet's optional columns into those.
    """
    is_list = pa.types.is_list(field.type)
    mode = "REPEATED" if is_list else "NULLABLE"
    arrow_type = field.type.value_type if is_list else field.type
    if pa.types.is_struct(arrow_type):
        return bigquery.SchemaField(field.name, "RECORD", mode, fields=[_schema_field(inner) for inner in arrow_type])
    type_name = next(name for is_of_type, name in _TYPES if is_of_type(arrow_type))
    return bigquery.SchemaField(field.name, type_name, mode)


def _create_or_extend_table(client: bigquery.Client, name: str, schema: list[bigquery.SchemaField], days: int) -> None:
    """Creates the table, or adds the columns that it lacks. Raises if it holds something other than scores."""
    try:
        table = client.get_table(name, **LIMITS)
    except NotFound:
        table = bigquery.Table(name, schema)
        unit = "DAY" if days + ROOM_TO_GROW <= PARTITIONS_IN_TABLE else "MONTH"
        table.time_partitioning = bigquery.TimePartitioning(unit, field="day")
        table.clustering_fields = ["source", "community"]
        table = client.create_table(table, exists_ok=True, **LIMITS)
    present = {column.name.lower() for column in table.schema}
    if not (table.time_partitioning and table.time_partitioning.field == "day" and present >= _COLUMNS_OF_SCORES):
        raise ThreadsiftError(
            f"{name} is not a table of scores partitioned by the column day. Name a new table, and export will make it."
        )
    if table.time_partitioning.type_ == "DAY" and days > PARTITIONS_IN_TABLE:
        raise ThreadsiftError(
            f"{name} has a partition for each day, so it can hold {PARTITIONS_IN_TABLE:,} days and not {days:,}. "
            "Name a new table, and export will partition it by month."
        )
    missing = [column for column in schema if column.name not in present]
    if missing:
        table.schema = [*table.schema, *missing]
        client.update_table(table, ["schema"], **LIMITS)


def _load(client: bigquery.Client, service: Service, staging: bigquery.Table, rows: pa.RecordBatchReader) -> None:
    """Uploads the rows to the staging table, and checks that all of them arrived."""
    options = bigquery.ParquetOptions()
    options.enable_list_inference = True  # Without it, lists can arrive empty and no error be raised.
    config = bigquery.LoadJobConfig(source_format="PARQUET", write_disposition="WRITE_APPEND", parquet_options=options)
    for part, count in _parts(rows):
        log.info("Uploading %s rows", f"{count:,}")
        job = client.load_table_from_file(part, staging, rewind=True, job_config=config, timeout=UPLOAD_SECONDS)
        finish(job, service)
        if job.output_rows != count:
            raise ThreadsiftError(
                f"BigQuery loaded {job.output_rows} of {count} rows, so no day was replaced. Run again."
            )


def _parts(rows: pa.RecordBatchReader) -> Iterator[tuple[IO[bytes], int]]:
    """Yields the rows as temporary Parquet files with their row counts. Only one is on disk at a time."""
    batches = iter(rows)
    for first in batches:
        with tempfile.TemporaryFile() as part:
            count = 0
            with pq.ParquetWriter(part, rows.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
                    count += len(batch)
                    if part.tell() >= PART_BYTES:
                        break
            yield part, count


def _merge_statement(table: str, staging: str, columns: list[str]) -> str:
    """Returns the MERGE that replaces the days in `@days` with the staging table's rows.

    As one statement, it happens whole or not at all. Loading into `table$YYYYMMDD` would take a job for each day.
    """
    names = [f"`{column}`" for column in columns]
    # ON FALSE matches no rows. So every stored row on those days is deleted, and every staged row is inserted.
    return (
        f"MERGE `{table}` AS held USING (SELECT * FROM `{staging}` WHERE day BETWEEN @first AND @last) AS staged "
        "ON FALSE "
        "WHEN NOT MATCHED BY SOURCE AND held.day BETWEEN @first AND @last AND held.day IN UNNEST(@days) THEN DELETE "
        f"WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({', '.join(f'staged.{name}' for name in names)})"
    )
