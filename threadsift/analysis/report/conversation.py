"""Lays out comments as a conversation: in order of time, each tied to its parent, and with long texts folded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from threadsift.analysis.review.display import Display, SourceAndId, StoredComment, shortened
from threadsift.analysis.review.excerpts import TextPiece
from threadsift.analysis.review.reasons import Reason, reasons_for

# These lengths are in characters.
EXCERPT = 400
EXCERPT_OF_PARENT = 240
LONGEST_UNFOLDED = 10_000
LONGEST_QUOTE = 70


@dataclass(frozen=True)
class Turn:
    """A turn is one comment of a conversation, ready to be shown."""

    source: str
    comment_id: str
    thread_id: str
    thread_title: str | None
    community: str | None
    author: str | None
    created_at: datetime
    status: str
    url: str | None
    is_context: bool  # This is true for a parent that is shown only so that its reply makes sense.
    reasons: list[Reason]
    excerpt: list[TextPiece]  # This is empty if no text is stored.
    whole: list[TextPiece] | None  # This is None if the excerpt is the whole text.
    answers: str | None  # This describes the parent, unless that is the turn just above.


def conversation(comments: Iterable[StoredComment], display: Display) -> list[Turn]:
    """Returns the comments and their parents as turns, in order of time."""
    chosen = {comment.key: comment for comment in comments}
    parents = {}
    for comment in chosen.values():
        parent = display.parent(comment)
        if parent:
            parents[parent.key] = parent
    shown = parents | chosen

    # The depth puts a reply after its parent when both have the same time.
    ordered = sorted(
        shown.values(), key=lambda comment: (comment.created_at, _depth(comment, shown), comment.comment_id)
    )
    turns = []
    above: StoredComment | None = None
    for comment in ordered:
        turns.append(_turn(comment, above, comment.key not in chosen, display))
        above = comment
    return turns


def _depth(comment: StoredComment, shown: dict[SourceAndId, StoredComment]) -> int:
    """Returns how many of the comment's ancestors can be reached through the shown comments."""
    depth = 0
    while depth < len(shown):  # The limit ends a cycle of parents in bad data.
        parent_key = (comment.source, comment.parent_id or "")
        if parent_key not in shown:
            break
        comment = shown[parent_key]
        depth += 1
    return depth


def _turn(comment: StoredComment, above: StoredComment | None, is_context: bool, display: Display) -> Turn:
    """Returns the comment as a turn. `above` is the comment that is shown just before it."""
    if is_context:
        comment = replace(comment, evidence=None)
    excerpt_length = EXCERPT_OF_PARENT if is_context else EXCERPT
    is_folded = len(display.text(comment)) > excerpt_length
    return Turn(
        source=comment.source,
        comment_id=display.id(*comment.key),
        thread_id=display.id(*comment.thread),
        thread_title=display.title(comment.thread),
        community=comment.community,
        author=display.author(comment),
        created_at=comment.created_at,
        status=comment.status,
        url=display.link(comment),
        is_context=is_context,
        reasons=[] if is_context else reasons_for(comment),
        excerpt=display.excerpt(comment, excerpt_length),
        whole=display.excerpt(comment, LONGEST_UNFOLDED) if is_folded else None,
        answers=None if is_context else _describe_parent(comment, above, display),
    )


def _describe_parent(comment: StoredComment, above: StoredComment | None, display: Display) -> str | None:
    """Returns words for what the comment replies to, or None if that is nothing or is the comment just above."""
    parent = display.parent(comment)
    if not parent:
        return "something that is not shown" if comment.parent_id else None
    if above and above.key == parent.key:
        return None
    if parent.kind == "post":
        return "the opening post"
    author = display.author(parent) or "unknown"
    one_line = " ".join(display.text(parent).split())
    return f"{author}: “{shortened(one_line, LONGEST_QUOTE)}”"
