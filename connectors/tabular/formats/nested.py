"""Finds the records inside a nested value, and flattens each to dotted names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from threadsift.connectors.tabular.columns import CONTAINER, is_about_others, words
from threadsift.connectors.tabular.formats.table import Cells, HeaderScore, Row

# Inside a record that has a text, only lists with these names hold further records.
_REPLIES = re.compile(r"\b(replies|comments|children|responses|answers|messages|posts)\b|^(data|items|results)$")
_MOST_CONTAINER_VALUES = 50
_KEY = re.compile(r"\d")  # In the keys of an object that is really a list of records by id.


class RecordFinder:
    def __init__(self, score: HeaderScore) -> None:
        self._score = lru_cache(1024)(score)

    def rows(self, value: Any, line: int, around: Cells | None = None, depth: int = 0) -> Iterator[Row]:
        """Each record before those that are nested in it. `around` holds the values of the objects above it."""
        if isinstance(value, dict):
            value = self._listed(value) or value
        if isinstance(value, list):
            for item in value:
                yield from () if item is None else self.rows(item, line, around, depth)
            return
        cells = self._flattened(value) if isinstance(value, dict) else {"text": value}
        lists = {
            name: found for name, found in cells.items() if type(found) is list and self._holds_records(name, found)
        }
        if not lists:
            yield Row(line, cells | around if around else cells, depth)
            return
        own = {name: cell for name, cell in cells.items() if name not in lists}
        if self._score(tuple(own)) > 1:
            nested = {name: found for name, found in lists.items() if _REPLIES.search(" ".join(words(name)))}
            below = [row for found in nested.values() for row in self.rows(found, line, around, depth + 1)]
            own = {name: cell for name, cell in cells.items() if name not in nested}
            yield Row(line, own | (around or {}), depth, [row.cells for row in below if row.depth == depth + 1])
            yield from below
            return
        values = {f"{CONTAINER}.{name}": cell for name, cell in islice(own.items(), _MOST_CONTAINER_VALUES)}
        for name, found in lists.items():
            key = {f"{CONTAINER}.id": name} if _KEY.search(name) and len(lists) > 1 else {}
            yield from self.rows(found, line, (around or {}) | values | key, depth)

    def _flattened(self, record: Cells, prefix: str = "") -> Cells:
        cells = {}
        for name, cell in record.items():
            if type(cell) is not dict:
                cells[f"{prefix}{name}"] = cell
            elif listed := self._listed(cell):
                cells[f"{prefix}{name}"] = listed
            else:
                cells |= self._flattened(cell, f"{prefix}{name}.")
        return cells

    def _listed(self, record: Cells) -> list[Cells] | None:
        """The records of an object that holds them by id, or that holds each column by row, as pandas writes it."""
        if not record or not all(type(cell) is dict for cell in record.values()):
            return None
        first = next(iter(record.values()))
        if self._score(tuple(record)) and first and all(str(key).isdecimal() for key in first):
            return [{name: column.get(key) for name, column in record.items()} for key in first]
        if self._score(tuple(first)) and any(_KEY.search(str(key)) for key in record):
            return [{"id": key} | cell for key, cell in record.items()]
        return None

    def _holds_records(self, name: str, items: list[Any]) -> bool:
        if not items or is_about_others(name):
            return False
        if type(items[0]) is str:  # Bare texts, unless they are the ids of replies.
            return words(name)[-1:] in (("comments",), ("replies",)) and any(" " in str(item) for item in items)
        return any(self._has_text(item) for item in items)

    def _has_text(self, item: Any) -> bool:
        if type(item) is list:
            return any(map(self._has_text, item))
        cells = self._flattened(item) if type(item) is dict else {}
        return bool(self._score(tuple(cells))) or any(
            type(found) is list and self._holds_records(name, found) for name, found in cells.items()
        )
