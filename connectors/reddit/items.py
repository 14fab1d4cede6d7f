"""Turns Reddit's comments and submissions ("items"), each a line of JSON, into rows with one DuckDB query.

The dump of a month exists in several editions, whose fields have different JSON types. So each value is converted
according to its own type, and never according to the item's date.
"""

import json
from functools import cache

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.records import LAST_TIME, MICROS, Reject, TableRows
from threadsift.connectors.reddit.spelling import id_from_number, link, status_after_takedown, unescaped
from threadsift.connectors.text.placeholders import PLACEHOLDERS
from threadsift.connectors.text.text_columns import null_where, status_and_text, where_too_long
from threadsift.locked_sql import locked_connection

_TEXT_KEYS = ["id", "link_id", "parent_id", "subreddit", "author", "body", "title", "selftext"]
_OTHER_KEYS = ["created_utc", "edited", "retrieved_on", "retrieved_utc", "removed_by_category", "_meta"]
# `_meta` is what Arctic Shift, a publisher of dumps, saw when it fetched the item again 36 hours later.
_META_KEYS = ["retrieved_2nd_on", "was_deleted_later", "removal_type"]


def _parsed(value: str, keys: list[str]) -> str:
    """Builds the expression that reads these keys of a JSON object as text. It is NULL for invalid JSON."""
    return f"TRY(from_json({value}, '{json.dumps(dict.fromkeys(keys, 'VARCHAR'))}'))"


def _micros(seconds: str) -> str:
    """Builds the expression that converts seconds, given as text, to microseconds. It is NULL for a non-number."""
    # `edited` is often `false`. That is set to NULL before the cast, because a cast that fails is slow.
    return f"try_cast(nullif({seconds}, 'false') AS DOUBLE) * {MICROS}"


def _if_plausible(micros: str) -> str:
    """Builds the expression for a time as a whole number, or NULL if it is not between 1970 and 2100."""
    return f"CASE WHEN {micros} >= 0 AND {micros} < {LAST_TIME} THEN ({micros})::BIGINT END"


def _spelled_id(key: str) -> str:
    """Builds the expression for an id as text.

    A JSON string is kept, and a JSON number is written in base 36. An empty string and the number 0 become NULL.
    """
    number = f"CASE WHEN starts_with({key}, 't') THEN NULL ELSE try_cast({key} AS BIGINT) END"
    return f"""CASE WHEN ({number}) >= 0 THEN
        CASE WHEN json_type(json, '{key}') = 'VARCHAR' THEN {key} WHEN {key} != '0' THEN {id_from_number(key)} END
        ELSE nullif({key}, '') END"""


def _without_prefix(id: str, prefix: str) -> str:
    """Builds the expression for an id without Reddit's prefix: `t1_` for a comment, or `t3_` for a post."""
    return f"CASE WHEN starts_with({id}, '{prefix}') THEN substr({id}, 4) ELSE {id} END"


def _reason_if_nested(key: str) -> str:
    """Builds a WHEN clause that gives a reject's reason if the key holds a JSON list or object in place of text.

    Finding the key's type parses the line again, so the nested CASEs do it only if the value looks like JSON.
    """
    return f"""WHEN CASE WHEN starts_with({key}, '[') OR starts_with({key}, '{{') THEN
        CASE WHEN json_valid({key}) THEN json_type(json, '{key}') != 'VARCHAR' END
    END THEN 'wrong type: {key} is a list or an object'"""


