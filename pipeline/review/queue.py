"""Builds the review queue from `scores`, less the comments that moderators have decided."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from threadsift.analysis.review.display import Comment
from threadsift.analysis.review.queue import Entry, fold_copies
from threadsift.pipeline.review.reader import Reader, Verdict
from threadsift.tables.queries import reporting
from threadsift.tables.queries.reporting import Scope

READ_AT_ONCE = 100_000  # Comments, with their texts.
SPARE = 20  # Below the threshold, so many times the missing rows are read, as some will be copies.


@dataclass(frozen=True)
class Queue:
    entries: list[Entry]
    waiting: int  # The comments that need review, whether or not an entry stands for them.

    @property
    def left_out(self) -> int:
        return self.waiting - sum(entry.count for entry in self.entries if not entry.below_threshold)


@dataclass(frozen=True)
class _CommentId:
    source: str
    comment_id: str


@dataclass(frozen=True)
class _Membership(_CommentId):
    incident_id: str


def build_queue(reader: Reader, scope: Scope, category: str | None, most: int, fill: bool) -> Queue:
    """With `fill`, comments below the threshold make the entries up to `most`."""
    decided = set(reader.rows(_CommentId, reporting.DECIDED, scope))

    waiting = 0

    def undecided(query: str, **values: object) -> Iterator[Comment]:
        verdicts = reader.each_row(Verdict, query, scope, category=category, **values)
        open_verdicts = (one for one in verdicts if _CommentId(one.source, one.comment_id) not in decided)
        while some := list(islice(open_verdicts, READ_AT_ONCE)):
            yield from (comment for comment in reader.comments(some) if comment.text)

    def counted(comments: Iterable[Comment]) -> Iterator[Comment]:
        nonlocal waiting
        for comment in comments:
            waiting += 1
            yield comment

    entries = fold_copies(counted(undecided(reporting.QUEUE)), most)
    if fill and (missing := most - len(entries)):
        enough = min(SPARE * missing + 1000, READ_AT_ONCE) + len(decided)
        below = fold_copies(undecided(reporting.BELOW_THRESHOLD, most=enough), missing)
        for entry in below:
            entry.below_threshold = True
        entries += below
    ids = [id for entry in entries for id in (entry.comment.comment_id, *entry.copy_ids)]
    members = reader.rows(_Membership, reporting.INCIDENT_OF, scope, ids=ids)
    incidents = {(member.source, member.comment_id): member.incident_id for member in members}
    for entry in entries:
        found = (incidents.get((entry.comment.source, id)) for id in (entry.comment.comment_id, *entry.copy_ids))
        entry.incident_id = next(filter(None, found), None)
    return Queue(entries, waiting)
