"""Lists the files of one Delta table, and swaps them atomically. Executors write the files, and delta-rs commits.

A table that is kept by day also has a lineage, the record of what each day was made from, which every swap of files
commits with them.

Executors import this module but open no table. `deltalake` is imported on use, so that they need not have it.
"""

import json
import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.errors import ThreadsiftError
from threadsift.tables.layout import Damaged, DataFile, SourceDay, TableLayout, files_on
from threadsift.tables.lineage import Lineage, Slice, load_lineage, save_lineage
from threadsift.tables.reading import scan_files

if TYPE_CHECKING:
    from deltalake import CommitProperties
    from deltalake.transaction import AddAction

# Names our application transaction, whose version is the number of the lineage file.
APPLICATION = "threadsift lineage"
_UNSUPPORTED_FEATURES = {"deletionVectors", "columnMapping", "rowTracking"}
# These columns hold no names or texts. Each table that is not kept by day has one of them.
_HARMLESS_COLUMNS = ("run_id", "batch_id", "reading_id", "kind")


class StoredTable:
    """A stored table is one Delta table as it was when opened, plus the commits made through this object."""

    def __init__(self, layout: TableLayout) -> None:
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        self.layout = layout
        try:
            self.delta = DeltaTable(layout.place)
        except TableNotFoundError as error:
            raise Damaged(layout, "has lost its _delta_log") from error
        protocol = self.delta.protocol()
        features = {*(protocol.reader_features or []), *(protocol.writer_features or [])}
        # ALTER TABLE turns column mapping on by the protocol's version alone, and lists no feature.
        if self.delta.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        unsupported = features & _UNSUPPORTED_FEATURES
        if unsupported:
            raise ThreadsiftError(f"{layout.place} uses {min(unsupported)}, which threadsift cannot read. Drop it.")

    @staticmethod
    def create(layout: TableLayout) -> None:
        """Creates the table without rows, unless it exists."""
        from deltalake import DeltaTable

        DeltaTable.create(layout.place, layout.schema, mode="ignore", **_definition(layout))

    @staticmethod
    def exists(layout: TableLayout) -> bool:
        """Returns whether the table's Delta log holds any commit."""
        return any(name.endswith(".json") for name, _ in storage.list_below(f"{layout.place}/_delta_log"))

    def files(self, days: Iterable[SourceDay] | None = None) -> list[DataFile]:
        """Returns all the table's files, or those that may hold one of `days`. Such a file can hold other days too."""
        return list(self._files) if days is None else files_on(self._files, days)

    @cached_property
    def _files(self) -> list[DataFile]:
        """Returns the files that the Delta log lists, in order of their first day."""
        actions = pa.table(self.delta.get_add_actions(flatten=True))
        # Of the columns' statistics, only those of `day` are needed.
        statistics = ("min.", "max.", "null_")
        needed = [name for name in actions.column_names if name.endswith(".day") or not name.startswith(statistics)]
        files = map(self._file_from_action, actions.select(needed).to_pylist())
        return sorted(files, key=lambda file: (file.first_day, file.path))

    def _file_from_action(self, added: dict[str, Any]) -> DataFile:
        """Returns the file that an add action of the Delta log describes."""
        partition = {name.partition(".")[2]: value for name, value in added.items() if name.startswith("partition.")}
        path = unquote(added["path"])
        rows = added.get("num_records")
        if rows is None:  # Statistics are optional.
            filesystem, path_in_filesystem = storage.locate(f"{self.layout.place}/{path}")
            rows = pq.read_metadata(path_in_filesystem, filesystem=filesystem).num_rows
        first = partition.get("day") or added.get("min.day") or date.min
        last = partition.get("day") or added.get("max.day") or date.max
        return DataFile(path, rows, added["size_bytes"], partition, first, last)

    @property
    def rows(self) -> int:
        """Returns the number of rows in the whole table."""
        return sum(file.rows for file in self._files)

    def scan(self, schema: pa.Schema | None = None, days: Collection[SourceDay] | None = None) -> Iterator[pa.Table]:
        """Yields the schema's columns in batches, on all days or those given, without Spark."""
        return scan_files(self.layout, self.files(days), schema, days)

    def read(self) -> pa.Table:
        """Returns all rows at once, so it is only for small tables."""
        return pa.concat_tables([self.layout.schema.empty_table(), *self.scan()])

    def dataset(self) -> ds.Dataset:
        """Returns the table as an Arrow dataset, in which a filter on `source` or `day` skips files."""
        filesystem, root = storage.locate(self.layout.place)
        paths = [f"{root}/{file.path}" for file in self._files]
        partitions = [self._partition_expression(file) for file in self._files]
        return ds.FileSystemDataset.from_paths(
            paths, self.layout.schema, ds.ParquetFileFormat(), filesystem, partitions
        )

    def _partition_expression(self, file: DataFile) -> pc.Expression:
        """Returns a condition that every row of the file meets, from what the log says of it."""
        condition = pc.scalar(True)
        for name, value in file.partition.items():
            condition &= pc.field(name) == value
        if self.layout.by_day and "day" not in file.partition and file.first_day != date.min:
            condition &= (pc.field("day") >= file.first_day) & (pc.field("day") <= file.last_day)
        return condition

    @property
    def lineage_place(self) -> str:
        """Returns the path of the lineage file that the latest swap named."""
        return self._lineage_at(self.delta.transaction_version(APPLICATION))

    def _lineage_at(self, number: int | None) -> str:
        return f"{self.layout.root}/lineage/{self.layout.name}/{number}.json"

    @cached_property
    def lineage(self) -> Lineage:
        """Returns the lineage of a table that is kept by day. `swap` commits any changes that are made to it."""
        try:
            return self._read_lineage()
        except (FileNotFoundError, ValueError) as error:
            raise Damaged(self.layout, "has lost the record of what its days were made from") from error

    def _read_lineage(self) -> Lineage:
        """Loads the lineage file that the latest swap named, or returns an empty lineage if none has."""
        if self.lineage_place == self._lineage_at(number=None):  # No commit has named a lineage file yet.
            return Lineage()
        return load_lineage(self.lineage_place)

    @property
    def days(self) -> dict[SourceDay, Slice]:
        """Returns the lineage's entry for each stored source and day."""
        return self.lineage.slices()

    def rows_by_day(self, days: Iterable[SourceDay] | None = None) -> Counter[SourceDay]:
        """Returns how many rows each stored day has, or each of `days`. Only `comments` and `scores` record that."""
        slices = self.days
        chosen = slices.keys() if days is None else slices.keys() & set(days)
        return Counter({source_day: slices[source_day].rows for source_day in chosen})

    def swap(self, add: Iterable[DataFile], remove: Iterable[DataFile] = (), purge: bool = False) -> None:
        """Commits files and lineage together. Fails if another run has swapped files since this one read the table.

        The application transaction makes any two swaps conflict, even two that only add. With `purge`, the replaced
        files are deleted at the next clean-up, instead of being kept for queries that are under way.
        """
        add = list(add)
        remove = list(remove)
        rows = self.rows + sum(file.rows for file in add) - sum(file.rows for file in remove)
        self._commit(add, remove, self._save_lineage_for_commit(rows, purge))

    def append(self, add: Iterable[DataFile]) -> None:
        """Commits rows that don't depend on what the table holds, whatever other runs do meanwhile."""
        self._commit(add, remove=(), properties=None)

    def redefine(self, files: list[DataFile]) -> None:
        """Gives the table its layout's columns and partitions, and only these files, in one commit."""
        from deltalake import Schema
        from deltalake.transaction import create_table_with_add_actions

        create_table_with_add_actions(
            self.layout.place,
            Schema.from_arrow(self.layout.schema),
            list(map(self._add_action, files)),
            "overwrite",
            commit_properties=self._save_lineage_for_commit(sum(file.rows for file in files), purge=False),
            **_definition(self.layout),
        )
        self._refresh()

    def extend_definition(self) -> None:
        """Adds the layout's new columns and properties to a table whose partitions stay the same."""
        from deltalake import Schema

        present = pa.schema(self.delta.schema().to_arrow()).names
        new_columns = [column for column in self.layout.schema if column.name not in present]
        if new_columns:
            self.delta.alter.add_columns(Schema.from_arrow(pa.schema(new_columns)).fields)
        properties = _definition(self.layout)["configuration"]
        if not properties.items() <= self.delta.metadata().configuration.items():
            self.delta.alter.set_table_properties(properties)

    def discard(self, files: Iterable[DataFile]) -> None:
        """Deletes files that were written and will not be committed."""
        for file in files:
            storage.remove_file(f"{self.layout.place}/{file.path}")

    def _save_lineage_for_commit(self, rows: int, purge: bool) -> "CommitProperties":
        """Saves the lineage under a new number, and returns the properties by which a commit names that number."""
        from deltalake import CommitProperties, Transaction

        number = secrets.randbits(62)
        if self.layout.by_day:
            self.lineage.rows = rows
            self.lineage.purge = purge
            save_lineage(self._lineage_at(number), self.lineage)
        return CommitProperties(app_transactions=[Transaction(APPLICATION, number)])

    def _commit(
        self, add: Iterable[DataFile], remove: Iterable[DataFile], properties: "CommitProperties | None"
    ) -> None:
        """Adds and removes the files in one Delta commit. Raises if it conflicts with another run's commit."""
        from deltalake.exceptions import CommitFailedError
        from deltalake.transaction import RemoveAction

        actions: list[AddAction | RemoveAction] = list(map(self._add_action, add))
        actions += [
            RemoveAction(
                file.path,
                data_change=True,
                deletion_timestamp=_now_in_milliseconds(),
                size=file.size,
                partition_values=file.partition,
            )
            for file in remove
        ]
        partition_by = self.delta.metadata().partition_columns
        try:
            self.delta.create_write_transaction(
                actions, "append", self.delta.schema(), partition_by, commit_properties=properties
            )
        except CommitFailedError as error:
            if "concurrent" not in str(error).lower():
                raise
            raise ThreadsiftError(
                f"Nothing was committed to {self.layout.place}, as another run changed it meanwhile. Run again."
            ) from error
        self._refresh()

    def _refresh(self) -> None:
        """Reads the log's new commits, and forgets the cached list of files."""
        self.delta.update_incremental()
        vars(self).pop("_files", None)

    def _add_action(self, file: DataFile) -> "AddAction":
        """Returns the Delta log's entry that adds the file, with its row count and any range of days as statistics."""
        from deltalake.transaction import AddAction

        stats: dict[str, object] = {"numRecords": file.rows}
        if self.layout.by_day:
            stats |= {"minValues": {"day": str(file.first_day)}, "maxValues": {"day": str(file.last_day)}}
            stats |= {"nullCount": {"day": 0}}
        return AddAction(file.path, file.size, file.partition, _now_in_milliseconds(), True, json.dumps(stats))


def _definition(layout: TableLayout) -> dict[str, Any]:
    """Returns the partitioning and the table properties, as keyword arguments for delta-rs."""
    # Unless statistics are limited to one column, an engine that compacts the table copies names and texts to the log.
    if layout.by_day:
        statistics_column = "day"
    else:
        statistics_column = next(name for name in _HARMLESS_COLUMNS if name in layout.schema.names)
    return {
        "partition_by": [layout.partition_by] if layout.partition_by else None,
        "configuration": {"delta.dataSkippingStatsColumns": statistics_column},
    }


def _now_in_milliseconds() -> int:
    return int(time.time() * 1000)
