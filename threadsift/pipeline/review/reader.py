"""Reads what the queue, the report and alerts show: results of queries, and comments with their surroundings.

A scope is the days, source and community that a user asked for. The judge is a language model that gives a second
opinion on comments.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Protocol, TypeVar

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.review.display import STORED_FIELDS, Display, EvidenceSpan, Slot, SourceAndId, StoredComment
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.pipeline.review.names import stored_names
from threadsift.schemas import DAYS_BACK, SCORES
from threadsift.settings import Days
from threadsift.tables.batches import record_batches
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import SourceDay
from threadsift.tables.queries import reporting
from threadsift.tables.queries.lookup import DayRange, find_rows, spans_backwards
from threadsift.tables.queries.marked import marked_scores
from threadsift.tables.queries.scope import MARKED, Scope, parameters
from threadsift.tables.queries.sql import connect
from threadsift.tables.warehouse import Warehouse

Row = TypeVar("Row")
_Located = TypeVar("_Located", bound="Located")
MEMORY_LIMIT = "1GB"  # Beyond it, DuckDB spills to disk.
DAYS_FOR_PARENTS = 30  # How far back a parent or an opening post is looked for.
_THREAD_AND_AUTHOR = ["thread_id", "author"]


class Located(Protocol):
    """Such a value gives a comment's source, id and day, which is enough to find it without searching other days."""

    @property
    def source(self) -> str: ...
    @property
    def comment_id(self) -> str: ...
    @property
    def day(self) -> date: ...


@dataclass(frozen=True)
class Verdict:
    """A verdict is what the model and the judge say of one comment, without its text."""

    source: str
    comment_id: str
    day: date
    score: float | None
    flagged: bool | None
    categories: list[str] | None
    evidence: list[EvidenceSpan] | None
    watched: list[str] | None  # The watched lists that the comment matches.
    opinion: list[str] | None  # The judge's categories. Empty if it found none, and None if it gave no opinion.
    topics: list[str] | None  # The model's and the judge's categories, and the watched lists.
    probabilities: dict[str, float | None]
    slot: Slot | None = None  # Where the comment waits in the review queue.


@dataclass(frozen=True)
class _CommunityName:
    source: str
    community: str


@dataclass
class ReviewReader:
    """A reader runs queries on one warehouse through DuckDB, and looks up the comments that they name."""

    warehouse: Warehouse
    connection: duckdb.DuckDBPyConnection
    _marked_days: set[SourceDay] | None = None  # The days that the temporary table `MARKED` holds.

    def execute(self, statement: str, scope: Scope, **values: object) -> None:
        """Runs a statement, with its parameters filled from the scope and `values`."""
        self._load_marked(statement, scope)
        self.connection.execute(statement, parameters(statement, scope, **values))

    def stream(self, query: str, scope: Scope, **values: object) -> pa.RecordBatchReader:
        """Returns the query's result as a stream. Another query on the connection ends it."""
        self._load_marked(query, scope)
        return self.connection.sql(query, params=parameters(query, scope, **values)).to_arrow_reader(10_000)

    def _load_marked(self, query: str, scope: Scope) -> None:
        """Fills the temporary table `MARKED` for the scope's days, if the query reads it.

        It holds only the rows of `scores` that can need review: those with a flag, a category or a watched match.
        """
        if MARKED not in query:
            return
        days = {
            (source, day)
            for source, day in self._scored_days
            if scope.source in (None, source) and scope.first <= day <= scope.last
        }
        if self._marked_days is None or not days <= self._marked_days:
            batches = record_batches(marked_scores(self.warehouse, days))
            self.connection.register("arriving", pa.RecordBatchReader.from_batches(SCORES, batches))
            self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {MARKED} AS FROM arriving")
            self._marked_days = days

    def rows(self, kind: type[Row], query: str, scope: Scope, **values: object) -> list[Row]:
        """Returns the query's rows, each converted to `kind`."""
        return list(self.each_row(kind, query, scope, **values))

    def each_row(self, kind: type[Row], query: str, scope: Scope, **values: object) -> Iterator[Row]:
        """Yields the query's rows, each converted to `kind`. Another query on the connection ends the stream."""
        for batch in self.stream(query, scope, **values):
            yield from (msgspec.convert(row, kind) for row in batch.to_pylist())

    def comments(self, wanted: Sequence[Located]) -> list[StoredComment]:
        """Returns the stored comments in the order given. One that has since been erased is left out.

        A comment that is asked for by a `Verdict` gets that verdict's fields too.
        """
        verdicts = {(item.source, item.comment_id): vars(item) for item in wanted if isinstance(item, Verdict)}
        stored: dict[SourceAndId, StoredComment] = {}
        for days, of_source in _by_source(wanted):
            for comment in self._find_comments(days, {item.comment_id for item in of_source}):
                fields = vars(comment) | verdicts.get(comment.key, {})
                stored[comment.key] = StoredComment(**fields)
        keys = [(item.source, item.comment_id) for item in wanted]
        return [stored[key] for key in keys if key in stored]

    def display(
        self, comments: Sequence[StoredComment], show_names: bool, labels: Iterable[SourceAndId] = ()
    ) -> Display:
        """Returns a `Display` for the comments, after reading their parents, opening posts and the names to hide.

        `labels` has any further ids and names of communities that will be shown, each with its source.
        """
        context: list[StoredComment] = []
        authors: dict[SourceAndId, set[str]] = defaultdict(set)
        for days, of_source in _by_source(comments):
            threads = {comment.thread_id for comment in of_source}
            parents = {comment.parent_id for comment in of_source if comment.parent_id}
            # Most sources give an opening post its thread's id. Any other is found by scanning the thread.
            opening_posts = self._scan_threads(days, threads, authors)
            context += self._find_going_back(days, threads | parents | opening_posts)
        shown = [*context, *comments]
        names = {} if show_names else stored_names(self.warehouse, shown, labels)
        return Display(shown, authors, self.warehouse.key(), show_names, names)

    def _scan_threads(self, days: DayRange, threads: set[str], authors: dict[SourceAndId, set[str]]) -> set[str]:
        """Adds the threads' authors on and near `days` to `authors`, and returns the ids of their opening posts."""
        near = DayRange(days.source, days.first - timedelta(DAYS_BACK), days.last + timedelta(1))
        columns = [*_THREAD_AND_AUTHOR, "kind", "comment_id"]
        opening_posts: set[str] = set()
        for rows in find_rows(self.comment_table, near, "thread_id", threads, columns):
            opening_posts.update(rows.filter(pc.field("kind") == "post")["comment_id"].to_pylist())
            distinct = rows.select(_THREAD_AND_AUTHOR).drop_null().group_by(_THREAD_AND_AUTHOR).aggregate([])
            for row in distinct.to_pylist():
                authors[days.source, row["thread_id"]].add(row["author"])
        return opening_posts

    def _find_going_back(self, days: DayRange, ids: set[str]) -> list[StoredComment]:
        """Returns the comments with these ids. It looks on `days`, and then on up to `DAYS_FOR_PARENTS` before them."""
        earlier_spans = spans_backwards(days.first - timedelta(DAYS_FOR_PARENTS), days.first - timedelta(1))
        comments: list[StoredComment] = []
        missing = set(ids)
        for first, last in [(days.first, days.last), *earlier_spans]:
            in_span = list(self._find_comments(DayRange(days.source, first, last), missing))
            comments += in_span
            missing -= {comment.comment_id for comment in in_span}
        return comments

    @cached_property
    def comment_table(self) -> StoredTable:
        """Returns the table `comments`, opened once so that all of this reader's look-ups see the same version."""
        return self.warehouse.table("comments")

    @cached_property
    def _scored_days(self) -> list[SourceDay]:
        return list(self.warehouse.table("scores").days)

    def _find_comments(self, days: DayRange, ids: set[str]) -> Iterator[StoredComment]:
        for rows in find_rows(self.comment_table, days, "comment_id", ids, STORED_FIELDS):
            yield from (StoredComment(**row) for row in without_profile_names(rows).to_pylist())


