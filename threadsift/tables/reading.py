"""Reads a table's files by name, into Spark or into Arrow. Partition values come from the log, not from the files.

The log is the table's Delta log, and a `TableLayout` gives its folder and columns. A day is one source's rows on one
date.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from threadsift import storage
from threadsift.schemas import conform, select_fields
from threadsift.tables.batches import record_batches
from threadsift.tables.buckets import RowGroup, row_groups
from threadsift.tables.layout import Damaged, DataFile, SourceDay, TableLayout, days_by_source, files_on

BATCH_ROWS = 20_000
FILE_NAME = pa.field("file_name", pa.string())  # A column that can be read from any table.
_EPOCH = date(1970, 1, 1)


def scan_files(
    layout: TableLayout,
    files: Iterable[DataFile],
    schema: pa.Schema | None = None,
    days: Collection[SourceDay] | None = None,
    choose_groups: Callable[[pq.FileMetaData], list[int]] | None = None,
) -> Iterator[pa.Table]:
    """Yields the schema's columns, on all days or those given. A column that a file lacks is NULL.

    `choose_groups` tells from a file's footer which of its row groups to read.
    """
    schema = schema or layout.schema
    wanted_dates = {source: pa.array(dates, pa.date32()) for source, dates in days_by_source(days or ()).items()}
    if days is not None:
        files = files_on(files, days)
    for file in files:
        needs_day_filter = days is not None and file.first_day != file.last_day
        names = [*schema.names, "day"] if needs_day_filter else schema.names
        with open_file(layout, file) as opened:
            columns = _stored_columns(opened, file, names)
            groups = choose_groups(opened.metadata) if choose_groups else None
            for batch in opened.iter_batches(BATCH_ROWS, groups, columns, use_threads=False):
                rows = _with_partition(pa.table(batch), file, schema.names)
                # The cast comes before the filter, since other writers use types that Arrow cannot filter.
                kept = conform(rows, schema)
                if needs_day_filter:
                    kept = kept.filter(pc.is_in(rows["day"], wanted_dates[file.partition["source"]]))
                if len(kept):
                    yield kept


def row_groups_of(layout: TableLayout, file: DataFile) -> list[RowGroup]:
    """Returns the file's Parquet row groups, as its footer describes them. No row is read."""
    with open_file(layout, file) as opened:
        return row_groups(file, opened.metadata)


class RowGroupReader:
    """A reader reads single row groups of one table.

    It keeps each file's footer, which takes about as long to parse as a row group does to read.
    """

    def __init__(self, layout: TableLayout) -> None:
        self._layout = layout
        self._footers: dict[str, pq.FileMetaData] = {}

    def read(self, group: RowGroup, schema: pa.Schema) -> pa.Table:
        """Returns the schema's columns from one row group."""
        file = group.file
        with open_file(self._layout, file, self._footers.get(file.path)) as opened:
            self._footers[file.path] = opened.metadata
            return read_groups(opened, file, [group.number], schema)


def read_groups(
    opened: pq.ParquetFile, file: DataFile, numbers: list[int], schema: pa.Schema, kept: NDArray[np.bool_] | None = None
) -> pa.Table:
    """Returns the schema's columns from some row groups of an open file. `kept` marks the rows to return."""
    rows = opened.read_row_groups(numbers, _stored_columns(opened, file, schema.names), use_threads=False)
    if kept is not None:
        # Other writers use types that Arrow cannot filter.
        rows = conform(rows, select_fields(schema, *rows.column_names)).filter(kept)
    return conform(_with_partition(rows, file, schema.names), schema)


def _stored_columns(opened: pq.ParquetFile, file: DataFile, names: list[str]) -> list[str]:
    """Returns those of `names` that are to be read from the file itself, and not from its partition."""
    return [name for name in opened.schema_arrow.names if name in names and name not in file.partition]


