"""Shows what is complete, stale or failed, for people and for monitors."""

import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import pyarrow as pa
from typer import Exit, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.model import load_model
from threadsift.settings import Days, load_settings
from threadsift.tables.health import day_health, drift_warnings
from threadsift.tables.locking import is_running
from threadsift.tables.queries.output import write_table
from threadsift.tables.runs import past_runs
from threadsift.tables.scores import Scorer
from threadsift.tables.upkeep import scratch_folders
from threadsift.tables.warehouse import Warehouse, open_warehouse

DAYS_SHOWN = 14
UPDATING_JOBS = {"nightly", "run", "ingest", "score"}


def status(
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    max_age_hours: Annotated[
        float, Option(min=0, help="Once `nightly` is in use, the longest time since it ran.")
    ] = 36,
    format: Annotated[Literal["table", "json"], Option(help="JSON lists every day.")] = "table",
    verbose: opt.Verbose = False,
) -> None:
    """Show each source and day. Exits 1 if a run failed or is overdue, or a day awaits scoring. Starts no JVM."""
    settings, days = load_settings(conf, warehouse=warehouse, model=model), opt.days(day, first, last)
    scorer = None
    if conf or model:  # Otherwise nothing says which model is the right one.
        classifier = load_model(settings.model, settings.threshold, settings.gate)
        scorer = Scorer(classifier.model_id, classifier.threshold, classifier.window.horizon)
    report = _report(open_warehouse(settings.warehouse), scorer, days, timedelta(hours=max_age_hours))
    if format == "json":
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        _print(report, every_day=days != Days())
    raise Exit(1 if report["problems"] else 0)


def _report(warehouse: Warehouse, scorer: Scorer | None, days: Days, max_age: timedelta) -> dict[str, Any]:
    # In this order, a run that starts or ends meanwhile is not taken for a killed one.
    started, running, runs = scratch_folders(warehouse), is_running(warehouse), past_runs(warehouse)
    updates = [run for run in runs if run["job"] in UPDATING_JOBS]
    nights = [run for run in updates if run["job"] == "nightly"]
    # A night that failed stays a problem until another succeeds, whatever is run by hand in between.
    failed = {run["run_id"]: run for run in (*nights[-1:], *updates[-1:]) if run["outcome"] != "done"}
    problems = [f"Run {run_id} {run['outcome']}: {run['error']}" for run_id, run in failed.items()]
    if not running:
        unrecorded = set(started) - {run["run_id"] for run in runs}
        problems += [f"Run {run_id} was killed." for run_id in sorted(unrecorded)]
    health = [day for day in day_health(warehouse, scorer, bool(problems)) if day.day in days]
    states = Counter(day.state for day in health)
    if (waiting := states["stale"] + states["failed"]) and not running:
        problems.append(f"{waiting:,} day(s) await scoring.")
    if nights and datetime.now(UTC) - nights[-1]["started_at"] > max_age:
        problems.append(f"nightly last ran on {nights[-1]['started_at']:%Y-%m-%d at %H:%M} UTC.")
    warnings = drift_warnings(warehouse)
    if states["other_model"]:
        warnings.append(
            f"{states['other_model']:,} day(s) have another model or threshold. `threadsift score` redoes them."
        )
    last_run = updates[-1] if updates else None
    return {
        "problems": problems,
        "warnings": warnings,
        "running": running,
        "last_run": last_run,
        "states": dict(states),
        "days": health,
    }


def _print(report: dict[str, Any], every_day: bool) -> None:
    by_source = (list(days) for _, days in groupby(report["days"], attrgetter("source")))
    shown = [vars(day) for days in by_source for day in (days if every_day else days[-DAYS_SHOWN:])]
    if shown:
        write_table(pa.Table.from_pylist(shown).to_reader(), sys.stdout.buffer)
    print(f"\nDays in all: {', '.join(f'{count:,} {state}' for state, count in report['states'].items()) or 'none'}.")
    if run := report["last_run"]:
        print(f"Last run: {run['job']} on {run['started_at']:%Y-%m-%d at %H:%M} UTC, {run['outcome']}.")
    if report["running"]:
        print("A run is under way.")
    for kind, lines in ("Warning", report["warnings"]), ("Problem", report["problems"]):
        for line in lines:
            print(f"{kind}: {line}")


if __name__ == "__main__":
    launch(status)
