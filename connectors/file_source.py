"""Files as a source. Each file's format is found from its content."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from pydantic import Field

from threadsift import storage
from threadsift.connectors.file_previews import check_previews, previews_of
from threadsift.connectors.file_readers import Dump, readers_of
from threadsift.connectors.files.streams import WHOLE_FILE, FileSplit, InputFile, find_files
from threadsift.connectors.records import Comment, Input, Reject, Request, Source, Unit
from threadsift.connectors.tabular.comments import OwnTable, TableOptions
from threadsift.connectors.tabular.identity import SeenRows
from threadsift.connectors.tabular.source_names import default_source
from threadsift.settings import fingerprint

PREVIEWED_FILES = 50  # The newest that are not yet stored. Any others are checked as they are read.
SHARE_BYTES, MOST_SHARES = 16 * 2**20, 6  # With more readers, decompressing is most of what each does.
STRIPE_BLOCKS = 128  # Long enough that a small day seldom falls to two readers.


@dataclass(frozen=True)
class FileUnit:
    file: InputFile
    options: TableOptions
    default_source: str
    split: FileSplit = WHOLE_FILE

    @property
    def origin(self) -> str:
        return self.file.place

    @property
    def input(self) -> Input:
        options = self.options.model_dump_json(exclude_defaults=True), self.options.source or self.default_source
        return Input(self.origin, fingerprint(self.file.size, self.file.modified), fingerprint(*options))

    def read(self) -> Iterator[Comment | Reject]:
        seen, readers = SeenRows(), readers_of(self.file, self.options, self.default_source, self.split)
        return chain.from_iterable(self._records(reader, seen) for reader in readers)

    def _records(self, reader: Dump | OwnTable, seen: SeenRows) -> Iterator[Comment | Reject]:
        """A reject inside an archive or a workbook says which file or sheet it is in."""
        records = reader.read() if isinstance(reader, Dump) else (reading.record for reading in reader.read(seen))
        if inner := reader.place.removeprefix(self.origin).lstrip("/, "):
            return (replace(r, reason=f"{inner}: {r.reason}") if isinstance(r, Reject) else r for r in records)
        return records


def shared_out(units: Sequence[Unit], readers: int) -> list[list[Unit]]:
    """The parts of each unit. A large file gets readers in proportion to its size, so that no core stands idle."""
    total = sum(unit.file.size for unit in units if isinstance(unit, FileUnit))

    def parts(unit: FileUnit) -> list[Unit]:
        count = max(1, min(round(readers * unit.file.size / max(total, 1)), unit.file.size // SHARE_BYTES, MOST_SHARES))
        return [replace(unit, split=FileSplit(number, count, STRIPE_BLOCKS)) for number in range(count)]

    return [parts(unit) if isinstance(unit, FileUnit) else [unit] for unit in units]


class ReadProgress:
    """How far `unit` has been read: in bytes if it is a file, and else as one step at its end."""

    def __init__(self, unit: Unit) -> None:
        self.unit, self.size, self.done = unit, 1.0, 0.0
        self._opened: list[Any] = []
        if isinstance(unit, FileUnit):
            self.unit = replace(unit, file=replace(unit.file, on_open=self._opened.append))
            self.size = unit.file.size

    def advance(self) -> float:
        """The bytes that were read since the last call."""
        before = self.done
        with suppress(IndexError, OSError, ValueError):  # A file that is closed, or read at random, has no position.
            self.done = self._opened[-1].tell()
        return self.done - before


class Files(Source, TableOptions):
    paths: list[str] = Field(min_length=1)
    quiet_days: float = Field(45, gt=0)  # Dumps come monthly.

    def units(self, request: Request) -> list[FileUnit]:
        options, units = self.table_options(), {}
        for path in self.paths:
            place = storage.absolute(path, request.folder)
            for file in find_files(place, self.encoding):
                units[file.place] = FileUnit(file, options, request.name or default_source(place, file))
        return list(units.values())

    def plan(self, request: Request) -> list[Unit]:
        """Logs how the files will be read, and raises if their first rows show that they cannot be."""
        units = self.units(request)
        unread = [unit for unit in units if not request.is_stored(unit.input)]
        newest = sorted(unread, key=lambda unit: unit.file.modified or 0)[-PREVIEWED_FILES:]
        check_previews(
            preview for unit in newest for preview in previews_of(unit.file, unit.options, unit.default_source)
        )
        return list(units)

    def estimate(self, request: Request) -> str:
        return f"{len(self.plan(request)):,} file(s)"
