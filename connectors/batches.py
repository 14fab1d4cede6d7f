"""Gathers a unit's records into Arrow batches of `comments` rows, and counts what becomes of each.

A unit is the piece of input that one executor task reads. A reject is a record that cannot be stored, and a screen is a
filter that leaves out unwanted rows, such as those outside the chosen days. A mapping says which column of a user's
table holds each field. `most_rejected` is the largest share of the records, from 0 to 1, that may be rejects.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from threadsift.connectors.mappings.field_mapping import FieldMapping
from threadsift.connectors.records import Comment, Record, Reject, TableRows, Unit
from threadsift.errors import ThreadsiftError
from threadsift.schemas import COMMENTS, conform
from threadsift.source_traits import SERVICE_SOURCES

BATCH_ROWS = 5_000
BATCH_CHARACTERS = 2**24
Screens = dict[str, Callable[[pa.Table], pa.Table]]  # Each filter, by the reason for which it leaves rows out.
SKIPPED = "no comments"  # The reason that is counted for the rows that a mapping skips.
TOLERATED_REJECTS = 5  # Up to this many rejects are accepted, whatever their share.
HOPELESS_REJECTS = 10_000  # Above this many, a unit that is mostly rejects is refused without being read to its end.


def to_table(comments: Sequence[Comment]) -> pa.Table:
    """Returns the comments as rows of the `comments` table."""
    names = Comment.__struct_fields__
    values = list(chain.from_iterable(map(astuple, comments)))  # Row after row, so a column is every nth value.
    columns = {
        name: pa.array(values[position :: len(names)], COMMENTS.field(name).type) for position, name in enumerate(names)
    }
    return with_derived_columns(pa.table(columns))


def with_derived_columns(comments: pa.Table) -> pa.Table:
    """Converts a table with the fields of `Comment` to the schema of `comments`, adding the day and observation times.

    `observed_at`, `text_observed_at` and `author_observed_at` say when the status, the text and the author were seen.
    When versions of a comment are merged, these decide which is the newest.
    """
    columns = dict(zip(COMMENTS.names, conform(comments, COMMENTS).columns, strict=True))
    created_at = columns["created_at"]
    status = columns["status"]
    # Without a time of its own, a visible version counts as seen when it was written.
    observed_at = pc.coalesce(columns["observed_at"], pc.if_else(pc.equal(status, "visible"), created_at, None))
    text_observed_at = pc.if_else(pc.equal(status, "removed"), None, observed_at)
    # A service gives the author whenever it gives the text, so its rows need no separate time for the author. In a
    # user's table, a blank author may just be unknown, so it does not count as an observation.
    author_seen_at = pc.coalesce(
        columns["author_observed_at"], pc.if_else(columns["author"].is_valid(), text_observed_at, None)
    )
    columns |= {
        "author_observed_at": pc.if_else(pc.is_in(columns["source"], pa.array(SERVICE_SOURCES)), None, author_seen_at),
        "day": created_at.cast(pa.timestamp("us")).cast(pa.date32()),
        "observed_at": observed_at,
        "text_observed_at": text_observed_at,
    }
    return conform(pa.table(columns), COMMENTS)


def as_records(rows: TableRows) -> list[Comment | Reject]:
    """Returns the comments and rejects of a small batch as objects, in the order of their lines."""
    comments = (Comment(**row) for row in rows.comments.select(Comment.__struct_fields__).to_pylist())
    lines = rows.comments["line"].to_pylist()
    numbered: list[tuple[int, Comment | Reject]] = list(zip(lines, comments, strict=True))
    numbered += [(reject.line, reject) for reject in rows.rejects]
    return [record for _, record in sorted(numbered, key=lambda pair: pair[0])]


def one_by_one(records: Iterable[Record]) -> Iterator[Comment | Reject]:
    """Yields single comments and rejects, unpacking each `TableRows` batch."""
    for record in records:
        if isinstance(record, TableRows):
            yield from as_records(record)
        else:
            yield record


@dataclass
class Tally:
    """A tally holds the counts from reading one unit: the rows kept, and those rejected or screened out, by reason."""

    origin: str
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    screened: Counter[str] = field(default_factory=Counter)
    first_reject: Reject | None = None
    mappings: list[FieldMapping] = field(default_factory=list)  # The mappings that a user's tables were read with.

    @property
    def records(self) -> int:
        """Returns how many records were read in all: kept, rejected or screened out."""
        return self.rows + self.reasons.total() + self.screened.total()


def read_batches(unit: Unit, screens: Screens, tally: Tally, most_rejected: float) -> Iterator[pa.Table | list[Reject]]:
    """Yields batches of the unit's rows that pass the screens, and batches of its rejects. Counts both in `tally`."""
    comments: list[Comment] = []
    rejects: list[Reject] = []
    characters = 0
    for record in unit.read():
        if isinstance(record, Comment):
            comments.append(record)
            characters += len(record.text or "")
        elif isinstance(record, Reject):
            rejects.append(record)
        else:
            _note_skips_and_mapping(record, tally)
            yield from _screen_and_count(
                with_derived_columns(record.comments), record.rejects, screens, tally, most_rejected
            )
        if len(comments) + len(rejects) == BATCH_ROWS or characters > BATCH_CHARACTERS:
            yield from _screen_and_count(to_table(comments), rejects, screens, tally, most_rejected)
            comments = []
            rejects = []
            characters = 0
    yield from _screen_and_count(to_table(comments), rejects, screens, tally, most_rejected)


