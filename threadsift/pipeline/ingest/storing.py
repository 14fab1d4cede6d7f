"""Merges staged (written but uncommitted) inputs into `comments`, and commits them with the tables that describe them.

Delta Lake commits one table at a time, and a run can be killed between any two commits. The order is:

1. `labels` and `samples`, if comments move to another source.
2. `rejects`.
3. `forgotten`, for the new comments of forgotten people.
4. `input_rows`, which gains the entries that say which input gave which comment.
5. `comments`, together with the records of its inputs.
6. `input_rows` again, which loses its wrong and repeated entries.

Step 5 marks an input as stored. If a run is killed before that, the next run reads the input again and repeats steps 1
to 4. If one of those came after step 5, it could be lost for good. Step 6 is last so that no stored comment ever lacks
its entry. A crash before step 6 leaves extra entries, so a later removal may keep a comment that it should delete.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import pyarrow as pa

from threadsift.analysis.privacy.erasure import Erasure
from threadsift.connectors.file_source.source import Fault, sources_of
from threadsift.connectors.mappings.field_mapping import FieldMapping
from threadsift.connectors.records import Input
from threadsift.fingerprints import fingerprint
from threadsift.log import log
from threadsift.pipeline.ingest.corrections import InputCorrection, move_labels, plan_correction
from threadsift.pipeline.ingest.records import InputRecords
from threadsift.pipeline.ingest.staging import Staged, comment_files
from threadsift.pipeline.ingest.unmerged_days import prepare_unmerged_days
from threadsift.pipeline.maintenance.erase import add_to_forgotten
from threadsift.pipeline.maintenance.erasure_requests import request_check
from threadsift.pipeline.upgrades import format_1_inputs
from threadsift.schemas import COMMENTS, FORGOTTEN, select_fields
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.comments.inputs import trim_entries
from threadsift.tables.comments.store import KEY, MergedComments, UnmergedDays, commit_comments, merge_comments
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, rows_by_day
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import Run


@dataclass(frozen=True)
class Merge:
    """An instance is some inputs that have been merged with the stored comments, and are not yet committed."""

    staged: list[Staged]
    files: dict[Input, list[DataFile]]  # Each input's staged files of comments.
    correction: InputCorrection | None
    change: MergedComments


def merge_inputs(
    run: Run, comments: StoredTable, records: InputRecords, staged: list[Staged], empty: list[Input]
) -> Merge:
    """Merges the staged comments with the stored ones into new files, and commits nothing.

    `staged` has a result for each unit, which is the piece of an input that one task reads. `empty` are the inputs that
    hold nothing, and so have no unit.
    """
    files_by_input = defaultdict[Input, list[DataFile]](list, {input: [] for input in empty})
    for part in staged:
        files_by_input[part.unit.input] += part.comments
    files = comment_files(staged)
    correction = plan_correction(run, comments, records, list(files_by_input), staged)
    withdrawal = correction.withdrawal if correction else None
    withdrawal = format_1_inputs.with_old_rows(run, comments, files_by_input, records.days, withdrawal)
    if not files and not withdrawal:
        return Merge(staged, files_by_input, correction, MergedComments())

    log.info("Storing %s rows", f"{sum(file.rows for file in files):,}")
    unmerged = UnmergedDays() if withdrawal else prepare_unmerged_days(run, comments, files)
    reread_file_names: list[str] = []
    for input, input_files in files_by_input.items():
        if records.record_of(input):
            reread_file_names += [file.name for file in input_files]
    change = merge_comments(run, comments, files, unmerged, reread_file_names, withdrawal)
    return Merge(staged, files_by_input, correction, change)


def clashes_in(merge: Merge, records: InputRecords) -> list[Fault]:
    """Returns a fault for each input that has an id which also names a different comment."""
    faults = []
    sources_by_input = {part.unit.input: sources_of(part.unit) for part in merge.staged}
    for input, sources in sources_by_input.items():
        file_names = [file.name for file in merge.files[input]]
        clash = merge.change.shared_ids.clash_in(file_names, was_stored=records.record_of(input) is not None)
        if clash:
            source, comment_id = clash
            message = (
                f"Id {comment_id} of source {source} names two different comments, one of them in {input.name}. If the "
                "files each count from 1, give each its own --source, or pass --column comment_id= to make ids from "
                "the content."
            )
            faults.append(Fault(message, sources))
    return faults


def discard_merge(comments: StoredTable, merge: Merge) -> None:
    """Deletes the files that the merge wrote, and leaves the staged files."""
    staged_paths = {file.path for file in comment_files(merge.staged)}
    comments.discard(file for file in merge.change.files if file.path not in staged_paths)


def commit_merge(run: Run, comments: StoredTable, records: InputRecords, erasure: Erasure, merge: Merge) -> None:
    """Commits the merge to every table that it touches, in the order that the module's docstring explains."""
    move_labels(run, records, merge.staged)  # This reads the staged files, so it comes before any is deleted.
    paths_to_commit = {file.path for file in merge.change.files}
    comments.discard(file for file in comment_files(merge.staged) if file.path not in paths_to_commit)
    _commit_rejects(run, merge.staged)
    _commit_forgotten(run, comments, erasure, merge)

    new_entry_files = [file for part in merge.staged for file in part.input_rows]
    if new_entry_files:
        run.warehouse.table("input_rows").swap(new_entry_files)

    # This compares the inputs with their old records, so it comes before those are replaced.
    inputs_to_trim = _inputs_with_needless_entries(records, merge)
    _update_input_records(comments, records, erasure, merge)
    commit_comments(run, comments, merge.change)
    if inputs_to_trim:
        wrong_entries = merge.correction.wrong_entries if merge.correction else None
        trim_entries(run, inputs_to_trim, new_entry_files, wrong_entries)


