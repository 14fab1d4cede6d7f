"""Queries the warehouse, without Spark."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import duckdb
from typer import Argument, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.settings import load_settings
from threadsift.tables.queries.output import WRITERS, Format
from threadsift.tables.queries.sql import connect
from threadsift.tables.warehouse import open_warehouse


def sql(
    query: Annotated[str, Argument(help="DuckDB SQL. SHOW TABLES lists the tables and views.")],
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    format: Annotated[Format, Option(help="How to write the result.")] = Format.table,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """Run a query on the tables. Starts no JVM, and cannot change them."""
    if format == Format.parquet and not out and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal: add --out FILE.")
    with connect(open_warehouse(load_settings(conf, warehouse=warehouse).warehouse)) as connection:
        try:
            if (result := connection.sql(query)) is None:
                raise UsageError("That statement returns no rows. Give a query, such as SELECT * FROM runs.")
            with out.open("wb") if out else nullcontext(sys.stdout.buffer) as sink:
                WRITERS[format](result.to_arrow_reader(10_000), sink)
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise UsageError(str(error)) from error
        except duckdb.Error as error:
            raise ThreadsiftError(str(error)) from error


if __name__ == "__main__":
    launch(sql)
