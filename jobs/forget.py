"""Erases a person or a comment from the warehouse, for good."""

from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import UsageError
from threadsift.features.context.targets import bare_name
from threadsift.pipeline.maintenance.erase import erase, preview, what_to_forget
from threadsift.pipeline.maintenance.repair import Losses
from threadsift.pipeline.writing import writing
from threadsift.settings import load_settings
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import open_warehouse


def forget(
    author: Annotated[str | None, Option(metavar="NAME", help="The person to erase. Case doesn't matter.")] = None,
    comment: Annotated[str | None, Option(metavar="ID", help="The comment_id to erase, such as t1_abc.")] = None,
    source: Annotated[
        str | None, Option(metavar="NAME", help="Only on this source. Default: all, or the one that holds the id.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what would be erased, and change nothing.")] = False,
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    verbose: opt.Verbose = False,
) -> None:
    """Erase a person or a comment from every table, kept page and old file, and keep them out of later ingests."""
    name = bare_name((author or "").strip())
    if bool(name) == bool(comment):
        raise UsageError("Give either --author NAME or --comment ID.")
    settings = load_settings(conf, warehouse=warehouse)
    if dry_run:
        run = Run("forget", settings, open_warehouse(settings.warehouse))
        erased, blanked = preview(run, what_to_forget(run, name, comment, source))
        print(f"Would erase {erased.total():,} comment(s), and blank the name in {blanked.total():,} more.")
        for found in sorted(erased | blanked):
            print(f"  {found}: {erased[found]:,} erased, {blanked[found]:,} blanked")
        return
    with writing("forget", settings, losses=Losses.ERASING) as run:
        erase(run, what_to_forget(run, name, comment, source))
    print(f"Erased {run.counts.erased:,} stored comment(s). Later ingests will leave out any more.")


if __name__ == "__main__":
    launch(forget)
