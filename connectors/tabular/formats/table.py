"""Defines the tables and batches that every file format is read into, and finds a table's header row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.columns import find_column
from threadsift.connectors.tabular.engine import query
from threadsift.connectors.text.text_columns import null_where
from threadsift.errors import ThreadsiftError

Cells = dict[str, Any]  # One record's values, by the name of their column.
# A header score is given a row's cells, and counts those that name a wanted field, such as the text or the author.
# It is 0 if a required field is missing. For comments that is the text.
HeaderScore = Callable[[Sequence[str]], int]
HEADER_WITHIN_LINES = 30
BATCH_ROWS = 20_000
_encode_json = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class InputBatch:
    """A batch holds some records of a table.

    `cells` is an Arrow table if the file has a header or a schema. Otherwise, as for JSON, it is a list of
    dictionaries, each with keys of its own.
    """

    cells: pa.Table | list[Cells]
    lines: NDArray[np.int64]  # Each record's line in the file, or its position if the format has no lines.
    rejects: list[Reject] = field(default_factory=list)  # The lines among the records that could not be parsed.
    # Each record's nesting depth, with 0 for the top level. A record's ancestors come before it in the same batch.
    depths: list[int] | None = None
    originals: list[Cells] | None = None  # The records before they were flattened.
    # Columns with one value for all records, such as `file.name`. They are not in `names`, but SQL can read them.
    constants: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_header(self) -> bool:
        """Tells whether all records have the same columns, unlike those of a JSON file."""
        return isinstance(self.cells, pa.Table)

    @cached_property
    def names(self) -> list[str]:
        """Returns the names of the columns, or all the keys that any record has. Nested values have dotted names."""
        if isinstance(self.cells, list):
            return list(dict.fromkeys(chain.from_iterable(self.cells)))
        return list(self._flat.column_names)

    @cached_property
    def filled_names(self) -> set[str]:
        """Returns the names of the columns that have a value in any record."""
        return {name for name in self.names if self.text(name).null_count < len(self)}

    def text(self, wanted: str) -> pa.Array:
        """Returns a column as text, with NULL for an empty cell and JSON for a list. A missing column is all NULL."""
        name = find_column(wanted, self.names)
        if name is None:
            return pa.repeat(pa.scalar(self.constants.get(wanted), pa.string()), len(self))
        if isinstance(self.cells, list):
            column = _values_as_text([record.get(name) for record in self.cells])
        else:
            column = _column_as_text(self._flat.column(self.names.index(name)).combine_chunks())
        return null_where(column, pc.equal(column, ""))

    def take(self, rows: Sequence[int]) -> "InputBatch":
        """Returns the records at these positions, without their nesting."""
        if isinstance(self.cells, list):
            cells = [self.cells[row] for row in rows]
        else:
            cells = self.cells.take(pa.array(rows, pa.int64()))
        return InputBatch(cells, self.lines[list(rows)], constants=self.constants)

    def head(self, count: int) -> "InputBatch":
        """Returns the first `count` records, with the rejects that lie among them."""
        if len(self) <= count:
            return self
        rejects = [reject for reject in self.rejects if reject.line < self.lines[count]]
        depths = self.depths and self.depths[:count]
        return InputBatch(self.cells[:count], self.lines[:count], rejects, depths, constants=self.constants)

    def records(self) -> list[Cells]:
        """Returns each record as a dictionary."""
        if isinstance(self.cells, list):
            return self.cells
        columns = (self.text(name).to_pylist() for name in self.names)
        return [dict(zip(self.names, values, strict=True)) for values in zip(*columns, strict=True)]

    @cached_property
    def _flat(self) -> pa.Table:
        """Returns the Arrow table with each field of a struct as a column of its own, under a dotted name."""
        flat: Any = self.cells
        while any(map(pa.types.is_struct, flat.schema.types)):
            flat = flat.flatten()
        return flat


def _column_as_text(column: pa.Array) -> pa.Array:
    """Converts a column of any type to strings. Nested values become JSON, and DuckDB formats numbers and times."""
    if column.type in (pa.string(), pa.large_string(), pa.null()):
        return column.cast(pa.string())
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return _values_as_text(column.to_pylist())
    return query("SELECT cell::VARCHAR FROM rows", pa.table({"cell": column})).column(0).combine_chunks()


def _values_as_text(values: list[Any]) -> pa.Array:
    """Returns Python values as an Arrow column of strings."""
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, pa.string())
    return pa.array(map(_value_as_text, values), pa.string())


def _value_as_text(value: Any) -> str | None:
    """Returns a value as text. Lists, dictionaries and truth values are written as JSON, and an empty list is None."""
    if value is None or value == []:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict | bool):
        return _encode_json(value).decode()
    return str(value)


@dataclass(frozen=True)
class InputTable:
    """An input table is one table that can be read in batches, such as a CSV file or a sheet of a workbook."""

    place: str  # Where the table is, as messages name it.
    format: str  # The format in words, with its encoding.
    batches: Callable[[], Iterator[InputBatch]]  # Each call reads from the start.


class NoHeader(ThreadsiftError):
    """This error says that a table has no column that could hold the text."""

    def __init__(self, place: str, names: Iterable[str]) -> None:
        self.place = place
        names = list(names)
        # What does not look like column names may be somebody's comment, and errors are stored in the `runs` table.
        safe_names = [name for name in names if _looks_like_column_name(name)]
        listing = f" (it has {', '.join(safe_names[:25])})" if len(safe_names) > len(names) / 2 else ""
        super().__init__(
            f"{place} is no known kind of dump, nor a table with a text column{listing}. "
            "Name the column with --column text=NAME."
        )


def _looks_like_column_name(name: str) -> bool:
    """Tells whether a name is short, and an identifier but for hyphens, dots and up to two spaces."""
    identifier = name.replace("-", "_").replace(".", "_").replace(" ", "_", 2)
    return identifier.isidentifier() and len(name) < 40


def find_header(place: str, first_rows: Sequence[Sequence[str]], score: HeaderScore) -> int:
    """Returns the index of the header among a table's first rows, which may start with a title.

    Of the rows that could be the header, it takes the first that names several fields, or else the one that is most
    like the rows below it. Raises `NoHeader` if no row could be the header.
    """
    scores = [score(names) for names in first_rows]
    widths = [sum(bool(name.strip()) for name in names) for names in first_rows]
    candidates = [index for index in range(len(first_rows)) if _may_be_header(index, scores, widths)]
    if not candidates:
        widest_row = first_rows[widths.index(max(widths))] if first_rows else []
        raise NoHeader(place, widest_row)
    with_several_fields = [index for index in candidates if scores[index] > 1]
    if with_several_fields:
        header_index = with_several_fields[0]
    else:
        header_index = max(candidates, key=lambda index: _share_of_like_rows_below(index, widths))
    _check_no_field_is_repeated(place, first_rows[header_index], score)
    return header_index


def _may_be_header(index: int, scores: list[int], widths: list[int]) -> bool:
    """Tells whether a row names a field, and each row above it could be a title.

    `scores` holds each row's number of named fields, and `widths` its number of filled cells. A title is narrower than
    the header, or names fewer fields. A row of data fails this test, since the row above it is just as wide.
    """
    if not scores[index]:
        return False
    return all(widths[above] < widths[index] or scores[index] > max(1, scores[above]) for above in range(index))


def _share_of_like_rows_below(index: int, widths: list[int]) -> float:
    """Returns the share of the non-empty rows below `index` that are like it: both have one cell, or both several."""
    is_alike = [(width > 1) == (widths[index] > 1) for width in widths[index + 1 :] if width]
    return sum(is_alike) / max(len(is_alike), 1)


def _check_no_field_is_repeated(place: str, header: Sequence[str], score: HeaderScore) -> None:
    """Raises if a column that is needed for a field has its name twice in the header. Other names may repeat."""
    unique_names = [name for name in header if header.count(name) == 1]
    if score(unique_names) < score(header):
        repeated_names = [name for name in header if name not in unique_names]
        repeated = max(repeated_names, key=lambda name: score([*unique_names, name]))
        raise ThreadsiftError(f"{place} has more than one column named {repeated!r}.")


def data_batch(cells: pa.Table, lines: NDArray[np.int64], rejects: list[Reject]) -> InputBatch:
    """Returns the rows as a batch, without empty rows and without repeats of the header, as in concatenated files."""
    if cells.num_columns == 1:  # Here a quoted empty cell is a record, as pandas writes one.
        is_kept = cells.column(0).is_valid().to_numpy()
    else:
        is_empty = _in_every_column(cells, lambda column, _: pc.equal(pc.utf8_trim_whitespace(column), ""))
        is_header = _in_every_column(cells, pc.equal)
        is_kept = ~is_empty & ~is_header
    return InputBatch(cells if is_kept.all() else cells.filter(is_kept), lines[is_kept], rejects)


def _in_every_column(cells: pa.Table, test: Callable[[pa.ChunkedArray, str], pa.ChunkedArray]) -> NDArray[np.bool_]:
    """Tells for each row whether all its cells pass `test`, which is given a column and that column's name.

    Most rows fail at the first column, so each further column is tested only on the rows that have passed so far.
    """
    passes = np.ones(len(cells), bool)
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        rows = np.flatnonzero(passes)
        passes[rows] = test(column.take(rows).fill_null(""), name).to_numpy()
    return passes
