"""Writes scores to a file or a BigQuery table."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import StrictBool, TypeAdapter, ValidationError

from threadsift import storage
from threadsift.connectors.bigquery.settings import Project, Service, TableName
from threadsift.errors import UsageError, missing_extra
from threadsift.settings import Days, Settings, describe_invalid
from threadsift.tables.queries.export import ScoreRows, read_scores
from threadsift.tables.queries.output import write_csv, write_parquet
from threadsift.tables.runs import Run

BIGQUERY = "bq://"
FILE_WRITERS = {".parquet": write_parquet, ".csv": write_csv}
DESTINATIONS = f"FILE.parquet, FILE.csv or {BIGQUERY}PROJECT.DATASET.TABLE"


class ExportSettings(Service):
    """The `[export]` section. `conf/bigquery.toml` explains each one."""

    destination: str | None = None
    with_text: StrictBool = False
    project: Project | None = None  # type: ignore[assignment]  # The table's own, by default.


@dataclass(frozen=True)
class Destination:
    place: str  # A file, or a table's name.
    with_text: bool = False
    service: Service | None = None  # None for a file.


def choose_destination(
    settings: Settings, place: str | None = None, with_text: bool | None = None, project: str | None = None
) -> Destination:
    """The `[export]` section, checked. The other arguments come from the command line, where None means not given."""
    flags = {"destination": place, "with_text": with_text, "project": project}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        section = ExportSettings.model_validate(settings.export | given)
    except ValidationError as error:
        raise UsageError(describe_invalid(error, "export")) from error
    named = section.destination or ""
    if named.startswith(BIGQUERY):
        try:
            table = TypeAdapter[str](TableName).validate_python(named.removeprefix(BIGQUERY))
        except ValidationError as error:
            raise UsageError(describe_invalid(error, "export", "destination")) from error
        payer = {"project": section.project or table.rsplit(".", 2)[0]}
        return Destination(table, section.with_text, section.model_copy(update=payer))
    if PurePosixPath(named).suffix.lower() not in FILE_WRITERS:
        raise UsageError(f"Name where to export to, as an argument or as destination under [export]: {DESTINATIONS}.")
    return Destination(storage.absolute(named, Path.cwd() if place else settings.folder), section.with_text)


def export_scores(run: Run, destination: Destination, days: Days) -> None:
    rows = read_scores(run.warehouse, days, destination.with_text)
    with run.timed("export"):
        if destination.service:
            _to_bigquery(destination.service, destination.place, rows, days)
        else:
            _to_file(destination.place, rows, run.run_id)
    run.counts.update(exported=rows.count, days_exported=len(rows.days))


def _to_bigquery(service: Service, table: str, rows: ScoreRows, days: Days) -> None:
    try:
        from threadsift.connectors.bigquery.export import replace_days
    except ImportError as error:
        raise missing_extra("bigquery") from error
    # Days that were named are replaced even by nothing. An open range must not empty days that nobody thought of.
    if replaced := days if days.first and days.last else sorted(days.only or rows.days):
        replace_days(service, table, rows.reader, replaced)


def _to_file(place: str, rows: ScoreRows, run_id: str) -> None:
    """The file appears whole, and an earlier one stays until then."""
    draft, (filesystem, path) = f"{place}.{run_id}.draft", storage.locate(place)
    try:
        with storage.create(draft) as sink:
            FILE_WRITERS[PurePosixPath(place).suffix.lower()](rows.reader, sink)
        filesystem.move(storage.locate(draft)[1], path)
    finally:
        storage.remove_file(draft)


def export_summary(run: Run, destination: Destination) -> str:
    counts = run.counts
    return f"Exported {counts['exported']:,} rows on {counts['days_exported']:,} day(s) to {destination.place}."
