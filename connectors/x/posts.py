"""Turns X's posts into records, from the JSON of API v2, twarc2 or API v1.1.

Each edit of a post has an id of its own, which is called `version` here. All versions are stored under the first id,
and at that id's time. The argument `reply` is a response of the API, and not a post that answers another.

A record is a `Comment`, or a `Reject` that gives the line and the reason for an item that cannot be stored.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from threadsift.connectors.records import MICROS, Comment, Reject, Unusable

SOURCE = "twitter"
EPOCH_MILLIS = 1_288_834_974_657  # A post's id, without its lowest 22 bits, counts milliseconds from this time.
FIRST_TIMED_ID = 30_000_000_000  # Until November 2010, ids were counted up and held no time.
_RETWEET = re.compile(r"RT @\w+: ")

PostId = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,19}\Z")] | Annotated[int, msgspec.Meta(ge=0)]


class _User(msgspec.Struct):
    id: PostId | None = None
    username: str | None = None


class _Note(msgspec.Struct):
    text: str | None = None


class _Reference(msgspec.Struct):
    type: str
    id: PostId


class Post(msgspec.Struct):
    """A post is one version of a post on X, with the fields of API v2."""

    id: PostId
    text: str
    created_at: str | None = None
    author_id: PostId | None = None
    author: _User | None = None
    conversation_id: PostId | None = None
    referenced_tweets: list[_Reference] | None = None
    note_tweet: _Note | None = None
    edit_history_tweet_ids: list[PostId] | None = None

    def refers_to(self, how: str) -> str | None:
        """Returns the id of the post that this one has `replied_to`, `retweeted` or `quoted`, if any."""
        return next((str(other.id) for other in self.referenced_tweets or [] if other.type == how), None)


# X's specification renamed these in August 2026.
_RENAMED = {
    "referenced_posts": "referenced_tweets",
    "note_post": "note_tweet",
    "edit_history_post_ids": "edit_history_tweet_ids",
}


@dataclass
class PostsReply:
    """This holds the posts in one reply from X, or on one line of an archive, by the id of their version."""

    posts: dict[str, Post] = field(default_factory=dict)
    result_ids: list[str] = field(default_factory=list)  # The posts that were asked for. The others came with them.
    names: dict[str, str | None] = field(default_factory=dict)  # User names, by user id.
    deleted_ids: list[str] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)  # The reason for each item that is no post.

    @property
    def first_ids(self) -> dict[str, str]:
        """Returns the id of a post's first version, by the id of each later one."""
        first_ids: dict[str, str] = {}
        for post in self.posts.values():
            if post.edit_history_tweet_ids:
                first, *edits = post.edit_history_tweet_ids
                for edit in edits:
                    first_ids[str(edit)] = str(first)
        return first_ids

    @property
    def retweets(self) -> set[str]:
        """Returns the ids of the retweets that are left out, since the original is here under its own author."""
        return {version for version, post in self.posts.items() if post.refers_to("retweeted") in self.posts}


def parse_reply(record: dict[str, Any]) -> PostsReply:
    """Parses a page of posts, a single post or a notice of deletion, with any posts and users that it includes."""
    reply = PostsReply()
    includes = _as_object(record.get("includes"))
    data = record.get("data", record.get("statuses"))
    if "id" in record or "id_str" in record:
        data = record
    elif not record.keys() & {"data", "statuses", "errors", "meta", "delete", "limit"}:
        reply.unusable.append("neither a post nor a page of posts")

    results = _as_list(data)
    queue = [*results, *_as_objects(includes.get("tweets")), *_as_objects(includes.get("posts"))]
    for position, item in enumerate(queue):  # The queue grows as embedded posts are found.
        try:
            if isinstance(item, dict):
                item = _with_v2_fields(item)
            post = msgspec.convert(item, Post)
        except msgspec.ValidationError as error:
            reply.unusable.append(f"not a post: {error}")
            continue
        reply.posts.setdefault(str(post.id), post)
        if position < len(results):
            reply.result_ids.append(str(post.id))
        references = _as_objects(item.get("referenced_tweets"))
        queue += [other for other in references if "text" in other or "id_str" in other]

    for user in _as_objects(includes.get("users")):
        name = user.get("username")
        reply.names[str(user.get("id"))] = name if isinstance(name, str) else None
    reply.deleted_ids = _deleted_ids(record)
    return reply


def _deleted_ids(record: dict[str, Any]) -> list[str]:
    """Returns the ids of the posts that a stream's notice or a reply's errors report as deleted."""
    notice = _as_object(record.get("delete"))
    ids = [_as_object(notice.get("status")).get("id_str")]
    ids += [problem.get("resource_id") for problem in _as_objects(record.get("errors")) if _is_deletion(problem)]
    return [version for version in ids if isinstance(version, str) and re.fullmatch("[0-9]{1,19}", version)]


def _is_deletion(problem: dict[str, Any]) -> bool:
    """Returns whether an error says that a post is deleted. A protected or suspended post has another type."""
    is_post = problem.get("resource_type") in ("tweet", "post")
    return is_post and str(problem.get("type")).endswith("/resource-not-found")


def _with_v2_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Returns a post's JSON with the field names that `Post` has."""
    if "id_str" in item:
        return _from_v1(item)
    return {_RENAMED.get(key, key): value for key, value in item.items()}


