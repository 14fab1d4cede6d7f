"""Shows how files would be read, without storing anything."""

from collections import Counter
from datetime import UTC, datetime
from textwrap import fill
from typing import Annotated

from typer import Argument, Option

from threadsift import storage
from threadsift.cli import options as opt
from threadsift.connectors.file_previews import Preview, check_rows, previews_of
from threadsift.connectors.files.streams import find_files
from threadsift.connectors.records import MICROS, Comment
from threadsift.connectors.tabular.comments import SAMPLE_ROWS
from threadsift.connectors.tabular.source_names import default_source
from threadsift.errors import ThreadsiftError
from threadsift.log import printable

MOST_FILES = 50  # Of one folder or pattern.
_MOST_LEFT_OVER, _TEXT_WIDTH = 40, 200


def inspect(
    files: Annotated[list[str], Argument(metavar="FILES...", help="Files, folders or patterns.")],
    rows: Annotated[int, Option(min=0, max=SAMPLE_ROWS, help="How many rows of each file to show.")] = 3,
    source: opt.SourceName = None,
    column: opt.Columns = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrder = None,
    verbose: opt.Verbose = False,
) -> None:
    """Show how FILES would be read: their format, which column feeds which field, and some rows. Starts no JVM."""
    options, failures = opt.table_options(source, column, encoding, date_order), []
    for place in map(storage.absolute, files):
        found = find_files(place, options.encoding)
        for file in found[:MOST_FILES]:
            try:
                for preview in previews_of(file, options, default_source(place, file.place)):
                    print(*map(printable, _described(preview, rows)), "", sep="\n")
                    check_rows(preview)
            except ThreadsiftError as error:
                failures.append(str(error))
        if more := found[MOST_FILES:]:
            print(f"{len(more):,} more files of {place} are not shown.\n")
    if failures:
        raise ThreadsiftError("\n".join(failures))


def _described(preview: Preview, rows: int) -> list[str]:
    comments, lines = preview.comments, [preview.place, f"  Read as: {preview.format}"]
    if preview.columns:
        lines += ["  Fields:", *(f"    {name:<11} <- {' + '.join(found)}" for name, found in preview.columns.items())]
    if left := preview.left_over:
        more = [f"and {len(left) - _MOST_LEFT_OVER} more"] if left[_MOST_LEFT_OVER:] else []
        names = ", ".join([*left[:_MOST_LEFT_OVER], *more])
        lines.append(fill(f"Left over: {names}", 116, initial_indent="  ", subsequent_indent="    "))
    if preview.missing:
        lines += ["  Missing:", *(f"    {name:<11} {cost}" for name, cost in preview.missing.items())]
    lines += [f"  Note: {note}" for note in preview.notes]
    distinct, threads = (
        {(row.source, row.comment_id) for row in comments},
        {(row.source, row.thread_id) for row in comments},
    )
    lines.append(
        f"  Records looked at: {len(preview.records):,}. Rows: {len(distinct):,}. Threads: {len(threads):,}. "
        f"Duplicates: {len(comments) - len(distinct):,}. Rejects: {len(preview.rejects):,}."
    )
    first_lines = {reject.reason: reject.line for reject in reversed(preview.rejects)}
    for reason, count in Counter(reject.reason for reject in preview.rejects).most_common(5):
        lines.append(f"    {count:,} rejected, first on line {first_lines[reason]}: {reason}")
    return lines + [line for comment in comments[:rows] for line in _row(comment)]


def _row(comment: Comment) -> list[str]:
    time = datetime.fromtimestamp(comment.created_at // MICROS, UTC)
    values = {
        "source": comment.source,
        "thread_id": comment.thread_id,
        "parent_id": comment.parent_id,
        "author": comment.author,
        "community": comment.community,
    }
    text = comment.text and comment.text[:_TEXT_WIDTH] + ("…" if comment.text[_TEXT_WIDTH:] else "")
    return [
        f"  {comment.kind} {comment.comment_id}, {time:%Y-%m-%d %H:%M:%S} UTC, {comment.status}",
        "    " + "  ".join(f"{name}={value or 'NULL'}" for name, value in values.items()),
        f"    text={text!r}" if text else "    text=NULL",
    ]
