"""Runs jobs as a program: results on standard output, a failure as one message and an exit code."""

import sys
from collections.abc import Callable
from functools import wraps
from io import TextIOWrapper
from typing import Any

import typer

from threadsift.errors import ThreadsiftError
from threadsift.log import current_run, log, printable
from threadsift.settings import load_settings
from threadsift.spark import describe_failure, submitted_context
from threadsift.storage import yarn


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


def launch(job: Callable[..., None]) -> None:
    """One job on its own, as `spark-submit jobs/NAME.py` starts it."""
    app = new_app()
    app.command()(_in_container(job) if yarn.is_container() else job)
    execute(app)


def _in_container(job: Callable[..., None]) -> Callable[..., None]:
    """YARN fails a driver that makes no SparkContext within 100 s, or ends without one, as on a quiet night."""

    @wraps(job)
    def start(**options: Any) -> None:
        if out := options.get("out"):
            yarn.check_lasting(str(out))
        submitted_context(load_settings(options.get("conf")))
        job(**options)

    return start


def execute(app: typer.Typer) -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # A comment in any script must print in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        log.debug("The stack trace:", exc_info=True)
        message = f"Error: {describe_failure(error)}"
        if current_run.get() and not sys.stderr.isatty():
            log.error("%s", message)
        else:
            print(printable(message), file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, ThreadsiftError) else 1)
