"""Runs a DuckDB query on the warehouse's tables, without Spark."""

from pathlib import Path
from typing import Annotated

import duckdb
from typer import Argument, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.settings import load_settings
from threadsift.tables.queries.output import OutputFormat, check_output, format_for, write_rows
from threadsift.tables.queries.sql import connect


def sql(
    query: Annotated[str, Argument(help="DuckDB SQL. SHOW TABLES lists the tables and views.")],
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    format: Annotated[OutputFormat | None, Option(help="Default: by the ending of --out, or table.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """Run a query on the tables. Starts no JVM, cannot change them, and reads no other file."""
    settings = load_settings(conf, warehouse=warehouse)
    format = format or format_for(out)
    check_output(out, settings.warehouse, format)
    with connect(open_warehouse(settings.warehouse)) as connection:
        try:
            result = connection.sql(query)
            if result is None:
                raise UsageError("That statement returns no rows. Give a query, such as SELECT * FROM runs.")
            write_rows(result.to_arrow_reader(10_000), format, out)
        except duckdb.PermissionException as error:
            raise UsageError("A query reads the tables and no other file. To save its result, add --out.") from error
        except duckdb.ProgrammingError as error:
            raise UsageError(str(error)) from error
        except duckdb.Error as error:
            raise ThreadsiftError(str(error)) from error


if __name__ == "__main__":
    launch(sql)
