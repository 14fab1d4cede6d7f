"""Builds the review queue from `scores` and `opinions`, less the comments that moderators have decided."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from threadsift.analysis.review.display import Comment, Key
from threadsift.analysis.review.queue import Entry, Turns, fold_copies
from threadsift.errors import UsageError
from threadsift.model_output import JUDGED_CATEGORIES
from threadsift.pipeline.review.reader import Reader, Verdict
from threadsift.tables.queries import queue as queries
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

READ_AT_ONCE = 100_000  # Comments, with their texts.
SPARE = 20  # Below the threshold, so many times the missing rows are read, as some will be copies.
Kind = tuple[str, str, frozenset[str]]  # A source, a community in lower case, and a comment's topics.


@dataclass(frozen=True)
class Queue:
    entries: list[Entry]
    extras: list[Entry]  # Later entries that were asked for besides.
    waiting: Counter[Kind]  # The comments that need review, whether or not an entry stands for them.

    @property
    def left_out(self) -> int:
        return self.waiting.total() - sum(entry.count for entry in self.entries if not entry.below_threshold)

    @property
    def copies(self) -> list[Key]:
        return [(entry.comment.source, id) for entry in (*self.entries, *self.extras) for id in entry.copy_ids]


@dataclass(frozen=True)
class _Membership:
    source: str
    comment_id: str
    incident_id: str


def kind_of(comment: Comment) -> Kind:
    return comment.source, (comment.community or "").lower(), frozenset(comment.topics or ())


def check_category(reader: Reader, scope: Scope, category: str, configured: set[str]) -> None:
    """Raises unless it names a category, or a watched list that the settings or the scores have."""
    if category not in {*JUDGED_CATEGORIES, *configured}:
        stored = {row["name"] for row in reader.rows(dict, queries.LIST_NAMES, scope)}
        if category not in stored:
            known = [*JUDGED_CATEGORIES, *sorted(stored | configured)]
            raise UsageError(f"--category {category} is not one of {', '.join(known)}.")


def build_queue(
    reader: Reader,
    scope: Scope,
    category: str | None,
    most: int,
    fill: bool = False,
    also: Callable[[Comment], bool] = lambda comment: False,
) -> Queue:
    """With `fill`, comments below the threshold make the entries up to `most`. `also` chooses the extras."""
    waiting, turns = Counter[Kind](), Turns(most)

    def counted() -> Iterator[Comment]:
        for comment in with_texts(reader, queries.QUEUE, scope, category=category):
            waiting[kind_of(comment)] += 1
            yield comment

    chosen: set[Key] = set()

    def admits(comment: Comment) -> bool:
        if also(comment):
            chosen.add(comment.key)
        return turns.admits(comment) or comment.key in chosen

    folded = fold_copies(counted(), admits)
    entries = turns.first(folded)
    chosen -= {entry.comment.key for entry in entries}
    extras = [entry for entry in folded if entry.comment.key in chosen]
    if fill and len(entries) < most:
        entries += _below_threshold(reader, scope, category, most - len(entries))
    _add_incidents(reader, scope, [*entries, *extras])
    return Queue(entries, extras, waiting)


def with_texts(reader: Reader, query: str, scope: Scope, **values: object) -> Iterator[Comment]:
    """Yields the comments whose verdicts the query gives, if they still have their text."""
    verdicts = reader.each_row(Verdict, query, scope, **values)
    while some := list(islice(verdicts, READ_AT_ONCE)):
        yield from (comment for comment in reader.comments(some) if comment.text)


def _below_threshold(reader: Reader, scope: Scope, category: str | None, missing: int) -> list[Entry]:
    enough = min(SPARE * missing + 1000, READ_AT_ONCE)
    comments = with_texts(reader, queries.BELOW_THRESHOLD, scope, category=category, most=enough)
    entries = fold_copies(comments, Turns(missing).admits)
    for entry in entries:
        entry.below_threshold = True
    return entries


def _add_incidents(reader: Reader, scope: Scope, entries: list[Entry]) -> None:
    ids = [id for entry in entries for id in (entry.comment.comment_id, *entry.copy_ids)]
    members = reader.rows(_Membership, reporting.INCIDENT_OF, scope, ids=ids)
    incidents = {(member.source, member.comment_id): member.incident_id for member in members}
    for entry in entries:
        found = (incidents.get((entry.comment.source, id)) for id in (entry.comment.comment_id, *entry.copy_ids))
        entry.incident_id = next(filter(None, found), None)
