"""Builds the review queue from `scores` and `opinions`, less the comments that moderators have decided."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from threadsift.analysis.review.display import SourceAndId
from threadsift.analysis.review.queue import Candidate, Copies, Entry, Turns, fold_copies
from threadsift.errors import UsageError
from threadsift.model_output import JUDGED_CATEGORIES
from threadsift.pipeline.review.candidates import CandidateKind, Candidates
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.tables.queries import queue as queries
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

MOST_BELOW_THRESHOLD = 100_000
SPARE = 20  # Below the threshold, this many rows are read for each missing entry, as some will be copies.
Kind = tuple[str, str, frozenset[str]]  # A source, a community in lower case, and the categories and watched lists.


@dataclass(frozen=True)
class Queue:
    """A queue lists the comments for moderators to review, in order. One entry stands for all copies of a text."""

    entries: list[Entry]
    extras: list[Entry]  # Entries from further down the queue, chosen by the argument `also` of `build_queue`.
    waiting: Counter[Kind]  # The comments that need review, whether or not an entry stands for them.

    @property
    def left_out(self) -> int:
        """Returns how many of the waiting comments none of `entries` stands for."""
        return self.waiting.total() - sum(entry.count for entry in self.entries if not entry.below_threshold)

    @property
    def copies(self) -> list[SourceAndId]:
        """Returns the source and id of each copy that an entry or an extra lists."""
        copies: list[SourceAndId] = []
        for entry in (*self.entries, *self.extras):
            copies += [(entry.comment.source, copy_id) for copy_id in entry.copy_ids]
        return copies


@dataclass(frozen=True)
class _Membership:
    """This is a row of `reporting.INCIDENT_OF`: a comment, and an incident that it is part of."""

    source: str
    comment_id: str
    incident_id: str


def check_category(reader: ReviewReader, scope: Scope, category: str, configured: set[str]) -> None:
    """Checks that `category` names a category, or a watched list that the settings or the scores have."""
    if category not in {*JUDGED_CATEGORIES, *configured}:
        stored = {row["name"] for row in reader.rows(dict, queries.LIST_NAMES, scope)}
        if category not in stored:
            known = [*JUDGED_CATEGORIES, *sorted(stored | configured)]
            raise UsageError(f"--category {category} is not one of {', '.join(known)}.")


def build_queue(
    reader: ReviewReader,
    scope: Scope,
    category: str | None,
    most: int,
    fill: bool = False,
    also: Callable[[CandidateKind], bool] = lambda kind: False,
) -> Queue:
    """Returns the first `most` entries of the queue, of one category or of all.

    With `fill`, a shorter queue is filled up to `most` with comments below the threshold. An entry beyond the first
    `most` is returned among the `extras` if `also` is true of its kind.
    """
    candidates = Candidates(reader, queries.QUEUE, scope, category=category)
    kinds = candidates.kinds()
    waiting = Counter[Kind]()
    for kind in kinds.values():
        waiting[kind.source, (kind.community or "").lower(), frozenset(kind.topics or ())] += kind.comments
    turns = Turns(most)  # Chooses the first `most` entries, with the communities taking turns.
    extra_numbers: set[int] = set()

    def admits(candidate: Candidate) -> bool:
        """Returns whether the candidate gets an entry. Its `number` is its position in the query's result."""
        kind = kinds[candidate.kind]
        if also(kind):
            extra_numbers.add(candidate.number)
        return turns.admits(candidate.number, kind.slot) or candidate.number in extra_numbers

    by_number = _entries_by_number(candidates, fold_copies(candidates, admits))
    entries = [by_number.pop(number) for number in turns.first()]
    extras = [entry for number, entry in by_number.items() if number in extra_numbers]
    if fill and len(entries) < most:
        entries += _entries_below_threshold(reader, scope, category, most - len(entries))
    _add_incidents(reader, scope, [*entries, *extras])
    return Queue(entries, extras, waiting)


def _entries_by_number(candidates: Candidates, groups: list[Copies]) -> dict[int, Entry]:
    """Returns an entry for each group of copies, by the number of its first candidate."""
    comments = candidates.comments([group.first.number for group in groups])
    return {
        group.first.number: Entry(comment, group.count, group.copy_ids)
        for group, comment in zip(groups, comments, strict=True)
    }


def _entries_below_threshold(reader: ReviewReader, scope: Scope, category: str | None, missing: int) -> list[Entry]:
    """Returns up to `missing` entries from the highest-scoring comments below the threshold."""
    rows_to_read = min(SPARE * missing + 1000, MOST_BELOW_THRESHOLD)
    candidates = Candidates(reader, queries.BELOW_THRESHOLD, scope, category=category, most=rows_to_read)
    turns = Turns(missing)
    groups = fold_copies(candidates, lambda candidate: turns.admits(candidate.number))
    entries = list(_entries_by_number(candidates, groups).values())
    for entry in entries:
        entry.below_threshold = True
    return entries


def _add_incidents(reader: ReviewReader, scope: Scope, entries: list[Entry]) -> None:
    """Gives each entry the id of the incident that its comment, or else the first of its copies, is part of."""
    ids: list[str] = []
    for entry in entries:
        ids += [entry.comment.comment_id, *entry.copy_ids]
    members = reader.rows(_Membership, reporting.INCIDENT_OF, scope, ids=ids)
    incidents = {(member.source, member.comment_id): member.incident_id for member in members}
    for entry in entries:
        entry_ids = (entry.comment.comment_id, *entry.copy_ids)
        incident_ids = (incidents.get((entry.comment.source, comment_id)) for comment_id in entry_ids)
        entry.incident_id = next(filter(None, incident_ids), None)
