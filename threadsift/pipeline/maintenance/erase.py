"""Erases people and comments from the tables, and from fetched pages. What cannot be read is left as it is.

The table `forgotten` lists, as keyed hashes, all that must stay erased. An erasure commits in this order:

1. `forgotten` gains the requested entries, and those that follow from them, such as the ids of a person's comments.
   It comes first because only the stored comments show which ids those are, and they are about to go.
2. `scores`, then the small tables, then `comments` lose the listed rows and names.
3. The tables that are derived from `scores` are brought up to date, and the fetched pages are rewritten.
4. The replaced data files are deleted.
5. The request is deleted. Every step can be repeated, so until then the next job that writes does them all again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from threadsift.analysis.privacy.erasure import Erasure
from threadsift.connectors.batches import to_table
from threadsift.connectors.reddit.profiles import profile_owners
from threadsift.connectors.services.pages import read_page, write_page
from threadsift.log import log
from threadsift.pipeline.analyse import update_analysis
from threadsift.pipeline.maintenance.erasure_requests import drop_request, kept_pages, pending_requests, save_request
from threadsift.pipeline.maintenance.erasure_search import ErasureSearch, has_lost_log, readable_files
from threadsift.schemas import FORGOTTEN, with_columns
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.comments.revisions import revise
from threadsift.tables.damage import Damage
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import Damaged
from threadsift.tables.lineage import Lineage
from threadsift.tables.reading import scan_files
from threadsift.tables.rewriting import rewrite
from threadsift.tables.runs import Run
from threadsift.tables.scores import commit_edited_scores
from threadsift.tables.upkeep import tidy
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

# The analysis reads or writes these tables, so it cannot run while one of them is damaged.
_ANALYSIS_TABLES = {"scores", "attacks", "incidents", "daily_rates"}


def listed_erasure(warehouse: Warehouse, lineage: Lineage, forgotten: pa.Table | None = None) -> Erasure:
    """Returns the erasure of all that the table `forgotten` lists, or of the given rows of that table.

    `lineage` is that of `comments`, which knows the present and former names of the sources.
    """
    if forgotten is None:
        forgotten = warehouse.table("forgotten").read()
    former_sources = {name for names in lineage.former_sources.values() for name in names}
    sources = sorted({*lineage.days, *former_sources, *SERVICE_SOURCES})
    return Erasure(forgotten, warehouse.key(), profile_owners, lineage.former_sources, sources)


def add_to_forgotten(warehouse: Warehouse, entries: pa.Table, listed: pa.Table) -> pa.Table:
    """Commits to `forgotten` the entries that are not `listed` yet, and returns them."""
    distinct_entries = entries.group_by(FORGOTTEN.names).aggregate([])
    new_entries = distinct_entries.join(listed, FORGOTTEN.names, join_type="left anti")
    if len(new_entries):
        forgotten = warehouse.table("forgotten")
        forgotten.swap(write_files([new_entries], forgotten.layout))
    return new_entries


def finish_erasures(run: Run, damage: list[Damage] | None = None) -> None:
    """Carries out the pending erasure requests, except those that wait for the user to choose a source.

    The requests stay pending while there is any `damage`, since a file that is restored may hold what they name.
    """
    warehouse = run.warehouse
    damage = damage or []
    requests = [request for request in pending_requests(warehouse) if not request.is_ambiguous]
    if not requests:
        return
    log.info("Erasing all that has been forgotten")
    search = ErasureSearch(run, damage)
    comments = _comments_if_writable(warehouse, damage)
    forgotten_batches = scan_files(warehouse.layout("forgotten"), readable_files(run, "forgotten", damage))
    lineage = comments.lineage if comments else Lineage()
    listed = listed_erasure(warehouse, lineage, pa.concat_tables([FORGOTTEN.empty_table(), *forgotten_batches]))

    # The sources are saved before anything is erased, since a search afterwards would no longer find them.
    for request in requests:
        if request.scopes is None:
            request.found_in = search.sources_holding(request)
            save_request(warehouse, request)
    requested_entries = [search.entries_of(request, listed) for request in requests]
    all_entries = pa.concat_tables([listed.forgotten, *requested_entries])
    erasure = search.with_implied_entries(replace(listed, forgotten=all_entries))

    if not has_lost_log("forgotten", damage):
        add_to_forgotten(warehouse, erasure.forgotten, listed.forgotten)
    _erase_everywhere(run, erasure, comments, damage)
    for request in requests:
        # The search above may have found a request to be ambiguous.
        if not damage and not request.is_ambiguous:
            drop_request(warehouse, request)


def _comments_if_writable(warehouse: Warehouse, damage: list[Damage]) -> StoredTable | None:
    """Returns the table `comments`, or None if it has lost its log or its lineage and so can take no commit."""
    if has_lost_log("comments", damage):
        return None
    try:
        comments = warehouse.table("comments")
        comments.lineage  # noqa: B018  # Reading it raises if it is lost.
    except Damaged:
        return None
    return comments


def _erase_everywhere(run: Run, erasure: Erasure, comments: StoredTable | None, damage: list[Damage]) -> None:
    """Applies the erasure to every table and fetched page, and deletes the files that it has replaced."""
    damaged_tables = {table_damage.table for table_damage in damage}
    # A damaged `scores` can wait: it holds no text, and recounting a day needs all of the day's files.
    if "scores" not in damaged_tables:
        scores = run.warehouse.table("scores")
        commit_edited_scores(run, scores, rewrite(run, scores, scores.files(), erasure.erase_in_scores))
    _erase_from_small_tables(run, erasure, damage)
    if comments:
        _erase_from_comments(run, comments, erasure, damage)
    if not damaged_tables & _ANALYSIS_TABLES:
        update_analysis(run)
    for page_place in kept_pages(run.warehouse):
        _erase_from_page(page_place, erasure)
    # Replaced files hold the erased rows, so none may stay. A query that is running now may have to be run again.
    tidy(run.warehouse, keep_replaced_hours=0)


def _erase_from_small_tables(run: Run, erasure: Erasure, damage: list[Damage]) -> None:
    """Applies the erasure to the tables that refer to comments or may quote a name, with a commit for each."""
    edit_by_table: dict[str, Callable[[pa.Table], pa.Table]] = {
        "labels": erasure.erase_in_votes,
        "samples": erasure.without_listed_ids,
        "opinions": erasure.without_listed_ids,
        "input_rows": erasure.without_listed_ids,
        "batches": partial(_with_names_blanked, erasure, ["community"]),
        "rejects": partial(_with_names_blanked, erasure, ["file", "reason"]),
        "runs": partial(_with_names_blanked, erasure, ["error"]),
    }
    for table_name, edit in edit_by_table.items():
        files = readable_files(run, table_name, damage)
        if not files:
            continue
        table = run.warehouse.table(table_name)
        edited = rewrite(run, table, files, edit)
        if edited.removed:
            table.swap(edited.added, edited.removed)


def _with_names_blanked(erasure: Erasure, columns: list[str], rows: pa.Table) -> pa.Table:
    """Returns the rows with forgotten people's names blanked in these columns. Each distinct value is searched once."""
    blanked_columns = {}
    for name in columns:
        encoded = rows[name].combine_chunks().dictionary_encode()
        blanked_values = pa.array(erasure.erase_in_names(encoded.dictionary.to_pylist()), pa.string())
        blanked_columns[name] = blanked_values.take(encoded.indices)
    return with_columns(rows, blanked_columns)


