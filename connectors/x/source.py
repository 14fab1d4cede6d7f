"""Implements the source kind `x`, which searches X by keyword, mention or conversation.

Each API reply is saved as a "page" until its rows are stored. A "window" or "gap" is a span of time that a search has
not fetched yet. `docs/guides/x.md` gives the settings and the cost.

A "unit" is what one Spark task reads, which here is one saved page. Each edit of a post has an id of its own, and all
of them are stored under the post's "first id".
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Annotated, Self

import pyarrow as pa
from msgspec.structs import replace
from pydantic import Field, model_validator

from threadsift.connectors.records import Comment, Reject, Request, Source, Unit
from threadsift.connectors.services import web
from threadsift.connectors.services.pages import Pages, PageUnit, release
from threadsift.connectors.x.client import XClient
from threadsift.connectors.x.compliance import Compliance
from threadsift.connectors.x.fetch import DEAREST_RESULT, POST_PRICE, SMALLEST_PAGE, Fetch, PostSearch, known_edits
from threadsift.connectors.x.posts import SOURCE, post_url
from threadsift.connectors.x.windows import Progress, SearchWindow
from threadsift.fingerprints import fingerprint
from threadsift.log import log
from threadsift.settings import Days

DAY = 86_400
SETTLING = 30  # Seconds until a post can be found. X's own default end is this long ago.
# Recent search goes back 7 days. Half an hour is taken off, so that a start is still valid after a rate limit's wait.
RECENT_REACH = 7 * DAY - 1_800
ARCHIVE_START = 1_142_899_200  # 2006-03-21, the day of the first post.


@dataclass(frozen=True)
class _EditsResolved(PageUnit):
    """This unit reads a saved page, and points each link to an edited post at that post's first id.

    Replies name the version that they answer, and come on an earlier page than the post that lists its versions.
    """

    first_ids: dict[str, str] = field(default_factory=dict)

    def read(self) -> Iterator[Comment | Reject]:
        """Yields the page's records, with first ids in each comment's `thread_id` and `parent_id`."""
        for record in super().read():
            if isinstance(record, Comment):
                record.thread_id = self.first_ids.get(record.thread_id, record.thread_id)
                if record.parent_id:
                    record.parent_id = self.first_ids.get(record.parent_id, record.parent_id)
            yield record


class X(Source):
    """This source is a set of searches of X, with a budget in dollars for each run."""

    keywords: tuple[Annotated[str, Field(pattern=r'[^\s"\\]')], ...] = ()
    mentions: tuple[Annotated[str, Field(pattern=r"^@?[A-Za-z0-9_]{1,15}$")], ...] = ()
    conversations: tuple[Annotated[str, Field(pattern=r"^[0-9]{1,19}$", coerce_numbers_to_str=True)], ...] = ()
    queries: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()
    language: str | None = Field(None, pattern=r"^[a-z]{2,3}(-[A-Za-z]{2,4})?$")
    archive: bool = False
    days_back: int = Field(1, ge=1)
    budget: float = Field(5.0, ge=SMALLEST_PAGE * DEAREST_RESULT / 1000, allow_inf_nan=False)
    compliance: bool = True
    compliance_minutes: float = Field(20, ge=0, le=24 * 60)
    token_variable: web.VariableName = "X_BEARER_TOKEN"
    api_url: web.BaseUrl = "https://api.x.com"
    timeout: web.Timeout = 30

    @model_validator(mode="after")
    def _check_search_limits(self) -> Self:
        """Checks that there is a query, and that each query's length and `days_back` are within X's limits."""
        longest = 1024 if self.archive else 512
        queries = self._queries()
        if not queries:
            raise ValueError("give keywords, mentions, conversations or queries")
        for query, label in queries.items():
            if len(query) > longest:
                raise ValueError(f"{label} makes a query of {len(query)} characters, and X takes {longest}")
        if self.days_back > 7 and not self.archive:
            raise ValueError("days_back above 7 needs archive = true")
        return self

    def plan(self, request: Request) -> list[Unit]:
        """Fetches what the searches lack, as far as the budget goes, and returns a unit for each saved page."""
        pages = Pages(request.state)
        with self._client() as client:
            searches, out_of_reach = self._searches(pages, request.days)
            if out_of_reach:
                request.counts["gaps out of reach"] += out_of_reach
                request.failures.append(
                    "Recent search reaches back 7 days, so older posts were not fetched. "
                    "To get them, set archive = true and give --from and --to."
                )
            pages.note({search.key: search.progress for search in searches})
            page_size = 500 if self.archive else 100
            budget_in_thousandths = round(self.budget * 1000)  # `Fetch` counts in thousandths of a dollar.
            fetch = Fetch(client, pages, request, budget_in_thousandths, page_size)
            fetch.run(searches)
        gaps = sum(len(search.windows) for search in searches)
        if gaps:
            request.counts["gaps"] += gaps
            cause = f"The budget of ${self.budget:.2f}" if fetch.affordable_results < SMALLEST_PAGE else "A failure"
            log.warning(
                "%s left %d gap(s) in source %s. The next run like this one fills them.", cause, gaps, request.name
            )
        return [_EditsResolved(unit.place, unit.origin, first_ids=fetch.first_ids) for unit in pages.units]

    def estimate(self, request: Request) -> str:
        """Describes what a run would search and the most that it could cost, for `--dry-run`. Makes no request."""
        pages = Pages(request.state)
        searches, out_of_reach = self._searches(pages, request.days)
        windows: list[SearchWindow] = []
        for search in searches:
            windows += search.windows
        description = f"{len(searches)} {'full-archive' if self.archive else 'recent'} search(es)"
        if windows:
            first = min(window.start for window in windows)
            last = max(window.reached for window in windows)
            description += f" from {_format_time(first)} to {_format_time(last)} UTC, for at most ${self.budget:,.2f}"
            description += f" ({round(self.budget * 1000) // POST_PRICE:,} posts, fewer with their authors)"
        else:
            description += " with nothing to fetch"
        return f"{description}; {out_of_reach} gap(s) out of reach; {len(pages.units):,} page(s) kept from earlier runs"

    def stored(self, request: Request, units: list[Unit]) -> None:
        """Saves the searches' progress and deletes the saved pages, once their rows are committed."""
        release(request, units)

    def deleted(self, request: Request, stored: Callable[[str], Iterator[pa.Table]]) -> Iterator[tuple[str, set[str]]]:
        """Yields "twitter" paired with each set of post ids that X's compliance jobs say must be erased.

        `stored(source)` yields tables with the `comment_id` and `url` of the stored comments to ask about.
        """
        if not self.compliance:
            return
        pages = Pages(request.state)
        first_ids = known_edits(pages)
        with self._client() as client:
            compliance = Compliance(client, pages, request.counts, web.now() + 60 * self.compliance_minutes)
            for ids in compliance.deleted(lambda: _ids_to_check(stored(SOURCE), first_ids)):
                yield SOURCE, {first_ids.get(version, version) for version in ids}

    def _client(self) -> closing[XClient]:
        return closing(XClient(self.api_url, self.token_variable, self.archive, self.timeout))

    def _queries(self) -> dict[str, str]:
        """Returns each query with its place in the settings, such as `keywords.0`.

        Each term is a query of its own, so that adding one doesn't buy the others' posts again.
        """
        user_names = [name.lstrip("@").lower() for name in self.mentions]
        terms_by_setting = {
            "keywords": [_quoted_phrase(phrase) for phrase in self.keywords],
            "mentions": [f"(@{name} OR to:{name})" for name in user_names],
            "conversations": [f"conversation_id:{root}" for root in self.conversations],
            "queries": [f"({query})" for query in self.queries],
        }
        filters = " -is:retweet"
        if self.language:
            filters += f" lang:{self.language}"
        labels = {}
        for setting, terms in terms_by_setting.items():
            for position, term in enumerate(terms):
                labels[term + filters] = f"{setting}.{position}"
        return labels

    def _searches(self, pages: Pages, days: Days) -> tuple[list[PostSearch], int]:
        """Returns each search with the windows of time that it lacks, and how many gaps X no longer serves."""
        now = int(web.now())
        earliest = ARCHIVE_START if self.archive else now - RECENT_REACH  # X serves nothing before this.
        end = now - SETTLING
        if days.last:
            end = min(end, _midnight(days.last) + DAY)
        searches = []
        out_of_reach = 0
        for query, label in self._queries().items():
            key = f"search {fingerprint(query)}"
            progress = pages.cursor(key, Progress) or Progress()
            if days == Days():
                start = progress.since or max(earliest, now - self.days_back * DAY)
                progress = replace(progress, since=max(start, earliest))
            else:
                asked_start = _midnight(days.first) if days.first else min(earliest, end - 1)
                start = max(ARCHIVE_START, asked_start)
            out_of_reach += len(progress.windows(start, min(earliest, end)))
            windows = progress.windows(max(start, earliest), end)
            searches.append(PostSearch(label, query, key, progress, windows))
        return searches, out_of_reach


def _quoted_phrase(phrase: str) -> str:
    """Returns the phrase in quotation marks. Its own quotes and backslashes are dropped: X ignores punctuation."""
    words = re.sub(r'["\\]', " ", phrase).split()
    return '"' + " ".join(words) + '"'


def _ids_to_check(stored: Iterable[pa.Table], first_ids: dict[str, str]) -> Iterator[str]:
    """Yields the ids to ask X about: that of each stored post, and that of its latest edit.

    The ids of a user's table under `--source twitter` need not be X's, so rows without X's URL are left out.
    """
    latest_edit = {first_ids[edit]: edit for edit in sorted(first_ids, key=int)}
    for rows in stored:
        for post_id, url in zip(rows["comment_id"].to_pylist(), rows["url"].to_pylist(), strict=True):
            if post_id.isdecimal() and url == post_url(post_id):
                yield post_id
                if post_id in latest_edit:
                    yield latest_edit[post_id]


def _midnight(day: date) -> int:
    """Returns the start of a UTC day, in seconds since 1970."""
    return (day - date(1970, 1, 1)).days * DAY


def _format_time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
