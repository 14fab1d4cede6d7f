"""CSV and TSV files, as spreadsheets, Spark and plain scripts write them."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from io import StringIO
from itertools import chain, islice
from typing import Any, Literal

from bs4 import UnicodeDammit

from threadsift.connectors.files.streams import LONGEST_LINE, InputFile
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.formats.table import (
    HEADER_WITHIN_LINES,
    HeaderScore,
    Row,
    Table,
    find_header,
    named_row,
)
from threadsift.errors import ThreadsiftError

Quoting = Literal["doubled", "backslash", "none"]  # How a quotation mark inside a cell is written.
_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_QUOTING = {"doubled": "", "backslash": ", quotation marks escaped with \\", "none": ", cells not quoted"}
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_PLAIN_BACKSLASH = re.compile(r'\\(["\\])?')  # Spark escapes only these two, and other backslashes are text.


@dataclass(frozen=True)
class _Dialect:
    file: InputFile
    encoding: str  # Of the bytes that `file.lines` gives.
    header: list[str]
    lines_above: int  # The header's included.
    separator: str
    is_spaced: bool  # Whether a space follows each separator.
    quoting: Quoting = "doubled"

    def reader(self, lines: Iterable[str]) -> Any:
        """Strict, or a stray quotation mark would swallow the rows after it unnoticed."""
        if self.quoting == "backslash":
            lines = (_PLAIN_BACKSLASH.sub(lambda found: found[0] if found[1] else "\\\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.is_spaced,
            escapechar="\\" if self.quoting == "backslash" else None,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            strict=True,
        )

    def lines(self) -> Iterator[str]:
        return islice(_text_lines(self.file, self.encoding), self.lines_above, None)

    def rows(self) -> Iterator[Row | Reject]:
        reader, line = self.reader(self.lines()), self.lines_above + 1
        try:
            for cells in reader:
                whole = self.separator.join(cells)
                if not whole.isascii() and _BAD_BYTE.search(whole):
                    yield Reject(line, f"not {self.encoding.upper()}, unlike the lines before it; pass --encoding")
                # With one column, nothing separates anything.
                elif row := named_row(line, self.header, [whole] if len(self.header) == 1 else cells):
                    yield row
                line = self.lines_above + reader.line_num + 1
        except csv.Error as error:
            raise ThreadsiftError(
                f"{self.file.place}, line {line}: a quotation mark is stray or never closed ({error}). "
                'A cell that holds one must be quoted, with each inner mark doubled: "he said ""no""".'
            ) from error


def delimited_table(file: InputFile, score: HeaderScore, most_lines: int | None) -> Table:
    """The encoding and the quoting are judged by the first `most_lines`, or by the whole file."""
    csv.field_size_limit(LONGEST_LINE)
    declared = file.declared_encoding(next(file.blocks(), b""))
    encoding = "utf-8" if declared else _encoding(file, most_lines)
    first = list(islice(_text_lines(file, encoding), HEADER_WITHIN_LINES))
    splits = [_best_split(line, score) for line in first]
    at = find_header(file.place, [names for _, names in splits], score)
    separator, header = splits[at]
    is_spaced = 0 < first[at].count(f"{separator} ") == first[at].count(separator)
    dialect = _with_quoting(_Dialect(file, encoding, header, at + 1, separator, is_spaced), most_lines)
    described = (
        f"CSV with {_SEPARATORS[dialect.separator]}{_QUOTING[dialect.quoting]}, {(declared or encoding).upper()}"
    )
    return Table(file.place, described, dialect.rows)


def _encoding(file: InputFile, most_lines: int | None) -> str:
    """The first line beyond ASCII decides, so that a damaged byte further down cannot garble the whole file."""
    first = next((line for line in islice(chain.from_iterable(file.lines()), most_lines) if not line.isascii()), b"a")
    encoding = UnicodeDammit(first, ["utf-8", "windows-1252"]).original_encoding
    if encoding not in ("utf-8", "windows-1252"):
        raise ThreadsiftError(f"{file.place} is not UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding.")
    return encoding


def _best_split(line: str, score: HeaderScore) -> tuple[str, list[str]]:
    """The separator that gives the most fields, and then the most cells."""
    splits = [
        (mark, next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True), [])) for mark in _SEPARATORS
    ]
    return max(splits, key=lambda split: (score(split[1]) * (len(split[1]) > 1), len(split[1])))


def _with_quoting(dialect: _Dialect, most_lines: int | None) -> _Dialect:
    """The first way of quoting under which the file parses. A sample would miss one escaped mark far down."""
    unquoted = replace(dialect, quoting="none")
    for candidate in dialect, replace(dialect, quoting="backslash"):
        with suppress(csv.Error):
            reader = candidate.reader(candidate.lines())
            records = sum(1 for _ in islice(reader, most_lines))
            # Two stray marks in a TSV can pass for one quoted cell, which then holds whole rows.
            if dialect.separator == "\t" and reader.line_num > records and _is_regular(unquoted, most_lines):
                return unquoted
            return candidate
    return unquoted if dialect.separator == "\t" else dialect


def _is_regular(dialect: _Dialect, most_lines: int | None) -> bool:
    return all(len(cells) in (0, len(dialect.header)) for cells in islice(dialect.reader(dialect.lines()), most_lines))


def _text_lines(file: InputFile, encoding: str) -> Iterator[str]:
    """Every kind of line end reads as a line feed, inside a cell too. A bad byte becomes a lone surrogate."""
    for lines in file.lines():
        text = (b"\n".join(lines) + b"\n").decode(encoding, "surrogateescape")
        yield from StringIO(text, newline=None)
