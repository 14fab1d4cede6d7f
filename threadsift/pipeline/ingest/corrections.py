"""Works out what a correction undoes. A correction reads a stored input with other options, or into another source.

The table `input_rows` has an entry for each comment that each input gave, which shows what was stored from it before.
An entry's `reading_id` says which version of the input gave it. To withdraw a comment is to take it out of `comments`.
"""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.connectors.records import Input
from threadsift.pipeline.ingest.records import InputRecords
from threadsift.pipeline.ingest.staging import Staged
from threadsift.schemas import COMMENTS, select_fields, with_columns
from threadsift.settings import Days
from threadsift.tables.comments.inputs import ENTRY_KEY, entries_of, entries_of_other_inputs
from threadsift.tables.comments.store import KEY, Withdrawal
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, TableLayout
from threadsift.tables.reading import read_files, scan_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files


@dataclass(frozen=True)
class InputCorrection:
    """An instance is what the corrected inputs take out of `comments` and out of `input_rows`."""

    withdrawal: Withdrawal
    wrong_entries: DataFrame  # Rows of `input_rows`, with the columns of `ENTRY_KEY`.


def plan_correction(
    run: Run, comments: StoredTable, records: InputRecords, inputs: list[Input], staged: list[Staged]
) -> InputCorrection | None:
    """Returns what must be withdrawn because some of the inputs are corrections, or None if none is.

    That is the comments that a corrected input gave in the same version, or gives again now, unless another input gave
    them too. Its other comments stay, so a file that is overwritten each night keeps its history.
    """
    corrected = {records.id_of(input): input for input in inputs if records.is_correction(input)}
    if not corrected:
        return None
    input_rows = run.warehouse.table("input_rows")
    entries = entries_of(run, input_rows, corrected)
    reading_ids = [records.reading_id(input) for input in corrected.values() if input.version]
    new_entry_files: list[DataFile] = []
    for part in staged:
        if part.unit.input in corrected.values():
            new_entry_files += part.input_rows
    new_entries = read_files(run.spark, input_rows.layout, new_entry_files)

    # The wrong entries are those of the version that is being corrected, and those of comments that are read again.
    of_same_version = entries.where(F.col("reading_id").isin(reading_ids))
    given_again = entries.join(new_entries, ["input_id", "comment_id"], "left_semi")
    wrong_entries = of_same_version.unionByName(given_again)
    keys_to_keep = entries.join(wrong_entries, ENTRY_KEY, "left_anti").select(*KEY)
    keys_to_keep = keys_to_keep.union(entries_of_other_inputs(run, input_rows, corrected).select(*KEY))
    keys_to_withdraw = wrong_entries.select(*KEY).join(keys_to_keep, KEY, "left_anti")
    withdrawal = Withdrawal(keys_to_withdraw, _days_to_correct(comments, records, corrected))

    # An input that is corrected on only some days keeps its entries, since its rows on the other days stay.
    fully_corrected_ids = [input_id for input_id, input in corrected.items() if records.days_of(input) == Days()]
    entries_to_drop = wrong_entries.where(F.col("input_id").isin(fully_corrected_ids)).select(*ENTRY_KEY)
    return InputCorrection(withdrawal, entries_to_drop)


def _days_to_correct(comments: StoredTable, records: InputRecords, corrected: dict[str, Input]) -> set[SourceDay]:
    """Returns the stored days that the corrected inputs are read for, and may have rows on.

    Closed days are left out. Their text has expired and they take no more rows, so withdrawn rows would be lost.
    """
    days = set()
    for input_id, input in corrected.items():
        record = comments.lineage.inputs[input_id]
        for (source, day), day_slice in comments.days.items():
            if not day_slice.closed and day in records.days_of(input) and record.may_have_rows_on((source, day)):
                days.add((source, day))
    return days


def move_labels(run: Run, records: InputRecords, staged: list[Staged]) -> None:
    """Commits the new source name to the `labels` and `samples` of comments that move to another source."""
    files_by_move = _files_by_move(records, staged)
    if not files_by_move:
        return
    comments_layout = run.warehouse.layout("comments")
    for table_name in ("labels", "samples"):
        table = run.warehouse.table(table_name)
        stored_rows = table.read()
        rows = stored_rows
        for (former_source, new_source), files in files_by_move.items():
            moved_ids = _ids_in_files(comments_layout, files, rows["comment_id"].combine_chunks())
            is_moved = pc.and_(pc.equal(rows["source"], former_source), pc.is_in(rows["comment_id"], moved_ids))
            rows = with_columns(rows, {"source": pc.if_else(is_moved, new_source, rows["source"])})
        if not rows.equals(stored_rows):
            table.swap(write_files([rows], table.layout), table.files())


def _files_by_move(records: InputRecords, staged: list[Staged]) -> dict[tuple[str, str | None], list[DataFile]]:
    """Returns the staged comment files of the inputs that move, by their former and their new source."""
    files_by_move = defaultdict[tuple[str, str | None], list[DataFile]](list)
    for part in staged:
        input = part.unit.input
        record = records.record_of(input)
        if record and records.moves(input):
            files = [file for file in part.comments if file.partition["source"] == input.source]
            for former_source in record.row_days.keys() - {input.source}:
                files_by_move[former_source, input.source] += files
    return files_by_move


def _ids_in_files(layout: TableLayout, files: list[DataFile], comment_ids: pa.Array) -> pa.Array:
    """Returns those of the comment ids that the files hold."""
    schema = select_fields(COMMENTS, "comment_id")
    matches = (rows.filter(pc.field("comment_id").isin(comment_ids)) for rows in scan_files(layout, files, schema))
    return pa.concat_tables([schema.empty_table(), *matches])["comment_id"].combine_chunks()
