"""Which input gave which rows, so that a wrong reading can be undone.

The table `input_rows` lists the comments of each reading. It is added to before `comments` is committed and trimmed
after, so a run that is killed in between can only make a later removal keep a row too many.
"""

from collections.abc import Collection

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.schemas import INPUT_ROWS
from threadsift.settings import fingerprint
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import Table
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.lineage import Reading
from threadsift.tables.reading import only, read_files
from threadsift.tables.runs import Run
from threadsift.tables.writing import write_files, write_frame

FORMAT_1_READING = Reading("", "format 1", None, None)  # Stands for all that was stored before inputs were listed.
_CLAIMS = only(INPUT_ROWS, "reading_id", *KEY)


def input_id(reading: Reading) -> str:
    return fingerprint(reading.source_name, reading.name)


def reading_id(reading: Reading) -> str:
    return fingerprint(reading.source_name, reading.name, reading.version, reading.options)


def as_input_rows(comments: pa.Table, reading: Reading) -> pa.Table:
    ids = {"input_id": input_id(reading), "reading_id": reading_id(reading)}
    return pa.table(
        {name: pa.repeat(value, len(comments)) for name, value in ids.items()} | {n: comments[n] for n in KEY}
    )


def files_of(input_rows: Table, readings: Collection[Reading]) -> list[DataFile]:
    """Those of every reading of the same inputs."""
    inputs = set(map(input_id, readings))
    return [file for file in input_rows.files() if file.partition["input_id"] in inputs]


def given_by(run: Run, input_rows: Table, readings: Collection[Reading]) -> DataFrame:
    rows = read_files(run.spark, input_rows.layout, files_of(input_rows, readings), _CLAIMS)
    return rows.where(F.col("reading_id").isin(list(map(reading_id, readings)))).select(*KEY)


def given_by_others(run: Run, input_rows: Table, readings: Collection[Reading]) -> DataFrame:
    """The rows of other inputs, with their `reading_id`."""
    own = {file.path for file in files_of(input_rows, readings)}
    return read_files(run.spark, input_rows.layout, [f for f in input_rows.files() if f.path not in own], _CLAIMS)


def gave(reading: Reading, day: SourceDay) -> bool:
    span = reading.gave.get(day[0])
    return span is not None and span[0] <= day[1] <= span[1]


def trim_input_rows(run: Run, input_rows: Table, latest: Collection[Reading], dropped: Collection[Reading]) -> None:
    """Leave each comment of these inputs listed once, under its latest reading, and forget the `dropped` readings."""
    layout, files = input_rows.layout, files_of(input_rows, latest)
    rows = read_files(run.spark, layout, files).where(~F.col("reading_id").isin(list(map(reading_id, dropped))))
    newest = F.max_by("reading_id", F.col("reading_id").isin(list(map(reading_id, latest))))
    kept = rows.groupBy("input_id", *KEY).agg(newest.alias("reading_id"))
    input_rows.swap(write_frame(kept, lambda batches: write_files(batches, layout)), files)
