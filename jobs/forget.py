"""Permanently erases a person or a comment from the warehouse."""

from typing import Annotated

from typer import Option

from threadsift.analysis.privacy.erasure import COMMENT, PERSON
from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import UsageError
from threadsift.features.context.targets import bare_name
from threadsift.pipeline.maintenance import forget as steps
from threadsift.pipeline.maintenance.erasure_requests import new_request
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.settings import load_settings
from threadsift.tables.runs import Run


def forget(
    author: Annotated[str | None, Option(metavar="NAME", help="The person to erase. Case doesn't matter.")] = None,
    comment: Annotated[str | None, Option(metavar="ID", help="The comment_id to erase, such as t1_abc.")] = None,
    source: Annotated[
        str | None, Option(metavar="NAME", help="Only on this source. Default: the one that holds the name or id.")
    ] = None,
    all_sources: Annotated[bool, Option("--all-sources", help="Erase this name on every source.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what would be erased, and change nothing.")] = False,
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    verbose: opt.Verbose = False,
) -> None:
    """Erase a person or a comment from all tables, saved API pages and old files, and from later ingests."""
    name = bare_name((author or "").strip())
    if bool(name) == bool(comment):
        raise UsageError("Give either --author NAME or --comment ID.")
    if all_sources and (source or comment):
        raise UsageError("--all-sources goes with --author, in place of --source.")
    settings = load_settings(conf, warehouse=warehouse)
    opened_warehouse = open_warehouse(settings.warehouse)
    kind = COMMENT if comment else PERSON
    request = new_request(opened_warehouse, kind, comment or name, source, all_sources)
    if dry_run:
        # Both are counts by source. A blanked comment is one that stays, but loses the person's name.
        erased, blanked = steps.preview_erasure(Run("forget", settings, opened_warehouse), request)
        print(f"Would erase {erased.total():,} comment(s), and blank the name in {blanked.total():,} more.")
        for source_name in sorted(erased | blanked):
            print(f"  {source_name}: {erased[source_name]:,} erased, {blanked[source_name]:,} blanked")
        return
    counts = steps.forget(settings, opened_warehouse, request)
    print(f"Erased {counts.erased:,} stored comment(s). Later ingests will leave out any more.")


if __name__ == "__main__":
    launch(forget)