# The query yields a row for each line of `items`. `reason` says why the line is rejected, and is NULL for a good one.
#   parsed:  the line's keys, as text.
#   fields:  a column for each key, and the times in microseconds.
#   coerced: `_meta` parsed, and the ids of the thread (`link`) and the parent as text.
#   placed:  whether the item is a post, which has no `link_id`, and its own and its thread's ids without their
#            prefixes. `remover` is who had taken a post down when it was fetched, and `later_remover` who had taken
#            the item down by the second fetch.
_ROWS = f"""
    WITH parsed AS (
        SELECT line, json, {_parsed("json", _TEXT_KEYS + _OTHER_KEYS)} AS item FROM items
    ), fields AS (
        SELECT line, json, item.*,
            {_micros("item.created_utc")} AS created_micros,
            {_micros("item.edited")} AS edited_micros,
            {_micros("item.retrieved_on")} AS retrieved_micros
        FROM parsed
    ), coerced AS (
        SELECT *, {_parsed("_meta", _META_KEYS)} AS meta, {_if_plausible("created_micros")} AS created_at,
            {_spelled_id("link_id")} AS link, {_spelled_id("parent_id")} AS parent
        FROM fields
    ), placed AS (
        SELECT *, link IS NULL AS is_post, {_without_prefix("link", "t3_")} AS bare_thread_id,
            if(link IS NULL, {_without_prefix("id", "t3_")}, {_without_prefix("id", "t1_")}) AS bare_id,
            CASE WHEN link IS NULL THEN nullif(removed_by_category, '') END AS remover,
            CASE WHEN meta.was_deleted_later NOT IN ('false', '0', '') THEN
                coalesce(nullif(meta.removal_type, ''), nullif(removed_by_category, ''), 'deleted')
            END AS later_remover
        FROM coerced
    )
    SELECT
        line,
        'reddit' AS source,
        if(is_post, 't3_', 't1_') || bare_id AS comment_id,
        't3_' || if(is_post, bare_id, bare_thread_id) AS thread_id,
        CASE WHEN is_post THEN NULL
            WHEN starts_with(parent, 't1_') OR starts_with(parent, 't3_') THEN parent
            WHEN parent != bare_thread_id THEN 't1_' || parent
            ELSE 't3_' || bare_thread_id END AS parent_id,
        if(is_post, 'post', 'comment') AS kind,
        subreddit AS community,
        created_at,
        CASE WHEN remover IS NULL AND later_remover IS NULL THEN 'visible'
            WHEN {status_after_takedown("remover")} = 'deleted' THEN 'deleted'
            ELSE {status_after_takedown("later_remover")} END AS status,
        CASE WHEN author NOT IN {("", *PLACEHOLDERS)} THEN author END AS author,
        CASE WHEN is_post THEN nullif({unescaped("title")}, '') END AS title,
        if(is_post, nullif({unescaped("selftext")}, ''), {unescaped("body")}) AS text,
        {link("is_post", "bare_thread_id", "bare_id")} AS url,
        nullif(greatest(
            coalesce(nullif({_if_plausible("retrieved_micros")}, 0), {_if_plausible(_micros("retrieved_utc"))}),
            {_if_plausible("edited_micros")},
            {_if_plausible(_micros("meta.retrieved_2nd_on"))}
        ), 0) AS observed_at,
        NULL::BIGINT AS author_observed_at,
        CASE {" ".join(map(_reason_if_nested, _TEXT_KEYS))}
            WHEN _meta IS NOT NULL AND meta IS NULL THEN 'wrong type: _meta is no JSON object'
            WHEN created_at IS NULL THEN 'created_utc is missing, or is not seconds since 1970'
            WHEN id IS NULL OR id = '' THEN 'id is missing'
            WHEN NOT is_post AND body IS NULL THEN 'body is missing'
            WHEN is_post AND placed.title IS NULL THEN 'neither a comment with a link_id nor a submission with a title'
        END AS reason
    FROM placed
"""


def read_items(place: str, items: pa.Table) -> TableRows:
    """Parses `items`, which has the columns `line` and `json`, into comments and rejects. `place` names their file."""
    with _connection().cursor() as cursor:
        cursor.register("items", items)
        result = cursor.sql(_ROWS).to_arrow_table()
    columns = dict(zip(result.column_names, _as_arrays(result), strict=True))
    status, text = status_and_text(columns["status"], columns.pop("title"), columns["text"])
    is_deleted = pc.equal(status, "deleted")
    text = null_where(text, is_deleted)
    reasons = pc.coalesce(columns.pop("reason"), where_too_long(text, columns["comment_id"], columns["thread_id"]))
    comments = pa.table(columns | {"status": status, "text": text, "author": null_where(columns["author"], is_deleted)})
    rejected_lines = columns["line"].filter(reasons.is_valid()).to_pylist()
    rejects = list(map(Reject, rejected_lines, reasons.drop_null().to_pylist()))
    return TableRows(place, comments.filter(reasons.is_null()) if rejects else comments, rejects)


def _as_arrays(rows: pa.Table) -> list[pa.Array]:
    """Returns each column as one array. The table's `combine_chunks`, unlike a column's, does not copy a lone chunk."""
    return [column.chunk(0) for column in rows.combine_chunks().columns]


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    """Returns this process's connection. Queries run on the calling thread."""
    return locked_connection(threads=1)
