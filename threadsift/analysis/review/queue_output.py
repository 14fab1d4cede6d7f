"""Formats the review queue as a table for programs and spreadsheets, and as text for a terminal.

An entry is one row of the queue: a comment with its near copies. `opinion` is that of the judge, a language model.
`watched` names the user's lists of patterns that the comment matches.
"""

import pyarrow as pa

from threadsift.analysis.review.display import Display, StoredComment
from threadsift.analysis.review.queue import Entry
from threadsift.analysis.review.reasons import reasons_for
from threadsift.log import printable
from threadsift.schemas import TIME

LONGEST_IN_TERMINAL = 600
LONGEST_PARENT_IN_TERMINAL = 200
QUEUE = pa.schema(
    [
        ("source", pa.string()),
        ("comment_id", pa.string()),
        ("categories", pa.list_(pa.string())),
        ("score", pa.float64()),
        ("below_threshold", pa.bool_()),
        ("count", pa.int64()),
        ("text", pa.string()),
        ("author", pa.string()),
        ("community", pa.string()),
        ("status", pa.string()),
        ("created_at", TIME),
        ("parent_id", pa.string()),
        ("parent_author", pa.string()),
        ("parent_text", pa.string()),
        ("thread_id", pa.string()),
        ("thread_title", pa.string()),
        ("url", pa.string()),
        ("incident_id", pa.string()),
        ("copy_ids", pa.list_(pa.string())),
        ("watched", pa.list_(pa.string())),
        ("opinion", pa.string()),
        ("opinion_categories", pa.list_(pa.string())),
    ]
)


def as_table(entries: list[Entry], display: Display) -> pa.Table:
    """Returns the queue as a table in the `QUEUE` schema."""
    return pa.Table.from_pylist([_table_row(entry, display) for entry in entries], QUEUE)


def _table_row(entry: Entry, display: Display) -> dict[str, object]:
    """Returns an entry's values by column, with names and ids as `display` shows them. `QUEUE` drops extra keys."""
    comment = entry.comment
    parent = display.parent(comment)
    opinion = None
    if comment.opinion is not None:
        opinion = "confirmed" if comment.opinion else "rejected"
    return vars(comment) | {
        "comment_id": display.id(comment.source, comment.comment_id),
        "thread_id": display.id(comment.source, comment.thread_id),
        "parent_id": display.id(comment.source, comment.parent_id) if comment.parent_id else comment.parent_id,
        "community": display.community(comment.source, comment.community),
        "watched": comment.watched or [],
        "opinion": opinion,
        "opinion_categories": comment.opinion,
        "categories": comment.categories or [],
        "below_threshold": entry.below_threshold,
        "count": entry.count,
        "text": display.text(comment),
        "author": display.author(comment),
        "parent_author": display.author(parent) if parent else None,
        "parent_text": display.text(parent) if parent and parent.text else None,
        "thread_title": display.title(comment.thread),
        "url": display.link(comment),
        "incident_id": entry.incident_id,
        "copy_ids": [display.id(comment.source, copy_id) for copy_id in entry.copy_ids],
    }


def as_text(entries: list[Entry], display: Display) -> str:
    """Returns the queue as numbered blocks of text, because a table's columns would be too narrow in a terminal."""
    blocks = []
    for number, entry in enumerate(entries, 1):
        lines = [_heading_line(number, entry, display), *_detail_lines(entry, display)]
        blocks.append("\n".join(lines))
    return "".join(f"{block}\n\n" for block in blocks)


def _heading_line(number: int, entry: Entry, display: Display) -> str:
    """Returns the line that says why an entry is in the queue, and where and when its comment was written."""
    comment = entry.comment
    facts = [
        "below threshold" if entry.below_threshold else None,
        *(reason.words for reason in reasons_for(comment)),
        f"{entry.count:,} near copies" if entry.count > 1 else None,
        f"{comment.source} {display.id(comment.source, comment.comment_id)}",
        display.community(comment.source, comment.community),
        f"{comment.created_at:%Y-%m-%d %H:%M}",
        comment.status if comment.status != "visible" else None,
    ]
    joined_facts = " | ".join(fact for fact in facts if fact)
    return _one_line(f"{number}. {joined_facts}")


def _detail_lines(entry: Entry, display: Display) -> list[str]:
    """Returns a labelled line for each of the text, parent, thread, link and incident that an entry has."""
    comment = entry.comment
    parent = display.parent(comment)
    details = {
        "Text": _author_and_text(comment, display, LONGEST_IN_TERMINAL),
        "Parent": _author_and_text(parent, display, LONGEST_PARENT_IN_TERMINAL) if parent and parent.text else None,
        "Thread": display.title(comment.thread),
        "Link": display.link(comment),
        "Incident": entry.incident_id,
    }
    return [f"   {label:9}{_one_line(detail)}" for label, detail in details.items() if detail]


def _author_and_text(comment: StoredComment, display: Display, longest: int) -> str:
    return f"{display.author(comment) or 'unknown'}: {display.short_text(comment, longest)}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
