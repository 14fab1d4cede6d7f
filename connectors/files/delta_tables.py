"""Reads a user's Delta table through its log, so that deleted rows and old versions stay out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from threadsift.errors import ThreadsiftError

_NANOS_IN_MILLI = 1_000_000


class DeltaPart(NamedTuple):
    """A part is one data file of a Delta table, with the values of its partition columns."""

    place: str  # The file's path or URL.
    size: int
    modified: int  # Nanoseconds since 1970. For a whole table, the time of its newest file.
    partition: dict[str, Any]


def live_parts(place: str) -> list[DeltaPart]:
    """Returns the data files of the table's latest version.

    With column mapping or deletion vectors, the files cannot be read one by one as plain Parquet. The whole table is
    then returned as a single part, to be read with `scan`.
    """
    with _opened(place) as table:
        actions = pa.table(table.get_add_actions(flatten=False))
        without_statistics = [name for name in actions.column_names if name not in ("min", "max", "null_count")]
        added_files = actions.select(without_statistics).to_pylist()
        renames_columns = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        if renames_columns or "deletionVectors" in (table.protocol().reader_features or []):
            total_bytes = sum(added["size_bytes"] for added in added_files)
            newest_file_time = max((added["modification_time"] for added in added_files), default=0)
            # A deletion may touch no file. Adding the version makes each commit count as a change of the input.
            modified = newest_file_time * _NANOS_IN_MILLI + table.version()
            return [DeltaPart(place, total_bytes, modified, {})]
    if not added_files:
        raise ThreadsiftError(f"{place} is a Delta table without rows.")
    parts = []
    for added in added_files:
        path = unquote(added["path"])
        file_place = path if "://" in path else f"{place}/{path}"
        partition = added.get("partition") or {}
        parts.append(
            DeltaPart(file_place, added["size_bytes"], added["modification_time"] * _NANOS_IN_MILLI, partition)
        )
    return parts


def scan(place: str) -> Iterator[pa.RecordBatch]:
    """Yields the rows of the table's latest version."""
    with _opened(place) as table:
        yield from pa.RecordBatchReader.from_stream(table.scan())


@contextmanager
def _opened(place: str) -> Iterator[Any]:
    """Opens the Delta table at `place`, and turns errors in opening or reading it into ThreadsiftErrors."""
    # Imported here, since most inputs are plain files and `inspect` should start quickly.
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        yield DeltaTable(place)
    except (DeltaError, OSError, pa.ArrowException) as error:
        raise ThreadsiftError(f"Cannot read the Delta table {place}: {error}") from error