def _commit_rejects(run: Run, staged: list[Staged]) -> None:
    """Commits the units' rejected records, in place of those that earlier runs stored for the same files."""
    rejects = run.warehouse.table("rejects")
    file_ids = {fingerprint(part.unit.origin) for part in staged}
    earlier_files = [file for file in rejects.files() if file.partition["file_id"] in file_ids]
    new_files = [file for part in staged for file in part.rejects]
    if new_files or earlier_files:
        rejects.swap(new_files, earlier_files)


def _commit_forgotten(run: Run, comments: StoredTable, erasure: Erasure, merge: Merge) -> None:
    """Adds a forgotten person's new comments to `forgotten`, since another version of one may lack its author.

    If such a version from a user's own table is stored already, it asks for the erasure to be done again.
    """
    entry_batches = [FORGOTTEN.empty_table()]
    for part in merge.staged:
        entry_batches += part.forgotten
    new_entries = add_to_forgotten(run.warehouse, pa.concat_tables(entry_batches), erasure.forgotten)
    if not len(new_entries):
        return

    days: set[SourceDay] = set()
    for part in merge.staged:
        days.update((source, day) for source, day in part.forgotten_days if source not in SERVICE_SOURCES)
    stored_keys = scan_files(
        comments.layout, [*comments.files(), *merge.change.files], select_fields(COMMENTS, *KEY), days
    )
    new_erasure = replace(erasure, forgotten=new_entries)
    if any(len(new_erasure.without_listed_ids(rows)) < len(rows) for rows in stored_keys):
        request_check(run.warehouse)


def _inputs_with_needless_entries(records: InputRecords, merge: Merge) -> set[str]:
    """Returns the ids of the inputs whose earlier entries in `input_rows` are wrong, or mostly repeated by new ones."""
    # A file that grows and is read whole each night would otherwise be listed whole each night.
    is_mostly_duplicates = merge.change.duplicates > merge.change.new
    input_ids = set()
    for input in merge.files:
        if not records.record_of(input):
            continue
        is_file = input.version and not input.days
        if records.is_correction(input) or (is_mostly_duplicates and is_file):
            input_ids.add(records.id_of(input))
    return input_ids


def _update_input_records(comments: StoredTable, records: InputRecords, erasure: Erasure, merge: Merge) -> None:
    """Records the merged inputs as stored. That is in memory only, until `comments` is committed."""
    mappings = defaultdict[Input, list[FieldMapping]](list)
    for part in merge.staged:
        mappings[part.unit.input] += part.tally.mappings
    content_ids = {part.unit.input: part.content_id for part in merge.staged}
    shown_names = erasure.erase_in_names([input.name for input in merge.files])
    for (input, files), shown_name in zip(merge.files.items(), shown_names, strict=True):
        records.note(input, shown_name, rows_by_day(files), mappings[input], content_ids.get(input))
        format_1_inputs.drop_record(comments.lineage, input, records.days)
    records.drop_unused_mappings()
