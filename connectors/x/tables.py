"""X's posts in tables: twarc-csv, snscrape, twint, and API replies that a script has flattened."""

import re
from dataclasses import replace

from threadsift.connectors.records import MICROS, Comment
from threadsift.connectors.shape import Fields, Shape
from threadsift.connectors.x.posts import SOURCE, post_text, post_url, time_of_id

# In a list of references that was written into one cell, as JSON or by Python.
_REFERENCE = re.compile(r"""type["'=:\s]+(replied_to|retweeted)["',\s]+id["'=:\s]+(\d+)""")


def _to_comment(row: Fields) -> Comment:
    """An edited post is stored under its first id, and at that id's time, as it is from an archive."""
    first = re.search(r"[0-9]{1,19}", str(row.cells.get("edits") or ""))
    own_id = first[0] if first else row.comment_id
    is_edit = own_id != row.comment_id
    # A time without a zone is the collector's local time, so there too the id knows better.
    asks_id = (is_edit or "timezone" in row.cells) and re.fullmatch("[0-9]{1,19}", own_id)
    created_at = (time_of_id(own_id) if asks_id else None) or row.created_at
    thread_id = row.thread_id if row.thread_id and row.thread_id != row.comment_id else own_id
    references = dict(_REFERENCE.findall(str(row.cells.get("references"))))
    row.parent_id = row.parent_id or references.get("replied_to")
    is_retweet = "retweeted" in references or str(row.cells.get("retweeted") or "").lower() not in ("", "false", "0")
    return Comment(
        row.source,
        own_id,
        thread_id,
        row.parent_id,
        "post" if thread_id == own_id and not row.parent_id else "comment",
        None,
        created_at // MICROS * MICROS if asks_id else created_at,
        row.status,
        row.author,
        post_text(row.text or "", is_retweet),
        post_url(own_id),
        row.created_at if is_edit else row.observed_at,
    )


def _from_twarc_csv(row: Fields) -> Comment:
    row.text = row.text and row.text.replace("\\n", "\n")
    return _to_comment(row)


_POSTS = Shape(
    "X",
    marks=(
        *("conversation_id in_reply_to_tweet_id", "conversation_id retweet_count", "conversation_id retweets_count"),
        *("conversation_id edit_history_tweet_ids", "in_reply_to_status_id", "in_reply_to_status_id_str"),
    ),
    values={"comment_id": r"\d{10,19}"},
    columns={
        "text": "note_tweet.text extended_tweet.full_text full_text raw_content content text",
        "comment_id": "id_str id tweet_id status_id",
        "parent_id": "referenced_tweets.replied_to.id",
        "retweeted": "referenced_tweets.retweeted.id retweeted_tweet.id retweeted_tweet retweeted_status.id is_retweet",
        "references": "referenced_tweets",
        "edits": "edit_history_tweet_ids",
        "timezone": "timezone",
        "community": "",
        "source": "",  # The app that it was posted with.
    },
    source=SOURCE,
    rules=_to_comment,
)
SHAPES = [
    replace(
        _POSTS,
        name="twarc-csv",
        marks=("referenced_tweets.replied_to.id", "__twarc.version"),
        values={},
        rules=_from_twarc_csv,
    ),
    replace(_POSTS, name="snscrape", marks=("conversation_id rendered_content",), values={}),
    _POSTS,
]
