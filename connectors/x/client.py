"""Calls X's API through tweepy, and sorts its errors into those that are worth a retry and those that are not."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import IO, Any

import requests
import tweepy
from requests.adapters import HTTPAdapter

from threadsift import __version__
from threadsift.connectors.services import web
from threadsift.connectors.x.windows import SearchWindow
from threadsift.errors import ThreadsiftError

FIELDS = "created_at,author_id,conversation_id,in_reply_to_user_id,referenced_tweets,lang,entities,note_tweet"
# X charges for each user in a reply. `in_reply_to_user_id` is not expanded, since that user is the parent's author.
EXPANSIONS = "author_id,referenced_tweets.id,referenced_tweets.id.author_id"

# At debug level, tweepy logs the bearer token and whole replies.
logging.getLogger("tweepy.client").addFilter(lambda record: record.levelno > logging.DEBUG)


class _Adapter(HTTPAdapter):
    """This adapter sends each request to the configured host, with a time-out. tweepy has a setting for neither."""

    def __init__(self, base: str, timeout: float) -> None:
        super().__init__()
        self._base = base
        self._timeout = timeout

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        """Sends the request to the configured host in place of tweepy's, with the time-out."""
        request.url = self._base + request.path_url
        options["timeout"] = self._timeout
        return super().send(request, *args, **options)


class XClient:
    """A client makes requests to X's API with one app's token.

    Its methods raise Unavailable if no request can go on, and ThreadsiftError if only this one cannot.
    """

    def __init__(self, api_url: str, token_variable: str, archive: bool, timeout: float) -> None:
        self._token_variable = token_variable
        self._token = web.secret(token_variable, "your app's bearer token from X")
        self._archive = archive
        self._timeout = timeout
        self._is_local = web.is_loopback(api_url)
        self._endpoints = f"{api_url}/2/"
        self._caller = web.Caller(pause=1 if archive else 0)  # Full-archive search allows one request a second.

        # tweepy's own waiting is off: it has no time limit, and mistakes the monthly cap for a rate limit.
        api = tweepy.Client(self._token, return_type=requests.Response, wait_on_rate_limit=False)
        api.user_agent = f"threadsift/{__version__} {api.user_agent}"
        api.session.trust_env = not self._is_local
        for scheme in "https://", "http://":
            api.session.mount(scheme, _Adapter(api_url, timeout))
        self._api = api

        self._transfers = requests.Session()
        self._transfers.trust_env = not self._is_local

    def close(self) -> None:
        """Closes the HTTP sessions, both for the API and for uploads and downloads."""
        self._api.session.close()
        self._transfers.close()

    def page(self, query: str, window: SearchWindow, size: int) -> dict[str, Any]:
        """Fetches the next page of a search over a window of time, with at most `size` results."""

        def request(api: tweepy.Client) -> Any:
            search = api.search_all_tweets if self._archive else api.search_recent_tweets
            return search(
                query,
                start_time=datetime.fromtimestamp(window.start, UTC),
                end_time=datetime.fromtimestamp(window.end, UTC),
                next_token=window.token,
                max_results=size,
                tweet_fields=FIELDS,
                expansions=EXPANSIONS,
            )

        return self.call(request, needed="meta")  # Without `meta` there is no telling whether this is the last page.

    def call(self, request: Callable[[tweepy.Client], requests.Response], needed: str = "") -> dict[str, Any]:
        """Makes a request and returns the reply's body. It is tried again if the body lacks the `needed` object."""

        def send() -> dict[str, Any]:
            try:
                body = web.json_object(request(self._api))
            except tweepy.HTTPException as error:
                raise self._error_for(error.response) from None
            if body is None or (needed and not isinstance(body.get(needed), dict)):
                raise web.Transient("its reply is incomplete")
            return body

        return self._caller.call("X", send)

    def transfer(self, url: str, upload: IO[bytes] | None = None) -> bytes:
        """Downloads from an address that X has named, or uploads to it.

        Only an endpoint of X's own API is sent the bearer token. Any other address is signed, at a storage service.
        An error holds neither the address nor the reply, which may quote it.
        """
        is_on_this_machine = self._is_local and url.startswith("http://") and web.is_loopback(url)
        if not (url.startswith("https://") or is_on_this_machine):
            raise ThreadsiftError("X named an address that does not start with https://.")
        is_endpoint = url.startswith(self._endpoints)
        auth = self._add_token if is_endpoint else None
        if upload:
            upload.seek(0)
            headers = {"Content-Type": "application/octet-stream" if is_endpoint else "text/plain"}
            # A redirect could turn the PUT into a GET, whose success would pass for an upload.
            reply = self._transfers.put(
                url, upload, headers=headers, auth=auth, allow_redirects=False, timeout=self._timeout
            )
        else:
            # requests drops the token at a redirect to another host.
            reply = self._transfers.get(url, auth=auth, timeout=self._timeout)
        if reply.status_code == 429 or reply.status_code >= 500:
            raise web.Transient(f"HTTP {reply.status_code}")
        if reply.status_code >= 300:
            raise ThreadsiftError(f"X refused the {'upload' if upload else 'download'} (HTTP {reply.status_code}).")
        return reply.content

    def _add_token(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _error_for(self, response: requests.Response) -> Exception:
        """Returns the exception that stands for one of X's error replies."""
        body = web.json_object(response) or {}
        status = response.status_code
        problem = str(body.get("type")).rpartition("/")[2]
        if problem == "usage-capped" or body.get("title") == "UsageCapExceeded":
            return web.Unavailable(
                "X's monthly cap on posts is reached. Raise it in X's console, or wait for its reset."
            )
        if status == 402 or problem == "credits":
            return web.Unavailable("The X account has no credit left. Buy more in X's console, and run again.")
        if status == 429:
            reset = response.headers.get("x-rate-limit-reset", "")
            # If requests remain in this period, we only hit the limit of one a second, and need not wait for the reset.
            is_spent = response.headers.get("x-rate-limit-remaining") == "0" and reset.isdecimal()
            wait = min(int(reset) + 1 - web.now(), web.LONGEST_WAIT) if is_spent else 0
            return web.Transient("rate limit", wait)
        if status >= 500:
            return web.Transient(f"HTTP {status}")
        if status == 401:
            return web.Unavailable(f"X does not accept the bearer token in {self._token_variable}. Make a new one.")
        match body:
            case {"errors": [{"message": message}, *_]} | {"detail": message} | {"title": message}:
                explanation = web.one_line(message, self._token)
            case _:
                explanation = f"HTTP {status}"
        if status == 403:
            return web.Unavailable(
                f"X forbids this app the request: {explanation}. Check the app's access in X's console."
            )
        return ThreadsiftError(f"X refused it: {explanation}.")