def _with_partition(rows: pa.Table, file: DataFile, names: list[str]) -> pa.Table:
    """Adds those of `names` that come from the log: the partition's columns and the file's name."""
    for name in file.partition.keys() & names:
        rows = rows.append_column(name, pa.repeat(file.partition[name], len(rows)))
    if FILE_NAME.name in names:
        rows = rows.append_column(FILE_NAME, pa.repeat(file.name, len(rows)))
    return rows


def open_file(layout: TableLayout, file: DataFile, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    """Opens a table's file, or raises `Damaged` if it is missing or not Parquet. A given `footer` is not reread."""
    filesystem, path = storage.locate(f"{layout.place}/{file.path}")
    try:
        # Fetching ahead saves round trips to a store, and only costs time on a local disk.
        return pq.ParquetFile(path, metadata=footer, filesystem=filesystem, pre_buffer=storage.is_remote(layout.place))
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise Damaged(layout, f"has a missing or damaged file, {file.path}") from error


def read_files(
    spark: SparkSession,
    layout: TableLayout,
    files: list[DataFile],
    schema: pa.Schema | None = None,
    days: Collection[SourceDay] | None = None,
) -> DataFrame:
    """Returns the schema's columns as a DataFrame, on all days or those given. It is `scan_files` for Spark."""
    schema = schema or layout.schema
    if days is not None:
        files = files_on(files, days)
    if not files:
        return _empty_frame(spark, schema)
    if storage.is_remote(layout.place):
        return _read_remote(spark, layout, files, schema, days)
    return _read_local(spark, layout, files, schema, days)


def _empty_frame(spark: SparkSession, schema: pa.Schema) -> DataFrame:
    nulls = (F.lit(None).cast(column.dataType).alias(column.name) for column in from_arrow_schema(schema))
    return spark.range(0).select(*nulls)


def _read_local(
    spark: SparkSession,
    layout: TableLayout,
    files: list[DataFile],
    schema: pa.Schema,
    days: Collection[SourceDay] | None,
) -> DataFrame:
    """Reads local files with Spark's own Parquet reader. Their names are not taken for glob patterns."""
    reader = spark.read.schema(from_arrow_schema(layout.schema)).options(__globPaths__=False, recursiveFileLookup=True)
    wanted_dates = days_by_source(days or ())
    column = layout.partition_by

    def read_partition(value: str | None, partition_files: list[DataFile]) -> DataFrame:
        # Without a scheme, Spark would look on Hadoop's default file system.
        rows = reader.parquet(*(f"file://{layout.place}/{file.path}" for file in partition_files))
        if FILE_NAME.name in schema.names:
            rows = rows.withColumn(FILE_NAME.name, F.col("_metadata.file_name"))
        if value and days is not None and any(file.first_day != file.last_day for file in partition_files):
            day_numbers = ",".join(str((day - _EPOCH).days) for day in wanted_dates[value])
            rows = rows.where(f"unix_date(day) IN ({day_numbers})")
        if column and value:
            rows = rows.withColumn(column, F.lit(value))
        return rows.select(*schema.names)

    if column is None or (days is None and column not in schema.names):
        return read_partition(None, files)
    partitions = []
    for value in sorted({file.partition[column] for file in files}):
        partitions.append(read_partition(value, [file for file in files if file.partition[column] == value]))
    return reduce(DataFrame.union, partitions)


def _read_remote(
    spark: SparkSession,
    layout: TableLayout,
    files: list[DataFile],
    schema: pa.Schema,
    days: Collection[SourceDay] | None,
) -> DataFrame:
    """Reads remote files with PyArrow on the executors, so that Spark needs no JAR and no credentials of its own."""

    def read(file_numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        numbers = chain.from_iterable(batch["id"].to_pylist() for batch in file_numbers)
        chosen_files = (files[number] for number in numbers)
        return record_batches(scan_files(layout, chosen_files, schema, days))

    tasks = min(len(files), 4 * spark.sparkContext.defaultParallelism)
    return spark.range(len(files), numPartitions=tasks).mapInArrow(read, from_arrow_schema(schema))
