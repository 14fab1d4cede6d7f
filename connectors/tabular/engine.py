"""Provides the DuckDB connection that runs SQL on the rows of users' tables, with added functions such as `as_id`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from threadsift.connectors.tabular.cells import as_id, as_name, is_post
from threadsift.connectors.text.text_columns import changed_where
from threadsift.fingerprints import content_id
from threadsift.locked_sql import locked_connection


def query(sql: str, rows: pa.Table) -> pa.Table:
    """Runs `sql` on an Arrow table, which it refers to as `rows`."""
    with connection().cursor() as cursor:
        cursor.register("rows", rows)
        return cursor.sql(sql).to_arrow_table()


@cache
def connection() -> duckdb.DuckDBPyConnection:
    """Returns this process's connection. It has one thread, as a Spark task has one core."""
    database = locked_connection(threads=1, memory_limit="2GB")
    # By its name in SQL: each function, the type of its argument and the type of its result.
    functions: dict[str, tuple[Callable[[pa.Array], pa.Array], str, str]] = {
        "as_id": (as_id, "VARCHAR", "VARCHAR"),
        "is_post": (is_post, "VARCHAR", "BOOLEAN"),
        "hash_id": (_hash_id, "VARCHAR[]", "VARCHAR"),
        "mend_utf8": (_mend_utf8, "VARCHAR", "VARCHAR"),
    }
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    for name, (function, argument_type, return_type) in functions.items():
        database.create_function(
            name, _accepting_chunks(function), [duckdb.sqltype(argument_type)], duckdb.sqltype(return_type), **options
        )
    return database


def _accepting_chunks(function: Callable[[pa.Array], pa.Array]) -> Callable[[pa.ChunkedArray], pa.Array]:
    """Wraps a function of a plain array so that it takes the chunked array that DuckDB passes."""
    return lambda cells: function(pa.chunked_array(cells).combine_chunks())


def _hash_id(lists: pa.Array) -> pa.Array:
    """Makes an id from each list of cells. It is NULL if any of them is empty."""
    names = pa.ListArray.from_arrays(lists.offsets, as_name(lists.values))  # The same lists, with each cell trimmed.
    return pa.array((content_id(*parts) if parts and all(parts) else None for parts in names.to_pylist()), pa.string())


def _mend_utf8(cells: pa.Array) -> pa.Array:
    """Repairs text whose UTF-8 bytes were each written as a character, as in `blÃ¶d`. Other text stays as it is."""

    def mended(cell: str) -> str:
        with suppress(UnicodeError):
            return cell.encode("latin-1").decode()
        return cell

    return changed_where(cells, cells.is_valid(), mended)
