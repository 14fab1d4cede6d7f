"""Chooses the reader for each file: a source's own for its dumps, and the general one for any table."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice

from threadsift.connectors.files.archives import unpacked
from threadsift.connectors.files.formats import format_of
from threadsift.connectors.files.json_records import json_records
from threadsift.connectors.files.streams import WHOLE_FILE, FileSplit, InputFile
from threadsift.connectors.guardian import comments as guardian_comments
from threadsift.connectors.records import Comment, Reject
from threadsift.connectors.reddit import dumps as reddit_dumps
from threadsift.connectors.reddit import tables as reddit_tables
from threadsift.connectors.tabular.comments import OwnTable, TableOptions, own_tables
from threadsift.connectors.tabular.tools import TOOL_SHAPES
from threadsift.connectors.x import archives as x_archives
from threadsift.connectors.x import tables as x_tables

SHAPES = (*reddit_tables.SHAPES, *x_tables.SHAPES, *TOOL_SHAPES)  # The first that fits is taken.
RECORDS_TO_RECOGNISE = 100
_REDDIT = "Reddit dump"


@dataclass(frozen=True)
class Dump:
    """A JSON file in a service's own form, which needs no column mapping."""

    place: str
    name: str
    read: Callable[[], Iterator[Comment | Reject]]


def readers_of(
    file: InputFile,
    options: TableOptions,
    default_source: str,
    split: FileSplit = WHOLE_FILE,
    most_lines: int | None = None,
) -> Iterator[Dump | OwnTable]:
    """One for each file in an archive and each sheet in a workbook. Each can be read until the next is asked for.

    Only a Reddit dump's lines stand alone. Any other file is left to the first of its splits.
    """
    if split.number and format_of(file) != "JSON":
        return
    for member in unpacked(file):
        dump = (
            _as_dump(member, split if member is file else WHOLE_FILE, most_lines)
            if "text" not in options.columns
            else None
        )
        if dump and (not split.number or dump.name == _REDDIT):
            yield dump
        elif not split.number:
            yield from own_tables(member, options, default_source, SHAPES, most_lines)


def _as_dump(file: InputFile, split: FileSplit, most_lines: int | None) -> Dump | None:
    if format_of(file) != "JSON":
        return None
    with closing(json_records(file, may_be_cut=True)) as records:
        first = [record for _, record in islice(records, RECORDS_TO_RECOGNISE) if isinstance(record, dict)]
    if reddit_dumps.is_dump(first):
        return Dump(file.place, _REDDIT, partial(reddit_dumps.read_dump, file, split))
    if any(map(x_archives.recognises, first)):
        return Dump(
            file.place, "X archive", partial(x_archives.read_archive, file, most_lines and RECORDS_TO_RECOGNISE)
        )
    if any(map(guardian_comments.recognises, first)):
        return Dump(file.place, "Guardian discussion", partial(guardian_comments.read_saved, file))
    return None
