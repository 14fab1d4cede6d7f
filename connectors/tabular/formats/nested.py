"""Finds the comments inside a nested JSON value, and flattens each into a record with dotted names.

An object is either a record, which may hold its replies in a list, or a container that only wraps lists of records.
A container's own values are added to each record inside it as `container.NAME`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.columns import (
    CONTAINER,
    RECORD_KIND,
    SYNONYMS,
    columns_named,
    is_about_others,
    text_columns,
    title_columns,
    words,
)
from threadsift.connectors.tabular.formats.table import Cells, HeaderScore, InputBatch

_REPLIES = re.compile(r"\b(replies|comments|children|responses|answers|messages|posts)\b")
_LISTS_OF_A_POST = ("comments", "answers")  # A top-level record that holds a list of such a name is an opening post.
_GENERIC_LISTS = ("data", "items", "results")
_TEXTS_IN_PIECES = ("text", "content", "body")  # Chat exports hold formatted text as a list under these names.
_AUTHOR_OR_TIME = f"{SYNONYMS['author']} {SYNONYMS['created_at']}"
_MOST_CONTAINER_VALUES = 50
_DIGIT = re.compile(r"\d")  # A key with a digit is taken for an id, and not for the name of a column.


class NestedRecord(NamedTuple):
    """A nested record is one comment or post that was found in a JSON value, without its replies."""

    line: int
    cells: Cells  # The values, flattened to dotted names.
    depth: int  # How many records this one is nested in.
    original: Cells  # The values before they were flattened.


def as_batch(items: Iterable[NestedRecord | Reject]) -> InputBatch:
    """Gathers records and rejects (lines that cannot be read) into one batch, with each record's line and depth."""
    records: list[NestedRecord] = []
    rejects: list[Reject] = []
    for item in items:
        if isinstance(item, Reject):
            rejects.append(item)
        else:
            records.append(item)
    depths = [record.depth for record in records]
    return InputBatch(
        [record.cells for record in records],
        np.array([record.line for record in records], np.int64),
        rejects,
        depths if any(depths) else None,
        [record.original for record in records],
    )


@lru_cache(4096)
def is_named_like_replies(name: str) -> bool:
    """Returns whether a key or a column's name holds a word such as "replies", "comments" or "children"."""
    return bool(_REPLIES.search(" ".join(words(name))))


