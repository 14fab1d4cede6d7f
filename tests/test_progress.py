import logging
import time

import pytest
from support.samples import random_dump, write_dump

from threadsift import progress
from threadsift.connectors.file_source.source import FileUnit, ReadProgress
from threadsift.connectors.files import streams
from threadsift.connectors.reddit import dumps
from threadsift.connectors.tabular.options import TableOptions
from threadsift.log import current_run, log, naming_run
from threadsift.progress import Done, Meter, describe


@pytest.mark.parametrize(
    ("done", "rate", "said"),
    [
        (Done(2_500, 250), 25, "2,500 rows, 25%, about 30 s left"),
        (Done(2_500, 400), 2, "2,500 rows, 40%, about 5 min left"),
        (Done(9, 100), 0.1, "9 rows, 10%, about 2.5 h left"),
        (Done(2_500, 0), 0, "2,500 rows"),
    ],
)
def test_progress_gives_rows_and_the_time_left(done, rate, said):
    assert describe(done, 1_000, rate) == said


def test_the_driver_logs_what_tasks_count_while_they_still_run(spark, tmp_path, monkeypatch):
    meter, seen, lines = Meter.of(str(tmp_path), 100), tmp_path / "seen", []

    def task(_):
        with meter.task() as add:
            add(10, 10)
            for _ in range(2_000):
                add(0, 0)
                time.sleep(0 if seen.exists() else 0.05)

    class Listener(logging.Handler):
        def emit(self, record):
            lines.append((current_run.get(), record.getMessage().strip()))
            if "20 rows" in record.getMessage():
                seen.touch()

    monkeypatch.setattr(progress, "LOG_SECONDS", 0.05)
    monkeypatch.setattr(log, "handlers", [Listener()])
    log.setLevel(logging.INFO)
    with naming_run("night"), progress.progress("Working", meter):
        spark.sparkContext.parallelize([1, 2], 2).foreach(task)
    assert any(run == "night" and line.startswith("20 rows, 20%, about ") for run, line in lines)


def test_reading_a_file_advances_by_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", 1_000)
    monkeypatch.setattr(dumps, "BATCH_BYTES", 1)
    (file,) = streams.find_files(str(write_dump(tmp_path / "dump", random_dump(0, comments=40))))
    reading = ReadProgress(FileUnit(TableOptions(), "own", file))
    steps = [reading.advance() for _ in reading.unit.read()]
    assert (max(steps), sum(steps)) == (1_000, reading.size)
