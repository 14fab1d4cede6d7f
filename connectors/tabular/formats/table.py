"""A table of named cells, whatever format it was read from, and how its header is found."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from threadsift.connectors.records import Reject
from threadsift.errors import ThreadsiftError

Cells = dict[str, Any]
HeaderScore = Callable[[Sequence[str]], int]  # How many wanted fields these names give; 0 without the essential one.
HEADER_WITHIN_LINES = 30


class Row(NamedTuple):
    line: int
    cells: Cells
    depth: int = 0  # How many records this one is nested in.
    replies: Sequence[Cells] = ()  # Those nested in it.


@dataclass(frozen=True)
class Table:
    place: str
    format: str  # In words, with its encoding.
    rows: Callable[[], Iterator[Row | Reject]]  # Each call reads from the start.
    # With only these columns, where that is faster.
    rows_of: Callable[[set[str]], Iterator[Row | Reject]] | None = None
    # Of a part of a larger table: the rows that all parts choose their columns by.
    sample: Callable[[], Iterator[Row | Reject]] | None = None


class NoHeader(ThreadsiftError):
    """The table has no column that could hold the text."""

    def __init__(self, place: str, names: Iterable[str]) -> None:
        self.place, names = place, list(names)
        # What is not shaped like column names may be somebody's comment, and errors are stored in `runs`.
        shaped = (name.replace("-", "_").replace(".", "_").replace(" ", "_", 2) for name in names)
        shown = [name for name, plain in zip(names, shaped, strict=True) if plain.isidentifier() and len(name) < 40]
        super().__init__(
            f"{place} is no known kind of dump, nor a table with a text column"
            + (f" (it has {', '.join(shown[:25])})" if shown and len(shown) > len(names) / 2 else "")
            + ". Name the column with --column text=NAME."
        )


def find_header(place: str, first_rows: Sequence[Sequence[str]], score: HeaderScore) -> int:
    """Which row is the header. A title above it names fewer fields, and a row of data has a row as wide above it."""
    scores = [score(names) for names in first_rows]
    widths = [sum(bool(name.strip()) for name in names) for names in first_rows]
    headers = [
        at
        for at, fields in enumerate(scores)
        if fields and all(widths[above] < widths[at] or fields > max(1, scores[above]) for above in range(at))
    ]
    if not headers:
        raise NoHeader(place, first_rows[widths.index(max(widths))] if first_rows else [])

    def fit(at: int) -> float:
        """The share of the rows below that have one cell if this has one, and several if it has several."""
        below = [(width > 1) == (widths[at] > 1) for width in widths[at + 1 :] if width]
        return sum(below) / max(len(below), 1)

    at = next((at for at in headers if scores[at] > 1), max(headers, key=fit))
    names = first_rows[at]
    once = [name for name in names if names.count(name) == 1]
    if score(once) < scores[at]:
        repeated = max((name for name in names if name not in once), key=lambda name: score([*once, name]))
        raise ThreadsiftError(f"{place} has more than one column named {repeated!r}.")
    return at


def named_row(line: int, header: Sequence[str], cells: Sequence[Any]) -> Row | Reject | None:
    """None for an empty row, and for the header again, as in files that were joined."""
    if (cells == header and len(header) > 1) or not "".join(map(str, cells)).strip():
        return None
    if len(cells) != len(header) and (any(cells[len(header) :]) or any(header[len(cells) :])):
        return Reject(line, f"{len(cells)} cells under a header of {len(header)}")
    return Row(line, dict(zip(header, cells, strict=False)))
