"""Reddit's comments and submissions, as Pushshift, Arctic Shift and BigQuery spell them.

One month exists in several editions with different types, so each value is coerced by what it is, never by its date.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import WHOLE_FILE, FileSplit, InputFile
from threadsift.connectors.placeholders import PLACEHOLDERS, Status, status_of, title_and_body
from threadsift.connectors.records import LAST_TIME, MICROS, Comment, Reject, Unusable

_BY_AUTHOR = ("deleted", "author")  # Any other remover is a moderator, a filter or Reddit itself.


class Meta(msgspec.Struct, gc=False):
    """What Arctic Shift saw when it fetched the item again, 36 hours later."""

    retrieved_2nd_on: Any = None
    was_deleted_later: Any = None
    removal_type: Any = None


class Item(msgspec.Struct, gc=False):
    """The fields that we use. The parser skips the others."""

    id: str | int | None = None
    link_id: str | int | None = None
    parent_id: str | int | None = None
    subreddit: str | int | None = None
    author: str | int | None = None
    body: str | None = None
    title: str | None = None
    selftext: str | None = None
    created_utc: Any = None
    edited: Any = None
    retrieved_on: Any = None
    retrieved_utc: Any = None
    removed_by_category: Any = None
    meta: Meta | None = msgspec.field(default=None, name="_meta")


def is_dump(records: list[dict[str, Any]]) -> bool:
    """Whether a JSON file that starts with these records is a dump. Other scripts' files are read as tables."""
    return any(map(_is_item, records)) and not any(map(_is_reshaped, records))


def _is_item(record: dict[str, Any]) -> bool:
    is_whole = ("body" in record and "link_id" in record) or ("title" in record and "selftext" in record)
    return is_whole and "id" in record and _micros(record.get("created_utc")) is not None


def _is_reshaped(record: dict[str, Any]) -> bool:
    """Whether it holds comments that `Item` would miss."""
    nested = (record.get(name) for name in ("comments", "replies"))
    return ("body" in record and "link_id" not in record and "created_utc" in record) or any(
        isinstance(found, dict) or (isinstance(found, list) and found and isinstance(found[0], dict))
        for found in nested
    )


def read_dump(file: InputFile, split: FileSplit = WHOLE_FILE) -> Iterator[Comment | Reject]:
    for line, item in json_records(file, Item, split=split):
        try:
            yield to_comment(item) if type(item) is Item else item
        except Unusable as error:
            yield Reject(line, str(error))


def to_comment(item: Item) -> Comment:
    created_at = _micros(item.created_utc)
    if created_at is None:
        raise Unusable("created_utc is missing, or is not seconds since 1970")
    if item.id is None or item.id == "":
        raise Unusable("id is missing")
    own_id, community = str(item.id), None if item.subreddit is None else str(item.subreddit)
    if item.link_id:
        if item.body is None:
            raise Unusable("body is missing")
        comment_id, thread_id = prefixed(own_id, "t1_"), prefixed(item.link_id, "t3_")
        parent_id = _parent(item.parent_id, thread_id)
        status = status_of(item.body)
        text = item.body if status == "visible" else None
        url = f"https://www.reddit.com/comments/{thread_id[3:]}/_/{comment_id[3:]}/"
    elif item.title is not None:
        comment_id = thread_id = prefixed(own_id, "t3_")
        parent_id = None
        status, text = _post(item, item.title)
        url = f"https://www.reddit.com/comments/{thread_id[3:]}/"
    else:
        raise Unusable("neither a comment with a link_id nor a submission with a title")

    observed_at = _micros(item.retrieved_on or item.retrieved_utc) or 0
    if item.edited:
        observed_at = max(observed_at, _micros(item.edited) or 0)
    if item.meta:
        observed_at = max(observed_at, _micros(item.meta.retrieved_2nd_on) or 0)
        if item.meta.was_deleted_later:  # The row still carries text that has since been taken down.
            remover = item.meta.removal_type or item.removed_by_category or "deleted"
            status = "deleted" if remover in _BY_AUTHOR or status == "deleted" else "removed"
    return Comment(
        "reddit",
        comment_id,
        thread_id,
        parent_id,
        "comment" if parent_id else "post",
        community,
        created_at,
        status,
        str(item.author) if item.author and item.author not in PLACEHOLDERS else None,
        text and _unescape(text),
        url,
        observed_at or None,
    )


def _post(item: Item, title: str) -> tuple[Status, str | None]:
    status, text = title_and_body(title, item.selftext)
    if status == "deleted" or item.removed_by_category in _BY_AUTHOR:
        return "deleted", None
    return "removed" if item.removed_by_category else status, text


def prefixed(identifier: str | int, prefix: str) -> str:
    """A bare integer is the number that the base-36 id spells."""
    if isinstance(identifier, int):
        return prefix + np.base_repr(identifier, 36).lower()
    return identifier if identifier.startswith(prefix) else prefix + identifier


def _parent(parent_id: str | int | None, thread_id: str) -> str:
    if isinstance(parent_id, str) and parent_id.startswith(("t1_", "t3_")):
        return parent_id
    if not parent_id or prefixed(parent_id, "t3_") == thread_id:
        return thread_id
    return prefixed(parent_id, "t1_")


def _micros(seconds: Any) -> int | None:
    """From a number, or a string that spells one. `edited` is often a bool instead."""
    if type(seconds) is int:
        micros = seconds * MICROS
    elif seconds is None or type(seconds) is bool:
        return None
    else:
        try:
            micros = round(float(seconds) * MICROS)
        except (TypeError, ValueError, OverflowError):
            return None
    return micros if 0 <= micros < LAST_TIME else None


def _unescape(text: str) -> str:
    """Reddit escapes only these three. A full HTML decoder would turn a link's `&copy=2` into `©=2`."""
    return text.replace("&gt;", ">").replace("&lt;", "<").replace("&amp;", "&") if "&" in text else text
