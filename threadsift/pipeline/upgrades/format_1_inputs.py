"""Recognises the input files that format 1 stored, so that they are neither read again nor stored twice.

Format 1 kept only two hashes of each: a key for its path and days, and a version. They are in `Lineage.inherited`.
"""

import json

from pyspark.sql import functions as F

from threadsift.connectors.file_source.previews import previews_of
from threadsift.connectors.file_source.source import FileUnit
from threadsift.connectors.records import Input, Unit
from threadsift.pipeline.upgrades.format_2 import old_fingerprint
from threadsift.settings import Days
from threadsift.source_traits import SERVICE_SOURCES
from threadsift.tables.comments.store import KEY, Withdrawal
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile
from threadsift.tables.lineage import Lineage
from threadsift.tables.reading import read_files
from threadsift.tables.runs import Run

# For a table without ids, format 1 made them from the row's number and a hash of its text.
_MADE_UP_ID = "^[0-9]+-[0-9a-f]{12}$"


def is_stored(lineage: Lineage, unit: Unit, days: Days) -> bool:
    """Returns whether format 1 stored this version of a file with these options, and its rows are all still there."""
    if not lineage.inherited or not isinstance(unit, FileUnit):
        return False
    if lineage.inherited.get(record_key(unit.origin, days)) != format_1_version(unit):
        return False
    if not lineage.incomplete_sources:
        return True
    for preview in previews_of(unit.file, unit):
        if any(comment.source in lineage.incomplete_sources for comment in preview.comments):
            return False
    return True


def drop_record(lineage: Lineage, input: Input, days: Days) -> None:
    """Drops format 1's record of an input, once the input has a record in the current format."""
    lineage.inherited.pop(record_key(input.name, days), None)


def record_key(place: str, days: Days) -> str:
    """Returns the key under which format 1 recorded the file at `place`, when it was read for these days."""
    return old_fingerprint(place, _Verbatim(f"Days(first={days.first!r}, last={days.last!r}, only=None)"))


def format_1_version(unit: FileUnit) -> str:
    """Returns the version that format 1 recorded for this file, if it read the file with the same options."""
    file = unit.file
    encoding = unit.options.encoding or "utf-8"
    options = {
        "source": unit.options.source,
        "columns": unit.options.columns,
        "encoding": encoding,
        "date_order": unit.options.date_order,
    }
    file_repr = f"InputFile(place={file.place!r}, size={file.size}, modified={file.modified}, encoding={encoding!r})"
    options_json = json.dumps(options, separators=(",", ":"), ensure_ascii=False)
    return old_fingerprint(_Verbatim(file_repr), options_json, unit.default_source)


class _Verbatim(str):
    """An instance is a string whose `repr` has no quotes, so that it hashes like the object that printed that way."""

    def __repr__(self) -> str:
        return str(self)


def with_old_rows(
    run: Run, comments: StoredTable, staged: dict[Input, list[DataFile]], days: Days, withdrawal: Withdrawal | None
) -> Withdrawal | None:
    """Returns the withdrawal, extended by the rows that format 1 stored from users' tables and that are staged again.

    A withdrawal names the stored rows to take out of `comments`. These rows must go because format 1 did not tell new
    options from new content, and because it made up other ids for a table without any.
    """
    files: list[DataFile] = []
    for input, input_files in staged.items():
        if record_key(input.name, days) in comments.lineage.inherited:
            files += [file for file in input_files if file.partition["source"] not in SERVICE_SOURCES]
    if not files:
        return withdrawal

    sources = {file.partition["source"] for file in files}
    open_days = {
        (source, day)
        for (source, day), day_slice in comments.days.items()
        if source in sources and not day_slice.closed
    }
    content = F.xxhash64("source", "created_at", "author", "text").alias("content")
    arrived = read_files(run.spark, comments.layout, files).where(F.isnotnull("text"))
    stored = read_files(run.spark, comments.layout, comments.files(), days=open_days)
    with_made_up_ids = stored.where(F.col("comment_id").rlike(_MADE_UP_ID)).select(*KEY, content)
    with_same_content = with_made_up_ids.join(arrived.select(content), "content", "left_semi")
    keys = with_same_content.select(*KEY).union(arrived.select(*KEY))
    if withdrawal:
        return Withdrawal(withdrawal.keys.union(keys), withdrawal.days | open_days)
    return Withdrawal(keys, open_days)
