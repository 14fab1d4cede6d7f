"""Reads and writes the tables for labelling, in which raters vote on samples of scored comments.

Nothing here uses Spark. Large tables are streamed, and only a sample is held in memory.

`batches` describes each sample that was drawn, `samples` lists its comments, and `labels` holds the votes.
"""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.errors import ThreadsiftError
from threadsift.schemas import COMMENTS, SCORES, conform, is_foreign, select_fields
from threadsift.settings import Days
from threadsift.tables.batches import split_by_day
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import SourceDay
from threadsift.tables.queries.lookup import DayRange, find_rows, spans_backwards
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

_FOR_SAMPLING = select_fields(SCORES, "source", "comment_id", "thread_id", "community", "day", "score")
_WITH_STAGE = pa.schema([*_FOR_SAMPLING, SCORES.field("stage")])


class InThread(Protocol):
    """This is any object with a comment's source, thread and day, which are enough to find the rest of its thread."""

    @property
    def source(self) -> str: ...
    @property
    def thread_id(self) -> str: ...
    @property
    def day(self) -> date: ...


def read_whole(table: StoredTable) -> pd.DataFrame:
    """Returns all of a table. It is for `batches`, `samples` and `labels`, which grow only as fast as people read."""
    return table.read().to_pandas()


def read_loop(warehouse: Warehouse) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Returns the tables `batches`, `samples` and `labels`. Raises if there are no labels."""
    batches = read_whole(warehouse.table("batches"))
    samples = read_whole(warehouse.table("samples"))
    labels = read_whole(warehouse.table("labels"))
    if labels.empty:
        raise ThreadsiftError(
            f"{warehouse.root} has no labels. Run `threadsift sample`, then `threadsift import-labels FILE`."
        )
    return batches, samples, labels


def replace_whole(table: StoredTable, rows: pd.DataFrame) -> None:
    """Commits `rows` in place of all that the table holds."""
    content = conform(pa.Table.from_pandas(rows, preserve_index=False), table.layout.schema)
    table.swap(write_files([content], table.layout), table.files())


def scan_scores(
    warehouse: Warehouse, days: Days, source: str | None, community: str | None, need_text: bool = False
) -> Iterator[pa.Table]:
    """Yields the rows that have a score and are in a language that the model reads, as flag rates count them.

    `need_text` leaves out the closed days, whose text has been dropped.
    """
    scores = warehouse.table("scores")
    comments = warehouse.table("comments")
    left_out = {source_day for source_day, day_slice in comments.days.items() if need_text and day_slice.closed}
    available = scores.days.keys() - left_out
    chosen = {(day_source, day) for day_source, day in available if source in (None, day_source) and day in days}
    for rows in scores.scan(_WITH_STAGE, chosen):
        wanted = pc.and_not(pc.is_valid(rows["score"]), is_foreign(rows))
        if community:
            wanted = pc.and_(wanted, pc.equal(pc.utf8_lower(rows["community"]), community.lower()))
        yield rows.filter(wanted).drop_columns("stage")


def flagging_threshold(warehouse: Warehouse) -> float:
    """Returns the threshold that the latest scored day was flagged with, or 0.5 if none is recorded."""
    scores = warehouse.table("scores")
    latest = max(scores.days, key=_date_of, default=None)
    settings = scores.lineage.settings_of(latest) if latest else {}
    return float(settings.get("thresholds", {}).get("score", 0.5))


def _date_of(source_day: SourceDay) -> date:
    _, day = source_day
    return day


def read_threads(warehouse: Warehouse, chosen: Iterable[InThread], horizon: range) -> pa.Table:
    """Returns the rows of the chosen comments' threads. `horizon` has the days to read, as offsets from each one's."""
    comments = warehouse.table("comments")
    threads_by_day: dict[SourceDay, set[str]] = {}
    for comment in chosen:
        for offset in horizon:
            source_day = (comment.source, comment.day + timedelta(offset))
            threads_by_day.setdefault(source_day, set()).add(comment.thread_id)
    parts = [COMMENTS.empty_table()]
    for batch in comments.scan(days=threads_by_day):
        for source_day, rows in split_by_day(batch).items():
            threads = pa.array(threads_by_day[source_day], pa.string())
            parts.append(rows.filter(pc.is_in(rows["thread_id"], threads)))
    return pa.concat_tables(parts).combine_chunks()


def find_scores(warehouse: Warehouse, sources: set[str] | None, spellings: dict[str, str]) -> pd.DataFrame:
    """Returns the rows of `scores` that have these ids, on any day, in `sources` or else in all.

    An id that a user gave may be stored under another spelling. `spellings` maps each spelling to look for to the id
    as given. A source is searched from its newest day back, until each given id has been found in some spelling.
    """
    scores = warehouse.table("scores")
    stored_days = scores.days
    parts = [_FOR_SAMPLING.empty_table()]
    for source in {source for source, _ in stored_days if sources is None or source in sources}:
        days = [day for day_source, day in stored_days if day_source == source]
        missing = spellings
        for first, last in spans_backwards(min(days), max(days)):
            hits = list(find_rows(scores, DayRange(source, first, last), "comment_id", missing, _FOR_SAMPLING.names))
            found_ids: set[str] = set()
            for rows in hits:
                found_ids.update(missing[spelling] for spelling in rows["comment_id"].to_pylist())
                parts.append(conform(rows, _FOR_SAMPLING))
            missing = {spelling: given_id for spelling, given_id in missing.items() if given_id not in found_ids}
    return pa.concat_tables(parts).to_pandas()


def stored_verdicts(warehouse: Warehouse, comments: pd.DataFrame) -> pd.DataFrame:
    """Returns `flagged` and `categories` of some comments, as they are stored now."""
    scores = warehouse.table("scores")
    schema = select_fields(SCORES, "source", "comment_id", "flagged", "categories")
    parts = [schema.empty_table()]
    for source, of_source in comments.groupby("source"):
        days = DayRange(source, of_source.day.min(), of_source.day.max())
        for rows in find_rows(scores, days, "comment_id", set(of_source.comment_id), schema.names):
            parts.append(conform(rows, schema))
    return pa.concat_tables(parts).to_pandas()
