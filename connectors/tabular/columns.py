"""The fields of a comment, and the names under which users' tables hold them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from threadsift.fingerprints import fingerprint
from threadsift.model_output import CATEGORIES

# Best first. Names are compared without case, spaces or punctuation, so `user_login` also finds `user.login`.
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
# No column is taken for the last two by its name. `reply_key` is what replies call a row, where that is not its id.
FIELDS = (*ALL_SYNONYMS, "reply_key", "skip")

CONTAINER = "container"  # Before the names of a JSON document's own values, such as a channel's id above its messages.
RECORD_KIND = "record.kind"  # `post` for a JSON record that holds its own comments.
_NEUTRAL_PREFIXES = ("meta", "metadata", "data")
_TEXT_ENDING = re.compile(r"(.+ )(text|body|content|message|comment|tweet|selftext|text original|text display)")
# A column with one of these words holds something other than the row's own text.
_NOT_OWN_TEXT = re.compile(
    r"\b(parent|quoted?|reblog|retweet(ed)?|referenced?|reply (to|\d)|embeds?|attachments?|card|flair|spoiler|alt"
    r"|author|user|account|profile|num|n|count|has|is|id|top level comment$|entities|hashtags|mentions|media|blocks"
    rf"|forwarded|reactions|error|labels|tags|poll|source|edits|history|revisions|{CONTAINER})\b"
)

_TIME_WORD = re.compile(r"\b(creat\w*|date\w*|time\w*|publi\w+|posted|sent|ts|utc|unixtime|updated)\b")
_OTHER_TIME = re.compile(r"scrap|retriev|collect|fetch|crawl|export|extract|ingest|join|birth|video|article|thread")


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


@lru_cache(4096)
def bare(name: str) -> str:
    return "".join(words(name))


def find_column(wanted: str, names: Iterable[str]) -> str | None:
    """The column that a user means by `wanted`."""
    names = list(names)
    return wanted if wanted in names else next((name for name in names if bare(name) == bare(wanted)), None)


def is_about_others(name: str) -> bool:
    return bool(_NOT_OWN_TEXT.search(" ".join(words(name))))


def prefixes_of(text_column: str | None) -> list[str]:
    """What may stand before a field's name: beside `data.body`, the author is `data.author`. Best first."""
    parts = words(text_column or "")
    own = ["".join(parts[:length]) for length in range(len(parts), 0, -1)]
    return [*own, "comment", "", *_NEUTRAL_PREFIXES]


def matching(synonyms: str, names: Iterable[str], prefixes: Sequence[str] = ("",)) -> list[str]:
    """The columns that are named by a prefix and a synonym, best first."""
    by_bare = {bare(name): name for name in reversed(list(names))}
    endings = [bare(synonym) for synonym in synonyms.split()]
    found = (by_bare.get(prefix + ending) for prefix in prefixes for ending in endings)
    return list(dict.fromkeys(filter(None, found)))


def text_columns(names: Iterable[str]) -> list[str]:
    """The columns that could hold the text, best first. After the synonyms come names such as `Review Text`."""
    names = list(names)
    by_ending = [name for name in names if _TEXT_ENDING.fullmatch(" ".join(words(name))) and not is_about_others(name)]
    by_ending.sort(key=lambda name: ("comment" not in words(name), words(name)[-1] == "display", len(words(name))))
    return list(dict.fromkeys([*matching(SYNONYMS["text"], names), *by_ending]))


def may_be_time(name: str) -> bool:
    """For names such as `createTimeISO`, where no synonym fits. The column's values must bear it out."""
    spaced = " ".join(words(name))
    return bool(_TIME_WORD.search(spaced)) and not _OTHER_TIME.search(spaced) and not is_about_others(name)


def title_columns(names: Iterable[str]) -> list[str]:
    return matching("title", names, ("", "post", "submission", "story", *_NEUTRAL_PREFIXES))


def header_score(names: Sequence[str], texts: Sequence[str], chosen: Iterable[str]) -> int:
    """How many fields these names would give as a header: 0 without `texts`. The user has named those `chosen`."""
    if not texts:
        return 0
    prefixes = prefixes_of(texts[0])
    by_synonym = (matching(synonyms, names, prefixes)[:1] for synonyms in ALL_SYNONYMS.values())
    return len({texts[0]}.union(*by_synonym, filter(None, (find_column(name, names) for name in chosen))))


def layout_of(names: Iterable[str]) -> str:
    """A fingerprint of the columns that might feed a field. Other columns can come and go without changing it."""
    endings = tuple(bare(synonym) for synonyms in SYNONYMS.values() for synonym in synonyms.split())
    return fingerprint(sorted({bare(name) for name in names if bare(name).endswith(endings)}))
