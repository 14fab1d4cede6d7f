"""Lists the comments that a moderator should look at, most urgent first."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.analysis.review.queue import as_table, as_text
from threadsift.cli import options as opt
from threadsift.log import log
from threadsift.model_output import CATEGORIES
from threadsift.pipeline.review.queue import build_queue
from threadsift.pipeline.review.reader import choose_scope, reading
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.settings import load_settings
from threadsift.tables.queries.output import Format, check_output, open_output, write_rows

USUAL_ROWS = 1000
Category = StrEnum("Category", CATEGORIES)  # type: ignore[misc]


def queue(
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    community: opt.Community = None,
    category: Annotated[Category | None, Option(help="Only this category.")] = None,
    top: Annotated[
        int | None,
        Option(
            min=1, max=50_000, help="So many rows, from below the threshold if need be. Default: up to 1,000 flags."
        ),
    ] = None,
    show_names: Annotated[bool, Option("--show-names", help="Real names instead of pseudonyms.")] = False,
    format: Annotated[Format, Option(help="How to write the rows.")] = Format.table,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """List the comments to review: threats and distress first, then the rest by score. Starts no JVM."""
    root, days = load_settings(conf, warehouse=warehouse).warehouse, opt.days(day, first, last)
    check_output(out, root, format)
    with reading(open_warehouse(root)) as reader:
        scope = choose_scope(reader, days, community)
        found = build_queue(reader, scope, category and category.value, top or USUAL_ROWS, fill=bool(top))
        display = reader.display([entry.comment for entry in found.entries], show_names)
    if format == Format.table:
        with open_output(out) as sink:
            sink.write((as_text(found.entries, display) or "Nothing awaits review.\n").encode())
    else:
        write_rows(as_table(found.entries, display).to_reader(), format, out)
    if found.left_out:
        log.info(
            "%s more comments await review. Raise --top, or choose a day, community or category.", f"{found.left_out:,}"
        )
