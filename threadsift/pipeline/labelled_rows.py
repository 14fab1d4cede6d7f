"""Reads the labelled rows that `train` and `evaluate` work on: from files, or from a warehouse with their threads.

A warehouse has two kinds of label: raters' votes on sampled batches, and moderators' decisions on queued comments. The
columns `for_source` and `for_community` say where a label applies, and are NULL for everywhere.
"""

import pandas as pd
import pyarrow as pa

from threadsift.analysis.labelling.prevalence import pooled_samples
from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.labelling.votes import by_model, counting_votes, decisions, merged, merged_categories
from threadsift.connectors.file_source.readers import SHAPES
from threadsift.connectors.tabular.labelled import read_labelled
from threadsift.connectors.tabular.options import TableOptions
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.features.context.threads import ContextWindow
from threadsift.log import log
from threadsift.model.recipes.adapted.correction import TAUGHT_IN, AdaptedPlace
from threadsift.model_output import CATEGORIES
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import LABELLED, conform, with_columns
from threadsift.storage import absolute
from threadsift.tables.queries.labelling import read_loop, read_threads, stored_verdicts
from threadsift.tables.warehouse import Warehouse

# A placeholder in `for_community` for a decision's own community, which is known only once its comment has been read.
_OWN_COMMUNITY = ""


def labelled_rows(
    files: list[str] | None,
    warehouse: str | None,
    options: TableOptions,
    vote_share: float,
    looks_ahead: bool,
    place: AdaptedPlace | None = None,
    people_only: bool = False,
) -> pa.Table:
    """Returns the labelled comments of the files or of the warehouse, with any unlabelled ones that are their context.

    `looks_ahead` says whether a model may need the comments that follow a labelled one.

    A `place` is the source and community that a model is adapted to. With one, all labels apply to that place, and a
    warehouse gives only the labels that lie in it. Without one, a file's labels apply everywhere, a batch's apply to
    the source and community that it was drawn from, and a decision applies to its own community.

    `vote_share` is the share of raters who must say yes. `people_only` leaves out the votes of language models.
    """
    if bool(files) == bool(warehouse):
        raise UsageError("Give either labelled files, or --warehouse DIR to use its labels.")
    place_or_everywhere = place or AdaptedPlace()
    if files:
        rows = read_labelled(files, options, vote_share, SHAPES)
        # The rows are scored as comments of the place, or its correction could not be measured on them.
        place_columns = {
            name: pa.repeat(value, len(rows)) for name, value in place_or_everywhere._asdict().items() if value
        }
        rows = with_columns(rows, place_columns)
    else:
        rows = _read_from_warehouse(str(warehouse), vote_share, looks_ahead, place_or_everywhere, people_only)
    if not place:
        return rows
    taught_in = [pa.repeat(pa.scalar(value, pa.string()), len(rows)) for value in place]
    return with_columns(rows, dict(zip(TAUGHT_IN.names, taught_in, strict=True)))


