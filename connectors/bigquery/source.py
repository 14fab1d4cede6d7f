"""Reads comments from BigQuery: a table through the Storage API, and a view or wildcard through a query's result.

A "night" is a run of `threadsift nightly`, for which `request.catch_up` is true. It goes on from each table's
high-water mark, and also reads "late days": earlier days whose number of rows has changed since the last night.
A "unit" is what one executor task reads, which here is one stream of the Storage API.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Self

from google.cloud import bigquery
from google.cloud.bigquery_storage_v1.types import ReadSession
from pydantic import Field, model_validator

from threadsift.connectors.bigquery import tables as fields
from threadsift.connectors.bigquery.client import LIMITS, explained, finish, rest_client, temporary_table
from threadsift.connectors.bigquery.day_counts import count_by_day, query_price
from threadsift.connectors.bigquery.filters import TableSelection
from threadsift.connectors.bigquery.settings import DatasetName, Service, TablePattern, size
from threadsift.connectors.bigquery.streams import RowReader, Stream, open_session
from threadsift.connectors.bigquery.tables import find_columns, find_tables
from threadsift.connectors.history.late_rows import late_days, save_day_counts
from threadsift.connectors.history.state import load_state, save_state
from threadsift.connectors.records import Input, Request, Source, Unit, describe_days
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.log import log
from threadsift.settings import Days

LONGEST_RESTRICTION = 10**6  # In bytes. With a longer row filter, a table is read by a query and not the Storage API.


@dataclass(frozen=True)
class Read:
    """A read is a selection of rows with its price in bytes. Nothing has been paid for it yet."""

    selection: TableSelection
    bytes: int
    session: ReadSession | None  # None if it takes a query.
    input: Input


class BigQuery(Source, Service):
    """This source is a set of BigQuery tables of comments and posts. `conf/bigquery.toml` explains each setting."""

    table: TablePattern = "fh-bigquery.reddit_comments.20*"
    post_tables: list[TablePattern] = Field(default_factory=list)
    columns: dict[str, str] = Field(default_factory=dict)
    post_columns: dict[str, str] = Field(default_factory=dict)
    communities: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    min_score: int | None = None
    max_score: int | None = None
    max_streams: int = Field(200, ge=1, le=1000)
    scratch_dataset: DatasetName | None = None
    late_days: int = Field(3, ge=0)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Checks that the score limits are in order, that mapped fields exist, and that no needed one is blank."""
        if self.min_score is not None and self.max_score is not None and self.min_score > self.max_score:
            raise ValueError("min_score is above max_score")
        needed = list(fields.ESSENTIAL_FIELDS)
        if self._filters_by_score:
            needed.append("score")
        if self.communities:
            needed.append("subreddit")
        for setting, mapping, known in (
            ("columns", self.columns, (*fields.COMMENT_FIELDS, "score", *fields.FURTHER_FIELDS)),
            ("post_columns", self.post_columns, (*fields.POST_FIELDS, *fields.FURTHER_FIELDS)),
        ):
            for field, column in mapping.items():
                if field not in known:
                    raise ValueError(f"{setting}.{field} is not one of {', '.join(known)}")
                if not column and field in needed:
                    raise ValueError(f"{setting}.{field} is needed, so it cannot be empty")
        return self

    @property
    def _filters_by_score(self) -> bool:
        return self.min_score is not None or self.max_score is not None

    def row_reader(self) -> RowReader:
        """Returns the function that turns rows into comments. The subclass knows which site the tables are from."""
        raise NotImplementedError

    def estimate(self, request: Request) -> str:
        """Describes how many bytes a run would read and whether `max_bytes` allows that, for `--dry-run`."""
        with self._client() as client:
            reads = self._plan_reads(client, request)
        if not reads:
            return "nothing to read: the tables are unchanged since they were stored, or none covers these days"
        total = _total_bytes(reads)
        verdict = "within" if total <= self.max_bytes else "so a run would be refused: that is above"
        parts = "".join(
            f"\n  {read.selection.tables.name}: {size(read.bytes)} {_describe_route(read)}" for read in reads
        )
        return f"about {size(total)}, {verdict} the {size(self.max_bytes)} of max_bytes{parts}"

    def plan(self, request: Request) -> list[Unit]:
        """Checks the cost, runs any queries that are needed, and returns a unit for each stream of rows."""
        units: list[Unit] = []
        with self._client() as client:
            reads = self._plan_reads(client, request)
            self._check_cost(_total_bytes(reads))
            if request.catch_up and request.days == Days():
                reads = self._with_late_days(client, request, reads)
            planned_bytes = _total_bytes(reads) + request.counts["bytes_queried"]
            self._check_cost(planned_bytes)
            spare_bytes = self.max_bytes - planned_bytes
            for read in reads:
                name = read.selection.tables.name
                log.info("Reading about %s of %s %s", size(read.bytes), name, _describe_route(read))
                session = read.session
                if session is None:
                    with self._explaining_errors(name):
                        result, billed_bytes = self._run_query(client, read.selection, read.bytes + spare_bytes)
                        request.counts["bytes_queried"] += billed_bytes
                        session = open_session(self, result, [], "", self.max_streams)
                    spare_bytes += read.bytes - billed_bytes
                    self._check_cost(session.estimated_total_bytes_scanned)
                request.counts.update(bytes_read=session.estimated_total_bytes_scanned, streams=len(session.streams))
                units += self._streams(request, read, session)
                if not session.streams:
                    log.info("No row of %s passes the filters", name)
                    request.empty.append(read.input)
        return units

    def stored(self, request: Request, units: list[Unit]) -> None:
        """Advances each table's high-water mark, which is the newest day that it has delivered.

        Only a night advances it, and only if no day was skipped, since a run by hand may have fetched some other year.
        """
        if not request.catch_up:
            return
        save_day_counts(request)
        state = load_state(request.state)
        today = datetime.now(UTC).date()
        for table in {*(unit.input for unit in units), *request.empty}:
            first_read = table.days.first if table.days else None
            high_water_mark = state.reached.get(table.name)
            skipped_days = first_read and high_water_mark and first_read > high_water_mark
            candidates = [day for day in (high_water_mark, first_read, request.newest.get(table.name)) if day]
            if candidates and not skipped_days:
                state.reached[table.name] = min(max(candidates), today)
        save_state(request.state, state)

    def _days_of(self, table: str, request: Request) -> Days:
        """Returns the days to read from a table.

        A night starts `late_days` before the table's high-water mark, however long ago that is. A table without a mark
        takes the oldest mark of the others.
        """
        reached = load_state(request.state).reached
        if not (request.catch_up and request.days == Days() and reached):
            return request.days
        return Days(first=reached.get(table, min(reached.values())) - timedelta(self.late_days))

    def _plan_reads(self, client: bigquery.Client, request: Request) -> list[Read]:
        """Returns the reads that are not yet stored. Asking about tables, dry runs and opening sessions are free."""
        reads = []
        for selection in self._selections(client, request):
            name = selection.tables.name
            table_input = self._input(selection)
            if request.is_stored(table_input):
                log.info("Passing over %s: it is unchanged since these days were stored", name)
                request.counts["tables_unchanged"] += 1
                continue
            with self._explaining_errors(name):
                reads.append(self._priced_read(client, selection, table_input))
        return reads

    def _with_late_days(self, client: bigquery.Client, request: Request, reads: list[Read]) -> list[Read]:
        """Returns the reads, each extended by the earlier days whose number of rows changed since the last night."""
        widened = []
        for read in reads:
            spare_bytes = self.max_bytes - _total_bytes(reads) - request.counts["bytes_queried"]
            with self._explaining_errors(read.selection.tables.name):
                widened.append(self._widened_read(client, request, read, spare_bytes))
        return widened

    def _widened_read(self, client: bigquery.Client, request: Request, read: Read, spare_bytes: int) -> Read:
        """Returns the read with its late days, or unchanged if it has none or if counting would cost too much."""
        selection = read.selection
        name = selection.tables.name
        every_day = replace(selection, tables=find_tables(client, name, Days()), days=Days(), threads_of=None)
        counted = count_by_day(client, self, every_day, spare_bytes)
        if not counted:
            return read
        counts, billed_bytes = counted
        request.counts["bytes_queried"] += billed_bytes
        late_ranges = late_days(request, name, counts, selection.days.first or date.min)
        if not late_ranges:
            return read
        tables = find_tables(client, name, Days(late_ranges[0].first))
        return self._priced_read(client, replace(selection, tables=tables, late=late_ranges), read.input)

    def _selections(self, client: bigquery.Client, request: Request) -> Iterator[TableSelection]:
        """Yields what to read from the table of comments, and then from each table of posts."""
        days = self._days_of(self.table, request)
        with self._explaining_errors(self.table):
            tables = find_tables(client, self.table, days)
        comments = None
        if tables.members:
            needed = list(fields.COMMENT_FIELDS)
            if self._filters_by_score:
                needed.append("score")
            columns = find_columns(tables, needed, self.columns, "columns")
            comments = TableSelection(tables, columns, days, self.communities, self.min_score, self.max_score)
            yield comments
        else:
            log.warning("No table of %s is named for these days", self.table)
        for name in self.post_tables:
            days = self._days_of(name, request)
            with self._explaining_errors(name):
                tables = find_tables(client, name, days)
            if tables.members and (comments or not self._filters_by_score):
                columns = find_columns(tables, [*fields.POST_FIELDS], self.post_columns, "post_columns")
                # A post's vote score says nothing of its comments' scores. So under a score filter, the posts to read
                # are those that open the threads of the comments that pass.
                yield TableSelection(
                    tables, columns, days, self.communities, threads_of=comments if self._filters_by_score else None
                )

    def _priced_read(self, client: bigquery.Client, selection: TableSelection, table_input: Input) -> Read:
        """Prices a selection: by a dry run if it takes a query, and otherwise by opening its Storage session."""
        tables = selection.tables
        restriction = selection.restriction()
        if tables.needs_query or selection.threads_of or len(restriction.encode()) > LONGEST_RESTRICTION:
            sql, parameters = selection.query()
            table_count = len(tables.members)
            if selection.threads_of:
                table_count += len(selection.threads_of.tables.members)
            price = query_price(client, sql, bigquery.QueryJobConfig(query_parameters=parameters), table_count)
            return Read(selection, price, None, table_input)
        columns = sorted(set(selection.names.values()))
        session = open_session(self, tables.members[0].reference, columns, restriction, self.max_streams)
        return Read(selection, session.estimated_total_bytes_scanned, session, table_input)

    def _check_cost(self, needed: int) -> None:
        """Raises if `needed` bytes are above `max_bytes`. BigQuery has no cap of its own for Storage reads."""
        if needed > self.max_bytes:
            raise ThreadsiftError(
                f"This would read about {size(needed)} from BigQuery, above the {size(self.max_bytes)} that max_bytes "
                "allows. Choose fewer days with --from and --to, or raise max_bytes."
            )

    def _run_query(
        self, client: bigquery.Client, selection: TableSelection, cap: int
    ) -> tuple[bigquery.TableReference, int]:
        """Runs the query for at most `cap` bytes. Returns the table that holds its result, and the bytes billed."""
        sql, parameters = selection.query()
        config = bigquery.QueryJobConfig(query_parameters=parameters, maximum_bytes_billed=cap)
        if self.scratch_dataset:
            config.destination = temporary_table(client, self.scratch_dataset, []).reference
            config.write_disposition = bigquery.WriteDisposition.WRITE_TRUNCATE
        job = client.query(sql, config, job_retry=None, **LIMITS)
        finish(job, self)
        return job.destination, job.total_bytes_billed or 0

    def _streams(self, request: Request, read: Read, session: ReadSession) -> Iterator[Stream]:
        """Yields a unit for each stream of the session."""
        schema = session.arrow_schema.serialized_schema
        span = describe_days(read.selection.days)
        service = Service(project=self.project, emulator=self.emulator)
        for number, stream in enumerate(session.streams, 1):
            origin = f"{read.selection.tables.name}{span} (stream {number} of source {request.name})"
            yield Stream(origin, service, stream.name, schema, read.selection.names, read.input, self.row_reader())

    def _input(self, selection: TableSelection) -> Input:
        """Returns the input that a selection is recorded as, which decides whether it is already stored.

        The filters are part of its version: after they change, the table is read again and rows are added. The column
        mappings are its options: after they change, the rows that are read replace those stored before.
        """
        versions = [part.tables.version for part in (selection, selection.threads_of) if part]
        filters = sorted(self.communities), self.min_score, self.max_score, self.columns
        version = None if None in versions else fingerprint(selection.tables.name, versions, selection.names, filters)
        return Input(selection.tables.name, version, fingerprint(self.columns, self.post_columns), selection.days)

    @contextmanager
    def _client(self) -> Iterator[bigquery.Client]:
        with self._explaining_errors(self.table), closing(rest_client(self)) as client:
            yield client

    def _explaining_errors(self, table: str) -> AbstractContextManager[None]:
        """Turns Google's errors about reading `table` into errors with advice."""
        advice = (
            f"The account needs the roles BigQuery Job User and BigQuery Read Session User on {self.project}, "
            "and BigQuery Data Viewer on the dataset."
        )
        if table.startswith("fh-bigquery."):
            advice = (
                "The public fh-bigquery tables seem to be closed: set table to a copy of your own, or ingest dumps."
            )
        return explained(f"read {table}", advice)


def _total_bytes(reads: list[Read]) -> int:
    return sum(read.bytes for read in reads)


def _describe_route(read: Read) -> str:
    return "by a query" if read.session is None else f"in {len(read.session.streams):,} Storage stream(s)"
