"""Writes one self-contained HTML page about a range of days, without Spark."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift import storage
from threadsift.analysis.report.conversations import Row, Speakers, Turn
from threadsift.analysis.report.page import Report, Story, render
from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.settings import Days, load_settings
from threadsift.tables.delta import Partition
from threadsift.tables.derived import days_behind, score_stamps
from threadsift.tables.health import day_health, drift_warnings
from threadsift.tables.queries.reporting import ask, read_with_parents
from threadsift.tables.queries.sql import connect
from threadsift.tables.runs import past_runs
from threadsift.tables.warehouse import Warehouse, open_warehouse

COMMUNITIES_SHOWN, ATTACKS_SHOWN, RUNS_SHOWN = 20, 10, 10


def report(
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the page.")] = Path("report.html"),
    top: Annotated[int, Option(min=0, max=1000, help="Flagged comments in the review queue.")] = 50,
    incidents: Annotated[int, Option(min=0, max=1000, help="Incidents to show as conversations.")] = 24,
    show_names: Annotated[bool, Option("--show-names", help="Real names instead of pseudonyms.")] = False,
    verbose: opt.Verbose = False,
) -> None:
    """Write a page of rates, incidents and comments to review, on all days or those given. Starts no JVM."""
    settings, days = load_settings(conf, warehouse=warehouse), opt.days(day, first, last)
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give --out a file, such as {out / 'report.html'}.")
    opened = open_warehouse(settings.warehouse)
    scored = _scored_days(opened, days)
    span = {"first": min(day for _, day in scored), "last": max(day for _, day in scored)}
    with connect(opened) as connection:
        found = ask(connection, "incidents", **span, most=incidents, attacks=ATTACKS_SHOWN)
        stories, queue = _conversations(opened, found, ask(connection, "queue", **span, most=top), show_names)
        content = Report(
            span["first"],
            span["last"],
            days=ask(connection, "days", **span),
            communities=ask(connection, "communities", **span, most=COMMUNITIES_SHOWN),
            kinds={row["kind"]: row["incidents"] for row in ask(connection, "kinds", **span)},
            stories=stories,
            queue=queue,
            models=_models(opened, scored),
            model_names={row["model_id"]: Path(row["name"]).name for row in ask(connection, "model_names")},
            warnings=_warnings(opened, days),
            runs=ask(connection, "runs", most=RUNS_SHOWN),
            show_names=show_names,
        )
    storage.write_bytes(str(out.resolve()), render(content).encode())
    print(f"Wrote the report on {span['first']} to {span['last']}: {out}")


def _scored_days(warehouse: Warehouse, days: Days) -> list[Partition]:
    stored = warehouse.table("scores").partitions()
    if not stored:
        raise ThreadsiftError(f"{warehouse.root} has no scores yet. Run `threadsift run FILE...` first.")
    if not (chosen := [partition for partition in stored if partition[1] in days]):
        dates = [day for _, day in stored]
        raise UsageError(f"None of those days has scores. Choose some from {min(dates)} to {max(dates)}.")
    return chosen


def _conversations(
    warehouse: Warehouse, incidents: list[Row], queue: list[Row], show_names: bool
) -> tuple[list[Story], list[list[Turn]]]:
    def places(incident: Row) -> list[tuple[str, date, str]]:
        return [(incident["source"], row["created_at"].date(), row["comment_id"]) for row in incident["comments"]]

    queued = [(row["source"], row["day"], row["comment_id"]) for row in queue]
    comments = read_with_parents(warehouse, [*queued, *(place for row in incidents for place in places(row))])
    speakers = Speakers(comments.values(), warehouse.key(), show_names)

    def turns(wanted: list[tuple[str, date, str]]) -> list[Turn]:
        keys = ((source, comment_id) for source, _, comment_id in wanted)
        return speakers.conversation([comments[key] for key in keys if key in comments])

    stories = [
        Story(
            row, list(map(speakers.name, row["author_keys"][:2])), speakers.name(row["target_key"]), turns(places(row))
        )
        for row in incidents
    ]
    return stories, [shown for place in queued if (shown := turns([place]))]


def _models(warehouse: Warehouse, days: list[Partition]) -> Counter[tuple[str, float]]:
    scores = warehouse.table("scores")
    used = {
        (day, notes["model_id"], notes["threshold"])
        for source, day in days
        if (notes := scores.day_notes((source, day)))
    }
    return Counter((model_id, threshold) for _, model_id, threshold in sorted(used))


def _warnings(warehouse: Warehouse, days: Days) -> list[str]:
    stamps, found = score_stamps(warehouse.table("scores")), []
    if stale := sum(day.state == "stale" for day in day_health(warehouse) if day.day in days):
        found.append(f"{stale:,} day(s) await scoring, so this page is behind. Run threadsift score.")
    behind = set().union(*(days_behind(warehouse.table(name), stamps) for name in ("daily_rates", "incidents")))
    if waiting := sum(day in days for _, day in behind):
        found.append(f"Rates and incidents are behind the scores on {waiting:,} day(s). Run threadsift analyse.")
    latest = {run["job"]: run for run in past_runs(warehouse) if run["job"] in ("nightly", "run")}
    for job, run in latest.items():
        if run["outcome"] != "done":  # Its error is left out, as it may name a file or an account.
            found.append(f"The last threadsift {job} did not finish ({run['outcome']}). See threadsift status.")
    return found + drift_warnings(warehouse)


if __name__ == "__main__":
    launch(report)
