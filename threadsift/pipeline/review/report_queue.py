"""Gathers the review queue for the HTML report, with the extra rows that the page's filters need.

One filter picks a place (a source or a community), and the other a topic (a category or a watched list). An entry of
the queue stands for a comment and all its copies.
"""

from collections import Counter

from threadsift.analysis.report import content
from threadsift.analysis.report.conversation import conversation
from threadsift.analysis.report.filters import (
    EVERYTHING,
    MOST_TOPICS,
    FilterChoice,
    FilterPlace,
    Quota,
    Room,
    choices_for,
)
from threadsift.analysis.review.display import Display, SourceAndId, StoredComment
from threadsift.model_output import CATEGORIES
from threadsift.pipeline.review.candidates import CandidateKind
from threadsift.pipeline.review.queue import Queue, build_queue
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.tables.queries.scope import Scope

COPIES_SHOWN = 20  # For each entry of the queue.
QUEUE_ROWS_IN_FILTER = (10, 3)  # The fewest rows that the page holds under one filter, and under both.
EXCERPT_LENGTH = 150  # In characters.


def read_queue(reader: ReviewReader, scope: Scope, places: list[FilterPlace], top: int) -> Queue:
    """Returns the queue's `top` entries, with the extra ones that each setting of the filters needs."""
    quota = Quota(Room(top, *QUEUE_ROWS_IN_FILTER))

    def is_needed(kind: CandidateKind) -> bool:
        return quota.admits([choice for choice in _filter_choices(places, kind) if choice != EVERYTHING])

    return build_queue(reader, scope, None, top, also=is_needed)


def queue_rows(queue: Queue, places: list[FilterPlace], display: Display) -> content.ShownRows[content.QueueItem]:
    """Returns the queue's rows for the page, and how many comments each setting of the filters leaves out."""
    left_out = Counter[FilterChoice]()
    for (source, community, topics), count in queue.waiting.items():
        left_out.update(dict.fromkeys(choices_for(places, source, [community], topics), count))
    rows = []
    for number, entry in enumerate([*queue.entries, *queue.extras]):
        comment = entry.comment
        item = content.QueueItem(
            conversation([comment], display),
            display.excerpt(comment, EXCERPT_LENGTH),
            entry.count,
            [display.id(comment.source, copy_id) for copy_id in entry.copy_ids[:COPIES_SHOWN]],
            entry.incident_id,
            is_urgent=_is_urgent(comment),
        )
        choices = _filter_choices(places, comment)
        rows.append(content.Filtered(item, choices, is_extra=number >= len(queue.entries)))
        left_out.subtract(dict.fromkeys(choices, entry.count))
    left_out[EVERYTHING] = queue.left_out
    return content.ShownRows(rows, left_out)


def _is_urgent(comment: StoredComment) -> bool:
    """Returns whether a comment is a threat, doxxing or distress. The judge (a language model) overrules the model."""
    if comment.opinion == []:  # The judge rejected it.
        return False
    topics = comment.opinion or comment.topics or ()
    return not {"threat", "doxxing", "distress"}.isdisjoint(topics)


def shown_copies(queue: Queue) -> list[SourceAndId]:
    """Returns the copies whose ids the page lists under the queue's entries."""
    copies: list[SourceAndId] = []
    for entry in (*queue.entries, *queue.extras):
        copies += [(entry.comment.source, copy_id) for copy_id in entry.copy_ids[:COPIES_SHOWN]]
    return copies


def count_waiting(sources: list[content.SourceFigures], queue: Queue) -> None:
    """Fills in how many of each source's comments wait for review."""
    waiting = Counter[str]()
    for (source, _, _), count in queue.waiting.items():
        waiting[source] += count
    for figures in sources:
        figures.waiting = waiting[figures.source]


def filter_topics(queue: Queue) -> list[str]:
    """Returns the topics that the filter offers: the categories, and the watched lists that have a match."""
    waiting_topics: set[str] = set()
    for _, _, topics in queue.waiting:
        waiting_topics.update(topics)
    return [*CATEGORIES, *sorted(waiting_topics - set(CATEGORIES))][:MOST_TOPICS]


def _filter_choices(places: list[FilterPlace], comment: StoredComment | CandidateKind) -> list[FilterChoice]:
    """Returns the settings of the filters under which a comment is shown."""
    return choices_for(places, comment.source, [comment.community], comment.topics)
