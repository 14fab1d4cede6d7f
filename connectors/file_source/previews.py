"""Shows how a file would be read, judged by its first rows.

`inspect` prints these previews, and `ingest` uses them to stop a bad column mapping before Spark starts.

A mapping says which column gives each field of a comment, and a reject is a record that cannot be stored. A dump is a
file in a service's own format. A unit is the piece of input that one Spark task reads, which here is a file.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import pyarrow.compute as pc

from threadsift.connectors.batches import as_records, one_by_one
from threadsift.connectors.file_source.readers import Dump, readers_of
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.mappings.field_mapping import FieldMapping
from threadsift.connectors.mappings.table_units import TableUnit
from threadsift.connectors.records import Comment, Reject
from threadsift.connectors.tabular.cells import is_rounded
from threadsift.connectors.tabular.columns import LABEL_SYNONYMS, RECORD_KIND, bare, is_about_others
from threadsift.connectors.tabular.expressions import columns_of, evaluate, quoted
from threadsift.connectors.tabular.input_rows import InputRows
from threadsift.connectors.tabular.options import as_option
from threadsift.connectors.tabular.reader import UserTableReader
from threadsift.connectors.tabular.sample import SAMPLE_ROWS
from threadsift.connectors.tabular.times import UNDATED
from threadsift.errors import ThreadsiftError
from threadsift.log import log

PREVIEWED_MEMBERS = 50
_COST_IF_MISSING = {
    "comment_id": "ids are made from each row's content, so an edited row counts as a new one",
    "thread_id": "each row is a thread of its own, and is scored without context",
    "parent_id": "the comments just before a row are its context, and most attacks have no target",
    "author": "there are no targets, no incidents, and no erasure by author",
    "created_at": "every row falls on 1970-01-01, so rates by day and incidents mean little",
    "community": "rates are not split by community",
    "url": "reports have no links",
}
# This matches a JSON list of objects in which some value is a text of more than six words.
_RECORDS_WITH_PROSE = r'^\[\{.*":"(?:[^" ]+ ){6}'
_DEPTH = re.compile(r"(comment|reply|indent)?(depth|level)|indent")
_THREADS_FROM_LINKS = "threads follow the reply links within this file"


@dataclass(frozen=True)
class FilePreview:
    """A preview holds the first records of one file, sheet or table, and says how its columns are read."""

    place: str
    format: str
    records: list[Comment | Reject]
    columns: dict[str, list[str]] = field(default_factory=dict)  # By field. A service's own JSON dump has none.
    left_over: list[str] = field(default_factory=list)  # The columns that no field is read from.
    missing: dict[str, str] = field(default_factory=dict)  # For each missing field, what the user loses by that.
    notes: list[str] = field(default_factory=list)
    mapping: FieldMapping | None = None  # The SQL expression for each field of a comment.
    skipped: int = 0  # The number of records that are not comments, such as a chat's service messages.

    @property
    def comments(self) -> list[Comment]:
        return [record for record in self.records if isinstance(record, Comment)]

    @property
    def rejects(self) -> list[Reject]:
        return [record for record in self.records if isinstance(record, Reject)]


def previews_of(file: InputFile, unit: TableUnit) -> Iterator[FilePreview]:
    """Yields a preview of the file, or of each of its first archive members or sheets. `unit` holds the options."""
    for reader in islice(readers_of(file, unit, is_preview=True), PREVIEWED_MEMBERS):
        if isinstance(reader, Dump):
            records = one_by_one(reader.read())
            yield FilePreview(reader.place, f"{reader.name} (JSON)", list(islice(records, SAMPLE_ROWS)))
        else:
            yield table_preview(reader)


def table_preview(table: UserTableReader) -> FilePreview:
    """Reads the first rows of a user's table, and returns them with the columns used and any warnings."""
    input_rows = InputRows()
    input_rows.add(table, is_preview=True)
    (rows,) = input_rows.finish()
    records = as_records(rows)
    comments = [record for record in records if isinstance(record, Comment)]

    unread_fields = () if "label" in table.fields else LABEL_SYNONYMS
    columns = {name: list(columns_of(sql)) for name, sql in table.fields.items() if sql and name not in unread_fields}
    used_columns = {RECORD_KIND}
    for field_columns in columns.values():
        used_columns.update(field_columns)
    left_over = [name for name in table.sample.names if name not in used_columns and name.strip()]
    return FilePreview(
        place=table.table.place,
        format=f"{table.settled.shape.name} ({table.table.format})",
        records=records,
        columns=columns,
        left_over=left_over,
        missing=_missing_fields(table, comments),
        notes=[*table.settled.notes, *_notes_on_values(table, comments), *_notes_on_left_over(table, left_over)],
        mapping=rows.mapping,
        skipped=rows.skipped,
    )


