"""Stores raters' votes, and reports what all the labels so far say."""

from typing import Annotated, Literal

import msgspec
import pandas as pd
from typer import Argument, Option

from threadsift.analysis.labelling.votes import add_votes
from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.connectors.tabular.labelled import VOTE_SHARE
from threadsift.connectors.tabular.votes import read_votes
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.label_report import as_text, label_report
from threadsift.settings import load_settings
from threadsift.tables.locking import writing
from threadsift.tables.queries.labelling import read_whole, replace_whole
from threadsift.tables.warehouse import Warehouse, open_warehouse


def import_labels(
    files: Annotated[
        list[str] | None, Argument(metavar="[FILES]...", help="Raters' files. With none, it only reports.")
    ] = None,
    rater: Annotated[
        str | None, Option(metavar="NAME", help="For votes that name no rater. Default: the file's name.")
    ] = None,
    vote_share: opt.VoteShare = VOTE_SHARE,
    reviews_per_day: Annotated[
        int | None, Option(min=1, help="Also give the threshold that flags this many, with its precision and recall.")
    ] = None,
    format: Annotated[Literal["table", "json"], Option(help="How to print the report.")] = "table",
    conf: opt.Conf = None,
    warehouse: opt.Warehouse = None,
    encoding: opt.Encoding = "utf-8",
    verbose: opt.Verbose = False,
) -> None:
    """Store raters' votes. Report their agreement, and the prevalence of harassment. Starts no JVM."""
    settings, imported = load_settings(conf, warehouse=warehouse), None
    if files:
        votes = read_votes(files, rater, opt.table_options(None, None, encoding, None).encoding)
        with writing("import-labels", settings) as run:
            imported = _store(run.warehouse, votes)
            run.counts.update({f"votes_{fate}": count for fate, count in imported.items()})
    report = {"imported": imported, **label_report(open_warehouse(settings.warehouse), vote_share, reviews_per_day)}
    print(msgspec.json.format(msgspec.json.encode(report)).decode() if format == "json" else as_text(report))


def _store(warehouse: Warehouse, votes: pd.DataFrame) -> dict[str, int]:
    table = warehouse.table("labels")
    batches, samples = (read_whole(warehouse.table(name)) for name in ("batches", "samples"))
    parts = votes["item"].str.split("-", expand=True)
    is_known = parts[1].astype(float).between(1, parts[0].map(batches.groupby("batch_id").drawn.sum()).fillna(0))
    if not is_known.all():
        stranger = votes[~is_known].iloc[0]
        raise ThreadsiftError(
            f"{stranger.file}: item {stranger['item']} was not drawn from this warehouse. Check it, and --warehouse."
        )
    given = votes.merge(samples, on="item")
    labels, fates = add_votes(read_whole(table), given)
    if fates["new"] or fates["changed"]:
        replace_whole(table, labels)
    return fates | {"forgotten": len(votes) - len(given)}


if __name__ == "__main__":
    launch(import_labels)
