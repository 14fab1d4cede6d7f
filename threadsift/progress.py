"""Logs how many rows a long step has done, and the time left.

Spark tells the driver nothing of a task until it ends. So each task keeps its count in a small file of the run's
scratch folder, which the driver reads.
"""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from pyspark import TaskContext

from threadsift import storage
from threadsift.log import log

LOG_SECONDS = 10  # The shortest time between two log lines.
SAVE_SECONDS = 2  # The shortest time between two writes of a running task's count.


class Done(NamedTuple):
    """A count of the rows and the work that a task or a step has done so far."""

    rows: int = 0
    work: float = 0  # In the unit of `Meter.total`.


@dataclass(frozen=True)
class Meter:
    """A progress counter for one Spark step. Each task writes its count to a file, and the driver sums the files."""

    folder: str | None  # Without a folder, nothing is counted.
    total: float  # The step's work: its rows or, where those are not known, another measure such as its bytes.

    @staticmethod
    def of(scratch: str | None, total: float) -> "Meter":
        """Returns a meter with a new folder inside the run's scratch folder."""
        folder = f"{scratch}/progress/{uuid.uuid4().hex}" if scratch else None
        return Meter(folder, total)

    @contextmanager
    def task(self) -> Iterator[Callable[[int, float], None]]:
        """Yields a function that adds rows and work to this task's count."""
        done = Done()
        saved_at = time.monotonic()
        task = TaskContext.get()
        partition = task.partitionId() if task else 0  # A task that is tried again overwrites its first count.

        def add(rows: int, work: float) -> None:
            nonlocal done, saved_at
            done = Done(done.rows + rows, done.work + work)
            if time.monotonic() - saved_at >= SAVE_SECONDS:
                self._save_count(partition, done)
                saved_at = time.monotonic()

        yield add
        self._save_count(partition, done)

    def counted(self, batches: Iterable[pa.Table], rows_in: Callable[[pa.Table], int] = len) -> Iterator[pa.Table]:
        """Yields all of a task's batches and counts their rows, for a step whose work is measured in rows."""
        with self.task() as add:
            for batch in batches:
                rows = rows_in(batch)
                add(rows, rows)
                yield batch

    def _save_count(self, partition: int, done: Done) -> None:
        """Writes a task's count to the file of its Spark partition. A write that fails is ignored."""
        if self.folder:
            with suppress(OSError):
                storage.write_bytes(f"{self.folder}/{partition}", json.dumps(done).encode())

    def done(self) -> Done:
        """Returns the sum of all tasks' counts, or zero if one of them cannot be read just now."""
        counts = []
        with suppress(OSError, ValueError):  # A task may be replacing its file at this moment.
            paths = storage.list_files(self.folder) if self.folder else []
            counts = [json.loads(storage.read_bytes(path)) for path in paths]
        return Done(sum(rows for rows, _ in counts), sum(work for _, work in counts))


@dataclass
class LocalMeter:
    """A progress counter for a step that runs in this process. The step updates `so_far` itself."""

    total: float
    so_far: Done = Done()  # noqa: RUF009

    def done(self) -> Done:
        """Returns the count so far, as `Meter.done` does, so that `progress` can take either kind of meter."""
        return self.so_far


@contextmanager
def progress(what: str, meter: Meter | LocalMeter | None = None) -> Iterator[None]:
    """Logs `what` is being done, and then logs its progress from a background thread until the block ends."""
    log.info("%s", what)
    started = time.monotonic()
    ended = threading.Event()

    def report() -> None:
        baseline_time = started
        baseline = Done()
        # The pause grows to a tenth of the time so far, so that a long step logs few lines.
        while not ended.wait(max(LOG_SECONDS, (time.monotonic() - started) / 10)):
            now = time.monotonic()
            done = meter.done() if meter else Done()
            if not meter or not done.rows:
                log.info("  %s so far", duration(now - started))
                continue
            work_a_second = (done.work - baseline.work) / (now - baseline_time)
            log.info("  %s", describe(done, meter.total, work_a_second))
            if not baseline.rows:  # From here on, the rate leaves out the step's start-up.
                baseline_time = now
                baseline = done

    reporter = threading.Thread(target=copy_context().run, args=[report], daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


def describe(done: Done, total: float, work_a_second: float) -> str:
    """Returns a progress line, such as "2,500 rows, 25%, about 30 s left"."""
    if work_a_second <= 0 or done.work >= total:
        return f"{done.rows:,} rows"
    seconds_left = (total - done.work) / work_a_second
    return f"{done.rows:,} rows, {done.work / total:.0%}, about {duration(seconds_left)} left"


def duration(seconds: float) -> str:
    """Returns a length of time as text, in seconds, minutes or hours."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
