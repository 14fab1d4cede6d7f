"""The tables in a file, in any format that we read. Comments, labels and votes all come through here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift.connectors.files import delta_tables
from threadsift.connectors.files.formats import format_of
from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.formats.delimited import delimited_table
from threadsift.connectors.tabular.formats.nested import RecordFinder
from threadsift.connectors.tabular.formats.spreadsheets import workbook_tables
from threadsift.connectors.tabular.formats.table import Cells, HeaderScore, Row, Table
from threadsift.errors import ThreadsiftError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_OUT_OF_RANGE = datetime(9000, 1, 1, tzinfo=UTC)


def tables_in(file: InputFile, score: HeaderScore, most_lines: int | None = None) -> Iterator[Table]:
    """`file` is no archive. With `most_lines`, only so many are looked at to tell how a CSV is written."""
    partition = partition_values(file)
    for table in _tables(file, score, most_lines):
        rows_of = table.rows_of and partial(_with_partition, table.rows_of, partition)
        with_partition = replace(table, rows=partial(_with_partition, table.rows, partition), rows_of=rows_of)
        yield with_partition if partition else table


def _tables(file: InputFile, score: HeaderScore, most_lines: int | None) -> Iterable[Table]:
    match format_of(file):
        case "CSV":
            return [delimited_table(file, score, most_lines)]
        case "Excel":
            return workbook_tables(file, score)
        case "JSON":
            encoding = file.declared_encoding(next(file.blocks())) or "utf-8"
            return [Table(file.place, f"JSON, {encoding.upper()}", partial(_json_rows, file, score))]
    rows = partial(_arrow_rows, file, score)
    return [Table(file.place, "Parquet" if file.partition is None else "Delta table", rows, rows)]


def partition_values(file: InputFile) -> Cells:
    """From a Delta table's log, or else from the folders named `column=value` directly above the file."""
    if file.partition is not None:
        return dict(file.partition)
    folders = takewhile(lambda folder: "=" in folder[1:], reversed(PurePosixPath(file.place).parent.parts))
    pairs = [folder.split("=", 1) for folder in folders]
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in reversed(pairs)}


def _with_partition(
    rows: Callable[..., Iterator[Row | Reject]], partition: Cells, *columns: set[str]
) -> Iterator[Row | Reject]:
    for row in rows(*columns):
        if isinstance(row, Row):
            row.cells.update({name: value for name, value in partition.items() if row.cells.get(name) is None})
        yield row


def _json_rows(file: InputFile, score: HeaderScore) -> Iterator[Row | Reject]:
    """A file that is one document has no line for each record, so there the records are counted."""
    records, finder = json_records(file, dict[str, Any] | list[dict[str, Any]]), RecordFinder(score)
    first = list(islice(records, 2))
    for line, record in chain(first, records):
        try:
            rows = [record] if isinstance(record, Reject) else list(finder.rows(record, line))
        except RecursionError:
            rows = [Reject(line, "nested too deeply")]
        if len(first) == 1 and len(rows) > 1:
            rows = [row._replace(line=number) for number, row in enumerate(rows, 1) if isinstance(row, Row)]
        yield from rows


def _arrow_rows(file: InputFile, score: HeaderScore, only: set[str] | None = None) -> Iterator[Row | Reject]:
    finder, before = RecordFinder(score), 0
    for batch in delta_tables.scan(file.place) if file.is_delta_table else _parquet_batches(file):
        batch = batch.select([name for name in batch.schema.names if only is None or name in only])
        rows = flat_rows([batch], before)
        if any(map(pa.types.is_nested, batch.schema.types)):
            rows = (found for row in rows for found in finder.rows(row.cells, row.line))
        yield from rows
        before += len(batch)


def flat_rows(batches: Iterable[pa.RecordBatch], number: int = 0) -> Iterator[Row]:
    """Each row as one record, numbered on from `number`."""
    for batch in batches:
        names = batch.schema.names
        for start in range(0, len(batch), 1000):
            for values in zip(*map(_values, batch.slice(start, 1000).columns), strict=True):
                number += 1
                yield Row(number, dict(zip(names, values, strict=True)))


def _parquet_batches(file: InputFile) -> Iterator[pa.RecordBatch]:
    try:
        with file.open() as raw:
            yield from pq.ParquetFile(raw, coerce_int96_timestamp_unit="us").iter_batches(5_000)
    except (pa.ArrowException, OSError) as error:
        raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error


def _values(column: pa.Array) -> list[Any]:
    """A time in the wrong unit is often more than Python can hold. It becomes one that is merely too late."""
    try:
        return list(column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_map(column.type) else None))
    except OverflowError:
        half = len(column) // 2
        return _values(column[:half]) + _values(column[half:]) if half else [_OUT_OF_RANGE]
