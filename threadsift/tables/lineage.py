"""Records what each day of a table was made from, which is the table's lineage, and tells which days are out of date.

A lineage is stored as a JSON file in the warehouse's `lineage/`, where no other engine's VACUUM reaches. Each of our
Delta commits names that file in an application transaction, so the table and its lineage change together. A lineage
names no data file, so it stays true when another engine compacts the table.
"""

import secrets
from collections.abc import Mapping
from datetime import date, datetime
from enum import Enum
from typing import Any

import msgspec
from msgspec import Struct

from threadsift import storage
from threadsift.fingerprints import fingerprint
from threadsift.tables.layout import SourceDay


class Outdated(Enum):
    """Each member is a reason why a stored day would not come out the same if it were made now."""

    INPUTS = "its inputs have changed, or it was never made"
    SETTINGS = "only the settings have changed"
    GONE = "its inputs no longer exist"


class MadeFrom(Struct, frozen=True, array_like=True):
    """This record names the inputs and the settings that one day of a table was made from."""

    inputs: tuple[str, ...]  # Revisions of the days that were read.
    settings: str = ""  # A key of `Lineage.settings`.


class Slice(Struct, omit_defaults=True):
    """A slice is the lineage's entry for one source and day of a table."""

    revision: str = ""  # A random token. It changes whenever the data derived from this day must be computed again.
    made_from: MadeFrom | None = None
    rows: int = 0  # Kept for `comments` and `scores`.
    # Only `comments` uses these:
    next_day: str = ""  # A revision that changes whenever the next day's comments do, for models that look ahead.
    closed: bool = False  # Its text has been dropped. It takes no more rows, and keeps its scores.
    # Only `scores` uses these:
    scored: int = 0
    flagged: int = 0
    score_sum: float = 0
    unread: dict[str, int] = {}  # Counts the rows in languages that the model does not read, by language.
    scored_at: datetime | None = None
    rule_book: str = ""  # A fingerprint of its source's rules, when they were last compared with this day.
    local_rules: str = ""  # A fingerprint of what those rules say for this day's communities.


class StoredInput(Struct, omit_defaults=True):
    """A stored input is a file, table or service that has given rows to `comments`, as it was last read."""

    section: str  # Its heading in the settings file. Empty for the command line.
    name: str  # Without the names of forgotten people.
    name_id: str  # A fingerprint of its whole name.
    version: str | None
    # A fingerprint of the options that it was read with. It is None if its stored rows may be wrong, so that the next
    # load replaces them whatever its options are.
    options: str | None
    reading_id: str  # Identifies the rows of `input_rows` that came from this version.
    source: str | None = None  # The source of those of its rows that name none themselves.
    is_source_chosen: bool = False  # Whether the user named that source.
    finished_days: list[tuple[date, date]] = []  # The ranges of days that are already loaded from this version.
    row_days: dict[str, tuple[date, date]] = {}  # The first and last day of its rows, by source.
    has_lost_rows: bool = False  # `repair` gave up some of its rows, and it has not been read since.
    mappings: list[str] = []  # Keys of `Lineage.mappings`, for a user's own table.
    content_id: str | None = None  # A hash of a file's bytes, and of the threadsift version that read them.

    def may_have_rows_on(self, source_day: SourceDay) -> bool:
        """Returns whether the day lies between the first and the last on which this input gave rows to that source."""
        source, day = source_day
        first, last = self.row_days.get(source, (date.max, date.min))
        return first <= day <= last


class Lineage(Struct, omit_defaults=True):
    """A lineage records what each day of one table was made from, and with which settings."""

    days: dict[str, dict[date, Slice]] = {}  # By source.
    settings: dict[str, dict[str, Any]] = {}
    rows: int = 0  # In the whole table. If the log says otherwise, another program has added or deleted some.
    purge: bool = False  # The files that the last commit replaced hold text that must not stay.
    # Only `comments` uses these:
    inputs: dict[str, StoredInput] = {}  # By `input_id`.
    mappings: dict[str, dict[str, Any]] = {}  # How users' tables are read. The latest to be used is last.
    former_sources: dict[str, list[str]] = {}  # The other names that each source's comments have been stored under.
    incomplete_sources: set[str] = set()  # Those that `remove` or `repair` has taken rows from.
    inherited: dict[str, str] = {}  # What `pipeline.upgrades` keeps of an earlier format.

    def slices(self) -> dict[SourceDay, Slice]:
        """Returns the entries of all sources and days in one dictionary."""
        slices: dict[SourceDay, Slice] = {}
        for source, days in self.days.items():
            for day, day_slice in days.items():
                slices[source, day] = day_slice
        return slices

    def get(self, source_day: SourceDay) -> Slice | None:
        """Returns the day's entry, or None if it has none."""
        source, day = source_day
        return self.days.get(source, {}).get(day)

    def set_day(self, source_day: SourceDay, to: Slice | None) -> None:
        """Sets the day's entry, or removes it if `to` is None."""
        source, day = source_day
        days = self.days.setdefault(source, {})
        if to:
            days[day] = to
        else:
            days.pop(day, None)

    def settings_key(self, settings: dict[str, Any]) -> str:
        """Returns the key of these settings, and adds them to the record if they are new."""
        for key, known in self.settings.items():
            if known == settings:
                return key
        key = fingerprint(msgspec.json.encode(settings, order="sorted").decode())
        self.settings[key] = settings
        return key

    def settings_of(self, source_day: SourceDay) -> dict[str, Any]:
        """Returns the settings that the day was made with. They are empty if none are recorded."""
        day_slice = self.get(source_day)
        if not day_slice or not day_slice.made_from:
            return {}
        return self.settings.get(day_slice.made_from.settings, {})


def new_revision() -> str:
    """Returns a new random token for `Slice.revision`."""
    return secrets.token_hex(6)


def outdated(lineage: Lineage, present: Mapping[SourceDay, MadeFrom]) -> dict[SourceDay, Outdated]:
    """Returns the days that would not come out the same if they were made now, each with the reason.

    `present` says what each day would be made from now.
    """
    slices = lineage.slices()
    reasons: dict[SourceDay, Outdated] = dict.fromkeys(slices.keys() - present.keys(), Outdated.GONE)
    for source_day, current in present.items():
        recorded = slices[source_day].made_from if source_day in slices else None
        if recorded == current:
            continue
        if recorded and recorded.inputs == current.inputs:
            reasons[source_day] = Outdated.SETTINGS
        else:
            reasons[source_day] = Outdated.INPUTS
    return reasons


def expected_origins(upstream: Lineage, settings: str = "") -> dict[SourceDay, MadeFrom]:
    """Returns what each day would be made from now, for a table that is derived from `upstream` day by day."""
    slices = upstream.slices()
    return {source_day: MadeFrom((day_slice.revision,), settings) for source_day, day_slice in slices.items()}


def load_lineage(place: str) -> Lineage:
    """Reads a lineage from the JSON file at `place`, which is a path or a URI."""
    return msgspec.json.decode(storage.read_bytes(place), type=Lineage)


def save_lineage(place: str, lineage: Lineage) -> None:
    """Writes the lineage atomically as a JSON file at `place`."""
    storage.write_bytes(place, msgspec.json.encode(lineage))
