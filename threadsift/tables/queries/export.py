"""Streams the scores of some days for export, without Spark and in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import SCORES
from threadsift.settings import Days
from threadsift.tables.batches import join_small_batches, record_batches
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import SourceDay, days_by_source, group_days
from threadsift.tables.queries.lookup import DayRange, find_rows
from threadsift.tables.reading import BATCH_ROWS
from threadsift.tables.warehouse import Warehouse

JOIN_ROWS = 500_000  # A day's comments are scanned once for this many of its scores.


@dataclass(frozen=True)
class ScoreRows:
    """This is a stream of rows of `scores`, with its number of rows and its days."""

    reader: pa.RecordBatchReader
    count: int
    days: list[date]  # The days that have rows.


def read_scores(warehouse: Warehouse, days: Days, with_text: bool, edit: Callable[[pa.Table], pa.Table]) -> ScoreRows:
    """Returns a stream of the scores on `days`. Each batch passes through `edit`, and `with_text` adds `text`."""
    scores = warehouse.table("scores")
    comments = warehouse.table("comments")
    row_counts = scores.rows_by_day((source, day) for source, day in scores.days if day in days)

    def tables() -> Iterator[pa.Table]:
        for source, dates in days_by_source(row_counts).items():
            of_source = Counter({(source, day): row_counts[source, day] for day in dates})
            for group in group_days(of_source, JOIN_ROWS):
                edited = map(edit, scores.scan(days=group))
                if with_text:
                    yield from _with_text(edited, comments, group)
                else:
                    yield from edited

    schema = SCORES.append(pa.field("text", pa.string())) if with_text else SCORES
    # Small days are put together, or each would be a row group of its own.
    joined = (rows.combine_chunks() for rows in join_small_batches(tables(), BATCH_ROWS, len))
    reader = pa.RecordBatchReader.from_batches(schema, record_batches(joined))
    return ScoreRows(reader, row_counts.total(), sorted({day for _, day in row_counts}))


def _with_text(scores: Iterable[pa.Table], comments: StoredTable, days: set[SourceDay]) -> Iterator[pa.Table]:
    """Yields the scores of one source's `days`, each with its comment's present text. A deleted comment has none."""
    columns = pa.schema([("comment_id", pa.string()), ("text", pa.large_string())])
    source, first = min(days)
    _, last = max(days)
    for rows in join_small_batches(scores, JOIN_ROWS, len):
        ids = rows["comment_id"].combine_chunks()
        parts = find_rows(comments, DayRange(source, first, last), "comment_id", ids, columns.names)
        texts = pa.concat_tables([columns.empty_table(), *(part.cast(columns) for part in parts)]).combine_chunks()
        # For each score, the number of its row in `texts`, or NULL if there is none.
        positions = pc.index_in(rows["comment_id"], texts["comment_id"])
        for start in range(0, len(rows), BATCH_ROWS):
            text = texts["text"].take(positions.slice(start, BATCH_ROWS)).cast(pa.string())
            yield rows.slice(start, BATCH_ROWS).append_column("text", text)
