"""Writes rows as a table for the terminal, or as CSV, JSON or Parquet.

Comments are untrusted, so their text is escaped: it cannot send control codes to a terminal or run as a formula.
"""

import io
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.errors import UsageError
from threadsift.log import log, printable
from threadsift.tables.queries.csv_output import write_csv
from threadsift.tables.queries.json_output import as_json

MOST_ROWS_SHOWN = 1000


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    jsonl = "jsonl"
    parquet = "parquet"


FORMAT_BY_SUFFIX = {
    ".csv": OutputFormat.csv,
    ".json": OutputFormat.json,
    ".jsonl": OutputFormat.jsonl,
    ".ndjson": OutputFormat.jsonl,
    ".parquet": OutputFormat.parquet,
}


def format_for(out: Path | None) -> OutputFormat:
    """Returns the format that the output file's suffix stands for, or else that of a table for the terminal."""
    suffix = out.suffix.lower() if out else ""
    return FORMAT_BY_SUFFIX.get(suffix, OutputFormat.table)


def _rows(reader: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in reader:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def write_table(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    """Draws the first `MOST_ROWS_SHOWN` rows as a table for the terminal, and warns if there are more."""
    # Rich takes a tenth of a second to import, and only this format needs it.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # One row more than is shown tells whether any are left out.
    rows = [list(map(_cell_text, row)) for row in islice(_rows(reader), MOST_ROWS_SHOWN + 1)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, field in enumerate(reader.schema):
        widest = max(map(len, [field.name, *(row[index] for row in rows)]))
        table.add_column(
            Text(printable(field.name)),
            justify="right" if _is_number(field.type) else "left",
            overflow="fold",
            min_width=min(widest, 20),
        )
    for row in rows[:MOST_ROWS_SHOWN]:
        table.add_row(*map(Text, row))
    needed_width = sum((column.min_width or 0) + 3 for column in table.columns)
    terminal_width = shutil.get_terminal_size((120, 0)).columns
    drawn = io.StringIO()
    Console(file=drawn, width=max(terminal_width, needed_width)).print(table)
    without_trailing_spaces = re.sub(r"(?<! ) +\n", "\n", drawn.getvalue())
    sink.write(without_trailing_spaces.encode())
    if len(rows) > MOST_ROWS_SHOWN:
        log.warning("Showing the first %d rows. --format csv, json or parquet gives all.", MOST_ROWS_SHOWN)


def _is_number(kind: pa.DataType) -> bool:
    # DuckDB sums integers as decimals.
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _cell_text(value: Any) -> str:
    """Returns a value as the terminal's table shows it: floats to four decimals, and no control characters."""
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "NULL" if value is None else printable(str(value))


def write_json(reader: pa.RecordBatchReader, sink: IO[bytes], format: OutputFormat = OutputFormat.json) -> None:
    """Writes each row as a JSON object. A column whose name is repeated gets its position as a suffix."""
    names = reader.schema.names
    keys = [name if name not in names[:index] else f"{name}_{index}" for index, name in enumerate(names)]
    write_json_records((dict(zip(keys, row, strict=True)) for row in _rows(reader)), sink, format)


def write_json_records(records: Iterable[dict[str, Any]], sink: IO[bytes], format: OutputFormat) -> None:
    """Writes a record on each line. For `json`, they are in one array."""
    lines = (as_json(record).encode() for record in records)
    if format is OutputFormat.jsonl:
        sink.writelines(line + b"\n" for line in lines)
        return
    sink.write(b"[")
    sink.writelines((b",\n" if number else b"\n") + line for number, line in enumerate(lines))
    sink.write(b"\n]\n")


def write_parquet(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    with pq.ParquetWriter(sink, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)


WRITERS: dict[OutputFormat, Callable[[pa.RecordBatchReader, IO[bytes]], None]] = {
    OutputFormat.table: write_table,
    OutputFormat.csv: write_csv,
    OutputFormat.json: write_json,
    OutputFormat.jsonl: partial(write_json, format=OutputFormat.jsonl),
    OutputFormat.parquet: write_parquet,
}


def check_output(out: Path | None, warehouse: str | None, format: OutputFormat | None = None) -> None:
    """Checks, before any work is done, that the result can and may be written to `out`."""
    if not out:
        if format == OutputFormat.parquet and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal: add --out FILE.")
    elif out.is_dir():
        raise UsageError(f"{out} is a folder. Give --out a file.")
    elif warehouse and out.resolve().is_relative_to(warehouse) and not _is_beside_tables(out.resolve(), warehouse):
        raise UsageError(f"{out} is inside the warehouse, where it could replace a table's file. Choose another place.")


def _is_beside_tables(out: Path, warehouse: str) -> bool:
    """Returns whether `out` is in the warehouse's top folder, with a suffix that none of its own files there has."""
    return out.parent == Path(warehouse) and out.suffix in (".html", ".csv", ".parquet")


@contextmanager
def open_output(out: Path | None) -> Iterator[IO[bytes]]:
    """Yields standard output, or a file that replaces `out` only once it is written whole."""
    if not out:
        yield sys.stdout.buffer
    elif out.exists() and not out.is_file():  # A pipe or a device, such as /dev/stdout.
        with out.open("wb") as sink:
            yield sink
    else:
        with storage.replacing(str(out.resolve()), uuid.uuid4().hex) as sink:
            yield sink


def write_rows(reader: pa.RecordBatchReader, format: OutputFormat, out: Path | None) -> None:
    """Writes the rows in `format` to the file `out`, or to standard output if that is None."""
    with open_output(out) as sink:
        WRITERS[format](reader, sink)
