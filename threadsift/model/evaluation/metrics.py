"""Computes the metrics of a set of labelled scores, with confidence intervals from resampling whole threads.

An "attack" is a row with a positive label. A row is `flagged` if its score reached the model's threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from threadsift.features.compiled import Array

RESAMPLES = 1000
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Estimate:
    """An estimate is a metric's value, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


class Ranking:
    """A ranking holds labelled scores, sorted once so that any weighting of the rows is quick to measure."""

    def __init__(self, labels: Array, scores: Array, flagged: Array, stands_for: Array | None = None) -> None:
        """Ranks the scores. `stands_for` is each row's sampling weight: the inverse of its chance of being sampled."""
        self.labels = labels
        self.scores = scores
        self.flagged = flagged
        self.stands_for = np.ones(len(labels)) if stands_for is None else stands_for
        _, self.rank = np.unique(-scores, return_inverse=True)  # The highest score has rank 0. Equal scores share one.
        self.bin = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)

    def curve(self, weights: Array) -> tuple[Array, Array]:
        """Returns the weighted true and false positives with each distinct score as the threshold, highest first."""
        attacks = np.cumsum(np.bincount(self.rank, weights * self.labels))
        others = np.cumsum(np.bincount(self.rank, weights * ~self.labels))
        return attacks, others

    def average_precision(self, weights: Array) -> float:
        """Returns the area under the stepwise precision-recall curve, or NaN if no attack has any weight."""
        attacks, others = self.curve(weights)
        precision = attacks / np.maximum(attacks + others, 1e-12)
        attacks_at_rank = np.diff(attacks, prepend=0)
        return _ratio(attacks_at_rank @ precision, attacks[-1])

    def metrics(self, weights: Array) -> dict[str, float]:
        """Returns every metric by its name, with the rows weighted by `weights`."""
        attacks, others = self.curve(weights)
        area = np.trapezoid(np.append(0, attacks), np.append(0, others))
        errors = self.scores - self.labels
        error_of_bin = np.bincount(self.bin, weights * errors)
        return {
            **by_class(self.labels, self.flagged, weights),
            "roc_auc": _ratio(area, attacks[-1] * others[-1]),
            "average_precision": self.average_precision(weights),
            "brier": _ratio(weights @ errors**2, weights.sum()),
            "calibration_error": _ratio(np.abs(error_of_bin).sum(), weights.sum()),
        }

    def reliability(self) -> list[dict[str, float]]:
        """Returns, for each non-empty score bin of width 0.1, its row count, mean score and share of attacks."""
        bins: list[dict[str, float]] = []
        for number in np.unique(self.bin):
            weights = self.stands_for * (self.bin == number)
            bins.append(
                {
                    "rows": int(np.count_nonzero(weights)),
                    "mean_score": _ratio(weights @ self.scores, weights.sum()),
                    "attack_share": _ratio(weights @ self.labels, weights.sum()),
                }
            )
        return bins


def by_class(labels: Array, flagged: Array, weights: Array) -> dict[str, float]:
    """Returns the precision, recall and F1 of each class. With nothing predicted in a class, its precision is 0."""
    metrics = {}
    for name, is_actual, is_predicted in ("attack", labels, flagged), ("harmless", ~labels, ~flagged):
        correct = weights @ (is_actual & is_predicted)
        actual = weights @ is_actual
        predicted = weights @ is_predicted
        metrics[f"{name}_precision"] = float(correct / predicted) if predicted else 0.0
        metrics[f"{name}_recall"] = _ratio(correct, actual)
        metrics[f"{name}_f1"] = _ratio(2 * correct, actual + predicted)
    return metrics


def bootstrap(measure: Callable[[Array], dict[str, float]], threads: Array) -> dict[str, Estimate]:
    """Returns each metric that `measure` gives, with a bootstrap interval.

    `measure` is told how many times each row was drawn. Comments in one thread are alike, so whole threads are drawn.
    """
    rng = np.random.default_rng(0)
    _, thread_of_row = np.unique(threads, return_inverse=True)
    thread_count = thread_of_row.max() + 1
    resampled = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(thread_count, size=thread_count), minlength=thread_count)
        metrics = measure(times_drawn[thread_of_row].astype(float))
        resampled.append(list(metrics.values()))
    lows, highs = np.nanpercentile(np.array(resampled), [2.5, 97.5], axis=0).tolist()
    values = measure(np.ones(len(thread_of_row)))
    return {name: Estimate(values[name], low, high) for name, low, high in zip(values, lows, highs, strict=True)}


def _ratio(part: float | Array, whole: float | Array) -> float:
    return float(part / whole) if whole else float("nan")
