"""Reruns the experiments of Yin et al. 2009 and Kennedy et al. 2017 on other data, and gives Markdown tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from threadsift.features.compiled import Array
from threadsift.features.papers import kennedy, yin
from threadsift.log import log
from threadsift.model.evaluation.cross_validation import assign_folds
from threadsift.model.evaluation.metrics import by_class
from threadsift.model.recipes.kennedy2017 import fitted_idf
from threadsift.model.recipes.paper_classifiers import fit_forest, fit_svm
from threadsift.model.recipes.yin2009 import feature_blocks
from threadsift.model.training import Training

NGRAMS = 5_000
_MEASURES = ["precision", "recall", "f1"]


def yin_feature_sets(training: Training) -> dict[str, sparse.csr_array]:
    """Returns the inputs of each of the 2009 paper's experiments, named by its table there.

    T stands for TF-IDF, S for sentiment and C for context. As in the paper, the terms and their IDF come from the whole
    data set, without its labels.
    """
    vocabulary, blocks = feature_blocks(training)
    stemmed = yin.stems(training.texts)
    ngrams = CountVectorizer(token_pattern=r"\S+", ngram_range=(1, 3), binary=True, max_features=NGRAMS, dtype=float)
    local, sentiment, *context = blocks.values()
    return {
        "N-grams (Table 3)": sparse.csr_array(ngrams.fit_transform(map(" ".join, stemmed.to_pylist()))),
        "Profanity (Table 4)": yin.counts(stemmed, pa.array(yin.stem_words(vocabulary.profanity)).unique()),
        "T (Table 5)": local,
        "T+S": sparse.hstack([local, sentiment], "csr"),
        "T+C (Table 7)": sparse.hstack([local, *context], "csr"),
        "T+S+C (Table 6)": sparse.hstack([local, sentiment, *context], "csr"),
    }


def yin_table(rows: pa.Table, repeats: int, folds: int) -> str:
    """Returns a table of each feature set's precision, recall and F1 on attacks, with random folds and by thread."""
    training = Training(rows)
    lines = []
    for name, inputs in yin_feature_sets(training).items():
        log.info("Cross-validating %s", name)
        cells = [name]
        for by_thread in False, True:
            means = _mean_svm_metrics(training, inputs, repeats, folds, by_thread)
            cells += _class_cells(means, "attack")
        lines.append(cells)
    return _markdown_table(["Features", "Random folds: P", "R", "F1", "Folds by thread: P", "R", "F1"], lines)


def _mean_svm_metrics(
    training: Training, inputs: sparse.csr_array, repeats: int, folds: int, by_thread: bool
) -> pd.Series:
    """Cross-validates the SVM, and returns each metric's mean over all folds of all repeats."""
    labels = training.labels
    results = []
    for seed in range(repeats):
        fold_of_row = assign_folds(training.rows, folds, by_thread, seed)
        for fold in range(folds):
            tested = fold_of_row == fold
            weights, bias = fit_svm(inputs[~tested], labels[~tested])
            flagged = inputs[tested] @ weights + bias > 0
            results.append(_unweighted_metrics(labels[tested], flagged))
    return pd.DataFrame(results).mean()


def kennedy_table(rows: pa.Table, folds: int) -> str:
    """Returns the 2017 paper's Table 2: the mean metrics of a cross-validation within 80% of the rows.

    Beside them are the metrics on the other 20%, of a forest that was grown on all of the 80%.
    """
    training = Training(rows)
    labels = training.labels
    kept_back = assign_folds(training.rows, 5, by_thread=False) == 0  # One fold of five is the 20%.
    main_rows = training.rows.filter(~kept_back)
    inputs = kennedy.features(training.rows, fitted_idf(Training(main_rows)))
    fold_of_row = np.full(len(labels), -1)
    fold_of_row[~kept_back] = assign_folds(main_rows, folds, by_thread=False)

    def metrics_on(tested: Array) -> dict[str, float]:
        log.info("Growing a forest")
        fitted_on = ~tested & ~kept_back
        forest = fit_forest(inputs[fitted_on], labels[fitted_on])
        metrics = _unweighted_metrics(labels[tested], forest.predict(inputs[tested]))
        attack_share = labels[tested].mean()
        for measure in _MEASURES:
            of_attacks = metrics[f"attack_{measure}"]
            of_harmless = metrics[f"harmless_{measure}"]
            metrics[f"all_{measure}"] = attack_share * of_attacks + (1 - attack_share) * of_harmless
        return metrics

    of_folds = pd.DataFrame([metrics_on(fold_of_row == fold) for fold in range(folds)]).mean()
    of_kept_back = pd.Series(metrics_on(kept_back))
    lines = []
    for title, name in ("Not harassing", "harmless"), ("Harassing", "attack"), ("Average", "all"):
        lines.append([title, *_class_cells(of_folds, name), *_class_cells(of_kept_back, name)])
    return _markdown_table(["Class", f"{folds} folds: P", "R", "F1", "The other 20%: P", "R", "F1"], lines)


def _unweighted_metrics(labels: Array, flagged: Array) -> dict[str, float]:
    return by_class(labels, flagged, np.ones(len(labels)))


def _class_cells(metrics: pd.Series, class_name: str) -> list[str]:
    """Returns one class's precision, recall and F1 as the cells of a table."""
    return [f"{metrics[f'{class_name}_{measure}']:.3f}" for measure in _MEASURES]


def _markdown_table(header: list[str], lines: Iterable[list[str]]) -> str:
    alignments = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, alignments, *lines])
