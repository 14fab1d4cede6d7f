"""Keeps the newest votes and decisions, merges votes into labels, and measures how well raters agree.

Both are rows of the table `labels`. A vote is a rater's verdict on an item of a batch. A decision is a moderator's
verdict on a comment, and has no item.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from threadsift.analysis.labelling.sampling import KEY
from threadsift.features.compiled import Array
from threadsift.model_output import CATEGORIES

_VOTE_KEY = [*KEY, "item", "rater"]
MODEL_RATER = "model:"  # The name of a rater that is a language model starts with this.


@dataclass(frozen=True)
class Agreement:
    """An instance says how well raters agree on some comments."""

    comments: int  # This counts the comments to which two or more raters gave a yes or a no.
    raw: float | None  # This is the share of a comment's pairs of raters who agree, averaged over comments.
    alpha: float | None  # This is Krippendorff's alpha for nominal data.


def add_votes(stored: pd.DataFrame, given: pd.DataFrame) -> tuple[pd.DataFrame | None, Counter[str]]:
    """Merges the given votes into the stored ones.

    Returns the new `labels`, or None if they stay the same. Also returns how many votes were new, changed, unchanged
    or outdated.

    A vote that repeats a stored one updates its time. Otherwise a contrary vote that was cast between the two, but
    imported later, would replace it. Of two votes with the same time, the one that is given later wins.
    """
    given = given.sort_values("voted_at", kind="stable").drop_duplicates(_VOTE_KEY, keep="last")
    # For each given vote, this has the stored vote with the same key, or nulls if there is none.
    previous = given[_VOTE_KEY].merge(stored, "left", _VOTE_KEY).set_index(given.index)
    is_new = previous.verdict.isna()
    same_categories = _joined_categories(previous.categories) == _joined_categories(given.categories)
    is_same = (previous.verdict == given.verdict) & same_categories
    is_same &= previous.action.astype("string").fillna("") == given.action.astype("string").fillna("")
    is_outdated = previous.voted_at > given.voted_at
    outcomes = np.select([is_new, is_same, is_outdated], ["new", "unchanged", "outdated"], "changed")
    counts = Counter({name: int((outcomes == name).sum()) for name in ("new", "changed", "unchanged", "outdated")})

    accepted = given[np.isin(outcomes, ["new", "changed"]) | (given.voted_at > previous.voted_at)]
    if not len(accepted):
        return None, counts
    labels = pd.concat([stored, accepted.dropna(axis="columns", how="all")]) if len(stored) else accepted
    return labels.drop_duplicates(_VOTE_KEY, keep="last"), counts


def _joined_categories(categories: pd.Series) -> pd.Series:
    """Returns each list of categories as one string, which is empty for a missing list."""
    return categories.map(" ".join, na_action="ignore").astype("string").fillna("")


def decisions(labels: pd.DataFrame) -> pd.DataFrame:
    """Returns each comment's newest decision by a moderator, if that is a yes or a no, with 1 or 0 as its `label`."""
    all_decisions = labels[labels["item"].isna()]
    newest = all_decisions.sort_values("voted_at", kind="stable").drop_duplicates(KEY, keep="last")
    decided = newest[newest.verdict != "unsure"]
    return decided.assign(label=(decided.verdict == "yes").astype(float))


def _newest_votes(labels: pd.DataFrame) -> pd.DataFrame:
    """Returns the votes without the decisions. A rater who met a comment twice counts once, with the newer vote."""
    votes = labels[labels["item"].notna()]
    return votes.sort_values("voted_at", kind="stable").drop_duplicates([*KEY, "rater"], keep="last")


def by_model(labels: pd.DataFrame) -> pd.Series:
    """Returns whether each row's rater is a language model."""
    return labels.rater.astype("string").str.startswith(MODEL_RATER).astype(bool)


def counting_votes(labels: pd.DataFrame) -> pd.DataFrame:
    """Returns the raters' votes that make labels. A model's vote counts only where no person has voted."""
    votes = _newest_votes(labels)
    is_by_person = ~by_model(votes)
    has_vote_by_person = is_by_person.groupby([votes[name] for name in KEY]).transform("any")
    return votes[is_by_person | ~has_vote_by_person]


def merged_categories(labels: pd.DataFrame, vote_share: float) -> pd.DataFrame:
    """Returns, for each comment and each category, whether `vote_share` of the comment's raters marked the category.

    A vote counts only if its rater marked some category in that batch, as others may have skipped the question.
    A vote of yes or unsure that names no category does not count either.
    """
    votes = counting_votes(labels)
    marked = _joined_categories(votes.categories)
    has_marks = marked != ""
    rater_marks_categories = has_marks.groupby([votes.batch_id, votes.rater]).transform("any")
    is_informative = rater_marks_categories & (has_marks | (votes.verdict == "no"))
    category_marks = votes[KEY].assign(**{name: marked.str.contains(name).astype(float) for name in CATEGORIES})
    shares = category_marks[is_informative].groupby(KEY).mean()
    return _reaches(shares, vote_share).astype("boolean").reset_index()


def _reaches(shares: pd.Series | pd.DataFrame, vote_share: float) -> pd.Series | pd.DataFrame:
    """Returns whether each share is at least `vote_share`, allowing for rounding so that an equal share counts."""
    return shares >= vote_share - 1e-9


def tally(labels: pd.DataFrame) -> pd.DataFrame:
    """Counts the raters' `yes` and `no` votes on each comment."""
    votes = _newest_votes(labels)
    return votes.assign(yes=votes.verdict == "yes", no=votes.verdict == "no").groupby(KEY)[["yes", "no"]].sum()


def merged(labels: pd.DataFrame, vote_share: float) -> pd.DataFrame:
    """Returns each comment's `label`: 1 if `vote_share` of its raters said yes, and otherwise 0.

    An unsure rater abstains. The label is NaN if all of the comment's raters were unsure.
    """
    votes = tally(counting_votes(labels))
    yes_share = votes.yes / (votes.yes + votes.no)
    label = _reaches(yes_share, vote_share).astype(float).where(yes_share.notna())
    return label.rename("label").reset_index()


def agreement(counts: Array) -> Agreement:
    """Measures how well raters agree. `counts` has a row for each comment and a column for each verdict."""
    counts = counts[counts.sum(axis=1) > 1].astype(float)
    if not len(counts):
        return Agreement(0, None, None)
    raters = counts.sum(axis=1)  # For each comment.
    totals = counts.sum(axis=0)  # For each verdict.
    # Alpha is 1 - observed / expected disagreement. `disagreeing` counts each comment's ordered pairs of raters who
    # differ, weighted by 1 / (raters - 1). `by_chance` is the same count with all the votes pooled.
    disagreeing = (raters**2 - (counts**2).sum(axis=1)) / (raters - 1)
    by_chance = (totals.sum() ** 2 - (totals**2).sum()) / (totals.sum() - 1)
    alpha = float(1 - disagreeing.sum() / by_chance) if by_chance else None
    return Agreement(len(counts), float(1 - (disagreeing / raters).mean()), alpha)
