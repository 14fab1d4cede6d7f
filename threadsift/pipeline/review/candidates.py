"""Holds the result of a query on `scores` in DuckDB, together with the comments' texts.

Its rows are the candidates for the review queue, or for the judge (a language model that gives a second opinion). Only
those that are asked for become Python objects.

A verdict is what the model and the judge say of a comment. Its topics are its categories and watched lists. Its slot
says where it waits in the queue: in which `part`, by urgency, and in which `team`. Teams take turns within a part. A
team is a community, except that threats and distress share one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from threadsift.analysis.review.display import STORED_FIELDS, Slot, StoredComment
from threadsift.analysis.review.queue import Candidate
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.schemas import COMMENTS, select_fields
from threadsift.tables.layout import days_by_source, group_days
from threadsift.tables.queries.lookup import DayRange, find_rows
from threadsift.tables.queries.scope import Scope

ROWS_SEARCHED_AT_ONCE = 5_000_000

# Stores what a query returns as the table `verdicts`. A row's `rowid` is its number in the query's order.
_CREATE_VERDICTS = "CREATE OR REPLACE TEMP TABLE verdicts AS {query}"

# Adds the column `slot` to `verdicts`, if the query did not return one.
_ADD_SLOT = "ALTER TABLE verdicts ADD COLUMN IF NOT EXISTS slot STRUCT(part INT, team VARCHAR)"

# Returns the ids in `verdicts` of one source on a range of days.
_IDS = "SELECT comment_id FROM verdicts WHERE source = $source AND day BETWEEN $first AND $last"

# Creates the empty table `texts`, with the columns of the Arrow table that is registered as `found`.
_CREATE_TEXTS = "CREATE OR REPLACE TEMP TABLE texts AS FROM found"

# A FROM and WHERE clause: the verdicts joined with their comments, without those that have no text.
_WITH_TEXTS = "verdicts JOIN texts USING (source, comment_id) WHERE text != ''"

# Returns a struct of what the candidates of one kind share. Cast to text, it is the kind's name.
_KIND = "{source: source, community: community, topics: list_sort(topics), slot: slot}"

# Returns a `CandidateKind` for each kind, with its number of comments.
_KINDS = f"""
    SELECT {_KIND}::VARCHAR AS name, any_value(source) AS source, any_value(community) AS community,
        any_value(topics) AS topics, any_value(slot) AS slot, count(*) AS comments
    FROM {_WITH_TEXTS} GROUP BY name"""

# Returns the fields of a `Candidate` for each row, in order: its number, id, text, kind and scope.
# Similar texts are folded into one entry of the queue only if their scopes are equal. So the scope has the author for
# distress, and the thread for a threat. It also has the text that a watched list matched: folding ignores digits, but
# two phone numbers are two cases.
_CANDIDATES = f"""
    SELECT verdicts.rowid, comment_id, text, {_KIND}::VARCHAR, row(
        source, coalesce(lower(community), ''), flagged, list_sort(topics), slot,
        if('distress' IN topics, coalesce(author, comment_id), NULL),
        if('threat' IN topics, thread_id, NULL),
        CASE WHEN len(watched) > 0 THEN list_sort(list_distinct(
            [text[span.start + 1 : span."end"] for span in evidence if span.category IN watched]
        )) END
    )::VARCHAR
    FROM {_WITH_TEXTS} ORDER BY 1"""

# Returns the verdict and the comment of each row in `$numbers`, or of all rows if that is NULL, in order.
_COMMENTS = f"""
    SELECT verdicts.* EXCLUDE (source, comment_id, day), texts.* FROM {_WITH_TEXTS}
    AND ($numbers::BIGINT[] IS NULL OR verdicts.rowid IN (SELECT unnest($numbers::BIGINT[]))) ORDER BY verdicts.rowid"""


@dataclass(frozen=True)
class CandidateKind:
    """A kind is what some candidates share. It alone decides whether the queue has room for one of them."""

    name: str
    source: str
    community: str | None
    topics: list[str] | None
    slot: Slot | None
    comments: int


class Candidates:
    """The candidates are the comments whose verdicts a query returns, in its order, if they still have their text.

    They live in temporary tables of the reader's connection, so a reader holds one such result at a time.
    """

    def __init__(self, reader: ReviewReader, query: str, scope: Scope, **values: object) -> None:
        self._connection = reader.connection
        reader.execute(_CREATE_VERDICTS.format(query=query), scope, **values)
        self._connection.execute(_ADD_SLOT)
        self._load_texts(reader)

    def _load_texts(self, reader: ReviewReader) -> None:
        """Fills the table `texts` with the stored comment of each verdict."""
        self._connection.register("found", select_fields(COMMENTS, *STORED_FIELDS).empty_table())
        self._connection.execute(_CREATE_TEXTS)
        for days in self._day_ranges(reader):
            ids = self._connection.sql(_IDS, params=days._asdict()).to_arrow_table()["comment_id"].combine_chunks()
            for rows in find_rows(reader.comment_table, days, "comment_id", ids, STORED_FIELDS):
                self._connection.register("found", without_profile_names(rows))
                self._connection.execute("INSERT INTO texts FROM found")
        self._connection.unregister("found")

    def _day_ranges(self, reader: ReviewReader) -> Iterator[DayRange]:
        """Yields ranges that cover the verdicts' days, each with about `ROWS_SEARCHED_AT_ONCE` comments or fewer."""
        days = self._connection.sql("SELECT DISTINCT source, day FROM verdicts").fetchall()
        for group in group_days(reader.comment_table.rows_by_day(days), ROWS_SEARCHED_AT_ONCE):
            for source, dates in days_by_source(group).items():
                yield DayRange(source, dates[0], dates[-1])

    def kinds(self) -> dict[str, CandidateKind]:
        """Returns the kinds of the candidates, by name."""
        rows = self._connection.sql(_KINDS).to_arrow_table().to_pylist()
        return {row["name"]: msgspec.convert(row, CandidateKind) for row in rows}

    def __iter__(self) -> Iterator[Candidate]:
        for batch in self._connection.sql(_CANDIDATES).to_arrow_reader(10_000):
            yield from map(Candidate, *(column.to_pylist() for column in batch.columns))

    def comments(self, numbers: Sequence[int] | None = None) -> list[StoredComment]:
        """Returns the whole comments of all the candidates, or of those with these numbers, in the query's order."""
        rows = self._connection.sql(_COMMENTS, params={"numbers": numbers}).to_arrow_table()
        return msgspec.convert(rows.to_pylist(), list[StoredComment])
