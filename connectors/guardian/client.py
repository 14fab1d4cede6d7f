"""Calls the Guardian's Discussion API, Content API and site, with pauses between requests.

A discussion is the comments under one article. It is known by a key such as `/p/4pcq2`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from urllib.parse import quote

import msgspec
import requests

from threadsift.connectors.guardian.comments import DiscussionPage, micros, parse_page
from threadsift.connectors.records import Unusable
from threadsift.connectors.services import web
from threadsift.errors import ThreadsiftError

KEY = re.compile(r"/p/[a-z0-9]+")
MOST_CONTENT_CALLS = 500  # What a developer key allows in a day.
# Finds an article's own key in its web page, which also holds the keys of other articles.
_OWN_KEY = re.compile(r'"shortUrlId"\s*:\s*"(/p/[a-z0-9]+)"')


class NoDiscussion(ThreadsiftError):
    """This error says that an article or a key has no discussion."""


class OnlyLinear(ThreadsiftError):
    """This error says that a discussion is an old one, which is served only as a flat list and not in threads."""


class Article(msgspec.Struct, frozen=True):
    """An article is the key of its discussion and, if known, its time of publication in microseconds since 1970."""

    key: str
    published: int | None = None


@dataclass
class GuardianClient:
    """A client makes one run's requests to the Guardian, and counts those to the Content API."""

    discussion_url: str
    content_url: str
    site_url: str
    session: requests.Session
    caller: web.Caller
    timeout: float
    api_key: str | None = field(repr=False)
    content_calls: int = 0

    def page(self, key: str, number: int, threaded: bool) -> DiscussionPage:
        """Fetches one page of a discussion. Comments come oldest first, so that new ones don't shift the pages."""
        display = {"displayThreaded": "true", "maxResponses": 100} if threaded else {"displayThreaded": "false"}
        body = self._discussion_api(f"/discussion{key}", page=number, pageSize=100, orderBy="oldest", **display)
        try:
            page = parse_page(body)
        except Unusable as error:
            raise ThreadsiftError(f"The Guardian's reply is {error}. Its API may have changed.") from None
        if page.pages is None or (page.current_page != number and page.pages > 0):
            raise ThreadsiftError(f"The Guardian did not send page {number} when asked. Run again later.")
        return page

    def whole_comment(self, comment_id: object) -> Any:
        """Fetches one comment with all its replies, of which a page may hold only some."""
        path = f"/comment/{quote(str(comment_id), safe='')}"
        return self._discussion_api(path, displayThreaded="true", displayResponses="true").get("comment")

    def article(self, path: str) -> Article:
        """Looks up the article at a URL's path: in the Content API with an API key, or else in its web page."""
        if self.api_key:
            article = _commentable_article(self._content_api(quote(path)).get("content"))
        else:
            response = self.caller.call("The Guardian's site", lambda: self._get(self.site_url + quote(path), {}))
            if not response.ok:
                raise ThreadsiftError(f"Its page answers HTTP {response.status_code}. Check the URL.")
            key_match = _OWN_KEY.search(response.text)
            article = Article(key_match[1]) if key_match else None
        if article is None:
            raise NoDiscussion("The article has no discussion. Take it out of the settings.")
        return article

    def search(
        self, section: str | None, words: str | None, first: date | None, last: date | None
    ) -> Iterator[list[Article]]:
        """Yields pages of the matching articles that allow comments, oldest first."""
        params = {"section": section, "q": words, "from-date": first, "to-date": last, "commentable": "true"}
        number = 1
        page_count = 1
        while number <= page_count:
            reply = self._content_api("/search", **params, **{"order-by": "oldest", "page-size": 200, "page": number})
            if not isinstance(reply.get("results"), list) or not isinstance(reply.get("pages"), int):
                raise ThreadsiftError("The Content API's reply has no list of results. It may have changed.")
            yield list(filter(None, map(_commentable_article, reply["results"])))
            number += 1
            page_count = reply["pages"]

    def _discussion_api(self, path: str, **params: Any) -> dict[str, Any]:
        """Returns the body of the Discussion API's reply, or raises the error that it stands for."""
        status, body = self.caller.call(
            "The Discussion API", lambda: self._get_json(self.discussion_url + path, params)
        )
        if body.get("errorCode") == "DISCUSSION_ONLY_AVAILABLE_IN_LINEAR_FORMAT":
            raise OnlyLinear("The Guardian serves it neither with threads nor without. Take it out of the settings.")
        if body.get("errorCode") == "DISCUSSION_NOT_FOUND":
            raise NoDiscussion("The Guardian has no such discussion. Check it, or take it out of the settings.")
        if status in (401, 403):
            raise web.Unavailable(f"The Discussion API refuses us (HTTP {status}). Ask the Guardian for access.")
        if status != 200 or body.get("status") == "error":
            raise ThreadsiftError(f"The Guardian answered: {web.one_line(body.get('message', status), None)}.")
        return body

    def _content_api(self, path: str, **params: Any) -> dict[str, Any]:
        """Returns the `response` object of the Content API's reply, or raises the error that it stands for."""
        if self.content_calls >= MOST_CONTENT_CALLS:
            raise web.Unavailable(f"The Content API's {MOST_CONTENT_CALLS} calls a day are used up. Go on tomorrow.")
        self.content_calls += 1
        params |= {"show-fields": "shortUrl,commentable", "api-key": self.api_key}
        status, body = self.caller.call("The Content API", lambda: self._get_json(self.content_url + path, params))
        if status in (401, 403):
            raise web.Unavailable(f"The Content API does not accept the key (HTTP {status}). Check it, or get another.")
        reply: dict[str, Any] = body["response"] if isinstance(body.get("response"), dict) else body
        if status != 200 or reply.get("status") != "ok":
            message = web.one_line(reply.get("message", f"HTTP {status}"), self.api_key)
            raise ThreadsiftError(f"The Content API answered: {message}. Check the settings.")
        return reply

    def _get_json(self, url: str, params: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        """Returns the reply's HTTP status and its JSON object."""
        response = self._get(url, params)
        body = web.json_object(response)
        if body is None and response.ok:
            raise web.Transient("its reply is not JSON")
        return response.status_code, body or {}

    def _get(self, url: str, params: dict[str, Any]) -> requests.Response:
        """Makes one request. Raises Transient for a rate limit or a fault of the server."""
        response = self.session.get(url, params=params, timeout=self.timeout)
        # An error about one discussion, such as DISCUSSION_NOT_FOUND, may come with any status, and is not retried.
        if (response.status_code == 429 or response.status_code >= 500) and b'"DISCUSSION_' not in response.content:
            wait = response.headers.get("Retry-After", "")
            raise web.Transient(f"HTTP {response.status_code}", int(wait) if wait.isdecimal() else 0)
        return response


def _commentable_article(content: Any) -> Article | None:
    """Returns the article that an item of the Content API describes, or None if it has no discussion."""
    match content:
        case {"fields": {"commentable": "false" | False}}:
            return None
        case {"fields": {"shortUrl": str(url)}}:
            key_match = KEY.search(url)
            if key_match:
                return Article(key_match[0], micros(content.get("webPublicationDate")))
    return None
