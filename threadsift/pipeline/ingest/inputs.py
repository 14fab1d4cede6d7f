"""Stores the units that one section of the settings, or the command line, has planned.

A unit is the piece of an input that one task reads. The units that are not stored yet are staged (written to
uncommitted files), merged with the stored comments, and committed. A fault in one unit keeps all the units of its
source from being committed, and no others.
"""

from dataclasses import dataclass, field, replace
from typing import cast

from threadsift.connectors.file_source.source import Fault, faulty_sources, sources_of
from threadsift.connectors.mappings.table_units import TableUnit
from threadsift.connectors.records import Input, Request, Unit
from threadsift.log import log
from threadsift.pipeline.ingest.naming import in_stored_sources, note_former_source
from threadsift.pipeline.ingest.records import InputRecords
from threadsift.pipeline.ingest.staging import Staged, comment_files, discard, faults_in, screens, stage
from threadsift.pipeline.ingest.storing import clashes_in, commit_merge, discard_merge, merge_inputs
from threadsift.pipeline.maintenance.erase import finish_erasures, listed_erasure
from threadsift.pipeline.upgrades import format_1_inputs
from threadsift.pipeline.upgrades.unmapped_sources import faults_of_changed_ids
from threadsift.tables.comments.overlaps import overlapping_sources
from threadsift.tables.delta import StoredTable
from threadsift.tables.runs import Run


@dataclass
class StoringOutcome:
    """An instance says what became of one section's units."""

    unchanged: int  # How many units were stored already.
    stored: list[Staged] = field(default_factory=list)
    new_rows: int = 0
    faults: list[Fault] = field(default_factory=list)


def store_units(
    run: Run, comments: StoredTable, records: InputRecords, request: Request, units: list[Unit]
) -> StoringOutcome:
    """Reads the units that are not yet stored, and commits those of every source that has no fault."""
    unread = [
        unit
        for unit in in_stored_sources(records, units)
        if not records.is_stored(unit.input) and not format_1_inputs.is_stored(comments.lineage, unit, request.days)
    ]
    outcome = StoringOutcome(unchanged=len(units) - len(unread))
    staged: list[Staged] = []
    if unread:
        with run.timed("read"):
            staged, outcome.faults = _stage_and_check(run, comments, records, request, unread)

    # These files have a new version but the stored content. Recording the version saves hashing them again.
    touched_inputs = [part.unit.input for part in staged if part.is_unchanged]
    if touched_inputs:
        for input in touched_inputs:
            records.note_touched(input)
        comments.swap([], purge=comments.lineage.purge)
        outcome.unchanged += len(touched_inputs)
        staged = [part for part in staged if not part.is_unchanged]
    if outcome.unchanged:
        log.info("Passing over %d unchanged input(s), already stored", outcome.unchanged)

    with run.timed("store"):
        _merge_and_commit(run, comments, records, request, staged, outcome)
    return outcome


def _merge_and_commit(
    run: Run,
    comments: StoredTable,
    records: InputRecords,
    request: Request,
    staged: list[Staged],
    outcome: StoringOutcome,
) -> None:
    """Merges and commits the units of the sources that have no fault, and fills in `outcome`.

    Only the merge shows whether one id names two different comments. If so, it is repeated without that source.
    """
    while True:
        staged = _discard_faulty(run, staged, outcome.faults)
        has_empty_inputs_to_record = request.empty and not outcome.faults
        if not staged and not has_empty_inputs_to_record:
            return
        merge = merge_inputs(run, comments, records, staged, request.empty)
        clashes = clashes_in(merge, records)
        if not clashes:
            break
        discard_merge(comments, merge)
        outcome.faults += clashes

    commit_merge(run, comments, records, listed_erasure(run.warehouse, comments.lineage), merge)
    outcome.stored = staged
    outcome.new_rows = merge.change.new
    finish_erasures(run)  # `commit_merge` may have requested an erasure.


