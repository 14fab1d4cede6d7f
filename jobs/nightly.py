"""The one line in a crontab: fetch what is new, score what changed, refresh what depends on it, and export."""

import json
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift import storage
from threadsift.connectors.records import Source
from threadsift.errors import ThreadsiftError
from threadsift.jobs import options as opt
from threadsift.jobs.analyse import analyse_days, analyse_summary
from threadsift.jobs.export import Destination, choose_destination, export_scores, export_summary
from threadsift.jobs.ingest import choose_sources, ingest_sources, ingest_summary, raise_failures
from threadsift.jobs.launch import launch
from threadsift.jobs.score import score_days, score_summary
from threadsift.log import log
from threadsift.model import load_model
from threadsift.settings import Days, fingerprint, load_settings
from threadsift.tables.health import drift_warnings
from threadsift.tables.rewriting import drop_text
from threadsift.tables.runs import Run, past_runs
from threadsift.tables.turns import writing


def nightly(
    conf: Annotated[Path, Option(metavar="FILE", help="A TOML settings file that names the sources.")],
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Bring the warehouse up to date, catching up on any missed nights. Exits 1 if any source or step failed."""
    settings, days = load_settings(conf, warehouse=warehouse, model=model), opt.days(day, first, last)
    sources = choose_sources(settings, None, {})
    classifier = load_model(settings.model, settings.threshold, settings.gate)
    destination = choose_destination(settings) if settings.export else None
    with writing("nightly", settings, create=True) as run:
        failures: dict[str, str] = {}
        for name, source in sources.items():
            failures |= _fetch(run, name, source, days)
        print(ingest_summary(run))
        score_days(run, classifier, Days(), backfill=False)
        print(score_summary(run))
        analyse_days(run, settings.incidents, Days())
        print(analyse_summary(run))
        if settings.keep_text_days:
            drop_text(run, before=run.started_at.date() - timedelta(settings.keep_text_days))
        for warning in drift_warnings(run.warehouse):
            log.warning("%s", warning)
        try:
            if destination:
                _export_changes(run, destination)
        except (ThreadsiftError, OSError) as error:
            failures[""] = f"The export failed: {error}"
        raise_failures(failures)


def _fetch(run: Run, name: str, source: Source, days: Days) -> dict[str, str]:
    """Ingest one source. Silence that it should not keep counts as a failure."""
    history = past_runs(run.warehouse)
    brought = [past for past in history if past["details"].get(f"{name}: stored")]
    # A run by hand may have fetched some other year, so it says nothing of how far the nights have come.
    if days == Days() and (nights := [past for past in brought if past["job"] == "nightly"]):
        days = source.days_since(nights[-1]["started_at"].date())
    if (failure := ingest_sources(run, {name: source}, days)) or run.counts[f"{name}: stored"]:
        return failure
    # Rows that another job stored first, or a run that was killed before its record, show that the source works.
    has_worked = run.counts[f"{name}: records_in"] or run.counts[f"{name}: inputs_unchanged"]
    since = brought[-1]["started_at"] if brought else history[0]["started_at"] if history else run.started_at
    if run.counts[f"{name}: inputs_empty"]:
        silence = "Its new files hold no records."
    elif not brought and not has_worked:
        silence = "It has brought no records. Check its settings."
    elif run.started_at - since > timedelta(source.quiet_days):
        silence = f"It has brought nothing new since {since:%Y-%m-%d}. If that is normal, raise its quiet_days."
    else:
        return {}
    run.counts[f"{name}: failed"] = 1
    return {name: silence}


def _export_changes(run: Run, destination: Destination) -> None:
    """A table gets the days that changed since it was last written. A file is written whole, if any did."""
    scores, place = run.warehouse.table("scores"), f"{run.warehouse.root}/exports/{fingerprint(destination)}.json"
    runs, comments = defaultdict(list), run.warehouse.table("comments")
    for partition in sorted(scores.partitions()):
        closed = destination.with_text and comments.day_notes(partition).get("text_dropped")
        runs[str(partition[1])].append([scores.day_notes(partition)["run_id"], closed])
    sent = json.loads(storage.read_bytes(place)) if storage.exists(place) else {}
    if changed := frozenset(
        date.fromisoformat(day) for day in runs.keys() | sent.keys() if runs.get(day) != sent.get(day)
    ):
        export_scores(run, destination, Days(only=changed) if destination.service else Days())
        storage.write_bytes(place, json.dumps(runs).encode())
        print(export_summary(run, destination))


if __name__ == "__main__":
    launch(nightly)
