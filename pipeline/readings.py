"""Whether an input has been stored already, and what a new reading of it replaces."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from threadsift.connectors.records import Input, Request, Unit
from threadsift.pipeline.maintenance.format_1_inputs import format_1_version
from threadsift.settings import Days, fingerprint
from threadsift.tables.comments.inputs import input_id, reading_id
from threadsift.tables.layout import SourceDay
from threadsift.tables.lineage import Lineage, Reading


@dataclass(frozen=True)
class NewReading:
    reading: Reading
    days: Days
    is_first: bool
    wrong: list[Reading]  # Of the same content, with other options. What only they gave is withdrawn.
    overwrites: bool  # The options have changed, so its rows replace those with the same ids.
    follows_format_1: bool  # Format 1 stored another version of it, or read it with other options.


def is_stored(lineage: Lineage, source_name: str, days: Days, input: Input) -> bool:
    """Whether this version has been read with these options, for at least these days."""
    first, last = _span(input.days or days)
    same = Reading(source_name, input.name, input.version, input.options), Reading(source_name, "", input.version, None)
    found = (lineage.readings.get(reading_id(reading)) for reading in same)
    return bool(input.version) and any(a <= first and last <= b for one in found if one for a, b in one.asked)


def fresh_units(lineage: Lineage, request: Request, units: list[Unit]) -> list[Unit]:
    def was_stored_by_format_1(unit: Unit) -> bool:
        version = lineage.format_1_inputs.get(fingerprint(unit.origin, request.days))
        return version is not None and version == format_1_version(unit)

    return [unit for unit in units if not request.is_stored(unit.input) and not was_stored_by_format_1(unit)]


def plan_readings(lineage: Lineage, request: Request, inputs: Iterable[Input]) -> dict[Input, NewReading]:
    by_input = defaultdict(list)
    for stored in lineage.readings.values():
        by_input[input_id(stored)].append(stored)

    def plan(input: Input) -> NewReading:
        reading = Reading(request.name, input.name, input.version, input.options)
        earlier = by_input[input_id(reading)]
        wrong = [
            one for one in earlier if input.version and one.version == input.version and one.options != input.options
        ]
        # Format 1 did not tell new options from new content.
        old = fingerprint(input.name, request.days) in lineage.format_1_inputs
        is_changed = (
            old or any(one.overwrites for one in earlier) or any(one.options != input.options for one in earlier[-1:])
        )
        return NewReading(reading, input.days or request.days, not earlier, wrong, bool(wrong) or is_changed, old)

    return {input: plan(input) for input in inputs}


def note_reading(lineage: Lineage, new: NewReading, gave: Iterable[SourceDay]) -> None:
    """Record it as the input's latest."""
    key = reading_id(new.reading)
    reading = lineage.readings.pop(key, new.reading)
    if reading.version and _span(new.days) not in reading.asked:
        reading.asked = [*reading.asked, _span(new.days)]
    for source, day in gave:
        first, last = reading.gave.get(source, (day, day))
        reading.gave[source] = min(first, day), max(last, day)
    lineage.format_1_inputs.pop(fingerprint(reading.name, new.days), None)
    for wrong in new.wrong:
        wrong.asked = []
        if new.days == Days():
            del lineage.readings[reading_id(wrong)]
    lineage.readings[key] = reading
    for one in [] if new.is_first else lineage.readings.values():
        if (one.source_name, one.name) == (reading.source_name, reading.name):
            one.overwrites = one.lost_rows = False


def _span(days: Days) -> tuple[date, date]:
    return days.first or date.min, days.last or date.max
