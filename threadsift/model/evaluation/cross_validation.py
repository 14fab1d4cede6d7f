"""Scores labelled rows with a model that has not seen them, and measures the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.errors import ThreadsiftError
from threadsift.features.compiled import Array
from threadsift.log import log
from threadsift.model.evaluation.metrics import Ranking, bootstrap, by_class
from threadsift.model.scoring import Model
from threadsift.model.training import Training, deal_folds, thread_numbers
from threadsift.model_output import CATEGORIES, UNREAD
from threadsift.schemas import with_columns

FOLDS = 5


@dataclass(frozen=True)
class Evaluation:
    """An evaluation holds one model's scores of labelled rows, in the form that metrics are computed from."""

    in_context: Ranking  # The rows by `score`.
    text_alone: Ranking  # The rows by `text_score`, which leaves the thread out.
    threads: Array  # The number of each row's thread.
    # For each category that both the labels and the model have: its ranking, and a mask of the rows in that.
    categories: dict[str, tuple[Ranking, Array]]
    unread: int  # The number of labelled rows in a language that the model does not read.

    def has_rows_of(self, other: "Evaluation") -> bool:
        """Returns whether both cover the same rows. Models that read different languages score different rows."""
        has_same_threads = np.array_equal(self.threads, other.threads)
        return has_same_threads and np.array_equal(self.in_context.labels, other.in_context.labels)

    def report(self, against: "Evaluation | None" = None) -> dict[str, Any]:
        """Returns the counts and all the metrics, each with its 95% interval.

        `against` is another model's evaluation, on the same rows in the same order. The gain over it is then measured
        too, with each resample serving both models.
        """
        baselines = {"context_gain": self.text_alone}
        if against:
            baselines["gain_over_first"] = against.in_context

        def measure(times_drawn: Array) -> dict[str, float]:
            """Returns the metrics of one bootstrap resample, given how many times it drew each row."""
            weights = times_drawn * self.in_context.stands_for  # `stands_for` is each row's sampling weight.
            metrics = self.in_context.metrics(weights)
            for name, baseline in baselines.items():
                metrics[name] = metrics["average_precision"] - baseline.average_precision(weights)
            return metrics

        return {
            "rows": len(self.threads),
            "attacks": int(self.in_context.labels.sum()),
            "threads": len(np.unique(self.threads)),
            "metrics": _with_intervals(measure, self.threads),
            "unread": self.unread,
            "categories": {name: self._category_report(name) for name in self.categories},
            "calibration": self.in_context.reliability(),
        }

    def _category_report(self, name: str) -> dict[str, Any]:
        """Returns a category's number of positive labels, and its metrics with their 95% intervals."""
        ranking, rows = self.categories[name]
        metrics = _with_intervals(partial(_category_metrics, ranking), self.threads[rows])
        return {"examples": int(ranking.labels.sum()), **metrics}


def _with_intervals(measure: Callable[[Array], dict[str, float]], threads: Array) -> dict[str, dict[str, float]]:
    """Returns `value`, `low` and `high` for each metric that `measure` gives."""
    return {name: vars(estimate) for name, estimate in bootstrap(measure, threads).items()}


def _category_metrics(ranking: Ranking, times_drawn: Array) -> dict[str, float]:
    """Returns a category's metrics in one bootstrap resample, given how many times it drew each row."""
    weights = times_drawn * ranking.stands_for
    class_metrics = by_class(ranking.labels, ranking.flagged, weights)
    return {
        "average_precision": ranking.average_precision(weights),
        "precision": class_metrics["attack_precision"],
        "recall": class_metrics["attack_recall"],
    }


def with_sampling(rows: pa.Table) -> pa.Table:
    """Adds the column `natural` to a warehouse's labels. It is true for those that were sampled at random.

    Only sampled labels have a `weight`. The other comments were picked for labelling by their scores.
    """
    return with_columns(rows, {"natural": pc.is_valid(rows["weight"])})


def scored_with_labels(model: Model, rows: pa.Table) -> pa.Table:
    """Scores labelled rows. Each category's label is renamed to `NAME_label`, since its probability takes the name."""
    new_names = {name: f"{name}_label" for name in CATEGORIES if name in rows.column_names}
    return model.score_table(rows.rename_columns(new_names))


def representative(scored: pa.Table) -> pa.Table:
    """Returns the rows that were sampled at random, or all the rows if none was.

    Rows that were picked by their scores can train a model, but would give it wrong figures.
    """
    if "natural" in scored.column_names and pc.any(scored["natural"]).as_py():
        return scored.filter(scored["natural"])
    return scored


