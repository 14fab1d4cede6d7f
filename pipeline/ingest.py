"""Reads sources into `comments`."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

from threadsift import storage
from threadsift.connectors.deliveries import note_delivery
from threadsift.connectors.file_source import Files
from threadsift.connectors.records import Input, Request, Source, Unit
from threadsift.connectors.registry import configured_sources
from threadsift.connectors.state import load_state, save_state
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log
from threadsift.pipeline.maintenance.deletions import follow_deletions
from threadsift.pipeline.maintenance.format_1_inputs import rows_with_old_ids
from threadsift.pipeline.readings import NewReading, fresh_units, is_stored, note_reading, plan_readings
from threadsift.pipeline.staging import Staged, screens, stage, without_repeats
from threadsift.schemas import COMMENTS
from threadsift.settings import Days, Settings, fingerprint
from threadsift.spark import describe_failure, session
from threadsift.tables.comments.inputs import gave, given_by, given_by_others, trim_input_rows
from threadsift.tables.comments.store import (
    KEY,
    SERVICE_SOURCES,
    Change,
    Corrections,
    commit_comments,
    merge_comments,
    new_tidy_days,
)
from threadsift.tables.delta import Table
from threadsift.tables.layout import SourceDay, rows_by_day
from threadsift.tables.lineage import Lineage
from threadsift.tables.reading import only, read_files
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse

COMMAND_LINE = ""  # The name of the source that files given as arguments make up.


def choose_sources(settings: Settings, files: list[str] | None, table_options: dict[str, object]) -> dict[str, Source]:
    configured = configured_sources(settings.sources)
    if files:
        paths = [storage.absolute(file, Path.cwd()) for file in files]
        return {COMMAND_LINE: Files.model_validate({"paths": paths, **table_options})}
    if not configured:
        raise UsageError("Name some files, or give --conf a settings file with [sources.NAME] sections.")
    return configured


def ingest_sources(run: Run, sources: dict[str, Source], days: Days, catch_up: bool = False) -> dict[str, str]:
    """Each source commits whole or not at all, and one that fails doesn't stop the rest. Returns why any failed."""
    failures = {}
    for name, source in sources.items():
        comments = run.warehouse.table("comments")
        request = make_request(run.settings, name, days, comments.lineage, catch_up)
        request = replace(request, spark=lambda: run.spark, scratch=run.scratch)
        try:
            with run.timed("plan"):
                units = source.plan(request)
            _ingest_units(run, request, comments, units)
            source.stored(request, units)
        except Exception as error:
            log.debug("The stack trace:", exc_info=True)
            request.failures.append(describe_failure(error))
        follow_deletions(run, request, source)
        if request.failures:
            failures[name], request.counts["failed"] = " ".join(request.failures), 1
        run.counts.by_source.update({f"{name}: {what}": count for what, count in request.counts.items() if name})
    return failures


def make_request(settings: Settings, name: str, days: Days, lineage: Lineage, catch_up: bool = False) -> Request:
    state = Warehouse(settings.warehouse).source_state(name)
    stored = partial(is_stored, lineage, name, days)
    return Request(name, days, settings.folder, state, catch_up, stored, partial(session, settings))


def _ingest_units(run: Run, request: Request, comments: Table, units: list[Unit]) -> None:
    fresh = fresh_units(comments.lineage, request, units)
    if known := len(units) - len(fresh):
        log.info("Passing over %d unchanged input(s), already stored", known)
        run.counts.inputs_unchanged += known
    readings = plan_readings(comments.lineage, request, [*(unit.input for unit in fresh), *request.empty])
    staged, change = list[Staged](), Change([], set())
    if fresh:
        with run.timed("read"):
            of_units = {input: new.reading for input, new in readings.items()}
            staged = stage(run, fresh, of_units, screens(run.warehouse, comments, request.days))
    if readings:
        with run.timed("store"):
            change = _store(run, comments, staged, readings)
    for part in staged:
        rejects = part.tally.reasons.total()
        run.counts.records_in += part.tally.rows + rejects
        run.counts.rejects += rejects
        run.counts.rejected += part.tally.reasons
        run.counts.left_out += part.tally.screened
        request.counts["records_in"] += part.tally.rows + rejects
        for _, day in rows_by_day(part.comments):
            request.newest[part.input.name] = max(day, request.newest.get(part.input.name, day))
    request.counts.update(stored=change.new, inputs_unchanged=known)
    if request.name:
        _note_outcome(request, staged, change.new, known)


