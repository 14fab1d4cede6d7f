"""Reads comments from a table or query in Spark's catalog.

Spark copies the wanted rows into Parquet files in the run's scratch folder. Each file is then read by one task (a
"unit"), like any table that a user supplies. Which column holds which field is inferred once, from a sample.

A "night" is a run of `threadsift nightly`, for which `request.catch_up` is true. It goes on from the table's high-water
mark, the newest day that the table has delivered.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from operator import or_
from typing import Self

import pyarrow as pa
from pydantic import Field, model_validator
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.connectors.catalog.frames import (
    FIRST_DAY,
    LAST_DAY,
    column,
    day_of,
    flattened,
    on_days,
    save_batches,
    save_parts,
    saved_batches,
)
from threadsift.connectors.file_source.previews import FilePreview, check_rows, log_previews, table_preview
from threadsift.connectors.file_source.readers import SHAPES
from threadsift.connectors.history.late_rows import late_days, save_day_counts
from threadsift.connectors.history.state import load_state, save_state
from threadsift.connectors.mappings.field_mapping import KnownMappings
from threadsift.connectors.mappings.table_units import TableUnit
from threadsift.connectors.records import Input, Record, Request, Source, Unit, describe_days
from threadsift.connectors.tabular.columns import find_column
from threadsift.connectors.tabular.expressions import is_column
from threadsift.connectors.tabular.formats.rows import numbered
from threadsift.connectors.tabular.formats.table import InputTable
from threadsift.connectors.tabular.input_rows import InputRows
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.reader import UserTableReader
from threadsift.connectors.tabular.sample import SAMPLE_ROWS
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.frames import collect_table
from threadsift.log import log
from threadsift.settings import Days

FORMAT = "Spark's catalog"


@dataclass(frozen=True)
class CopiedPart(TableUnit):
    """This unit reads one of the Parquet files into which Spark copied the wanted rows."""

    origin: str
    table: Input
    place: str
    sample_place: str

    @property
    def input(self) -> Input:
        """Returns the table that this file was copied from, with the source name that its rows are stored under."""
        return replace(self.table, source=self.source, is_source_chosen=bool(self.options.source))

    def read(self) -> Iterator[Record]:
        """Yields the file's rows in batches, as comments and rejects (rows that cannot be stored)."""
        table = InputTable(self.origin, FORMAT, lambda: numbered(saved_batches(self.place)))
        sample = next(numbered(saved_batches(self.sample_place)))
        rows = InputRows()
        rows.add(UserTableReader(table, self.options, self.default_source, SHAPES, self.known, sample))
        return rows.finish()


@dataclass(frozen=True)
class CatalogSample:
    """A sample holds the table's first rows, and the column mapping that was inferred from them."""

    rows: pa.Table
    reader: UserTableReader
    preview: FilePreview

    def columns(self, field: str) -> list[str]:
        """Returns the table's columns that a field is read from."""
        matches = (find_column(name, self.rows.column_names) for name in self.preview.columns.get(field, []))
        return list(filter(None, matches))


