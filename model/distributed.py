"""Models and features on Spark."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from threadsift.errors import UsageError
from threadsift.model.scoring import Model
from threadsift.model_output import MODEL_OUTPUT
from threadsift.schemas import COMMENTS

_READ_BY_MODELS = ["source", "comment_id", "thread_id", "parent_id", "kind", "created_at", "text"]


def by_thread(frame: DataFrame, tasks: int | None = None) -> DataFrame:
    """The one shuffle. Within a second, the opening post comes first, and ids break ties with 9 before 10."""
    spread = F.coalesce("thread_id", "comment_id", "text")
    return (frame.repartition(tasks, spread) if tasks else frame.repartition(spread)).sortWithinPartitions(
        "thread_id", "source", "created_at", F.desc("kind"), F.length("comment_id"), "comment_id"
    )


def score_dataframe(frame: DataFrame, model: Model) -> DataFrame:
    """`frame` with `score`, `flagged`, `text_score`, the context features, `evidence` and `model_id` added.

    It needs a column `text`. Context comes from whichever other `comments` columns it has. Rows are reordered.
    """
    present = {name.lower() for name in frame.columns}
    if "text" not in present:
        raise UsageError(f"score_dataframe needs a column named text, and the frame has {', '.join(frame.columns)}.")
    frame = frame.drop(*MODEL_OUTPUT.names)
    types, shared = from_arrow_schema(COMMENTS), frame.sparkSession.sparkContext.broadcast(model)
    rows = frame.select(
        F.struct("*").alias("original"),
        *(
            (F.col(name) if name in present else F.lit(None)).cast(types[name].dataType).alias(name)
            for name in _READ_BY_MODELS
        ),
    ).withColumn("day", F.date_from_unix_date(F.floor(F.unix_seconds("created_at") / 86_400).cast("int")))

    def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for scored in shared.value.score_batches(pa.Table.from_batches([batch]) for batch in batches):
            yield from scored.select(["original", *MODEL_OUTPUT.names]).to_batches()

    schema = StructType([rows.schema["original"], *from_arrow_schema(MODEL_OUTPUT)])
    return by_thread(rows).mapInArrow(score, schema).select("original.*", *MODEL_OUTPUT.names)


def document_frequencies(spark: SparkSession, texts: pa.Array, terms_of: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """Each `term`, and the number of `texts` that hold it. `terms_of` lists each text's distinct terms in a batch."""
    kind = from_arrow_schema(pa.schema([("term", terms_of(texts[:0]).type), ("texts", pa.int64())]))

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch(terms_of(batch["text"]).value_counts().flatten(), ["term", "texts"])

    tasks = spark.sparkContext.defaultParallelism
    partial = spark.createDataFrame(pa.table({"text": texts})).repartition(tasks).mapInArrow(count, kind)
    return partial.repartition(tasks, "term").groupBy("term").agg(F.sum("texts").alias("texts")).toArrow()
