"""Chooses the earlier comments that are shown as context for a comment that is voted on."""

from collections.abc import Iterable

import pyarrow as pa

from threadsift.analysis.review.display import STORED_FIELDS, SourceAndId, StoredComment
from threadsift.features.context.threads import NONE, ContextWindow, find_places, sort_by_thread

WINDOW = ContextWindow(size=3)  # Up to this many earlier comments are shown, besides the opening post.
# Texts are cut to this many characters, because a spreadsheet's cell holds at most 32,767.
LONGEST_CONTEXT = 1500
LONGEST_TEXT = 30_000
# A conversation lists comments with their roles, such as "Parent", oldest first. The last one is voted on.
Conversation = list[tuple[str, StoredComment]]


def conversations(keys: Iterable[SourceAndId], threads: pa.Table) -> dict[SourceAndId, Conversation]:
    """Returns the conversation of each comment in `keys`: the opening post, the comments just before it, and itself.

    A comment that `threads` does not hold is left out.
    """
    threads = threads.take(sort_by_thread(threads))
    # For each row, this has the row numbers of its parent, opening post and neighbours, or `NONE` for a missing one.
    places = find_places(threads, WINDOW)
    stored_keys = zip(threads["source"].to_pylist(), threads["comment_id"].to_pylist(), strict=True)
    row_by_key = {key: row for row, key in enumerate(stored_keys)}
    comments = threads.select(STORED_FIELDS)

    def comment_at(row: int) -> StoredComment:
        return StoredComment(**comments.slice(row, 1).to_pylist()[0])

    conversation_by_key = {}
    for key in keys:
        if key not in row_by_key:
            continue
        voted_row = row_by_key[key]
        roles = {places.parent[voted_row]: "Parent", places.opening[voted_row]: "Opening post"}
        # Neighbours are listed nearest first, and may include the opening post.
        earlier_rows = dict.fromkeys([places.opening[voted_row], *places.neighbours[voted_row, ::-1]])
        conversation = [
            (roles.get(row, "Earlier"), comment_at(row)) for row in earlier_rows if row not in (NONE, voted_row)
        ]
        voted_comment = comment_at(voted_row)
        conversation.append(("Post" if voted_comment.kind == "post" else "Comment", voted_comment))
        conversation_by_key[key] = conversation
    return conversation_by_key
