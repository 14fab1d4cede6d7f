"""Erases people and comments from the tables and from fetched pages."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.erasure import ANY_SOURCE, COMMENT, PERSON, Erasure, comment_keys, entries
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.pages import page_places, read_page, write_page
from threadsift.connectors.reddit.profiles import profile_owners
from threadsift.errors import UsageError
from threadsift.log import log
from threadsift.pipeline.analyse import keep_analysis_in_step
from threadsift.schemas import COMMENTS, FORGOTTEN
from threadsift.tables.comments.revisions import revise
from threadsift.tables.comments.store import KEY
from threadsift.tables.damage import is_readable
from threadsift.tables.layout import ROWS, files_on
from threadsift.tables.reading import only, scan_files
from threadsift.tables.rewriting import map_files, recount, rewrite
from threadsift.tables.runs import Run
from threadsift.tables.scores import commit_edited_scores
from threadsift.tables.upkeep import tidy
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

Result = TypeVar("Result")


def listed_erasure(warehouse: Warehouse, despite_damage: bool = False) -> Erasure:
    """What `forgotten` lists. Erasing can go by part of it, but an ingest must know it all."""
    table = warehouse.table("forgotten")
    files = [file for file in table.files() if not despite_damage or is_readable(table.layout, file)]
    batches = scan_files(table.layout, files)
    return Erasure(pa.concat_tables([FORGOTTEN.empty_table(), *batches]), warehouse.key(), profile_owners)


def what_to_forget(run: Run, name: str, comment_id: str | None, source: str | None) -> Erasure:
    """The person or comment, with all that follows from it. Writes nothing."""
    key, files = run.warehouse.key(), run.warehouse.table("comments").files()
    waiting = {comment.source for page in kept_pages(run.warehouse) for comment in read_page(page).comments}
    stored = sorted({file.partition["source"] for file in files} | waiting)
    if source and source not in stored:
        raise UsageError(f"No source {source} is stored. There are: {', '.join(stored) or 'none'}.")
    if comment_id:
        keys = comment_keys(pa.table([[source or _source_of(run, comment_id, stored)], [comment_id]], KEY), key)
        return Erasure(entries(COMMENT, keys), key, profile_owners)
    scopes = pa.array([source] if source else [ANY_SOURCE, *stored])
    asked = entries(PERSON, person_keys(scopes, pa.repeat(name, len(scopes)), key))
    return _completed(run, Erasure(asked, key, profile_owners), name)


def _source_of(run: Run, comment_id: str, stored: list[str]) -> str:
    """Ids are unique only within a source."""

    def holding(rows: pa.Table) -> list[str]:
        return list(rows.filter(pc.field("comment_id") == comment_id)["source"].to_pylist())

    found = sorted({source for some in _search(run, holding, only(COMMENTS, *KEY)) for source in some})
    if len(candidates := found or stored) == 1:
        return candidates[0]
    if found:
        raise UsageError(f"The id {comment_id} is in several sources: {', '.join(found)}. Choose one with --source.")
    raise UsageError(f"No source holds the id {comment_id}. To keep it out of later ingests, name its --source.")


def _completed(run: Run, erasure: Erasure, name: str | None) -> Erasure:
    found = _search(run, lambda rows: erasure.find(rows, name))
    return replace(erasure, forgotten=pa.concat_tables([erasure.forgotten, *found]))


def _search(run: Run, look: Callable[[pa.Table], Result], schema: pa.Schema = COMMENTS) -> Iterator[Result]:
    """`look` at every batch of comments, stored or waiting in a page."""
    comments = run.warehouse.table("comments")
    layout = comments.layout
    for found in map_files(run, comments.files(), lambda file: list(map(look, scan_files(layout, [file], schema)))):
        yield from found
    yield from (look(to_table(read_page(page).comments)) for page in kept_pages(run.warehouse))


def preview(run: Run, erasure: Erasure) -> tuple[Counter[str], Counter[str]]:
    """By source, the comments that would be erased, and those of other people in which a name would be blanked."""

    def changes(rows: pa.Table) -> tuple[list[str], list[str]]:
        kept, after = erasure.without_theirs(rows), erasure.from_comments(rows)
        erased = Counter(rows["source"].to_pylist()) - Counter(kept["source"].to_pylist())
        pairs = () if after.equals(kept) else zip(kept.to_pylist(), after.to_pylist(), strict=True)
        return list(erased.elements()), [one["source"] for one, other in pairs if one != other]

    found = list(_search(run, changes))
    return Counter(s for erased, _ in found for s in erased), Counter(s for _, blanked in found for s in blanked)


def erase(run: Run, asked: Erasure) -> None:
    """Add to `forgotten` first: from then on nothing comes back, and if this run is killed the next one finishes."""
    forgotten, listed = run.warehouse.table("forgotten"), listed_erasure(run.warehouse, despite_damage=True)
    new = (
        asked.forgotten.group_by(FORGOTTEN.names)
        .aggregate([])
        .join(listed.forgotten, FORGOTTEN.names, join_type="left anti")
    )
    forgotten.swap(write_files([new], forgotten.layout))
    erasure = listed_erasure(run.warehouse, despite_damage=True)

    scores = run.warehouse.table("scores")
    commit_edited_scores(run, scores, rewrite(run, scores, scores.files(), erasure.from_scores))
    for table in map(run.warehouse.table, ("labels", "samples", "input_rows")):
        if (edited := rewrite(run, table, table.files(), erasure.without_comments)).removed:
            table.swap(edited.added, edited.removed)
    _erase_from_comments(run, erasure)
    keep_analysis_in_step(run)
    for page in kept_pages(run.warehouse):
        _erase_from_page(page, erasure)

    # Replaced files hold the same rows, so none may stay. A query that is running now may have to be run again.
    tidy(run.warehouse, keep_replaced_hours=0)
    comments = run.warehouse.table("comments")
    comments.lineage.erased = forgotten.rows
    comments.swap([])


def finish_erasure(run: Run) -> None:
    if is_erasure_unfinished(run.warehouse):
        log.info("Checking that all that has been forgotten is gone")
        erase(run, _completed(run, listed_erasure(run.warehouse, despite_damage=True), None))


def is_erasure_unfinished(warehouse: Warehouse) -> bool:
    return warehouse.table("comments").lineage.erased != warehouse.table("forgotten").rows


def _erase_from_comments(run: Run, erasure: Erasure) -> None:
    comments = run.warehouse.table("comments")
    edited = rewrite(run, comments, comments.files(), erasure.from_comments)
    files = files_on(edited.applied_to(comments.files()), edited.days)
    counts = recount(run, comments, files, only(COMMENTS, "source", "day"), None)
    revise(comments, edited.days, Counter({day: found[ROWS] for day, found in counts.items()}))
    before = comments.rows
    comments.swap(edited.added, edited.removed)
    run.counts.erased += before - comments.rows


def kept_pages(warehouse: Warehouse) -> list[str]:
    return [place for name in warehouse.source_names() for place in page_places(warehouse.source_state(name))]


def _erase_from_page(place: str, erasure: Erasure) -> None:
    page = read_page(place)
    rows = to_table(page.comments).append_column("number", pa.array(range(len(page.comments)), pa.int64()))
    edited = erasure.from_comments(rows).select(["number", "text", "url", "community"]).to_pylist()
    page.comments = [msgspec.structs.replace(page.comments[row.pop("number")], **row) for row in edited]
    write_page(place, page)
