"""Sets up logging to standard error, and makes users' text safe to print."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

log = logging.getLogger("threadsift")
current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
# Characters that drive a terminal, or reorder the text around them. Tabs and line ends are not among them.
CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def printable(text: str) -> str:
    """Returns the text with a space for each control character, so that offsets into it still hold."""
    return CONTROL_CHARACTERS.sub(" ", text)


@contextmanager
def naming_run(run_id: str) -> Iterator[None]:
    """Puts a run's id on each log line within the block. After a failure the id stays, for the line that reports it."""
    reset_token = current_run.set(run_id)
    yield
    current_run.reset(reset_token)


class _TerminalFormatter(logging.Formatter):
    """A formatter for a terminal, which shows the local time and the message."""

    def format(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%H:%M:%S')} {printable(super().format(record))}"


class _FileFormatter(logging.Formatter):
    """A formatter for a file or pipe, which shows the UTC time, the level, the run's id and the message.

    Further lines of a message are indented, so that no quoted text can pass for a log line of its own.
    """

    def format(self, record: logging.LogRecord) -> str:
        message = printable(super().format(record)).replace("\n", "\n    ")
        time = datetime.fromtimestamp(record.created, UTC)
        return f"{time:%Y-%m-%dT%H:%M:%SZ} {record.levelname} {current_run.get() or '-'} {message}"


class _EachWarningOnce(logging.Filter):
    """A filter that drops a warning which has been shown before, as when each fold of a training gives the same."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        message = record.getMessage()
        is_new = message not in self._shown
        self._shown.add(message)
        return is_new


def show_logs(verbose: bool) -> None:
    """Sends threadsift's log to standard error, at debug level if `verbose`.

    Other libraries' loggers are left alone, because at debug level some clients print their credentials.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _FileFormatter())
    handler.addFilter(_EachWarningOnce())
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    current_run.set(None)
