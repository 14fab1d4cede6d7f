"""What every recipe is fitted from, and the steps that they share: folds, calibration and the threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve

from threadsift.errors import ThreadsiftError, UsageError
from threadsift.features.compiled import Array
from threadsift.features.context.threads import sort_by_thread

FEWEST_OF_A_CLASS = 5
CountDocuments = Callable[[pa.Array, Callable[[pa.Array], pa.Array]], pa.Table]


def count_here(texts: pa.Array, terms_of: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """`distributed.document_frequencies` without Spark, for the many small fits of a cross-validation."""
    return pa.table(terms_of(texts).value_counts().flatten(), ["term", "texts"])


@dataclass(frozen=True)
class Training:
    given: pa.Table  # In the `LABELLED` schema.
    count_documents: CountDocuments = count_here
    window: int = 3
    calibrate_on: str | None = None  # The source whose rate of attacks is natural. None is all of them.
    base_rate: float | None = None
    threshold: float | None = None
    clear_cases: str | None = None  # For `fast` and `careful`, the source whose attacks are beyond doubt.
    profanity: tuple[str, ...] | None = None  # For `yin2009`, in place of our list.
    encoder: str | None = None  # For `careful`, the network to start from.
    set_aside: Array | None = None  # Rows, in sorted order, that have no held-out score to calibrate on.

    def __post_init__(self) -> None:
        for name in filter(None, (self.calibrate_on, self.clear_cases)):
            if name not in self.sources:
                raise UsageError(f"{name} is none of the sources: {', '.join(np.unique(self.sources))}.")
        attacks, others = (int((self.labels[self.natural] == label).sum()) for label in (True, False))
        if min(attacks, others) < FEWEST_OF_A_CLASS:
            raise ThreadsiftError(
                f"Training needs at least {FEWEST_OF_A_CLASS} texts of each label, and there are {attacks} labelled 1 "
                f"and {others} labelled 0."
            )

    @cached_property
    def rows(self) -> pa.Table:
        """Sorted by thread. So are all the arrays below."""
        return self.given.take(sort_by_thread(self.given))

    @cached_property
    def texts(self) -> pa.Array:
        return self.rows["text"].combine_chunks()

    @cached_property
    def has_text(self) -> Array:
        return np.array(pc.not_equal(pc.utf8_trim_whitespace(self.texts), "").fill_null(False))

    @cached_property
    def labels(self) -> Array:
        return np.array(self.rows["label"].fill_null(False))

    @cached_property
    def weights(self) -> Array:
        """Zero for the rows that are only context."""
        return np.asarray(
            np.array(self.rows["weight"].fill_null(1.0)) * np.array(self.rows["label"].is_valid()) * self.has_text
        )

    @cached_property
    def sources(self) -> Array:
        return np.asarray(self.rows["source"].to_numpy())

    @cached_property
    def natural(self) -> Array:
        """The labelled rows that scores are calibrated on."""
        chosen = (self.weights > 0) & (self.calibrate_on is None or self.sources == self.calibrate_on)
        return np.asarray(chosen if self.set_aside is None else chosen & ~self.set_aside)

    def frequencies(self, terms_of: Callable[[pa.Array], pa.Array], size: int) -> Array:
        """For each of `size` hashed terms, how many texts hold it."""
        counted, found = self.count_documents(self.texts.filter(self.has_text), terms_of), np.zeros(size, np.int64)
        found[counted["term"].to_numpy()] = counted["texts"].to_numpy()
        return found

    def folds(self, count: int) -> Array:
        """By thread, unless either label is confined to too few threads for that."""
        threads, attacks = thread_numbers(self.rows), self.labels & self.natural
        if min(len(np.unique(threads[rows])) for rows in (attacks, self.natural & ~attacks)) < 2 * count:
            threads = np.arange(len(threads))
        return deal_folds(threads, attacks, self.natural, count, seed=0)

    def calibration(self, held_out: Array) -> tuple[float, float]:
        """Platt's slope and intercept, from held-out raw scores to log odds at the base rate."""
        raw, labels = held_out[self.natural], self.labels[self.natural]
        # Platt's softened targets keep a small, separable set from claiming certainty.
        soft = np.where(labels, (labels.sum() + 1) / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
        fitted = soft_logistic(LogisticRegression(C=1e4), raw[:, None], soft, np.ones(len(raw)))
        slope, intercept = float(fitted.coef_[0, 0]), float(fitted.intercept_[0])
        if slope <= 0:  # Too few rows to show any skill. The order that the model learned is still the best guess.
            slope, intercept = 1.0, float(logit(labels.mean()) - raw.mean())
        return slope, intercept + float(logit(self.base_rate or labels.mean()) - logit(labels.mean()))

    def operating_point(self, held_out: Array, usual: float | None = None) -> tuple[float, dict[str, Any]]:
        """The threshold (as asked, else the recipe's `usual`, else the best held-out F1) and the manifest's notes."""
        scores, labels = held_out[self.natural], self.labels[self.natural]
        rate = self.base_rate or float(labels.mean())
        at_rate = np.where(labels, rate / labels.mean(), (1 - rate) / (1 - labels.mean()))
        precision, recall, cuts = precision_recall_curve(labels, scores, sample_weight=at_rate)
        best = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
        choices = self.threshold, usual, (cuts[best] + cuts[max(best - 1, 0)]) / 2
        threshold = float(next(choice for choice in choices if choice is not None))
        chosen = np.searchsorted(cuts, threshold)
        labelled = pd.DataFrame({"rows": 1, "attacks": self.labels}, self.sources)[self.weights > 0]
        return threshold, {
            "trained_on": labelled.groupby(level=0).sum().to_dict("index"),
            "calibrated_on": self.calibrate_on or "all",
            "base_rate": round(rate, 4),
            "held_out": {
                "precision": round(float(precision[chosen]), 3),
                "recall": round(float(recall[chosen]), 3),
                "average_precision": round(float(average_precision_score(labels, scores, sample_weight=at_rate)), 3),
            },
        }


def soft_logistic(model: LogisticRegression, inputs: Any, chances: Array, weights: Array) -> LogisticRegression:
    """Fit to labels between 0 and 1, by giving each row once as either class."""
    twice = np.tile(np.arange(len(chances)), 2)
    labels = np.repeat([True, False], len(chances))
    return model.fit(inputs[twice], labels, sample_weight=np.concatenate([weights * chances, weights * (1 - chances)]))


def thread_numbers(rows: pa.Table) -> Array:
    return np.asarray(pd.factorize(pc.binary_join_element_wise(rows["source"], rows["thread_id"], ":").to_numpy())[0])


def deal_folds(groups: Array, attacks: Array, labelled: Array, count: int, seed: int) -> Array:
    """A fold for each row. Groups stay whole, and are dealt like cards so that each fold gets its share of attacks."""
    has_attacks, has_labels = (np.bincount(groups, rows) > 0 for rows in (attacks, labelled))
    order = np.lexsort((np.random.default_rng(seed).random(len(has_attacks)), has_labels, has_attacks))
    return np.asarray((np.argsort(order) % count)[groups])
