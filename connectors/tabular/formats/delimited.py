"""Reads CSV and TSV files, as spreadsheets, Spark and plain scripts write them. PyArrow parses a block at a time."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from threadsift.connectors.files.streams import LONGEST_LINE, InputFile
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.formats.encodings import with_encoding
from threadsift.connectors.tabular.formats.quoting import Dialect, Quoting, complete_records, without_padding
from threadsift.connectors.tabular.formats.table import (
    HEADER_WITHIN_LINES,
    HeaderScore,
    InputBatch,
    InputTable,
    data_batch,
    find_header,
)
from threadsift.errors import ThreadsiftError

BLOCK_BYTES = 8 * 2**20
_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # For a file with one column, in which a comma is text.
_BAD_BYTE = "\ufdd0"  # This replaces each byte that is not UTF-8. Unicode reserves it for a program's own use.
_BACKSLASH = re.compile(rb'\\(?P<escaped>["\\])?')
_UNDECODED_BYTE = "[\udc80-\udcff]"  # The error handler `surrogateescape` decodes each bad byte to one of these.


def delimited_table(file: InputFile, score: HeaderScore, is_preview: bool) -> InputTable:
    """Finds the file's encoding, header and separator, and returns a table that reads its records in batches.

    `score` counts the wanted columns among a line's cells, which shows the header and its separator. For a preview,
    only the start of the file is used to tell its encoding.
    """
    file = with_encoding(file, is_preview)
    first_block = next(_blocks(file, 2**20))
    first_lines = [line.decode(errors="replace") for line in first_block.split(b"\n", HEADER_WITHIN_LINES)[:-1]]
    splits = [_best_split(line, score) for line in first_lines]
    header_index = find_header(file.place, [names for _, names in splits], score)
    separator, header = splits[header_index]
    header_line = first_lines[header_index]
    separator_count = header_line.count(separator)
    # In a padded file a space follows every separator, as in `id, author, text`.
    is_padded = separator_count > 0 and header_line.count(f"{separator} ") == separator_count
    dialect = Dialect(header, header_index + 1, separator if len(header) > 1 else _NO_SEPARATOR, is_padded)
    description = f"CSV with {_SEPARATORS[separator]}, {str(file.encoding).upper()}"
    return InputTable(file.place, description, partial(_batches, file, dialect))


def _best_split(line: str, score: HeaderScore) -> tuple[str, list[str]]:
    """Tries each separator on a line, and returns the best one with the cells that it gives.

    The best is the one whose cells score highest as a header. A tie goes to the one that gives more cells.
    """
    cells_by_separator: dict[str, list[str]] = {}
    for separator in _SEPARATORS:
        reader = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
        cells_by_separator[separator] = next(reader, [])

    def rank(separator: str) -> tuple[int, int]:
        cells = cells_by_separator[separator]
        field_count = score(cells) if len(cells) > 1 else 0
        return field_count, len(cells)

    best = max(_SEPARATORS, key=rank)
    return best, cells_by_separator[best]


def _blocks(file: InputFile, size: int) -> Iterator[bytes]:
    """Yields whole lines, about `size` bytes at a time. Every kind of line end becomes a line feed."""
    pieces: list[bytes] = []
    for chunk in file.chunks():
        pieces += [_with_line_feeds(chunk.content), b"\n"]
        if sum(map(len, pieces)) >= size:
            yield b"".join(pieces)
            pieces = []
    if pieces:
        yield b"".join(pieces)


def _with_line_feeds(lines: bytes) -> bytes:
    """Returns the lines with each CR or CRLF turned into a line feed.

    `InputFile.chunks` has cut off the final line feed, and the caller adds one back. So a CR at the very end, which is
    the rest of that line ending, is dropped.
    """
    if b"\r" not in lines:
        return lines
    codes = np.frombuffer(lines, np.uint8)
    codes_after_cr = codes[1:][codes[:-1] == ord("\r")]
    is_every_cr_in_crlf = (codes_after_cr == ord("\n")).all()
    if is_every_cr_in_crlf:
        return lines.replace(b"\r", b"")  # This is far quicker than looking for both characters.
    return lines.removesuffix(b"\r").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _batches(file: InputFile, dialect: Dialect) -> Iterator[InputBatch]:
    """Yields a batch for each block of the file below its header, or one empty batch if it has no records."""
    blocks = _blocks(file, BLOCK_BYTES)
    first_block = next(blocks).split(b"\n", dialect.lines_above)[-1]  # Only the part below the header.
    first_line = dialect.lines_above + 1
    line = first_line
    rest = b""  # The start of a record that goes on in the next block.
    for block in chain([first_block], blocks, [None]):  # None marks the end of the file.
        content = rest + (block or b"")
        # A quoted cell may stay open for the next block, unless the file ends or its record is already too long.
        must_close_quotes = block is None or len(rest) > LONGEST_LINE
        quoting, end = complete_records(content, dialect, must_close_quotes)
        if quoting is None:  # No quoting style fits, and `end` is where the first bad record starts.
            line += content.count(b"\n", 0, end)
            raise ThreadsiftError(
                f"{file.place}, line {line}: a quotation mark is stray or never closed. "
                'A cell that holds one must be quoted, with each inner mark doubled: "he said ""no""".'
            )
        dialect = replace(dialect, quoting=quoting)
        records = content[:end]
        rest = content[end:]
        if records:
            batch, line = _parse_batch(records, dialect, line)
            yield batch
    if line == first_line:
        schema = pa.schema((name, pa.string()) for name in dialect.header)
        yield InputBatch(schema.empty_table(), np.zeros(0, np.int64))


