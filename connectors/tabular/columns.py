"""Lists the fields of a comment with the column names that users' tables have for them, and finds columns by name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from threadsift.fingerprints import fingerprint
from threadsift.model_output import CATEGORIES

# Each field's column names are separated by spaces, best first. Names are compared without case, spaces or
# punctuation, so `user_login` also finds `user.login`.
SYNONYMS = {
    "text": "comment_text comment_body full_text text body tweet_text message content comment tweet utterance "
    "selftext text_original text_display raw_content content_rendered msg post reply review caption",
    "title": "title subject headline",
    "comment_id": "comment_id id_str id tweet_id message_id reply_id status_id review_id utterance_id post_id "
    "submission_id uri cid object_id",
    "thread_id": "thread_id link_id conversation_id discussion_id thread topic_id submission_id post_id video_id "
    "article_id story_id root_id reply_root_uri root issue_url video_url post_url article_url thread_url "
    "video_web_url video_link post_link media_id",
    "parent_id": "parent_id parent_comment_id in_reply_to_status_id_str in_reply_to_id reply_to reply_to_id "
    "in_reply_to in_reply_to_status_id in_reply_to_tweet_id reply_to_message_id reply_to_comment_id parent_message_id "
    "parent_post_id reply_parent_uri parent_uri parent",
    "author": "author author_username author_handle author_login account_acct acct user_screen_name user_username "
    "user_login user_handle author_name username user_name screen_name handle author_display_name author_acct "
    "account_username user speaker by posted_by commenter commenter_name poster sender sender_name from from_name "
    "creator creator_name owner_username account nickname user_nickname display_name user_display_name author_id "
    "user_id steamid",
    "created_at": "created_at created_utc timestamp datetime created posted_at created_date published_at published "
    "date_posted date_created created_time create_time creation_date created_on posted posted_on published_date "
    "publish_date sent_at date_gmt timestamp_ms time_parsed date time post_date dt ds day",
    "observed_at": "observed_at updated_at edited_at retrieved_on",
    "community": "community subreddit forum channel community_name subreddit_name forum_name channel_name board",
    "url": "permalink html_url url link",
    "kind": "kind is_post is_opening_post is_first_post is_root is_submission is_thread_starter type record.kind",
    "status": "status",
    "deleted": "deleted is_deleted",
    "removed": "removed is_removed dead",
    "source": "source",
}
LABEL_SYNONYMS = {name: name for name in ("label", "weight", "language", *CATEGORIES)}
ALL_SYNONYMS = SYNONYMS | LABEL_SYNONYMS
# Two fields have no synonyms, so only the user or a `Shape` (the description of one tool's exports) sets them.
# `reply_key` is for tables whose `parent_id` refers to a row by something other than its id, such as its number in the
# thread. `skip` is true for a record that is not a comment.
FIELDS = (*ALL_SYNONYMS, "reply_key", "skip")

# The values around a JSON list of records, such as a channel's id above its messages, are named `container.NAME`.
CONTAINER = "container"
RECORD_KIND = "record.kind"  # This column is added, with the value `post`, to a JSON record that holds its comments.
_NEUTRAL_PREFIXES = ("meta", "metadata", "data")
_TEXT_ENDING = re.compile(r"(.+ )(text|body|content|message|comment|tweet|selftext|text original|text display)")
# A column with one of these words holds something other than the row's own text.
_NOT_OWN_TEXT = re.compile(
    r"\b(parent|quoted?|reblog|retweet(ed)?|referenced?|reply (to|\d)|embeds?|attachments?|card|flair|spoiler|alt"
    r"|author|user|account|profile|num|n|count|has|is|id|top level comment$|entities|hashtags|mentions|media|blocks"
    rf"|forwarded|reactions|error|labels|tags|poll|source|edits|history|revisions|{CONTAINER})\b"
)

_TIME_WORD = re.compile(r"\b(creat\w*|date\w*|time\w*|publi\w+|posted|sent|ts|utc|unixtime|updated)\b")
# A column with one of these words holds the time of something other than the comment, such as of its download.
_OTHER_TIME = re.compile(r"scrap|retriev|collect|fetch|crawl|export|extract|ingest|join|birth|video|article|thread")


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """Splits a column name into lower-case words: `user.screenName` gives `user`, `screen` and `name`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(4096)
def bare(name: str) -> str:
    """Returns a column name without case, spaces or punctuation, which is the form in which names are compared."""
    return "".join(words(name))


