"""Collects Spark DataFrames through Arrow and quotes column names, in ways that work on both Spark 3.5 and 4."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame

Result = TypeVar("Result")


def collect_results(frame: DataFrame, work: Callable[[Iterator[pa.Table]], list[Result]]) -> list[Result]:
    """Runs `work` on each task's rows, and joins the lists that it returns. A task's failed attempts add nothing."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        results = work(pa.Table.from_batches([batch]) for batch in batches)
        yield pa.record_batch({"results": [pickle.dumps(results)]})

    all_results: list[Result] = []
    for row in frame.mapInArrow(task, "results binary").collect():
        all_results.extend(pickle.loads(row.results))
    return all_results


def collect_table(frame: DataFrame) -> pa.Table:
    """Returns a small frame's rows as an Arrow table. An empty frame's columns have no type."""
    # The columns get numbers for names, because `mapInArrow` fails on a name with a dot.
    numbered = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))
    batches = collect_results(numbered, list)
    if not batches:
        return pa.table({name: [] for name in frame.columns})
    return pa.concat_tables(batches).rename_columns(frame.columns)


def quoted(name: str) -> str:
    """Returns a column's name in backticks, as Spark SQL quotes it."""
    return "`" + name.replace("`", "``") + "`"
