"""Logs how far a long step has come."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from threadsift.log import log

PROGRESS_SECONDS = 10


@contextmanager
def progress(spark: SparkSession, what: str) -> Iterator[None]:
    """Say what is being done, and how far it has come while it lasts."""
    log.info("%s", what)
    started, done = time.monotonic(), threading.Event()
    tracker = spark.sparkContext.statusTracker()

    def report() -> None:
        while not done.wait(max(PROGRESS_SECONDS, (time.monotonic() - started) / 10)):
            stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
            tasks = "".join(f", {stage.numCompletedTasks} of {stage.numTasks} tasks done" for stage in stages)
            log.info("  %.0f s%s", time.monotonic() - started, tasks)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
