"""Loads and saves how far a source has come and what it has delivered lately, in `sources/NAME/progress.json`.

The file holds times, ids and hashes, and no text, name or secret. A "night" is a run of `threadsift nightly`.

A source is one place to read comments from, which the settings describe under `[sources.NAME]`.
"""

from datetime import date, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from threadsift import storage
from threadsift.errors import ThreadsiftError

FORMAT = 2
T = TypeVar("T")


class Delivery(Struct):
    """A delivery counts the new rows that a source brought on one night, and any late ones that followed soon after."""

    arrived_at: datetime
    rows: int
    expected: float = 0  # The rows expected, going by the days before. It is 0 where there are too few to tell.


class SourceState(Struct):
    """This is everything that is remembered about one source from run to run."""

    format: int = FORMAT
    # Where to go on from, in the data's own times and ids.
    cursors: dict[str, Any] = {}  # The position of each search or discussion.
    through: int = 0  # The number of the last saved API page whose cursors are included in `cursors`.
    reached: dict[str, date] = {}  # The newest day that each table has delivered.
    day_counts: dict[str, dict[date, int]] = {}  # The rows that each table had on each day, on the last night.
    # The history that tells whether the source has gone quiet, or brings too few rows.
    rows_by_day: dict[date, int] = {}  # The rows on each of the newest days of the source's data.
    deliveries: list[Delivery] = []  # The latest, oldest first.
    first_tried_at: datetime | None = None
    has_worked: bool = False  # It has given a record, if only one that was stored already.
    came_empty: bool = False  # Its latest new files held no records.
    failure: str | None = None  # Why the last night counted it as failed.


class _Versioned(Struct):
    """This is the one field that is read first from a stored file, to tell whether the rest can be read."""

    format: int


def load_state(folder: str) -> SourceState:
    """Returns the state that is saved in `folder`, or a new one. The fields that format 1 lacks get their defaults."""
    place = f"{folder}/progress.json"
    return read_versioned(place, SourceState, FORMAT) if storage.exists(place) else SourceState()


def save_state(folder: str, state: SourceState) -> None:
    """Writes the state to `progress.json` in `folder`, in the latest format."""
    in_latest_format = msgspec.structs.replace(state, format=FORMAT)
    storage.write_bytes(f"{folder}/progress.json", msgspec.json.encode(in_latest_format))


def read_versioned(place: str, shape: type[T], latest: int) -> T:
    """Decodes a JSON file as `shape`. Raises if it is damaged, or if its format is newer than `latest`."""
    content = storage.read_bytes(place)
    try:
        file_format = msgspec.json.decode(content, type=_Versioned).format
        if file_format > latest:
            raise ThreadsiftError(f"{place} has format {file_format}, and this threadsift reads {latest}. Upgrade it.")
        return msgspec.json.decode(content, type=shape)
    except msgspec.DecodeError as error:
        raise ThreadsiftError(f"{place} is damaged ({error}). Restore it, or delete it to go on without it.") from error