def _by_source(rows: Iterable[_Located]) -> Iterator[tuple[DayRange, list[_Located]]]:
    """Yields, for each source, the range of days that its rows lie on, and those rows."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.source].append(row)
    for source, of_source in groups.items():
        days = [row.day for row in of_source]
        yield DayRange(source, min(days), max(days)), of_source


@contextmanager
def reading(warehouse: Warehouse) -> Iterator[ReviewReader]:
    """Yields a reader of the warehouse, whose connection closes when the block ends."""
    with connect(warehouse, MEMORY_LIMIT) as connection:
        yield ReviewReader(warehouse, connection)


def choose_scope(reader: ReviewReader, days: Days, community: str | None = None, source: str | None = None) -> Scope:
    """Returns the scope for what the user asked to see, narrowed to the days that have scores.

    Days, a source or a community without scores are an error, since an empty result would look like a quiet day.
    """
    stored = reader.warehouse.table("scores").days
    if not stored:
        raise ThreadsiftError(f"{reader.warehouse.root} has no scores yet. Run `threadsift run FILE...` first.")
    if source:
        source = source.lower()
    scored = sorted({day for day_source, day in stored if source in (None, day_source)})
    if not scored:
        raise UsageError(f"No source is called {source}. There are: {', '.join(sorted({name for name, _ in stored}))}.")
    chosen = [day for day in scored if day in days]
    if not chosen:
        raise UsageError(f"None of those days has scores. Choose some from {scored[0]} to {scored[-1]}.")
    scope = Scope(chosen[0], chosen[-1], community, source, days)
    if not community:
        return scope
    all_days = Scope(scored[0], scored[-1], community, source)
    if reader.rows(dict, reporting.HAS_ROWS, scope) or reader.rows(dict, reporting.HAS_ROWS, all_days):
        return scope
    return replace(scope, community=_community_shown_as(reader, replace(all_days, community=None), community))


def _community_shown_as(reader: ReviewReader, scope: Scope, shown: str) -> str:
    """Returns the stored name of the community that is shown as `shown`, or raises if there is none.

    A community that is named for an account is shown under a pseudonym, and can be asked for by it.
    """
    stored = reader.rows(_CommunityName, reporting.COMMUNITY_NAMES, scope) if "user-" in shown else []
    display = reader.display([], False, [(row.source, row.community) for row in stored])
    for row in stored:
        # A channel such as #name may be shown with its owner's pseudonym after the first character.
        prefix = row.community[:1]
        owner = row.community[1:]
        shown_mention = display.community(row.source, f"@{owner}") or ""
        shown_as_owned = prefix + shown_mention[1:]
        if shown in (display.community(row.source, row.community), shown_as_owned):
            return row.community
    raise UsageError(f"No community is called {shown}. The table daily_rates lists them.")
