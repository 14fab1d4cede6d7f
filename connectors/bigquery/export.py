"""Replaces days of a BigQuery table: the rows go to a staging table, and one statement swaps them in."""

import tempfile
from collections.abc import Iterator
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

PART_BYTES = 2**30  # A part is one load job, and a table is allowed only so many in a day.
UPLOAD_SECONDS = 600  # For each 100 MB chunk.

_SIGNATURE = {"source", "comment_id", "score"}
_TYPES = [
    (pa.types.is_string, "STRING"),
    (pa.types.is_boolean, "BOOLEAN"),
    (pa.types.is_integer, "INTEGER"),
    (pa.types.is_floating, "FLOAT"),
    (pa.types.is_date, "DATE"),
    (pa.types.is_timestamp, "TIMESTAMP"),
]


def replace_days(service: Service, table: str, rows: pa.RecordBatchReader, days: Days | list[date]) -> None:
    """Afterwards the table holds `rows` on `days`, a closed range or a list, and what it held before on the others."""
    dataset, schema = table.rpartition(".")[0], [_column(field) for field in rows.schema]
    denied = (
        f"The account needs the roles BigQuery Job User on {service.project} and BigQuery Data Editor on {dataset}."
    )
    with explained(f"export to {table}", denied), closing(rest_client(service)) as client:
        _prepare(client, table, schema)
        staging = temporary_table(client, dataset, schema)
        try:
            _load(client, service, staging, rows)
            sql, parameters = _swap(table, f"{dataset}.{staging.table_id}", rows.schema.names, days)
            config = bigquery.QueryJobConfig(query_parameters=parameters, maximum_bytes_billed=int(service.max_bytes))
            finish(client.query(sql, config, job_retry=None, **LIMITS), service)
        finally:
            with suppress(GoogleAPIError, RequestException):  # It expires anyway.
                client.delete_table(staging, **ONE_TRY)


def _column(field: pa.Field) -> bigquery.SchemaField:
    """No column is REQUIRED: BigQuery refuses to load Parquet's optional columns into those."""
    mode, kind = ("REPEATED", field.type.value_type) if pa.types.is_list(field.type) else ("NULLABLE", field.type)
    if pa.types.is_struct(kind):
        return bigquery.SchemaField(field.name, "RECORD", mode, fields=[_column(inner) for inner in kind])
    return bigquery.SchemaField(field.name, next(name for is_one, name in _TYPES if is_one(kind)), mode)


def _prepare(client: bigquery.Client, name: str, schema: list[bigquery.SchemaField]) -> None:
    """Make the table, or add the columns that it lacks. One that holds something else is not touched."""
    try:
        table = client.get_table(name, **LIMITS)
    except NotFound:
        table = bigquery.Table(name, schema)
        table.time_partitioning = bigquery.TimePartitioning(field="day")
        table.clustering_fields = ["source", "community"]
        table = client.create_table(table, exists_ok=True, **LIMITS)
    present = {column.name.lower() for column in table.schema}
    if not (table.time_partitioning and table.time_partitioning.field == "day" and present >= _SIGNATURE):
        raise ThreadsiftError(
            f"{name} is not a table of scores partitioned by the column day. Name a new table, and export will make it."
        )
    if missing := [column for column in schema if column.name not in present]:
        table.schema = [*table.schema, *missing]
        client.update_table(table, ["schema"], **LIMITS)


def _load(client: bigquery.Client, service: Service, staging: bigquery.Table, rows: pa.RecordBatchReader) -> None:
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
    """Parquet files with their row counts, only one of which is on disk at a time."""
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


def _swap(table: str, staging: str, columns: list[str], days: Days | list[date]) -> tuple[str, list[Parameter]]:
    """One statement, so it happens whole or not at all. Loading into `table$YYYYMMDD` would take a job for each day."""
    first, last = (days.first, days.last) if isinstance(days, Days) else (min(days), max(days))
    chosen = "held.day BETWEEN @first AND @last"
    parameters: list[Parameter] = [
        bigquery.ScalarQueryParameter("first", "DATE", first),
        bigquery.ScalarQueryParameter("last", "DATE", last),
    ]
    if isinstance(days, list):
        chosen += " AND held.day IN UNNEST(@days)"
        parameters.append(bigquery.ArrayQueryParameter("days", "DATE", days))
    names = [f"`{column}`" for column in columns]
    sql = (
        f"MERGE `{table}` AS held USING `{staging}` AS staged ON FALSE "
        f"WHEN NOT MATCHED BY SOURCE AND {chosen} THEN DELETE "
        f"WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({', '.join(f'staged.{name}' for name in names)})"
    )
    return sql, parameters
