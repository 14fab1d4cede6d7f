"""Users' own tables as comments. `docs/guides/own-tables.md` says what happens without ids, threads or times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal

import msgspec
import webencodings
from pydantic import BaseModel, ConfigDict, field_validator

from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import MICROS, SOURCE_NAME, Comment, Reject, Unusable
from threadsift.connectors.reddit import dumps as reddit
from threadsift.connectors.tabular.columns import NAMES, check_chosen, match_columns, time_of_day_column
from threadsift.connectors.tabular.rows import Rows, no_text_column, table_rows
from threadsift.connectors.tabular.times import days_come_first, to_micros
from threadsift.errors import ThreadsiftError
from threadsift.settings import fingerprint

_SPELLINGS_OF_NULL = {"", "null", "none", "nan", "na", "n/a", "#n/a", "\\n"}


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str | None = None
    columns: dict[str, str] = {}
    encoding: str = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None

    @field_validator("source")
    @classmethod
    def _plain_name(cls, source: str | None) -> str | None:
        if source is not None and not SOURCE_NAME.fullmatch(source):
            raise ValueError("use up to 64 lower-case letters, digits, - and _")
        return source

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := columns.keys() - NAMES.keys():
            raise ValueError(f"{unknown.pop()} is not one of {', '.join(NAMES)}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        if not webencodings.lookup(encoding):
            raise ValueError("unknown; try utf-8, windows-1252 or utf-16le")
        return encoding


def source_name(name: str) -> str:
    """A file's name, or a cell, as the name of a source."""
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-_")[:64] or f"table-{fingerprint(name)}"


@dataclass
class OwnTable:
    file: InputFile
    options: TableOptions
    default_source: str

    def read(self) -> Iterator[tuple[int, Comment | Reject, dict[str, Any]]]:
        """Each row's line, its comment, and its cells by field."""
        for number, (line, row, cells) in enumerate(self._cells(), 1):
            try:
                yield line, row if isinstance(row, Reject) else self._comment(number, row, cells), cells
            except Unusable as error:
                yield line, Reject(line, str(error)), cells

    def _cells(self) -> Iterator[tuple[int, dict[str, Any] | Reject, dict[str, Any]]]:
        chosen = self.options.columns
        rows: Rows = table_rows(self.file, lambda names: match_columns(names, chosen))
        first = list(islice(rows, 1000))
        names = list(dict.fromkeys(name for _, row in first if isinstance(row, dict) for name in row))
        columns = match_columns(names, chosen)
        if names:
            check_chosen(self.file.place, chosen, columns)
            if "text" not in columns:
                raise no_text_column(self.file, names)
        clock, known = time_of_day_column(names, columns), set(names)
        for line, row in chain(first, rows):
            if isinstance(row, Reject):
                yield line, row, {}
                continue
            if not known.issuperset(row):  # JSON records need not all have the same keys.
                known.update(row)
                columns = match_columns(sorted(known), chosen) | columns
            cells = {field: row.get(name) for field, name in columns.items()}
            if clock and row.get(clock):
                cells["created_at"] = f"{cells['created_at']} {row[clock]}"
            yield line, row if columns.get("text") in row else Reject(line, "text is missing"), cells

    def _comment(self, number: int, row: dict[str, Any], cells: dict[str, Any]) -> Comment:
        if reddit.recognises(row) and not self.options.columns and not self.options.source:
            return self._reddit_comment(row)
        text = _string(cells["text"])
        text = text if text and text.strip() else None
        comment_id = identifier(cells["comment_id"]) if "comment_id" in cells else f"{number}-{fingerprint(text)[:12]}"
        if comment_id is None:
            raise Unusable("id is missing")
        thread_id, parent_id = identifier(cells.get("thread_id")), identifier(cells.get("parent_id"))
        kind, status = (_name(cells.get(field), "").lower() for field in ("kind", "status"))
        if text in ("[deleted]", "[removed]"):
            status, text = text[1:-1], None
        author, source = _name(cells.get("author"), ""), _name(cells.get("source"), self.default_source)
        observed = cells.get("observed_at")
        return Comment(
            source=self.options.source or source_name(source),
            comment_id=comment_id,
            thread_id=thread_id or comment_id,
            parent_id=parent_id,
            kind="post" if kind == "post" or (not kind and not parent_id and thread_id == comment_id) else "comment",
            community=_name(cells.get("community"), "") or None,
            # Without times, the order of the rows is their order in time.
            created_at=self._time(cells["created_at"]) if "created_at" in cells else number,
            status="deleted" if status == "deleted" else "removed" if status == "removed" else "visible",
            author=None if author in ("", "[deleted]") else author,
            text=text,
            url=_name(cells.get("url"), "") or None,
            observed_at=None if is_null(observed) else self._time(observed),
        )

    def _reddit_comment(self, row: dict[str, Any]) -> Comment:
        """A dump that was saved as a table."""
        try:
            item = msgspec.convert(row | {"_meta": None}, reddit.Item)
        except msgspec.ValidationError as error:
            raise Unusable(f"wrong type: {error}") from error
        item.created_utc = self._time(item.created_utc) / MICROS
        return reddit.to_comment(item)

    def _time(self, value: Any) -> int:
        if is_null(value):
            raise Unusable("time is missing")
        return to_micros(value, self._day_first)

    def _day_first(self, spelled: str) -> bool:
        if self._column_day_first is None:
            raise ThreadsiftError(
                f"{self.file.place}: {spelled} could be day/month or month/day. Pass --date-order dmy or mdy."
            )
        return self._column_day_first

    @cached_property
    def _column_day_first(self) -> bool | None:
        if self.options.date_order:
            return self.options.date_order == "dmy"
        return days_come_first(
            cells.get(field) for *_, cells in self._cells() for field in ("created_at", "observed_at")
        )


def is_null(value: Any) -> bool:
    return value is None or str(value).strip().lower() in _SPELLINGS_OF_NULL


def _string(value: Any) -> str | None:
    if isinstance(value, dict | list):
        raise Unusable("a cell holds a nested value")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None or value != value else str(value)


def _name(value: Any, default: str) -> str:
    return default if is_null(value) else (_string(value) or "").strip()


def identifier(value: Any) -> str | None:
    """An id as text. Programs that hold a column with blanks as floats write 17 as 17.0, and round long ids."""
    spelled = _name(value, "")
    whole = re.fullmatch(r"(\d+)\.0", spelled)
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", spelled) or (whole and int(whole[1][:20]) >= 2**53):
        raise Unusable("id was rounded to a float; export the column as text")
    return whole[1] if whole else spelled or None