class Catalog(Source, TableOptions):
    """This source is a table or a query in Spark's catalog. `conf/catalog.toml` explains each setting."""

    table: str | None = Field(None, min_length=1)
    query: str | None = Field(None, min_length=1)
    late_days: int = Field(3, ge=0, le=3650)

    @model_validator(mode="after")
    def _check_table_or_query(self) -> Self:
        """Checks that exactly one of `table` and `query` is set."""
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self

    def estimate(self, request: Request) -> str:
        """Describes how many rows a run would read and from which days, for `--dry-run`. Spark counts them."""
        with self._explaining_errors(request):
            sample = self._sample(request)
            if not sample:
                return f"0 row(s) of {self._name(request)}"
            rows, days = self._rows_to_read(request, sample)
            return f"{rows.count():,} row(s) of {self._name(request)}{describe_days(days)}"

    def plan(self, request: Request) -> list[Unit]:
        """Copies the wanted rows into the scratch folder, and returns a unit for each file of the copy."""
        name = self._name(request)
        folder = f"{request.scratch}/catalog/{request.name}"
        with self._explaining_errors(request):
            sample = self._sample(request)
            if not sample:
                return []
            rows, days = self._rows_to_read(request, sample)
            log.info("Reading %s%s", name, describe_days(days))
            places = save_parts(_pruned_and_partitioned(rows, sample), folder)
        sample_place = f"{folder}/sample.parquet"
        save_batches(sample_place, sample.rows.schema, sample.rows.combine_chunks().to_batches())

        # A table that is read whole gets a new version on each run, as a rewritten file does. Its entries in the table
        # `input_rows` then replace the earlier ones, and do not pile up night after night.
        table_input = self._input(request, None if days else fingerprint(folder))
        known = KnownMappings(of_input=(sample.reader.settled.mapping,))
        origin = name + describe_days(days)
        options = self.table_options()
        return [
            CopiedPart(options, request.name, origin, table_input, place, sample_place, known=known) for place in places
        ]

    def stored(self, request: Request, units: list[Unit]) -> None:
        """Saves the table's high-water mark: the newest day that it has delivered.

        A run for chosen days leaves the mark as it is. The exception is the first night, which sets it to the first of
        those days.
        """
        save_day_counts(request)
        state = load_state(request.state)
        name = self._name(request)
        reached = self._newest_delivered_day(request)
        if request.days == Days():
            reached = max(filter(None, (reached, request.newest.get(name))), default=None)
        elif request.catch_up and not state.reached:
            reached = request.days.first
        if reached:
            state.reached = {name: min(reached, datetime.now(UTC).date())}
            state.cursors["settings"] = self._settings_key
            save_state(request.state, state)

    @property
    def _settings_key(self) -> str:
        """Returns a fingerprint of the settings under which the high-water mark holds."""
        return fingerprint(self.table, self.query, self.table_options().model_dump_json(exclude_defaults=True))

    def _input(self, request: Request, version: str | None) -> Input:
        options = fingerprint(self.table, self.query, self.digest)
        return Input(self._name(request), version, options, source=self.source or request.name)

    def _name(self, request: Request) -> str:
        """Returns the name to show and store. A query's text is kept out of it, since it may name people."""
        return self.table or f"query {request.name}"

    def _newest_delivered_day(self, request: Request) -> date | None:
        """Returns the newest day that the table has delivered with these settings, if any."""
        state = load_state(request.state)
        if state.cursors.get("settings") != self._settings_key:
            return None
        return state.reached.get(self._name(request))

    def _frame(self, request: Request, first_day: date | None = None) -> DataFrame:
        """Returns the table's or the query's rows, flattened. `first_day` fills the query's `:first_day`."""
        assert request.spark
        if self.table:
            return flattened(request.spark().table(self.table))
        # As a subquery it cannot be a command, which Spark would carry out at once.
        query = f"SELECT * FROM (\n{str(self.query).rstrip().rstrip(';')}\n)"
        return flattened(request.spark().sql(query, {"first_day": first_day or FIRST_DAY}))

    def _sample(self, request: Request) -> CatalogSample | None:
        """Reads the first rows, then infers and checks how to read them. Returns None if the table is empty.

        It samples the whole table and not the night's rows, which may be too few to show what each column holds.
        """
        name = self._name(request)
        frame = self._frame(request)
        duplicates = [column_name for column_name in frame.columns if frame.columns.count(column_name) > 1]
        if duplicates:
            raise ThreadsiftError(f"{name} has more than one column named {duplicates[0]!r}.")
        rows = collect_table(frame.limit(SAMPLE_ROWS))
        if not len(rows):
            return None
        table = InputTable(name, FORMAT, lambda: numbered(rows.combine_chunks().to_batches()))
        known = request.known_mappings(self._input(request, None))
        reader = UserTableReader(table, self.table_options(), request.name, SHAPES, known)
        sample = CatalogSample(rows, reader, table_preview(reader))
        if not sample.columns("created_at"):
            raise ThreadsiftError(f"{name} has no column of times. Name one with columns.created_at.")
        log_previews([sample.preview])
        check_rows(sample.preview)
        return sample

    def _rows_to_read(self, request: Request, sample: CatalogSample) -> tuple[DataFrame, Days | None]:
        """Returns the rows to read and their days. The days are None if the rows are the whole table."""
        has_chosen_days = request.days != Days()
        is_catching_up = request.catch_up and not has_chosen_days
        days = request.days
        reached = self._newest_delivered_day(request)
        if reached and is_catching_up:
            days = Days(first=reached - timedelta(self.late_days))
        whole_table = self._frame(request)
        late_ranges = self._late_days(request, sample, whole_table, days) if is_catching_up else []
        if days == Days():
            return whole_table, None
        reason = _why_days_cannot_be_selected(whole_table, sample)
        if reason:
            log.warning("All of %s is read each time, because %s.", self._name(request), reason)
            return whole_table, None

        frame = self._frame(request, late_ranges[0].first if late_ranges else days.first)
        time_column = sample.columns("created_at")[0]
        _report_rows_without_time(request, frame, time_column)
        is_wanted = reduce(or_, (on_days(frame, time_column, day_range) for day_range in (days, *late_ranges)))
        if not has_chosen_days:
            for edit_time_column in sample.columns("observed_at"):
                is_wanted |= on_days(frame, edit_time_column, days)
        return frame.where(is_wanted), days

    def _late_days(self, request: Request, sample: CatalogSample, whole_table: DataFrame, days: Days) -> list[Days]:
        """Returns the ranges of days before `days` whose number of rows has changed since the last night.

        Counting scans the whole time column. It is skipped for a query with `:first_day`, which is taken as a sign that
        such a scan would cost too much.
        """
        if ":first_day" in (self.query or ""):
            return []
        time_column = sample.columns("created_at")[0]
        by_day = whole_table.groupBy(day_of(whole_table, time_column).alias("day")).count()
        rows = by_day.where(F.col("day").between(FIRST_DAY, LAST_DAY)).collect()
        counts = {row["day"]: row["count"] for row in rows}
        return late_days(request, self._name(request), counts, days.first or date.min)

    @contextmanager
    def _explaining_errors(self, request: Request) -> Iterator[None]:
        """Turns Spark's errors about the table or query into errors of one line."""
        # Spark 4 would log the JVM's stack as well.
        logging.getLogger("SQLQueryContextLogger").disabled = True
        try:
            yield
        except AnalysisException as error:  # Its further lines are the query or its plan.
            raise ThreadsiftError(f"Cannot read {self._name(request)}: {str(error).strip().splitlines()[0]}") from error


