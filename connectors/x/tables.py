"""Describes tables of X's posts: those of twarc-csv, snscrape and twint, and API replies that a script flattened.

Each is a `Shape`: the columns that identify such a table, and templates of the DuckDB expressions for its fields.
A table has a shape if it has all the columns in any one of its `marks`, and its first rows meet its `condition`.

In a template, `{a b}` stands for the first of the columns `a` and `b` that has a value, and `{$text}` for the column
that the field `text` is read from in a plain table. Of a tuple of templates, the first that gives a value counts. An
empty template leaves the field unread.
"""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.mappings.shape import Query, Shape
from threadsift.connectors.x.posts import EPOCH_MILLIS, FIRST_TIMED_ID, SOURCE, post_text, post_url


def _apply_rules(rows: pa.Table, _: Query) -> pa.Table:
    """Returns the fields that X's conventions decide: the thread, whether a row opens it, the text and the URL."""
    thread_id = pc.coalesce(rows["thread_id"], rows["comment_id"])
    texts = (post_text(text or "", is_retweet=False) for text in rows["text"].to_pylist())
    return pa.table(
        {
            "thread_id": thread_id,
            "is_post": pc.and_(pc.equal(thread_id, rows["comment_id"]), rows["parent_id"].is_null()),
            "text": pa.array(texts, pa.string()),
            "url": pc.binary_join_element_wise(post_url(""), rows["comment_id"], ""),
        }
    )


def _referenced_id(kind: str) -> str:
    """Builds the expression for an id in a list of references that was written into one cell, as JSON or by Python."""
    return rf"""nullif(regexp_extract({{referenced_tweets}}, 'type\W+{kind}\W+id\W+(\d+)', 1), '')"""


def _text_templates(written: str) -> tuple[str, ...]:
    """Builds the templates for a post's text. A retweet's words are somebody else's, so they become a quotation."""
    quoted = f"regexp_replace({written}, '(?m)^', '> ', 'g')"
    is_marked_as_retweet = f"lower(as_id({_RETWEETED})) NOT IN ('0', 'false')"
    refers_to_original = f"{_referenced_id('retweeted')} IS NOT NULL"
    return (
        f"CASE WHEN {is_marked_as_retweet} THEN {quoted} END",
        f"CASE WHEN {refers_to_original} THEN {quoted} END",
        written,
    )


def _time_of(post_id: str) -> str:
    """Builds the expression for the time that a post's id encodes, in seconds since 1970."""
    # An id without its lowest 22 bits counts milliseconds from X's own epoch.
    seconds = f"(({post_id}::BIGINT >> 22) + {EPOCH_MILLIS}) // 1000"
    return f"TRY(CASE WHEN {post_id}::BIGINT >= {FIRST_TIMED_ID} THEN {seconds} END)::VARCHAR"


_RETWEETED = "{referenced_tweets.retweeted.id retweeted_tweet.id retweeted_tweet retweeted_status.id is_retweet}"
# An edited post is stored under its first id, and at that id's time, as it is from an archive.
_FIRST_ID = r"nullif(regexp_extract({edit_history_tweet_ids}, '\d+'), '')"
_IS_EDIT = f"{_FIRST_ID} != {{$comment_id}}"

_POSTS = Shape(
    "X",
    marks=(
        "conversation_id in_reply_to_tweet_id",
        "conversation_id retweet_count",
        "conversation_id retweets_count",
        "conversation_id edit_history_tweet_ids",
        "in_reply_to_status_id",
        "in_reply_to_status_id_str",
    ),
    condition=r"avg(regexp_full_match({$comment_id}, '\d{10,19}')::INT) > 0.98",
    fields={
        "text": _text_templates("{note_tweet.text extended_tweet.full_text $text}"),
        "title": "",
        "comment_id": f"coalesce({_FIRST_ID}, {{$comment_id}})",
        "thread_id": f"if({_IS_EDIT} AND {{$thread_id}} = {{$comment_id}}, {_FIRST_ID}, {{$thread_id}})",
        "parent_id": ("{referenced_tweets.replied_to.id $parent_id}", _referenced_id("replied_to")),
        "created_at": (f"CASE WHEN {_IS_EDIT} THEN {_time_of(_FIRST_ID)} END", "{$created_at}"),
        "observed_at": (f"CASE WHEN {_IS_EDIT} THEN {{$created_at}} END", "{$observed_at}"),
        "community": "",
        "source": "",  # X's column `source` names the app that a post was written with.
    },
    source=SOURCE,
    rules=_apply_rules,
)
SHAPES = [
    replace(
        _POSTS,
        name="twarc-csv",
        marks=("referenced_tweets.replied_to.id", "__twarc.version"),
        condition="",
        fields={**_POSTS.fields, "text": _text_templates(r"replace({note_tweet.text $text}, '\n', chr(10))")},
    ),
    replace(_POSTS, name="snscrape", marks=("conversation_id rendered_content",), condition=""),
    # twint's times are in the collector's local zone, so the time is taken from the id.
    replace(
        _POSTS,
        name="twint",
        marks=("conversation_id retweets_count timezone",),
        fields={**_POSTS.fields, "created_at": (_time_of("{$comment_id}"), "{$created_at}")},
    ),
    _POSTS,
]
