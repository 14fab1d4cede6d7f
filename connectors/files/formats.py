"""Finds a file's format from its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain, islice
from zipfile import BadZipFile, ZipFile

from threadsift.connectors.files.streams import InputFile
from threadsift.errors import ThreadsiftError

_FIRST_LINES = 30
_UNSUPPORTED_BY_MAGIC = {
    b"%PDF": "a PDF",
    b"SQLite format": "a SQLite database",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
    b"Obj\1": "an Avro file",
    b"ARROW1": "an Arrow file",
}
# A line of a WhatsApp export starts like `25/03/24, 14:30 - ` or `[25/03/24, 14:30:00] `.
_WHATSAPP = re.compile(rb"\W*\d{1,4}[/.-]\d\d?[/.-]\d{2,4},? \d\d?[:.]\d\d[^-\],;]*(\]| -) ")
_MARKUP = re.compile(rb"<(\?xml|!doctype|[\w:]+(\s+[\w:]+=|>\s*(<|$)))|<html", re.IGNORECASE)


class FileFormat(Enum):
    """These are the kinds of file that threadsift reads."""

    CSV = auto()
    JSON = auto()
    PARQUET = auto()
    DELTA = auto()
    EXCEL = auto()
    ZIP = auto()
    TAR = auto()


def format_of(file: InputFile) -> FileFormat:
    """Returns the file's format, judged by its first bytes or lines. Raises if it is empty or unsupported."""
    if file.is_delta_table:
        return FileFormat.DELTA
    head = next(file.blocks(), b"")
    if head.startswith(b"PAR1"):
        return FileFormat.PARQUET
    if head.startswith(b"\xd0\xcf\x11\xe0"):  # The older .xls format.
        return FileFormat.EXCEL
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip_format(file)
    if head[257:263] in (b"ustar\0", b"ustar "):
        return FileFormat.TAR
    for magic, kind in _UNSUPPORTED_BY_MAGIC.items():
        if head.startswith(magic):
            raise _unsupported_error(file, kind)
    return _text_format(file)


def _text_format(file: InputFile) -> FileFormat:
    """Tells JSON from CSV by the first lines that are not blank."""
    stripped_lines = (line.strip(b"\0 \t\r") for line in chain.from_iterable(file.lines()))
    lines = list(islice(filter(None, stripped_lines), _FIRST_LINES))
    if not lines:
        raise ThreadsiftError(f"{file.place} is empty.")
    if _MARKUP.match(lines[0]):
        raise _unsupported_error(file, "XML or HTML")
    if _WHATSAPP.match(lines[0]):
        raise _unsupported_error(file, "a WhatsApp chat")
    opens_as_json = re.match(rb"\{|\[\s*([{\[]|$)", lines[0])
    # A JSON file may start with a stray line, such as a log message. It must not be read as CSV, where a line such as
    # `"text": {` could pass for a header.
    json_line_count = sum(line.startswith(b'{"') for line in lines)
    goes_on_as_json = 2 * json_line_count >= len(lines) or lines[1:2] == [b"{"]
    return FileFormat.JSON if opens_as_json or goes_on_as_json else FileFormat.CSV


@contextmanager
def opened_zip(file: InputFile) -> Iterator[ZipFile]:
    """Opens the file as a ZIP archive. Raises if it is truncated or damaged."""
    with file.open() as raw:
        try:
            archive = ZipFile(raw)
        except (BadZipFile, OSError, ValueError) as error:
            raise ThreadsiftError(f"{file.place} is truncated or damaged ({error}). Copy it again.") from error
        yield archive


def _zip_format(file: InputFile) -> FileFormat:
    """Tells a plain ZIP archive from an Excel workbook, which is a ZIP archive too."""
    with opened_zip(file) as archive:
        names = set(archive.namelist())
    if "xl/workbook.xml" in names:
        return FileFormat.EXCEL
    if names & {"mimetype", "[Content_Types].xml"}:
        raise _unsupported_error(file, "an office document other than .xlsx or .xls")
    return FileFormat.ZIP


def _unsupported_error(file: InputFile, kind: str) -> ThreadsiftError:
    """Returns the error for a file of a `kind` that cannot be read, such as "a PDF"."""
    return ThreadsiftError(
        f"{file.place} is {kind}, which threadsift does not read. It reads CSV, TSV, Excel, JSON, JSON Lines, "
        "Parquet and Delta tables, and ZIP and tar archives of files."
    )
