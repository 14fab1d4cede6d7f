"""Counts a BigQuery table's rows by day, where that is cheap. A changed count shows that rows arrived late."""

from datetime import date, timedelta

from google.cloud import bigquery

from threadsift.connectors.bigquery.client import LIMITS, finish
from threadsift.connectors.bigquery.filters import TableSelection
from threadsift.connectors.bigquery.settings import Service, size
from threadsift.log import log

MIB = 2**20
MOST_COUNTING_BYTES = 4 * 2**30  # Enough to read the time column of 500 million rows.
_EPOCH = date(1970, 1, 1)
_DAYS_TO_2100 = 47_482


def query_price(client: bigquery.Client, sql: str, config: bigquery.QueryJobConfig, tables: int) -> int:
    """Returns the most bytes that a query over so many `tables` can bill. Asking is free."""
    dry_run = bigquery.QueryJobConfig(query_parameters=config.query_parameters, dry_run=True)
    job = client.query(sql, dry_run, job_retry=None, **LIMITS)
    # Each table is billed in whole MiB, and at least 10 of them, so a cap of the bare estimate would fail.
    return int(max((job.total_bytes_processed or 0) + tables * MIB, tables * 10 * MIB))


def count_by_day(
    client: bigquery.Client, service: Service, selection: TableSelection, most_bytes: int
) -> tuple[dict[date, int], int] | None:
    """Returns the number of rows on each day and the bytes billed, or None if counting would cost too much."""
    sql, parameters = selection.count_query()
    config = bigquery.QueryJobConfig(query_parameters=parameters)
    price = query_price(client, sql, config, len(selection.tables.members))
    if price > min(most_bytes, MOST_COUNTING_BYTES):
        log.info("Not looking for late rows in %s: counting them would read %s", selection.tables.name, size(price))
        return None
    config.maximum_bytes_billed = price
    job = client.query(sql, config, job_retry=None, **LIMITS)
    finish(job, service)
    counts: dict[date, int] = {}
    for row in job.result(job_retry=None, **LIMITS):
        day_number = row["day_number"]
        if day_number is not None and 0 < day_number < _DAYS_TO_2100:
            counts[_EPOCH + timedelta(day_number)] = row["row_count"]
    return counts, job.total_bytes_billed or 0
