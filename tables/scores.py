"""Which days of `scores` are out of date, the comments that scoring them needs, and the commit of the result.

The notes of `scores` say what each day was made from, and hold its counts.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from threadsift.settings import Days
from threadsift.tables.delta import DataFile, Partition, Table
from threadsift.tables.reading import read_files

ROWS_IN_COMMIT = 25_000_000  # A long backfill that is stopped loses at most this much work.
BROADCAST_THREADS = 3_000_000
TALLY = ["scored", "flagged", "score"]
State = Literal["current", "other_model", "stale"]


@dataclass(frozen=True)
class Scorer:
    """What scores depend on, apart from comments."""

    model_id: str
    threshold: float
    horizon: range  # The days that a day's scores look at, as offsets.


@dataclass(frozen=True)
class Plan:
    files: list[DataFile]  # The comments to score.
    context: list[DataFile]  # Other days within their horizons.

    @property
    def days(self) -> set[Partition]:
        return {file.partition for file in self.files}


def day_state(comments: Table, scores: Table, partition: Partition, scorer: Scorer | None = None) -> State:
    """A day whose text has been dropped keeps the scores that it has, for good."""
    now, then = comments.day_notes(partition), scores.day_notes(partition)
    if now.get("text_dropped"):
        return "current"
    if not then or any(now.get(stamp) != seen for stamp, seen in then["made_from"].items()):
        return "stale"
    is_same = not scorer or (then["model_id"], then["threshold"]) == (scorer.model_id, scorer.threshold)
    return "current" if is_same else "other_model"


def plan_scoring(comments: Table, scores: Table, days: Days, scorer: Scorer, states: set[State]) -> Iterator[Plan]:
    """The days in one of `states`, in as few pieces as `ROWS_IN_COMMIT` allows."""
    stored = comments.partitions()

    def plan(chosen: set[Partition]) -> Plan:
        near = {(source, day + timedelta(offset)) for source, day in chosen for offset in scorer.horizon}
        return Plan(
            *([file for key in keys for file in stored[key]] for keys in (chosen, near & stored.keys() - chosen))
        )

    piece, rows = set(), 0
    for partition in sorted(stored):
        if partition[1] in days and day_state(comments, scores, partition, scorer) in states:
            piece.add(partition)
            rows += sum(file.rows for file in stored[partition])
        if rows >= ROWS_IN_COMMIT:
            yield plan(piece)
            piece, rows = set(), 0
    if piece:
        yield plan(piece)


def read_for_scoring(spark: SparkSession, comments: Table, plan: Plan, columns: pa.Schema) -> DataFrame:
    """The planned days, marked `wanted`, and the rest of their threads within the horizon."""
    wanted = read_files(spark, comments.places(plan.files), columns).withColumn("wanted", F.lit(True))
    if not plan.context:
        return wanted
    of_context = pa.schema(column for column in columns if column.name not in ("community", "status"))
    near = read_files(spark, comments.places(plan.context), of_context).withColumn("wanted", F.lit(False))
    # A collision of hashes only lets through a thread that nobody needs.
    threads = wanted.select(F.xxhash64("thread_id").alias("thread_hash")).distinct()
    if sum(file.rows for file in plan.files) <= BROADCAST_THREADS or _threads_in(wanted) <= BROADCAST_THREADS:
        threads = F.broadcast(threads)  # Left to itself, Spark would shuffle the whole week to join it.
    going_on = near.join(threads, F.xxhash64("thread_id") == F.col("thread_hash"), "left_semi")
    return wanted.unionByName(going_on, allowMissingColumns=True)


def _threads_in(rows: DataFrame) -> int:
    return int(rows.select(F.approx_count_distinct("thread_id")).collect()[0][0])


def commit_scores(comments: Table, scores: Table, written: list[DataFile], scorer: Scorer, run_id: str) -> None:
    """Replace the written days, and drop any whose comments have all moved or gone."""
    totals: dict[Partition, Counter[str]] = {file.partition: Counter() for file in written}
    for file in written:
        totals[file.partition].update(file.tally)
    stamps = ["revision", "next_day"] if max(scorer.horizon) > 0 else ["revision"]
    for partition, total in totals.items():
        made_from = {stamp: comments.day_notes(partition).get(stamp) for stamp in stamps}
        scores.day_notes(partition).update(
            total, made_from=made_from, model_id=scorer.model_id, threshold=scorer.threshold, run_id=run_id
        )
    stored = comments.partitions()
    scores.swap(written, [file for file in scores.files() if file.partition in totals or file.partition not in stored])
