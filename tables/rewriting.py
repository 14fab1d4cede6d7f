"""Edits stored rows in place, a file at a time on the executors, without a shuffle."""

from collections.abc import Callable
from datetime import date
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import SparkSession

from threadsift.schemas import with_columns
from threadsift.spark import progress
from threadsift.tables.delta import DataFile, Table
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import Run
from threadsift.tables.scores import day_state
from threadsift.tables.writing import write_files

Result = TypeVar("Result")


def map_files(
    spark: SparkSession, table: Table, files: list[DataFile], work: Callable[[pa.Table], Result]
) -> list[Result]:
    """`work` on the rows of each file, in their order. No file is larger than the writer's buffer."""
    schema, tasks = table.layout.schema, max(1, min(len(files), 8 * spark.sparkContext.defaultParallelism))
    places = spark.sparkContext.parallelize(table.places(files), tasks)
    return places.map(lambda place: work(pa.concat_tables(scan_files([place], schema)))).collect()


def rewrite(
    spark: SparkSession, table: Table, files: list[DataFile], edit: Callable[[pa.Table], pa.Table]
) -> tuple[list[DataFile], list[DataFile]]:
    """The files to add and to remove. One that `edit` leaves as it is stays."""
    layout = table.layout

    def edited(rows: pa.Table) -> list[DataFile] | None:
        after = edit(rows)
        return None if after.equals(rows) else write_files([after], layout)

    changes = [
        (old, new) for old, new in zip(files, map_files(spark, table, files, edited), strict=True) if new is not None
    ]
    return [file for _, new in changes for file in new], [old for old, _ in changes]


def drop_text(run: Run, before: date) -> None:
    """Close the scored days before `before`. They keep their scores, and take no more rows."""
    comments, scores = run.warehouse.table("comments"), run.warehouse.table("scores")
    due = {
        partition: files
        for partition, files in comments.partitions().items()
        if partition[1] < before
        and not comments.day_notes(partition).get("text_dropped")
        and day_state(comments, scores, partition) != "stale"
    }
    if not due:
        return

    def without_text(rows: pa.Table) -> pa.Table:
        return with_columns(rows, {"text": pa.nulls(len(rows), pa.string())})

    with run.timed("drop_text"), progress(run.spark, f"Dropping the text of {len(due):,} day(s)"):
        swap = rewrite(run.spark, comments, [file for files in due.values() for file in files], without_text)
    for partition in due:
        comments.day_notes(partition)["text_dropped"] = True
    comments.swap(*swap)
    run.counts.update(days_closed=len(due))
