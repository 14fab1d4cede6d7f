"""Asks a source which stored comments its service has taken down, and erases their text and author.

The order is: the fetched pages that are kept on disk, then `scores`, then `comments`. A source is asked only about the
comments that are not yet marked as deleted, so `comments` must be last. A run that is killed before that commit then
leaves the same ids to the next run, and each step can be repeated.
"""

from collections.abc import Iterator
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.batches import to_table
from threadsift.connectors.records import Request, Source
from threadsift.connectors.services.pages import read_page, write_page
from threadsift.log import log
from threadsift.model_output import MODEL_OUTPUT
from threadsift.pipeline.maintenance.erasure_requests import kept_pages
from threadsift.schemas import COMMENTS, select_fields, with_columns
from threadsift.spark import describe_failure
from threadsift.tables.comments.revisions import revise
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import rewrite
from threadsift.tables.runs import Run
from threadsift.tables.scores import commit_edited_scores
from threadsift.tables.upkeep import tidy
from threadsift.tables.warehouse import Warehouse

# The times are cleared too. A deletion without a time counts as newer than any version that is read later.
_CLEARED_IN_COMMENTS = ["author", "text", "observed_at", "text_observed_at", "author_observed_at"]
_CLEARED_IN_SCORES = [
    "author_key",
    "target_key",
    "target_by",
    *(name for name in MODEL_OUTPUT.names if name != "model_id"),
]


def follow_deletions(run: Run, request: Request, source: Source) -> None:
    """Erases the stored comments that the source reports as taken down.

    An error is added to the request's failures and not raised, so that the rest of the run goes on.
    """
    try:
        for source_name, comment_ids in source.deleted(request, partial(_undeleted_comments, run.warehouse)):
            if comment_ids:
                with run.timed("delete"):
                    _mark_deleted(run, source_name, comment_ids)
    except Exception as error:
        log.debug("The stack trace:", exc_info=True)
        request.failures.append(f"Its stored comments were not checked for deletions: {describe_failure(error)}")


def _undeleted_comments(warehouse: Warehouse, source: str) -> Iterator[pa.Table]:
    """Yields batches of the source's comments that are not marked as deleted, from the table and the fetched pages."""
    comments = warehouse.table("comments")
    columns = select_fields(COMMENTS, "source", "comment_id", "status", "url")
    is_undeleted = (pc.field("source") == source) & (pc.field("status") != "deleted")
    for rows in scan_files(comments.layout, _files_of_source(comments, source), columns):
        yield rows.filter(is_undeleted)
    for place in kept_pages(warehouse):
        yield to_table(read_page(place).comments).filter(is_undeleted)


def _files_of_source(table: StoredTable, source: str) -> list[DataFile]:
    return [file for file in table.files() if file.partition["source"] == source]


def _mark_deleted(run: Run, source: str, comment_ids: set[str]) -> None:
    """Marks the comments as deleted and clears what they said, in the order that the module's docstring explains."""
    log.info("Erasing %s comment(s) that are gone from %s", f"{len(comment_ids):,}", source)
    for place in kept_pages(run.warehouse):
        _mark_deleted_in_page(place, source, comment_ids)
    comments = run.warehouse.table("comments")
    scores = run.warehouse.table("scores")
    id_array = pa.array(comment_ids)

    # A closed day, whose text has expired, is never scored again. So the scores must be cleared here.
    clear_scores = partial(_as_deleted, id_array, _CLEARED_IN_SCORES)
    commit_edited_scores(run, scores, rewrite(run, scores, _files_of_source(scores, source), clear_scores))

    clear_comments = partial(_as_deleted, id_array, _CLEARED_IN_COMMENTS)
    edited = rewrite(run, comments, _files_of_source(comments, source), clear_comments)
    if edited.removed:
        revise(comments, edited.days, comments.rows_by_day(edited.days))
        comments.swap(edited.added, edited.removed, purge=True)
        run.counts.days_changed += len(edited.days)
        # The replaced files are deleted at once, since the next commit to `comments` would reset `purge`.
        tidy(run.warehouse, run.settings.keep_replaced_hours)


def _as_deleted(comment_ids: pa.Array, cleared_columns: list[str], rows: pa.Table) -> pa.Table:
    """Returns the rows, where those with one of the ids have the status "deleted" and NULL in the cleared columns."""
    is_deleted = pc.is_in(rows["comment_id"], comment_ids)
    columns = {"status": pc.if_else(is_deleted, "deleted", rows["status"])}
    for name in cleared_columns:
        columns[name] = pc.if_else(is_deleted, pa.scalar(None, rows[name].type), rows[name])
    return with_columns(rows, columns)


def _mark_deleted_in_page(place: str, source: str, comment_ids: set[str]) -> None:
    """Marks the comments as deleted in one fetched page's file, and clears their author and text there."""
    page = read_page(place)
    has_changed = False
    for index, comment in enumerate(page.comments):
        if comment.source == source and comment.comment_id in comment_ids:
            page.comments[index] = msgspec.structs.replace(
                comment, status="deleted", author=None, text=None, observed_at=None
            )
            has_changed = True
    if has_changed:
        write_page(place, page)
