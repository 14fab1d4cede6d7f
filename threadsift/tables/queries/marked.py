"""Reads the few rows of `scores` that the review queue, the report and alerts need, without scanning the whole table.

There are two kinds:
- Marked rows, which are flagged, have a category from the model, or match one of the user's watched lists. They are
  stored in Parquet row groups of their own, so the other row groups can be skipped.
- Unmarked rows that the judge (a language model that gives second opinions) has categorised. They are looked
  up by id.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import OPINIONS, SCORES, select_fields
from threadsift.tables.batches import is_on_days
from threadsift.tables.layout import SourceDay, days_by_source
from threadsift.tables.marked import groups_with_marks, is_marked
from threadsift.tables.queries.lookup import DayRange, find_rows
from threadsift.tables.reading import scan_files
from threadsift.tables.warehouse import Warehouse


def marked_scores(warehouse: Warehouse, days: set[SourceDay]) -> Iterator[pa.Table]:
    """Yields the marked rows on these days, and then the unmarked rows to which the judge has given a category."""
    scores = warehouse.table("scores")
    for rows in scan_files(scores.layout, scores.files(), SCORES, days, groups_with_marks):
        yield rows.filter(is_marked(rows))

    opinions = _opinions_with_category(warehouse, days)
    for source, dates in days_by_source(days).items():
        ids = opinions.filter(pc.equal(opinions["source"], source))["comment_id"].combine_chunks()
        for rows in find_rows(scores, DayRange(source, dates[0], dates[-1]), "comment_id", ids, SCORES.names):
            is_unmarked = pc.invert(is_marked(rows))  # The first loop has already yielded the marked ones.
            yield rows.filter(is_unmarked)


def _opinions_with_category(warehouse: Warehouse, days: set[SourceDay]) -> pa.Table:
    """Returns the rows of the table `opinions` on these days in which the judge named at least one category."""
    schema = select_fields(OPINIONS, "source", "day", "comment_id", "categories")
    parts = [schema.empty_table()]
    for rows in warehouse.table("opinions").scan(schema):
        has_category = pc.greater(pc.list_value_length(rows["categories"]), 0)
        parts.append(rows.filter(pc.and_(has_category, is_on_days(rows, days))))
    return pa.concat_tables(parts)
