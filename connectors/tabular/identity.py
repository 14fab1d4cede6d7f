"""Gives rows ids, finds ids that clash, and follows reply links. What must be remembered is kept on disk."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from threadsift.connectors.records import MICROS, Comment
from threadsift.connectors.tabular.times import DAY, FIRST_REAL_TIME
from threadsift.fingerprints import content_id


def _scratch_database(*tables: str) -> sqlite3.Connection:
    """SQLite keeps a database without a name in a temporary file, with a bounded cache."""
    database = sqlite3.connect("")
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;")
    for table in tables:
        database.execute(f"CREATE TABLE {table} WITHOUT ROWID")
    return database


class SeenRows:
    """The rows of one input so far."""

    def __init__(self) -> None:
        self._database = _scratch_database(
            "ids (source, id, text, author, created_at, PRIMARY KEY (source, id))",
            "copies (id, record, number, PRIMARY KEY (id, record))",
        )

    def clashes(self, comment: Comment) -> bool:
        """Whether an earlier row has its id and is another comment. Another text alone makes an edit."""
        key = comment.source, comment.comment_id
        # An edit may move the time. Where the row is marked as one and has an author, the author alone decides.
        time_counts = comment.created_at >= FIRST_REAL_TIME and not (comment.observed_at and comment.author)
        time = comment.created_at if time_counts else None
        mine = comment.text and hash(comment.text), comment.author and hash(comment.author.casefold()), time
        if self._database.execute("INSERT OR IGNORE INTO ids VALUES (?, ?, ?, ?, ?)", (*key, *mine)).rowcount:
            return False
        held = self._database.execute("SELECT text, author, created_at FROM ids WHERE source = ? AND id = ?", key)
        other_text, other_author, other_time = (
            None not in (now, then) and now != then for now, then in zip(mine, held.fetchone(), strict=True)
        )
        return other_text and (other_author or other_time)

    def numbered(self, own_id: str, record: object | None) -> str:
        """`own_id` for its first row, then `own_id-2`, and so on. A `record` that comes again keeps its number."""
        key, query = (own_id, content_id(str(record))), self._database.execute
        if not (found := query("SELECT number FROM copies WHERE id = ? AND record = ?", key).fetchone()):
            count = "INSERT INTO copies VALUES (?, 'count', 1) ON CONFLICT DO UPDATE SET number = number + 1"
            found = query(f"{count} RETURNING number", (own_id,)).fetchone()
            if record is not None:
                query("INSERT INTO copies VALUES (?, ?, ?)", (*key, found[0]))
        return own_id if found[0] == 1 else f"{own_id}-{found[0]}"


class _Link(NamedTuple):
    thread_id: str
    parent_id: str | None
    created_at: int
    is_post: bool
    is_settled: bool


class ReplyLinks:
    """Who replies to whom in a table, whatever the order of its rows."""

    def __init__(self, comments: Iterable[Comment], has_only_dates: bool) -> None:
        self._has_only_dates = has_only_dates
        self._database = _scratch_database(
            "links (source, id, thread, parent, created_at, is_post, settled, PRIMARY KEY (source, id))"
        )
        self._database.executemany(
            "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?, 0)",
            (
                (row.source, row.comment_id, row.thread_id, row.parent_id, row.created_at, row.kind == "post")
                for row in comments
            ),
        )

    def settle(self, comment: Comment) -> Comment:
        """A reply without a thread joins its parent's, and one whose time is too coarse is put after its parent."""
        if comment.parent_id:
            parent = self._settled(comment.source, comment.parent_id)
            own = _Link(comment.thread_id, comment.parent_id, comment.created_at, False, False)
            own = _below(comment.comment_id, own, parent, self._has_only_dates)
            comment.thread_id, comment.created_at = own.thread_id, own.created_at
        return comment

    def _settled(self, source: str, comment_id: str) -> _Link | None:
        """Walks up to a settled ancestor and settles the way back, so each link is followed once."""
        chain: dict[str, _Link] = {}
        at: str | None = comment_id
        above = None
        while at and at not in chain:
            found = self._database.execute(
                "SELECT thread, parent, created_at, is_post, settled FROM links WHERE source = ? AND id = ?",
                (source, at),
            ).fetchone()
            if not found:
                break
            if (link := _Link(*found)).is_settled:
                above = link
                break
            chain[at], at = link, link.parent_id
        for own_id, link in reversed(chain.items()):
            above = _below(own_id, link, above, self._has_only_dates)
            self._database.execute(
                "UPDATE links SET thread = ?, created_at = ?, settled = 1 WHERE source = ? AND id = ?",
                (above.thread_id, above.created_at, source, own_id),
            )
        return above


def _below(own_id: str, link: _Link, parent: _Link | None, has_only_dates: bool) -> _Link:
    """A parent that is not in the table stands for the start of the thread."""
    thread_id, created_at = link.thread_id, link.created_at
    if link.parent_id and thread_id == own_id:
        thread_id = parent.thread_id if parent else link.parent_id
    if link.parent_id and not parent and has_only_dates and created_at % DAY == 0:
        created_at += DAY - MICROS  # The parent may be in another file, at any time of this day.
    if parent and link.parent_id and created_at <= parent.created_at:
        # Comments of one moment are sorted after the post and then by id, which may already be right.
        has_later_id = (len(link.parent_id), link.parent_id) < (len(own_id), own_id)
        is_sorted = created_at == parent.created_at and (parent.is_post or has_later_id)
        spans = (span for span in (DAY, 60 * MICROS, MICROS) if created_at % span == 0 or created_at < FIRST_REAL_TIME)
        if not is_sorted and parent.created_at < created_at + next(spans, 1):
            created_at = parent.created_at + 1
    return link._replace(thread_id=thread_id, created_at=created_at, is_settled=True)
