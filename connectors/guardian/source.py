"""Implements the source kind `guardian`, which fetches discussions by key, by article or by search.

A discussion is the comments under one article. It is "finished" once it is closed for comments and fetched whole. Each
API reply is saved as a "page" until its rows are stored, and a "cursor" is progress that is saved from run to run.
`docs/guides/guardian.md` covers the Guardian's terms of use.

A "unit" is what one Spark task reads, which here is one saved page.
"""

import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

import msgspec
import requests
from pydantic import AfterValidator, Field, model_validator

from threadsift import __version__
from threadsift.connectors.guardian.client import Article, GuardianClient, NoDiscussion
from threadsift.connectors.guardian.fetch import Visit, fetch_discussion, last_visit
from threadsift.connectors.records import MICROS, Request, Source, Unit
from threadsift.connectors.services import web
from threadsift.connectors.services.pages import Pages, release
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.settings import Days

# An article is looked at again for this long, since comments are sometimes switched on well after it appears.
OVERLAP = timedelta(days=2)
MOST_UNANSWERED = 3  # If the service is unavailable for this many items in a row, the rest are not tried.
_HOSTS = re.compile(r"(.+\.)?(theguardian\.com|guardian\.co\.uk|guardianapis\.com|gu\.com)")


def _parse_discussion_key(given: str) -> str:
    """Returns a discussion's key in the form `/p/4pcq2`, given the key or a URL that ends in it."""
    key_match = re.fullmatch(r"(?:(?:.*/)?p/)?([a-z0-9]+)/?", urlsplit(given.strip()).path)
    if key_match:
        return f"/p/{key_match[1]}"
    raise ValueError("must be a key like /p/4pcq2, or a URL that ends in one. An article's URL goes under articles")


def _parse_article_path(given: str) -> str:
    """Returns the path of an article's URL. Raises ValueError unless the URL is on one of the Guardian's hosts."""
    url = urlsplit(given.strip())
    if not _HOSTS.fullmatch(url.hostname or "") or not url.path.strip("/"):
        raise ValueError("must be the URL of an article, starting with https://www.theguardian.com/")
    return "/" + unquote(url.path).strip("/")


class _Listing(msgspec.Struct):
    """A listing is a search's cursor: the day to search from, and the articles found that are not finished."""

    since: date
    articles: list[Article] = []


