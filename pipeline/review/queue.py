"""Builds the review queue from `scores`, less the comments that moderators have decided."""

from dataclasses import dataclass

from threadsift.analysis.review.display import Comment
from threadsift.analysis.review.queue import Entry, fold_copies
from threadsift.pipeline.review.reader import Reader, Verdict
from threadsift.tables.queries import reporting
from threadsift.tables.queries.reporting import Scope

MOST_READ = 100_000  # Copies are counted among this many of the most urgent comments.
SPARE = 20  # Below the threshold, so many times the missing rows are read, as some will be copies.


@dataclass(frozen=True)
class Queue:
    entries: list[Entry]
    waiting: int  # The comments that need review, whether or not an entry stands for them. At most `MOST_READ`.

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

    def undecided(query: str, limit: int) -> list[Comment]:
        verdicts = reader.rows(Verdict, query, scope, category=category, most=limit + len(decided))
        waiting = [verdict for verdict in verdicts if _CommentId(verdict.source, verdict.comment_id) not in decided]
        return [comment for comment in reader.comments(waiting[:limit]) if comment.text]

    waiting = undecided(reporting.QUEUE, MOST_READ)
    entries = fold_copies(waiting, most)
    if fill and (missing := most - len(entries)):
        below = fold_copies(undecided(reporting.BELOW_THRESHOLD, min(SPARE * missing + 1000, MOST_READ)), missing)
        for entry in below:
            entry.below_threshold = True
        entries += below
    ids = [id for entry in entries for id in (entry.comment.comment_id, *entry.copy_ids)]
    members = reader.rows(_Membership, reporting.INCIDENT_OF, scope, ids=ids)
    incidents = {(member.source, member.comment_id): member.incident_id for member in members}
    for entry in entries:
        found = (incidents.get((entry.comment.source, id)) for id in (entry.comment.comment_id, *entry.copy_ids))
        entry.incident_id = next(filter(None, found), None)
    return Queue(entries, len(waiting))