def adaptation_gain(rows: pa.Table, base: Model, fit: Callable[[Training], Model]) -> dict[str, float]:
    """Returns the held-out average precision of the model that `fit` adapts from `base`, and that of `base` itself.

    These are what `evaluate --from` reports with its default folds. A figure that the labels cannot give is left out.
    """
    figures: dict[str, float] = {}
    try:
        folds = assign_folds(rows, FOLDS, by_thread=True)
        after = cross_validate(rows, lambda part: fit(Training(part)), folds)
        before = scored_with_labels(base, rows)
        for name, scored in ("average_precision", after), ("average_precision_before", before):
            ranking = evaluation_of(representative(scored)).in_context
            figures[name] = round(ranking.average_precision(ranking.stands_for), 3)
    except ThreadsiftError as error:
        log.info("A held-out figure is left out: %s", error)
    return figures


def evaluation_of(scored: pa.Table) -> Evaluation:
    """Returns the evaluation of the rows that have both a label and a score, each counted as its weight says."""
    weights = np.array(scored["weight"].fill_null(1.0)) if "weight" in scored.column_names else np.ones(len(scored))
    has_label = scored["label"].is_valid()
    usable = np.array(has_label) & np.array(scored["score"].is_valid()) & (weights > 0)
    unread = pc.sum(pc.and_(has_label, pc.equal(scored["stage"], UNREAD))).as_py() or 0
    scored = scored.filter(usable)
    weights = weights[usable]
    labels = np.array(scored["label"], bool)
    flagged = np.array(scored["flagged"], bool)
    if labels.all() or not labels.any():
        raise ThreadsiftError(
            f"Evaluation needs texts of both labels, and {labels.sum()} of {len(labels)} are attacks."
        )
    in_context = Ranking(labels, scored["score"].to_numpy(), flagged, weights)
    text_alone = Ranking(labels, scored["text_score"].to_numpy(), flagged, weights)
    categories = _category_rankings(scored, weights)
    return Evaluation(in_context, text_alone, thread_numbers(scored), categories, unread)


def _category_rankings(scored: pa.Table, weights: Array) -> dict[str, tuple[Ranking, Array]]:
    """Returns `Evaluation.categories`. A category is left out unless it has both positive and negative labels."""
    rankings: dict[str, tuple[Ranking, Array]] = {}
    for name in CATEGORIES:
        label_column = f"{name}_label"
        if label_column not in scored.column_names:
            continue
        known = np.array(pc.and_(scored[label_column].is_valid(), scored[name].is_valid()))
        rows = scored.filter(known)
        labels = np.array(rows[label_column], bool)
        flagged = np.array([name in names for names in rows["categories"].to_pylist()], bool)
        if labels.any() and not labels.all():
            rankings[name] = Ranking(labels, rows[name].to_numpy(), flagged, weights[known]), known
    return rankings


def assign_folds(rows: pa.Table, count: int, by_thread: bool, seed: int = 0) -> Array:
    """Returns a fold for each row, with whole threads in one fold if `by_thread` is true.

    Folds of single rows, as in the papers, let a comment's neighbours into its training set.
    """
    labelled = np.array(rows["label"].is_valid())
    attacks = np.array(rows["label"].fill_null(False))
    groups = thread_numbers(rows) if by_thread else np.arange(len(rows))
    group_count = len(np.unique(groups[labelled]))
    if group_count < count:
        raise ThreadsiftError(f"{count} folds need as many threads, and there are {group_count}. Try --fold-by random.")
    return deal_folds(groups, attacks, labelled, count, seed)


def cross_validate(rows: pa.Table, fit: Callable[[pa.Table], Model], folds: Array) -> pa.Table:
    """Returns the rows in their order, each scored by a model that saw it at most as unlabelled context.

    Rows in fold -1 serve only for training, and are not returned.
    """
    threads = thread_numbers(rows)
    fold_count = folds.max() + 1
    label_columns = [name for name in ("label", *CATEGORIES) if name in rows.column_names]
    scored_folds = []
    for fold in range(fold_count):
        log.info("Fold %d of %d", fold + 1, fold_count)
        in_fold = folds == fold
        hidden_labels = {name: pc.if_else(in_fold, None, rows[name]) for name in label_columns}
        # A thread that lies wholly in the fold is dropped, so that it does not even affect the document frequencies.
        in_training_threads = np.isin(threads, threads[~in_fold])
        model = fit(with_columns(rows, hidden_labels).filter(in_training_threads))
        in_tested_threads = np.isin(threads, threads[in_fold])
        scored = scored_with_labels(model, rows.filter(in_tested_threads))
        scored_folds.append(scored.filter(in_fold[in_tested_threads]))
    row_numbers = np.concatenate([np.flatnonzero(folds == fold) for fold in range(fold_count)])
    return pa.concat_tables(scored_folds).take(np.argsort(row_numbers))
