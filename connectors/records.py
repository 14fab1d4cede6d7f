"""Defines the records that every connector produces, and the interfaces that it implements.

A `Source` runs on the driver and plans units. A `Unit` is read by one executor task, and yields records. A "night" is a
run of `threadsift nightly`, and a "dump" is a file in a service's own format, as opposed to a user's table. A "mapping"
says which column of a user's table holds each field of a comment.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from threadsift.connectors.mappings.field_mapping import FieldMapping, KnownMappings
from threadsift.settings import Days

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SOURCE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")  # It names a folder, on any file system.
LONGEST_TEXT = 100_000
LONGEST_ID = 1_000
MICROS = 1_000_000  # Microseconds in a second.
LAST_TIME = 4_102_444_800 * MICROS  # 2100-01-01. Anything later is a time in the wrong unit.


class Comment(msgspec.Struct, gc=False):
    """A comment record is one version of a comment or opening post. Times are microseconds since 1970, UTC."""

    source: str
    comment_id: str
    thread_id: str
    parent_id: str | None
    kind: Literal["post", "comment"]
    community: str | None
    created_at: int
    status: Literal["visible", "deleted", "removed"]
    author: str | None
    text: str | None
    url: str | None
    observed_at: int | None = None  # When this version was fetched or last edited. The newest wins.
    author_observed_at: int | None = None  # When a user's table showed that the author's account is deleted.

    def __post_init__(self) -> None:
        if self.status == "deleted":
            self.author = self.text = None
        if self.text is not None and len(self.text) > LONGEST_TEXT:
            raise Unusable(f"text is longer than {LONGEST_TEXT:,} characters")
        if len(self.comment_id) > LONGEST_ID or len(self.thread_id) > LONGEST_ID:
            raise Unusable(f"id is longer than {LONGEST_ID:,} characters")
        if not 0 <= self.created_at < LAST_TIME:
            raise Unusable("time is not between 1970 and 2100")


class Unusable(ValueError):
    """This error says that a record cannot be stored.

    The message is the record's reason in `rejects`, and never quotes text or names.
    """


@dataclass(frozen=True)
class Reject:
    """A reject stands for a record that cannot be stored, and says where it is and why."""

    line: int  # Or the record's position, where there are no lines.
    reason: str


@dataclass(frozen=True)
class TableRows:
    """This holds the comments and rejects that were read from one batch of a dump or of a user's table."""

    place: str  # The file or table that they were read from.
    comments: pa.Table  # With the fields of `Comment`, and each one's `line`.
    rejects: list[Reject]
    skipped: int = 0  # How many records the mapping left out because they are not comments.
    mapping: FieldMapping | None = None  # None for a dump, and for an empty table.


Record = Comment | Reject | TableRows


@dataclass(frozen=True)
class Input:
    """An input is a file, a table, or whatever a service has sent. A unit reads all or part of one."""

    name: str
    version: str | None = None  # Changes whenever the records might. None if that can't be told.
    options: str = ""  # A fingerprint of how it is read. Reading it with other options replaces its earlier rows.
    days: Days | None = None  # The days that it is read for, if the source chose them itself.
    source: str | None = None  # Of a user's table: the source of the rows that name none themselves.
    is_source_chosen: bool = False  # Whether the user named that source.


def describe_days(days: Days | None) -> str:
    """Returns " from FIRST to LAST" for a unit's origin, without the ends that are open."""
    if not days:
        return ""
    start = f" from {days.first}" if days.first else ""
    end = f" to {days.last}" if days.last else ""
    return start + end


class Unit(Protocol):
    """A unit is a piece of input that one executor task reads. It is pickled, so it holds no client and no secret."""

    @property
    def origin(self) -> str:
        """Returns the name of the file or request, as `rejects` and errors give it."""

    @property
    def input(self) -> Input:
        """Returns the unit's input. An input that is stored in this version and with these options is skipped."""

    def read(self) -> Iterator[Record]:
        """Yields the unit's records. Raises ThreadsiftError if the input as a whole cannot be trusted."""


@dataclass(frozen=True)
class Request:
    """A request is what one run asks of one source. It also collects what the source reports back."""

    name: str  # The source's heading in the settings file.
    days: Days
    folder: Path  # Where relative paths start.
    state: str  # The source's own folder in the warehouse, which lasts from run to run.
    catch_up: bool = False  # Whether this is a night, which goes on from where the last one stopped.
    is_stored: Callable[[Input], bool] = lambda _: False  # For a source that pays to open an input.
    known_mappings: Callable[[Input], KnownMappings] = lambda _: KnownMappings()  # For a user's table.
    spark: "Callable[[], SparkSession] | None" = None  # Starts Spark, for a source that reads through it.
    scratch: str | None = None  # A folder that executors can reach, and that is deleted when the run ends.
    # For the source to add to:
    counts: Counter[str] = field(default_factory=Counter)  # Labelled for people. They end up in `runs`.
    failures: list[str] = field(default_factory=list)  # The planned units are stored, but the run fails.
    empty: list[Input] = field(default_factory=list)  # The inputs that held nothing, and so have no unit.
    # For `Source.stored` to read:
    newest: dict[str, date] = field(default_factory=dict)  # The day of the newest row, by the name of its input.
    # For the source to pass from `plan` to `stored`:
    day_counts: dict[str, dict[date, int]] = field(default_factory=dict)  # The rows that each table has on each day.


class Source(BaseModel):
    """A source is one place to read comments from. Its fields are the settings under a `[sources.NAME]` heading.

    `registry.SOURCES` lists the kinds.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    # `nightly` fails if the source has brought nothing new for more than `quiet_days`, or last brought fewer than
    # `min_rows`. A limit that is not set comes from the source's history. Until there is one, `quiet_days` is 3.
    quiet_days: float = Field(3, gt=0)
    min_rows: int | None = Field(None, ge=0)

    def plan(self, request: Request) -> list[Unit]:
        """Returns the units to read. Runs on the driver, and raises ThreadsiftError if nothing should be stored."""
        raise NotImplementedError

    def estimate(self, request: Request) -> str:
        """Describes what a run would read and what that would cost, for `--dry-run`. Spends and writes nothing."""
        raise NotImplementedError

    def stored(self, request: Request, units: list[Unit]) -> None:
        """Saves the source's progress. It is called once the planned units are committed."""

    def deleted(self, request: Request, stored: Callable[[str], Iterator[pa.Table]]) -> Iterator[tuple[str, set[str]]]:
        """Yields pairs of a value of the column `source`, such as "twitter", and ids that the service has taken down.

        The caller erases each set of ids before it asks for the next. `stored(source)` yields tables with the
        `comment_id` and `url` of that source's comments that are not yet deleted.
        """
        return iter(())
