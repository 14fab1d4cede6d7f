"""Fetches every page and reply of one Guardian discussion, and checks them against the counts that the API gives.

A discussion is the comments under one article. Its cursor is the progress that is saved from run to run.

`Pages` keeps the cursors, and each fetched page until its rows are stored. A reject is an item that cannot be stored.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec

from threadsift.connectors.guardian.client import Article, GuardianClient, OnlyLinear
from threadsift.connectors.guardian.comments import DiscussionPage, replies, to_records
from threadsift.connectors.records import MICROS, Comment, Reject, Request
from threadsift.connectors.services import web
from threadsift.connectors.services.pages import Pages, is_within
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.settings import Days

MOST_PAGES = 1_000


class Visit(msgspec.Struct, omit_defaults=True):
    """A visit is what is known of a discussion from earlier runs. It is saved as the discussion's cursor."""

    finished: bool = False  # Closed for comments, and fetched whole since.
    missing: int = 0  # The Guardian's count of the comments, minus the number that it sent.
    digests: dict[str, str] = {}  # A hash by page number, so that an unchanged page is not stored and scored again.


def last_visit(pages: Pages, key: str) -> Visit:
    """Returns what earlier runs saved about the discussion with this key, or an empty visit if there is nothing."""
    return pages.cursor(key, Visit) or Visit()


def fetch_discussion(client: GuardianClient, article: Article, pages: Pages, request: Request) -> None:
    """Fetches a discussion and saves its changed pages. Raises if comments are missing that a second try may bring.

    A run for chosen days stores only part of a discussion, so it neither reads nor updates the cursor.
    """
    key = article.key
    is_for_all_days = request.days == Days()
    visit = last_visit(pages, key) if is_for_all_days else Visit()
    seen_ids: set[str] = set()
    unusable = 0
    expected = 0
    is_closed = False
    for number, page in enumerate(_fetch_pages(client, key), 1):
        records = to_records(page, line=1, published=article.published)
        if number == 1:  # Later pages' counts include comments that arrived meanwhile, which we may not see.
            expected = page.discussion.comment_count or 0
            is_closed = page.discussion.is_closed_for_comments
        else:  # The article is taken from the first page alone.
            records = [record for record in records if isinstance(record, Reject) or record.kind == "comment"]
        for record in records:
            if isinstance(record, Reject):
                unusable += 1
            elif record.kind == "comment":
                seen_ids.add(record.comment_id)

        request.counts["pages"] += 1
        digest = fingerprint(msgspec.json.encode(records).decode())
        if visit.digests.get(str(number)) == digest:
            request.counts["pages unchanged"] += 1
            continue
        visit.digests[str(number)] = digest
        cursors = {key: visit} if is_for_all_days else {}
        pages.keep(f"Guardian {key}, page {number}", _records_to_store(records, request), cursors)

    request.counts["discussions"] += 1
    missing = max(0, expected - len(seen_ids) - unusable)
    # If the last run missed just as many, the Guardian's count is wrong, and another try would not help.
    is_settled = missing in (0, visit.missing)
    if is_for_all_days:
        if is_closed and is_settled:
            pages.note({key: Visit(finished=True)})
        else:
            pages.note({key: Visit(missing=missing, digests=visit.digests)})
    if missing:
        request.counts["comments missing"] += missing
    if not is_settled:
        raise ThreadsiftError(f"The Guardian sent {expected - missing:,} of its {expected:,} comments. Run again.")


def _records_to_store(records: list[Comment | Reject], request: Request) -> Iterator[Comment | Reject]:
    """Yields the rejects, and the comments on the run's days with the present time as their `observed_at`."""
    now = round(web.now() * MICROS)
    for record in records:
        if isinstance(record, Reject):
            yield record
        elif is_within(record, request.days):
            request.counts["comments blocked"] += record.status == "removed"
            yield msgspec.structs.replace(record, observed_at=now)
        else:
            request.counts["rows outside the days"] += 1


def _fetch_pages(client: GuardianClient, key: str) -> Iterator[DiscussionPage]:
    """Yields the pages of a discussion, having fetched any replies that a page left out."""
    threaded = True
    try:
        page = client.page(key, 1, threaded)
    except OnlyLinear:
        threaded = False
        page = client.page(key, 1, threaded)
    for next_number in count(2):
        for comment in page.discussion.comments:
            if threaded and len(replies(comment)) < _reply_count(comment):
                fetched_replies = replies(client.whole_comment(comment.get("id")))
                comment["responses"] = max(replies(comment), fetched_replies, key=len)
        yield page
        if next_number > min(page.pages or 0, MOST_PAGES) or not page.discussion.comments:
            return
        page = client.page(key, next_number, threaded)


def _reply_count(comment: Any) -> int:
    """Returns how many replies a comment says that it has."""
    match comment:
        case {"metaData": {"responseCount": int(total)}} | {"numResponses": int(total)}:
            return total
    return 0
