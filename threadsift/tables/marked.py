"""Stores the few "marked" rows of `scores` in Parquet row groups of their own, so that readers can skip the rest.

A row is marked if it is flagged, has a category or matches one of the user's watched lists. Parquet's column statistics
show which row groups hold no marked row. In a file that another engine or an earlier release wrote, every row group is
read.
"""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MARKS = ["flagged", "categories", "watched"]
MARK_STATISTICS = ["flagged", "categories.list.element", "watched.list.element"]
FEWEST_ROWS_TO_SPLIT = 10_000


def is_marked(scores: pa.Table) -> pa.ChunkedArray:
    """Returns for each row whether it is flagged, has a category or matches a watched list."""
    lengths = [pc.list_value_length(scores[name]).fill_null(0) for name in ("categories", "watched")]
    return pc.or_(scores["flagged"].fill_null(False), pc.greater(pc.add(*lengths), 0))


def marked_apart(scores: pa.Table) -> list[pa.Table]:
    """Returns the marked rows and the others as two parts, each to start a row group. A small table stays whole."""
    if len(scores) < FEWEST_ROWS_TO_SPLIT:
        return [scores]
    marked = is_marked(scores)
    parts = [scores.filter(marked), scores.filter(pc.invert(marked))]
    return [part for part in parts if len(part)]


def groups_with_marks(footer: pq.FileMetaData) -> list[int]:
    """Returns the numbers of the row groups that may hold a marked row."""
    paths = [column.path for column in footer.schema]
    columns = [number for number, path in enumerate(paths) if path.split(".")[0] in MARKS]
    numbers = []
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        if any(_may_hold_a_mark(group.column(column)) for column in columns):
            numbers.append(number)
    return numbers


def _may_hold_a_mark(column: pq.ColumnChunkMetaData) -> bool:
    """Returns False only if the statistics show that every value is false or NULL."""
    statistics = column.statistics
    if statistics is None or not statistics.has_null_count:
        return True
    is_all_false = column.physical_type == "BOOLEAN" and statistics.has_min_max and not statistics.max
    return not (is_all_false or statistics.null_count == column.num_values)
