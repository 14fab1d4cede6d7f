"""Drops the text of the comments that are older than the setting `keep_text_days`."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.history.deliveries import UNDATED
from threadsift.log import log
from threadsift.schemas import with_columns
from threadsift.tables.batches import is_on_days
from threadsift.tables.rewriting import rewrite
from threadsift.tables.runs import Run
from threadsift.tables.scores import outdated_scores


def drop_text(run: Run, before: date) -> None:
    """Drops the text of the days before `before`, and marks them as closed in the same commit.

    A closed day keeps its scores, and takes no more rows. It cannot be scored again, so a day whose scores are out of
    date stays open.
    """
    comments = run.warehouse.table("comments")
    undated_rows = comments.rows_by_day((source, day) for source, day in comments.days if day == UNDATED).total()
    if undated_rows:
        log.warning("%s comment(s) have no time, so keep_text_days cannot tell their age.", f"{undated_rows:,}")
    outdated_days = outdated_scores(comments, run.warehouse.table("scores"))
    slices_to_close = {}
    for (source, day), day_slice in comments.days.items():
        if UNDATED < day < before and not day_slice.closed and (source, day) not in outdated_days:
            slices_to_close[source, day] = day_slice
    if not slices_to_close:
        return
    days_to_close = set(slices_to_close)

    def without_text(rows: pa.Table) -> pa.Table:
        return with_columns(rows, {"text": pc.if_else(is_on_days(rows, days_to_close), None, rows["text"])})

    log.info("Dropping the text of %s day(s)", f"{len(days_to_close):,}")
    with run.timed("drop_text"):
        edited = rewrite(run, comments, comments.files(days_to_close), without_text)
    for day_slice in slices_to_close.values():
        day_slice.closed = True
    comments.swap(edited.added, edited.removed, purge=True)
    run.counts.days_closed = len(days_to_close)
