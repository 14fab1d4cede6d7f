"""Finds the tables in a file of any supported format. Comments, labels and votes are all read through here.

A CSV, JSON or Parquet file is one table, and a workbook has one for each sheet. A reject is a line that cannot be read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from threadsift.connectors.files import delta_tables
from threadsift.connectors.files.formats import FileFormat, format_of
from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.formats.delimited import delimited_table
from threadsift.connectors.tabular.formats.nested import NestedRecord, RecordFinder, as_batch, is_named_like_replies
from threadsift.connectors.tabular.formats.spreadsheets import workbook_tables
from threadsift.connectors.tabular.formats.table import BATCH_ROWS, Cells, HeaderScore, InputBatch, InputTable
from threadsift.errors import ThreadsiftError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_RECORDS_IN_BATCH = 5_000  # Nested records are Python objects, which take far more memory than Arrow's columns.


def tables_in(file: InputFile, score: HeaderScore, is_preview: bool = False) -> Iterator[InputTable]:
    """Yields the tables in a file that is not an archive. `score` recognises a header, or a JSON record, by its names.

    For a preview, only the start of the file is used to tell its encoding.
    """
    for table in _tables_by_format(file, score, is_preview):
        yield replace(table, batches=partial(_with_path_columns, table.batches, file))


def _tables_by_format(file: InputFile, score: HeaderScore, is_preview: bool) -> Iterable[InputTable]:
    """Returns the file's tables, each with the function that reads batches of the file's format."""
    match format_of(file):
        case FileFormat.CSV:
            return [delimited_table(file, score, is_preview)]
        case FileFormat.EXCEL:
            return workbook_tables(file, score)
        case FileFormat.JSON:
            encoding = file.declared_encoding(next(file.blocks())) or "utf-8"
            return [InputTable(file.place, f"JSON, {encoding.upper()}", partial(_json_batches, file, score))]
    description = "Parquet" if file.partition is None else "Delta table"
    return [InputTable(file.place, description, partial(_arrow_batches, file, score))]


def _with_path_columns(batches: Callable[[], Iterator[InputBatch]], file: InputFile) -> Iterator[InputBatch]:
    """Yields the batches with the file's partition columns added, and the constants `file.name` and `file.folder`."""
    path = PurePosixPath(file.place)
    partition = _partition_values(file)
    for batch in batches():
        cells = batch.cells
        for name, value in partition.items():
            if isinstance(cells, list):  # Nested records are dictionaries, held both flattened and in their own form.
                for record in (*cells, *(batch.originals or ())):
                    if record.get(name) is None:
                        record[name] = value
            elif name not in cells.column_names:
                cells = cells.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(cells)))
        yield replace(batch, cells=cells, constants={"file.name": path.name, "file.folder": path.parent.name})


def _partition_values(file: InputFile) -> Cells:
    """Returns the file's partition columns, from a Delta table's log or the `column=value` folders just above it."""
    if file.partition is not None:
        return {name: None if value is None else str(value) for name, value in file.partition.items()}
    innermost_first = reversed(PurePosixPath(file.place).parent.parts)
    folders = takewhile(lambda folder: "=" in folder[1:], innermost_first)
    pairs = [folder.split("=", 1) for folder in folders]
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in reversed(pairs)}


def _json_batches(file: InputFile, score: HeaderScore) -> Iterator[InputBatch]:
    return _in_batches(_json_records(file, RecordFinder(score)))


def _json_records(file: InputFile, finder: RecordFinder) -> Iterator[NestedRecord | Reject]:
    """Yields the records of a JSON or JSON Lines file, and a reject for each line that cannot be read.

    A file that is one document has no line for each record, so there a record's position serves as its line.
    """
    values = json_records(file, dict[str, Any] | list[dict[str, Any]])
    first_values = list(islice(values, 2))
    is_one_document = len(first_values) == 1
    for line, value in chain(first_values, values):
        try:
            records: list[Any] = [value] if isinstance(value, Reject) else list(finder.records(value, line))
        except RecursionError:
            records = [Reject(line, "nested too deeply")]
        if is_one_document and len(records) > 1:
            records = [record._replace(line=number) for number, record in enumerate(records, 1)]
        yield from records


def _in_batches(records: Iterable[NestedRecord | Reject]) -> Iterator[InputBatch]:
    """Groups records into batches. A record and the replies nested in it always go into the same batch."""
    pending: list[NestedRecord | Reject] = []
    for record in records:
        if len(pending) >= _RECORDS_IN_BATCH and (isinstance(record, Reject) or not record.depth):
            yield as_batch(pending)
            pending = []
        pending.append(record)
    if pending:
        yield as_batch(pending)


def _arrow_batches(file: InputFile, score: HeaderScore) -> Iterator[InputBatch]:
    """Yields the batches of a Parquet file or a Delta table. Rows that may hold nested records are read like JSON."""
    finder = RecordFinder(score)
    for batch in numbered(delta_tables.scan(file.place) if file.is_delta_table else _parquet_batches(file)):
        cells: Any = batch.cells
        if score(batch.names) and not any(map(_may_hold_records, cells.schema)):
            yield batch
            continue
        rows = zip(cells.to_pylist(maps_as_pydicts="lossy"), batch.lines.tolist(), strict=True)
        yield from _in_batches(chain.from_iterable(finder.records(row, line) for row, line in rows))


def _may_hold_records(column: pa.Field) -> bool:
    is_replies = pa.types.is_nested(column.type) and is_named_like_replies(column.name)
    return is_replies or pa.types.is_map(column.type)


def numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[InputBatch]:
    """Yields Arrow batches as input batches, in which a row's position, counted from 1, serves as its line."""
    first_line = 1
    for batch in filter(len, batches):
        # Arrow has few functions for the string views that delta-rs gives.
        plain_fields = [
            column.with_type(pa.string()) if column.type == pa.string_view() else column for column in batch.schema
        ]
        yield InputBatch(pa.table(batch).cast(pa.schema(plain_fields)), np.arange(first_line, first_line + len(batch)))
        first_line += len(batch)


def _parquet_batches(file: InputFile) -> Iterator[pa.RecordBatch]:
    """Yields the rows of a Parquet file. Raises if it is truncated or damaged."""
    try:
        with file.open() as raw:
            yield from pq.ParquetFile(raw, coerce_int96_timestamp_unit="us").iter_batches(BATCH_ROWS)
    except (pa.ArrowException, OSError) as error:
        raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error