def _note_skips_and_mapping(rows: TableRows, tally: Tally) -> None:
    """Adds the batch's skipped records to the tally, and its mapping if that is new."""
    tally.screened[SKIPPED] += rows.skipped
    if rows.mapping and rows.mapping not in tally.mappings:
        tally.mappings.append(rows.mapping)


def _screen_and_count(
    rows: pa.Table, rejects: list[Reject], screens: Screens, tally: Tally, most_rejected: float
) -> Iterator[pa.Table | list[Reject]]:
    """Yields the rows that pass the screens and then any rejects. Raises early if the unit is mostly rejects."""
    for reason, screen in screens.items():
        count_before = len(rows)
        rows = screen(rows)
        tally.screened[reason] += count_before - len(rows)
    tally.rows += len(rows)
    yield rows
    if rejects:
        tally.reasons.update(reject.reason for reject in rejects)
        tally.first_reject = tally.first_reject or rejects[0]
        yield rejects
    if tally.reasons.total() > HOPELESS_REJECTS:
        check_rejects([tally], max(most_rejected, 0.5))


def check_unit(unit: Unit, tally: Tally, most_rejected: float) -> None:
    """Checks that a unit that has been read did not have too many rejects.

    A few rejects are tolerated, unless a file holds nothing else: then it is the wrong file, however small it is. An
    input without a version, such as a page from a web service or a stream, may hold only a few rejects by chance.
    """
    has_rows = tally.records > tally.reasons.total()
    tolerated = TOLERATED_REJECTS if unit.input.version is None or has_rows else 0
    check_rejects([tally], most_rejected, tolerated)


def check_rejects(tallies: Sequence[Tally], most_rejected: float, handful: int = TOLERATED_REJECTS) -> None:
    """Raises if the rejects number more than `handful` and their share of the records is above `most_rejected`."""
    rejected = sum(tally.reasons.total() for tally in tallies)
    records = sum(tally.records for tally in tallies)
    if rejected > most_rejected * records and rejected > handful:
        origin, first = next((tally.origin, tally.first_reject) for tally in tallies if tally.first_reject)
        raise ThreadsiftError(
            f"{rejected:,} of {records:,} records are unusable, above the {100 * most_rejected:g}% that "
            f"--max-reject-share allows. The first is {origin}, line {first.line}: {first.reason}."
        )
