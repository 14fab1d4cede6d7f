"""Lists the comments that a moderator should look at, most urgent first."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pyarrow as pa
from typer import Option

from threadsift.analysis.review.queue_output import as_table, as_text
from threadsift.cli import options as opt
from threadsift.log import log
from threadsift.pipeline.review.queue import Queue, build_queue, check_category
from threadsift.pipeline.review.queue_page import queue_page
from threadsift.pipeline.review.reader import ReviewReader, choose_scope, reading
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.rules import RuleBook
from threadsift.settings import load_settings
from threadsift.tables.queries.output import OutputFormat, check_output, format_for, open_output, write_rows

DEFAULT_ROWS = 1000
QueueFormat = StrEnum("QueueFormat", [*OutputFormat, "html"])  # type: ignore[misc]


def queue(
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    source: opt.OnlySource = None,
    community: opt.OnlyCommunity = None,
    category: Annotated[str | None, Option(metavar="NAME", help="Only this category or watched list.")] = None,
    top: Annotated[
        int | None,
        Option(
            min=1,
            max=50_000,
            help="List this many rows, adding unflagged comments if need be. Default: up to 1,000 flagged ones.",
        ),
    ] = None,
    show_names: Annotated[bool, Option("--show-names", help="Real names instead of pseudonyms.")] = False,
    format: Annotated[
        QueueFormat | None,
        Option(help="html is a page for recording decisions. Default: by the suffix of --out, or table."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """List the comments to review: threats and distress first, then each community in turn. Starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse)
    days = opt.days(day, first, last)
    format_name = format.value if format else _default_format(out)
    check_output(out, settings.warehouse, None if format_name == "html" else OutputFormat(format_name))
    with reading(open_warehouse(settings.warehouse)) as reader:
        scope = choose_scope(reader, days, community, source)
        if category:
            check_category(reader, scope, category, RuleBook(settings.rules).list_names)
        review_queue = build_queue(reader, scope, category, top or DEFAULT_ROWS, fill=bool(top))
        _write_queue(reader, review_queue, show_names, format_name, out)
    if out:
        log.info("Wrote %s row(s) to %s", f"{len(review_queue.entries):,}", out)
    if review_queue.left_out:
        advice = "Raise --top, or choose a day, source, community or category."
        log.info("%s more comments await review. %s", f"{review_queue.left_out:,}", advice)


def _default_format(out: Path | None) -> str:
    """Returns the name of the format that the output file's suffix stands for, or else "table"."""
    is_page = out is not None and out.suffix.lower() in (".html", ".htm")
    return "html" if is_page else format_for(out)


def _write_queue(reader: ReviewReader, queue: Queue, show_names: bool, format: str, out: Path | None) -> None:
    """Writes the queue as a web page, as text for a terminal, or as rows for a program."""
    if format == "html":
        _write_text(queue_page(reader, queue, show_names), out)
        return
    display = reader.display([entry.comment for entry in queue.entries], show_names, queue.copies)
    if format == OutputFormat.table:
        _write_text(as_text(queue.entries, display) or "Nothing awaits review.\n", out)
        return
    rows = as_table(queue.entries, display)
    if format == OutputFormat.csv:
        # Moderators fill in this empty column, and `import-labels` reads their decisions from it.
        rows = rows.append_column("verdict", pa.nulls(len(rows), pa.string()))
    write_rows(rows.to_reader(), OutputFormat(format), out)


def _write_text(text: str, out: Path | None) -> None:
    with open_output(out) as sink:
        sink.write(text.encode())
