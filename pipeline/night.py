"""A night's own steps: fetching each source since the last night, and exporting what changed."""

import json
from collections import defaultdict
from datetime import date, timedelta

from threadsift import storage
from threadsift.connectors.records import Source
from threadsift.pipeline.export import Destination, export_scores, export_summary
from threadsift.pipeline.ingest import ingest_sources
from threadsift.settings import Days, fingerprint
from threadsift.tables.runs import Run, past_runs


def fetch_source(run: Run, name: str, source: Source, days: Days) -> dict[str, str]:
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


def export_changes(run: Run, destination: Destination) -> None:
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
