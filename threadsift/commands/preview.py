"""Shows what a candidate model would change on stored days, before it is put to use."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.pipeline.models import configured_model, gated
from threadsift.pipeline.review.preview import changes_table, preview_model, summary
from threadsift.pipeline.review.reader import choose_scope, reading
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.settings import load_settings
from threadsift.tables.queries.output import Format, check_output, write_rows

SHOWN_IN_TERMINAL = ["change", "comment_id", "score_now", "score_new", "text"]


def preview(
    model: Annotated[str, Option(metavar="NAME|DIR", help="The candidate: a bundled model or a model folder.")],
    threshold: opt.Threshold = None,
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    community: opt.Community = None,
    top: Annotated[int, Option(min=0, max=50_000, help="How many of the largest changes of each sort to list.")] = 20,
    show_names: Annotated[bool, Option("--show-names", help="Real names instead of pseudonyms.")] = False,
    format: Annotated[Format, Option(help="How to write the changes.")] = Format.table,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """Show the flags that a model would add and drop on stored days. Changes nothing, and starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse, model=model, threshold=threshold)
    check_output(out, settings.warehouse, format)
    candidate, stored = configured_model(settings), open_warehouse(settings.warehouse)
    candidate = gated(candidate, stored, settings.gate_share)
    with reading(stored) as reader:
        found = preview_model(reader, choose_scope(reader, opt.days(day, first, last), community), candidate, top)
        changes = changes_table(reader, found, show_names)
    if format != Format.table:
        write_rows(changes.to_reader(), format, out)
    elif len(changes) or out:
        write_rows(changes.select(SHOWN_IN_TERMINAL).to_reader(), format, out)
    print(summary(found, candidate), file=sys.stdout if out or format == Format.table else sys.stderr)
