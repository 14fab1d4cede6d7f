"""Checks the quotation marks of a CSV file. PyArrow would let a stray one swallow the rows after it unnoticed."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cache


class Quoting(Enum):
    """A quoting is a way to write a quotation mark inside a cell.

    Its value is a regular expression for the inside of a quoted cell. `++` and `*+` repeat without backtracking.
    """

    DOUBLED = rb'(?:[^"]++|"")*+'  # As in "a ""quoted"" word".
    BACKSLASH = rb'(?:[^"\\]++|\\.|"")*+'  # As in "a \"quoted\" word", which Spark writes.
    NONE = b""  # No cell is quoted, so every quotation mark is text.


@dataclass(frozen=True)
class Dialect:
    """A dialect says how one CSV file is written."""

    header: list[str]
    lines_above: int  # The number of lines above the first record, including the header.
    separator: str
    is_padded: bool  # Whether a space follows each separator.
    quoting: Quoting = Quoting.DOUBLED  # The quoting of the records so far, which is tried first on the next ones.


def complete_records(content: bytes, dialect: Dialect, is_last: bool) -> tuple[Quoting | None, int]:
    """Returns the quoting under which `content` is well formed, and where its last complete record ends.

    `content` may end inside a quoted cell, unless `is_last` says that the caller will append nothing more to it.
    If no quoting fits, a TSV is taken to be unquoted. For any other file, the result is then None and the position of
    the first bad record.
    """
    if dialect.quoting is Quoting.NONE or b'"' not in content:
        return dialect.quoting, len(content)
    is_tsv = dialect.separator == "\t"
    bad_record_starts = []
    for quoting in dict.fromkeys([dialect.quoting, Quoting.DOUBLED, Quoting.BACKSLASH]):
        whole_records, open_record = _record_patterns(dialect.separator, dialect.is_padded, quoting)
        end = _end_of_match(whole_records, content)
        if end == len(content) or (not is_last and open_record.fullmatch(content, end)):
            if is_tsv and _has_rows_in_a_cell(content, len(dialect.header), quoting):
                return Quoting.NONE, len(content)
            return quoting, end
        bad_record_starts.append(end)
    if is_tsv:
        return Quoting.NONE, len(content)
    return None, bad_record_starts[0]


def without_padding(records: bytes, dialect: Dialect) -> bytes:
    """Removes the spaces before each cell. Those inside a quoted cell stay."""
    separator = re.escape(dialect.separator).encode()
    cell_start = rb"(?<![^%b\n])" % separator  # At the very start, or after a separator or a line feed.
    quoted_cell = rb'"%b"' % dialect.quoting.value
    # A quoted cell is matched whole and put back, so that a separator inside it is not taken for the start of a cell.
    return re.sub(rb"(?s)%b *(%b)?" % (cell_start, quoted_cell), rb"\1", records)


@cache
def _record_patterns(separator: str, is_padded: bool, quoting: Quoting) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Returns a pattern for any number of whole records, and one for a record that ends inside a quoted cell."""
    escaped_separator = re.escape(separator).encode()
    cell_start = rb"(?<![^%b\n])" % escaped_separator  # At the very start, or after a separator or a line feed.
    if is_padded:  # A cell may also start after a separator and a space.
        cell_start = rb"(?:%b|(?<=%b ))" % (cell_start, escaped_separator)
    quoted_cell = rb'%b"%b"(?=[%b\n])' % (cell_start, quoting.value, escaped_separator)
    literal_quote = rb'(?!%b)"' % cell_start  # A quotation mark that does not start a cell is text.
    cells = rb'(?:[^"\n]++|%b|%b)*+' % (quoted_cell, literal_quote)
    whole_records = re.compile(rb"(?s)(?:%b\n)*+" % cells)
    open_record = re.compile(rb'(?s)%b"%b' % (cells, quoting.value))
    return whole_records, open_record


def _end_of_match(pattern: re.Pattern[bytes], content: bytes) -> int:
    match = pattern.match(content)
    return match.end() if match else 0


def _has_rows_in_a_cell(content: bytes, width: int, quoting: Quoting) -> bool:
    """Tells whether what looks like a quoted cell of several lines in a TSV is really several rows.

    Two stray quotation marks on different lines can pass for one quoted cell. They are taken to be stray if every line,
    read without quoting, has as many cells as the header, which is `width`.
    """
    if not all(line.count(b"\t") == width - 1 for line in content.split(b"\n") if line):
        return False
    cells = re.finditer(rb'(?s)(?<![^\t\n])"%b' % quoting.value, content)
    return any(b"\n" in cell[0] for cell in cells)
