"""SQL over the warehouse with DuckDB, which needs no JVM."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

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
VIEWS = {
    "scored_comments": """
        SELECT s.*, c.author, c.text, c.url
        FROM scores s JOIN comments c USING (source, day, comment_id)
    """,
    "flagged_comments": """
        SELECT s.* EXCLUDE (flagged), c.text, c.url, p.text AS parent_text
        FROM scores s
        JOIN comments c USING (source, comment_id)
        LEFT JOIN comments p ON p.source = s.source AND p.comment_id = s.parent_id
        WHERE s.flagged
    """,
    "incident_comments": """
        SELECT i.*, c.community, c.text, c.url
        FROM (SELECT incident_id, kind, source, unnest(comments, recursive := true) FROM incidents) i
        JOIN comments c USING (source, comment_id)
    """,
}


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
            for name, query in VIEWS.items():
                connection.execute(f"CREATE TEMPORARY VIEW {name} AS {query}")
            connection.execute(_LOCK_DOWN)
            yield connection
