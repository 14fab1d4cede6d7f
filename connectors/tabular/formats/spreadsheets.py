"""Reads Excel workbooks. Each visible sheet that has a header is a table.

The argument `score` finds the header: it counts the cells of a row that name a wanted field, such as the text.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import islice
from typing import IO
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from threadsift.connectors.files.archives import check_zip
from threadsift.connectors.files.formats import opened_zip
from threadsift.connectors.files.streams import BLOCK, InputFile
from threadsift.connectors.tabular.formats.table import (
    BATCH_ROWS,
    HEADER_WITHIN_LINES,
    HeaderScore,
    InputBatch,
    InputTable,
    NoHeader,
    data_batch,
    find_header,
)
from threadsift.errors import ThreadsiftError
from threadsift.log import log

# These limits are needed because a sheet is held in memory as a whole, with its empty cells.
LARGEST_FILE = 100 * 2**20
LARGEST_UNPACKED = 2**30
MOST_CELLS = 30_000_000
_CELL_ADDRESS = re.compile(rb"""\br\s*=\s*["']([A-Za-z]{0,9})(\d{1,12})["']""")  # As in `<c r="B12">`.
_EXACT_DIGITS = 15  # Excel rounds longer numbers.


def workbook_tables(file: InputFile, score: HeaderScore) -> Iterator[InputTable]:
    """Yields a table for each visible sheet with a header, and warns of the others. Raises if no sheet has one."""
    with _explaining_errors(file):
        _check_size(file)
        with file.open() as raw:
            workbook = CalamineWorkbook.from_filelike(BytesIO(raw.read()))
    header_errors: list[NoHeader] = []
    has_table = False
    for name in (sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
        with _explaining_errors(file):
            sheet = workbook.get_sheet_by_name(name)
        place = f"{file.place}, sheet {name}"
        if not sheet.start:  # The sheet is empty.
            continue
        first_used_row, _ = sheet.start
        first_rows = list(islice(_rows_as_text(file, sheet), first_used_row + HEADER_WITHIN_LINES))
        try:
            header_index = find_header(place, first_rows, score)
        except NoHeader as error:
            header_errors.append(error)
            continue
        has_table = True
        yield InputTable(place, "Excel", partial(_batches, file, sheet, first_rows[header_index], header_index + 1))
    if not has_table:
        raise header_errors[0] if header_errors else ThreadsiftError(f"{file.place} is empty.")
    for header_error in header_errors:
        log.warning("Passing over %s, which has no column to read", header_error.place)


def _batches(file: InputFile, sheet: CalamineSheet, header: list[str], lines_above: int) -> Iterator[InputBatch]:
    """Yields the sheet's rows in batches, after skipping `lines_above` rows, of which the header is the last."""
    data_rows = islice(_rows_as_text(file, sheet), lines_above, None)
    line = lines_above + 1
    while rows := list(islice(data_rows, BATCH_ROWS)):
        columns = [pa.array([cell or None for cell in column], pa.string()) for column in zip(*rows, strict=True)]
        yield data_batch(pa.table(columns, names=header), np.arange(line, line + len(rows)), [])
        line += len(rows)


def _rows_as_text(file: InputFile, sheet: CalamineSheet) -> Iterator[list[str]]:
    """Yields each row of the sheet, with every cell as a string."""
    with _explaining_errors(file):
        for cells in sheet.iter_rows():
            yield [_number_as_text(cell) if type(cell) is float else str(cell) for cell in cells]


def _number_as_text(cell: float) -> str:
    """Returns a number, which Excel stores as a float, as text.

    A number so long that Excel has rounded it is written with an exponent, so that it cannot be mistaken for an id.
    """
    if abs(cell) >= 10**_EXACT_DIGITS:
        return f"{cell:.14E}"
    return str(int(cell) if cell.is_integer() else cell)


def _check_size(file: InputFile) -> None:
    """Checks that the workbook is small enough to be loaded into memory."""
    if file.size > LARGEST_FILE:
        raise _too_large_error(file, f"is over {LARGEST_FILE >> 20} MiB")
    if not next(file.blocks()).startswith(b"PK"):  # The older format, which is no ZIP, holds at most 17 million cells.
        return
    with opened_zip(file) as archive:
        check_zip(file, archive)
        if sum(info.file_size for info in archive.infolist()) > LARGEST_UNPACKED:
            raise _too_large_error(file, f"unpacks to over {LARGEST_UNPACKED >> 30} GiB")
        for info in archive.infolist():
            with archive.open(info) as part:
                _check_span(file, part)


def _check_span(file: InputFile, part: IO[bytes]) -> None:
    """Checks that the rows times the columns of one XML part of the workbook come to at most `MOST_CELLS`.

    A tiny file can hold one cell far from A1. The size that a sheet declares in its `dimension` element can't be
    trusted, so the cells' addresses are scanned.
    """
    height = 1
    width = 1
    window = b""
    while block := part.read(BLOCK):
        window = window[-64:] + block  # The overlap catches an address that is split between two blocks.
        addresses = _CELL_ADDRESS.findall(window)
        if addresses:
            letters, numbers = zip(*addresses, strict=True)
            height = max(height, *map(int, set(numbers)))
            width = max(width, *map(_column_number, set(letters)))
        if height * width > MOST_CELLS:
            raise _too_large_error(file, f"has a sheet that spans over {MOST_CELLS:,} cells")


def _column_number(letters: bytes) -> int:
    """Returns the number of the column with these letters: A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _too_large_error(file: InputFile, how: str) -> ThreadsiftError:
    return ThreadsiftError(f"{file.place} {how}, the limit for a spreadsheet. Save it as CSV.")


@contextmanager
def _explaining_errors(file: InputFile) -> Iterator[None]:
    """Turns the errors of an unreadable workbook into one that tells the user what to do."""
    try:
        yield
    except BaseException as error:
        # A panic in Rust, as at an impossible date, is no Exception, and its class cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not is_panic and not isinstance(error, CalamineError | BadZipFile | ZlibError | EOFError | RuntimeError):
            raise
        raise ThreadsiftError(
            f"{file.place} is damaged, has a password or is no Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
