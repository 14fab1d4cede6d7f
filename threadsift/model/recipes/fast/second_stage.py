"""Fits the second stage of `fast`, which turns a comment's signals (the first stage's results) into log odds."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from threadsift.features.compiled import Array
from threadsift.model.recipes.fast.detector import TREE_DEPTH
from threadsift.model.training import Training, weight_scale
from threadsift.model_output import OUTPUTS

TREES = 100
TREE_RATE = 0.1
ROWS_FOR_A_TREE = 20_000
FEWEST_IN_LEAF = 60


def fit_second_stage(training: Training, signals: Array, rows: Array) -> dict[str, Array]:
    """Fits a logistic regression for `score` and for each category, and boosted trees for `score`, on the mask `rows`.

    Returns the arrays that a model stores. `linear` has a row for each regression: its slopes, then its intercept.
    Each source has an intercept of its own while fitting. The model keeps their mean over the rows calibrated on.
    """
    signal_count = signals.shape[1]
    mean = signals[rows].mean(axis=0)
    spread = signals[rows].std(axis=0).clip(0.01)
    sources = training.source_numbers
    source_indicators = 3 * np.eye(sources.max() + 1)[sources]  # The factor weakens the penalty on these intercepts.
    inputs = np.column_stack([(signals - mean) / spread, source_indicators])
    # The regressions are fitted on standardised signals, but stored for raw ones. `origin` is the input at which every
    # raw signal is 0, so a regression's value there is the intercept to store.
    origin = np.append(-mean / spread, inputs[training.natural, signal_count:].mean(axis=0))
    weights = training.target_weights * rows[:, None] / weight_scale(training.weights[training.weights > 0])

    linear = np.zeros((len(OUTPUTS), signal_count + 1))
    score_logits = np.zeros(len(signals))
    for output, used in enumerate(weights.T > 0):
        targets = training.targets[used, output]
        if not 0 < targets.sum() < len(targets):
            continue
        regression = LogisticRegression(C=0.1, solver="newton-cholesky")
        fitted = soft_logistic(regression, inputs[used], targets, weights[used, output])
        linear[output, :-1] = fitted.coef_[0, :signal_count] / spread
        linear[output, -1] = fitted.decision_function([origin])[0]
        if output == 0:
            score_logits = fitted.decision_function(inputs)
    used = weights[:, 0] > 0
    trees = _fit_boosted_trees(signals[used], score_logits[used], training.targets[used, 0], weights[used, 0])
    return {"linear": linear, **trees}


def soft_logistic(model: LogisticRegression, inputs: Array, chances: Array, weights: Array) -> LogisticRegression:
    """Fits the model to labels between 0 and 1, by giving it each row once as either class, weighted by its chance."""
    doubled_labels = np.repeat([True, False], len(chances))
    doubled_weights = np.concatenate([weights * chances, weights * (1 - chances)])
    used = doubled_weights > 0
    used_inputs = np.vstack([inputs, inputs])[used]
    return model.fit(used_inputs, doubled_labels[used], sample_weight=doubled_weights[used])


def _fit_boosted_trees(signals: Array, logits: Array, targets: Array, weights: Array) -> dict[str, Array]:
    """Returns the arrays of gradient-boosted trees, each of which takes a Newton step from the log odds so far."""
    rng = np.random.default_rng(0)
    signals = signals.astype(np.float32)
    trees = []
    for seed in range(TREES):
        rows = rng.permutation(len(logits))[:ROWS_FOR_A_TREE]
        predictions = expit(logits[rows])
        curvature = (predictions * (1 - predictions)).clip(
            0.02
        )  # The log loss's second derivative. The floor limits steps.
        steps = TREE_RATE * (targets[rows] - predictions) / curvature
        tree = DecisionTreeRegressor(
            max_depth=TREE_DEPTH, min_samples_leaf=FEWEST_IN_LEAF, max_features=0.3, random_state=seed
        )
        tree.fit(signals[rows], steps, weights[rows] * curvature)
        logits = logits + tree.predict(signals)
        trees.append(complete_tree(tree))
    columns, cuts, leaves = zip(*trees, strict=True)
    return {"tree_signals": np.array(columns), "tree_cuts": np.array(cuts), "tree_leaves": np.array(leaves)}


def complete_tree(fitted: DecisionTreeRegressor) -> tuple[Array, Array, Array]:
    """Returns each inner node's signal and cut, and the leaves' values, of the tree padded to its full depth.

    That is the form that `detector.second_stage` walks. A leaf above the full depth is repeated as both its children.
    """
    tree = fitted.tree_
    inner_count = 2**TREE_DEPTH - 1
    nodes = [0]  # scikit-learn's number for each node of the full tree, level by level.
    for position in range(inner_count):
        node = nodes[position]
        if tree.children_left[node] < 0:
            nodes += [node, node]
        else:
            nodes += [tree.children_left[node], tree.children_right[node]]
    inner_nodes = nodes[:inner_count]
    leaves = nodes[inner_count:]
    columns = tree.feature[inner_nodes].clip(0).astype(np.uint8)
    return columns, tree.threshold[inner_nodes], tree.value[leaves, 0, 0]