def _from_v1(status: dict[str, Any]) -> dict[str, Any]:
    """Converts a status of API v1.1 to a post of API v2."""
    references: list[dict[str, Any]] = []
    parent_id = status.get("in_reply_to_status_id_str")
    if parent_id:
        references.append({"type": "replied_to", "id": parent_id})
    for how in "retweeted", "quoted":
        other = _as_object(status.get(f"{how}_status"))
        if other:
            references.append(other | {"type": how, "id": other.get("id_str")})
    user = _as_object(status.get("user"))
    extended_text = _as_object(status.get("extended_tweet")).get("full_text")
    return {
        "id": status["id_str"],
        "text": extended_text or status.get("full_text") or status.get("text"),
        "created_at": status.get("created_at"),
        "author_id": user.get("id_str"),
        "author": {"username": user.get("screen_name")},
        "referenced_tweets": references,
    }


def _as_list(value: Any) -> list[Any]:
    """Returns a list as it is, None as an empty list, and any other value as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def to_records(
    reply: PostsReply, line: int, first_ids: Mapping[str, str], roots: Mapping[str, str]
) -> Iterator[Comment | Reject]:
    """Yields a record for each post in the reply, and one for each post that it reports as deleted.

    `line` is the line number to give any reject. `first_ids` maps the id of each edit to the post's first id. `roots`
    gives the thread's id for posts that answer another but have no `conversation_id`.
    """
    yield from (Reject(line, reason) for reason in reply.unusable)
    left_out = reply.retweets
    thread_by_parent: dict[str | None, str] = {}
    for version, post in reply.posts.items():
        try:
            if version not in left_out:
                comment = _to_comment(post, reply.names, first_ids, roots)
                thread_by_parent[comment.parent_id] = comment.thread_id
                yield comment
        except Unusable as error:
            yield Reject(line, str(error))

    for version in reply.deleted_ids:
        comment_id = first_ids.get(version, version)
        written = time_of_id(comment_id)
        if written and version not in reply.posts:
            thread_id = thread_by_parent.get(comment_id) or roots.get(comment_id, comment_id)
            yield Comment(
                source=SOURCE,
                comment_id=comment_id,
                thread_id=thread_id,
                parent_id=None,
                kind=_kind(comment_id, thread_id),
                community=None,
                created_at=written // MICROS * MICROS,
                status="deleted",
                author=None,
                text=None,
                url=post_url(comment_id),
            )


def _to_comment(
    post: Post, names: Mapping[str, str | None], first_ids: Mapping[str, str], roots: Mapping[str, str]
) -> Comment:
    """Converts one version of a post to a comment. `names` is by user id. `to_records` explains the other maps."""
    version = str(post.id)
    parent = post.refers_to("replied_to")
    comment_id = first_ids.get(version, version)
    root = str(post.conversation_id or roots.get(version) or parent or version)
    thread_id = first_ids.get(root, root)
    long_text = post.note_tweet.text if post.note_tweet else None
    text = post_text(long_text or post.text, is_retweet=bool(post.refers_to("retweeted")))
    author_id = None if post.author_id is None else str(post.author_id)
    embedded_name = post.author.username if post.author else None
    written = written_at(post)
    first_written = time_of_id(comment_id) or written
    return Comment(
        source=SOURCE,
        comment_id=comment_id,
        thread_id=thread_id,
        parent_id=first_ids.get(parent, parent) if parent else None,
        kind=_kind(comment_id, thread_id),
        community=None,
        created_at=first_written // MICROS * MICROS,
        status="visible",
        author=embedded_name or names.get(str(author_id)) or author_id,
        text=text,
        url=post_url(comment_id),
        observed_at=written,  # This is not the time of fetching, since one reply can hold several versions.
    )


def _kind(comment_id: str, thread_id: str) -> Literal["post", "comment"]:
    return "post" if comment_id == thread_id else "comment"


def written_at(post: Post) -> int:
    """Returns when this version was written, in microseconds since 1970."""
    micros = time_of_id(str(post.id))
    if micros:
        return micros
    time_text = post.created_at or ""
    try:
        is_v1 = time_text[:1].isalpha()
        time_format = "%a %b %d %H:%M:%S %Y" if is_v1 else "%Y-%m-%dT%H:%M:%S"
        without_zone = re.sub(r" \+0000|(\.\d+)?(Z|\+00:00)$", "", time_text)
        return int(datetime.strptime(f"{without_zone} +0000", f"{time_format} %z").timestamp()) * MICROS
    except ValueError:
        raise Unusable("created_at is missing or is not a time in UTC") from None


def time_of_id(post_id: str) -> int | None:
    """Returns the time that a post's id encodes, in microseconds since 1970, or None if it encodes none."""
    number = int(post_id)
    if not FIRST_TIMED_ID <= number < 2**63:
        return None
    return ((number >> 22) + EPOCH_MILLIS) * 1000


def post_url(post_id: str) -> str:
    return f"https://x.com/i/status/{post_id}"


def post_text(written: str, is_retweet: bool) -> str | None:
    """Returns a post's text to store, with the only three escapes that X uses undone.

    A retweet's words are somebody else's, so they become a quotation.
    """
    text = written.replace("&gt;", ">").replace("&lt;", "<").replace("&amp;", "&")
    if is_retweet or _RETWEET.match(text):
        text = "\n".join(f"> {line}" for line in text.splitlines())
    return text or None
