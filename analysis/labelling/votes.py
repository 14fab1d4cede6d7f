"""Raters' votes: keeping the newest, merging them into labels, and how well they agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from threadsift.analysis.labelling.sampling import KEY
from threadsift.features.compiled import Array

_VOTE = ["item", "rater"]


@dataclass(frozen=True)
class Agreement:
    comments: int  # Those that two or more raters gave a yes or a no.
    raw: float | None  # The share of a comment's pairs of raters who agree, averaged over comments.
    alpha: float | None


def add_votes(stored: pd.DataFrame, given: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """The new `labels`, and how many votes met each fate. Between votes of the same moment, the later given wins."""
    given = given.sort_values("voted_at", kind="stable").drop_duplicates(_VOTE, keep="last")
    before = given[_VOTE].merge(stored, "left", _VOTE).set_index(given.index)
    fates = np.select(
        [before.verdict.isna(), before.verdict == given.verdict, before.voted_at > given.voted_at],
        ["new", "unchanged", "outdated"],
        "changed",
    )
    accepted = given[np.isin(fates, ["new", "changed"])]
    labels = pd.concat([stored, accepted]) if len(stored) else accepted
    counts = {fate: int((fates == fate).sum()) for fate in ("new", "changed", "unchanged", "outdated")}
    return labels.drop_duplicates(_VOTE, keep="last"), counts


def tally(labels: pd.DataFrame) -> pd.DataFrame:
    """The `yes` and `no` votes of each comment. A rater who met it in two batches counts once, with the newer vote."""
    votes = labels.sort_values("voted_at", kind="stable").drop_duplicates([*KEY, "rater"], keep="last")
    return votes.assign(yes=votes.verdict == "yes", no=votes.verdict == "no").groupby(KEY)[["yes", "no"]].sum()


def merged(labels: pd.DataFrame, vote_share: float) -> pd.DataFrame:
    """Each comment's `label`: 1 or 0, or NaN if all its raters were unsure. An unsure rater abstains."""
    votes = tally(labels)
    share = votes.yes / (votes.yes + votes.no)
    return (share >= vote_share - 1e-9).astype(float).where(share.notna()).rename("label").reset_index()


def agreement(counts: Array) -> Agreement:
    """`counts` has a row for each comment and a column for each verdict. Alpha is Krippendorff's, for nominal data."""
    counts = counts[counts.sum(axis=1) > 1].astype(float)
    if not len(counts):
        return Agreement(0, None, None)
    raters, totals = counts.sum(axis=1), counts.sum(axis=0)
    disagreeing = (raters**2 - (counts**2).sum(axis=1)) / (raters - 1)
    by_chance = (totals.sum() ** 2 - (totals**2).sum()) / (totals.sum() - 1)
    alpha = float(1 - disagreeing.sum() / by_chance) if by_chance else None
    return Agreement(len(counts), float(1 - (disagreeing / raters).mean()), alpha)
