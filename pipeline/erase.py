"""Erases people and comments from the tables and from fetched pages."""

import msgspec
import pyarrow as pa

from threadsift import storage
from threadsift.analysis.privacy.erasure import ANY_SOURCE, COMMENT, PERSON, Erasure, comment_keys, entries
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.pages import Pages, read_page, write_page
from threadsift.errors import UsageError
from threadsift.tables.revisions import days_after, revise
from threadsift.tables.rewriting import map_files, rewrite
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files


def list_forgotten(run: Run, name: str, comment_id: str | None, source: str | None) -> Erasure:
    """Add to `forgotten` first: from then on nothing comes back, even if this run gets no further."""
    key, comments, forgotten = run.warehouse.key(), run.warehouse.table("comments"), run.warehouse.table("forgotten")
    stored = sorted({stored_source for stored_source, _ in comments.partitions()})
    if source and source not in stored:
        raise UsageError(f"No source {source} is stored. There are: {', '.join(stored)}.")
    scopes = pa.array([source] if source else [ANY_SOURCE, *stored])
    if name:
        asked = entries(PERSON, person_keys(scopes, pa.repeat(name, len(scopes)), key))
    else:
        asked = entries(
            COMMENT, comment_keys(pa.table({"source": scopes, "comment_id": [comment_id] * len(scopes)}), key)
        )
    first = Erasure(asked, key)
    found = map_files(run.spark, comments, comments.files(), lambda rows: first.find(rows, name))
    found += [first.find(to_table(read_page(page).comments), name) for page in kept_pages(run)]
    listed = pa.concat_tables([forgotten.dataset().to_table(), asked, *found]).group_by(["kind", "key"]).aggregate([])
    forgotten.swap(write_files([listed], forgotten.layout), forgotten.files())
    return Erasure(listed, key)


def erase_from_tables(run: Run, erasure: Erasure) -> None:
    scores, comments = run.warehouse.table("scores"), run.warehouse.table("comments")
    added, removed = rewrite(run.spark, scores, scores.files(), erasure.from_scores)
    for file in removed:
        scores.day_notes(file.partition)["run_id"] = run.run_id  # So that `nightly` exports the day again.
    scores.swap(added, removed)

    for table in map(run.warehouse.table, ("labels", "samples")):
        if files := table.files():
            table.swap(*rewrite(run.spark, table, files, erasure.without_comments))

    added, removed = rewrite(run.spark, comments, comments.files(), erasure.from_comments)
    changed = {file.partition for file in removed}
    revise(comments, changed, days_after(changed) & comments.partitions().keys(), run.run_id)
    comments.swap(added, removed)
    run.counts["erased"] = sum(file.rows for file in removed) - sum(file.rows for file in added)


def kept_pages(run: Run) -> list[str]:
    sources = (name for name, info in storage.list_below(run.warehouse.source_state()) if not info.is_file)
    return [unit.place for name in sources for unit in Pages(run.warehouse.source_state(name)).units]


def erase_from_page(place: str, erasure: Erasure) -> None:
    page = read_page(place)
    rows = to_table(page.comments).append_column("place", pa.array(range(len(page.comments)), pa.int64()))
    page.comments = [
        msgspec.structs.replace(page.comments[row["place"]], text=row["text"], community=row["community"])
        for row in erasure.from_comments(rows).select(["place", "text", "community"]).to_pylist()
    ]
    write_page(place, page)
