"""Checks the quotation marks of a CSV file. PyArrow would let a stray one swallow the rows after it unnoticed."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cache


class Quoting(Enum):
    """How a quotation mark inside a cell is written. The value matches the inside of a quoted cell."""

    DOUBLED = rb'(?:[^"]++|"")*+'
    BACKSLASH = rb'(?:[^"\\]++|\\.|"")*+'
    NONE = b""


@dataclass(frozen=True)
class Dialect:
    header: list[str]
    lines_above: int  # The header's included.
    separator: str
    is_padded: bool  # Whether a space follows each separator.
    quoting: Quoting = Quoting.DOUBLED  # That of the records so far.


def complete_records(content: bytes, dialect: Dialect, is_last: bool) -> tuple[Quoting | None, int]:
    """Returns the quoting under which `content` is well formed, and where its last complete record ends.

    Where there is none, it returns where the first bad record starts. Unless it `is_last`, a cell may still be open.
    """
    if dialect.quoting is Quoting.NONE or b'"' not in content:
        return dialect.quoting, len(content)
    is_tsv = dialect.separator == "\t"
    ends = []
    for quoting in dict.fromkeys([dialect.quoting, Quoting.DOUBLED, Quoting.BACKSLASH]):
        records, open_record = _patterns(dialect.separator, dialect.is_padded, quoting)
        end = _end_of(records, content)
        if end == len(content) or (not is_last and open_record.fullmatch(content, end)):
            if is_tsv and _has_rows_in_a_cell(content, len(dialect.header), quoting):
                return Quoting.NONE, len(content)
            return quoting, end
        ends.append(end)
    return (Quoting.NONE, len(content)) if is_tsv else (None, ends[0])


def without_padding(records: bytes, dialect: Dialect) -> bytes:
    """Removes the spaces before each cell."""
    mark = re.escape(dialect.separator).encode()
    return re.sub(rb'(?s)(?<![^%b\n]) *("%b")?' % (mark, dialect.quoting.value), rb"\1", records)


@cache
def _patterns(separator: str, is_padded: bool, quoting: Quoting) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Returns the patterns of any number of records, and of one that ends inside a quoted cell."""
    mark = re.escape(separator).encode()
    starts_cell = rb"(?<![^%b\n])" % mark
    if is_padded:
        starts_cell = rb"(?:%b|(?<=%b ))" % (starts_cell, mark)
    quoted = rb'%b"%b"(?=[%b\n])' % (starts_cell, quoting.value, mark)
    inner_mark = rb'(?!%b)"' % starts_cell  # It is text.
    cells = rb'(?:[^"\n]++|%b|%b)*+' % (quoted, inner_mark)
    return re.compile(rb"(?s)(?:%b\n)*+" % cells), re.compile(rb'(?s)%b"%b' % (cells, quoting.value))


def _end_of(pattern: re.Pattern[bytes], content: bytes) -> int:
    found = pattern.match(content)
    return found.end() if found else 0


def _has_rows_in_a_cell(content: bytes, width: int, quoting: Quoting) -> bool:
    """Two stray marks in a TSV can pass for one quoted cell. Then every line is still a whole row."""
    if not all(line.count(b"\t") == width - 1 for line in content.split(b"\n") if line):
        return False
    cells = re.finditer(rb'(?s)(?<![^\t\n])"%b' % quoting.value, content)
    return any(b"\n" in cell[0] for cell in cells)
