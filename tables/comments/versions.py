"""Merges the versions of a comment into its one row, with the same outcome in whatever order they arrive.

Two things are each decided by the newest version that speaks of them: the status, and the text with its author. A
removal by a moderator says nothing of the text, so we keep what we hold. A deletion by the author erases it.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from threadsift.schemas import COMMENTS

_WITH_STATUS = ["status", "observed_at", "created_at", "thread_id", "parent_id", "kind", "community", "url"]
_WITH_TEXT = ["text", "author", "text_observed_at"]


def merge_versions(
    arrived: DataFrame, held: DataFrame, tasks: int, buckets: int, days_can_move: bool, own_ids: set[str]
) -> DataFrame:
    """One row for each comment. Each day is spread over at most `buckets` tasks.

    Further columns say how many versions `arrived`, whether the row is `new` or `changed`, and for the sources in
    `own_ids`, whether its id `clashes`.
    """
    versions = arrived.withColumn("held_hash", F.lit(None).cast("long")).unionByName(
        held.withColumn("held_hash", _row_hash())
    )
    if days_can_move:
        newest_first = Window.partitionBy("source", "comment_id").orderBy(_status_version().desc())
        versions = versions.repartition(tasks, "source", "comment_id").withColumn(
            "day", F.first("day").over(newest_first.rowsBetween(Window.unboundedPreceding, Window.currentRow))
        )
    merged = (
        versions.withColumn("bucket", F.pmod(F.xxhash64("comment_id"), F.lit(buckets)))
        .repartition(tasks, "day", "source", "bucket")
        .groupBy("day", "source", "bucket", "comment_id")
        .agg(
            F.max(_status_version()).alias("newest"),
            F.max(_text_version()).alias("words"),
            F.max("held_hash").alias("held_hash"),
            F.count_if(F.isnull("held_hash")).alias("arrived"),
            (F.col("source").isin(*own_ids) & _are_two_comments() if own_ids else F.lit(False)).alias("clashes"),
        )
        .withColumns({name: F.col(f"newest.{name}") for name in _WITH_STATUS})
        .withColumns({name: F.col(f"words.{name}") for name in _WITH_TEXT})
    )
    return merged.select(
        *COMMENTS.names,
        "arrived",
        "clashes",
        F.isnull("held_hash").alias("new"),
        (~F.col("held_hash").eqNullSafe(_row_hash())).alias("changed"),
    )


def _are_two_comments() -> Column:
    """An edit changes the text alone. Here the author differs too, or the time does and no author says otherwise."""

    def differs(column: Column) -> Column:
        return F.coalesce(F.min(column) != F.max(column), F.lit(False))

    dated = F.when(F.unix_seconds("created_at") >= 86_400, F.col("created_at"))  # Undated rows lie on 1970-01-01.
    return differs(F.col("text")) & (differs(F.lower("author")) | (differs(dated) & (F.count("author") < 2)))


def _row_hash() -> Column:
    """The hash skips NULLs, so it is also told where they are."""
    return F.xxhash64(*COMMENTS.names, *(F.isnull(name) for name in COMMENTS.names))


def _observed() -> Column:
    """Only a deletion or removal can be undated, and it must have come after any sight of the comment."""
    return F.coalesce(F.unix_micros("observed_at"), F.lit(2**62))


def _status_version() -> Column:
    finality = F.when(F.col("status") == "deleted", 2).when(F.col("status") == "removed", 1).otherwise(0)
    return F.struct(_observed().alias("observed"), finality.alias("finality"), *_WITH_STATUS)


def _text_version() -> Column:
    observed = F.when(F.col("status") == "deleted", _observed()).otherwise(F.unix_micros("text_observed_at"))
    erases = observed.isNotNull() & F.isnull("text")
    return F.struct(
        observed.alias("observed"), erases.alias("erases"), F.octet_length("text").alias("length"), *_WITH_TEXT
    )
