"""Calls X's search through tweepy, and tells its refusals apart."""

import logging
from datetime import UTC, datetime
from typing import Any

import requests
import tweepy
from requests.adapters import HTTPAdapter

from threadsift import __version__
from threadsift.connectors import web
from threadsift.connectors.x.windows import Window
from threadsift.errors import ThreadsiftError

FIELDS = "created_at,author_id,conversation_id,in_reply_to_user_id,referenced_tweets,lang,entities,note_tweet"
# Users cost money, and the one who is replied to already comes as the parent's author.
EXPANSIONS = "author_id,referenced_tweets.id,referenced_tweets.id.author_id"

# At debug level, tweepy logs the bearer token and whole replies.
logging.getLogger("tweepy.client").addFilter(lambda record: record.levelno > logging.DEBUG)


class _Adapter(HTTPAdapter):
    """tweepy has no setting for its host, and sets no time-out."""

    def __init__(self, base: str, timeout: float) -> None:
        super().__init__()
        self._base, self._timeout = base, timeout

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        request.url, options["timeout"] = self._base + request.path_url, self._timeout
        return super().send(request, *args, **options)


class Searcher:
    def __init__(self, api_url: str, token_variable: str, archive: bool, timeout: float) -> None:
        self._variable, self._token = token_variable, web.secret(token_variable, "your app's bearer token from X")
        # tweepy's own waiting has no limit, and takes a monthly cap for a rate limit.
        client = tweepy.Client(self._token, return_type=requests.Response, wait_on_rate_limit=False)
        client.user_agent = f"threadsift/{__version__} {client.user_agent}"
        client.session.trust_env = not web.is_loopback(api_url)
        for scheme in "https://", "http://":
            client.session.mount(scheme, _Adapter(api_url, timeout))
        self._search = client.search_all_tweets if archive else client.search_recent_tweets
        self._caller = web.Caller(pause=1 if archive else 0)
        self.close = client.session.close

    def page(self, query: str, window: Window, size: int) -> dict[str, Any]:
        """Raises Unavailable if no search can go on, and ThreadsiftError if this one cannot."""
        return self._caller.call("X", lambda: self._send(query, window, size))

    def _send(self, query: str, window: Window, size: int) -> dict[str, Any]:
        try:
            response = self._search(
                query,
                start_time=datetime.fromtimestamp(window.start, UTC),
                end_time=datetime.fromtimestamp(window.end, UTC),
                next_token=window.token,
                max_results=size,
                tweet_fields=FIELDS,
                expansions=EXPANSIONS,
            )
        except tweepy.HTTPException as error:
            raise self._refusal(error.response) from None
        body = web.json_object(response)
        # Without `meta` there is no telling whether this is the last page.
        if body is None or not isinstance(body.get("meta"), dict):
            raise web.Transient("its reply is not a page of results")
        return body

    def _refusal(self, response: requests.Response) -> Exception:
        body, status = web.json_object(response) or {}, response.status_code
        problem = str(body.get("type")).rpartition("/")[2]
        if problem == "usage-capped" or body.get("title") == "UsageCapExceeded":
            return web.Unavailable(
                "X's monthly cap on posts is reached. Raise it in X's console, or wait for its reset."
            )
        if status == 402 or problem == "credits":
            return web.Unavailable("The X account has no credit left. Buy more in X's console, and run again.")
        if status == 429:
            reset = response.headers.get("x-rate-limit-reset", "")
            # With requests remaining, it is the limit of one a second.
            is_spent = response.headers.get("x-rate-limit-remaining") == "0" and reset.isdecimal()
            return web.Transient("rate limit", min(int(reset) + 1 - web.now(), web.LONGEST_WAIT) if is_spent else 0)
        if status >= 500:
            return web.Transient(f"HTTP {status}")
        if status == 401:
            return web.Unavailable(f"X does not accept the bearer token in {self._variable}. Make a new one.")
        match body:
            case {"errors": [{"message": message}, *_]} | {"detail": message} | {"title": message}:
                said = web.one_line(message, self._token)
            case _:
                said = f"HTTP {status}"
        if status == 403:
            return web.Unavailable(f"X forbids this app to search: {said}. Check the app's access in X's console.")
        return ThreadsiftError(f"X refused it: {said}. Correct it in the settings.")