def _erase_from_comments(run: Run, comments: StoredTable, erasure: Erasure, damage: list[Damage]) -> None:
    """Applies the erasure to the rows of `comments` and to the names of its inputs, in one commit."""
    edited = rewrite(run, comments, readable_files(run, "comments", damage), erasure.erase_in_comments)
    revise(comments, edited.days, comments.rows_by_day(edited.days) - edited.dropped)
    records = list(comments.lineage.inputs.values())
    blanked_names = erasure.erase_in_names([record.name for record in records])
    for record, name in zip(records, blanked_names, strict=True):
        record.name = name
    comments.swap(edited.added, edited.removed)
    run.counts.erased += edited.dropped.total()


def _erase_from_page(place: str, erasure: Erasure) -> None:
    """Applies the erasure to a page of comments that was fetched from a service and is kept on disk."""
    page = read_page(place)
    numbers = pa.array(range(len(page.comments)), pa.int64())
    rows = to_table(page.comments).append_column("number", numbers)
    kept_comments = []
    for row in erasure.erase_in_comments(rows).select(["number", "text", "url", "community"]).to_pylist():
        comment = page.comments[row.pop("number")]
        kept_comments.append(msgspec.structs.replace(comment, **row))
    page.comments = kept_comments
    write_page(place, page)
