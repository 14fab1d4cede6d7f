"""Shows which of the warehouse's days, sources and runs are complete, stale or failed, as text or as JSON."""

import sys
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Literal

import msgspec
import pyarrow as pa
from typer import Exit, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.log import printable
from threadsift.pipeline.maintenance.status import WarehouseStatus, warehouse_status
from threadsift.pipeline.models import configured_model, with_gate_for_share
from threadsift.pipeline.rules import idle_rules
from threadsift.pipeline.score import scorer_of, unread_summary
from threadsift.pipeline.sections import check_sections
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.rules import RuleBook
from threadsift.settings import Days, load_settings
from threadsift.tables.health import DayHealth, Notice
from threadsift.tables.queries.output import write_table

DAYS_SHOWN = 14  # The table lists this many of each source's newest days, unless the user chooses days.
# `unread` counts the comments in languages that the model does not read.
COLUMNS = ["source", "day", "state", "comments", "scored", "flagged", "unread", "mean_score", "model_id"]


def status(
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    max_age_hours: Annotated[
        float, Option(min=0, help="If `nightly` is in use, it is overdue this long after its last run.")
    ] = 36,
    format: Annotated[Literal["table", "json"], Option(help="JSON lists every day.")] = "table",
    verbose: opt.Verbose = False,
) -> None:
    """Show each source and day. Exits 1 on a failed or overdue run, a day that is behind, or damage. Starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse, model=model)
    days = opt.days(day, first, last)
    check_sections(settings)
    opened_warehouse = open_warehouse(settings.warehouse)
    expected_scorer = None  # The model and thresholds that the stored scores should have come from.
    if (conf or model) and settings.names_a_scorer:  # Otherwise nothing says which model is the right one.
        classifier = with_gate_for_share(configured_model(settings), opened_warehouse, settings.gate_share)
        expected_scorer = scorer_of(classifier)
    report = warehouse_status(opened_warehouse, expected_scorer, days, timedelta(hours=max_age_hours))
    if not report.damaged:
        unmatched_rule_messages = idle_rules(opened_warehouse, RuleBook(settings.rules))
        report.warnings += [Notice("idle_rule", message) for message in unmatched_rule_messages]
    if format == "json":
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        _print_days(report.days, every_day=days != Days())
        _print_summary(report)
    raise Exit(1 if report.problems else 0)


def _print_days(days: list[DayHealth], every_day: bool) -> None:
    """Prints a table with a row for each day, or without `every_day` for each source's newest days."""
    shown: list[DayHealth] = []
    for _, group in groupby(days, attrgetter("source")):
        source_days = list(group)
        shown += source_days if every_day else source_days[-DAYS_SHOWN:]
    if shown:
        rows = [vars(day) | {"unread": sum(day.unread.values())} for day in shown]
        table = pa.Table.from_pylist(rows).select(COLUMNS)
        write_table(table.to_reader(), sys.stdout.buffer)


def _print_summary(report: WarehouseStatus) -> None:
    """Prints the totals, the state of each source, the last run, and any warnings and problems."""
    state_counts = ", ".join(f"{count:,} {state}" for state, count in report.states.items())
    print(f"\nDays in all: {state_counts or 'none'}.")
    if report.unread:
        print(f"Of the comments, {unread_summary(report.unread)}")
    for source in report.sources:
        delivered = f"last delivered on {source.delivered_at:%Y-%m-%d}" if source.delivered_at else "no delivery yet"
        newest = f", data up to {source.newest_day}" if source.newest_day else ""
        print(f"Source {source.name}: {source.state}, {delivered}{newest}.")
    last_run = report.last_run
    if last_run:
        print(f"Last run: {last_run.job} on {last_run.started_at:%Y-%m-%d at %H:%M} UTC, {last_run.outcome}.")
    if report.running:
        print("A run is under way.")
    for warning in report.warnings:
        print(f"Warning: {printable(str(warning))}")
    for problem in report.problems:
        print(f"Problem: {printable(str(problem))}")


if __name__ == "__main__":
    launch(status)
