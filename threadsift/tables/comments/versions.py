"""Merges the versions of a comment into its one row, with the same outcome in whatever order they arrive.

There is one rule: each field comes from the newest version that has a value for it. A blank cell is no value. A removal
by a moderator leaves the text and author as they were, and a deletion by the author erases both.
"""

from collections.abc import Collection
from enum import StrEnum

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from threadsift.schemas import COMMENTS
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.reading import FILE_NAME

_CONTENT = [name for name in COMMENTS.names if "observed" not in name]
_SECONDS_IN_DAY = 86_400
_AFTER_ALL_TIMES = 2**62


class Likeness(StrEnum):
    """A likeness says whether the versions that share an id are one comment."""

    SAME = "same"
    UNKNOWN = "unknown"
    DIFFERENT = "different"


def merge_versions(
    arrived: DataFrame, held: DataFrame, read_again: Collection[str], tasks: int, buckets: int, days_can_move: bool
) -> DataFrame:
    """Returns one row for each comment, merged from its versions that have `arrived` and the one already `held`.

    `arrived` has the column `FILE_NAME`. Rows of the files named in `read_again` win over equally new ones. Each day
    is spread over at most `buckets` tasks. `days_can_move` says whether a comment's versions may differ in their day.

    The result has the columns of `comments`, and these:
    - `arrived`: how many of the comment's versions arrived.
    - `files`, `likeness`: the names of their files, and the `Likeness` of all versions. Only for a user's own table.
    - `new`: no version was held.
    - `changed`: the row is new, or differs from the held one in any column.
    - `revised`: the row is new, or differs in more than its times of observation.
    """
    hashes = {"held_row": _hash_of(COMMENTS.names), "held_content": _hash_of(_CONTENT)}
    versions = arrived.unionByName(held.withColumns(hashes), allowMissingColumns=True)
    is_read_again = F.col(FILE_NAME.name).isin(list(read_again)) & _is_own_table()
    versions = versions.withColumn("preferred", F.coalesce(is_read_again, F.lit(False)))
    if days_can_move:
        versions = _with_newest_day(versions, tasks)
    merged = (
        versions.withColumn("bucket", F.pmod(F.xxhash64("comment_id"), F.lit(buckets)))
        .repartition(tasks, "day", "source", "bucket")
        .groupBy("day", "source", "bucket", "comment_id")
        .agg(
            *(newest.alias(name) for name, newest in _newest_versions().items()),
            *(F.max(name).alias(name) for name in hashes),
            F.count(FILE_NAME.name).alias("arrived"),
            F.collect_set(F.when(_is_own_table(), F.col(FILE_NAME.name))).alias("files"),
            F.when(_is_own_table(), _likeness()).alias("likeness"),
        )
    )
    return merged.withColumns(_merged_columns()).select(
        *COMMENTS.names,
        "arrived",
        "files",
        "likeness",
        F.isnull("held_row").alias("new"),
        (~F.col("held_row").eqNullSafe(_hash_of(COMMENTS.names))).alias("changed"),
        (~F.col("held_content").eqNullSafe(_hash_of(_CONTENT))).alias("revised"),
    )


