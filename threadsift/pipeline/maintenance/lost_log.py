"""Recovers the rows of a table that has lost its `_delta_log`, from the data files in its folder.

Only the log told current files from replaced ones, so each row is taken from the newest file that holds it.

The order is: write the rows to new files, write a marker file, make an empty log, commit the new files (`repair` does
that), delete the old files, delete the marker. While the marker exists the table counts as having lost its log, so a
killed run is started over, and the old files are not cleared away as unused.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.schemas import select_fields
from threadsift.tables.batches import split_by_day
from threadsift.tables.damage import is_readable
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import (
    ROWS,
    DataFile,
    DayCounts,
    SourceDay,
    TableLayout,
    group_days,
    large_days,
    total_counts,
)
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import DRIVER_ROWS, map_files, map_pieces
from threadsift.tables.runs import Run
from threadsift.tables.writing import count_days, write_files

# The columns that identify a row, in each table that cannot be made again.
KEYS = {
    "comments": ["source", "comment_id"],
    "scores": ["source", "comment_id"],
    "batches": ["batch_id", "stratum"],
    "samples": ["item"],
    "labels": ["source", "comment_id", "item", "rater"],
    "opinions": ["source", "comment_id"],
    "input_rows": ["input_id", "source", "comment_id"],
    "forgotten": ["kind", "key"],
}


def data_files(layout: TableLayout) -> list[str]:
    """Returns the paths of the Parquet files in the table's folder, relative to it and newest first."""
    times_and_paths = []
    for path, info in storage.list_below(layout.place, recursive=True):
        if path.endswith(".parquet") and "_delta_log/" not in path:
            times_and_paths.append((info.mtime_ns, path))
    return [path for _, path in sorted(times_and_paths, reverse=True)]


def recover_rows(run: Run, layout: TableLayout) -> list[DataFile]:
    """Gives the table an empty log, and returns uncommitted files that hold each of its rows once.

    The caller must commit them, and then call `finish_recovery`.
    """
    files = _readable_data_files(run, layout)
    if layout.by_day:
        written = _write_newest_rows_by_day(run, layout, files)
    else:
        written = write_files(_newest_rows(layout, files), layout)
    storage.write_bytes(layout.recovery_marker, b"")
    storage.remove_folder(f"{layout.place}/_delta_log")
    StoredTable.create(layout)
    return written


def finish_recovery(layout: TableLayout, committed: list[DataFile]) -> None:
    """Deletes every data file but the committed ones, and then the marker of the recovery.

    The files go at once, since they may hold what `forget` is about to erase.
    """
    for path in set(data_files(layout)) - {file.path for file in committed}:
        storage.remove_file(f"{layout.place}/{path}")
    storage.remove_file(layout.recovery_marker)


def _readable_data_files(run: Run, layout: TableLayout) -> list[DataFile]:
    """Returns the files in the table's folder that can be read to the end, newest first."""
    files = []
    for path in data_files(layout):
        file = _describe_file(layout, path)
        if file:
            files.append(file)
    readable = map_files(run, files, lambda file: is_readable(layout, file))
    return [file for file, is_whole in zip(files, readable, strict=True) if is_whole]


def _describe_file(layout: TableLayout, path: str) -> DataFile | None:
    """Returns the file's row count and partition, from its footer and its path. Returns None if it has no footer."""
    filesystem, path_in_filesystem = storage.locate(f"{layout.place}/{path}")
    column = layout.partition_by
    partition = {column: path.split("/")[0].removeprefix(f"{column}=")} if column else {}
    with suppress(pa.ArrowInvalid):  # A killed run can leave half a file.
        rows = pq.read_metadata(path_in_filesystem, filesystem=filesystem).num_rows
        return DataFile(path, rows, size=0, partition=partition)
    return None


def _write_newest_rows_by_day(run: Run, layout: TableLayout, files: list[DataFile]) -> list[DataFile]:
    """Writes the newest version of each row, a group of days at a time, so that the keys seen fit in memory."""
    columns = select_fields(layout.schema, "source", "day")

    def count_file(file: DataFile) -> DayCounts:
        return total_counts(count_days(split_by_day(rows), None) for rows in scan_files(layout, [file], columns))

    counts_by_file = map_files(run, files, count_file)
    day_rows = Counter({source_day: counts[ROWS] for source_day, counts in total_counts(counts_by_file).items()})
    large = large_days(day_rows)

    def write_days(days: set[SourceDay]) -> list[DataFile]:
        files_of_days = [
            file for file, file_days in zip(files, counts_by_file, strict=True) if not days.isdisjoint(file_days)
        ]
        return write_files(_newest_rows(layout, files_of_days, days), layout, large=large)

    written_by_group = map_pieces(run, group_days(day_rows, DRIVER_ROWS), day_rows.total(), write_days)
    return list(chain.from_iterable(written_by_group))


def _newest_rows(layout: TableLayout, files: list[DataFile], days: set[SourceDay] | None = None) -> Iterator[pa.Table]:
    """Yields the files' rows, except those whose key an earlier row had. The files must come newest first."""
    seen_keys: set[tuple[object, ...]] = set()
    for rows in scan_files(layout, files, days=days):
        key_columns = [rows[name].to_pylist() for name in KEYS[layout.name]]
        is_first = []
        for key in zip(*key_columns, strict=True):
            is_first.append(key not in seen_keys)
            seen_keys.add(key)
        yield rows.filter(is_first)
