"""Scores labelled rows with a model that has not seen them, and measures the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from threadsift.errors import ThreadsiftError
from threadsift.features.compiled import Array
from threadsift.log import log
from threadsift.model.evaluation.metrics import Ranking, bootstrap
from threadsift.model.scoring import Model
from threadsift.model.training import deal_folds, thread_numbers
from threadsift.schemas import with_columns


@dataclass(frozen=True)
class Evaluation:
    in_context: Ranking
    text_alone: Ranking
    threads: Array

    def report(self, against: "Evaluation | None" = None) -> dict[str, Any]:
        """`against` is another model's, on the same rows in the same order. Each resample then serves both."""

        def measure(drawn: Array) -> dict[str, float]:
            weights = drawn * self.in_context.stands_for
            found = self.in_context.metrics(weights)
            rivals = {"context_gain": self.text_alone} | ({"gain_over_first": against.in_context} if against else {})
            return found | {
                name: found["average_precision"] - rival.average_precision(weights) for name, rival in rivals.items()
            }

        return {
            "rows": len(self.threads),
            "attacks": int(self.in_context.labels.sum()),
            "threads": len(np.unique(self.threads)),
            "metrics": {name: vars(estimate) for name, estimate in bootstrap(measure, self.threads).items()},
            "calibration": self.in_context.reliability(),
        }


def evaluation_of(scored: pa.Table) -> Evaluation:
    """Of the rows that have both a label and a score, each counted as often as its weight says."""
    weights = np.array(scored["weight"].fill_null(1.0)) if "weight" in scored.column_names else np.ones(len(scored))
    usable = np.array(scored["label"].is_valid()) & np.array(scored["score"].is_valid()) & (weights > 0)
    scored, weights = scored.filter(usable), weights[usable]
    labels, flagged = np.array(scored["label"], bool), np.array(scored["flagged"], bool)
    if labels.all() or not labels.any():
        raise ThreadsiftError(
            f"Evaluation needs texts of both labels, and {labels.sum()} of {len(labels)} are attacks."
        )
    in_context, text_alone = (
        Ranking(labels, scored[name].to_numpy(), flagged, weights) for name in ("score", "text_score")
    )
    return Evaluation(in_context, text_alone, thread_numbers(scored))


def assign_folds(rows: pa.Table, count: int, by_thread: bool, seed: int = 0) -> Array:
    """Random folds, as in the papers, let a comment's neighbours into its training set."""
    labelled, attacks = np.array(rows["label"].is_valid()), np.array(rows["label"].fill_null(False))
    groups = thread_numbers(rows) if by_thread else np.arange(len(rows))
    if (found := len(np.unique(groups[labelled]))) < count:
        raise ThreadsiftError(f"{count} folds need as many threads, and there are {found}. Try --fold-by random.")
    return deal_folds(groups, attacks, labelled, count, seed)


def cross_validate(rows: pa.Table, fit: Callable[[pa.Table], Model], folds: Array) -> pa.Table:
    """The rows in their order, each scored by a model that saw it only as unlabelled context. Fold -1 only trains."""
    scored, threads = [], thread_numbers(rows)
    for fold in range(folds.max() + 1):
        log.info("Fold %d of %d", fold + 1, folds.max() + 1)
        hidden = pa.array(
            np.array(rows["label"].fill_null(False)), mask=(folds == fold) | np.array(rows["label"].is_null())
        )
        # A thread that lies wholly in the fold is kept from the document frequencies too.
        model = fit(with_columns(rows, {"label": hidden}).filter(np.isin(threads, threads[folds != fold])))
        needed = np.isin(threads, threads[folds == fold])
        scored.append(model.score_table(rows.filter(needed)).filter(folds[needed] == fold))
    tested = np.concatenate([np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)])
    return pa.concat_tables(scored).take(np.argsort(tested))