def _with_newest_day(versions: DataFrame, tasks: int) -> DataFrame:
    """Gives all versions of a comment the day of the one whose time wins, so that they are grouped together."""
    newest_first = Window.partitionBy("source", "comment_id").orderBy(_time_version().desc())
    newest_day = F.first("day").over(newest_first.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    return versions.repartition(tasks, "source", "comment_id").withColumn("day", newest_day)


def _newest_versions() -> dict[str, Column]:
    """Returns, for each group of fields, an aggregate that picks the version to take them from.

    Each is the maximum of a struct. Structs compare member by member, so the first members rank the versions and the
    last ones carry the values.
    """
    finality = F.when(F.col("status") == "deleted", 2).when(F.col("status") == "removed", 1).otherwise(0)
    # The version that knows more of the comment's place wins: one point for a parent, and one for a thread.
    links = F.isnotnull("parent_id").cast("int") + (F.col("thread_id") != F.col("comment_id")).cast("int")

    def of_optional(name: str) -> Column:
        return F.max(F.when(F.isnotnull(name), F.struct(_observed_micros(), "preferred", name)))

    return {
        "of_status": F.max(F.struct(_observed_micros(), finality.alias("finality"), "status", "observed_at")),
        "of_time": F.max(_time_version()),
        "of_place": F.max(
            F.struct(links.alias("links"), _observed_micros(), "preferred", "thread_id", "parent_id", "kind")
        ),
        "of_community": of_optional("community"),
        "of_url": of_optional("url"),
        "of_author": F.max(_author_version()),
        "of_text": F.max(_text_version(F.col("preferred"))),
        "of_longest_text": F.max(_text_version(F.lit(False))),
    }


def _merged_columns() -> dict[str, Column]:
    """Returns the columns of `comments`, taken out of the structs that `_newest_versions` picks."""
    # A file that is read while it is being written may end in a truncated text. The whole text then wins over it.
    was_cut_short = F.col("of_longest_text.text").startswith(F.col("of_text.text"))
    return {
        "status": F.col("of_status.status"),
        "observed_at": F.col("of_status.observed_at"),
        "created_at": F.col("of_time.created_at"),
        **{name: F.col(f"of_place.{name}") for name in ("thread_id", "parent_id", "kind")},
        "community": F.col("of_community.community"),
        "url": F.col("of_url.url"),
        "author": F.col("of_author.author"),
        "author_observed_at": F.col("of_author.author_observed_at"),
        "text": F.when(was_cut_short, F.col("of_longest_text.text")).otherwise(F.col("of_text.text")),
        "text_observed_at": F.col("of_text.text_observed_at"),
    }


def _observed_micros() -> Column:
    """Returns when a version was observed, in microseconds. An undated one counts as the newest.

    Only a deletion or removal can be undated, and it must have happened after the comment was last seen.
    """
    return F.coalesce(F.unix_micros("observed_at"), F.lit(_AFTER_ALL_TIMES)).alias("observed")


def _time_version() -> Column:
    """Returns a struct that ranks versions for `created_at`. One with a time of its own beats one without."""
    return F.struct(F.isnotnull(_own_time()).alias("is_dated"), _observed_micros(), "preferred", "created_at")


def _text_version(preferred: Column) -> Column:
    """Returns a struct that ranks versions for `text`. A blank text ranks last, and a deletion counts as a version."""
    is_blank = (F.col("status") == "visible") & (F.coalesce(F.trim("text"), F.lit("")) == "")
    seen_at = F.when(~is_blank, F.col("text_observed_at"))
    observed = F.when(F.col("status") == "deleted", _observed_micros()).otherwise(F.unix_micros(seen_at))
    erases = observed.isNotNull() & F.isnull("text")
    return F.struct(
        observed.alias("observed"),
        erases.alias("erases"),
        preferred.alias("preferred"),
        _own_time().alias("own_time"),
        F.octet_length("text").alias("length"),
        "text",
        "text_observed_at",
    )


def _author_version() -> Column:
    """Returns a struct that ranks versions for `author`.

    A service gives the author whenever it gives the text, so there a missing author means a deleted account.
    """
    goes_with_text = ~_is_own_table() | F.isnotnull("author")
    seen_at = F.coalesce("author_observed_at", F.when(goes_with_text, F.col("text_observed_at")))
    observed = F.when(F.col("status") == "deleted", _observed_micros()).otherwise(F.unix_micros(seen_at))
    erases = observed.isNotNull() & F.isnull("author")
    stored_time = F.when(_is_own_table(), seen_at).alias("author_observed_at")
    return F.struct(observed.alias("observed"), erases.alias("erases"), "preferred", "author", stored_time)


def _own_time() -> Column:
    """Returns `created_at`, or NULL for a row that came without a time.

    Such a row counts as observed on 1970-01-01. Its `created_at` is a placeholder: either on that day, or next to the
    times of the neighbouring rows.
    """
    return F.when(F.unix_seconds(F.least("created_at", "observed_at")) >= _SECONDS_IN_DAY, F.col("created_at"))


def _likeness() -> Column:
    """Returns an aggregate for the `Likeness` of a comment's versions. It is NULL unless two versions have a text.

    Different texts are an edit if they have the same author, or the same exact time but were observed at different
    times.
    """

    def differs(column: Column) -> Column:
        return F.coalesce(F.min(column) != F.max(column), F.lit(False))

    def agrees(column: Column) -> Column:
        return (F.count(column) > 1) & ~differs(column)

    author = F.lower("author")
    time = _own_time()
    exact_time = F.when(F.unix_seconds(time) % _SECONDS_IN_DAY != 0, time)
    is_edit = agrees(author) | (agrees(exact_time) & differs(F.col("observed_at")))
    return (
        F.when(F.count("text") < 2, None)
        .when(~differs(F.col("text")) | is_edit, Likeness.SAME.value)
        .when(differs(author) & differs(time), Likeness.DIFFERENT.value)
        .otherwise(Likeness.UNKNOWN.value)
    )


def _is_own_table() -> Column:
    """Returns whether a row comes from a user's own table, and not from a service such as Reddit."""
    return ~F.col("source").isin(*SERVICE_SOURCES)


def _hash_of(names: list[str]) -> Column:
    """Returns a hash of these columns. Spark's hash skips NULLs, so it is also told where they are."""
    return F.xxhash64(*names, *(F.isnull(name) for name in names))
