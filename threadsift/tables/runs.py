"""Keeps the state of a running job, and records each run in `runs`, whether it succeeds, fails or is killed."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import SparkSession

from threadsift import __version__
from threadsift.log import log, naming_run
from threadsift.schemas import RUNS
from threadsift.settings import Settings
from threadsift.spark import describe_failure, is_spark_asked_for, session, spark_context
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

_TIME_IN_RUN_ID = "%Y%m%dT%H%M%S"


@dataclass(slots=True)
class RunCounts:
    """These counts say what one run did. The first six have columns in `runs`, and the rest go into its `details`."""

    records_in: int = 0
    stored: int = 0
    duplicates: int = 0
    rejects: int = 0
    scored: int = 0
    flagged: int = 0
    updated: int = 0
    withdrawn: int = 0  # Stored rows that were taken out because their input was removed or read again.
    inputs_unchanged: int = 0
    days_changed: int = 0
    without_text: int = 0
    days_scored: int = 0
    days_of_other_model: int = 0
    days_analysed: int = 0
    incidents: int | None = None  # In the whole table, if it was updated.
    days_closed: int = 0
    erased: int = 0
    exported: int = 0
    days_exported: int = 0
    drawn: int = 0
    tables_repaired: int = 0
    rejected: Counter[str] = field(default_factory=Counter, metadata={"prefix": "rejected: "})
    left_out: Counter[str] = field(default_factory=Counter, metadata={"prefix": "left out as "})
    unread: Counter[str] = field(default_factory=Counter, metadata={"prefix": "unread: "})
    votes: Counter[str] = field(default_factory=Counter, metadata={"prefix": "votes_"})
    judge: Counter[str] = field(default_factory=Counter, metadata={"prefix": "judge_"})
    by_source: Counter[str] = field(default_factory=Counter, metadata={"prefix": ""})

    def flattened(self) -> dict[str, int]:
        """Returns every count by name, with a prefix on a counter's keys. A zero stays only if it has a column."""
        counts: dict[str, int] = {}
        for attribute in fields(self):
            value = getattr(self, attribute.name)
            if attribute.metadata:
                parts = {attribute.metadata["prefix"] + key: count for key, count in value.items()}
            else:
                parts = {attribute.name: value}
            counts |= {name: count for name, count in parts.items() if count or name in RUNS.names}
        return counts


@dataclass
class Run:
    """A run is one execution of a job on a warehouse, with its settings and what it has counted and timed so far."""

    job: str
    settings: Settings
    warehouse: Warehouse
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    run_id: str = ""
    model_id: str | None = None
    scratch: str | None = None  # Where a local Spark spills.
    counts: RunCounts = field(default_factory=RunCounts)
    timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.run_id = self.run_id or f"{self.started_at:{_TIME_IN_RUN_ID}}-{self.job}-{uuid.uuid4().hex[:8]}"

    @property
    def spark(self) -> SparkSession:
        """Returns the Spark session. It is started on first use, so a run with nothing to do needs no JVM."""
        return session(self.settings, self.scratch)

    @property
    def spark_context(self) -> SparkContext:
        """Returns the Spark context, for tasks that need no DataFrame. It is started on first use."""
        return spark_context(self.settings, self.scratch)

    @property
    def asks_for_spark(self) -> bool:
        """Returns whether Spark is running, or the user has said how it should run. If not, small jobs do without."""
        return is_spark_asked_for(self.settings)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        """Adds the seconds that the block takes to the step's entry in `timings`."""
        started = time.monotonic()
        yield
        self.timings[step] = round(self.timings.get(step, 0) + time.monotonic() - started, 2)


@dataclass(frozen=True)
class PastRun:
    """A past run is one row of the table `runs`."""

    run_id: str
    job: str
    started_at: datetime
    outcome: str
    error: str | None
    details: dict[str, int]


@contextmanager
def recorded(job: str, settings: Settings, warehouse: Warehouse) -> Iterator[Run]:
    """Yields a new run, and records it in `runs` when the block ends or fails."""
    run = Run(job, settings, warehouse)
    with naming_run(run.run_id):
        try:
            yield run
        except BaseException as error:
            record_failure(run, error)
            raise
        _record(run, "done", None)


def record_failure(run: Run, error: BaseException) -> None:
    """Records the run as failed, with the error's cause. If that cannot be written, it only logs a warning."""
    try:
        _record(run, "failed", describe_failure(error))
    except Exception as recording_error:  # A full disk fails this too. The run's own error is the one to report.
        log.warning("The failure could not be recorded in `runs`: %s", recording_error)


def started_at(run_id: str) -> datetime:
    """Returns the time at which a run started, which is the first part of its id."""
    return datetime.strptime(run_id.split("-")[0], _TIME_IN_RUN_ID).replace(tzinfo=UTC)


def record_killed(warehouse: Warehouse, run_id: str) -> None:
    """Records a run that was killed. All that is known of it is its id, which has the form TIME-JOB-RANDOM."""
    job_and_random = run_id.split("-", 1)[1]
    job, _, _ = job_and_random.rpartition("-")
    row = {
        "run_id": run_id,
        "job": job,
        "started_at": started_at(run_id),
        "outcome": "killed",
        "error": "It stopped without leaving a record.",
        "details": "{}",
    }
    _append(warehouse, row)


def past_runs(warehouse: Warehouse) -> list[PastRun]:
    """Returns the recorded runs, oldest first."""
    columns = [column.name for column in fields(PastRun)]
    runs = warehouse.table("runs").dataset().to_table(columns).sort_by("started_at").to_pylist()
    return [PastRun(**run | {"details": json.loads(run["details"])}) for run in runs]


def _record(run: Run, outcome: str, error: str | None) -> None:
    """Appends the run's row to `runs`, with its counts, its timings, and those settings that are safe to store."""
    counts = run.counts.flattened()
    row = {
        **counts,
        "run_id": run.run_id,
        "job": run.job,
        "started_at": run.started_at,
        "seconds": (datetime.now(UTC) - run.started_at).total_seconds(),
        "outcome": outcome,
        "error": error,
        "model_id": run.model_id,
        "details": json.dumps({name: count for name, count in counts.items() if name not in RUNS.names}),
        "timings": json.dumps(run.timings),
        # Spark properties and alerts' addresses can hold credentials, and sources and rules the names of people.
        "settings": run.settings.model_dump_json(exclude={"spark", "sources", "export", "alerts", "judge", "rules"}),
        "version": __version__,
    }
    _append(run.warehouse, row)


def _append(warehouse: Warehouse, row: dict[str, Any]) -> None:
    table = warehouse.table("runs")
    table.append(write_files([pa.Table.from_pylist([row], RUNS)], table.layout))
