"""Ingests one source for a nightly run, and checks that it has delivered as usual."""

from threadsift.connectors.history.deliveries import why_starved
from threadsift.connectors.history.state import load_state, save_state
from threadsift.connectors.records import Source
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.ingest.sources import ingest_sources
from threadsift.settings import Days
from threadsift.tables.runs import Run


def fetch_source(run: Run, name: str, source: Source, days: Days) -> dict[str, str]:
    """Ingests one source, saves how that went, and returns an error message under its name if it failed.

    A source that has gone quiet, or has brought far too little, has failed too.
    """
    failures = ingest_sources(run, {name: source}, days, catch_up=True)
    state_folder = run.warehouse.source_state(name)
    try:
        state = load_state(state_folder)
    except ThreadsiftError as error:
        return {name: str(error)}
    state.first_tried_at = state.first_tried_at or run.started_at
    shortfall = why_starved(state, source, run.started_at)
    # An error message may name a person or a file. So it is kept only in the table `runs`, where `forget` can erase it.
    state.failure = f"It failed in run {run.run_id}." if failures else shortfall
    save_state(state_folder, state)
    if shortfall and not failures:
        failures[name] = shortfall
        run.counts.by_source[f"{name}: failed"] = 1
    return failures
