"""Recognises the files that format 1 stored, so that they are neither read again nor stored twice."""

import json

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from threadsift.connectors.file_source import FileUnit
from threadsift.connectors.records import Unit
from threadsift.settings import fingerprint
from threadsift.tables.comments.store import KEY
from threadsift.tables.delta import Table
from threadsift.tables.layout import DataFile, SourceDay
from threadsift.tables.reading import read_files
from threadsift.tables.runs import Run

_MADE_UP_ID = "^[0-9]+-[0-9a-f]{12}$"  # The row's number and a hash of its text, for a table without ids.


def format_1_version(unit: Unit) -> str | None:
    """The version under which format 1 recorded this file, if it was read with the same options."""
    if not isinstance(unit, FileUnit):
        return None
    file, options, encoding = unit.file, unit.options, unit.options.encoding or "utf-8"
    given = {
        "source": options.source,
        "columns": options.columns,
        "encoding": encoding,
        "date_order": options.date_order,
    }
    spelled = f"InputFile(place={file.place!r}, size={file.size}, modified={file.modified}, encoding={encoding!r})"
    return fingerprint(
        _Verbatim(spelled), json.dumps(given, separators=(",", ":"), ensure_ascii=False), unit.default_source
    )


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def rows_with_old_ids(run: Run, comments: Table, days: set[SourceDay], staged: list[DataFile]) -> DataFrame:
    """The keys of the stored rows whose ids format 1 made up, and which are staged again under other ids."""
    content = F.xxhash64("source", "created_at", "author", "text").alias("content")
    held = read_files(run.spark, comments.layout, comments.files(), days=days).where(
        F.col("comment_id").rlike(_MADE_UP_ID)
    )
    arrived = read_files(run.spark, comments.layout, staged).select(content)
    return held.select(*KEY, content).join(arrived, "content", "left_semi").select(*KEY)
