"""Reads files of X posts: twarc2's pages, streams and flattened posts, API v2 replies, and API v1.1 statuses."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import Comment, Reject
from threadsift.connectors.x.posts import parse_reply, to_records

MOST_LINKS = 2_000_000  # This many links from reply to parent take about 500 MB.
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
    """Returns whether a JSON record is one of X's posts, or a response of its API."""
    match _unwrapped(record):
        case {"id_str": _, "user": dict(), "created_at": _} | {"statuses": list(), "search_metadata": _}:
            return True
        case {"meta": {"result_count": _}} | {"__twarc": dict()}:
            return True
        case {"data": [{"id": str(), "text": _} as post, *_] | ({"id": str(), "text": _} as post)}:
            # Other services wrap their comments in `data` too.
            is_bare = post.keys() <= {"id", "text", "created_at", "lang"}
            has_x_fields = bool(post.keys() & {*_ONLY_IN_POSTS, "author_id", "conversation_id"})
            return post["id"].isdecimal() and (is_bare or has_x_fields)
        case {"errors": [{"type": str(problem)}, *_]}:
            return "/2/problems/" in problem
        case {"id": _, "text": _}:
            return bool(record.keys() & _ONLY_IN_POSTS)
    return False


def read_archive(file: InputFile, most_lines: int | None = None) -> Iterator[Comment | Reject]:
    """Yields the records in a file of posts, or in its first `most_lines`. It reads the file twice."""
    first_ids, roots, is_stream = _find_links(file, most_lines)
    # A stream is ended by stopping its recorder, often in mid-line.
    for line, record in islice(json_records(file, may_be_cut=is_stream), most_lines):
        if isinstance(record, Reject):
            yield record
        else:
            reply = parse_reply(_unwrapped(record))
            yield from to_records(reply, line, first_ids, roots)


def _find_links(file: InputFile, most_lines: int | None) -> tuple[dict[str, str], dict[str, str], bool]:
    """Returns `first_ids`, `roots`, and whether the file was recorded from a stream.

    `first_ids` maps the id of each edit to the id of the post's first version. `roots` maps each reply that names no
    conversation to its earliest known ancestor.

    This takes a pass of its own, because the newest posts come first, and so a reply's ancestors are further down.
    """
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
            if post.conversation_id:
                continue
            parent = post.refers_to("replied_to")
            if parent and len(roots) < MOST_LINKS:
                roots[version] = parent
    # So far `roots` holds parents. A parent's id is lower than its reply's, so in this order it is resolved first.
    for version in sorted(roots, key=int):
        parent_id = roots[version]
        roots[version] = roots.get(parent_id, parent_id)
    return first_ids, roots, is_stream


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the body of a reply that was saved with its URL and headers, and any other record as it is."""
    body = record.get("body")
    return body if isinstance(body, dict) else record