def _stage_and_check(
    run: Run, comments: StoredTable, records: InputRecords, request: Request, units: list[Unit]
) -> tuple[list[Staged], list[Fault]]:
    """Stages the units, and returns the results and the faults that were found.

    The units of a new source are staged twice if their comments turn out to be stored under another source's name,
    because what was erased from that source must be left out of them too.
    """
    _note_moved_inputs(comments, records, units)

    def stage_with_current_erasure(units_to_stage: list[Unit]) -> list[Staged]:
        # The erasure depends on the former names of sources, which change between the two passes.
        erasure = listed_erasure(run.warehouse, comments.lineage)
        return stage(run, units_to_stage, records, erasure, screens(comments, request.days))

    staged = stage_with_current_erasure(units)
    faults = faults_in(staged, run.settings.max_reject_share)
    staged = _discard_faulty(run, staged, faults)

    kept, units_to_restage, overlap_faults = _resolve_overlaps(run, comments, records, staged)
    faults += overlap_faults
    if units_to_restage:
        restaged = stage_with_current_erasure(units_to_restage)
        kept += restaged
        faults += faults_in(restaged, run.settings.max_reject_share)

    adding = [part for part in kept if not part.is_unchanged and _adds_to_stored_rows(records, part.unit.input)]
    return kept, faults + faults_of_changed_ids(run, comments, adding)


def _note_moved_inputs(comments: StoredTable, records: InputRecords, units: list[Unit]) -> None:
    """Records the former sources of the inputs that the user moves to another source, so that erasures follow them."""
    for unit in units:
        record = records.record_of(unit.input)
        if record and unit.input.source and records.moves(unit.input):
            for former_source in record.row_days:
                note_former_source(comments.lineage, unit.input.source, former_source)


def _resolve_overlaps(
    run: Run, comments: StoredTable, records: InputRecords, staged: list[Staged]
) -> tuple[list[Staged], list[Unit], list[Fault]]:
    """Discards the staged tables of each new source whose comments are already stored under other sources.

    Returns the results that stay, the units to stage again, and a fault for each unit that fits several sources.
    """
    overlaps = _overlaps_of_new_sources(comments, records, staged)
    kept: list[Staged] = []
    units_to_restage: list[Unit] = []
    faults: list[Fault] = []
    for part in staged:
        unit = part.unit
        if not isinstance(unit, TableUnit) or unit.source not in overlaps:
            kept.append(part)
            continue
        discard(run, [part])
        others = overlaps[unit.source]
        if unit.options.source:
            log.warning("Comments of %s are also stored as %s, and will count twice.", unit.origin, ", ".join(others))
            for other in others:
                note_former_source(comments.lineage, unit.source, other)
            units_to_restage.append(unit)
        elif len(others) == 1:
            log.info("%s has comments of the source %s, and joins it. --source keeps it apart.", unit.origin, others[0])
            joined = unit.in_source(others[0])
            known_mappings = records.known_mappings(cast(Unit, joined).input)
            units_to_restage.append(replace(joined, known=known_mappings))
        else:
            message = f"{unit.origin} has comments of the sources {' and '.join(others)}. Choose one with --source."
            faults.append(Fault(message, sources_of(unit)))
    return kept, units_to_restage, faults


def _overlaps_of_new_sources(
    comments: StoredTable, records: InputRecords, staged: list[Staged]
) -> dict[str, list[str]]:
    """Maps each source that is not stored yet to the other sources that hold its comments, if any do."""
    stored_sources = {source for source, _ in comments.days}
    sources_of_new_inputs = [part.unit.input.source for part in staged if not records.record_of(part.unit.input)]
    new_sources = [source for source in dict.fromkeys(sources_of_new_inputs) if source and source not in stored_sources]
    return overlapping_sources(comments, comment_files(staged), new_sources)


def _discard_faulty(run: Run, staged: list[Staged], faults: list[Fault]) -> list[Staged]:
    """Deletes the staged files of the faulty sources, and returns the other sources' results."""
    faulty = faulty_sources(faults)
    discard(run, (part for part in staged if faulty & sources_of(part.unit)))
    return [part for part in staged if not faulty & sources_of(part.unit)]


def _adds_to_stored_rows(records: InputRecords, input: Input) -> bool:
    """Returns whether the input's stored rows stay beside its new ones.

    They are replaced if the same version of the input is read again with other options, or into another source.
    """
    record = records.record_of(input)
    return not (record and record.version == input.version and records.is_correction(input))
