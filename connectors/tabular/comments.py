"""Users' own tables as comments. `docs/guides/own-tables.md` says what happens without ids, threads or times."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import webencodings
from pydantic import BaseModel, ConfigDict, field_validator

from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.placeholders import Status
from threadsift.connectors.records import MICROS, SOURCE_NAME, Comment, Reject, Unusable
from threadsift.connectors.shape import Fields, Shape
from threadsift.connectors.tabular.cells import (
    as_author,
    as_name,
    as_text,
    identifier,
    is_deleted_account,
    is_null,
    is_true,
    optional_identifier,
)
from threadsift.connectors.tabular.columns import ALL_SYNONYMS, header_score
from threadsift.connectors.tabular.formats.rows import tables_in
from threadsift.connectors.tabular.formats.table import Cells, Row, Table
from threadsift.connectors.tabular.identity import ReplyLinks, SeenRows
from threadsift.connectors.tabular.layout import Layout
from threadsift.connectors.tabular.mapping import POST_KINDS, ColumnMapping
from threadsift.connectors.tabular.source_names import source_name
from threadsift.connectors.tabular.times import DAY, FIRST_REAL_TIME, UNDATED, TimeReader, precision
from threadsift.connectors.tabular.tools import PLAIN_TABLE, plain_comment
from threadsift.fingerprints import content_id, fingerprint

SAMPLE_ROWS = 1_000
_SIGNS_OF_A_ROW = ("text", "title", "comment_id", "created_at")
_NO_PARENT = ("0", "-1")
_CLASH = "id belongs to a different comment in an earlier row; --column comment_id= makes ids from the content"


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str | None = None
    columns: dict[str, str] = {}
    encoding: str | None = None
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
        if unknown := columns.keys() - ALL_SYNONYMS.keys():
            raise ValueError(f"{unknown.pop()} is not one of {', '.join(ALL_SYNONYMS)}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        if encoding and not webencodings.lookup(encoding):
            raise ValueError("unknown; try utf-8, windows-1252 or utf-16le")
        return encoding

    @property
    def digest(self) -> str:
        """A fingerprint of the options that say how rows are read. The source only says where they go."""
        return fingerprint(self.model_dump(include=set(TableOptions.model_fields) - {"source"}, exclude_defaults=True))

    def table_options(self) -> "TableOptions":
        """These alone, without the other settings of a source that has them."""
        return TableOptions(**self.model_dump(include=set(TableOptions.model_fields)))


class Reading(NamedTuple):
    line: int
    record: Comment | Reject
    cells: Cells  # By field.


def own_tables(
    file: InputFile, options: TableOptions, default_source: str, shapes: Sequence[Shape], most_lines: int | None = None
) -> Iterator["OwnTable"]:
    for table in tables_in(file, partial(header_score, chosen=options.columns), most_lines):
        yield OwnTable(table, options, default_source, shapes)


class OwnTable:
    def __init__(self, table: Table, options: TableOptions, default_source: str, shapes: Sequence[Shape]) -> None:
        self.place, self.format, self.options = table.place, table.format, options
        rows = [row for row in islice((table.sample or table.rows)(), SAMPLE_ROWS) if isinstance(row, Row)]
        self.layout = Layout(table.place, [row.cells for row in rows], shapes, options.columns)
        self.shape, self._is_whole = self.layout.shape, table.sample is None
        self._sample = [self.layout.mapping_of(row.cells).cells(row.cells) for row in rows]
        self.fields = {name for cells in self._sample for name in cells} | self.shape.ids_from.keys()
        if any(row.depth for row in rows):
            self.fields |= {"parent_id", "thread_id"}
        self.source = options.source or ("created_at" in self.fields and self.shape.source) or default_source
        ids = {as_name(cells.get("comment_id")) for cells in self._sample}
        self._no_parent = [spelling for spelling in _NO_PARENT if spelling not in ids]
        self._parents = {as_name(cells.get("parent_id")) for cells in self._sample}
        titles = list(filter(None, (as_name(cells.get("title")) for cells in self._sample)))
        self._titles_are_own = 2 * len(set(titles)) > len(titles)  # Not one thread's title on each of its rows.
        self._titles_mark_posts = self._titles_are_own and len(titles) < len(rows)
        self._communities: dict[str, str] = {}
        self._times = TimeReader(self.place, options.date_order, self._all_times)
        sampled_times = (self._times.optional(cells.get("created_at")) for cells in self._sample)
        self._first_time = cache(lambda: next(filter(None, sampled_times), None))
        self._own_fields = self.shape.columns.keys() - ALL_SYNONYMS.keys()
        # A dump has about a hundred columns, and turning them into Python's values is most of the work.
        is_flat_dump = self.shape.rules and "comment_id" in self.fields and not any(row.depth for row in rows)
        self._rows = partial(table.rows_of, self.layout.used_names()) if table.rows_of and is_flat_dump else table.rows

    def _all_times(self) -> Iterator[Any]:
        for row in self._rows():
            if isinstance(row, Row):
                cells = self.layout.mapping_of(row.cells).cells(row.cells)
                yield from (cells.get("created_at"), cells.get("observed_at"))

    def read(self, seen: SeenRows, most_rows: int | None = None) -> Iterator[Reading]:
        """`seen` holds the rows of the same input's earlier tables."""
        links = None
        if self.needs_links:
            records = (reading.record for reading in self._readings(SeenRows(), most_rows))
            links = ReplyLinks((record for record in records if isinstance(record, Comment)), self._has_only_dates)
        seen_at = None if most_rows else self._time_of_observation()
        for reading in self._readings(seen, most_rows):
            line, record, cells = reading
            if isinstance(record, Comment):
                if "comment_id" in cells and record.source != self.shape.source and seen.clashes(record):
                    reading = Reading(line, Reject(line, _CLASH), cells)
                elif links:
                    links.settle(record)
                if record.status == "visible" and record.observed_at is None:
                    record.observed_at = seen_at if record.created_at >= FIRST_REAL_TIME else UNDATED
                if is_deleted_account(cells.get("author")):
                    record.author_observed_at = record.observed_at or record.created_at
            yield reading

    def _time_of_observation(self) -> int | None:
        """Where a file has no column for it, its newest time stands for when its rows were observed."""
        if "observed_at" in self.fields or self.shape.rules or not self._is_whole or "created_at" not in self.fields:
            return None
        tomorrow = time.time() * MICROS + DAY  # One row with a wrong year must not outrank every later file.
        times = filter(None, map(self._times.optional, self._all_times()))
        return max((found for found in times if found < tomorrow), default=None)

    @property
    def _has_only_dates(self) -> bool:
        return not any(precision(cells.get("created_at")) for cells in self._sample)

    @property
    def depends_on_parents(self) -> bool:
        """Whether a reply's thread or time can depend on a parent from an earlier day."""
        replies = [cells for cells in self._sample if self._parent_id(cells)]
        lacks_threads = "thread_id" not in self.fields or any(is_null(cells.get("thread_id")) for cells in replies)
        return "parent_id" in self.fields and (lacks_threads or self._has_only_dates)

    def _parent_id(self, cells: Cells) -> str | None:
        parent_id = optional_identifier(cells.get("parent_id"))
        return None if parent_id in self._no_parent else parent_id

    @property
    def needs_links(self) -> bool:
        """Following reply links takes a second pass, which a table with threads and exact times can do without."""
        if "parent_id" not in self.fields:
            return False
        lacks_threads = any(
            is_null(cells.get("thread_id")) and (not self.shape.rules or cells.get("parent_id"))
            for cells in self._sample
        )
        times = [cells.get("created_at") for cells in self._sample]
        whole_minutes = sum((self._times.optional(time) or 0) % (60 * MICROS) == 0 for time in times)
        return (
            lacks_threads
            or "thread_id" not in self.fields
            or 2 * whole_minutes > len(times)
            or not all(map(precision, times))
        )

    def _readings(self, seen: SeenRows, most_rows: int | None) -> Iterator[Reading]:
        enclosing: list[Comment | None] = []  # The records that the next one may be nested in.
        previous_time = None
        for number, row in enumerate(islice(self._rows(), most_rows), 1):
            if isinstance(row, Reject):
                yield Reading(row.line, row, {})
                continue
            mapping = self.layout.mapping_of(row.cells)
            cells = mapping.cells(row.cells)
            if self.shape is not PLAIN_TABLE and not self._apply_shape(cells):
                continue
            del enclosing[row.depth :]
            record: Comment | Reject
            try:
                fields = self._fields(row, number, mapping, cells, enclosing[-1] if enclosing else None)
                fields.comment_id = fields.comment_id or _id_from_content(fields, row, seen)
                if fields.created_at >= FIRST_REAL_TIME:
                    previous_time = fields.created_at
                elif nearby_time := previous_time or self._first_time():
                    fields.created_at = nearby_time if self._is_whole else 0  # A catalog's rows have no order.
                    fields.observed_at = fields.observed_at or UNDATED
                record = (self.shape.rules or plain_comment)(fields)
            except Unusable as error:
                record = Reject(row.line, str(error))
            enclosing.append(record if isinstance(record, Comment) else None)
            yield Reading(row.line, record, cells)

    def _apply_shape(self, cells: Cells) -> bool:
        """Blanks the cells that mean nothing in this shape. False if the record is no comment."""
        shape = self.shape
        for name in self._own_fields.intersection(cells):
            cells[name] = None if is_null(cells[name]) else cells[name]
        for name, pattern in shape.blanks.items():
            if re.fullmatch(pattern, str(cells.get(name)) if name in cells else ""):
                cells[name] = None
        for name, parts in shape.ids_from.items():
            values = [as_name(cells.get(part)) for part in parts.split()]
            cells.setdefault(name, content_id(*values) if all(values) else None)
        return not any(re.fullmatch(pattern, str(cells.get(name))) for name, pattern in shape.skips.items())

    def _fields(self, row: Row, number: int, mapping: ColumnMapping, cells: Cells, above: Comment | None) -> Fields:
        """`above` is the record that this one is nested in. The id is "" where the table has none."""
        if cells.get("text") is None and row.cells.keys().isdisjoint(map(mapping.columns.get, _SIGNS_OF_A_ROW)):
            raise Unusable("text is missing")
        needed = "comment_id"
        try:
            if (own_id := identifier(cells["comment_id"]) if "comment_id" in cells else "") is None:
                raise Unusable("id is missing")
            needed = "text"
            text = as_text(cells.get("text"))
            needed = "created_at"
            created_at = self._created_at(row, number, cells, above)
        except Unusable as error:
            raise Unusable(f"{error} (column {mapping.columns.get(needed, needed)})") from error
        thread_id, parent_id = optional_identifier(cells.get("thread_id")), self._parent_id(cells)
        is_own_thread = thread_id in (own_id, self.shape.post_prefix + own_id)
        if mapping.ids_restart:
            own_id, parent_id = f"{thread_id}/{own_id}", parent_id and f"{thread_id}/{parent_id}"
        if above:
            thread_id, parent_id = thread_id or above.thread_id, parent_id or above.comment_id
        if parent_id == own_id:
            parent_id = None
        title = as_name(cells.get("title"))
        if not is_null(kind := cells.get("kind")):
            is_post = is_true(kind) or str(kind).strip().lower() in POST_KINDS
        elif thread_id or parent_id:
            is_post = not parent_id and (is_own_thread or bool(title and self._titles_mark_posts))
        else:
            is_called_comment = self.shape.comment_prefix and self.shape.comment_prefix + own_id in self._parents
            is_post = bool(title or row.replies) or ("parent_id" in self.fields and not is_called_comment)
        community = as_name(cells.get("community")) or (above.community if above else None)
        source = None if self.options.source else as_name(cells.get("source"))
        return Fields(
            source=source_name(source) if source else self.source,
            comment_id=own_id,
            thread_id=thread_id,
            parent_id=parent_id,
            is_post=is_post,
            community=community and self._communities.setdefault(community.casefold(), community),
            created_at=created_at,
            observed_at=self._times.optional(cells.get("observed_at")),
            status=_status(cells, text),
            author=as_author(cells.get("author")),
            title=title if is_post or (self._titles_are_own and not text and not parent_id) else None,
            text=text,
            url=as_name(cells.get("url")),
            cells=cells,
        )

    def _created_at(self, row: Row, number: int, cells: Cells, above: Comment | None) -> int:
        """A nested record without a time takes its neighbours'. Otherwise the rows are in order of time."""
        if not is_null(value := cells.get("created_at")):
            return self._times.required(value)
        of_replies = (self.layout.mapping_of(reply).cells(reply).get("created_at") for reply in row.replies)
        if earliest := min(filter(None, map(self._times.optional, of_replies)), default=None):
            return earliest
        if above and above.created_at >= FIRST_REAL_TIME:
            return above.created_at + 1
        return number


def _id_from_content(fields: Fields, row: Row, seen: SeenRows) -> str:
    """The same in any order of rows. Rows that may be different comments with the same content are numbered."""
    created_at = fields.created_at if fields.created_at >= FIRST_REAL_TIME else None
    own_id = content_id(fields.thread_id, fields.parent_id, fields.author, created_at, fields.title, fields.text)
    if fields.author and precision(fields.cells.get("created_at")):
        return own_id
    return seen.numbered(own_id, row.cells if fields.author else None)


def _status(cells: Cells, text: str | None) -> Status:
    """A flag doesn't say who deleted a text that the export still holds, so that counts as a removal."""
    status, is_deleted = (as_name(cells.get("status")) or "").lower(), is_true(cells.get("deleted"))
    if status == "deleted" or (is_deleted and not text):
        return "deleted"
    return "removed" if status == "removed" or is_deleted or is_true(cells.get("removed")) else "visible"
