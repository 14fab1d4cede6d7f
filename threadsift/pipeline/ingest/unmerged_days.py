"""Prepares the staged days that need no merge, because no comment on them has two different versions.

Staged rows are written to files but not yet committed. Most of their days need no merge: new days, those that only gain
late comments, and those that an export brings again unchanged.
"""

from collections import Counter
from itertools import chain

from threadsift.pipeline.ingest.newest_copies import scan_newest_copies
from threadsift.pipeline.ingest.repeated_ids import compare_ids
from threadsift.tables.comments.store import UnmergedDays
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import LARGE_DAY, DataFile, SourceDay, files_on, group_days, large_days, rows_by_day
from threadsift.tables.rewriting import DRIVER_ROWS, map_pieces, without_days
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files


def prepare_unmerged_days(run: Run, comments: StoredTable, staged: list[DataFile]) -> UnmergedDays:
    """Returns the staged days that need no merge, with uncommitted files for those that change.

    A new day keeps its staged files if it can. Any other is copied to new files, together with its stored rows.
    """
    comparison = compare_ids(run, comments, staged)
    staged_rows = rows_by_day(staged)
    stored_rows = comments.rows_by_day()
    days = staged_rows.keys() & comparison.distinct_rows.keys()
    rows_after = Counter({source_day: comparison.distinct_rows[source_day] for source_day in days})
    new_rows = rows_after - stored_rows  # A Counter drops the days that gain nothing.
    changed_days = new_rows.keys() | (comparison.days_with_newer_copies & days)

    new_days = days - stored_rows.keys()
    days_without_copies = {source_day for source_day in new_days if rows_after[source_day] == staged_rows[source_day]}
    days_kept_as_staged = days_without_copies - _scattered_days(staged)
    other_days = staged_rows.keys() - days_kept_as_staged
    kept_files = without_days(run, comments, staged, other_days).applied_to(staged)

    rows_to_copy = Counter({source_day: rows_after[source_day] for source_day in changed_days - days_kept_as_staged})
    copied_files = _copy_days(run, comments, staged, rows_to_copy, comparison.day_groups)
    return UnmergedDays(days, changed_days, new_rows, kept_files + copied_files, comparison.copied_texts)


def _scattered_days(staged: list[DataFile]) -> set[SourceDay]:
    """Returns the large days that lie in many small files, or share a file with another day."""
    file_counts: Counter[SourceDay] = Counter()
    days_sharing_files: set[SourceDay] = set()
    for file in staged:
        file_counts.update(file.counts.keys())
        if len(file.counts) > 1:
            days_sharing_files.update(file.counts)
    rows = rows_by_day(staged)
    scattered: set[SourceDay] = set()
    for source_day in large_days(rows):
        # A day should have at most one file for each `LARGE_DAY` rows, and one more for the remainder.
        has_many_files = rows[source_day] < (file_counts[source_day] - 1) * LARGE_DAY
        if has_many_files or source_day in days_sharing_files:
            scattered.add(source_day)
    return scattered


def _copy_days(
    run: Run,
    comments: StoredTable,
    staged: list[DataFile],
    rows: Counter[SourceDay],
    compared_groups: list[set[SourceDay]],
) -> list[DataFile]:
    """Writes the newest copy of each comment on the days in `rows` to new files, and returns those.

    A task drops every further row of an id, so it gets only days whose ids were compared with each other.
    """
    layout = comments.layout
    large = large_days(rows)
    files = [*comments.files(), *staged]
    pieces = []
    for compared_days in compared_groups:
        rows_of_group = Counter({source_day: rows[source_day] for source_day in compared_days & rows.keys()})
        pieces += [(days, files_on(files, days)) for days in group_days(rows_of_group, DRIVER_ROWS)]

    def copy(piece: tuple[set[SourceDay], list[DataFile]]) -> list[DataFile]:
        days, files_of_days = piece
        return write_files(scan_newest_copies(layout, files_of_days, days), layout, large=large)

    return list(chain.from_iterable(map_pieces(run, pieces, rows.total(), copy)))
