"""Chooses which column feeds which field, from a table's names and its first rows."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from threadsift.connectors.records import MICROS, Unusable
from threadsift.connectors.shape import Shape
from threadsift.connectors.tabular.cells import as_name, identifier, is_blank, is_null
from threadsift.connectors.tabular.columns import (
    ALL_SYNONYMS,
    CONTAINER,
    bare,
    find_column,
    matching,
    may_be_time,
    prefixes_of,
    title_columns,
    words,
)
from threadsift.connectors.tabular.formats.table import Cells
from threadsift.connectors.tabular.times import precision, to_micros
from threadsift.fingerprints import content_id

POST_KINDS = {"post", "submission", "story", "article", "question", "topic", "t3"}
_REPLY_KINDS = {"comment", "reply", "answer"}
_FROM_CONTAINER = {"thread_id": "id url", "community": ""}  # Further names that mean these fields there.
_CLIENT_APP = re.compile(r"(?i)iphone|ipad|android|\bios\b|web (app|client)|<a |https?:")
_MOST_SOURCES = 20
_ZONES_DIFFER_BY = 26 * 3600 * MICROS


@dataclass
class ColumnMapping:
    columns: dict[str, str] = field(default_factory=dict)  # By field.
    time_parts: list[str] = field(default_factory=list)  # A date and a time, or a year, a month, a day and an hour.
    ids_restart: bool = False  # Whether each thread numbers its comments anew.
    thread_is_link: bool = False  # A link can hold a name, and ids reach tables that hold none, so it is hashed.
    notes: list[str] = field(default_factory=list)  # Why a column with an obvious name is not used.

    def cells(self, record: Cells) -> Cells:
        cells = {name: record.get(column) for name, column in self.columns.items()}
        if self.thread_is_link:
            cells["thread_id"] = None if is_null(cells["thread_id"]) else content_id(cells["thread_id"])
        if self.time_parts and not is_null(cells["created_at"]):
            parts = [str(record[column]) for column in self.time_parts if not is_null(record.get(column))]
            if len(self.time_parts) == 2:
                cells["created_at"] = " ".join([parts[0].removesuffix(" 00:00:00"), *parts[1:]])
            else:
                cells["created_at"] = "/".join(parts[:3]) + "".join(f" {hour}:00" for hour in parts[3:])
        return cells


def names_in(sample: Sequence[Cells]) -> list[str]:
    return list(dict.fromkeys(name for record in sample for name in record))


def has_marks(shape: Shape, names: Sequence[str], text_columns: Sequence[str | None]) -> bool:
    prefixes = [prefix for column in text_columns for prefix in prefixes_of(column)]
    return any(all(matching(name, names, prefixes) for name in marks.split()) for marks in shape.marks)


def has_values(shape: Shape, records: Sequence[Cells]) -> bool:
    """`records` are by field. A few cells may have been spoiled, as by a spreadsheet."""
    for name, pattern in shape.values.items():
        values = list(filter(None, (as_name(record.get(name)) for record in records)))
        if sum(bool(re.fullmatch(pattern, value)) for value in values) <= 0.98 * len(values):
            return False
    return True


class Matcher:
    """Maps the records of `sample`, whose text is in `text_column`. `chosen` is the user's own mapping."""

    def __init__(
        self, sample: Sequence[Cells], text_column: str | None, shape: Shape, chosen: Mapping[str, str]
    ) -> None:
        self.sample, self.names, self.shape, self.chosen = sample, names_in(sample), shape, chosen
        self.prefixes = prefixes_of(text_column)
        self.is_comment = "comment" in words(text_column or "")
        self.found = ColumnMapping({"text": text_column} if text_column else {})

    def match(self) -> ColumnMapping:
        columns = self.found.columns
        columns |= {
            name: found for name, asked in self.chosen.items() if asked and (found := find_column(asked, self.names))
        }
        # Ids are judged by the fields before them, and the source by the ids.
        last = ["comment_id", "thread_id", "title", "source"]
        for name in [*(name for name in ALL_SYNONYMS if name not in last), *last]:
            if name != "text" and name not in self.chosen:
                candidates = (column for column in self._candidates(name) if self._fits(name, column))
                if column := self._best_time(list(candidates)) if name == "created_at" else next(candidates, None):
                    columns[name] = column
        for name, synonyms in self.shape.columns.items():
            if name not in ALL_SYNONYMS and (found_columns := matching(synonyms, self.names, self.prefixes)):
                columns[name] = found_columns[0]
        self._find_time_parts()
        is_link = words(columns.get("thread_id", ""))[-1:] in (("url",), ("link",))
        self.found.thread_is_link = is_link and "thread_id" not in self.chosen
        return self.found

    def _values(self, column: str | None) -> list[Any]:
        return [record.get(column or "") for record in self.sample]

    def _filled(self, column: str | None) -> list[Any]:
        return [value for value in self._values(column) if not is_null(value)]

    def _candidates(self, name: str) -> list[str]:
        """Best first, but a column that is empty so far goes last."""
        if (own := self.shape.columns.get(name)) == "" or name in self.shape.ids_from:
            return []
        declared = matching(own or "", self.names, self.prefixes)
        found = [*declared, *matching(ALL_SYNONYMS[name], self.names, self.prefixes)]
        if name in _FROM_CONTAINER:
            found += matching(f"{ALL_SYNONYMS[name]} {_FROM_CONTAINER[name]}", self.names, [CONTAINER])
        if name == "title":
            found += title_columns(self.names)
        if name == "author" and self.is_comment:
            found += matching("name", self.names)
        if name == "created_at":
            others = sorted(filter(may_be_time, self.names), key=lambda column: "updated" in words(column))
            # Rows with ids can come again, and then the time of an update must tell their versions apart.
            others = [
                column for column in others if "updated" not in words(column) or not self._candidates("comment_id")
            ]
            found += filter(self._holds_times, others)
        taken = {
            column for field, column in self.found.columns.items() if field != "created_at" or column not in declared
        }
        free = [column for column in found if column not in taken]
        return sorted(dict.fromkeys(free), key=lambda column: all(map(is_blank, self._values(column))))

    def _fits(self, name: str, column: str) -> bool:
        values = self._filled(column)
        if values and all(isinstance(value, list) for value in values):
            return False
        match name:
            case "comment_id":
                return self._is_own_id(column)
            case "thread_id" | "parent_id":
                return not values or not {str(value).lower() for value in values} <= {"true", "false"}
            case "created_at":
                return self._is_time(column, values)
            case "kind" if words(column)[-1] == "type":
                kinds = {str(value).lower() for value in values}
                return bool(kinds & POST_KINDS and kinds & _REPLY_KINDS)
            case "title":
                return self._is_own_title(values)
            case "source":
                return self._is_source(column)
        return True

    def _is_own_id(self, column: str) -> bool:
        """Not if different comments share it, as they share a post's id."""
        if bare(column) == "submissionid" and not title_columns(self.names):
            return False
        if bare(column) == "postid" and (self.is_comment or self._is_ever_parent(column)):
            return False
        columns = self.found.columns
        threads = self._values(next((name for name in self._candidates("thread_id") if name != column), None))
        sources = self._values(next(iter(self._candidates("source")), None))
        rows = zip(
            self._values(column),
            sources,
            threads,
            *(self._values(columns.get(name)) for name in ("text", "author", "created_at")),
            strict=True,
        )
        rows_with_id = [tuple(map(str, row)) for row in rows if not is_null(row[0])]
        ids, ids_in_threads = ({row[:length] for row in rows_with_id} for length in (2, 3))
        comments = len({(*row[:2], row[3]) for row in rows_with_id})
        # A second text for an id is an edit, unless its author, time or thread differs too.
        if "author" in columns or "created_at" in columns or any(threads):
            comments = min(comments, len({(*row[:3], *row[4:]) for row in rows_with_id}))
        else:
            comments //= 2
        if len(ids) >= 0.9 * comments:
            return True
        if len(ids_in_threads) >= comments:
            self.found.ids_restart = True
            self.found.notes.append(f"Each thread counts {column} anew, so ids are stored as THREAD/ID.")
            return True
        self.found.notes.append(f"Different comments share a value of {column}, so it is not their id.")
        return False

    def _is_ever_parent(self, column: str) -> bool:
        """Whether a row's parent can be the post in `column`."""
        parents = map(str, self._values(self.found.columns.get("parent_id")))
        return any(
            parent.endswith(f"t3_{post}") or parent == str(post)
            for parent, post in zip(parents, self._values(column), strict=True)
            if post
        )

    def _is_own_title(self, titles: list[Any]) -> bool:
        """Not if it is the title of the post or video that the row comments on."""
        if "title" in self.shape.columns or "kind" in self.found.columns:
            return True
        repeats = 2 * len(set(map(str, titles))) <= len(titles) and len(titles) > 1
        return not ("text" in self.chosen or self.is_comment or (repeats and "thread_id" not in self.found.columns))

    def _is_source(self, column: str) -> bool:
        """Not if it names the app that each comment was written with."""
        columns = self.found.columns
        sources = [as_name(value) or "" for value in self._values(column)]
        ids, threads, parents = (self._ids(columns.get(name)) for name in ("comment_id", "thread_id", "parent_id"))
        source_of = dict(zip(ids, sources, strict=True))
        ids_need_it = _spans_sources(ids, sources)
        splits_threads = _spans_sources(threads, sources) or any(
            parent and source_of.get(parent, source) != source for parent, source in zip(parents, sources, strict=True)
        )
        if (
            any(map(_CLIENT_APP.search, sources))
            or len(set(sources)) > _MOST_SOURCES
            or (splits_threads and not ids_need_it)
        ):
            self.found.notes.append(
                f"{column} seems not to say where the data came from. If it does, pass --column source={column}."
            )
            return False
        return True

    def _ids(self, column: str | None) -> list[str | None]:
        with suppress(Unusable):
            return list(map(identifier, self._values(column)))
        return list(map(as_name, self._values(column)))

    def _is_time(self, column: str, values: list[Any]) -> bool:
        if any(re.search(r"\bago\b", str(value)) for value in values):
            self.found.notes.append(f"{column} holds times such as '2 days ago', which name no day.")
            return False
        if not values:
            self.found.notes.append(f"{column} is empty in the first rows, and is not read.")
        return bool(values) and (bare(column) not in ("dt", "ds", "day") or self._holds_times(column))

    def _holds_times(self, column: str) -> bool:
        """A small number could be a spreadsheet's date, but is more likely a count."""
        values = self._filled(column)[:20]
        return bool(values) and all(len(str(value)) >= 6 and _micros(value, True) for value in values)

    def _best_time(self, candidates: list[str]) -> str | None:
        """The first that can be read, or a more exact spelling of the same moments."""
        readable = [column for column in candidates if any(_micros(value, True) for value in self._filled(column)[:20])]
        if not readable:
            return next(iter(candidates), None)
        same = [column for column in readable if self._same_moments(readable[0], column)]
        return max(same or readable[:1], key=lambda column: max(map(precision, self._filled(column)[:20])))

    def _same_moments(self, column: str, other: str) -> bool:
        pairs = [pair for pair in zip(self._values(column), self._values(other), strict=True) if not is_null(pair[0])]
        return any(
            all(abs(_micros(one, day_first) - _micros(two, day_first)) < _ZONES_DIFFER_BY for one, two in pairs[:20])
            for day_first in (True, False)
        )

    def _find_time_parts(self) -> None:
        found = self.found
        if not (date := found.columns.get("created_at")):
            parts = [matching(part, self.names) for part in ("year", "month", "day", "hour")]
            if all(parts[:3]) and "created_at" not in self.chosen:
                found.time_parts = [part[0] for part in parts if part]
                found.columns["created_at"] = found.time_parts[0]
        elif not any(map(precision, self._filled(date))):
            clocks = matching("time", self.names, self.prefixes)
            if clocks and any(re.match(r"\s*\d\d?:\d\d", str(value)) for value in self._filled(clocks[0])):
                found.time_parts = [date, clocks[0]]


def _spans_sources(ids: list[str | None], sources: list[str]) -> bool:
    """Whether any id occurs under two sources."""
    pairs = {(found, source) for found, source in zip(ids, sources, strict=True) if found}
    return len(pairs) > len(set(filter(None, ids)))


def _micros(value: Any, day_first: bool) -> int:
    """0 if it is no time."""
    try:
        return to_micros(value, lambda _: day_first)
    except Unusable:
        return 0
