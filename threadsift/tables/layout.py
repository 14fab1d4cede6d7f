"""Describes where a table's files lie and what the Delta log says of each, and adds up their rows by day.

All these descriptions are small enough to send to executors. A "day" is a `SourceDay`: one source's rows on one date. A
table's lineage is the record of what each of its days was made from.
"""

import shlex
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa

from threadsift.errors import ThreadsiftError

SourceDay = tuple[str, date]
DayCounts = dict[SourceDay, Counter[str]]  # Named totals for each day.
ROWS = "rows"  # The name of the total that every day's counts have.
LARGE_DAY = 50_000  # A day of this many rows has files to itself. Smaller days share files of up to this many.


@dataclass(frozen=True)
class TableLayout:
    """A layout says where one table is stored, which columns it has and how it is partitioned."""

    root: str
    name: str
    schema: pa.Schema
    partition_by: str | None = None

    @property
    def place(self) -> str:
        """Returns the table's folder."""
        return f"{self.root}/{self.name}"

    @property
    def recovery_marker(self) -> str:
        """Returns the path of a file that exists only while the table's log is new and does not list its rows yet."""
        return f"{self.place}/_recovering"

    @property
    def by_day(self) -> bool:
        """Returns whether the table is kept, and its lineage recorded, by source and day."""
        return self.partition_by == "source"

    @property
    def by_thread(self) -> bool:
        """Returns whether the table's files are grouped by thread, as `tables.buckets` describes."""
        return self.name == "comments"


def repair_advice(root: str) -> str:
    """Returns the sentence that tells the user how to repair the warehouse at `root`."""
    return f"Run `threadsift repair --warehouse {shlex.quote(root)}`."


class Damaged(ThreadsiftError):
    """This error says that a table has lost a data file, its log or its lineage, and needs `threadsift repair`."""

    def __init__(self, layout: TableLayout, what: str) -> None:
        super().__init__(layout, what)
        self.layout = layout
        self.what = what

    def __str__(self) -> str:
        return f"The table {self.layout.name} {self.what}. {repair_advice(self.layout.root)}"


@dataclass(frozen=True)
class DataFile:
    """A data file is one Parquet file of a table, committed or not."""

    path: str  # Within the table's folder.
    rows: int
    size: int
    partition: dict[str, Any] = field(default_factory=dict)  # From the log. Other writers leave these out of the file.
    first_day: date = date.min
    last_day: date = date.max
    counts: DayCounts = field(default_factory=dict)  # Known only of a file that this run wrote.

    @property
    def name(self) -> str:
        """Returns the file's name without its partition's folder."""
        return self.path.rpartition("/")[2]


def files_on(files: Iterable[DataFile], days: Iterable[SourceDay]) -> list[DataFile]:
    """Returns the files whose range of days includes one of `days`."""
    by_source = days_by_source(days)

    def overlaps(file: DataFile) -> bool:
        wanted = by_source.get(file.partition["source"], [])
        position = bisect_left(wanted, file.first_day)
        return position < len(wanted) and wanted[position] <= file.last_day

    return list(filter(overlaps, files))


def days_by_source(days: Iterable[SourceDay]) -> dict[str, list[date]]:
    """Returns each source's days, in order."""
    by_source = defaultdict(list)
    for source, day in sorted(days):
        by_source[source].append(day)
    return dict(by_source)


def total_counts(parts: Iterable[DayCounts]) -> DayCounts:
    """Adds up several sets of counts, by day and by the name of each total."""
    totals: DayCounts = {}
    for part in parts:
        for source_day, counts in part.items():
            totals.setdefault(source_day, Counter()).update(counts)
    return totals


def rows_by_day(written: Iterable[DataFile]) -> Counter[SourceDay]:
    """Returns how many rows each day has in files that this run wrote."""
    totals = total_counts(file.counts for file in written)
    return Counter({source_day: counts[ROWS] for source_day, counts in totals.items()})


def large_days(rows: Counter[SourceDay]) -> frozenset[SourceDay]:
    """Returns the days with at least `LARGE_DAY` rows, each of which gets files of its own."""
    return frozenset(source_day for source_day, count in rows.items() if count >= LARGE_DAY)


def group_days(rows: Counter[SourceDay], least: int) -> list[set[SourceDay]]:
    """Returns the days in groups of consecutive ones. Each group but the last has at least `least` rows."""
    groups: list[set[SourceDay]] = []
    rows_in_group = 0
    for source_day in sorted(rows):
        if not groups or rows_in_group >= least:
            groups.append(set())
            rows_in_group = 0
        groups[-1].add(source_day)
        rows_in_group += rows[source_day]
    return groups
