"""Edits, removes days from and counts rows in a table's stored files, one file at a time and without a shuffle.

Small jobs run in threads on the driver, and large ones on Spark's executors.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from threadsift.parallel import map_in_threads, thread_count
from threadsift.schemas import select_fields
from threadsift.tables.batches import split_by_day
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, DayCounts, SourceDay, files_on, large_days, total_counts
from threadsift.tables.reading import scan_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import Count, count_days, write_files

Piece = TypeVar("Piece")
Result = TypeVar("Result")
DRIVER_ROWS = 1_000_000  # The driver gets through this many rows in less time than Spark takes to start.


@dataclass
class Rewritten:
    """A rewrite's result lists the files to add and to remove. None of that is committed yet."""

    added: list[DataFile] = field(default_factory=list)
    removed: list[DataFile] = field(default_factory=list)
    dropped: Counter[SourceDay] = field(default_factory=Counter)  # How many rows each changed day has lost.

    @property
    def days(self) -> set[SourceDay]:
        """Returns the days whose rows changed."""
        return set(self.dropped)

    def applied_to(self, files: Iterable[DataFile]) -> list[DataFile]:
        """Returns `files` without the removed ones and with the added ones."""
        removed_paths = {file.path for file in self.removed}
        return [file for file in files if file.path not in removed_paths] + self.added


def map_pieces(run: Run, pieces: Sequence[Piece], rows: int, work: Callable[[Piece], Result]) -> list[Result]:
    """Returns the result of `work` on each piece of a job that reads `rows` rows in all.

    It uses threads if the job is small or the run does not ask for Spark, and otherwise Spark's executors.
    """
    is_small = rows <= DRIVER_ROWS and not run.settings.partitions
    if not pieces or is_small or not run.asks_for_spark:
        return list(map_in_threads(work, pieces, thread_count()))
    context = run.spark_context
    cores = context.defaultParallelism
    # One task for each `DRIVER_ROWS` rows, but from one to eight for each core, and no more than there are pieces.
    tasks = min(len(pieces), max(cores, min(8 * cores, rows // DRIVER_ROWS)))
    return context.parallelize(pieces, tasks).map(work).collect()


def start_spark_if_large(run: Run, files: Sequence[DataFile]) -> None:
    """Starts Spark if the files have many rows, so that `map_pieces` uses its processes from now on.

    Threads gain little on work that is mostly Python's.
    """
    if sum(file.rows for file in files) > DRIVER_ROWS:
        run.spark_context  # noqa: B018


def map_files(run: Run, files: Sequence[DataFile], work: Callable[[DataFile], Result]) -> list[Result]:
    """Returns the result of `work` on each file, computed in threads or on Spark."""
    return map_pieces(run, files, sum(file.rows for file in files), work)


def rewrite(run: Run, table: StoredTable, files: list[DataFile], edit: Callable[[pa.Table], pa.Table]) -> Rewritten:
    """Writes these files again with `edit` applied to each batch. A file that `edit` does not change stays."""
    layout = table.layout
    large = large_days(table.rows_by_day()) if layout.by_day else frozenset()

    def edit_file(file: DataFile) -> Rewritten:
        if all(edit(rows).equals(rows) for rows in scan_files(layout, [file])):
            return Rewritten()
        result = Rewritten(removed=[file])

        def edit_and_count(rows: pa.Table) -> pa.Table:
            edited = edit(rows)
            if layout.by_day and not edited.equals(rows):
                result.dropped.update(_dropped_by_day(rows, edited))
            return edited

        result.added = write_files(map(edit_and_count, scan_files(layout, [file])), layout, large=large)
        return result

    return _combine(map_files(run, files, edit_file))


def without_days(run: Run, table: StoredTable, files: list[DataFile], days: Collection[SourceDay]) -> Rewritten:
    """Takes whole days out of these files. Only a file that shares them with other days is written again."""
    layout = table.layout
    large = large_days(table.rows_by_day())
    unwanted = set(days)

    def trim_file(file: DataFile) -> Rewritten:
        days_in_file = set(file.counts)
        if not days_in_file:  # Only a file that this run wrote has counts.
            for rows in scan_files(layout, [file], select_fields(layout.schema, "source", "day")):
                days_in_file.update(split_by_day(rows))
        if not days_in_file & unwanted:
            return Rewritten()
        kept_rows = scan_files(layout, [file], days=days_in_file - unwanted)
        return Rewritten(added=write_files(kept_rows, layout, large=large), removed=[file])

    to_remove: list[DataFile] = []
    to_trim: list[DataFile] = []
    for file in files_on(files, days):
        has_only_unwanted_days = bool(file.counts) and file.counts.keys() <= unwanted
        if file.first_day == file.last_day or has_only_unwanted_days:
            to_remove.append(file)
        else:
            to_trim.append(file)
    return _combine([Rewritten(removed=to_remove), *map_files(run, to_trim, trim_file)])


def replace_days(run: Run, table: StoredTable, days: Collection[SourceDay], written: list[DataFile]) -> None:
    """Commits `written` in place of all that the table holds on `days`."""
    trimmed = without_days(run, table, table.files(), days)
    table.swap(written + trimmed.added, trimmed.removed)


def recount(run: Run, table: StoredTable, files: list[DataFile], schema: pa.Schema, count: Count | None) -> DayCounts:
    """Returns each day's counts over these files. `schema` has `source`, `day` and the columns that `count` needs."""
    layout = table.layout

    def count_file(file: DataFile) -> DayCounts:
        return total_counts(count_days(split_by_day(rows), count) for rows in scan_files(layout, [file], schema))

    return total_counts(map_files(run, files, count_file))


def _dropped_by_day(before: pa.Table, after: pa.Table) -> dict[SourceDay, int]:
    """Returns how many rows each day has lost. Every day that differs has an entry, even if it has lost none."""
    after_by_day = split_by_day(after)
    no_rows = before.slice(0, 0)
    dropped: dict[SourceDay, int] = {}
    for source_day, old_rows in split_by_day(before).items():
        new_rows = after_by_day.get(source_day, no_rows)
        if not old_rows.equals(new_rows):
            dropped[source_day] = len(old_rows) - len(new_rows)
    return dropped


def _combine(parts: Iterable[Rewritten]) -> Rewritten:
    """Returns one result with all the parts' added files, removed files and counts of dropped rows."""
    combined = Rewritten()
    for part in parts:
        combined.added += part.added
        combined.removed += part.removed
        combined.dropped.update(part.dropped)
    return combined
