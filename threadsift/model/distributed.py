"""Runs a model's work on Spark: scores a DataFrame, and counts document frequencies for training."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from threadsift.errors import UsageError
from threadsift.features.context.targets import find_targets
from threadsift.frames import collect_table, quoted
from threadsift.model.scoring import Model
from threadsift.model_output import MODEL_OUTPUT
from threadsift.schemas import with_columns

_READ_BY_MODELS = [
    "source",
    "comment_id",
    "thread_id",
    "parent_id",
    "kind",
    "created_at",
    "text",
    "author",
    "community",
]
# A number in `created_at` counts seconds from 1970. A value that is neither a number nor a time becomes NULL.
_TIME_FROM_TEXT = "coalesce(timestamp_seconds(try_cast(created_at AS DOUBLE)), try_cast(created_at AS TIMESTAMP))"
_TEXTS_IN_BATCH = 10_000
_TARGET = pa.schema([("target", pa.string()), ("target_by", pa.string())])


def by_thread(frame: DataFrame, tasks: int | None = None) -> DataFrame:
    """Repartitions the frame so that each thread is in one partition, and sorts each thread by time.

    Among comments of the same time, the opening post comes first, and shorter ids before longer ones (9 before 10).
    """
    partition_key = F.coalesce("thread_id", "comment_id", "text")
    partitioned = frame.repartition(tasks, partition_key) if tasks else frame.repartition(partition_key)
    return partitioned.sortWithinPartitions(
        "thread_id", "source", "created_at", F.desc("kind"), F.length("comment_id"), "comment_id"
    )


def score_dataframe(
    frame: DataFrame,
    model: Model,
    columns: Mapping[str, str] | None = None,
    prefix: str = "",
    with_target: bool = False,
) -> DataFrame:
    """Returns `frame` with the model's output columns added, each with `prefix` before its name. Rows are reordered.

    It needs a column `text`, and takes context from whichever other `comments` columns it has. `columns` says where
    those have other names, as in {"text": "body"}. `with_target` adds `target`, an author's name, and `target_by`.
    """
    added = pa.schema([*MODEL_OUTPUT, *(_TARGET if with_target else [])])
    taken = {name.lower() for name in frame.columns} & {(prefix + name).lower() for name in added.names}
    if taken:
        raise UsageError(
            f"The frame already has {', '.join(sorted(taken))}, which score_dataframe would add. "
            'Give its columns a prefix, as in prefix="ts_", or drop yours.'
        )
    # The caller's columns are renamed c0, c1 and so on while scoring, so that they cannot clash with ours.
    caller_columns = [f"c{number}" for number in range(len(frame.columns))]
    rows = frame.select(*_model_inputs(frame, columns or {}), "*").toDF(*_READ_BY_MODELS, *caller_columns)
    rows = rows.withColumn("created_at", F.expr(_TIME_FROM_TEXT))
    rows = rows.withColumn("day", F.date_from_unix_date(F.floor(F.unix_seconds("created_at") / 86_400).cast("int")))
    get_model = _send_to_executors(frame.sparkSession, model)

    def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tables = (pa.Table.from_batches([batch]) for batch in batches)
        # `find_targets` needs these columns of each comment's parent and opening post.
        of_others = ["author", "kind"] if with_target else []
        for scored in get_model().score_batches(tables, of_others=of_others):
            if with_target:
                scored = with_columns(scored, dict(zip(_TARGET.names, find_targets(scored), strict=True)))
            yield from scored.select([*caller_columns, *added.names]).to_batches()

    schema = StructType([*(rows.schema[name] for name in caller_columns), *from_arrow_schema(added)])
    added_names = [prefix + name for name in added.names]
    return by_thread(rows).mapInArrow(score, schema).toDF(*frame.columns, *added_names)


def _send_to_executors(spark: SparkSession, model: Model) -> Callable[[], Model]:
    """Broadcasts the model, and returns a function that fetches it on an executor.

    Spark Connect has no broadcast, so there the model travels in the query's plan, compressed.
    """
    if hasattr(spark, "sparkContext"):
        shared = spark.sparkContext.broadcast(model)
        return lambda: shared.value
    return partial(_unpacked_model, zlib.compress(pickle.dumps(model), 1))


@lru_cache(maxsize=1)  # A worker runs many tasks, and unpacks the model only once.
def _unpacked_model(packed: bytes) -> Model:
    return cast(Model, pickle.loads(zlib.decompress(packed)))


def _model_inputs(frame: DataFrame, columns: Mapping[str, str]) -> list[Column]:
    """Returns the frame's column for each field that models read, cast to text. One that the frame lacks is NULL."""
    unknown = set(columns) - set(_READ_BY_MODELS)
    if unknown:
        raise UsageError(
            f"columns names {', '.join(sorted(unknown))}, and the fields are {', '.join(_READ_BY_MODELS)}."
        )
    present = {name.lower() for name in frame.columns}
    fields = []
    for field in _READ_BY_MODELS:
        name = columns.get(field, field)
        if name.lower() in present:
            column = frame[quoted(name)]
        elif name.lower().split(".")[0] in present:  # The name is a path into a struct, as in "post.body".
            column = frame[name]
        elif field in columns or field == "text":
            raise UsageError(
                f"score_dataframe finds no column {name}: the frame has {', '.join(frame.columns)}. "
                f'Name it, as in columns={{"{field}": "NAME"}}.'
            )
        else:
            column = F.lit(None)
        fields.append(column.cast("string"))
    return fields


def document_frequencies(spark: SparkSession, texts: pa.Array, terms_of: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """Returns a table with each `term` and the number of `texts` that hold it, counted on Spark.

    `terms_of` takes a batch of texts, and returns each text's distinct terms, all in one array.
    """
    schema = pa.schema([("term", terms_of(texts[:0]).type), ("texts", pa.int64())])
    shared = spark.sparkContext.broadcast(texts)

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields the counts for slices of the broadcast texts. Each input row's `id` is where one slice starts."""
        for batch in batches:
            for start in batch["id"].to_pylist():
                terms = terms_of(shared.value.slice(start, _TEXTS_IN_BATCH))
                yield pa.record_batch(terms.value_counts().flatten(), ["term", "texts"])

    tasks = spark.sparkContext.defaultParallelism
    batch_starts = spark.range(0, len(texts), _TEXTS_IN_BATCH, tasks)
    batch_counts = batch_starts.mapInArrow(count, from_arrow_schema(schema))
    totals = collect_table(batch_counts.repartition(tasks, "term").groupBy("term").agg(F.sum("texts").alias("texts")))
    shared.destroy()
    return totals.cast(schema)
