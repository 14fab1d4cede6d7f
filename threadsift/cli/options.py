"""Command-line options that several jobs share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Argument, Option

from threadsift.connectors.tabular.options import TableOptions
from threadsift.errors import UsageError
from threadsift.log import show_logs
from threadsift.settings import Days, describe_invalid


def _day_option(flag: str, help_text: str) -> Any:
    return Option(flag, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help_text, rich_help_panel="Days (UTC)")


def _table_option(flag: str, metavar: str, help_text: str) -> Any:
    """Returns an option that says how to read a user's own table, such as a CSV file."""
    return Option(flag, metavar=metavar, help=help_text, rich_help_panel="Your own tables")


OptionalFiles = Annotated[
    list[str] | None, Argument(metavar="[FILES]...", help="Files, folders or patterns. Formats are found from content.")
]
LabelledFiles = Annotated[
    list[str] | None,
    Argument(metavar="[FILES]...", help="CSV, Excel, JSON or Parquet, with columns text and label."),
]
LabelledWarehouse = Annotated[str | None, Option(metavar="DIR", help="Use this warehouse's labels instead of files.")]
Conf = Annotated[Path | None, Option(metavar="FILE", help="A TOML settings file.")]
WarehouseDir = Annotated[str | None, Option(metavar="DIR", help="The folder of the tables. Default: ./warehouse.")]
ModelName = Annotated[str | None, Option(metavar="NAME|DIR", help="fast, standard (the default), careful or a folder.")]
Threshold = Annotated[float | None, Option(help="Flag scores at or above this. Default: the model's own.")]
Gate = Annotated[
    float | None,
    Option(min=0, max=1, help="How suspect the fast model must find a comment for the neural encoder to score it too."),
]
GateShare = Annotated[
    float | None,
    Option(min=0, max=1, help="Instead of --gate: the share of comments that the encoder scores, such as 0.1."),
]
MaxRejectShare = Annotated[
    float | None,
    Option(help="Fail if more than this share of an input, and over 5 records, is unusable. Default: 0.01."),
]
VoteShare = Annotated[
    float, Option(min=0.01, max=1, help="The share of raters who must say yes for a comment to be an attack.")
]
OnlyCommunity = Annotated[str | None, Option(metavar="NAME", help="Only this community.")]
OnlySource = Annotated[str | None, Option("--source", metavar="NAME", help="Only this source.")]
Everywhere = Annotated[bool, Option("--everywhere", help="Adapt the model for all sources and communities.")]
Partitions = Annotated[int | None, Option(help="Tasks in each step. Default: by rows and cores.")]
Verbose = Annotated[bool, Option("--verbose", callback=show_logs, help="Show Spark's log, and stack traces.")]
Day = Annotated[datetime | None, _day_option("--day", "Only this day.")]
From = Annotated[datetime | None, _day_option("--from", "The first day.")]
To = Annotated[datetime | None, _day_option("--to", "The last day, included.")]
SourceName = Annotated[
    str | None, _table_option("--source", "NAME", "What to call the source. Default: the file's name.")
]
ColumnNames = Annotated[
    list[str] | None, _table_option("--column", "FIELD=NAME", "Where a field is, such as text=Remark. Repeat for each.")
]
Sql = Annotated[
    list[str] | None,
    _table_option("--sql", "FIELD=EXPRESSION", "A field as DuckDB SQL on the columns. Repeat for each."),
]
Encoding = Annotated[str | None, _table_option("--encoding", "NAME", "Default: UTF-8, UTF-16 or Windows-1252.")]
DateOrderName = Annotated[str | None, _table_option("--date-order", "dmy|mdy", "How to read a date like 01/02/2024.")]


def days(day: datetime | None, first: datetime | None, last: datetime | None) -> Days:
    """Returns the range of days that --day, --from and --to ask for."""
    if day and (first or last):
        raise UsageError("Give either --day, or --from and --to.")
    if first and last and first > last:
        raise UsageError("--from is after --to.")
    if day:
        return Days(day.date(), day.date())
    return Days(first.date() if first else None, last.date() if last else None)


def table_options(
    source: str | None = None,
    columns: list[str] | None = None,
    sql: list[str] | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
) -> TableOptions:
    """Returns the validated options for reading a user's own tables, from their command-line values."""
    values = {
        "source": source,
        "encoding": encoding,
        "date_order": date_order,
        "columns": _parse_field_pairs(columns, "--column", "NAME"),
        "sql": _parse_field_pairs(sql, "--sql", "EXPRESSION"),
    }
    try:
        return TableOptions.model_validate(values)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error


def _parse_field_pairs(pairs: list[str] | None, option: str, metavar: str) -> dict[str, str]:
    """Returns the FIELD=VALUE arguments of a repeated option as a dict. `option` and `metavar` are for the error."""
    values = {}
    for pair in pairs or []:
        if "=" not in pair:
            raise UsageError(f"{option} takes FIELD={metavar}, such as text={pair}.")
        field, _, value = pair.partition("=")
        values[field.strip()] = value
    return values
