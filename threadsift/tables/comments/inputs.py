"""Maintains the table `input_rows`, which records the input (a file, table or service) that each comment came from.

With it, an input's comments can be deleted when the user removes that input, or loads it again with corrected options.
A row of the table is called an entry. Its `reading_id` identifies the version of the input that held the comment.

Entries are added before `comments` is committed, and trimmed afterwards. A crash in between leaves extra entries, so a
later removal may keep a comment that it should delete, but never deletes one that it should keep.
"""

from collections.abc import Collection
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame

from threadsift.frames import collect_results
from threadsift.locked_sql import locked_down
from threadsift.tables.batches import record_batches
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, TableLayout
from threadsift.tables.reading import BATCH_ROWS, FILE_NAME, read_files, scan_files
from threadsift.tables.rewriting import map_pieces
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files

ENTRY_KEY = ["input_id", *KEY]

# Returns one entry for each input and comment. True sorts after false, so `arg_max` takes the `reading_id` from one of
# the files in `$newest_names` if the comment is in one, and otherwise from any of its entries.
_NEWEST_ENTRIES = """
    SELECT input_id, source, comment_id, arg_max(reading_id, file_name IN (SELECT unnest($newest_names))) AS reading_id
    FROM entries GROUP BY ALL"""


def as_input_rows(comments: pa.Table, input_id: str, reading_id: str) -> pa.Table:
    """Returns an entry of `input_rows` for each of the comments."""
    ids = {"input_id": pa.repeat(input_id, len(comments)), "reading_id": pa.repeat(reading_id, len(comments))}
    return pa.table(ids | {name: comments[name] for name in KEY})


def files_of(input_rows: StoredTable, input_ids: Collection[str]) -> list[DataFile]:
    """Returns the files that hold these inputs' entries."""
    return [file for file in input_rows.files() if file.partition["input_id"] in input_ids]


def entries_of(run: Run, input_rows: StoredTable, input_ids: Collection[str]) -> DataFrame:
    """Returns these inputs' entries."""
    return read_files(run.spark, input_rows.layout, files_of(input_rows, input_ids))


def entries_of_other_inputs(run: Run, input_rows: StoredTable, input_ids: Collection[str]) -> DataFrame:
    """Returns the other inputs' entries, without `input_id`."""
    files = [file for file in input_rows.files() if file.partition["input_id"] not in input_ids]
    columns = pa.schema(column for column in input_rows.layout.schema if column.name != "input_id")
    return read_files(run.spark, input_rows.layout, files, columns)


def trim_entries(
    run: Run, input_ids: Collection[str], newest_files: list[DataFile], wrong_entries: DataFrame | None
) -> None:
    """Deduplicates these inputs' entries, so that each input has one entry for each of its comments.

    `newest_files` hold the entries that this run has just committed, which win over earlier ones.
    `wrong_entries` has the `ENTRY_KEY` of earlier entries to delete, because their input was loaded with wrong options.
    """
    input_rows = run.warehouse.table("input_rows")
    layout = input_rows.layout
    stored_files = files_of(input_rows, input_ids)
    newest_names = {file.name for file in newest_files}
    earlier_files = [file for file in stored_files if file.name not in newest_names]
    temporary_files: list[DataFile] = []
    if wrong_entries is not None:
        right_entries = read_files(run.spark, layout, earlier_files).join(wrong_entries, ENTRY_KEY, "left_anti")
        temporary_files = collect_results(right_entries, lambda batches: write_files(batches, layout))
        earlier_files = temporary_files

    newest_stored_files = [file for file in stored_files if file.name in newest_names]
    files_by_input: dict[str, list[DataFile]] = {input_id: [] for input_id in input_ids}
    for file in earlier_files + newest_stored_files:
        files_by_input[file.partition["input_id"]].append(file)

    def trim(files: list[DataFile]) -> list[DataFile]:
        return _write_newest_entries(layout, files, newest_names)

    row_count = sum(file.rows for file in stored_files)
    written_by_input = map_pieces(run, list(files_by_input.values()), row_count, trim)
    input_rows.discard(temporary_files)
    input_rows.swap(add=list(chain.from_iterable(written_by_input)), remove=stored_files)


def _write_newest_entries(layout: TableLayout, files: list[DataFile], newest_names: set[str]) -> list[DataFile]:
    """Writes the entries of `files` without duplicates, and returns the new, uncommitted files."""
    schema = layout.schema.append(FILE_NAME)
    entries = pa.RecordBatchReader.from_batches(schema, record_batches(scan_files(layout, files, schema)))
    with locked_down(memory_limit="1GB", threads=1) as connection:
        connection.register("entries", entries)
        newest = connection.sql(_NEWEST_ENTRIES, params={"newest_names": list(newest_names)})
        return write_files(map(pa.table, newest.to_arrow_reader(BATCH_ROWS)), layout)
