"""SQL over the warehouse with DuckDB, which needs no JVM."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from threadsift.tables.queries.views import MACROS, VIEWS
from threadsift.tables.warehouse import TABLES, Warehouse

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
def connect(warehouse: Warehouse, memory_limit: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that sees each table as it is now, and can open no file but those it spills to.

    PyArrow reads the tables on its behalf, so DuckDB itself needs no access to the warehouse.
    """
    with tempfile.TemporaryDirectory(prefix="threadsift-") as spill:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": spill}
        with duckdb.connect(config=config | ({"memory_limit": memory_limit} if memory_limit else {})) as connection:
            for name in TABLES.keys() - {"forgotten"}:
                connection.register(name, warehouse.table(name).dataset())
            for name, body in MACROS.items():
                connection.execute(f"CREATE TEMPORARY MACRO {name} AS {body}")
            for name, query in VIEWS.items():
                connection.execute(f"CREATE TEMPORARY VIEW {name} AS {query}")
            connection.execute(_LOCK_DOWN)
            yield connection
