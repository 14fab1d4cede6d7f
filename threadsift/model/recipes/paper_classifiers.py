"""Fits the SVM of Yin et al. 2009 and the random forest of Kennedy et al. 2017, with the settings that they state."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from threadsift.features.compiled import Array

TREES = 200


def replication(labels: Array) -> Array:
    """Returns how many times to count each row, so that there is at least one positive for every two negatives."""
    positives = np.flatnonzero(labels)
    negative_count = len(labels) - len(positives)
    # `np.resize` cycles through the positives' row numbers until there are enough. Each negative row counts once.
    copies = np.resize(positives, max(len(positives), negative_count // 2))
    return np.asarray(np.bincount(copies, minlength=len(labels)) + ~labels)


def fit_svm(inputs: sparse.csr_array, labels: Array) -> tuple[Array, float]:
    """Returns the weights and the bias of a linear SVM, with the positive rows weighted by `replication`.

    It solves libSVM's default problem (hinge loss, C = 1) with liblinear, which takes only 32-bit indices.
    """
    indices = inputs.indices.astype(np.int32)
    row_starts = inputs.indptr.astype(np.int32)
    inputs = sparse.csr_array((inputs.data, indices, row_starts), inputs.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm = LinearSVC(loss="hinge", tol=0.01, random_state=0).fit(inputs, labels, sample_weight=replication(labels))
    return svm.coef_[0], float(svm.intercept_[0])


def fit_forest(inputs: sparse.csr_array, labels: Array, out_of_bag: bool = False) -> RandomForestClassifier:
    """Returns a fitted forest of `TREES` trees. With `out_of_bag`, it also keeps its out-of-bag predictions."""
    return RandomForestClassifier(TREES, oob_score=out_of_bag, n_jobs=-1, random_state=0).fit(inputs, labels)
