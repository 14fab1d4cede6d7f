"""Files of X posts: twarc2's pages, streams and flattened posts, saved API v2 replies, and API v1.1 statuses."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import Comment, Reject
from threadsift.connectors.x.posts import parse_reply, to_records

MOST_LINKS = 2_000_000  # About 500 MB.
_ONLY_IN_POSTS = {
    "__twarc",
    "edit_history_tweet_ids",
    "edit_history_post_ids",
    "referenced_tweets",
    "referenced_posts",
    "reply_settings",
    "public_metrics",
}


def recognises(record: dict[str, Any]) -> bool:
    match _unwrapped(record):
        case {"id_str": _, "user": dict(), "created_at": _} | {"statuses": list(), "search_metadata": _}:
            return True
        case {"meta": {"result_count": _}} | {"__twarc": dict()}:
            return True
        case {"data": [{"id": str(), "text": _} as post, *_] | ({"id": str(), "text": _} as post)}:
            # Other services wrap their comments in `data` too.
            is_bare = post.keys() <= {"id", "text", "created_at", "lang"}
            return post["id"].isdecimal() and bool(
                is_bare or post.keys() & {*_ONLY_IN_POSTS, "author_id", "conversation_id"}
            )
        case {"errors": [{"type": str(problem)}, *_]}:
            return "/2/problems/" in problem
        case {"id": _, "text": _}:
            return bool(record.keys() & _ONLY_IN_POSTS)
    return False


def read_archive(file: InputFile, most_lines: int | None = None) -> Iterator[Comment | Reject]:
    first_ids, roots, is_stream = _find_links(file, most_lines)
    # A stream is ended by stopping its recorder, often in mid-line.
    for line, record in islice(json_records(file, may_be_cut=is_stream), most_lines):
        if isinstance(record, Reject):
            yield record
        else:
            reply = parse_reply(_unwrapped(record))
            yield from to_records(reply, line, first_ids, roots)


def _find_links(file: InputFile, most_lines: int | None) -> tuple[dict[str, str], dict[str, str], bool]:
    """A first pass. Newest come first, so the posts that tell which thread a reply is in are further down."""
    first_ids: dict[str, str] = {}
    roots: dict[str, str] = {}
    is_stream = False
    for _, record in islice(json_records(file, may_be_cut=True), most_lines):
        if isinstance(record, Reject):
            continue
        is_stream |= isinstance(record.get("data"), dict) or ("id_str" in record and "timestamp_ms" in record)
        reply = parse_reply(_unwrapped(record))
        first_ids |= reply.first_ids
        for version, post in reply.posts.items():
            if not post.conversation_id and (parent := post.refers_to("replied_to")) and len(roots) < MOST_LINKS:
                roots[version] = parent
    for version in sorted(roots, key=int):  # A parent's id is lower, so it has its root by now.
        roots[version] = roots.get(roots[version], roots[version])
    return first_ids, roots, is_stream


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """A reply may be saved together with its URL and headers."""
    return body if isinstance(body := record.get("body"), dict) else record
