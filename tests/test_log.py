import re

import pytest
import typer

from threadsift.cli.launch import execute
from threadsift.errors import ThreadsiftError
from threadsift.log import log, naming_run, show_logs


def test_off_a_terminal_each_line_has_its_date_level_and_run(capsys, monkeypatch):
    def job():
        show_logs(verbose=False)
        log.info("Before")
        with naming_run("run-1"):
            log.warning("Quoted: %s", "\x1b[2J\n2020-01-01T00:00:00Z INFO - forged")
            raise ThreadsiftError("It broke.")

    monkeypatch.setattr("sys.argv", ["job"])
    (app := typer.Typer()).command()(job)
    with pytest.raises(SystemExit):
        execute(app)
    assert re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ ", "DATE ", capsys.readouterr().err).splitlines() == [
        "DATE INFO - Before",
        "DATE WARNING run-1 Quoted:  [2J",
        "    2020-01-01T00:00:00Z INFO - forged",
        "DATE ERROR run-1 Error: It broke.",
    ]


def test_a_repeated_warning_is_shown_once(capsys):
    show_logs(verbose=False)
    for _ in range(2):
        log.warning("Too few labels")
        log.info("Fitting")
    shown = capsys.readouterr().err
    assert (shown.count("Too few labels"), shown.count("Fitting")) == (1, 2)
