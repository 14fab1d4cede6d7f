"""Plans the reading of files, with one unit for each. A file's format is found from its content.

A unit is a piece of input that one Spark task reads. "Source" has two meanings here. The class `Files` is a source in
the settings: a list of paths to read. Everywhere else, a source is the name that rows are stored under, such as
`reddit`. If one file fails, no file with that source name is stored.

A preview is a trial reading of a file's first rows. A mapping says which column gives each field of a comment.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from pydantic import Field

from threadsift import storage
from threadsift.connectors.file_source.previews import FilePreview, check_rows, log_previews, previews_of
from threadsift.connectors.file_source.readers import readers_of
from threadsift.connectors.files.streams import InputFile, find_files
from threadsift.connectors.mappings.field_mapping import FieldMapping
from threadsift.connectors.mappings.table_units import TableUnit
from threadsift.connectors.records import Input, Record, Reject, Request, Source, TableRows, Unit
from threadsift.connectors.tabular.input_rows import InputRows
from threadsift.connectors.tabular.options import TableOptions
from threadsift.connectors.tabular.reader import UserTableReader
from threadsift.connectors.tabular.source_names import default_source
from threadsift.errors import ThreadsiftError
from threadsift.fingerprints import fingerprint
from threadsift.source_traits import SERVICE_SOURCES

PREVIEWED_FILES = 50  # This many of the newest unstored files are checked up front, and the others as they are read.
MOST_FAULTS_NAMED = 20
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")


@dataclass(frozen=True)
class Fault:
    """A fault says why an input cannot be stored, and which sources are incomplete without it."""

    message: str
    sources: frozenset[str]


@dataclass(frozen=True)
class FileUnit(TableUnit):
    """This unit reads one file, with all its members or sheets."""

    file: InputFile
    threads: int = 1  # How many threads may parse the file at once.
    previewed_sources: frozenset[str] = frozenset()  # The sources of the file's first rows.

    @property
    def origin(self) -> str:
        """Returns the file's path or URL, by which messages name this unit."""
        return self.file.place

    @property
    def input(self) -> Input:
        """Returns what tells whether the file is already stored: its path, size, modification time and options."""
        version = fingerprint(self.file.size, self.file.modified)
        return Input(self.origin, version, self.options.digest, None, self.source, bool(self.options.source))

    @property
    def sources(self) -> frozenset[str]:
        """Returns the sources that are incomplete without this file."""
        return self.previewed_sources | {self.source}

    def read(self) -> Iterator[Record]:
        """Yields the comments and rejects (records that cannot be stored) of all the file's members or sheets."""
        input_rows = InputRows()
        for reader in readers_of(self.file, self, self.threads):
            if isinstance(reader, UserTableReader):
                input_rows.add(reader)
            else:
                yield from (self._with_place(record, reader.place) for record in reader.read())
        yield from (self._with_place(rows, rows.place) for rows in input_rows.finish())

    def _with_place(self, record: Record, place: str) -> Record:
        """Makes each reject inside an archive or a workbook say which file or sheet it is in."""
        member_name = place.removeprefix(self.origin).lstrip("/, ")

        def with_member_name(reject: Reject) -> Reject:
            return replace(reject, reason=f"{member_name}: {reject.reason}") if member_name else reject

        if isinstance(record, TableRows):
            return replace(record, rejects=list(map(with_member_name, record.rejects)))
        return with_member_name(record) if isinstance(record, Reject) else record


