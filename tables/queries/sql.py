"""SQL over the warehouse with DuckDB, which needs no JVM."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from threadsift.tables.queries.views import MACROS, VIEWS
from threadsift.tables.warehouse import TABLES, Warehouse
from threadsift.tables.writing import OUR_FILE

_LOCK_DOWN = """
    SET TimeZone = 'UTC';
    SET enable_progress_bar = false;
    SET python_enable_replacements = false;
    SET allow_persistent_secrets = false;
    SET enable_external_access = false;
    SET allowed_configs = ['TimeZone', 'memory_limit', 'threads'];
    SET lock_configuration = true;
"""


@contextmanager
def locked_down(memory_limit: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that can open no file but those it spills to."""
    with tempfile.TemporaryDirectory(prefix="threadsift-") as spill:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": spill}
        with duckdb.connect(config=config | ({"memory_limit": memory_limit} if memory_limit else {})) as connection:
            connection.execute(_LOCK_DOWN)
            yield connection


@contextmanager
def connect(warehouse: Warehouse, memory_limit: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A locked-down connection that sees each table as it is now.

    PyArrow reads the tables on its behalf, so DuckDB itself needs no access to the warehouse.
    """
    with locked_down(memory_limit) as connection:
        for name in TABLES.keys() - {"forgotten"}:
            _register(connection, name, warehouse.table(name).dataset())
        for name, body in MACROS.items():
            connection.execute(f"CREATE TEMPORARY MACRO {name} AS {body}")
        for name, query in VIEWS.items():
            connection.execute(f"CREATE TEMPORARY VIEW {name} AS {query}")
        yield connection


def _register(connection: duckdb.DuckDBPyConnection, name: str, table: ds.Dataset) -> None:
    """delta-rs's OPTIMIZE writes texts as string views, which PyArrow before 27 cannot filter by.

    DuckDB hands PyArrow only the filters on plain columns, so such columns are made expressions.
    """
    foreign = next((file for file in table.get_fragments() if not OUR_FILE.fullmatch(file.path)), None)
    if foreign and (views := [field.name for field in foreign.physical_schema if field.type == pa.string_view()]):
        texts = ", ".join(f'"{column}" || \'\' AS "{column}"' for column in views)
        connection.register(name, connection.from_arrow(table).project(f"* REPLACE ({texts})"))
    else:
        connection.register(name, table)
