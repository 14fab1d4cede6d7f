"""Which column of a user's table holds which of our fields."""

import re
from collections.abc import Iterable, Mapping

from threadsift.errors import ThreadsiftError
from threadsift.model_output import CATEGORIES

# The obvious names for each field, best first, compared without case, spaces or punctuation.
NAMES = {
    "text": "text body comment_text comment_body full_text tweet_text message content comment tweet utterance",
    "comment_id": "comment_id id_str id tweet_id message_id",
    "thread_id": "thread_id link_id conversation_id discussion_id thread",
    "parent_id": "parent_id parent_comment_id in_reply_to_status_id_str in_reply_to_id reply_to",
    "author": "author author_name username user_name screen_name user author_id user_id",
    "created_at": "created_at created_utc timestamp datetime created posted_at created_date date time",
    "observed_at": "observed_at updated_at edited_at retrieved_on",
    "community": "community subreddit forum channel",
    "url": "url permalink",
    "kind": "kind",
    "status": "status",
    "source": "source",
    "label": "label",
    "weight": "weight",
    "language": "language",
    **{name: name for name in CATEGORIES},
}


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def match_columns(names: Iterable[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """For each field that the table has, its column. `chosen` overrides the obvious names; "" leaves a field out."""
    names = list(names)
    by_bare = {_bare(name): name for name in reversed(names)}
    found = {field: name if name in names else by_bare.get(_bare(name)) for field, name in chosen.items() if name}
    for field, obvious in NAMES.items():
        if field not in chosen:
            candidates = (by_bare.get(_bare(name)) for name in obvious.split())
            found[field] = next((name for name in candidates if name and name not in found.values()), None)
    return {field: name for field, name in found.items() if name is not None}


def time_of_day_column(names: Iterable[str], columns: Mapping[str, str]) -> str | None:
    """A `time` column that stands beside the `date` column."""
    if _bare(columns.get("created_at", "")) != "date":
        return None
    return next((name for name in names if _bare(name) == "time"), None)


def check_chosen(place: str, chosen: Mapping[str, str], columns: Mapping[str, str]) -> None:
    for field, name in chosen.items():
        if name and field not in columns:
            raise ThreadsiftError(f"{place} has no column {name!r} to read {field} from.")