def _missing_fields(table: UserTableReader, comments: list[Comment]) -> dict[str, str]:
    """Returns the fields that the table lacks, each with what the user loses by that.

    A field without a column can still come from the nesting of JSON records, or from a service's clean-up rules.
    """
    supplied = {name for name, expression in table.fields.items() if expression}
    supplied |= {name for name in ("url", "parent_id") if any(getattr(comment, name) for comment in comments)}
    if table.sample.depths or (table.settled.shape.rules and all(comment.kind == "post" for comment in comments)):
        supplied |= {"thread_id", "parent_id"}
    missing = {name: cost for name, cost in _COST_IF_MISSING.items() if name not in supplied}
    if "thread_id" in missing and "parent_id" not in missing:
        missing["thread_id"] = _THREADS_FROM_LINKS
    return missing


def _notes_on_values(table: UserTableReader, comments: list[Comment]) -> Iterator[str]:
    """Yields warnings about ids that were rounded and rows that have no time."""
    links = {name: table.fields.get(name, "") for name in ("thread_id", "parent_id")}
    for name, values in evaluate(links, table.sample).items():
        if is_rounded(values).true_count:
            yield f"Some of {columns_of(links[name])[0]} were rounded to floats, and are left out. Export it as text."
    if table.fields.get("created_at") and any(comment.observed_at == UNDATED for comment in comments):
        yield "Some rows have no time, and take that of the row before them."


def _notes_on_left_over(table: UserTableReader, names: list[str]) -> Iterator[str]:
    """Yields hints about unread columns that seem to hold comments, or the depth of replies."""
    for name in names:
        cells = table.sample.text(name)
        if not is_about_others(name) and pc.match_substring_regex(cells, _RECORDS_WITH_PROSE).true_count:
            yield f'{name} holds records with texts, which are not read. --sql "text=coalesce(KEY, ...)" adds them.'
        elif _DEPTH.fullmatch(bare(name)) and not table.fields.get("parent_id") and len(cells.drop_null().unique()) > 1:
            depth = quoted(name)
            yield (
                f"{name} may say which comment each one answers, and is not read. To follow it, pass "
                f"--sql {as_option('reply_key', depth)} --sql {as_option('parent_id', f'{depth}::INT - 1')}."
            )


def log_previews(previews: Iterable[FilePreview]) -> None:
    """Logs each distinct mapping once."""
    places: dict[str, str] = {}
    for preview in previews:
        places.setdefault(_summary(preview), preview.place)
    for summary, place in places.items():
        log.info("Reading %s as %s", place, summary)


def check_rows(preview: FilePreview) -> None:
    """Raises if a table has no usable row."""
    if preview.columns and preview.rejects and not preview.comments:
        first = preview.rejects[0]
        raise ThreadsiftError(
            f"All of the first {len(preview.rejects):,} records are unusable. The first is {preview.place}, line "
            f"{first.line}: {first.reason}. --column FIELD=NAME reads another column, and FIELD= none."
        )


def _summary(preview: FilePreview) -> str:
    """Returns the text that the log shows for a preview: the format, the columns, what is missing, and any notes."""
    if not preview.columns:
        return preview.format
    mapped = ", ".join(f"{name}={' + '.join(columns) or 'SQL'}" for name, columns in preview.columns.items())
    costs = [f"No {name}: {cost}." for name, cost in preview.missing.items() if name not in ("community", "url")]
    return "\n  ".join([f"{preview.format}: {mapped}", *costs, *preview.notes])
