"""How a file would be read, judged by its first rows: for `inspect`, and to stop a bad mapping before Spark starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from threadsift.connectors.file_readers import Dump, readers_of
from threadsift.connectors.files.streams import InputFile
from threadsift.connectors.records import Comment, Reject
from threadsift.connectors.tabular.cells import is_rounded
from threadsift.connectors.tabular.columns import LABEL_SYNONYMS
from threadsift.connectors.tabular.comments import SAMPLE_ROWS, OwnTable, TableOptions
from threadsift.connectors.tabular.identity import SeenRows
from threadsift.connectors.tabular.times import UNDATED
from threadsift.errors import ThreadsiftError
from threadsift.log import log

PREVIEWED_LINES, PREVIEWED_MEMBERS = 20_000, 50
_COSTS = {
    "comment_id": "ids are made from each row's content, so an edited row counts as a new one",
    "thread_id": "each row is a thread of its own, and is scored without context",
    "parent_id": "the comments just before a row are its context, and most attacks have no target",
    "author": "there are no targets, no incidents, and no erasure by author",
    "created_at": "every row falls on 1970-01-01, so rates by day and incidents mean little",
    "community": "rates are not split by community",
    "url": "reports have no links",
}
_THREADS_FROM_LINKS = "threads follow the reply links within this file"


@dataclass(frozen=True)
class Preview:
    place: str
    format: str
    records: list[Comment | Reject]
    columns: dict[str, list[str]] = field(default_factory=dict)  # By field. A dump has none.
    left_over: list[str] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # What each missing field costs.
    notes: list[str] = field(default_factory=list)

    @property
    def comments(self) -> list[Comment]:
        return [record for record in self.records if isinstance(record, Comment)]

    @property
    def rejects(self) -> list[Reject]:
        return [record for record in self.records if isinstance(record, Reject)]


def previews_of(file: InputFile, options: TableOptions, default_source: str) -> Iterator[Preview]:
    for reader in islice(readers_of(file, options, default_source, most_lines=PREVIEWED_LINES), PREVIEWED_MEMBERS):
        if isinstance(reader, Dump):
            yield Preview(reader.place, f"{reader.name} (JSON)", list(islice(reader.read(), SAMPLE_ROWS)))
        else:
            yield table_preview(reader)


def table_preview(table: OwnTable) -> Preview:
    readings = list(table.read(SeenRows(), SAMPLE_ROWS))
    mappings, columns = table.layout.mappings.values(), dict[str, list[str]]()
    unread = () if "label" in table.fields else LABEL_SYNONYMS
    for mapping in mappings:
        used = {name: [column] for name, column in mapping.columns.items() if name not in unread}
        used |= {"created_at": mapping.time_parts} if mapping.time_parts else {}
        for name, parts in table.shape.ids_from.items():
            used[name] = [column for part in parts.split() for column in used.pop(part, [])]
        for name, found in used.items():
            columns[name] = list(dict.fromkeys([*columns.get(name, []), *found]))
    taken = {column for found in columns.values() for column in found}
    comments = [reading.record for reading in readings if isinstance(reading.record, Comment)]
    # A source's rules and the nesting of records can supply a field that has no column.
    supplied = table.fields | {"url" for comment in comments if comment.url}
    supplied |= {"parent_id" for comment in comments if comment.parent_id}
    if table.shape.rules and all(comment.kind == "post" for comment in comments):
        supplied |= {"thread_id", "parent_id"}
    missing = {name: cost for name, cost in _COSTS.items() if name not in supplied}
    if "thread_id" in missing and "parent_id" not in missing:
        missing["thread_id"] = _THREADS_FROM_LINKS
    notes = [note for mapping in mappings for note in mapping.notes]
    for name in "thread_id", "parent_id":
        if any(is_rounded(reading.cells.get(name)) for reading in readings):
            notes.append(f"Some of {columns[name][0]} were rounded to floats, and are left out. Export it as text.")
    if "created_at" in table.fields and any(row.observed_at == UNDATED for row in comments):
        notes.append("Some rows have no time, and take that of the row before them.")
    return Preview(
        table.place,
        f"{table.shape.name} ({table.format})",
        [reading.record for reading in readings],
        columns,
        [name for name in table.layout.names if name not in taken and name.strip()],
        missing,
        list(dict.fromkeys(notes)),
    )


def log_previews(previews: Iterable[Preview]) -> None:
    """Logs each distinct mapping once."""
    places: dict[str, str] = {}
    for preview in previews:
        places.setdefault(_summary(preview), preview.place)
    for summary, place in places.items():
        log.info("Reading %s as %s", place, summary)


def check_rows(preview: Preview) -> None:
    """Raises if a table has no usable row."""
    if preview.columns and preview.rejects and not preview.comments:
        first = preview.rejects[0]
        raise ThreadsiftError(
            f"All of the first {len(preview.rejects):,} records are unusable. The first is {preview.place}, line "
            f"{first.line}: {first.reason}. --column FIELD=NAME reads another column, and FIELD= none."
        )


def _summary(preview: Preview) -> str:
    if not preview.columns:
        return preview.format
    mapped = ", ".join(f"{name}={' + '.join(columns)}" for name, columns in preview.columns.items())
    costs = [f"No {name}: {cost}." for name, cost in preview.missing.items() if name not in ("community", "url")]
    return "\n  ".join([f"{preview.format}: {mapped}", *costs, *preview.notes])