def _read_from_warehouse(
    root: str, vote_share: float, looks_ahead: bool, place: AdaptedPlace, people_only: bool
) -> pa.Table:
    """Returns the warehouse's labelled comments in `place`, with their threads, weights and categories."""
    warehouse = open_warehouse(absolute(root))
    batches, samples, labels = read_loop(warehouse)
    if people_only:
        labels = labels[~by_model(labels)]
    else:
        model_votes = int(by_model(counting_votes(labels)).sum())
        if model_votes:
            log.warning("%d of the labels are a language model's, and no person has checked them.", model_votes)
    labelled = _one_label_per_comment(batches, samples, labels, vote_share)
    weights = _sampling_weights(batches, samples, labels, labelled, vote_share)

    horizon = ContextWindow(both_sides=looks_ahead).horizon
    rows = read_threads(warehouse, labelled.itertuples(), horizon).to_pandas()
    rows = rows.merge(labelled[[*KEY, "label", *TAUGHT_IN.names]], "left", KEY)
    rows = rows.merge(weights, "left", KEY)
    rows = rows.merge(_category_labels(warehouse, labels, labelled, vote_share), "left", KEY)
    community = rows.community.fillna("").str.lower()
    rows["for_community"] = rows.for_community.mask(rows.for_community == _OWN_COMMUNITY, community)
    with_text = int((rows.label.notna() & rows.text.notna()).sum())

    rows = rows[(place.source is None) | (rows.source == place.source)]
    rows = rows[(place.community is None) | (community[rows.index] == place.community)]
    if not looks_ahead:  # Nothing after a thread's last labelled comment is needed.
        labelled_times = rows.created_at.where(rows.label.notna())
        last_labelled_time = labelled_times.groupby([rows.source, rows.thread_id]).transform("max")
        rows = rows[rows.created_at <= last_labelled_time]

    if with_text < len(labelled):
        log.warning("%d of %d labelled comments no longer have their text.", len(labelled) - with_text, len(labelled))
    if not (rows.label.notna() & rows.text.notna()).any():
        where = " ".join(filter(None, place)) or root
        raise ThreadsiftError(
            f"No labelled comment in {where} has a text and a yes or a no. Have people label a batch."
        )
    table = pa.Table.from_pandas(rows.astype({"label": "boolean"}), preserve_index=False)
    return conform(table, pa.schema([*LABELLED, *TAUGHT_IN]))


def _one_label_per_comment(
    batches: pd.DataFrame, samples: pd.DataFrame, labels: pd.DataFrame, vote_share: float
) -> pd.DataFrame:
    """Returns each labelled comment's key, thread, day and label, and where the label applies.

    Where a comment has both, the raters' label counts and not that of the moderator, who saw the score.
    """
    rated = merged(labels, vote_share).dropna().merge(samples.drop_duplicates(KEY), on=KEY)
    batch_scopes = batches.drop_duplicates("batch_id").set_index("batch_id")
    rated["for_source"] = rated.batch_id.map(batch_scopes.source)
    rated["for_community"] = rated.batch_id.map(batch_scopes.community.str.lower())
    decided = decisions(labels).assign(for_source=lambda rows: rows.source, for_community=_OWN_COMMUNITY)
    columns = [*KEY, "thread_id", "day", "label", *TAUGHT_IN.names]
    frames = [rated[columns], decided[columns]]
    non_empty_frames = [frame for frame in frames if len(frame)]
    return pd.concat(non_empty_frames or frames).drop_duplicates(KEY)


def _sampling_weights(
    batches: pd.DataFrame, samples: pd.DataFrame, labels: pd.DataFrame, labelled: pd.DataFrame, vote_share: float
) -> pd.DataFrame:
    """Returns how many comments each randomly sampled one stands for.

    A comment that was picked by its score, as those with decisions are, has no weight.
    """
    weighted = [
        sample.labelled for sample in pooled_samples(batches, samples, labels, vote_share) if not sample.obstacle
    ]
    if not weighted:
        weighted = [labelled[:0].assign(weight=0.0)]  # An empty frame, for the types of its columns.
    return pd.concat(weighted).groupby(KEY).weight.sum().reset_index()


def _category_labels(
    warehouse: Warehouse, labels: pd.DataFrame, labelled: pd.DataFrame, vote_share: float
) -> pd.DataFrame:
    """Returns each comment's key and a label for each category, from the raters or else from a moderator's decision.

    A decision labels only the categories that the queue showed for the comment. It never labels distress: that is no
    offence, so a moderator may dismiss a comment that does show it.
    """
    decided = labelled[labelled.for_community == _OWN_COMMUNITY]
    shown = decided[[*KEY, "label"]].merge(stored_verdicts(warehouse, decided), on=KEY)
    implied = shown[KEY].copy()
    for name in CATEGORIES:
        if name == "distress":
            continue
        was_shown = [categories is not None and name in categories for categories in shown.categories]
        implied[name] = shown.label.astype("boolean").where(pd.Series(was_shown, shown.index, bool))
    rated = merged_categories(labels, vote_share)
    non_empty_frames = [frame for frame in (rated, implied) if len(frame)]
    return pd.concat(non_empty_frames or [rated]).drop_duplicates(KEY)
