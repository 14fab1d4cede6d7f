"""Chooses the reader for each file: a special one for a service's JSON dump, and the general one for any table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.formats import FileFormat, format_of
from threadsift.connectors.files.json_records import first_objects
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.guardian import comments as guardian_comments
from threadsift.connectors.mappings.table_units import TableUnit
from threadsift.connectors.records import Record
from threadsift.connectors.reddit import dumps as reddit_dumps
from threadsift.connectors.reddit import tables as reddit_tables
from threadsift.connectors.tabular.reader import UserTableReader, user_table_readers
from threadsift.connectors.tabular.shapes import TOOL_SHAPES
from threadsift.connectors.x import archives as x_archives
from threadsift.connectors.x import tables as x_tables

# A shape describes one tool's exports. The first that fits a table is taken.
SHAPES = (*reddit_tables.SHAPES, *x_tables.SHAPES, *TOOL_SHAPES)
RECORDS_TO_RECOGNISE = 100


@dataclass(frozen=True)
class Dump:
    """A dump is a JSON file in a service's own form, which needs no column mapping."""

    place: str
    name: str
    read: Callable[[], Iterator[Record]]


def readers_of(
    file: InputFile, unit: TableUnit, threads: int = 1, is_preview: bool = False
) -> Iterator[Dump | UserTableReader]:
    """Yields a reader for the file, or for each member of an archive or sheet of a workbook.

    `unit` holds the user's options. Use each reader before asking for the next, which may close or replace its file.
    """
    for member in unpacked(file):
        # Options for the text, and any SQL, say that the user wants the file read as a table.
        is_table = "text" in unit.options.columns or unit.options.sql
        dump = None if is_table else _as_dump(member, threads, is_preview)
        if dump:
            yield dump
        else:
            yield from user_table_readers(member, unit.options, unit.default_source, SHAPES, unit.known, is_preview)


def _as_dump(file: InputFile, threads: int, is_preview: bool) -> Dump | None:
    """Returns a reader if the first records show the file to be from Reddit, X or the Guardian, and otherwise None."""
    if format_of(file) is not FileFormat.JSON:
        return None
    first = first_objects(file, RECORDS_TO_RECOGNISE)
    if reddit_dumps.is_dump(first):
        return Dump(file.place, "Reddit dump", partial(reddit_dumps.read_dump, file, threads, is_preview))
    if any(map(x_archives.recognises, first)):
        most_lines = RECORDS_TO_RECOGNISE if is_preview else None
        return Dump(file.place, "X archive", partial(x_archives.read_archive, file, most_lines))
    if any(map(guardian_comments.recognises, first)):
        return Dump(file.place, "Guardian discussion", partial(guardian_comments.read_saved, file))
    return None
