"""Turns replies of the Guardian's Discussion API into records, whether they were just fetched or saved in a file.

A record is a `Comment`, or a `Reject` that gives the line and the reason for an item that cannot be stored.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import MICROS, Comment, Reject, Unusable
from threadsift.connectors.text.html_text import html_to_text

SOURCE = "guardian"
_SECTION = re.compile(r"https?://[^/]+/([\w-]+)/")
_DATE = re.compile(r"/(\d{4}/[a-z]{3}/\d{2})/")

GuardianId = Annotated[str, msgspec.Meta(min_length=1)] | int


class Discussion(msgspec.Struct, rename="camel"):
    """A discussion is one article's details, with the comments on one page of it."""

    key: Annotated[str, msgspec.Meta(min_length=1)]
    web_url: str | None = None
    title: str | None = None
    comment_count: int | None = None
    is_closed_for_comments: bool = False
    comments: list[Any] = []


class DiscussionPage(msgspec.Struct, rename="camel"):
    """This is one reply of the Discussion API: a page of a discussion, and its position among the pages."""

    discussion: Discussion
    current_page: int | None = None
    pages: int | None = None
    order_by: str | None = None


class _Profile(msgspec.Struct, rename="camel"):
    user_id: GuardianId | None = None
    display_name: str | None = None


class _Parent(msgspec.Struct, rename="camel"):
    comment_id: GuardianId


class _GuardianComment(msgspec.Struct, rename="camel"):
    id: GuardianId
    body: str
    iso_date_time: str  # `date` is London time.
    status: str = "visible"
    web_url: str | None = None
    user_profile: _Profile | None = None
    response_to: _Parent | None = None


def recognises(record: dict[str, Any]) -> bool:
    """Returns whether a JSON record is a saved reply of the Discussion API."""
    match record:
        case {"discussion": {"key": _, "comments": list()}} | {"status": "error", "statusCode": _, "message": _}:
            return True
        case {"isoDateTime": _, "userProfile": _} | {"comment": {"isoDateTime": _, "userProfile": _}}:
            return True
    return False


def read_saved(file: InputFile) -> Iterator[Comment | Reject]:
    """Yields the records in a file of saved API replies. Those do not say when they were fetched."""
    for line, record in json_records(file):
        if isinstance(record, Reject):
            yield record
            continue
        try:
            yield from to_records(_saved_page(record), line)
        except Unusable as error:
            yield Reject(line, str(error))


def _saved_page(record: dict[str, Any]) -> DiscussionPage:
    """Parses a saved reply as a page. A single comment becomes a page of one."""
    if record.get("status") == "error":
        raise Unusable("an error reply, not a discussion")
    comment = record.get("comment", record)
    if isinstance(comment, dict) and "isoDateTime" in comment:
        discussion = comment.get("discussion")
        if not isinstance(discussion, dict):
            raise Unusable("a comment that doesn't name its discussion")
        record = {"discussion": discussion | {"comments": [comment]}}
    return parse_page(record)


def parse_page(record: dict[str, Any]) -> DiscussionPage:
    """Converts an API reply's JSON to a page. Raises Unusable if it has another structure."""
    try:
        return msgspec.convert(record, DiscussionPage)
    except msgspec.ValidationError as error:
        raise Unusable(f"not a page of a discussion: {error}") from None


def replies(item: Any) -> list[Any]:
    """Returns the replies that are nested in a comment's JSON."""
    responses = item.get("responses") if isinstance(item, dict) else None
    return responses if isinstance(responses, list) else []


def to_records(page: DiscussionPage, line: int, published: int | None = None) -> list[Comment | Reject]:
    """Returns the article as the opening post, and then the page's comments.

    `line` is the line number to give any reject. `published` is the article's time in microseconds since 1970, if the
    Content API gave it.
    """
    discussion = page.discussion
    section_match = _SECTION.match(discussion.web_url or "")
    section = section_match[1] if section_match else None
    records: list[Comment | Reject] = []
    queue = [(item, discussion.key) for item in discussion.comments]
    for item, enclosing_id in queue:  # The queue grows as nested replies are found.
        try:
            records.append(_to_comment(item, enclosing_id, discussion.key, section))
        except Unusable as error:
            records.append(Reject(line, str(error)))
        queue += [(reply, str(item.get("id") or enclosing_id)) for reply in replies(item)]

    # The article gets the earliest time: it must come before its comments, and a URL's date is local to the edition.
    times = [record.created_at for record in records if isinstance(record, Comment)]
    article_time = published or _date_in_url(discussion.web_url or "")
    if article_time:
        times.append(article_time)
    if discussion.title and times:
        try:
            records.insert(0, _to_opening_post(page, section, min(times)))
        except Unusable as error:
            records.append(Reject(line, str(error)))
    return records


def _to_opening_post(page: DiscussionPage, section: str | None, created_at: int) -> Comment:
    """Returns the article as the post that opens its thread."""
    discussion = page.discussion
    has_first_comment = page.current_page == 1 and page.order_by == "oldest"
    return Comment(
        source=SOURCE,
        comment_id=discussion.key,
        thread_id=discussion.key,
        parent_id=None,
        kind="post",
        community=section,
        created_at=created_at,
        status="visible",
        author=None,
        text=discussion.title,
        url=discussion.web_url,
        # Every page yields a version of this post, and the newest `observed_at` wins. The page with the first comment
        # has the best `created_at`, so the versions from other pages get the oldest possible time.
        observed_at=None if has_first_comment else 0,
    )


def _to_comment(raw: Any, enclosing_id: str, key: str, section: str | None) -> Comment:
    """Converts one comment's JSON. `enclosing_id` is the comment or the discussion that it is nested in."""
    try:
        item = msgspec.convert(raw, _GuardianComment)
    except msgspec.ValidationError as error:
        raise Unusable(f"not a comment: {error}") from None
    created_at = micros(item.iso_date_time)
    if created_at is None:
        raise Unusable("isoDateTime is not a time with its zone")
    if item.status not in ("visible", "blocked"):
        raise Unusable("status is neither visible nor blocked")
    profile = item.user_profile or _Profile()
    user_id = None if profile.user_id is None else str(profile.user_id)
    is_visible = item.status == "visible"
    text = html_to_text(item.body) if is_visible else None  # A blocked comment's body is the moderators' notice.
    return Comment(
        source=SOURCE,
        comment_id=str(item.id),
        thread_id=key,
        # Nesting is only one level deep, so `responseTo` is the better guide.
        parent_id=str(item.response_to.comment_id) if item.response_to else enclosing_id,
        kind="comment",
        community=section,
        created_at=created_at,
        status="visible" if is_visible else "removed",
        author=profile.display_name or user_id,
        text=text or None,
        url=item.web_url,
    )


def micros(iso_time: object) -> int | None:
    """Returns an ISO 8601 time as microseconds since 1970, to the second. Returns None unless it has a zone."""
    with suppress(ValueError):
        time = datetime.fromisoformat(str(iso_time))
        if time.tzinfo:
            return int(time.timestamp()) * MICROS
    return None


def _date_in_url(url: str) -> int | None:
    """Returns the start of the day that an article's URL names, in microseconds since 1970, or None."""
    date_match = _DATE.search(url)
    if date_match:
        with suppress(ValueError):
            day = datetime.strptime(date_match[1], "%Y/%b/%d").replace(tzinfo=UTC)
            return int(day.timestamp()) * MICROS if 1970 < day.year < 2100 else None
    return None