def _parse_batch(records: bytes, dialect: Dialect, first_line: int) -> tuple[InputBatch, int]:
    """Returns whole records as a batch, and the number of the line after them.

    A record is rejected if it does not fit the header, or has a byte that is not UTF-8.
    """
    is_utf8 = _is_utf8(records)
    if not is_utf8:
        records = re.sub(_UNDECODED_BYTE, _BAD_BYTE, records.decode(errors="surrogateescape")).encode()
    if dialect.is_padded:
        records = without_padding(records, dialect)
    if dialect.quoting is Quoting.BACKSLASH:
        records = _BACKSLASH.sub(_escape_literal_backslash, records)
    cells, wrong_widths, line_breaks = _parse_cells(records, dialect)
    # A record takes up one line, and one more for each line break inside its cells. From line 2, records with 0, 2 and
    # 0 breaks end on lines 2, 5 and 6, and so start on lines 2, 3 and 6.
    end_lines = first_line + np.arange(len(cells)) + np.cumsum(line_breaks)
    start_lines = end_lines - line_breaks
    next_line = first_line + len(cells) + int(line_breaks.sum())

    reasons = {row: f"{width} cells under a header of {len(dialect.header)}" for row, width in wrong_widths.items()}
    if not is_utf8:
        for column in cells.columns:
            damaged_rows = np.flatnonzero(pc.match_substring(column, _BAD_BYTE).fill_null(False))
            reasons |= dict.fromkeys(damaged_rows, "not UTF-8, unlike most lines; pass --encoding")
    rejects = [Reject(int(start_lines[row]), reason) for row, reason in sorted(reasons.items())]
    if rejects:
        kept_rows = np.delete(np.arange(len(cells)), list(reasons))
        cells = cells.take(kept_rows)
        start_lines = start_lines[kept_rows]
    return data_batch(cells.rename_columns(dialect.header), start_lines, rejects), next_line


def _escape_literal_backslash(match: re.Match[bytes]) -> bytes:
    """Returns an escape sequence unchanged, and any other backslash doubled.

    Spark escapes only quotation marks and backslashes, so any other backslash is text. PyArrow would drop it.
    """
    if match["escaped"]:
        return match.group()
    return rb"\\"


def _is_utf8(content: bytes) -> bool:
    """Tells whether the bytes are valid UTF-8. Arrow checks them without the copy that decoding would make."""
    try:
        offsets = pa.py_buffer(np.array([0, len(content)]))  # The array has one string, which is all of `content`.
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(content)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _parse_cells(records: bytes, dialect: Dialect) -> tuple[pa.Table, dict[int, int], np.ndarray]:
    """Parses whole records, and returns three things.

    1. A table with a row for each record, whose columns are named "0", "1" and so on.
    2. The number of cells in each record that does not fit the header, by its row.
    3. For each row, the number of line breaks inside its cells.
    """
    names = [str(number) for number in range(len(dialect.header))]
    ragged: dict[int, str] = {}  # The text of each record with more or fewer cells than the header, by its row.

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    cells = pyarrow.csv.read_csv(
        pa.BufferReader(records),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(records) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=False if dialect.quoting is Quoting.NONE else '"',
            escape_char="\\" if dialect.quoting is Quoting.BACKSLASH else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    wrong_widths: dict[int, int] = {}
    if ragged:
        cells, wrong_widths = _with_ragged_rows(cells, ragged, dialect)
    line_breaks = np.zeros(len(cells), np.int64)
    for column in cells.columns:
        line_breaks += _count_line_breaks(column.combine_chunks())
    for row, text in ragged.items():
        line_breaks[row] = text.count("\n")
    return cells, wrong_widths, line_breaks


def _count_line_breaks(column: pa.StringArray) -> np.ndarray:
    """Counts the line breaks in each cell, several times as fast as Arrow's `count_substring`."""
    # Arrow stores all cells end to end in `content`. Cell i runs from byte `cell_bounds[i]` to `cell_bounds[i + 1]`.
    _, offsets, content = column.buffers()
    cell_bounds = np.frombuffer(offsets, np.int32)[column.offset : column.offset + len(column) + 1]
    break_positions = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    breaks_before_bound = np.searchsorted(break_positions, cell_bounds)
    return np.diff(breaks_before_bound)


def _with_ragged_rows(cells: pa.Table, ragged: dict[int, str], dialect: Dialect) -> tuple[pa.Table, dict[int, int]]:
    """Parses the records that PyArrow skipped for their width, and puts them back in their places among the rows.

    Returns the completed table and, by row, the number of cells in each record that does not fit the header. A record
    fits if it is blank, if its extra cells are empty, or if it lacks only columns that have no name.
    """
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(
        io.StringIO("\n".join(ragged.values()) + "\n"),
        delimiter=dialect.separator,
        escapechar="\\" if dialect.quoting is Quoting.BACKSLASH else None,
        quoting=csv.QUOTE_NONE if dialect.quoting is Quoting.NONE else csv.QUOTE_MINIMAL,
    )
    wrong_widths: dict[int, int] = {}
    records: list[dict[str, str]] = []
    for row, values in zip(ragged, reader, strict=True):
        is_blank = not "".join(values).strip()
        has_extra_values = any(values[len(dialect.header) :])
        lacks_named_columns = any(dialect.header[len(values) :])
        if not is_blank and (has_extra_values or lacks_named_columns):
            wrong_widths[row] = len(values)
        records.append(dict(zip(cells.column_names, values, strict=False)))
    all_rows = pa.concat_tables([cells, pa.Table.from_pylist(records, cells.schema)])
    # The ragged rows are now at the end. `positions` says where each row of `all_rows` belongs.
    regular_positions = np.delete(np.arange(len(all_rows)), list(ragged))
    positions = np.concatenate([regular_positions, list(ragged)])
    return all_rows.take(np.argsort(positions)), wrong_widths
