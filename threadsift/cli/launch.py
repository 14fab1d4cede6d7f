"""Runs jobs as a program: results on standard output, a failure as one message and an exit code."""

import sys
from collections.abc import Callable
from functools import wraps
from io import TextIOWrapper
from typing import Any

import typer

from threadsift import storage
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import current_run, log, printable
from threadsift.settings import load_settings
from threadsift.spark import describe_failure, is_submitted, submitted_context
from threadsift.storage import yarn


def new_app() -> typer.Typer:
    """Returns an empty Typer app that offers no shell completion, and leaves showing errors to `execute`."""
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


def launch(job: Callable[..., None]) -> None:
    """Runs one job as a program of its own, as `spark-submit jobs/NAME.py` does."""
    app = new_app()
    app.command()(as_command(job))
    execute(app)


def as_command(job: Callable[..., None]) -> Callable[..., None]:
    """Returns a command that runs the start-up checks, then the job."""

    @wraps(job)
    def start(**options: Any) -> None:
        out = options.get("out")
        if out:
            if storage.is_remote(storage.absolute(str(out))):
                raise UsageError(f"--out takes a local path, and {out} is a URI. Write it locally, then copy it.")
            yarn.check_lasting(str(out))
        # YARN fails a driver that makes no SparkContext within 100 s, or that ends without one. A job with no work to
        # do would never make one, so it is made here.
        if yarn.is_container() and is_submitted():
            submitted_context(load_settings(options.get("conf")))
        job(**options)

    return start


def execute(app: typer.Typer) -> None:
    """Runs the app. A failure is shown as one message, and ends the process with the error's exit code."""
    if isinstance(sys.stdout, TextIOWrapper):  # A comment in any script must print in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        log.debug("The stack trace:", exc_info=True)
        message = f"Error: {describe_failure(error)}"
        is_unattended_run = current_run.get() and not sys.stderr.isatty()
        if is_unattended_run:  # A log line carries the time and the run's id.
            log.error("%s", message)
        else:
            print(printable(message), file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, ThreadsiftError) else 1)
