"""Renders the review queue as an HTML page on which a moderator decides on each comment.

An entry is one row of the queue: a comment with its near copies. `Display` gives names, ids and texts in the form that
a moderator may see.
"""

import json
from datetime import datetime

from threadsift.analysis.review.display import Display, SourceAndId, StoredComment
from threadsift.analysis.review.excerpts import TextPiece
from threadsift.analysis.review.queue import Entry
from threadsift.analysis.review.reasons import Reason, reasons_for
from threadsift.analysis.voting_page.context import LONGEST_CONTEXT, LONGEST_TEXT, Conversation
from threadsift.analysis.voting_page.page import PageItem, PageMessage, render_page
from threadsift.fingerprints import fingerprint
from threadsift.log import printable


def as_page(entries: list[Entry], around: dict[SourceAndId, Conversation], display: Display, left_out: int) -> str:
    """Returns the page's HTML. `around` has each comment's conversation. `left_out` counts the comments not shown."""
    items = [_page_item(entry, around.get(entry.comment.key, []), display) for entry in entries]
    name = f"queue-{fingerprint([item.names for item in items])[:8]}"
    return render_page(name, items, is_queue=True, left_out=left_out)


def _page_item(entry: Entry, conversation: Conversation, display: Display) -> PageItem:
    """Returns a queue entry as the page shows it: the comment, those before it, and why it is queued."""
    comment = entry.comment
    context = [
        _page_message(role, earlier, display, LONGEST_CONTEXT, marks_evidence=False)
        for role, earlier in _earlier_comments(comment, conversation, display)
    ]
    own_role = "Post" if comment.kind == "post" else "Comment"
    copy_ids = [display.id(comment.source, copy_id) for copy_id in entry.copy_ids]
    reasons = reasons_for(comment)
    if entry.below_threshold:
        reasons.insert(0, Reason("score", "below threshold"))
    return PageItem(
        names=_identifying_columns(entry, copy_ids, display),
        context=context,
        comment=_page_message(own_role, comment, display, LONGEST_TEXT, marks_evidence=True),
        place=_place_line(entry, display),
        reasons=reasons,
        copy_ids=copy_ids,
        copies=entry.count - 1,
        url=display.link(comment),
    )


def _earlier_comments(comment: StoredComment, conversation: Conversation, display: Display) -> Conversation:
    """Returns the comments to show before this one, with their roles: the opening post first, and then by time."""
    by_key = {earlier.key: (role, earlier) for role, earlier in conversation[:-1]}
    # The opening post and the parent may be older than the days from which the conversation was read.
    for role, earlier in ("Opening post", display.opening(comment.thread)), ("Parent", display.parent(comment)):
        if earlier and earlier.key != comment.key:
            by_key.setdefault(earlier.key, (role, earlier))
    return sorted(by_key.values(), key=_post_first_then_by_time)


def _post_first_then_by_time(role_and_comment: tuple[str, StoredComment]) -> tuple[bool, datetime]:
    _, comment = role_and_comment
    return comment.kind != "post", comment.created_at


def _identifying_columns(entry: Entry, shown_copy_ids: list[str], display: Display) -> dict[str, str]:
    """Returns the columns by which `import-labels` finds the comment and its copies again."""
    comment = entry.comment
    source = comment.source
    if display.source(source) == source:
        return {"source": source, "comment_id": display.id(*comment.key), "copy_ids": json.dumps(shown_copy_ids)}
    # A source that names an account must not be shown. Keys identify its comments without it.
    copy_keys = [display.key(source, copy_id) for copy_id in entry.copy_ids]
    return {"source": "", "comment_id": display.key(*comment.key), "copy_ids": json.dumps(copy_keys)}


def _place_line(entry: Entry, display: Display) -> str:
    """Returns the line that says where and when the comment was written, with its id, status and incident."""
    comment = entry.comment
    facts = [
        display.source(comment.source),
        display.community(comment.source, comment.community),
        f"{comment.created_at:%Y-%m-%d %H:%M}",
        display.id(*comment.key),
        comment.status if comment.status != "visible" else None,
        f"incident {entry.incident_id}" if entry.incident_id else None,
    ]
    return printable(" · ".join(fact for fact in facts if fact))


def _page_message(
    role: str, comment: StoredComment, display: Display, max_length: int, marks_evidence: bool
) -> PageMessage:
    """Returns an excerpt of the comment with its author. `marks_evidence` highlights the words behind its flag."""
    pieces = [
        TextPiece(printable(piece.text), marks_evidence and piece.is_evidence)
        for piece in display.excerpt(comment, max_length)
    ]
    if not pieces:
        pieces = [TextPiece("[no text]", is_evidence=False)]
    author = printable(display.author(comment) or "unknown")
    return PageMessage(role, author, pieces)