def _report_rows_without_time(request: Request, frame: DataFrame, time_column: str) -> None:
    """Counts the rows that no filter on days can find, and warns if there are any."""
    count = frame.where(F.isnull(column(time_column)) | ~on_days(frame, time_column, Days())).count()
    if count:
        request.counts["rows_without_time"] = count
        log.warning("%s row(s) have no usable %s. Only a run for all days reads them.", f"{count:,}", time_column)


def _why_days_cannot_be_selected(frame: DataFrame, sample: CatalogSample) -> str | None:
    """Returns the reason why the table must be read whole, or None if some of its days can be read by themselves."""
    if sample.reader.depends_on_parents:
        return "its replies lack a thread or a time of day, which their parents must supply"
    if not is_column(sample.reader.fields["created_at"]):
        return "its times are in several columns, or are computed"
    time_column = sample.columns("created_at")[0]
    comparable_rows = frame.limit(SAMPLE_ROWS).where(on_days(frame, time_column, Days())).count()
    if 2 * comparable_rows < len(sample.rows):
        return f"Spark cannot compare the times in {time_column}"
    return None


def _pruned_and_partitioned(rows: DataFrame, sample: CatalogSample) -> DataFrame:
    """Keeps only the columns that are used, and puts rows that must be compared with each other in one partition."""
    if sample.columns("comment_id"):  # Without ids, any column may be what tells two rows apart.
        used: set[str] = set()
        for field in sample.preview.columns:
            used.update(sample.columns(field))
        rows = rows.select(*(column(name) for name in rows.columns if name in used))
    if sample.reader.depends_on_parents:
        return rows.repartition(1)

    # Rows are partitioned by the first of these fields that has a value, so that copies of a row stay together.
    key_fields = ["comment_id", "text", "title"]
    # A reply must be in its parent's partition if the times are too rounded to order the two, or if it names its parent
    # by a `reply_key` and not by an id.
    needs_parents = sample.columns("parent_id") and (sample.reader.has_coarse_times or sample.columns("reply_key"))
    if needs_parents:
        key_fields.insert(0, "thread_id")
    key_columns: list[str] = []
    for field in key_fields:
        key_columns += sample.columns(field)
    return rows.repartition(F.coalesce(*(column(name).cast("string") for name in key_columns)))
