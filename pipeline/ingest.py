"""Reads sources into `comments`."""

from pathlib import Path

from threadsift import storage
from threadsift.connectors.file_source import Files
from threadsift.connectors.records import Request, Source, Unit
from threadsift.connectors.registry import configured_sources
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log
from threadsift.pipeline.staging import Staged, screens, stage, without_repeats
from threadsift.settings import Days, Settings, fingerprint
from threadsift.spark import describe_failure, progress
from threadsift.tables.comments import new_tidy_days, store_comments
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse

LEFT_OUT = "left out as "
COMMAND_LINE = ""  # The name of the source that files given as arguments make up.


def choose_sources(settings: Settings, files: list[str] | None, table_options: dict[str, object]) -> dict[str, Source]:
    configured = configured_sources(settings.sources)
    if files:
        paths = [storage.absolute(file, Path.cwd()) for file in files]
        return {COMMAND_LINE: Files.model_validate({"paths": paths, **table_options})}
    if not configured:
        raise UsageError("Name some files, or give --conf a settings file with [sources.NAME] sections.")
    return configured


def ingest_sources(run: Run, sources: dict[str, Source], days: Days) -> dict[str, str]:
    """Each source commits whole or not at all, and one that fails doesn't stop the rest. Returns why any failed."""
    failures = {}
    for name, source in sources.items():
        request, before = _request(run.settings, name, days), run.counts.copy()
        try:
            with run.timed("plan"):
                units = source.plan(request)
            _ingest_units(run, units, days)
            source.stored(request, units)
        except Exception as error:
            log.debug("The stack trace:", exc_info=True)
            request.failures.append(describe_failure(error))
        done = run.counts - before
        request.counts.update(
            {what: done[what] for what in ("records_in", "stored", "inputs_unchanged", "inputs_empty")}
        )
        if request.failures:
            failures[name], request.counts["failed"] = " ".join(request.failures), 1
        run.counts.update({f"{name}: {what}": count for what, count in request.counts.items() if count and name})
    return failures


def _request(settings: Settings, name: str, days: Days) -> Request:
    return Request(name, days, settings.folder, Warehouse(settings.warehouse).source_state(name))


def _ingest_units(run: Run, units: list[Unit], days: Days) -> None:
    comments = run.warehouse.table("comments")
    versions = comments.notes["inputs"]
    fresh = [unit for unit in units if not unit.version or versions.get(fingerprint(unit.origin, days)) != unit.version]
    if known := len(units) - len(fresh):
        log.info("Passing over %d unchanged input(s), already stored", known)
        run.counts["inputs_unchanged"] += known
    if not fresh:
        return
    with run.timed("read"), progress(run.spark, f"Reading {len(fresh):,} input(s)"):
        staged = stage(run, fresh, screens(run.warehouse, comments, days))
    # Rejects go first. The commit of the comments notes the inputs as done, so nothing may be left after it.
    _store_rejects(run, staged)
    versions.update({fingerprint(unit.origin, days): unit.version for unit in fresh if unit.version})
    if files := [file for part in staged for file in part.comments]:
        with run.timed("store"), progress(run.spark, f"Storing {sum(file.rows for file in files):,} rows"):
            store_comments(run, comments, files, without_repeats(run, comments, new_tidy_days(comments, files)))
    else:
        comments.swap([])
        if any(unit.version for unit in fresh) and not any(part.tally.records for part in staged):
            run.counts["inputs_empty"] += len(fresh)
    for tally in (part.tally for part in staged):
        run.counts.update(records_in=tally.rows + tally.reasons.total(), rejects=tally.reasons.total())
        run.counts.update({f"rejected: {reason}": count for reason, count in tally.reasons.items()})
        run.counts.update({f"{LEFT_OUT}{reason}": count for reason, count in tally.screened.items() if count})


def _store_rejects(run: Run, staged: list[Staged]) -> None:
    """An input's rejects replace those from any earlier reading of it."""
    rejects = run.warehouse.table("rejects")
    held = rejects.partitions()
    earlier = [
        file for origin in {part.tally.origin for part in staged} for file in held.get((fingerprint(origin),), [])
    ]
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
    return (
        f"Read {counts['records_in']:,} records: {counts['stored']:,} stored, "
        f"{counts['duplicates']:,} duplicates, {counts['rejects']:,} rejects."
    ) + "".join(f" Another {count:,} were {what}." for what, count in counts.items() if what.startswith(LEFT_OUT))
