"""Shows how files would be read, without storing anything.

A mapping says which column of a user's table feeds each field of a comment. A `FileUnit` (`unit`) is one file with the
options for reading it.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from textwrap import fill
from typing import Annotated, cast

from typer import Argument, Option

from threadsift import storage
from threadsift.cli import options as opt
from threadsift.connectors.file_source.previews import FilePreview, check_rows, previews_of
from threadsift.connectors.file_source.source import FileUnit
from threadsift.connectors.files.streams import find_files
from threadsift.connectors.records import MICROS, Comment
from threadsift.connectors.tabular.sample import SAMPLE_ROWS
from threadsift.connectors.tabular.source_names import default_source
from threadsift.errors import ThreadsiftError
from threadsift.log import printable
from threadsift.settings import Days, load_settings

MOST_FILES = 50  # At most this many files of one folder or pattern are shown.
_MOST_UNUSED_COLUMNS = 40
_TEXT_WIDTH = 200


def inspect(
    files: Annotated[list[str], Argument(metavar="FILES...", help="Files, folders or patterns.")],
    rows: Annotated[int, Option(min=0, max=SAMPLE_ROWS, help="How many rows of each file to show.")] = 3,
    source: opt.SourceName = None,
    column: opt.ColumnNames = None,
    sql: opt.Sql = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrderName = None,
    warehouse: Annotated[
        str | None, Option(metavar="DIR", help="Use the mappings that this warehouse has stored.")
    ] = None,
    verbose: opt.Verbose = False,
) -> None:
    """Show how FILES would be read: their format, which column feeds which field, and some rows. Starts no JVM."""
    options = opt.table_options(source, column, sql, encoding, date_order)
    apply_stored_settings = _stored_settings_applier(warehouse) if warehouse else None
    failures = []
    for place in map(storage.absolute, files):
        input_files = find_files(place, options.encoding)
        for file in input_files[:MOST_FILES]:
            unit = FileUnit(options, default_source(place, file.place), file)
            if apply_stored_settings:
                unit = apply_stored_settings(unit)
            try:
                for preview in previews_of(file, unit):
                    lines = [*_preview_lines(preview, rows), *_settings_lines(preview, unit, place)]
                    print(*map(printable, lines), "", sep="\n")
                    check_rows(preview)
            except ThreadsiftError as error:
                failures.append(str(error))
        if len(input_files) > MOST_FILES:
            print(f"{len(input_files) - MOST_FILES:,} more files of {place} are not shown.\n")
    if failures:
        raise ThreadsiftError("\n".join(failures))


def _stored_settings_applier(warehouse: str) -> Callable[[FileUnit], FileUnit]:
    """Returns a function that gives a file the source name and column mappings that `ingest` would use for it.

    The warehouse remembers how earlier files were read.
    """
    # These modules are imported here because they take a second to load.
    from threadsift.pipeline.ingest.naming import in_stored_sources
    from threadsift.pipeline.ingest.records import COMMAND_LINE, InputRecords
    from threadsift.pipeline.upgrades import open_warehouse

    settings = load_settings(warehouse=warehouse)
    lineage = open_warehouse(settings.warehouse).table("comments").lineage
    records = InputRecords(lineage, settings, COMMAND_LINE, Days())

    def apply_stored_settings(unit: FileUnit) -> FileUnit:
        named_unit = cast(FileUnit, in_stored_sources(records, [unit])[0])
        # Without a version the file counts as changed, so its stored mappings apply even if the options differ.
        unversioned_input = replace(named_unit.input, version=None)
        return replace(named_unit, known=records.known_mappings(unversioned_input))

    return apply_stored_settings


def _settings_lines(preview: FilePreview, unit: FileUnit, place: str) -> list[str]:
    """Returns the lines of a section of a settings file that reads the table in the same way."""
    mapping = preview.mapping
    if not mapping:
        return []
    options = {"source": unit.options.source, "encoding": unit.options.encoding, "date_order": mapping.date_order}
    return [
        "  As settings, to paste and edit:",
        f"    [sources.{unit.default_source}]",
        '    kind = "files"',
        f"    paths = [{_toml_string(place)}]",
        *(f"    {name} = {_toml_string(value)}" for name, value in options.items() if value),
        *(f"    sql.{name} = {_toml_string(expression)}" for name, expression in mapping.fields.items()),
    ]


def _toml_string(text: str) -> str:
    """Returns the text as a TOML string.

    It prefers a literal string where that spares escapes, such as for a pattern's backslashes or a quoted name.
    """
    can_be_literal = text.isprintable() and "'" not in text
    needs_escapes = '"' in text or "\\" in text
    if can_be_literal and needs_escapes:
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _preview_lines(preview: FilePreview, rows: int) -> list[str]:
    """Returns the lines that describe a file: its format, columns, notes and counts, and its first `rows` comments."""
    lines = [preview.place, f"  Read as: {preview.format}"]
    lines += _column_lines(preview)
    lines += [f"  Note: {note}" for note in preview.notes]
    lines.append(_counts_line(preview))
    lines += _reject_lines(preview)
    for comment in preview.comments[:rows]:
        lines += _comment_lines(comment)
    return lines


def _column_lines(preview: FilePreview) -> list[str]:
    """Returns the lines that say which columns feed each field, which are unused, and which fields are missing."""
    lines = []
    if preview.columns:
        lines.append("  Fields:")
        for field, columns in preview.columns.items():
            lines.append(f"    {field:<11} <- {' + '.join(columns) or 'SQL'}")
    if preview.left_over:
        names = preview.left_over[:_MOST_UNUSED_COLUMNS]
        if len(preview.left_over) > _MOST_UNUSED_COLUMNS:
            names.append(f"and {len(preview.left_over) - _MOST_UNUSED_COLUMNS} more")
        lines.append(fill(f"Left over: {', '.join(names)}", 116, initial_indent="  ", subsequent_indent="    "))
    if preview.missing:
        lines.append("  Missing:")
        for field, cost in preview.missing.items():
            lines.append(f"    {field:<11} {cost}")
    return lines


def _counts_line(preview: FilePreview) -> str:
    """Returns the line that counts the previewed records, rows, threads, duplicates and rejects."""
    comments = preview.comments
    distinct_comments = {(comment.source, comment.comment_id) for comment in comments}
    threads = {(comment.source, comment.thread_id) for comment in comments}
    counts = {
        "Records looked at": len(preview.records) + preview.skipped,
        "Rows": len(distinct_comments),
        "Threads": len(threads),
        "Duplicates": len(comments) - len(distinct_comments),
        "Rejects": len(preview.rejects),
    }
    if preview.skipped:
        counts["Left out as no comments"] = preview.skipped
    return "  " + " ".join(f"{label}: {count:,}." for label, count in counts.items())


def _reject_lines(preview: FilePreview) -> list[str]:
    """Returns a line for each of the five commonest reasons why records were rejected."""
    first_lines = {reject.reason: reject.line for reject in reversed(preview.rejects)}
    reason_counts = Counter(reject.reason for reject in preview.rejects)
    return [
        f"    {count:,} rejected, first on line {first_lines[reason]}: {reason}"
        for reason, count in reason_counts.most_common(5)
    ]


def _comment_lines(comment: Comment) -> list[str]:
    """Returns three lines that show a comment's fields, with its text cut to `_TEXT_WIDTH` characters."""
    time = datetime.fromtimestamp(comment.created_at // MICROS, UTC)
    values = {
        "source": comment.source,
        "thread_id": comment.thread_id,
        "parent_id": comment.parent_id,
        "author": comment.author,
        "community": comment.community,
    }
    text = comment.text
    if text and len(text) > _TEXT_WIDTH:
        text = text[:_TEXT_WIDTH] + "…"
    return [
        f"  {comment.kind} {comment.comment_id}, {time:%Y-%m-%d %H:%M:%S} UTC, {comment.status}",
        "    " + "  ".join(f"{name}={value or 'NULL'}" for name, value in values.items()),
        f"    text={text!r}" if text else "    text=NULL",
    ]