class Guardian(Source):
    """This source is a set of the Guardian's discussions, named in the settings or found by a search."""

    discussions: tuple[Annotated[str, AfterValidator(_parse_discussion_key)], ...] = ()
    articles: tuple[Annotated[str, AfterValidator(_parse_article_path)], ...] = ()
    section: str | None = Field(None, min_length=1)
    search: str | None = Field(None, min_length=1)
    days_back: int = Field(7, ge=0, le=36_500)
    contact: str | None = Field(None, pattern=r"^[!-~][ -~]{0,199}$")
    pause: float = Field(1.0, ge=0, le=600)
    key_variable: web.VariableName = "GUARDIAN_API_KEY"
    discussion_url: web.BaseUrl = "https://discussion.theguardian.com/discussion-api"
    content_url: web.BaseUrl = "https://content.guardianapis.com"
    site_url: web.BaseUrl = "https://www.theguardian.com"
    timeout: web.Timeout = 30

    @model_validator(mode="after")
    def _check_names_something(self) -> Self:
        """Checks that the settings give something to fetch."""
        if not (self.discussions or self.articles or self._has_search):
            raise ValueError("give discussions, articles, a section or a search")
        return self

    @property
    def _has_search(self) -> bool:
        return bool(self.section or self.search)

    @property
    def _listing_cursor_key(self) -> str:
        return f"search {fingerprint(self.section, self.search)}"

    def plan(self, request: Request) -> list[Unit]:
        """Fetches the discussions that are not finished, and returns a unit for each saved page."""
        pages = Pages(request.state)
        with requests.Session() as session:
            client = self._client(session)
            named = {key: Article(key) for key in self.discussions}
            named |= _by_key(self._look_up_articles(client, pages, request))
            searched = _by_key(self._search_articles(client, pages, request)) if self._has_search else {}
            articles = named | searched

            def fetch(key: str) -> None:
                _fetch_article(client, articles[key], pages, request, is_named=key in named)

            due = (key for key in articles if _is_due(pages, key, request.days))
            _try_each(request, "Discussion", due, fetch)
        return list(pages.units)

    def estimate(self, request: Request) -> str:
        """Describes what a run would fetch, for `--dry-run`. It goes by the saved cursors, and makes no request."""
        pages = Pages(request.state)
        looked_up = [pages.cursor(_article_cursor_key(path), Article) for path in self.articles]
        listing = self._listing(pages, request.days)
        keys = set(self.discussions)
        keys.update(article.key for article in [*looked_up, *listing.articles] if article)
        due = [key for key in keys if _is_due(pages, key, request.days)]
        work = f"{len(due):,} discussion(s), {looked_up.count(None):,} article(s) to look up"
        if self._has_search:
            work += f", and those that a search finds from {listing.since}"
        return (
            f"{work}; free, with {self.pause:g} s between requests; {len(pages.units):,} page(s) kept from earlier runs"
        )

    def stored(self, request: Request, units: list[Unit]) -> None:
        """Saves the cursors and deletes the saved pages, once their rows are committed."""
        release(request, units)

    def _client(self, session: requests.Session) -> GuardianClient:
        """Returns a client that uses `session`, with a key for the Content API if the run will call that API."""
        session.headers["User-Agent"] = f"threadsift/{__version__}" + (f" ({self.contact})" if self.contact else "")
        session.trust_env = not web.is_loopback(self.discussion_url)
        uses_content_api = self._has_search or (self.articles and os.environ.get(self.key_variable))
        key = web.secret(self.key_variable, "your key for the Guardian's Content API") if uses_content_api else None
        urls = self.discussion_url, self.content_url, self.site_url
        return GuardianClient(*urls, session, web.Caller(self.pause), self.timeout, key)

    def _look_up_articles(self, client: GuardianClient, pages: Pages, request: Request) -> list[Article]:
        """Returns the articles that the settings name by URL. Each is looked up once, and then remembered."""

        def look_up(path: str) -> None:
            pages.note({_article_cursor_key(path): client.article(path)})

        unknown = (path for path in self.articles if _article_cursor_key(path) not in pages.cursors)
        _try_each(request, "Article", unknown, look_up)
        articles = [pages.cursor(_article_cursor_key(path), Article) for path in self.articles]
        return [article for article in articles if article]

    def _listing(self, pages: Pages, days: Days) -> _Listing:
        """Returns where the search starts: before the chosen days, or else where the last run stopped."""
        back = timedelta(days=self.days_back)
        if days != Days():  # A day's comments are on articles of the days before it, too.
            first_day = days.first or days.last or date.min
            return _Listing(max(first_day, date.min + back) - back)  # No date is before `date.min`.
        return pages.cursor(self._listing_cursor_key, _Listing) or _Listing(_utc_day(web.now()) - back)

    def _search_articles(self, client: GuardianClient, pages: Pages, request: Request) -> list[Article]:
        """Returns the articles that the search finds, and those from earlier runs that are not finished."""
        listing = self._listing(pages, request.days)
        articles = _by_key(listing.articles)
        try:
            for results in client.search(self.section, self.search, listing.since, request.days.last):
                articles |= _by_key(results)
                if request.days == Days():
                    for article in results:
                        if article.published:
                            listing.since = max(listing.since, _utc_day(article.published / MICROS) - OVERLAP)
                    listing.articles = [
                        article for article in articles.values() if not last_visit(pages, article.key).finished
                    ]
                    pages.note({self._listing_cursor_key: listing})
        except ThreadsiftError as error:
            request.failures.append(str(error))
        return list(articles.values())


def _by_key(articles: Iterable[Article]) -> dict[str, Article]:
    return {article.key: article for article in articles}


def _fetch_article(client: GuardianClient, article: Article, pages: Pages, request: Request, is_named: bool) -> None:
    """Fetches an article's discussion. If it has none, that is an error only if the settings name the article."""
    try:
        fetch_discussion(client, article, pages, request)
    except NoDiscussion:
        if is_named:
            raise
        request.counts["articles without a discussion"] += 1
        if (article.published or 0) / MICROS < web.now() - OVERLAP.total_seconds():
            pages.note({article.key: Visit(finished=True)})


def _try_each(request: Request, what: str, names: Iterable[str], work: Callable[[str], None]) -> None:
    """Calls `work` for each name, and adds each failure to the request.

    One that fails doesn't stop the others, unless the service itself seems to be down or to refuse us.
    """
    unanswered = 0
    for name in names:
        try:
            work(name)
            unanswered = 0
        except ThreadsiftError as error:
            request.failures.append(f"{what} {name}: {error}")
            unanswered = unanswered + 1 if isinstance(error, web.Unavailable) else 0
        if unanswered == MOST_UNANSWERED:
            request.failures.append("The rest were not tried.")
            return


def _is_due(pages: Pages, key: str, days: Days) -> bool:
    """Returns whether to fetch a discussion: always for chosen days, and otherwise until it is finished."""
    return days != Days() or not last_visit(pages, key).finished


def _article_cursor_key(path: str) -> str:
    return f"article {fingerprint(path)}"


def _utc_day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
