"""Reddit's comments and posts in tables: dumps as CSV or Parquet, PRAW scripts' files, listings and ConvoKit."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from threadsift.connectors.records import MICROS, Comment
from threadsift.connectors.reddit.dumps import Item, Meta, prefixed, to_comment
from threadsift.connectors.shape import Fields, Shape

_POST_IN_LINK = re.compile(r"/comments/([0-9a-z]+)")
_ID = r"(t[13]_)?([0-9a-z]{5,13}|\d*[a-z][0-9a-z]*)"  # Not a row's number.
_META_FIELDS = Meta.__struct_fields__


def _to_comment(row: Fields) -> Comment:
    cells, meta = row.cells, _meta(row.cells)
    item = Item(
        id=row.comment_id,
        subreddit=row.community and re.sub("^/?u/", "u_", re.sub("^/?r/", "", row.community)),
        author=row.author,
        created_utc=row.created_at / MICROS,
        edited=cells.get("edited"),
        retrieved_on=row.observed_at and row.observed_at / MICROS,
        removed_by_category=cells.get("removed_by_category"),
        meta=meta,
    )
    thread_id = row.thread_id or _thread_in(row)
    if row.comment_id.startswith("t3_") or (row.is_post and not row.comment_id.startswith("t1_")):
        item.title, item.selftext = row.title or "", row.text
    else:
        item.link_id, item.body = thread_id or row.comment_id, row.text or ""
        item.parent_id = cells["parent_id"] if type(cells.get("parent_id")) is int else row.parent_id
    comment = to_comment(item)
    if item.link_id and not row.parent_id and "parent_id" not in cells:
        comment.parent_id = None  # Unknown, which is not the same as a reply to the post.
    if item.link_id and not thread_id:
        comment.thread_id, comment.url = comment.comment_id, row.url
        comment.parent_id = row.parent_id and prefixed(row.parent_id, "t1_")
    status = comment.status if row.status == "visible" else row.status
    return msgspec.structs.replace(comment, source=row.source, status=status, text=comment.text or None)


def _thread_in(row: Fields) -> str | None:
    if row.parent_id and row.parent_id.startswith("t3_"):
        return row.parent_id
    return found[1] if (found := _POST_IN_LINK.search(row.url or "")) else None


def _meta(cells: dict[str, Any]) -> Meta:
    """A struct in Parquet, and JSON text in CSV."""
    with suppress(ValueError, TypeError):
        return msgspec.json.decode(cells["meta"], type=Meta) if cells.get("meta") else _flat_meta(cells)
    return _flat_meta(cells)


def _flat_meta(cells: dict[str, Any]) -> Meta:
    was_deleted_later = str(cells.get("was_deleted_later")).lower() in ("true", "1", "1.0")
    return Meta(cells.get("retrieved_2nd_on"), was_deleted_later, cells.get("removal_type"))


_DUMP = Shape(
    "Reddit dump",
    marks=("id link_id created_utc retrieved_on", "id selftext created_utc retrieved_on"),
    columns={
        "thread_id": "link_id submission_id post_id root",
        "created_at": "created_utc",
        "observed_at": "retrieved_on retrieved_utc",
        "community": "subreddit subreddit_name_prefixed",
        "url": "permalink",
        "source": "",
        "meta": "_meta",
        **{name: name for name in ("edited", "removed_by_category", *_META_FIELDS)},
    },
    skips={"kind": "more"},  # A listing's note of the comments that it leaves out.
    comment_prefix="t1_",
    post_prefix="t3_",
    source="reddit",
    rules=_to_comment,
)
# PRAW gives None for a deleted account, and scripts write that as text.
_SCRIPT = replace(_DUMP, name="Reddit", blanks={"author": "None"})
SHAPES = [
    Shape(
        "Reddit posts and comments from Kaggle",
        marks=("comms_num title body",),
        columns={"title": "title"},
        blanks={"title": "Comment"},
    ),
    _DUMP,
    replace(_DUMP, name="ConvoKit's Reddit corpus", marks=("reply_to subreddit speaker", "reply_to subreddit root")),
    replace(_SCRIPT, marks=("id link_id created_utc",)),
    replace(_SCRIPT, marks=("",), values={"parent_id": r"t[13]_\w+", "comment_id": r"\w+"}),
    replace(_SCRIPT, marks=("",), values={"thread_id": r"t3_\w+", "comment_id": r"\w+"}),
    replace(
        _SCRIPT,
        marks=(
            *(
                "selftext",
                "upvote_ratio",
                "subreddit permalink",
                "subreddit num_comments",
                "subreddit score",
                "subreddit post_id",
            ),
            *("created_utc subreddit", "created_utc permalink", "created_utc score"),
        ),
        values={"comment_id": _ID},
    ),
]
