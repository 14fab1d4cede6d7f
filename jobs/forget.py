"""Erases a person or a comment from the warehouse, for good."""

from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import UsageError
from threadsift.pipeline.analyse import analyse_days
from threadsift.pipeline.erase import erase_from_page, erase_from_tables, kept_pages, list_forgotten
from threadsift.settings import Days, load_settings
from threadsift.spark import progress
from threadsift.tables.derived import rules_in_use
from threadsift.tables.locking import writing


def forget(
    author: Annotated[str | None, Option(metavar="NAME", help="The person to erase. Case doesn't matter.")] = None,
    comment: Annotated[str | None, Option(metavar="ID", help="The comment_id to erase, such as t1_abc.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="Only on this source. Default: on all.")] = None,
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    verbose: opt.Verbose = False,
) -> None:
    """Erase a person or a comment from every table, kept page and old file, and keep them out of later ingests."""
    name = (author or "").strip().removeprefix("/").removeprefix("u/").removeprefix("@")
    if bool(name) == bool(comment):
        raise UsageError("Give either --author NAME or --comment ID.")
    # Replaced files hold the same rows, so none may stay. A query that is running now may have to be run again.
    settings = load_settings(conf, warehouse=warehouse, keep_replaced_hours=0)
    with writing("forget", settings) as run, progress(run.spark, "Searching every file"):
        erasure = list_forgotten(run, name, comment, source)
        erase_from_tables(run, erasure)
        analyse_days(run, rules_in_use(run.warehouse.table("incidents")) or settings.incidents, Days())
        for page in kept_pages(run):
            erase_from_page(page, erasure)
    print(f"Erased {run.counts['erased']:,} stored comment(s). Later ingests will leave out any more.")


if __name__ == "__main__":
    launch(forget)
