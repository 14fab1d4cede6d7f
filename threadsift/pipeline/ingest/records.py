"""Keeps the record of which inputs are stored, and decides whether an input must be read again.

An input is a file, a table, or whatever a service has sent. It is read unless this version of it is stored, with these
options, in this source and for these days. Its rows are merged as further versions of their comments. If the options or
the source differ, that is a correction: the rows that the input gave before are replaced.

The records are part of the lineage of `comments`, the JSON metadata that is committed together with the table's files.
A change to them is only in memory until the next commit of that table.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

import msgspec

from threadsift.connectors.mappings.field_mapping import FieldMapping, KnownMappings
from threadsift.connectors.records import Input
from threadsift.connectors.tabular.options import TableOptions
from threadsift.fingerprints import fingerprint
from threadsift.settings import Days, Settings
from threadsift.tables.layout import SourceDay
from threadsift.tables.lineage import Lineage, StoredInput

COMMAND_LINE = ""  # The section name of the files that are given as arguments.


class InputRecords:
    """An instance is the records of stored inputs, as one `[sources.NAME]` section sees them in a run for some days."""

    def __init__(self, lineage: Lineage, settings: Settings, section: str, days: Days) -> None:
        self.lineage = lineage
        self.section = section
        self.days = days
        self._other_sections = set() if section == COMMAND_LINE else settings.sources.keys() - {section}
        self._input_ids_by_name_id = defaultdict(list)
        # The keys of the field mappings in use, by source. They are also listed by section, for a renamed source.
        self._mapping_keys = defaultdict[str | None, set[str]](set)
        for input_id, record in lineage.inputs.items():
            for name in {record.source, record.section}:
                self._mapping_keys[name].update(record.mappings)
            self._input_ids_by_name_id[record.name_id].append(input_id)

    def is_ours(self, record: StoredInput) -> bool:
        """Returns whether the record counts for this section. It does unless another section of the settings owns it.

        So a renamed section keeps its inputs, while two sections that name the same input each have their own record.
        """
        return record.section not in self._other_sections

    def id_of(self, input: Input) -> str:
        """Returns the id of the input's record, or a new id if it has none. A record of this very section wins."""
        stored = self.lineage.inputs
        ids_with_name = self._input_ids_by_name_id[fingerprint(input.name)]
        our_ids = [input_id for input_id in ids_with_name if self.is_ours(stored[input_id])]
        new_id = fingerprint(self.section, input.name)
        return max(our_ids, key=lambda input_id: stored[input_id].section == self.section, default=new_id)

    def record_of(self, input: Input) -> StoredInput | None:
        """Returns the record of how the input was last read, or None if it has none that counts for this section."""
        return self.lineage.inputs.get(self.id_of(input))

    def reading_id(self, input: Input) -> str:
        """Returns the id that marks the rows of this version of the input in the table `input_rows`."""
        record = self.record_of(input)
        if record and record.version == input.version:
            return record.reading_id
        return fingerprint(self.id_of(input), input.version)

    def days_of(self, input: Input) -> Days:
        """Returns the days that the input is read for: those that its source chose, or else the run's."""
        return input.days or self.days

    def is_stored(self, input: Input) -> bool:
        """Returns whether this version of the input is stored with these options, in this source and for these days."""
        record = self.record_of(input)
        if record is None or not _is_same_version(record, input) or self.moves(input):
            return False
        first, last = _first_and_last(self.days_of(input))
        are_days_finished = any(start <= first and last <= end for start, end in record.finished_days)
        # A command line without options does not ask to undo those of the settings file.
        keeps_stored_options = (
            self.section == COMMAND_LINE and record.section != COMMAND_LINE and input.options == TableOptions().digest
        )
        return are_days_finished and (record.options == input.options or keeps_stored_options)

    def stored_content_id(self, input: Input) -> str | None:
        """Returns the content hash with which the input would count as stored, whatever its time of modification."""
        record = self.record_of(input)
        if record and self.is_stored(replace(input, version=record.version)):
            return record.content_id
        return None

    def note_touched(self, input: Input) -> None:
        """Records that this new version of the input has the same content as the stored one."""
        self.lineage.inputs[self.id_of(input)].version = input.version

    def moves(self, input: Input) -> bool:
        """Returns whether the user now names a source for a stored input, and did not name that one before."""
        record = self.record_of(input)
        if record is None or not input.is_source_chosen:
            return False
        return input.source != record.source or not record.is_source_chosen

    def is_correction(self, input: Input) -> bool:
        """Returns whether the input was stored before, and is now read with other options or into another source."""
        record = self.record_of(input)
        return record is not None and (record.options != input.options or self.moves(input))

    def known_mappings(self, input: Input) -> KnownMappings:
        """Returns the stored mappings of columns to fields that the input must keep to.

        There are none if the same version is read with other options, since that corrects the mapping.
        """
        record = self.record_of(input)
        if record and _is_same_version(record, input) and record.options != input.options:
            return KnownMappings()
        source = record.source if record and not input.is_source_chosen else input.source
        keys_of_source = [key for key in reversed(self.lineage.mappings) if key in self._mapping_keys[source]]
        return KnownMappings(
            of_input=self._load_mappings(record.mappings if record else []),
            of_source=self._load_mappings(keys_of_source),
            keeps_choices=self.section == COMMAND_LINE,  # A settings file states all of its choices each time.
        )

    def _load_mappings(self, keys: list[str]) -> tuple[FieldMapping, ...]:
        return tuple(msgspec.convert(self.lineage.mappings[key], FieldMapping) for key in keys)

    def _store_mapping(self, mapping: FieldMapping) -> str:
        """Puts the mapping last in the lineage, as the latest to be used, and returns its key."""
        content = msgspec.json.encode(mapping)
        key = fingerprint(content.decode())
        self.lineage.mappings.pop(key, None)
        self.lineage.mappings[key] = msgspec.json.decode(content)
        return key

    def drop_unused_mappings(self) -> None:
        """Removes from the lineage the mappings of columns to fields that no input's record refers to."""
        used_keys = {key for record in self.lineage.inputs.values() for key in record.mappings}
        self.lineage.mappings = {key: mapping for key, mapping in self.lineage.mappings.items() if key in used_keys}

    def note(
        self,
        input: Input,
        shown_name: str,
        row_days: Iterable[SourceDay],
        mappings: list[FieldMapping],
        content_id: str | None = None,
    ) -> None:
        """Records that the input has been read, and has given rows on `row_days`.

        `shown_name` is its name with those of forgotten people blanked.
        """
        previous = self.record_of(input)
        days = self.days_of(input)
        section = self.section
        if section == COMMAND_LINE and previous:
            section = previous.section
        record = StoredInput(
            section=section,
            name=shown_name,
            name_id=fingerprint(input.name),
            version=input.version,
            options=input.options,
            reading_id=self.reading_id(input),
            source=input.source,
            is_source_chosen=input.is_source_chosen,
            finished_days=[_first_and_last(days)] if input.version else [],
            row_days=dict(previous.row_days) if previous else {},
            content_id=content_id,
        )

        mapping_keys = [self._store_mapping(mapping) for mapping in mappings]
        if mapping_keys:
            record.mappings = list(dict.fromkeys(mapping_keys))
        elif previous:
            record.mappings = previous.mappings

        if previous and _is_same_version(previous, input):
            if not self.is_correction(input):
                record.finished_days = sorted({*previous.finished_days, *record.finished_days})
            elif days != Days():
                # Only some days were corrected. Without stored options, the next ingest is a correction too.
                record.options = None

        for source, day in row_days:
            first, last = record.row_days.get(source, (day, day))
            record.row_days[source] = (min(first, day), max(last, day))
        self.lineage.inputs[self.id_of(input)] = record


def _is_same_version(record: StoredInput, input: Input) -> bool:
    """Returns whether the input has a version, and it is the recorded one."""
    return bool(input.version) and record.version == input.version


def _first_and_last(days: Days) -> tuple[date, date]:
    return days.first or date.min, days.last or date.max
