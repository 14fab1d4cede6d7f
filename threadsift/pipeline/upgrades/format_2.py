"""Reads format 2's records of stored inputs as current ones. Its tables differ only by columns that they lack.

The records are in the lineage of `comments`, the JSON metadata that is committed with the table. Format 2 kept a
"reading" for each version of an input and each set of options. The current format keeps one record for each input.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import PurePosixPath

import msgspec
from pydantic import ValidationError

from threadsift import storage
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.source_names import default_source
from threadsift.fingerprints import fingerprint
from threadsift.settings import Settings
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.lineage import Lineage, StoredInput


class _Reading(msgspec.Struct):
    """An instance is format 2's record of one version of one input, as it was read with one set of options."""

    source_name: str  # Its section in the settings file.
    name: str
    version: str | None
    options: str | None
    asked: list[tuple[date, date]] = []  # The ranges of days that it was read for.
    gave: dict[str, tuple[date, date]] = {}  # The first and last day of its rows, by source.
    overwrites: bool = False
    lost_rows: bool = False


class _Format2Lineage(msgspec.Struct):
    """An instance is the part of a format 2 lineage file that the current format stores differently."""

    readings: dict[str, _Reading] = {}  # Oldest first.
    format_1_inputs: dict[str, str] = {}


def old_fingerprint(*parts: object) -> str:
    """Returns the hash that formats 1 and 2 used, which is of whatever Python prints for the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def add_inputs(lineage: Lineage, place: str) -> None:
    """Gives `lineage` one record for each input that the lineage file at `place` has readings of.

    The newest reading of an input decides its record, except for the range of its rows' days, which covers them all.
    """
    old_lineage = msgspec.json.decode(storage.read_bytes(place), type=_Format2Lineage)
    lineage.inherited |= old_lineage.format_1_inputs
    for reading_id, reading in old_lineage.readings.items():
        if not reading.name:  # This is a BigQuery table that format 1 read.
            continue
        input_id = old_fingerprint(reading.source_name, reading.name)
        row_days = dict(lineage.inputs[input_id].row_days) if input_id in lineage.inputs else {}
        for source, first_and_last in reading.gave.items():
            range_ends = [*first_and_last, *row_days.get(source, ())]
            row_days[source] = (min(range_ends), max(range_ends))
        table_sources = reading.gave.keys() - set(SERVICE_SOURCES)
        record = StoredInput(
            section=reading.source_name,
            name=reading.name,
            name_id=fingerprint(reading.name),
            version=reading.version,
            options=None if reading.overwrites else reading.options,
            reading_id=reading_id,
            source=table_sources.pop() if len(table_sources) == 1 else None,
            finished_days=reading.asked,
            row_days=row_days,
            has_lost_rows=reading.lost_rows,
        )
        _recognise_options(record, [TableOptions(), *(TableOptions(source=source) for source in row_days)])
        lineage.inputs[input_id] = record


def recognise_sections(lineage: Lineage, settings: Settings) -> None:
    """Updates the records of the files that were read with the options that their section of the settings still has."""
    for record in lineage.inputs.values():
        section = settings.sources.get(record.section, {})
        with suppress(ValidationError):
            options = TableOptions(**{name: section[name] for name in section.keys() & TableOptions.model_fields})
            _recognise_options(record, [options])


def _recognise_options(record: StoredInput, candidates: Iterable[TableOptions]) -> None:
    """Gives the record the current form of its options and source, if they are those of one of the candidates.

    Format 2 kept only a hash of the two. If no candidate has that hash, the next ingest reads the file once more.
    """
    for options in candidates:
        options_json = json.dumps(options.model_dump(exclude_defaults=True), separators=(",", ":"), ensure_ascii=False)
        sources = [options.source] if options.source else _possible_default_sources(record)
        for source in sources:
            if record.options == old_fingerprint(options_json, source):
                record.options = options.digest
                record.source = source
                record.is_source_chosen = bool(options.source)
                return


def _possible_default_sources(record: StoredInput) -> Iterator[str]:
    """Yields the source names that the input could have got by default.

    On the command line, that depended on whether the user named the file itself or one of the folders above it.
    """
    if record.section:
        yield record.section
        return
    for levels_up in range(len(PurePosixPath(record.name).parents)):
        named_place = record.name.rsplit("/", levels_up)[0]
        yield default_source(named_place, record.name)
