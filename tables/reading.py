"""Reads a table's files by name, into Spark or into Arrow."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from threadsift import storage
from threadsift.schemas import conform

BATCH_ROWS = 20_000


def scan_files(places: Iterable[str], schema: pa.Schema) -> Iterator[pa.Table]:
    """The schema's columns of these files, in this process and a batch at a time."""
    for place in places:
        filesystem, path = storage.locate(place)
        with pq.ParquetFile(path, filesystem=filesystem) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=schema.names):
                yield conform(pa.table(batch), schema)


def gathered(batches: Iterable[pa.Table], least: int, size_of: Callable[[pa.Table], int]) -> Iterator[pa.Table]:
    """Batches put together until their sizes reach `least`. The last may be smaller, and none is empty."""
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += size_of(batch)
        if size >= least:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def read_files(spark: SparkSession, places: list[str], schema: pa.Schema) -> DataFrame:
    """Exactly these files: their names are not patterns. Only the schema's columns are read."""
    columns = from_arrow_schema(schema)
    if not any(map(storage.is_remote, places)):
        return spark.read.schema(columns).options(__globPaths__=False, recursiveFileLookup=True).parquet(*places)

    # PyArrow reads object stores as it writes them, so Spark needs no JAR and no credentials of its own.
    def read(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        chosen = (places[number] for batch in numbers for number in batch["id"].to_pylist())
        return (batch for rows in scan_files(chosen, schema) for batch in rows.to_batches())

    tasks = min(len(places), 4 * spark.sparkContext.defaultParallelism)
    return spark.range(len(places), numPartitions=tasks).mapInArrow(read, columns)


def only(schema: pa.Schema, *names: str) -> pa.Schema:
    return pa.schema([schema.field(name) for name in names])
