"""Draws comments for people to label, in one pass over the scores.

A stratum is a range of scores. Each comment gets a sort key, called its `turn`, and the lowest turns are drawn first.
The key is a random number for a random sample, or the score's distance from the threshold for uncertainty sampling.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.fingerprints import fingerprint

KEY = ["source", "comment_id"]
STRATUM_STARTS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])
STRATA = len(STRATUM_STARTS)
# This share of a sample is spread evenly over the strata. Precision is measured among the few high scores, which a
# sample made for prevalence alone would neglect.
EVEN_SHARE = 0.3
LEAST_RATE = 0.005  # Every stratum is assumed to have at least this share of attacks.
_MILLIONTHS = 10**6


@dataclass(frozen=True)
class Population:
    """A population sums up the scored comments that a batch is drawn from."""

    days: list[date]
    comments: Array  # This counts the comments in each stratum.
    score_sums: Array  # Each stratum's scores are summed in whole millionths, which add up the same in any order.
    candidates: pd.DataFrame  # These are the rows of each stratum that have the lowest turns, sorted by `turn`.

    @property
    def population_id(self) -> str:
        """Returns a hash that changes with any comment or score. Batches that share it can be pooled."""
        return fingerprint(list(map(str, self.days)), self.comments.tolist(), self.score_sums.tolist())


def survey(scores: Iterable[pa.Table], turn_of: Callable[[Array], Array], keep: int) -> Population:
    """Returns the population: the counts of every stratum, and the `keep` rows of each whose turns are lowest.

    `turn_of` maps an array of scores to their turns.
    """
    comments = np.zeros(STRATA, np.int64)
    score_sums = np.zeros(STRATA, np.int64)
    days: set[date] = set()
    held: list[pa.Table] = []
    turn_limits = np.full(STRATA, np.inf)  # Once a stratum has `keep` rows, only a lower turn can still get in.
    for rows in scores:
        score = rows["score"].to_numpy()
        stratum = np.searchsorted(STRATUM_STARTS, score, "right") - 1
        turn = turn_of(score)
        comments += np.bincount(stratum, minlength=STRATA)
        score_sums += np.bincount(stratum, np.rint(score * _MILLIONTHS), STRATA).astype(np.int64)
        days.update(rows["day"].unique().to_pylist())
        rows = rows.append_column("stratum", pa.array(stratum)).append_column("turn", pa.array(turn))
        held.append(rows.filter(turn < turn_limits[stratum]))

        # The held rows are pruned now and then, to bound the memory in use.
        if len(held) > 100 or sum(map(len, held)) > 2 * STRATA * keep:
            kept = _lowest_turns(held, keep)
            held = [pa.Table.from_pandas(kept, held[0].schema, preserve_index=False)]
            by_stratum = kept.groupby("stratum")
            limits_of_full_strata = by_stratum.turn.max()[by_stratum.size() == keep]
            turn_limits[limits_of_full_strata.index] = limits_of_full_strata
    candidates = _lowest_turns(held, keep) if held else pd.DataFrame()
    return Population(sorted(days), comments, score_sums, candidates)


def _lowest_turns(held: list[pa.Table], keep: int) -> pd.DataFrame:
    """Returns the `keep` rows of each stratum that have the lowest turns, sorted by turn."""
    return pa.concat_tables(held).sort_by("turn").to_pandas().groupby("stratum").head(keep)


def stratified(population: Population, size: int, taken: pd.DataFrame) -> pd.DataFrame:
    """Draws a simple random sample of each stratum, and adds each row's `chance` of being drawn.

    The population's turns must be random. `taken` has the rows of earlier stratified draws from this same population,
    which are not drawn again. Leaving out any other rows would bias the sample.
    """
    undrawn = without(population.candidates, taken)
    counts = allocate(population, np.bincount(undrawn.stratum, minlength=STRATA), size)
    drawn = undrawn[undrawn.groupby("stratum").cumcount() < counts[undrawn.stratum]]
    return drawn.assign(chance=counts[drawn.stratum] / population.comments[drawn.stratum])


def allocate(population: Population, available: Array, size: int) -> Array:
    """Returns how many rows to draw from each stratum: `size` in all, and no more than are `available` in each.

    It mostly follows Neyman allocation, with a stratum's mean score as the guess at its rate of attacks.
    """
    comments = population.comments
    mean_scores = population.score_sums / _MILLIONTHS / np.maximum(comments, 1)
    rate = np.clip(mean_scores, LEAST_RATE, 0.9)
    neyman = comments * np.sqrt(rate * (1 - rate))
    shares = (1 - EVEN_SHARE) * neyman / neyman.sum() + EVEN_SHARE / np.count_nonzero(comments)
    # The shares are rounded to whole rows by the Huntington-Hill method of apportionment. That gives each stratum at
    # least one row, and none more than it has. The next three arrays have one item for each available row, and the
    # `size` rows with the lowest cost are taken.
    stratum_of_row = np.repeat(np.arange(STRATA), available)
    index_in_stratum = np.concatenate([np.arange(count) for count in available])
    cost = np.sqrt(index_in_stratum * (index_in_stratum + 1)) / shares[stratum_of_row]
    taken_rows = np.argsort(cost, kind="stable")[:size]
    return np.bincount(stratum_of_row[taken_rows], minlength=STRATA)


def without(rows: pd.DataFrame, taken: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows whose comments are not in `taken`."""
    row_keys = pd.MultiIndex.from_frame(rows[KEY])
    taken_keys = pd.MultiIndex.from_frame(taken[KEY])
    return rows[~row_keys.isin(taken_keys)]
