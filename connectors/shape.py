"""How a tool's exports differ from a plain table. A source with rules of its own declares its shapes itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from threadsift.connectors.placeholders import Status
from threadsift.connectors.records import Comment


class Fields(msgspec.Struct, gc=False):
    """One row of a table, with its ids and times parsed and its text as it was written."""

    source: str
    comment_id: str
    thread_id: str | None
    parent_id: str | None
    is_post: bool
    community: str | None
    created_at: int
    observed_at: int | None
    status: Status
    author: str | None
    title: str | None  # Left out where it is only the title of what the row replies to.
    text: str | None
    url: str | None
    cells: dict[str, Any]  # By field, for each field that has a column. A shape's own fields are None if blank.


@dataclass(frozen=True)
class Shape:
    """Lists of column names are separated by spaces, and compared without case, spaces or punctuation."""

    name: str
    # A table has this shape if it has all the columns of any one of `marks`, and its cells match `values`.
    marks: tuple[str, ...] = ("",)
    values: Mapping[str, str] = field(default_factory=dict)  # A pattern for each of some fields.
    # Names that go before the usual ones. "" leaves a field out. A new field is for `rules` to read.
    columns: Mapping[str, str] = field(default_factory=dict)
    ids_from: Mapping[str, str] = field(default_factory=dict)  # Ids that are made from several fields.
    blanks: Mapping[str, str] = field(default_factory=dict)  # A pattern of cells that mean nothing, by field.
    skips: Mapping[str, str] = field(default_factory=dict)  # A pattern of cells that mark a record as no comment.
    # What a thread or parent may have before the id, though the row itself has it bare.
    comment_prefix: str = ""
    post_prefix: str = ""
    source: str | None = None  # Where the rows belong, if they have times and the user names no source.
    rules: Callable[[Fields], Comment] | None = None
