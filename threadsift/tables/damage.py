"""Finds what has been lost from a warehouse: data files, logs and lineage records.

A log is a table's Delta log. A table's lineage is the JSON record of what each of its days was made from.
"""

from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from threadsift import storage
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import Damaged, DataFile, TableLayout
from threadsift.tables.rewriting import map_files
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import TABLES, Warehouse

COUNTED_BY_DAY = ("scores", "comments")  # The lineage of these tables records each day's number of rows.


@dataclass(frozen=True)
class Damage:
    """A damage report says what one table has lost."""

    table: str
    what: str  # Completes a sentence that starts "The table X".
    lost_files: list[DataFile] = field(default_factory=list)
    lost_log: bool = False

    def __str__(self) -> str:
        return f"The table {self.table} {self.what}."


def find_damage(warehouse: Warehouse) -> list[Damage]:
    """Returns the damage that shows in the logs and in a listing of each folder. No data file is opened."""
    suspects = [name for name in TABLES if _damage_of(warehouse, name)]
    # Looking twice keeps a file that a running job has just replaced from being taken for a lost one.
    second_looks = [_damage_of(warehouse, name) for name in suspects]
    return [damage for damage in second_looks if damage]


def find_all_damage(run: Run) -> list[Damage]:
    """Returns what `find_damage` does, and also reads every file to find damage that left its size unchanged."""
    damage_by_table = {damage.table: damage for damage in find_damage(run.warehouse)}
    for name in TABLES:
        if name in damage_by_table and damage_by_table[name].lost_log:
            continue
        table = run.warehouse.table(name)
        files = table.files()
        readable = map_files(run, files, partial(is_readable, table.layout))
        lost = [file for file, is_whole in zip(files, readable, strict=True) if not is_whole]
        if lost:
            damage_by_table[name] = _damage_from_lost_files(table, lost)
    return list(damage_by_table.values())


def _damage_of(warehouse: Warehouse, name: str) -> Damage | None:
    """Returns the first damage found in a table: a lost log, lost files, a lost lineage or a wrong number of rows."""
    if storage.exists(warehouse.layout(name).recovery_marker):
        return Damage(name, "has lost its _delta_log", lost_log=True)
    try:
        table = warehouse.table(name)
    except Damaged as error:
        return Damage(name, error.what, lost_log=True)
    sizes = {path: info.size for path, info in storage.list_below(table.layout.place, recursive=True)}
    lost = [file for file in table.files() if sizes.get(file.path) != file.size]
    if lost:
        return _damage_from_lost_files(table, lost)
    if not table.layout.by_day:
        return None
    try:
        recorded = table.rows_by_day().total() if name in COUNTED_BY_DAY else table.lineage.rows
    except Damaged as error:
        return Damage(name, error.what)
    if recorded != table.rows:
        return Damage(name, f"holds {table.rows:,} rows, where {recorded:,} were stored")
    return None


def _damage_from_lost_files(table: StoredTable, lost: list[DataFile]) -> Damage:
    """Returns the damage report for a table whose files `lost` are missing or damaged."""
    rows = sum(file.rows for file in lost)
    what = f"has {len(lost):,} missing or damaged file(s) with {rows:,} rows, such as {lost[0].path}"
    return Damage(table.layout.name, what, lost)


def is_readable(layout: TableLayout, file: DataFile) -> bool:
    """Returns whether the file can be read to its end, and has as many rows as the log says.

    The file is fetched first, so that a failing disk or network raises and is not taken for a damaged file.
    """
    try:
        content = storage.read_bytes(f"{layout.place}/{file.path}")
    except FileNotFoundError:
        return False
    try:
        batches = pq.ParquetFile(pa.BufferReader(content)).iter_batches()
        return sum(map(len, batches)) == file.rows
    except (pa.ArrowInvalid, OSError):
        return False
