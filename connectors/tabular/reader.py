"""Reads one of a user's tables as comments, a batch at a time. `input_rows` then does what needs all the rows.

A shape describes one tool's exports, such as Discord's. A source is the name that comments are stored under. Times are
microseconds since 1970. A comment's `observed_at` is when that version of it was seen, so a later one replaces it.
`docs/guides/own-tables.md` says what happens to a table without ids or times.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.mappings.field_mapping import KnownMappings
from threadsift.connectors.mappings.shape import Shape
from threadsift.connectors.records import MICROS
from threadsift.connectors.tabular import cells
from threadsift.connectors.tabular.comments import Columns, as_comments, mapped_values, parsed_fields
from threadsift.connectors.tabular.date_order import DateOrder
from threadsift.connectors.tabular.expressions import evaluate
from threadsift.connectors.tabular.formats.rows import tables_in
from threadsift.connectors.tabular.formats.table import InputBatch, InputTable
from threadsift.connectors.tabular.identity import NO_ROW, copy_keys, enclosing_rows, with_ids
from threadsift.connectors.tabular.mapping import header_scorer, settle_mapping
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.sample import SAMPLE_ROWS, with_new_columns
from threadsift.connectors.tabular.source_names import source_name
from threadsift.connectors.tabular.times import DATE_ONLY, DAY, FIRST_REAL_TIME, UNDATED, precision, read_times
from threadsift.connectors.text.text_columns import null_where
from threadsift.errors import ThreadsiftError

_NO_PARENT = {"0", "-1"}  # As a parent's id, these mean that there is none, unless a row has such an id.
_ROWS_PER_CHANCE_MIDNIGHT = 500  # Up to one time in this many may look like a bare date because it falls on midnight.
_FIELDS_AFFECTING_TEXT = ("text", "title", "kind", "comment_id", "thread_id", "parent_id")


def user_table_readers(
    file: InputFile,
    options: TableOptions,
    default_source: str,
    shapes: Sequence[Shape],
    known: KnownMappings,
    is_preview: bool = False,
) -> Iterator["UserTableReader"]:
    """Yields a reader for each table in a file. Only a workbook has several, one for each sheet."""
    for table in tables_in(file, header_scorer(options, shapes, known), is_preview):
        yield UserTableReader(table, options, default_source, shapes, known)


class UserTableReader:
    """An instance reads one of the user's own tables: it decides the mapping, and turns batches into comment rows.

    The mapping holds the expression for each field of a comment, and is inferred from the table's first records. If
    `table` is only a part of a larger table, pass the `sample` that all parts share, so that they are read alike.
    """

    def __init__(
        self,
        table: InputTable,
        options: TableOptions,
        default_source: str,
        shapes: Sequence[Shape],
        known: KnownMappings,
        sample: InputBatch | None = None,
    ) -> None:
        self.table = table
        self.options = options
        self._shapes = shapes
        self._is_part = sample is not None
        self._batches = table.batches()
        self._first_batch = next(self._batches, InputBatch([], np.zeros(0, np.int64)))
        self.sample = self._first_batch.head(SAMPLE_ROWS) if sample is None else sample
        self.settled = settle_mapping(table.place, self.sample, options, shapes, known)
        self._sample_values = mapped_values(self.fields, self.sample)
        shape_source = self.settled.shape.source if self.fields.get("created_at") else None
        self.source = options.source or shape_source or default_source
        self._date_order = DateOrder(table.place, options.date_order, self.settled.mapping.date_order, self._all_times)
        sample_ids = cells.as_id(self._sample_values["comment_id"]).to_pylist()
        sample_reply_keys = self._sample_values["reply_key"].to_pylist()
        self._no_parent_ids = list(_NO_PARENT - {*sample_ids, *sample_reply_keys})
        self._community_spellings: dict[str, str] = {}  # The first spelling of each name, by its case-folded form.
        self._records_read = 0
        self._previous_time: int | None = None  # The last time of the previous batch.
        self._newest_time = 0

    @property
    def fields(self) -> dict[str, str]:
        """Returns the mapping's expression for each field."""
        return self.settled.mapping.fields

    @cached_property
    def has_only_dates(self) -> bool:
        """Tells whether no row of the sample has a time of day."""
        return bool((precision(self._sample_values["created_at"]) == DATE_ONLY).all())

    @property
    def has_coarse_times(self) -> bool:
        """Tells whether the times are so rounded that sorting by time may not put a reply after its parent."""
        times = self._sample_values["created_at"]
        is_whole_minute = read_times(times).micros.fill_null(0).to_numpy() % (60 * MICROS) == 0
        is_date_only = precision(times) == DATE_ONLY
        are_most_whole_minutes = 2 * is_whole_minute.sum() > len(times)
        has_bare_dates = is_date_only.sum() > len(times) // _ROWS_PER_CHANCE_MIDNIGHT
        return bool(are_most_whole_minutes or has_bare_dates)

    @property
    def depends_on_parents(self) -> bool:
        """Tells whether a reply's thread or time can depend on a parent from an earlier day."""
        is_reply = self._real_parents(cells.as_id(self._sample_values["parent_id"])).is_valid()
        threads_of_replies = self._sample_values["thread_id"].filter(is_reply)
        lacks_threads = not self.fields.get("thread_id") or threads_of_replies.null_count > 0
        return bool(self.fields.get("parent_id") and (lacks_threads or self.has_only_dates))

    @property
    def time_of_observation(self) -> int | None:
        """Returns the newest time read so far, which stands for when the rows were observed if no column says so.

        Returns None if the mapping or the shape's rules take care of that, or if this is only a part of a table.
        """
        if self.fields.get("observed_at") or self.settled.shape.rules or self._is_part:
            return None
        return self._newest_time or None

    def check(self) -> None:
        """Raises an error with the questions about the mapping that the user has to answer, if there are any."""
        if self.settled.questions:
            raise ThreadsiftError(f"{self.table.place}: {' '.join(self.settled.questions.values())}")

    def batches(self) -> Iterator[InputBatch]:
        """Yields the table's batches, and extends the mapping when one fills a new column. Call it only once."""
        for batch in chain([self._first_batch], _read_ahead(self._batches)):
            if not self._is_part:
                self._map_new_columns(batch)
            yield batch

    def _map_new_columns(self, batch: InputBatch) -> None:
        """Decides the mapping again if the batch has values in columns that were empty or absent so far."""
        wider_sample = with_new_columns(self.sample, batch)
        if wider_sample:
            known = KnownMappings(of_input=(self.settled.mapping,), keeps_choices=True)
            self.sample = wider_sample
            self.settled = settle_mapping(self.table.place, wider_sample, TableOptions(), self._shapes, known)

    def rows(self, batch: InputBatch) -> tuple[Columns, Columns]:
        """Returns a comment row for each record of the batch, and the raw values of the mapping's expressions.

        Batches must be passed in order. Besides a comment's fields, the rows have the columns that `InputRows` needs.
        """
        self.check()
        values = mapped_values(self.fields, batch)
        date_order = self._update_date_order(values)
        rows = parsed_fields(values, self.fields, batch, date_order)
        rows["parent_id"] = self._real_parents(rows["parent_id"])
        enclosing = enclosing_rows(rows, batch.depths)
        is_nested = enclosing != NO_ROW
        names_parent = np.array(rows["parent_id"].is_valid())
        # These columns describe the rows as the table gave them, before `with_ids` fills in what they lack.
        added = {
            "source": self._sources(values["source"]),
            "copy_key": copy_keys(rows, values["created_at"], batch),
            "has_own_id": rows["comment_id"].is_valid(),
            "inherits_thread": pc.and_(rows["thread_id"].is_null(), is_nested),
            # For a nested row that names no parent, this says how many rows back the enclosing one is.
            "rows_above": pa.array(np.arange(len(batch)) - enclosing, mask=~is_nested | names_parent),
        }
        rows = as_comments(with_ids(rows, enclosing), self.settled.shape)
        added["community"] = self._first_spellings(rows["community"])
        return rows | added | self._filled_times(rows, batch), values

    def texts(self, batch: InputBatch) -> pa.Array:
        """Returns each record's text as it would be stored, whatever else is wrong with the record."""
        fields = {name: self.fields[name] for name in _FIELDS_AFFECTING_TEXT if name in self.fields}
        rows = parsed_fields(mapped_values(fields, batch), fields, batch, date_order=None)
        return as_comments(rows, self.settled.shape)["text"]

    def _update_date_order(self, values: Columns) -> str | None:
        """Learns from a batch's times whether days or months come first, notes it in the mapping and returns it."""
        self._date_order.note(pa.concat_arrays([values["created_at"], values["observed_at"]]).drop_null())
        mapping = msgspec.structs.replace(self.settled.mapping, date_order=self._date_order.value)
        self.settled = replace(self.settled, mapping=mapping)
        return mapping.date_order

    def _real_parents(self, parent_ids: pa.Array) -> pa.Array:
        """Returns the parent ids with NULL for those, such as 0, that mean that there is no parent."""
        return null_where(parent_ids, cells.is_among(parent_ids, self._no_parent_ids))

    def _sources(self, values: pa.Array) -> pa.Array:
        """Returns each row's source: the user's choice, or else the row's own value, or else the table's source."""
        if self.options.source or not self.fields.get("source"):
            return pa.repeat(self.source, len(values))
        return cells.map_distinct(cells.as_name(values), source_name).fill_null(self.source)

    def _first_spellings(self, communities: pa.Array) -> pa.Array:
        """Returns each community as it was first spelled in the table, so that names differing in case are one."""
        return cells.map_distinct(communities, lambda name: self._community_spellings.setdefault(name.casefold(), name))

    def _filled_times(self, rows: Columns, batch: InputBatch) -> Columns:
        """Returns `created_at` and `observed_at` with their gaps filled.

        A row without a time takes that of the row before it, and counts as observed at `UNDATED`, before any real time.
        Until the table has shown any time, only `created_at` is returned. It then holds each row's number, as a time on
        1970-01-01, which keeps the rows in order.
        """
        row_numbers = self._next_row_numbers(batch)
        times = rows["created_at"].fill_null(0).to_numpy()
        is_dated = times >= FIRST_REAL_TIME
        # Future times are ignored, or one row with a wrong year would make this table seem newer than every later file.
        tomorrow = time.time() * MICROS + DAY
        self._newest_time = int(times[times < tomorrow].max(initial=self._newest_time))
        first_time = int(times[is_dated][0]) if is_dated.any() else None
        time_before_batch = self._previous_time or first_time
        if not time_before_batch:
            return {"created_at": pa.array(np.minimum(row_numbers, UNDATED))}
        filled = pc.fill_null_forward(pa.array(times, mask=~is_dated)).fill_null(time_before_batch)
        self._previous_time = filled[-1].as_py() if len(filled) else time_before_batch
        # A part comes from a table of Spark's catalog, whose rows have no order, so none has a row before it.
        created_at = pc.if_else(is_dated, times, 0) if self._is_part else filled
        observed_at = pc.if_else(is_dated, rows["observed_at"], rows["observed_at"].fill_null(UNDATED))
        return {"created_at": created_at, "observed_at": observed_at}

    def _next_row_numbers(self, batch: InputBatch) -> np.ndarray:
        """Returns the number of each record within the table, from 1, and counts the batch as read.

        A line that could not be parsed (a reject) also uses up a number.
        """
        rejects_before = np.searchsorted([reject.line for reject in batch.rejects], batch.lines)
        numbers: np.ndarray = self._records_read + np.arange(1, len(batch) + 1) + rejects_before
        self._records_read += len(batch) + len(batch.rejects)
        return numbers

    def _all_times(self) -> Iterator[pa.Array]:
        """Reads the table again from its start, and yields the unparsed time columns of each batch."""
        expressions = {name: self.fields.get(name, "") for name in ("created_at", "observed_at")}
        for batch in self.table.batches():
            yield from evaluate(expressions, batch).values()


def _read_ahead(batches: Iterator[InputBatch]) -> Iterator[InputBatch]:
    """Yields the batches, parsing the next one in another thread while the caller works on the current one."""
    with ThreadPoolExecutor(1) as pool:
        next_batch = pool.submit(next, batches, None)
        while (batch := next_batch.result()) is not None:
            next_batch = pool.submit(next, batches, None)
            yield batch