class RecordFinder:
    """A record finder walks nested values, and recognises the records in them by their keys.

    `score` counts the fields of a comment (text, author, time and so on) that some keys give. It is 0 without a text.
    """

    def __init__(self, score: HeaderScore) -> None:
        self._score = lru_cache(1024)(score)

    def records(
        self, value: Any, line: int, container_cells: Cells | None = None, depth: int = 0
    ) -> Iterator[NestedRecord]:
        """Yields the records in a value, each before those that are nested in it.

        `container_cells` holds the values of the containers around `value`, which every record is given.
        """
        if isinstance(value, dict):
            value = self._as_record_list(value) or value
        if isinstance(value, list):
            for item in value:
                if item is not None:
                    yield from self.records(item, line, container_cells, depth)
            return
        if not isinstance(value, dict):
            value = {"text": value}

        cells = self._flattened(value)
        lists = {name: cell for name, cell in cells.items() if type(cell) is list}
        record_lists = {name: items for name, items in lists.items() if self._holds_records(name, items)}
        if record_lists:
            other_cells = {name: cell for name, cell in cells.items() if name not in record_lists}
            if not self._is_record(other_cells, record_lists):
                yield from self._records_in_container(other_cells, record_lists, line, container_cells or {}, depth)
                return

        reply_lists = {name: items for name, items in record_lists.items() if self._holds_replies(name, items)}
        if reply_lists:
            cells = {name: cell for name, cell in cells.items() if name not in reply_lists}
            value = _without_keys(value, reply_lists)
        if container_cells:
            cells = cells | container_cells
            value = value | container_cells
        if lists and not depth:
            # An empty list counts too, since a post need not have any comments.
            list_names = [name for name, items in lists.items() if name in reply_lists or not items]
            if _is_post(cells, list_names):
                cells = cells | {RECORD_KIND: "post"}
        yield NestedRecord(line, cells, depth, value)
        for items in reply_lists.values():
            yield from self.records(items, line, container_cells, depth + 1)

    def _records_in_container(
        self, cells: Cells, record_lists: Cells, line: int, outer_cells: Cells, depth: int
    ) -> Iterator[NestedRecord]:
        """Yields the records in a container's lists, each with the container's other `cells` as `container.NAME`.

        If the container has several lists, and a list's key looks like an id, its records get that as `container.id`.
        """
        container_cells = {f"{CONTAINER}.{name}": cell for name, cell in islice(cells.items(), _MOST_CONTAINER_VALUES)}
        for name, items in record_lists.items():
            id_cell = {f"{CONTAINER}.id": name} if _DIGIT.search(name) and len(record_lists) > 1 else {}
            yield from self.records(items, line, outer_cells | container_cells | id_cell, depth)

    def _is_record(self, cells: Cells, record_lists: Cells) -> bool:
        """Tells whether an object with these cells is a record itself, and not only a container of the lists."""
        has_replies = any(map(is_named_like_replies, record_lists))
        if not has_replies and text_columns(cells) == ["message"] and "id" not in cells:
            return False  # This is an API's status, as in `{"message": "ok", "data": [...]}`.
        return self._score(tuple(cells)) > 1 or self._has_text_besides_title(cells)

    def _holds_replies(self, name: str, items: list[Any]) -> bool:
        """Tells whether a list inside a record holds its replies. Any other list stays a cell of the record.

        It does if its name says so, or if an item has a text and also an author or a time.
        """
        if is_named_like_replies(name) or name.lower() in _GENERIC_LISTS:
            return True
        records = (self._flattened(item) for item in items if type(item) is dict)
        return any(self._has_text_besides_title(cells) and columns_named(_AUTHOR_OR_TIME, cells) for cells in records)

    def _has_text_besides_title(self, cells: Cells) -> bool:
        titles = title_columns(cells)
        return self._score(tuple(name for name in cells if name not in titles)) > 0

    def _flattened(self, record: Cells, prefix: str = "") -> Cells:
        """Returns an object's values under dotted names. Lists stay lists, except that a text in pieces is joined."""
        if not prefix and {dict, list}.isdisjoint(map(type, record.values())):
            return record
        cells: Cells = {}
        for name, cell in record.items():
            if type(cell) is list and str(name).lower() in _TEXTS_IN_PIECES:
                cells[f"{prefix}{name}"] = _joined_text(cell)
            elif type(cell) is not dict:
                cells[f"{prefix}{name}"] = cell
            else:
                record_list = self._as_record_list(cell)
                if record_list:
                    cells[f"{prefix}{name}"] = record_list
                else:
                    cells |= self._flattened(cell, f"{prefix}{name}.")
        return cells

    def _as_record_list(self, value: Cells) -> list[Cells] | None:
        """Returns the records of an object that is really a list of them, and None for any other object.

        pandas writes a table as `{column: {row: cell}}`, and some exports hold their records as `{id: record}`.
        """
        if not value or not all(type(cell) is dict for cell in value.values()):
            return None
        first = next(iter(value.values()))
        is_pandas_table = self._score(tuple(value)) and first and all(str(key).isdecimal() for key in first)
        if is_pandas_table:
            return [{name: column.get(row) for name, column in value.items()} for row in first]
        is_keyed_by_id = self._score(tuple(first)) and any(_DIGIT.search(str(key)) for key in value)
        if is_keyed_by_id:
            return [{"id": key} | record for key, record in value.items()]
        return None

    def _holds_records(self, name: str, items: list[Any]) -> bool:
        """Tells whether the list under `name` holds comments, at any depth, and not attachments, tags or the like."""
        if not items or is_about_others(name):
            return False
        if type(items[0]) is str:  # These are bare texts, unless they are the ids of replies, which have no spaces.
            return words(name)[-1:] in (("comments",), ("replies",)) and any(" " in str(item) for item in items)
        return any(self._contains_text(item) for item in items)

    def _contains_text(self, item: Any) -> bool:
        """Tells whether an item of a list is a record with a text, or has one nested in it."""
        if type(item) is list:
            return any(map(self._contains_text, item))
        cells = self._flattened(item) if type(item) is dict else {}
        if self._score(tuple(cells)):
            return True
        return any(type(cell) is list and self._holds_records(name, cell) for name, cell in cells.items())


def _without_keys(record: Cells, dotted_names: Cells, prefix: str = "") -> Cells:
    """Returns a copy of a nested object without the values that have these dotted names."""
    return {
        name: _without_keys(cell, dotted_names, f"{prefix}{name}.") if type(cell) is dict else cell
        for name, cell in record.items()
        if f"{prefix}{name}" not in dotted_names
    }


def _is_post(cells: Cells, list_names: list[str]) -> bool:
    """Tells whether a record is an opening post: it holds a list of comments, or has a title and a list of replies."""
    reply_names = [words(name) for name in list_names if is_named_like_replies(name)]
    has_comments = any(name[-1] in _LISTS_OF_A_POST and "replies" not in name for name in reply_names)
    return has_comments or bool(reply_names and title_columns(cells))


def _joined_text(pieces: list[Any]) -> str | list[Any]:
    """Joins a text in pieces, each a string or a record with a `text`. A list of whole comments stays as it is."""
    texts = [piece.get("text") if type(piece) is dict and "id" not in piece else piece for piece in pieces]
    return "".join(map(str, texts)) if all(type(text) is str for text in texts) else pieces
