"""Does the DataFrame work of a catalog source: flattens columns, filters by day, and copies rows to Parquet.

A catalog source reads comments from a table or a query in Spark's catalog.
"""

import uuid
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from functools import reduce
from itertools import chain
from operator import or_

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from threadsift import storage
from threadsift.connectors.tabular.times import UNITS_PER_SECOND
from threadsift.frames import quoted
from threadsift.settings import Days

FIRST_DAY = date(1970, 1, 1)
LAST_DAY = date(2099, 12, 31)
# A number counts as seconds since 1970 only between these two, which are in 1973 and 2286. That tells its unit.
_FIRST_SECOND = 10**8
_LAST_SECOND = 10**10
_INTERVALS_WITHOUT_ARROW_TYPE = {"interval", "interval year", "interval month", "interval year to month"}


def column(name: str) -> Column:
    """Returns the column of that name. A dot in the name is part of the name."""
    return F.col(quoted(name))


def _as_number(name: str) -> Column:
    return F.expr(f"try_cast({quoted(name)} AS DOUBLE)")


def flattened(frame: DataFrame) -> DataFrame:
    """Returns the frame with each field of a struct as a column of its own, under a dotted name."""
    columns: list[Column] = []
    for field in frame.schema:
        columns.extend(_leaf_columns(column(field.name), field.name, field.dataType))
    return frame.select(*columns)


def _leaf_columns(value: Column, name: str, data_type: T.DataType) -> Iterator[Column]:
    """Yields the column itself or, if it is a struct, its fields at any depth."""
    if isinstance(data_type, T.StructType):
        for field in data_type:
            yield from _leaf_columns(value[field.name], f"{name}.{field.name}", field.dataType)
    elif data_type.simpleString() in _INTERVALS_WITHOUT_ARROW_TYPE:
        yield value.cast("string").alias(name)
    else:
        yield value.alias(name)


def on_days(frame: DataFrame, name: str, days: Days) -> Column:
    """Returns a filter for the rows whose time, in the column `name`, is on these UTC days.

    For times stored as text, it also passes a day on either side. It never passes a time in a format that Spark cannot
    compare. The column is compared with constants of its own type, so that Spark can skip partitions and files.
    """
    first = days.first or FIRST_DAY
    end = (days.last or LAST_DAY) + timedelta(1)
    value = column(name)
    data_type = frame.schema[name].dataType

    def midnight(day: date) -> Column:
        return F.lit(f"{day} 00:00:00Z").cast(data_type)

    def is_unix_time_on_days(number: Column) -> Column:
        """Returns the condition for a time since 1970, which may be in seconds or in any finer unit."""
        first_second = max((first - FIRST_DAY).days * 86_400, _FIRST_SECOND)
        end_second = (end - FIRST_DAY).days * 86_400
        in_each_unit = (
            _in_range(number, first_second * per_second, end_second * per_second) for per_second in UNITS_PER_SECOND
        )
        return reduce(or_, in_each_unit)

    match data_type:
        case T.DateType() | T.TimestampType() | T.TimestampNTZType():
            return _in_range(value, midnight(first), midnight(end))
        case T.NumericType():
            return is_unix_time_on_days(value)
        case T.StringType():
            # ISO 8601 sorts as text, but its zone can put it a day either way.
            as_text = _in_range(value, str(first - timedelta(1)), str(end + timedelta(1)))
            return (as_text & value.like("____-__-__%")) | is_unix_time_on_days(F.nvl(_as_number(name), F.lit(0)))
    return F.lit(False)


def _in_range(value: Column, start: Column | int | str, end: Column | int | str) -> Column:
    return (value >= start) & (value < end)


def day_of(frame: DataFrame, name: str) -> Column:
    """Returns an expression for the day of the time in the column `name`, which is NULL if the time cannot be read.

    Filtering by that day with `on_days` finds the row again.
    """
    value = column(name)

    def day_of_unix_time(number: Column) -> Column:
        # The unit is unknown, so each is tried, and the first that gives a plausible number of seconds is taken.
        in_units = (number / per_second for per_second in UNITS_PER_SECOND)
        if_plausible = (F.when(scaled.between(_FIRST_SECOND, _LAST_SECOND), scaled) for scaled in in_units)
        seconds = F.coalesce(*if_plausible)
        return F.date_from_unix_date(F.floor(seconds / 86_400).cast("int"))

    match frame.schema[name].dataType:
        case T.TimestampType():
            return day_of_unix_time(F.unix_seconds(value))
        case T.DateType() | T.TimestampNTZType():
            return value.cast("date")
        case T.NumericType():
            return day_of_unix_time(value)
        case T.StringType():
            as_text = F.when(value.like("____-__-__%"), F.expr(f"try_cast(left({quoted(name)}, 10) AS DATE)"))
            return F.coalesce(as_text, day_of_unix_time(_as_number(name)))
    return F.lit(None).cast("date")


def save_parts(frame: DataFrame, folder: str) -> list[str]:
    """Writes a Parquet file for each partition that has rows, and returns the files' paths.

    PyArrow writes them, so Spark needs no access to the folder.
    """
    names = frame.columns

    def save(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        renamed = (batch.rename_columns(names) for batch in batches if len(batch))
        first = next(renamed, None)
        if first is not None:
            place = f"{folder}/{uuid.uuid4().hex}.parquet"
            save_batches(place, first.schema, chain([first], renamed))
            yield pa.record_batch({"place": [place]})

    numbered = frame.toDF(*(f"c{n}" for n in range(len(names))))  # `mapInArrow` fails on a dot in a name.
    return [row.place for row in numbered.mapInArrow(save, "place string").collect()]


def save_batches(place: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes the batches to one Parquet file at the path or URL `place`."""
    with storage.create(place) as sink, pq.ParquetWriter(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def saved_batches(place: str) -> Iterator[pa.RecordBatch]:
    """Yields the rows of a Parquet file that `save_batches` wrote."""
    filesystem, path = storage.locate(place)
    with pq.ParquetFile(path, filesystem=filesystem) as file:
        yield from file.iter_batches(5_000)
