"""Turns the raw values of a mapping's expressions into comment rows, a batch at a time.

A mapping (`fields`) holds a SQL expression for each field of a comment, over the columns of a user's table.
The steps are `mapped_values`, `parsed_fields` and `as_comments`. The module `input_rows` then does the work that needs
all the rows at once, such as following reply links.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.records import LONGEST_TEXT, Unusable
from threadsift.connectors.tabular import cells
from threadsift.connectors.tabular.columns import FIELDS
from threadsift.connectors.tabular.engine import query
from threadsift.connectors.tabular.expressions import columns_of, evaluate
from threadsift.connectors.tabular.formats.table import InputBatch
from threadsift.connectors.tabular.times import read_times
from threadsift.connectors.text.html_text import MAY_HAVE_MARKUP, markup_to_text
from threadsift.connectors.text.text_columns import changed_where, null_where, status_and_text, where_too_long

Columns = dict[str, pa.Array]  # The rows of one batch, as an array for each column.
_SIGNS_OF_A_COMMENT = ("text", "title", "comment_id", "created_at")  # A JSON record must have a key for one of these.
_READ_BY_RULES = ("comment_id", "thread_id", "parent_id", "is_post", "community", "title", "text", "url")


def mapped_values(fields: Mapping[str, str], batch: InputBatch) -> Columns:
    """Returns every field of a comment as text, as its expression gives it. A field without an expression is NULL."""
    return dict.fromkeys(FIELDS, pa.nulls(len(batch), pa.string())) | evaluate(fields, batch)


def parsed_fields(values: Columns, fields: Mapping[str, str], batch: InputBatch, date_order: str | None) -> Columns:
    """Parses the raw values into ids, names, times and flags, and adds the `reason` to reject each unusable record."""
    comment_id = cells.as_id(values["comment_id"])
    created_at = read_times(values["created_at"], date_order)
    text = cells.as_text(values["text"])

    def with_column_name(name: str, reasons: pa.Array) -> pa.Array:
        column = ", ".join(columns_of(fields.get(name, "")))
        return pc.binary_join_element_wise(reasons, f" (column {column})", "")

    id_faults = pa.nulls(len(batch), pa.string())
    if fields.get("comment_id") and comment_id.null_count:
        requires_ids = batch.depths is None  # A batch with nested replies is exempt, since those often have no ids.
        is_missing = pc.and_(comment_id.is_null(), requires_ids)
        is_rounded = cells.is_rounded(cells.as_name(values["comment_id"]))
        missing_faults = pc.if_else(is_missing, "id is missing", id_faults)
        id_faults = pc.if_else(is_rounded, "id was rounded to a float; export the column as text", missing_faults)
    return {
        "comment_id": comment_id,
        "thread_id": cells.as_id(values["thread_id"]),
        "parent_id": cells.as_id(values["parent_id"]),
        "reply_key": cells.as_id(values["reply_key"]),
        "is_post": cells.is_post(values["kind"]),
        "community": cells.as_name(values["community"]),
        "created_at": created_at.micros,
        "observed_at": read_times(values["observed_at"], date_order).real(),
        "status": _status(values, text),
        "author": cells.as_author(values["author"]),
        "is_account_deleted": cells.is_deleted_account(values["author"]),
        "title": cells.as_name(values["title"]),
        "text": text,
        "url": cells.as_name(values["url"]),
        "is_skipped": cells.is_true(values["skip"]),
        "reason": pc.coalesce(
            _where_no_comment(fields, batch),
            with_column_name("comment_id", id_faults),
            with_column_name("created_at", created_at.faults),
        ),
    }


def _where_no_comment(fields: Mapping[str, str], batch: InputBatch) -> pa.Array:
    """Returns a reason to reject each JSON record that has none of the keys of a comment, and NULL for the others."""
    keys: set[str] = set()
    for name in _SIGNS_OF_A_COMMENT:
        keys.update(columns_of(fields.get(name, "")))
    if batch.has_header or not keys.issubset(batch.names):
        return pa.repeat(pa.scalar(None if keys else "text is missing", pa.string()), len(batch))
    return pa.array(("text is missing" if keys.isdisjoint(record) else None for record in batch.records()), pa.string())


def _status(values: Columns, text: pa.Array) -> pa.Array:
    """Returns `deleted`, `removed` or `visible` for each row.

    A row that is flagged as deleted but still has its text counts as removed, since the flag doesn't say who did it.
    """
    status = pc.ascii_lower(cells.as_name(values["status"])).fill_null("")
    has_deleted_flag = cells.is_true(values["deleted"])
    has_removed_flag = cells.is_true(values["removed"])
    is_deleted = pc.or_(pc.equal(status, "deleted"), pc.and_(has_deleted_flag, text.is_null()))
    is_removed = pc.or_(pc.equal(status, "removed"), pc.or_(has_deleted_flag, has_removed_flag))
    return pc.if_else(is_deleted, "deleted", pc.if_else(is_removed, "removed", "visible"))


def as_comments(rows: Columns, shape: Shape) -> Columns:
    """Finishes parsed fields as comments: cleans the text, joins it to the title and tells posts from replies.

    `shape` describes the tool that exported the table. If it has clean-up rules of its own, as Reddit's has, they are
    applied. Otherwise HTML and BBCode are removed. A deleted comment loses its author and its text.
    """
    if shape.rules:
        changed = shape.rules(pa.table({name: rows[name] for name in _READ_BY_RULES}), query)
        rows = rows | {name: changed[name].combine_chunks() for name in changed.column_names}
    else:
        rows = rows | {name: _without_markup(rows[name]) for name in ("title", "text")}
    parent_id = null_where(rows["parent_id"], pc.equal(rows["parent_id"], rows["comment_id"]))
    is_own_thread = pc.equal(rows["thread_id"], rows["comment_id"]).fill_null(False)
    seems_post = pc.and_(parent_id.is_null(), pc.or_(is_own_thread, rows["title"].is_valid()))
    status, text = status_and_text(rows["status"], rows["title"], rows["text"])
    is_deleted = pc.equal(status, "deleted")
    return rows | {
        "parent_id": parent_id,
        "kind": pc.if_else(pc.coalesce(rows["is_post"], seems_post), "post", "comment"),
        "status": status,
        "author": null_where(rows["author"], is_deleted),
        "text": null_where(text, is_deleted),
        "reason": pc.coalesce(rows["reason"], where_too_long(text, rows["comment_id"], rows["thread_id"])),
    }


def _without_markup(texts: pa.Array) -> pa.Array:
    """Returns the texts with HTML and BBCode converted to plain text."""

    def as_plain_text(text: str) -> str | None:
        if len(text) > LONGEST_TEXT:  # The row will be rejected, so it is not worth parsing.
            return text
        try:
            return markup_to_text(text) or None
        except Unusable:  # The HTML parser gave up. The words are still there to be read.
            return text

    return changed_where(texts, pc.match_substring_regex(texts, MAY_HAVE_MARKUP), as_plain_text)
