"""Reads the rows of `scores` that the queue, the report and alerts are about, without reading the others.

These are mostly the marked rows: those that are flagged, have a category or match a watched list.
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
    """Yields the marked rows on these days, and any others that the judge has given a category."""
    scores = warehouse.table("scores")
    for rows in scan_files(scores.layout, scores.files(), SCORES, days, groups_with_marks):
        yield rows.filter(is_marked(rows))
    confirmed = _confirmed_by_judge(warehouse, days)
    for source, dates in days_by_source(days).items():
        ids = confirmed.filter(pc.equal(confirmed["source"], source))["comment_id"].combine_chunks()
        for rows in find_rows(scores, DayRange(source, dates[0], dates[-1]), "comment_id", ids, SCORES.names):
            yield rows.filter(pc.invert(is_marked(rows)))


def _confirmed_by_judge(warehouse: Warehouse, days: set[SourceDay]) -> pa.Table:
    """Returns the opinions on these days in which the judge gave a category."""
    schema = select_fields(OPINIONS, "source", "day", "comment_id", "categories")
    parts = [schema.empty_table()]
    for rows in warehouse.table("opinions").scan(schema):
        has_category = pc.greater(pc.list_value_length(rows["categories"]), 0)
        parts.append(rows.filter(pc.and_(has_category, is_on_days(rows, days))))
    return pa.concat_tables(parts)
