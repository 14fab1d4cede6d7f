"""Provides what the clients of web services share: secrets, time-outs, pauses and bounded retries."""

import logging
import os
import re
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from pydantic import AfterValidator, Field

from threadsift.connectors.files.json_records import parse_leniently
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log

ATTEMPTS = 6
LONGEST_WAIT = (
    16 * 60
)  # In seconds. If a service asks for a longer wait, we give up. X's rate limits reset every 15 minutes.
T = TypeVar("T")


def _mask_secrets(record: logging.LogRecord) -> bool:
    """Replaces keys, tokens and signatures in a log record's URLs with `***`, and lets the record through."""
    record.msg = re.sub(r"(?i)(api-key|token|signature)=[^&\s]+", r"\1=***", record.getMessage())
    record.args = ()
    return True


# urllib3 logs URLs. The Guardian's hold its key, and those of X's compliance jobs a signature.
for _name in "urllib3.connectionpool", "urllib3.connection":
    logging.getLogger(_name).addFilter(_mask_secrets)


def is_loopback(url: str) -> bool:
    """Returns whether the URL's host is this machine."""
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def _checked_base_url(url: str) -> str:
    """Returns the URL without a final slash. Raises ValueError unless it is HTTPS, or HTTP on this machine."""
    parts = urlsplit(url)
    is_safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url))
    if not parts.hostname or not is_safe:
        raise ValueError("must start with https://, or with http:// on this machine")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_checked_base_url)]
VariableName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]{0,63}$")]  # So that a secret pasted here is refused.
Timeout = Annotated[float, Field(gt=0, le=600)]


class Transient(Exception):
    """This is a fault that may pass, so the call is tried again. `wait` is the seconds that the service asks for."""

    def __init__(self, what: str, wait: float = 0) -> None:
        super().__init__(what)
        self.wait = wait


class Unavailable(ThreadsiftError):
    """This error says that the service as a whole will not answer now, so other requests are pointless too."""


def now() -> float:
    """Returns the time in seconds since 1970. Clients get it here, so that tests can replace the clock."""
    return time.time()


def sleep(seconds: float) -> None:
    time.sleep(seconds)


def secret(variable: str, what: str) -> str:
    """Returns the secret in an environment variable. `what` describes it in the error if it is missing."""
    value = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]+", value):
        raise UsageError(f"Set the environment variable {variable} to {what}, with nothing else in it.")
    return value


def json_object(response: requests.Response) -> dict[str, Any] | None:
    """Returns the body if it is a JSON object, or None. A lone surrogate, which Arrow refuses, becomes U+FFFD."""
    try:
        body = parse_leniently(response.content.decode("utf-8-sig", "surrogatepass"))
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def one_line(message: object, secret: str | None) -> str:
    """Returns a service's message as one short, printable line, with `secret` masked."""
    text = str(message).replace(secret, "***") if secret else str(message)
    single_spaced = " ".join(text.split())
    printable = "".join(filter(str.isprintable, single_spaced))
    return printable[:300].rstrip(".")


class Caller:
    """A caller makes calls one at a time, `pause` seconds apart, and repeats those that may yet succeed."""

    def __init__(self, pause: float) -> None:
        self._pause = pause
        self._next_call_at = 0.0

    def call(self, service: str, send: Callable[[], T]) -> T:
        """Returns the result of `send`, retrying while it raises Transient. Raises Unavailable on giving up."""

        def log_retry(state: tenacity.RetryCallState) -> None:
            log.info("%s: %s. Waiting %.0f s", service, _last_fault(state), state.upcoming_sleep)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=_should_give_up,
            wait=_seconds_before_retry,
            sleep=time.sleep,
            before_sleep=log_retry,
            reraise=True,
        )
        try:
            return retrying(lambda: self._call_once(send))
        except Transient as fault:
            raise Unavailable(f"{service} is not answering ({fault}). Run again later.") from None

    def _call_once(self, send: Callable[[], T]) -> T:
        """Calls `send` once the pause since the last call is over. A network error is raised as Transient."""
        seconds_early = min(self._next_call_at - now(), self._pause)
        if seconds_early > 0:
            time.sleep(seconds_early)
        try:
            return send()
        except requests.RequestException as error:  # Its message holds the URL, and so perhaps a key.
            raise Transient(type(error).__name__) from None
        finally:
            self._next_call_at = now() + self._pause


def _last_fault(state: tenacity.RetryCallState) -> Transient:
    """Returns the exception that the latest attempt raised."""
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Transient)
    return fault


def _seconds_before_retry(state: tenacity.RetryCallState) -> float:
    return max(_last_fault(state).wait, 2.0**state.attempt_number)


def _should_give_up(state: tenacity.RetryCallState) -> bool:
    return state.attempt_number >= ATTEMPTS or _last_fault(state).wait > LONGEST_WAIT
