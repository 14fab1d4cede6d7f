"""Fits logistic regressions for several outputs at once, on a sparse matrix, by AdaGrad (Duchi et al. 2011).

An output is one label to predict, such as "insult". scikit-learn takes neither probabilities as labels nor labels that
are known for only some outputs, and would go through the matrix dozens of times for each output. This goes through it a
few times in all.
"""

import numpy as np
from scipy import sparse

from threadsift.features.compiled import Array, allocating_kernel
from threadsift.model.training import weight_scale

EPOCHS = 4
RATE = 0.3
FEWEST_STEPS = 3000  # A small set gets more epochs, to reach this many steps.
FIRST_SQUARES = 0.02  # What a term's sum of squared gradients starts from. It holds rare terms' weights near zero.


def fit_logistic(matrix: sparse.csr_array, targets: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Returns a coefficient for each column and output, and an intercept for each group and output.

    `targets` and `weights` have a row for each row of the matrix, and a column for each output. An unknown target is
    NaN, with weight 0. `groups` numbers each row's group, such as its source.
    """
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(weights.any(axis=1))
    targets = np.nan_to_num(targets).astype(np.float32)
    weights = weights.astype(np.float32)
    weights /= weight_scale(weights.max(axis=1)[rows])

    # In both arrays, `[:, 0]` holds the values that are fitted, and `[:, 1]` their sums of squared gradients.
    outputs = targets.shape[1]
    columns = np.zeros((matrix.shape[1], 2, outputs), np.float32)
    intercepts = np.zeros((groups.max() + 1, 2, outputs), np.float32)
    columns[:, 1] = FIRST_SQUARES
    intercepts[:, 1] = FIRST_SQUARES
    positives = (weights * targets).sum(axis=0)
    negatives = (weights * (1 - targets)).sum(axis=0)
    intercepts[:, 0] = np.log((positives + 1) / (negatives + 1))  # They start at each output's smoothed log odds.

    examples = matrix.indptr, matrix.indices, matrix.data.astype(np.float32, copy=False), targets, weights, groups
    epochs = max(EPOCHS, FEWEST_STEPS // max(len(rows), 1))
    for _ in range(epochs):
        _run_epoch(rng.permutation(rows), examples, np.float32(RATE), columns, intercepts)
    return columns[:, 0], intercepts[:, 0]


@allocating_kernel
def _run_epoch(rows: Array, examples: tuple[Array, ...], rate: np.float32, columns: Array, intercepts: Array) -> None:
    """Takes one AdaGrad step for each of `rows`, in their order, and updates `columns` and `intercepts` in place."""
    starts, indices, values, targets, weights, groups = examples
    outputs = targets.shape[1]
    error = np.empty(outputs, np.float32)
    for row in rows:
        # `error` first gathers the row's log odds, and then becomes the loss's gradient with respect to those.
        error[:] = intercepts[groups[row], 0]
        for entry in range(starts[row], starts[row + 1]):
            for output in range(outputs):
                error[output] += values[entry] * columns[indices[entry], 0, output]
        for output in range(outputs):
            error[output] = weights[row, output] * (1 / (1 + np.exp(-error[output])) - targets[row, output])
        # The extra first turn of this loop updates the intercept, as if it were a column whose value is 1.
        for entry in range(starts[row] - 1, starts[row + 1]):
            is_term = entry >= starts[row]
            state, value = (
                (columns[indices[entry]], values[entry]) if is_term else (intercepts[groups[row]], np.float32(1))
            )
            for output in range(outputs):
                gradient = value * error[output]
                state[1, output] += gradient * gradient
                state[0, output] -= rate * gradient / np.sqrt(state[1, output])
