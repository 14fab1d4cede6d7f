"""Runs searches of X, a page at a time and within a budget.

A window is a span of time to search, and a cursor is progress that is saved from run to run. Each edit of a post has an
id of its own, and all of them are stored under the post's first id.

A page holds the records of one API reply, and is kept in a file until its rows are stored.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from threadsift.connectors.records import MICROS, Request, Unusable
from threadsift.connectors.services import web
from threadsift.connectors.services.pages import Pages
from threadsift.connectors.x.client import XClient
from threadsift.connectors.x.posts import PostsReply, parse_reply, to_records, written_at
from threadsift.connectors.x.windows import Progress, SearchWindow
from threadsift.errors import ThreadsiftError

# Prices and budgets are in thousandths of a dollar.
POST_PRICE = 5
USER_PRICE = 10
DEAREST_RESULT = 3 * (POST_PRICE + USER_PRICE)  # A post, its parent and the post it quotes, each with its author.
SMALLEST_PAGE = 10
MOST_EMPTY_PAGES = 100  # A search fails after this many in a row. They are free, so no budget would stop them.
_EDIT_PREFIX = "edit "  # This starts the key of a cursor that maps an edit to its post's first id.


@dataclass
class PostSearch:
    """A search is one query, with its saved progress under the cursor `key` and the windows of time still to fetch."""

    label: str  # Its place in the settings. The query itself may name a person.
    query: str
    key: str
    progress: Progress
    windows: list[SearchWindow]


def known_edits(pages: Pages) -> dict[str, str]:
    """Returns the id of a post's first version, by the id of each edit that has been seen."""
    return {
        key.removeprefix(_EDIT_PREFIX): first for key, first in pages.cursors.items() if key.startswith(_EDIT_PREFIX)
    }


@dataclass
class Fetch:
    """A fetch is one run's spending on searches. It saves each page that it pays for."""

    client: XClient
    pages: Pages
    request: Request
    budget: int  # What is left to spend.
    page_size: int
    first_ids: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.first_ids = known_edits(self.pages)

    @property
    def affordable_results(self) -> int:
        """Returns how many results the next page may have without any risk of going over the budget."""
        return min(self.page_size, self.budget // DEAREST_RESULT)

    def run(self, searches: list[PostSearch]) -> None:
        """Fetches pages until the searches are done or the budget is spent.

        The searches take turns, so that a busy one leaves budget for the others.
        """
        turns = deque((search, self._fetch_pages(search)) for search in searches if search.windows)
        while turns and self.affordable_results >= SMALLEST_PAGE:
            search, steps = turns.popleft()
            try:
                next(steps)
            except web.Unavailable as error:
                self.request.failures.append(str(error))
                return
            except ThreadsiftError as error:
                self.request.failures.append(f"{search.label}: {error}")
                continue
            if search.windows:
                turns.append((search, steps))

    def _fetch_pages(self, search: PostSearch) -> Iterator[None]:
        """Fetches and saves one page of the search each time that the generator is advanced."""
        empty_in_a_row = 0
        while empty_in_a_row < MOST_EMPTY_PAGES:
            asked = search.windows[0]
            body = self.client.page(search.query, asked, self.affordable_results)
            reply = parse_reply(body)
            window = _advanced_window(asked, reply, body["meta"].get("next_token"))
            self._save_page(search, window, reply)
            self._charge_and_count(body, reply)
            if window.token:
                search.windows[0] = window
            else:
                del search.windows[0]
            if window.token and window.token == asked.token:
                raise ThreadsiftError("X sent the same page again. Run again later.")
            if window.token and not body.get("data"):
                empty_in_a_row += 1
            else:
                empty_in_a_row = 0
            yield
        raise ThreadsiftError(f"X sent {MOST_EMPTY_PAGES} empty pages in a row. Run again to go on from there.")

    def _save_page(self, search: PostSearch, window: SearchWindow, reply: PostsReply) -> None:
        """Saves the reply's records as a page, with the search's new progress and the edits that the reply lists."""
        edits = reply.first_ids
        self.first_ids |= edits
        search.progress = search.progress.after(window)
        cursors = {search.key: search.progress, **{_EDIT_PREFIX + edit: first for edit, first in edits.items()}}
        records = to_records(reply, line=1, first_ids=self.first_ids, roots={})
        self.pages.keep(f"X search {search.label}", records, cursors)

    def _charge_and_count(self, body: dict[str, Any], reply: PostsReply) -> None:
        """Takes the price of the reply's posts and users off the budget, and adds them to the run's counts."""
        posts = len(reply.posts) + len(reply.unusable)
        users = len(reply.names)
        self.budget -= posts * POST_PRICE + users * USER_PRICE
        self.request.counts.update(
            {
                "pages": 1,
                "posts paid for": posts,
                "users paid for": users,
                "retweets left out": len(reply.retweets),
                "partial errors": len(body.get("errors") or []),
            }
        )


def _advanced_window(window: SearchWindow, reply: PostsReply, token: object) -> SearchWindow:
    """Returns the window with `reached` moved back to the reply's oldest result, and with the next page's token.

    The second in which that result was written counts as unfinished, since the next page may hold more of it.
    """
    reached = window.reached
    for version in reply.result_ids:
        with suppress(Unusable):
            reached = min(reached, written_at(reply.posts[version]) // MICROS + 1)
    return SearchWindow(window.start, window.end, max(reached, window.start + 1), str(token) if token else None)