def _store(run: Run, comments: Table, staged: list[Staged], readings: dict[Input, NewReading]) -> Change:
    """`comments` is committed after the tables that describe its inputs, since that commit marks them as stored."""
    input_rows, files = run.warehouse.table("input_rows"), [file for part in staged for file in part.comments]
    corrections, change = _corrections(run, comments, input_rows, staged, readings), Change([], set())
    if files or corrections:
        log.info("Storing %s rows", f"{sum(file.rows for file in files):,}")
        ready = set() if corrections else without_repeats(run, comments, files, new_tidy_days(comments, files))
        change = merge_comments(run, comments, files, ready, corrections)
    _store_rejects(run, staged)
    if listed := [file for part in staged for file in part.input_rows]:
        input_rows.swap(listed)
    days = defaultdict[Input, set[SourceDay]](set)
    for part in staged:
        days[part.input].update(rows_by_day(part.comments))
    for input, new in readings.items():
        note_reading(comments.lineage, new, days[input])
    commit_comments(run, comments, change)

    dropped = [wrong for new in readings.values() if new.days == Days() for wrong in new.wrong]
    # A file that grows and is read whole each night would otherwise be listed whole each night.
    again = [new.reading for input, new in readings.items() if input.version and not input.days and not new.is_first]
    if dropped or (again and change.duplicates > change.new):
        trim_input_rows(run, input_rows, [*again, *(new.reading for new in readings.values() if new.wrong)], dropped)
    return change


def _corrections(
    run: Run, comments: Table, input_rows: Table, staged: list[Staged], readings: dict[Input, NewReading]
) -> Corrections | None:
    if not (correcting := {input: new for input, new in readings.items() if new.overwrites}):
        return None
    wrong = [reading for new in correcting.values() for reading in new.wrong]
    withdrawn = given_by(run, input_rows, wrong).join(given_by_others(run, input_rows, wrong), KEY, "left_anti")
    files = [file for part in staged if part.input in correcting for file in part.comments]
    days = {
        day
        for day, found in comments.days.items()
        if not found.closed
        and any(day[1] in new.days and gave(r, day) for new in correcting.values() for r in new.wrong)
    }
    if old := [file for part in staged if readings[part.input].follows_format_1 for file in part.comments]:
        sources = {file.partition["source"] for file in old} - SERVICE_SOURCES
        its_days = {day for day, found in comments.days.items() if day[0] in sources and not found.closed}
        withdrawn, days = withdrawn.union(rows_with_old_ids(run, comments, its_days, old)), days | its_days
    return Corrections(withdrawn, read_files(run.spark, comments.layout, files, only(COMMENTS, *KEY)), days)


def _note_outcome(request: Request, staged: list[Staged], stored: int, unchanged: int) -> None:
    state, brought = load_state(request.state), Counter[date]()
    has_records = any(part.tally.records for part in staged)
    if any(part.input.version and not part.input.days for part in staged):  # Files, which are not expected to be empty.
        state.came_empty = not has_records
        request.counts["inputs_empty"] += 0 if has_records else len(staged)
    state.has_worked |= has_records or bool(unchanged or request.counts["tables_unchanged"])
    for (_, day), rows in rows_by_day(file for part in staged for file in part.comments).items():
        brought[day] += rows
    note_delivery(state, brought, stored, datetime.now(UTC))
    save_state(request.state, state)


def _store_rejects(run: Run, staged: list[Staged]) -> None:
    """An input's rejects replace those from any earlier reading of it."""
    rejects = run.warehouse.table("rejects")
    ids = {fingerprint(part.tally.origin) for part in staged}
    earlier = [file for file in rejects.files() if file.partition["file_id"] in ids]
    found = [file for part in staged for file in part.rejects]
    if found or earlier:
        rejects.swap(found, earlier)


def raise_failures(failures: dict[str, str]) -> None:
    if failures:
        raise ThreadsiftError(
            "\n".join(f"Source {name} failed: {why}" if name else why for name, why in failures.items())
        )


def ingest_summary(run: Run) -> str:
    counts = run.counts
    said = (
        f"Read {counts.records_in:,} records: {counts.stored:,} stored, "
        f"{counts.duplicates:,} duplicates, {counts.rejects:,} rejects."
    )
    said += "".join(f" Another {count:,} were left out as {why}." for why, count in counts.left_out.items())
    if counts.withdrawn:
        said += f" They replace {counts.withdrawn:,} row(s) from an earlier reading."
    return said
