"""Describes tables of Reddit's comments and posts: dumps as CSV or Parquet, PRAW's output, listings and ConvoKit.

Each is a `Shape`: the columns that identify such a table, and templates of the DuckDB expressions for its fields.
In a template, `{a b}` stands for the first of the columns `a` and `b` that has a value, and `{$author}` for the column
that the field `author` is read from in a plain table. Of a tuple of templates, the first that gives a value counts.

Reddit starts a comment's id with `t1_`, and a post's with `t3_`.
"""

from dataclasses import replace

import pyarrow as pa

from threadsift.connectors.mappings.shape import Query, Shape, Templates
from threadsift.connectors.reddit.spelling import id_from_number, link, status_after_takedown, unescaped

# `bare` strips the prefixes from a row's own id and its thread's, `placed` decides whether the row is a post, and the
# last SELECT puts the right prefixes back.
_RULES = rf"""
    WITH bare AS (
        SELECT *,
            regexp_replace(comment_id, '^t[13]_', '') AS bare_id,
            regexp_replace(coalesce(
                thread_id,
                CASE WHEN starts_with(parent_id, 't3_') THEN parent_id END,
                nullif(regexp_extract(url, '/comments/([0-9a-z]+)', 1), '')
            ), '^t3_', '') AS bare_thread_id,
            -- Some dumps hold a parent's id as a decimal number, and not in base 36.
            CASE WHEN regexp_full_match(parent_id, '\d{{8,18}}') THEN {id_from_number("parent_id")}
                ELSE parent_id END AS parent
        FROM rows
    ), placed AS (
        SELECT *,
            CASE WHEN regexp_matches(comment_id, '^t[13]_') THEN starts_with(comment_id, 't3_')
                WHEN is_post IS NOT NULL THEN is_post
                WHEN bare_id = bare_thread_id THEN true
                ELSE thread_id IS NULL AND parent_id IS NULL AND title IS NOT NULL
            END AS opens_thread
        FROM bare
    )
    SELECT
        if(opens_thread, 't3_', 't1_') || bare_id AS comment_id,
        't3_' || if(opens_thread, bare_id, bare_thread_id) AS thread_id,
        CASE WHEN opens_thread THEN NULL
            WHEN regexp_matches(parent, '^t[13]_') THEN parent
            ELSE if(parent = bare_thread_id, 't3_', 't1_') || parent END AS parent_id,
        opens_thread AS is_post,
        regexp_replace(regexp_replace(community, '^/?r/', ''), '^/?u/', 'u_') AS community,
        if(opens_thread, {unescaped("title")}, NULL) AS title,
        {unescaped("text")} AS text,
        coalesce({link("opens_thread", "bare_thread_id", "bare_id")}, url) AS url
    FROM placed
"""


def _apply_rules(rows: pa.Table, query: Query) -> pa.Table:
    """Returns the rows' ids, links, community and text, written as they are in Reddit's dumps."""
    return query(_RULES, rows)


def _status_if_taken_down(was_deleted_later: str, remover: str) -> str:
    """Builds the expression for the status of an item that was gone later, which is NULL for any other.

    Arctic Shift fetches each item again, and notes in `_meta` whether it was gone.
    """
    status = status_after_takedown(f"coalesce({remover}, 'deleted')")
    return f"CASE WHEN lower({was_deleted_later}) = 'true' THEN {status} END"


def _in_meta(key: str) -> str:
    """Builds the expression for a key of `_meta` where that is JSON text, as in CSV. In Parquet it is a struct."""
    return f"TRY(json_extract_string({{_meta}}, '{key}'))"


def _mostly_matches(field: str, pattern: str) -> str:
    """Builds the condition that nearly all of a field's values match. A spreadsheet may have spoiled a few."""
    return f"avg(regexp_full_match(as_id({{${field}}}), '{pattern}')::INT) > 0.98"


_REMOVER = "{removed_by_category}"
_POST_IN_LINK = "regexp_extract({link}, '/comments/([0-9a-z]+)', 1)"
_HAS_IDS = _mostly_matches("comment_id", r"\w+")
# This pattern leaves out short numbers, which only count the rows.
_HAS_REDDIT_IDS = _mostly_matches("comment_id", r"(t[13]_)?([0-9a-z]{5,13}|\d*[a-z][0-9a-z]*)")

