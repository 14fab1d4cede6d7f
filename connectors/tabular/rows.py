"""Rows of CSV, TSV, JSON Lines and Parquet files, as people really save them."""

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import LONGEST_LINE, InputFile
from threadsift.connectors.records import Reject
from threadsift.errors import ThreadsiftError

Rows = Iterator[tuple[int, dict[str, Any] | Reject]]
FieldsIn = Callable[[Sequence[str]], Collection[str]]
HEADER_WITHIN_LINES = 30
_SEPARATORS = ",\t;|"
_NOT_TABLES = {b"PK\3\4": "a ZIP or Excel file", b"\xd0\xcf\x11\xe0": "an Excel file", b"%PDF": "a PDF"}


def container(file: InputFile) -> str:
    """`parquet`, `json` or `delimited`, told from the content."""
    head = next(file.blocks(), b"")
    if head.startswith(b"PAR1"):
        return "parquet"
    if kind := _NOT_TABLES.get(head[:4]):
        raise ThreadsiftError(f"{file.place} is {kind}. Unpack it, or save it as CSV in UTF-8.")
    content = (line.strip(b"\0 \t\r") for line in chain.from_iterable(file.lines()))
    first = list(islice(filter(None, content), HEADER_WITHIN_LINES))
    if not first:
        raise ThreadsiftError(f"{file.place} is empty.")
    opens_as_json = first[0].startswith((b"{", b"[{")) or first[0] == b"["
    # Lines of JSON under a stray one are not a table, though `"text": {` could pass for a header.
    goes_on_as_json = 2 * sum(line.startswith(b'{"') for line in first) >= len(first) or first[1:2] == [b"{"]
    return "json" if opens_as_json or goes_on_as_json else "delimited"


def table_rows(file: InputFile, fields_in: FieldsIn) -> Rows:
    """Each row by column name, with its line. `fields_in` tells a header from a title above it."""
    kind = container(file)
    return (
        _parquet(file) if kind == "parquet" else json_records(file) if kind == "json" else _delimited(file, fields_in)
    )


def _parquet(file: InputFile) -> Rows:
    try:
        with file.open() as raw:
            batches = pq.ParquetFile(raw, coerce_int96_timestamp_unit="us").iter_batches(5_000)
            for number, row in enumerate(chain.from_iterable(map(_as_dictionaries, batches)), 1):
                yield number, Reject(number, "time is not between 1970 and 2100") if row is None else row
    except (pa.ArrowException, OSError) as error:
        raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error


def _as_dictionaries(batch: pa.RecordBatch) -> list[dict[str, Any] | None]:
    """None for a row with a time that Python cannot hold, as one in the wrong unit often is."""
    try:
        return list(batch.to_pylist())
    except OverflowError:
        half = len(batch) // 2
        return _as_dictionaries(batch[:half]) + _as_dictionaries(batch[half:]) if half else [None]


def _delimited(file: InputFile, fields_in: FieldsIn) -> Rows:
    above, separator, header = _find_header(file, fields_in)
    lines = islice(_text_lines(file), above, None)
    if len(header) == 1:
        separator = ","
    csv.field_size_limit(LONGEST_LINE)
    # Strict, or a stray quotation mark would swallow the rows after it without a word.
    reader, line = csv.reader(lines, delimiter=separator, strict=True), above + 1
    if separator == "\t" and not _quotes_are_syntax(file, above):
        reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    try:
        for cells in reader:
            if len(header) == 1:  # With one column, nothing separates anything.
                cells = [",".join(cells)]
            if any(cell.strip() for cell in cells) and cells != header:
                if any(cells[len(header) :]) or len(cells) < len(header) - header.count(""):
                    yield line, Reject(line, f"{len(cells)} cells under a header of {len(header)}")
                else:
                    yield line, dict(zip(header, cells, strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ThreadsiftError(
            f"{file.place}, line {line}: a quotation mark is stray or never closed ({error}). "
            'A cell that holds one must be quoted, with each inner mark doubled: "he said ""no""".'
        ) from error


def _quotes_are_syntax(file: InputFile, above: int) -> bool:
    """Spreadsheets quote the cells of a TSV as they do in CSV. Other programs write quotation marks as they come."""
    try:
        for _ in csv.reader(islice(_text_lines(file), above, None), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True


def _find_header(file: InputFile, fields_in: FieldsIn) -> tuple[int, str, list[str]]:
    """Its line number, its separator and its names. A title can pass for a header, so one with several fields wins."""
    splits = [
        (number, separator, next(csv.reader([line[:100_000]], delimiter=separator), []))
        for number, line in enumerate(islice(_text_lines(file), HEADER_WITHIN_LINES), 1)
        for separator in _SEPARATORS
    ]
    splits.sort(key=lambda split: (split[0], -len(split[2])))
    headers = [split for split in splits if "text" in fields_in(split[2])]
    if not headers:
        raise no_text_column(file, splits[0][2])
    number, separator, names = next((split for split in headers if len(fields_in(split[2])) > 1), headers[0])
    if repeated := {name for name in names if names.count(name) > 1 and name.strip()}:
        raise ThreadsiftError(f"{file.place} has more than one column named {repeated.pop()!r}.")
    return number, separator, names


def no_text_column(file: InputFile, names: Sequence[str]) -> ThreadsiftError:
    # What is not shaped like column names may be somebody's comment, and errors are stored in `runs`.
    shown = [name for name in names if name.replace("-", "_").replace(" ", "_", 2).isidentifier() and len(name) < 30]
    return ThreadsiftError(
        f"{file.place} is no known kind of dump, nor a table with a text column"
        + (f" (it has {', '.join(shown[:15])})" if shown and len(shown) > len(names) / 2 else "")
        + ". Name the column with --column text=NAME."
    )


def _text_lines(file: InputFile) -> Iterator[str]:
    """Every kind of line end reads as a line feed, inside a cell too."""
    pieces = (piece for lines in file.lines() for line in lines for piece in line.removesuffix(b"\r").split(b"\r"))
    for number, piece in enumerate(pieces, 1):
        try:
            yield piece.decode() + "\n"
        except UnicodeDecodeError as error:
            raise ThreadsiftError(
                f"{file.place}, line {number}, is not UTF-8. Save it as UTF-8, or pass --encoding "
                "(Excel on Windows writes windows-1252)."
            ) from error
