"""Stores raters' votes and moderators' decisions in `labels`, each tied to its comment.

A vote is on an `item` of a sample that was drawn for labelling. A decision has no item, and names a comment by its id.
"""

from collections import Counter
from functools import partial

import pandas as pd
import pyarrow as pa

from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.labelling.votes import add_votes
from threadsift.analysis.privacy.accounts import ID_KEY, id_keys
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.pipeline.maintenance.erase import listed_erasure
from threadsift.schemas import LABELS
from threadsift.tables.layout import days_by_source
from threadsift.tables.queries.labelling import find_scores, read_whole, replace_whole
from threadsift.tables.queries.lookup import DayRange, find_rows, spans_backwards
from threadsift.tables.warehouse import Warehouse

# Moderation tools often give Reddit's ids without the prefix that tells a comment from a post.
_ID_PREFIXES = ["", "t1_", "t3_"]


def store_votes(warehouse: Warehouse, given: pd.DataFrame) -> Counter[str]:
    """Adds the votes and decisions to `labels`. Returns how many rows were new, changed, unknown and so on."""
    votes = given[given["item"].notna()]
    decisions = given[given["item"].isna()]
    matched_votes = _match_to_samples(warehouse, votes)
    matched_decisions = _match_to_scores(warehouse, decisions)
    table = warehouse.table("labels")
    matched = [
        pa.Table.from_pandas(rows.reindex(columns=LABELS.names).astype(object), LABELS)
        for rows in (matched_votes, matched_decisions)
    ]
    erasure = listed_erasure(warehouse, warehouse.table("comments").lineage)
    stored_labels = read_whole(table)
    new_labels = erasure.erase_in_votes(pa.concat_tables(matched)).to_pandas()
    labels, outcomes = add_votes(stored_labels, new_labels)
    if labels is not None:
        replace_whole(table, labels)
    outcomes.update(forgotten=len(votes) - len(matched_votes), unknown=len(decisions) - len(matched_decisions))
    return outcomes


def _match_to_samples(warehouse: Warehouse, votes: pd.DataFrame) -> pd.DataFrame:
    """Returns the votes joined with their rows of `samples`. One whose comment has been forgotten is left out."""
    batches = read_whole(warehouse.table("batches"))
    samples = read_whole(warehouse.table("samples"))
    sizes = batches.groupby("batch_id").drawn.sum()
    for item, file in zip(votes["item"], votes.file, strict=True):
        batch_id, number = item.split("-")
        if not 1 <= int(number) <= sizes.get(batch_id, 0):
            raise ThreadsiftError(f"{file}: item {item} was not drawn from this warehouse. Check it, and --warehouse.")
    return votes.drop(columns=KEY).merge(samples, on="item")


def _match_to_scores(warehouse: Warehouse, decisions: pd.DataFrame) -> pd.DataFrame:
    """Returns the decisions joined with their rows of `scores`.

    One on a comment that has no such row is left out, since a tool's log may reach beyond the warehouse.
    """
    if decisions.empty:
        return decisions
    rows = decisions.rename(columns={"source": "named_source", "comment_id": "given_id"}).reset_index(names="row")
    keys = set(filter(ID_KEY.fullmatch, rows.given_id))
    for key, (source, comment_id) in _ids_behind_keys(warehouse, keys).items():
        rows.loc[rows.given_id == key, ["named_source", "given_id"]] = source, comment_id
    # `spellings` has a row for each decision and each prefix that its id may lack.
    spellings = pd.concat(rows.assign(comment_id=prefix + rows.given_id, prefix=prefix) for prefix in _ID_PREFIXES)
    sources = None if rows.named_source.isna().any() else set(rows.named_source)
    stored = find_scores(warehouse, sources, dict(zip(spellings.comment_id, spellings.given_id, strict=True)))
    matches = spellings.merge(stored, on="comment_id")
    matches = matches[matches.named_source.isna() | (matches.named_source == matches.source)]
    # Each decision keeps one match in each source. The id as it was given wins, since its empty prefix sorts first.
    matches = matches.sort_values(["row", "prefix"]).drop_duplicates(["row", "source"])
    _check_unambiguous(matches)
    _report_unmatched(rows, matches)
    return matches


def _check_unambiguous(matches: pd.DataFrame) -> None:
    """Checks that no decision matches comments of several sources."""
    ambiguous = matches[matches.duplicated("row", keep=False)]
    if len(ambiguous):
        first = ambiguous.iloc[0]
        sources = " and ".join(sorted(ambiguous.source[ambiguous.row == first.row]))
        raise ThreadsiftError(
            f"{first.file}, line {first.line}: {sources} each have a comment {first.given_id}. Add a column source."
        )


def _report_unmatched(decisions: pd.DataFrame, matches: pd.DataFrame) -> None:
    """Warns if some decisions match no scored comment, and raises if none matches any."""
    unknown = decisions[~decisions.row.isin(matches.row)]
    if len(unknown):
        first = unknown.iloc[0]
        where = f"{first.file}, line {first.line}: {first.given_id}"
        if matches.empty:
            raise ThreadsiftError(f"{where} is no scored comment, nor is any other. Check the ids, and --warehouse.")
        log.warning("%d decision(s) are on no scored comment and were left out. The first is %s.", len(unknown), where)


def _ids_behind_keys(warehouse: Warehouse, keys: set[str]) -> dict[str, tuple[str, str]]:
    """Returns the source and the comment's id that each key stands for. The newest days are searched first.

    A key is a hash that pages show in place of an id that holds somebody's name.
    """
    if not keys:
        return {}
    comments_by_key: dict[str, tuple[str, str]] = {}
    scores = warehouse.table("scores")
    secret = warehouse.key()
    for source, days in days_by_source(scores.days).items():
        as_keys = partial(id_keys, source, secret=secret)
        for first, last in spans_backwards(min(days), max(days)):
            missing = keys - comments_by_key.keys()
            for rows in find_rows(
                scores, DayRange(source, first, last), "comment_id", missing, ["comment_id"], as_keys
            ):
                ids = rows["comment_id"]
                for key, comment_id in zip(as_keys(ids).to_pylist(), ids.to_pylist(), strict=True):
                    comments_by_key[key] = (source, comment_id)
    return comments_by_key
