"""Runs jobs as a program: results on standard output, a failure as one message and an exit code."""

import sys
from collections.abc import Callable
from io import TextIOWrapper

import typer

from threadsift.errors import ThreadsiftError
from threadsift.log import current_run, log, printable
from threadsift.spark import describe_failure


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


def launch(job: Callable[..., None]) -> None:
    """One job on its own, as `spark-submit jobs/NAME.py` starts it."""
    app = new_app()
    app.command()(job)
    execute(app)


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