_TABLE = Shape(
    "Reddit",
    fields={
        "parent_id": "coalesce(as_id({$parent_id}), {$thread_id})",
        "author": "nullif({$author}, 'None')",  # PRAW gives None for a deleted account.
        "created_at": "{created_utc}",
        "observed_at": (
            "{_meta.retrieved_2nd_on}",
            _in_meta("retrieved_2nd_on"),
            "greatest(try_cast({retrieved_on retrieved_utc} AS DOUBLE), try_cast({edited} AS DOUBLE))::VARCHAR",
            "{retrieved_on retrieved_utc edited}",
        ),
        "community": "{subreddit subreddit_name_prefixed}",
        "status": (
            _status_if_taken_down("{_meta.was_deleted_later}", "{_meta.removal_type removed_by_category}"),
            _status_if_taken_down(_in_meta("was_deleted_later"), _in_meta("removal_type")),
            f"CASE WHEN as_id({_REMOVER}) IS NOT NULL THEN {status_after_takedown(_REMOVER)} END",
        ),
        "source": "",
        "skip": "{kind} = 'more'",  # A listing's note of the comments that it leaves out.
    },
    source="reddit",
    rules=_apply_rules,
)


def _reddit_shape(*marks: str, name: str = "Reddit", condition: str = "", **fields: Templates) -> Shape:
    """Returns the usual shape of a Reddit table, with the templates in `fields` in place of the usual ones.

    Each of `marks` is a list of column names, separated by spaces. A table has the shape if it has all the columns of
    any one mark, and its first rows meet `condition`. Without marks, the condition alone decides.
    """
    return replace(_TABLE, name=name, marks=marks or ("",), condition=condition, fields={**_TABLE.fields, **fields})


SHAPES = [
    Shape(
        "Reddit posts and comments from Kaggle",
        marks=("comms_num title body",),
        fields={"title": "nullif({title}, 'Comment')"},
    ),
    _reddit_shape(
        "id created_utc retrieved_on link_id",
        "id created_utc retrieved_on selftext",
        name="Reddit dump",
        author="{author}",
        title="{title}",
    ),
    _reddit_shape(
        "reply_to subreddit speaker", "reply_to subreddit root", name="ConvoKit's Reddit corpus", author="{$author}"
    ),
    _reddit_shape(
        "id permalink subreddit gildings link parent body",
        name="Reddit's data download",
        thread_id=_POST_IN_LINK,
        parent_id=("{parent}", _POST_IN_LINK),
    ),
    _reddit_shape(
        "author score created link",
        name="PushshiftDumps' CSV",
        condition="bool_and({link} LIKE '%reddit.com/%/comments/%')",
        comment_id=("nullif(regexp_extract({link}, '/comments/[^/]+/[^/]*/([0-9a-z]+)', 1), '')", _POST_IN_LINK),
        thread_id=_POST_IN_LINK,
        title="{title}",
        author="regexp_replace({author}, '^u/', '')",
    ),
    _reddit_shape(
        "selftext",
        "upvote_ratio",
        "subreddit num_comments",
        "subreddit permalink gildings title",
        condition=_HAS_REDDIT_IDS,
        title="{$title}",
    ),
    _reddit_shape("id link_id created_utc"),
    # Where top-level comments name their post as their parent, a row without a parent is a post.
    _reddit_shape(
        condition=" AND ".join(
            [_HAS_IDS, _mostly_matches("parent_id", r"t[13]_\w+"), "bool_or({$parent_id} LIKE 't3%')"]
        ),
        kind="CASE WHEN as_id({$parent_id $thread_id}) IS NULL THEN 'post' END",
        title="{$title}",
    ),
    _reddit_shape(condition=" AND ".join([_HAS_IDS, _mostly_matches("parent_id", r"t1_\w+")])),
    _reddit_shape(condition=" AND ".join([_HAS_IDS, _mostly_matches("thread_id", r"t3_\w+")])),
    _reddit_shape(
        "subreddit permalink",
        "subreddit score",
        "subreddit post_id",
        "created_utc subreddit",
        "created_utc permalink",
        "created_utc score",
        condition=_HAS_REDDIT_IDS,
    ),
]
