"""Stores raters' votes and moderators' decisions, and prints a report on all the labels stored so far."""

from typing import Annotated, Literal

import msgspec
from typer import Argument, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.connectors.tabular.labelled import VOTE_SHARE
from threadsift.connectors.tabular.votes import read_votes
from threadsift.pipeline.label_report import as_text, label_report
from threadsift.pipeline.review.votes import store_votes
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.writing import writing
from threadsift.settings import load_settings


def import_labels(
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILES]...", help="Votes, or decisions by comment_id. With none, it only reports."),
    ] = None,
    rater: Annotated[
        str | None, Option(metavar="NAME", help="For votes that name no rater. Default: the file's name.")
    ] = None,
    vote_share: opt.VoteShare = VOTE_SHARE,
    reviews_per_day: Annotated[
        int | None,
        Option(min=1, help="Also give the threshold that flags this many a day, with its precision and recall."),
    ] = None,
    format: Annotated[Literal["table", "json"], Option(help="How to print the report.")] = "table",
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrderName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Store raters' votes or moderators' decisions. Report agreement, prevalence and precision. Starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse)
    import_counts = None
    if files:
        options = opt.table_options(encoding=encoding, date_order=date_order)
        votes = read_votes(files, rater, options.encoding, options.date_order)
        with writing("import-labels", settings) as run:
            import_counts = store_votes(run.warehouse, votes)
            run.counts.votes.update(import_counts)
    report = label_report(open_warehouse(settings.warehouse), import_counts, vote_share, reviews_per_day)
    if format == "json":
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        print(as_text(report))


if __name__ == "__main__":
    launch(import_labels)
