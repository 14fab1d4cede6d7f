"""Ingests each source in turn, counts what it brought, and words the summary for the user.

A source is one place to read comments from, set up in a `[sources.NAME]` section of the settings. An input is a file, a
table, or whatever a service has sent. A source plans units, each of which is the piece of an input that one task reads.
A delivery is what a source brought in one run.
"""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

from threadsift import storage
from threadsift.connectors.file_source.source import Files, describe_faults
from threadsift.connectors.history.deliveries import note_delivery
from threadsift.connectors.history.state import load_state, save_state
from threadsift.connectors.records import Request, Source
from threadsift.connectors.registry import configured_sources
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log
from threadsift.pipeline.ingest.inputs import StoringOutcome, store_units
from threadsift.pipeline.ingest.records import COMMAND_LINE, InputRecords
from threadsift.pipeline.ingest.staging import comment_files
from threadsift.pipeline.maintenance.deletions import follow_deletions
from threadsift.settings import Days, Settings
from threadsift.spark import describe_failure, session
from threadsift.tables.layout import rows_by_day
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse


def choose_sources(settings: Settings, files: list[str] | None, table_options: dict[str, object]) -> dict[str, Source]:
    """Returns the sources to ingest by section name: the command line's files if it has any, or else the settings'."""
    configured = configured_sources(settings.sources)
    if files:
        paths = [storage.absolute(file, Path.cwd()) for file in files]
        return {COMMAND_LINE: Files.model_validate({"paths": paths, **table_options})}
    if not configured:
        raise UsageError("Name some files, or give --conf a settings file with [sources.NAME] sections.")
    return configured


def ingest_sources(run: Run, sources: dict[str, Source], days: Days, catch_up: bool = False) -> dict[str, str]:
    """Ingests the sources one by one, and returns an error message for each that failed.

    Each source commits whole or not at all, and one that fails doesn't stop the rest. With `catch_up`, a source goes on
    from where the last nightly run stopped.
    """
    failures = {}
    for name, source in sources.items():
        comments = run.warehouse.table("comments")
        records = InputRecords(comments.lineage, run.settings, name, days)
        request = replace(make_request(run.settings, records, catch_up), spark=lambda: run.spark, scratch=run.scratch)
        try:
            with run.timed("plan"):
                units = source.plan(request)
            outcome = store_units(run, comments, records, request, units)
            _add_counts(run, request, outcome)
            if outcome.faults:
                raise ThreadsiftError(describe_faults(outcome.faults))
            if request.name:
                _note_delivery(request, outcome)
            # The source learns of the commit only now, so that it never moves its position past uncommitted rows.
            source.stored(request, units)
        except Exception as error:
            log.debug("The stack trace:", exc_info=True)
            request.failures.append(describe_failure(error))
        follow_deletions(run, request, source)
        if request.failures:
            failures[name] = "\n".join(request.failures)
            request.counts["failed"] = 1
        if name != COMMAND_LINE:
            run.counts.by_source.update({f"{name}: {label}": count for label, count in request.counts.items()})
    return failures


def make_request(settings: Settings, records: InputRecords, catch_up: bool = False) -> Request:
    """Returns the request that the source of the records' section plans its units from."""
    return Request(
        name=records.section,
        days=records.days,
        folder=settings.folder,
        state=Warehouse(settings.warehouse).source_state(records.section),
        catch_up=catch_up,
        is_stored=records.is_stored,
        known_mappings=records.known_mappings,
        spark=partial(session, settings),
    )


def _add_counts(run: Run, request: Request, outcome: StoringOutcome) -> None:
    """Adds what was stored to the run's and the request's counts, and notes each input's newest day in the request."""
    run.counts.inputs_unchanged += outcome.unchanged
    request.counts.update(stored=outcome.new_rows, inputs_unchanged=outcome.unchanged)
    for part in outcome.stored:
        tally = part.tally
        rejects = tally.reasons.total()
        run.counts.records_in += tally.rows + rejects
        run.counts.rejects += rejects
        run.counts.rejected += tally.reasons
        run.counts.left_out += tally.screened
        request.counts["records_in"] += tally.rows + rejects
        input_name = part.unit.input.name
        for _, day in rows_by_day(part.comments):
            request.newest[input_name] = max(day, request.newest.get(input_name, day))


def _note_delivery(request: Request, outcome: StoringOutcome) -> None:
    """Adds this delivery to the source's saved history, which `nightly` uses to notice when it goes quiet."""
    state = load_state(request.state)
    staged = outcome.stored
    has_records = any(part.tally.records for part in staged)
    inputs = [part.unit.input for part in staged]
    has_files = any(input.version and not input.days for input in inputs)
    if has_files:  # Unlike other inputs, a file is not expected to be empty.
        state.came_empty = not has_records
        request.counts["inputs_empty"] += 0 if has_records else len(staged)
    state.has_worked |= has_records or bool(outcome.unchanged or request.counts["tables_unchanged"])

    rows_by_date = Counter[date]()
    for (_, day), rows in rows_by_day(comment_files(staged)).items():
        rows_by_date[day] += rows
    note_delivery(state, rows_by_date, outcome.new_rows, datetime.now(UTC))
    save_state(request.state, state)


def raise_failures(failures: dict[str, str]) -> None:
    """Raises one error with a line for each failed source, if there is any."""
    if failures:
        lines = [f"Source {name} failed: {message}" if name else message for name, message in failures.items()]
        raise ThreadsiftError("\n".join(lines))


def ingest_summary(run: Run) -> str:
    """Returns the line that tells the user how many records were read, and what became of them."""
    counts = run.counts
    summary = (
        f"Read {counts.records_in:,} records: {counts.stored:,} stored, "
        f"{counts.duplicates:,} duplicates, {counts.rejects:,} rejects."
    )
    for reason, count in counts.left_out.items():
        summary += f" Another {count:,} were left out as {reason}."
    if counts.withdrawn:
        summary += f" They replace {counts.withdrawn:,} row(s) from an earlier reading."
    return summary
