"""Writes rows for people and other programs. In every format, what somebody wrote stays text."""

import csv
import io
import re
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import StrEnum
from itertools import islice
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from threadsift.log import log

MOST_ROWS_SHOWN = 1000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMBERS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal  # DuckDB sums integers as decimals.
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def _rows(reader: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in reader:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def write_table(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    rows = [[_shown(value) for value in row] for row in islice(_rows(reader), MOST_ROWS_SHOWN + 1)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for place, field in enumerate(reader.schema):
        is_number = any(is_one(field.type) for is_one in _NUMBERS)
        widest = max(map(len, [field.name, *(row[place] for row in rows)]))
        table.add_column(
            Text(field.name), justify="right" if is_number else "left", overflow="fold", min_width=min(widest, 20)
        )
    for row in rows[:MOST_ROWS_SHOWN]:
        table.add_row(*map(Text, row))
    needed = sum((column.min_width or 0) + 3 for column in table.columns)
    drawn = io.StringIO()
    Console(file=drawn, width=max(shutil.get_terminal_size((120, 0)).columns, needed)).print(table)
    sink.write(re.sub(r" +\n", "\n", drawn.getvalue()).encode())
    if len(rows) > MOST_ROWS_SHOWN:
        log.warning("Showing the first %d rows. --format csv, json or parquet gives all.", MOST_ROWS_SHOWN)


def _shown(value: Any) -> str:
    """Control characters in a comment would otherwise drive the reader's terminal."""
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "NULL" if value is None else _CONTROLS.sub(" ", str(value))


def write_csv(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    text = io.TextIOWrapper(sink, encoding="utf-8", newline="")
    try:
        writer = csv.writer(text)
        writer.writerow(reader.schema.names)
        writer.writerows(map(_cell, row) for row in _rows(reader))
    finally:
        text.detach()


def _cell(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from running a comment as a formula."""
    if isinstance(value, list | dict | bool):
        return _encode(value).decode()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_json(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    """One array, with a row on each line."""
    names = reader.schema.names
    keys = [name if name not in names[:place] else f"{name}_{place}" for place, name in enumerate(names)]
    sink.write(b"[")
    for number, row in enumerate(_rows(reader)):
        sink.write((b",\n" if number else b"\n") + _encode(dict(zip(keys, row, strict=True))))
    sink.write(b"\n]\n")


def write_parquet(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    with pq.ParquetWriter(sink, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)


WRITERS: dict[Format, Callable[[pa.RecordBatchReader, IO[bytes]], None]] = {
    Format.table: write_table,
    Format.csv: write_csv,
    Format.json: write_json,
    Format.parquet: write_parquet,
}
