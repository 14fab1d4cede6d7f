"""Takes a wrongly read input, or a whole source, out of `comments`. Unlike `forget`, it lets them be read again.

The order of commits is `rejects`, `comments`, `input_rows`. The last says which input gave which comment, so it must
outlive the comments: a run that is killed before `comments` is committed can then be repeated.
"""

from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow.compute as pc
from pyspark.sql import DataFrame

from threadsift import storage
from threadsift.errors import UsageError
from threadsift.fingerprints import fingerprint
from threadsift.tables.comments.inputs import entries_of, entries_of_other_inputs, files_of
from threadsift.tables.comments.revisions import revise
from threadsift.tables.comments.store import KEY, UnmergedDays, Withdrawal, commit_comments, merge_comments
from threadsift.tables.delta import StoredTable
from threadsift.tables.lineage import StoredInput
from threadsift.tables.rewriting import rewrite
from threadsift.tables.runs import Run


def remove_inputs(run: Run, names: list[str]) -> int:
    """Removes the named inputs and their rows. Returns how many rows stay because another input gave them too."""
    comments = run.warehouse.table("comments")
    input_rows = run.warehouse.table("input_rows")
    removed: dict[str, StoredInput] = {}
    for name in names:
        removed |= _inputs_named(comments, name)

    removed_entries = entries_of(run, input_rows, removed)
    other_entries = entries_of_other_inputs(run, input_rows, removed)
    shared_rows = other_entries.join(removed_entries, KEY, "left_semi").select(*KEY).distinct().count()
    if shared_rows:
        _mark_sharing_inputs_for_correction(run, comments, input_rows, removed_entries, removed)

    days = set()
    for source_day in comments.days:
        if any(record.may_have_rows_on(source_day) for record in removed.values()):
            days.add(source_day)
    keys_of_no_other_input = removed_entries.select(*KEY).join(other_entries, KEY, "left_anti")
    withdrawal = Withdrawal(keys_of_no_other_input, days)
    change = merge_comments(run, comments, [], UnmergedDays(), withdrawal=withdrawal)
    _drop_records_and_rejects(run, comments, removed)
    commit_comments(run, comments, change)
    input_rows.swap([], files_of(input_rows, removed))
    return shared_rows


def _mark_sharing_inputs_for_correction(
    run: Run,
    comments: StoredTable,
    input_rows: StoredTable,
    removed_entries: DataFrame,
    removed: dict[str, StoredInput],
) -> None:
    """Clears the stored options of the inputs that share rows with the removed ones.

    The next ingest then reads them again and replaces their rows. That is needed because a row that stays may hold a
    removed input's version of the comment.
    """
    sources = {source for record in removed.values() for source in record.row_days}
    records = comments.lineage.inputs
    other_ids = records.keys() - removed.keys()
    candidate_ids = [input_id for input_id in other_ids if sources & records[input_id].row_days.keys()]
    shared_entries = entries_of(run, input_rows, candidate_ids).join(removed_entries, KEY, "left_semi")
    for (input_id,) in shared_entries.select("input_id").distinct().collect():
        records[input_id].options = None


def _inputs_named(comments: StoredTable, name: str) -> dict[str, StoredInput]:
    """Returns, by id, the records of the stored inputs that `name` stands for. Raises if there is none.

    The name is that of a table, or of a file, a folder or a pattern, whether or not the files are still there.
    """
    place = storage.absolute(name, Path.cwd())
    name_ids = (fingerprint(name), fingerprint(place))
    matches = {
        input_id: record
        for input_id, record in comments.lineage.inputs.items()
        if record.name_id in name_ids or record.name.startswith(f"{place}/") or fnmatchcase(record.name, place)
    }
    if not matches:
        raise UsageError(
            f"No stored input is called {place}. What threadsift 0.1 stored can only be removed with --source NAME."
        )
    return matches


def remove_source(run: Run, source: str) -> None:
    """Removes all of a source's comments. The inputs that gave them no longer count as stored."""
    comments = run.warehouse.table("comments")
    input_rows = run.warehouse.table("input_rows")
    files = [file for file in comments.files() if file.partition["source"] == source]
    # A killed run may have removed the comments and left their entries. Those are then removed now.
    edited = rewrite(run, input_rows, input_rows.files(), lambda rows: rows.filter(pc.field("source") != source))
    if not files and not edited.removed:
        stored_sources = sorted({stored_source for stored_source, _ in comments.days})
        raise UsageError(f"No source {source} is stored. There are: {', '.join(stored_sources) or 'none'}.")

    records = {input_id: record for input_id, record in comments.lineage.inputs.items() if source in record.row_days}
    for record in records.values():
        del record.row_days[source]
        record.finished_days = []
    records_without_rows = {input_id: record for input_id, record in records.items() if not record.row_days}
    _drop_records_and_rejects(run, comments, records_without_rows)

    comments.lineage.incomplete_sources.add(source)
    days = {(source, day) for day_source, day in comments.days if day_source == source}
    revise(comments, days, Counter())
    comments.swap([], files)
    run.counts.withdrawn += sum(file.rows for file in files)
    input_rows.swap(edited.added, edited.removed)


def _drop_records_and_rejects(run: Run, comments: StoredTable, records: dict[str, StoredInput]) -> None:
    """Commits the removal of the inputs' rejects, and drops their records, which the caller commits with `comments`."""
    for input_id in records:
        del comments.lineage.inputs[input_id]
    rejects = run.warehouse.table("rejects")
    name_ids = {record.name_id for record in records.values()}
    files = [file for file in rejects.files() if file.partition["file_id"] in name_ids]
    if files:
        rejects.swap([], files)
