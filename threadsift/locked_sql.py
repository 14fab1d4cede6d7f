"""DuckDB connections that can run a user's SQL: they open no file, and their settings are locked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

_LOCK_DOWN = """
    SET GLOBAL TimeZone = 'UTC';
    SET enable_progress_bar = false;
    SET GLOBAL python_enable_replacements = false;
    SET allow_persistent_secrets = false;
    SET enable_external_access = false;
    SET allowed_configs = ['TimeZone', 'memory_limit', 'threads'];
    SET lock_configuration = true;
"""


def locked_connection(**config: Any) -> duckdb.DuckDBPyConnection:
    """Returns a connection that holds everything in memory, unless `config` names a `temp_directory`."""
    config = {"autoinstall_known_extensions": False, "temp_directory": "", **config}
    connection = duckdb.connect(config=config)
    connection.execute(_LOCK_DOWN).fetchall()
    return connection


@contextmanager
def locked_down(memory_limit: str | None = None, threads: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Gives a connection that spills to a private temporary folder."""
    limits = {name: value for name, value in {"memory_limit": memory_limit, "threads": threads}.items() if value}
    with (
        tempfile.TemporaryDirectory(prefix="threadsift-") as spill,
        locked_connection(temp_directory=spill, **limits) as connection,
    ):
        yield connection