def find_column(wanted: str, names: Iterable[str]) -> str | None:
    """Returns the column that is named exactly `wanted`, or else the first that differs only in case or punctuation."""
    names = list(names)
    if wanted in names:
        return wanted
    return next((name for name in names if bare(name) == bare(wanted)), None)


def is_about_others(name: str) -> bool:
    """Tells whether a name, such as `parent_text` or `user.bio`, describes something other than the row's own text."""
    return bool(_NOT_OWN_TEXT.search(" ".join(words(name))))


def prefixes_of(text_column: str) -> list[str]:
    """Returns the prefixes that may stand before a field's name, best first, given the name of the text column.

    Beside `data.body`, for example, the author is `data.author`. The prefixes listed before the empty one show that a
    column belongs to the comment. Those after it, such as `meta`, say nothing either way.
    """
    parts = words(text_column)
    text_prefixes = ["".join(parts[:length]) for length in range(len(parts), 0, -1)]
    return [*text_prefixes, "comment", "", *_NEUTRAL_PREFIXES]


def columns_named(synonyms: str, names: Iterable[str], prefixes: Sequence[str] = ("",)) -> list[str]:
    """Returns the columns whose name is a prefix followed by one of the space-separated synonyms, best first."""
    # The names are reversed so that the first of several with the same bare name wins.
    by_bare_name = {bare(name): name for name in reversed(list(names))}
    endings = [bare(synonym) for synonym in synonyms.split()]
    columns = []
    for prefix in prefixes:
        for ending in endings:
            column = by_bare_name.get(prefix + ending)
            if column:
                columns.append(column)
    return list(dict.fromkeys(columns))


def text_columns(names: Iterable[str]) -> list[str]:
    """Returns the columns that could hold the text, best first. After the synonyms come names such as `Review Text`."""
    names = list(names)
    by_ending = [name for name in names if _TEXT_ENDING.fullmatch(" ".join(words(name))) and not is_about_others(name)]
    by_ending.sort(key=_text_rank)
    return list(dict.fromkeys([*columns_named(SYNONYMS["text"], names), *by_ending]))


def _text_rank(name: str) -> tuple[bool, bool, int]:
    """Returns a sort key that prefers names with `comment`, then those not ending in `display`, then short ones."""
    name_words = words(name)
    return "comment" not in name_words, name_words[-1] == "display", len(name_words)


def may_be_time(name: str) -> bool:
    """Tells whether a name, such as `createTimeISO`, suggests the comment's time. The values must still confirm it."""
    spaced = " ".join(words(name))
    return bool(_TIME_WORD.search(spaced)) and not _OTHER_TIME.search(spaced) and not is_about_others(name)


def title_columns(names: Iterable[str]) -> list[str]:
    """Returns the columns that could hold a post's title, best first."""
    return columns_named("title", names, ("", "post", "submission", "story", *_NEUTRAL_PREFIXES))


def header_score(names: Sequence[str], texts: Sequence[str], chosen: Iterable[str]) -> int:
    """Rates `names` as a table's header, by counting those that would give a field. Without a text column, that is 0.

    `texts` are the names that could hold the text, and `chosen` the columns that the user's options mention.
    """
    if not texts:
        return 0
    best_text = texts[0]
    prefixes = prefixes_of(best_text)
    useful = {best_text}
    for synonyms in ALL_SYNONYMS.values():
        useful.update(columns_named(synonyms, names, prefixes)[:1])
    useful.update(filter(None, (find_column(name, names) for name in chosen)))
    return len(useful)


def layout_of(names: Iterable[str]) -> str:
    """Returns a table's layout: a hash of the column names that might give a field. Other names do not affect it."""
    all_synonyms = " ".join(SYNONYMS.values()).split()
    endings = tuple(bare(synonym) for synonym in all_synonyms)
    return fingerprint(sorted({bare(name) for name in names if bare(name).endswith(endings)}))
