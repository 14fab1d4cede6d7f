"""Shows what a candidate model or new rules would change on stored days, before it is put to use."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.log import log
from threadsift.pipeline.models import configured_model, with_gate_for_share
from threadsift.pipeline.review.preview import changes_table, preview_model, summary
from threadsift.pipeline.review.reader import choose_scope, reading
from threadsift.pipeline.rules import idle_rules
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.rules import RuleBook
from threadsift.settings import load_settings
from threadsift.tables.queries.output import OutputFormat, check_output, write_rows

TERMINAL_COLUMNS = ["change", "comment_id", "score_now", "score_new", "text"]


def preview(
    model: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A bundled model or a model folder. Default: the settings' own.")
    ] = None,
    threshold: opt.Threshold = None,
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    source: opt.OnlySource = None,
    community: opt.OnlyCommunity = None,
    top: Annotated[int, Option(min=0, max=50_000, help="How many of the largest changes of each sort to list.")] = 20,
    show_names: Annotated[bool, Option("--show-names", help="Real names instead of pseudonyms.")] = False,
    format: Annotated[OutputFormat, Option(help="How to write the changes.")] = OutputFormat.table,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")] = None,
    verbose: opt.Verbose = False,
) -> None:
    """Show the flags that a model or rules would add and drop on stored days. Changes nothing, and starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse, model=model, threshold=threshold)
    check_output(out, settings.warehouse, format)
    candidate = configured_model(settings)
    opened_warehouse = open_warehouse(settings.warehouse)
    # The gate is the cut-off that decides which comments the model's slower neural stage scores too.
    candidate = with_gate_for_share(candidate, opened_warehouse, settings.gate_share)
    rules = RuleBook(settings.rules)
    for warning in idle_rules(opened_warehouse, rules):  # One for each rule that matches no analysed comment.
        log.warning("%s", warning)

    with reading(opened_warehouse) as reader:
        scope = choose_scope(reader, opt.days(day, first, last), community, source)
        comparison = preview_model(reader, scope, candidate, rules, top)
        changes = changes_table(reader, comparison, show_names)

    if format != OutputFormat.table:
        write_rows(changes.to_reader(), format, out)
    elif len(changes) or out:
        write_rows(changes.select(TERMINAL_COLUMNS).to_reader(), format, out)
    # The summary must not mix with rows that a program reads from standard output.
    stdout_holds_data = not out and format != OutputFormat.table
    print(summary(comparison, candidate), file=sys.stderr if stdout_holds_data else sys.stdout)
