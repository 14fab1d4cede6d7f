"""The labelled rows that `train` and `evaluate` work on: from files, or from a warehouse with their threads."""

import pandas as pd
import pyarrow as pa

from threadsift.analysis.labelling.prevalence import pooled_samples
from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.labelling.votes import decisions, merged, merged_categories
from threadsift.connectors.file_readers import SHAPES
from threadsift.connectors.tabular.labelled import read_labelled
from threadsift.connectors.tabular.options import TableOptions
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.features.context.threads import Window
from threadsift.log import log
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import LABELLED, conform
from threadsift.storage import absolute
from threadsift.tables.queries.labelling import read_loop, read_threads


def labelled_rows(
    files: list[str] | None, warehouse: str | None, options: TableOptions, vote_share: float, looks_ahead: bool
) -> pa.Table:
    """`looks_ahead` says whether a model may need the comments that follow a labelled one."""
    if bool(files) == bool(warehouse):
        raise UsageError("Give either labelled files, or --warehouse DIR to use its labels.")
    return (
        read_labelled(files, options, vote_share, SHAPES)
        if files
        else _from_warehouse(str(warehouse), vote_share, looks_ahead)
    )


def _from_warehouse(root: str, vote_share: float, looks_ahead: bool) -> pa.Table:
    """A row's weight is how many comments it stands for. It is NULL for one picked by its score, as decisions are.

    Where a comment has both, the raters' label counts and not the moderator's, who saw the score.
    """
    warehouse = open_warehouse(absolute(root))
    batches, samples, labels = read_loop(warehouse)
    chosen = merged(labels, vote_share).dropna().merge(samples.drop_duplicates(KEY), on=KEY)
    both = [rows[[*KEY, "thread_id", "day", "label"]] for rows in (chosen, decisions(labels))]
    chosen = pd.concat([rows for rows in both if len(rows)] or both).drop_duplicates(KEY)
    weighted = [
        sample.labelled for sample in pooled_samples(batches, samples, labels, vote_share) if not sample.obstacle
    ]
    weights = pd.concat(weighted or [chosen[:0].assign(weight=0.0)]).groupby(KEY).weight.sum().reset_index()
    rows = read_threads(warehouse, chosen, Window(both_sides=looks_ahead).horizon).to_pandas()
    rows = rows.merge(chosen[[*KEY, "label"]], "left", KEY).merge(weights, "left", KEY)
    rows = rows.merge(merged_categories(labels, vote_share), "left", KEY)
    if not looks_ahead:
        labelled_at = rows.created_at.where(rows.label.notna())
        rows = rows[rows.created_at <= labelled_at.groupby([rows.source, rows.thread_id]).transform("max")]
    if (found := (rows.label.notna() & rows.text.notna()).sum()) < len(chosen):
        log.warning("%d of %d labelled comments no longer have their text.", len(chosen) - found, len(chosen))
    if not found:
        raise ThreadsiftError(f"No labelled comment in {root} has a text and a yes or a no. Label another batch.")
    return conform(pa.Table.from_pandas(rows.astype({"label": "boolean"}), preserve_index=False), LABELLED)