class ReadProgress:
    """This tracks how far `unit` has been read: in bytes if it is a file, and else as one step at its end."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.size = 1.0
        self.done = 0.0
        self._opened: list[Any] = []  # The streams opened on the file. The position of the latest is the progress.
        if isinstance(unit, FileUnit):
            self.unit = replace(unit, file=replace(unit.file, on_open=self._opened.append))
            self.size = unit.file.size

    def advance(self) -> float:
        """Returns how many bytes were read since the last call."""
        before = self.done
        with suppress(IndexError, OSError, ValueError):  # A file that is closed, or read at random, has no position.
            self.done = self._opened[-1].tell()
        return self.done - before


class Files(Source, TableOptions):
    """This source is a list of files, folders and glob patterns."""

    paths: list[str] = Field(min_length=1)
    # `nightly` fails after this many days without new rows. The default is long because dumps come monthly.
    quiet_days: float = Field(45, gt=0)

    def plan(self, request: Request) -> list[Unit]:
        """Returns a unit for each file, and logs how the files will be read.

        A file whose first rows show that it cannot be read holds back all the files of its source.
        """
        units, faults = self._find_units(request)
        faults += _preview_new_files(units, request)
        faulty = faulty_sources(faults)
        readable: list[Unit] = [unit for unit in units.values() if faulty.isdisjoint(unit.sources)]
        if faults and not readable:
            raise ThreadsiftError(describe_faults(faults))
        if faults:
            request.failures.append(describe_faults(faults))
        return readable

    def _find_units(self, request: Request) -> tuple[dict[str, FileUnit], list[Fault]]:
        """Returns a unit for each file, by its path, and a fault for each of `paths` that cannot be listed."""
        options = self.table_options()
        units: dict[str, FileUnit] = {}
        faults: list[Fault] = []
        for path in self.paths:
            place = storage.absolute(path, request.folder)
            try:
                for file in find_files(place, self.encoding):
                    units[file.place] = FileUnit(options, request.name or default_source(place, file.place), file)
            except ThreadsiftError as error:
                source = self.source or request.name or default_source(place, place)
                faults.append(_fault_for(place, source, error))
        return units, faults

    def estimate(self, request: Request) -> str:
        """Describes how many files were found, for `--dry-run`. Raises if a preview shows that one is unreadable."""
        units = self.plan(request)
        if request.failures:
            raise ThreadsiftError(" ".join(request.failures))
        return f"{len(units):,} file(s)"


def _preview_new_files(units: dict[str, FileUnit], request: Request) -> list[Fault]:
    """Previews and logs the newest files that are not yet stored, and returns the faults that this finds.

    It also updates `units`: each new file gets the column mappings that are known or inferred for its source, so that
    the source's new files are all read alike.
    """
    unread = [unit for unit in units.values() if not request.is_stored(unit.input)]
    faults: list[Fault] = []
    all_previews: list[FilePreview] = []
    inferred_by_source = defaultdict[str, list[FieldMapping]](list)

    def with_mappings(unit: FileUnit) -> FileUnit:
        known = request.known_mappings(unit.input)
        of_source = (*known.of_source, *inferred_by_source[unit.source])
        return replace(unit, known=replace(known, of_source=of_source))

    newest = sorted(unread, key=lambda unit: unit.file.modified or 0)[-PREVIEWED_FILES:]
    # The largest file goes first: it is the best sample to infer a mapping from, and the later ones reuse that mapping.
    for unit in sorted(newest, key=lambda unit: -unit.file.size):
        try:
            previews = _checked_previews(with_mappings(unit))
        except ThreadsiftError as error:
            faults.append(_fault_for(unit.origin, unit.source, error))
            continue
        sources: set[str] = set()
        inferred = inferred_by_source[unit.source]
        for preview in previews:
            sources.update(comment.source for comment in preview.comments)
            if preview.mapping and preview.mapping not in inferred:
                inferred.append(preview.mapping)
        units[unit.origin] = replace(unit, previewed_sources=frozenset(sources))
        all_previews += previews

    for unit in unread:
        units[unit.origin] = with_mappings(units[unit.origin])
    log_previews(all_previews)
    return faults


def _checked_previews(unit: FileUnit) -> list[FilePreview]:
    """Returns the file's previews. Raises if the first rows of one of its tables are all unusable."""
    previews = list(previews_of(unit.file, unit))
    for preview in previews:
        check_rows(preview)
    return previews


def _fault_for(place: str, source: str, error: ThreadsiftError) -> Fault:
    """Returns the fault for a file that cannot be read.

    Unless the file is named like a table, it may be any service's dump, so the fault holds back those sources too.
    """
    is_table = any(suffix.lower() in _TABLE_SUFFIXES for suffix in PurePosixPath(place).suffixes)
    return Fault(str(error), frozenset([source] if is_table else [source, *SERVICE_SOURCES]))


def sources_of(unit: Unit) -> frozenset[str]:
    """Returns the sources that are incomplete if a unit fails. All other units than files share the empty name."""
    return unit.sources if isinstance(unit, FileUnit) else frozenset([""])


def faulty_sources(faults: Sequence[Fault]) -> set[str]:
    """Returns the sources that any of the faults leaves incomplete."""
    sources: set[str] = set()
    for fault in faults:
        sources |= fault.sources
    return sources


def describe_faults(faults: Sequence[Fault]) -> str:
    """Returns the distinct messages, one on each line. Those above the limit are only counted."""
    messages = list(dict.fromkeys(fault.message for fault in faults))
    lines = messages[:MOST_FAULTS_NAMED]
    left_out = len(messages) - len(lines)
    if left_out:
        lines.append(f"{left_out:,} more input(s) failed.")
    return "\n".join(lines)
