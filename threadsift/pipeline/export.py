"""Exports scores to a file or a BigQuery table, and records which days each destination has been sent."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import StrictBool, TypeAdapter, ValidationError

from threadsift import storage
from threadsift.connectors.bigquery.settings import Project, Service, TableName
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.errors import MissingExtra, UsageError
from threadsift.fingerprints import fingerprint
from threadsift.settings import Days, Settings, describe_invalid
from threadsift.tables.layout import SourceDay
from threadsift.tables.lineage import Lineage, MadeFrom, Slice, load_lineage, outdated, save_lineage
from threadsift.tables.queries.csv_output import write_csv
from threadsift.tables.queries.export import ScoreRows, read_scores
from threadsift.tables.queries.output import write_parquet
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse

BIGQUERY = "bq://"
FILE_WRITERS = {".parquet": write_parquet, ".csv": write_csv}
DESTINATIONS = f"FILE.parquet, FILE.csv or {BIGQUERY}PROJECT.DATASET.TABLE"


class ExportSettings(Service):
    """An instance is the `[export]` section of a settings file. `conf/bigquery.toml` explains each setting."""

    destination: str | None = None
    with_text: StrictBool = False
    project: Project | None = None  # type: ignore[assignment]  # The table's own, by default.


@dataclass(frozen=True)
class Destination:
    """An instance says where an export goes, and whether it includes the comments' text."""

    place: str  # A file, or a table's name.
    with_text: bool = False
    service: Service | None = None  # None for a file.

    @property
    def id(self) -> str:
        """Returns the name of the record of what this destination has been sent."""
        return fingerprint(self.place, self.with_text)


def export_section(settings: Settings, given: Mapping[str, object]) -> ExportSettings:
    """Returns the parsed `[export]` section, in which the `given` values override those of the settings."""
    try:
        return ExportSettings.model_validate({**settings.export, **given})
    except ValidationError as error:
        raise UsageError(describe_invalid(error, "export")) from error


def choose_destination(
    settings: Settings, place: str | None = None, with_text: bool | None = None, project: str | None = None
) -> Destination:
    """Returns the destination that the command line or else the `[export]` section names. Raises if there is none.

    The arguments after `settings` come from the command line, where None means not given.
    """
    arguments = {"destination": place, "with_text": with_text, "project": project}
    given = {name: value for name, value in arguments.items() if value is not None}
    section = export_section(settings, given)
    destination = section.destination or ""
    if destination.startswith(BIGQUERY):
        try:
            table = TypeAdapter[str](TableName).validate_python(destination.removeprefix(BIGQUERY))
        except ValidationError as error:
            raise UsageError(describe_invalid(error, "export", "destination")) from error
        billed_project = section.project or table.rsplit(".", 2)[0]
        return Destination(table, section.with_text, section.model_copy(update={"project": billed_project}))
    if PurePosixPath(destination).suffix.lower() not in FILE_WRITERS:
        raise UsageError(f"Name where to export to, as an argument or as destination under [export]: {DESTINATIONS}.")
    base_folder = Path.cwd() if place else settings.folder
    return Destination(storage.absolute(destination, base_folder), section.with_text)


def export_scores(run: Run, destination: Destination, days: Days) -> None:
    """Writes the scores of these days to the destination, whether or not they were sent before."""
    # Warehouse format 1 stored a person's name as the community of their own Reddit profile.
    rows = read_scores(run.warehouse, days, destination.with_text, without_profile_names)
    with run.timed("export"):
        if destination.service:
            _write_to_bigquery(destination.service, destination.place, rows, days)
        else:
            _write_to_file(destination.place, rows, run.run_id)
    run.counts.exported = rows.count
    run.counts.days_exported = len(rows.days)


def export_changes(run: Run, destination: Destination) -> bool:
    """Exports what has changed since the destination was last written, and returns whether anything had.

    A table gets only the changed days, and a file is written whole. The record is saved after the export, so an export
    that fails is repeated.
    """
    record_place = run.warehouse.export_lineage(destination.id)
    sent = Lineage()
    with suppress(FileNotFoundError, ValueError):  # Without the record, everything is sent again.
        sent = load_lineage(record_place)
    present = exported_from(run.warehouse, destination.with_text)
    changed_dates = frozenset(day for _, day in outdated(sent, present))
    if not changed_dates:
        return False
    export_scores(run, destination, Days(only=changed_dates) if destination.service else Days())
    record_export(record_place, present)
    return True


def exported_from(warehouse: Warehouse, with_text: bool) -> dict[SourceDay, MadeFrom]:
    """Returns what each day's export would be made from now: its scores' revision, a token that changes with them.

    For an export with text, it also says whether the day is closed, which means that its text has been dropped.
    """
    closed_days = {source_day for source_day, day_slice in warehouse.table("comments").days.items() if day_slice.closed}
    made_from = {}
    for source_day, day_slice in warehouse.table("scores").days.items():
        if with_text and source_day in closed_days:
            made_from[source_day] = MadeFrom((day_slice.revision, "closed"))
        else:
            made_from[source_day] = MadeFrom((day_slice.revision,))
    return made_from


def record_export(place: str, days: dict[SourceDay, MadeFrom]) -> None:
    """Saves at `place` the record of the days that a destination has been sent, and what each was made from."""
    sent = Lineage()
    for source_day, made_from in days.items():
        sent.set_day(source_day, Slice(made_from=made_from))
    save_lineage(place, sent)


def _write_to_bigquery(service: Service, table: str, rows: ScoreRows, days: Days) -> None:
    """Replaces the exported days in a BigQuery table, and empties the other days of a range with both ends."""
    try:
        from threadsift.connectors.bigquery.export import replace_days
    except ImportError as error:
        raise MissingExtra("bigquery") from error
    replaced_days = days.only or rows.days
    is_bounded_range = days.first and days.last
    if replaced_days or is_bounded_range:
        replace_days(service, table, rows.reader, replaced_days, days)


def _write_to_file(place: str, rows: ScoreRows, run_id: str) -> None:
    """Writes the file, and replaces any earlier one only when the new one is complete."""
    write = FILE_WRITERS[PurePosixPath(place).suffix.lower()]
    with storage.replacing(place, run_id) as sink:
        write(rows.reader, sink)


def export_summary(run: Run, destination: Destination) -> str:
    """Returns the line that tells the user how many rows and days were exported, and where to."""
    counts = run.counts
    return f"Exported {counts.exported:,} rows on {counts.days_exported:,} day(s) to {destination.place}."
