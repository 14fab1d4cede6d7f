"""Estimates prevalence, precision and recall among all comments from the labels of a stratified sample of them.

A stratum is a range of scores. Each is sampled at a rate of its own, so each labelled row has a weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from threadsift.analysis.labelling.sampling import KEY, STRATA, STRATUM_STARTS
from threadsift.analysis.labelling.votes import merged
from threadsift.features.compiled import Array
from threadsift.model.evaluation.metrics import Estimate

DRAWS = 2000  # An interval is taken from this many draws of the posterior.
THRESHOLDS = np.arange(10_001) / 10_000
# A comment's cell in the confusion matrix is its label plus twice its flag.
_MISSED = 1
_FALSE_ALARM = 2
_CAUGHT = 3


class DrawnFrom(NamedTuple):
    """An instance says which comments a batch was drawn from. None means all sources, or all communities."""

    source: str | None
    community: str | None
    first_day: date
    last_day: date


@dataclass(frozen=True)
class PooledSample:
    """A pooled sample is all the stratified batches of one population, taken together.

    A batch's rows come in random order, so a batch that is only partly labelled is a random sample too.
    """

    scope: DrawnFrom
    batch_ids: list[str]
    comments: Array  # This counts the population's comments in each stratum.
    drawn: int
    rows: pd.DataFrame  # These are the rows that were voted on, with `stratum` and `label`.

    @cached_property
    def labelled(self) -> pd.DataFrame:
        """Returns the rows that have a yes or a no, each with its `weight`: how many comments it stands for."""
        rows = self.rows[self.rows.label.notna()]
        labelled_in_stratum = rows.groupby("stratum").label.transform("size")
        return rows.assign(weight=self.comments[rows.stratum] / labelled_in_stratum)

    @property
    def obstacle(self) -> str | None:
        """Returns why nothing can be estimated yet, or None if every stratum that has comments has a label."""
        unlabelled_strata = np.setdiff1d(np.flatnonzero(self.comments), self.labelled.stratum)
        if not len(unlabelled_strata):
            return None
        stratum = unlabelled_strata[0]
        edges = np.append(STRATUM_STARTS, 1)
        return (
            f"none of the {self.comments[stratum]:,} comments with scores from {edges[stratum]:g} to "
            f"{edges[stratum + 1]:g} has a yes or a no yet. Label more, or draw another batch"
        )


def pooled_samples(
    batches: pd.DataFrame, samples: pd.DataFrame, labels: pd.DataFrame, vote_share: float
) -> Iterator[PooledSample]:
    """Yields a pooled sample for each population that has a stratified batch, oldest first.

    A vote from a batch drawn by uncertainty adds no row, because such rows are not typical of their stratum.
    """
    voted = samples[samples["item"].isin(labels["item"])].merge(merged(labels, vote_share), on=KEY)
    stratified_batches = batches[batches.method == "stratified"]
    for _, strata in stratified_batches.groupby("population_id", sort=False):
        comments = np.zeros(STRATA, np.int64)
        comments[strata.stratum] = strata.comments
        scope = DrawnFrom(*strata.iloc[0][list(DrawnFrom._fields)])
        rows = voted[voted.batch_id.isin(strata.batch_id)]
        yield PooledSample(scope, list(strata.batch_id.unique()), comments, int(strata.drawn.sum()), rows)


def prevalence(sample: PooledSample) -> Estimate:
    """Estimates the share of the population's comments that are harassment.

    The interval's low end counts every comment that left its raters unsure as a no, and its high end as a yes.
    """
    rows = sample.rows
    labelled = sample.labelled

    def drawn_attack_totals(unsure_label: int) -> Array:
        labels = rows.label.fillna(unsure_label).astype(int)
        return _plausible_totals(sample.comments, rows.stratum, labels, cell_count=2)[:, 1]

    low_totals = drawn_attack_totals(unsure_label=0)
    high_totals = drawn_attack_totals(unsure_label=1)
    population_size = sample.comments.sum()
    value = labelled.weight @ labelled.label / population_size
    return _estimate(value, low_totals / population_size, high_totals / population_size)


def share(some: int, among: int) -> Estimate:
    """Returns the unweighted share `some / among`, with its 95% Jeffreys interval."""
    low, high = betaincinv(some + 0.5, among - some + 0.5, [0.025, 0.975])
    return Estimate(some / among, float(low) if some else 0.0, float(high) if some < among else 1.0)


def threshold_for(budget: float, at_threshold: Array) -> tuple[float, int]:
    """Returns the lowest threshold that flags at most `budget` comments, or else 1, and how many it flags.

    `at_threshold` is a histogram of the scores, as from `score_histogram`.
    """
    flagged = np.cumsum(at_threshold[::-1])[::-1]  # For each threshold, how many scores are at or above it.
    index = min(int(np.count_nonzero(flagged > budget)), len(THRESHOLDS) - 1)
    return float(THRESHOLDS[index]), int(flagged[index])


def score_histogram(scores: Array) -> Array:
    """Returns, for each of `THRESHOLDS`, how many scores reach it but not the next."""
    return np.bincount(np.searchsorted(THRESHOLDS, scores, "right") - 1, minlength=len(THRESHOLDS))


def precision_and_recall(sample: PooledSample, flagged: Array) -> tuple[Estimate | None, Estimate | None]:
    """Estimates precision and recall in the population.

    `flagged` has a value for each row of `sample.labelled`. The weights hold for any model, even a later one.
    Precision is None if no labelled row is flagged, and recall is None if no labelled row is harassment.
    """
    rows = sample.labelled
    cells = rows.label.to_numpy(int) + 2 * flagged
    _, missed, false_alarms, caught = np.bincount(cells, weights=rows.weight, minlength=4)
    totals = _plausible_totals(sample.comments, rows.stratum, cells, cell_count=4)
    drawn_caught = totals[:, _CAUGHT]

    def caught_share(errors: float, drawn_errors: Array) -> Estimate | None:
        if not caught + errors:
            return None
        drawn_shares = drawn_caught / np.maximum(drawn_caught + drawn_errors, 1)
        return _estimate(caught / (caught + errors), drawn_shares, drawn_shares)

    precision = caught_share(false_alarms, totals[:, _FALSE_ALARM])
    recall = caught_share(missed, totals[:, _MISSED])
    return precision, recall


def _plausible_totals(comments: Array, strata: Array, cells: Array, cell_count: int) -> Array:
    """Returns `DRAWS` plausible counts of the population's comments in each cell, as one row for each draw.

    `comments` has the size of each stratum. `strata` and `cells` have a value for each labelled row. With two cells, a
    row's cell is its label. With four, it is its cell in the confusion matrix.

    Each stratum's unlabelled comments are filled in from a Dirichlet posterior. A normal interval would be too narrow,
    as the largest stratum often shows no attack at all. Jeffreys's prior adds half a row to each label. That half row
    is divided among the strata, by how many unlabelled comments a labelled row of each stands for. A whole prior in
    every stratum would add up to several attacks that nobody saw.
    """
    rng = np.random.default_rng(0)
    counts = np.zeros((STRATA, cell_count))  # The labelled rows, by stratum and cell.
    np.add.at(counts, (np.asarray(strata), np.asarray(cells)), 1)
    labelled = np.maximum(counts.sum(axis=1), 1)
    unlabelled = np.maximum(comments - counts.sum(axis=1), 0).astype(np.int64)
    # Flagged and unflagged comments each get a prior of their own, in the strata that hold them.
    # `counts_by_flag` and `weight` are by stratum and flag, with one column if there are only two cells.
    # `prior` repeats each column for both labels, so it is by stratum and cell.
    counts_by_flag = counts.reshape(STRATA, -1, 2).sum(axis=2)
    weight = counts_by_flag * (unlabelled / labelled**2)[:, None]
    prior = np.repeat(0.5 * weight / np.maximum(weight.sum(axis=0), 1e-12), 2, axis=1)
    totals = np.tile(counts.sum(axis=0), (DRAWS, 1))
    for stratum in np.flatnonzero(unlabelled):
        cell_shares = rng.dirichlet(counts[stratum] + prior[stratum], DRAWS)
        totals += rng.multinomial(unlabelled[stratum], cell_shares)
    return totals


def _estimate(value: float, draws_for_low: Array, draws_for_high: Array) -> Estimate:
    """Returns the value with a 95% interval from the draws, widened if need be so that it holds the value."""
    low = np.quantile(draws_for_low, 0.025)
    high = np.quantile(draws_for_high, 0.975)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))
