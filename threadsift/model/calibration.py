"""Calibrates a model: turns its raw scores into probabilities, and chooses the thresholds at which it flags.

These are the last steps of fitting a model. They use held-out scores, which come from a model that was not trained on
the row, and "natural" rows, which were sampled at random and so show how common attacks really are.

A model's "outputs" are its probabilities: output 0 is `score`, that of an attack, and the others are the categories'.
A "line" is a slope and an intercept, which turn a raw score into calibrated log odds.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, precision_recall_curve

from threadsift.features.compiled import Array
from threadsift.model.training import Training
from threadsift.model_output import OUTPUTS

# The standard deviations of Gaussian priors around a slope of 1 and an intercept of 0. Without them the data may not
# determine a line: a rare category has few examples in a natural sample, and a small sample may be separable.
PRIOR = np.array([0.5, 3.0])
LEAST_SLOPE = 0.1
FEWEST_FOR_BEST_F1 = 30  # A category with fewer examples than this gets a threshold of 0.5.


def effective_weights(weights: Array) -> Array:
    """Scales weights to add up to the effective sample size (Kish 1965), so that a prior counts as it should."""
    return np.asarray(weights * weights.sum() / (weights**2).sum())


def log_losses(odds: Array, targets: Array) -> Array:
    """Returns each row's log loss, given its predicted log odds (`odds`) and a target between 0 and 1."""
    return np.asarray(np.logaddexp(0, odds) - targets * odds)


def base_rate_shift(base_rate: float, targets: Array, weights: Array) -> float:
    """Returns the change in log odds that takes the sample's rate of attacks to `base_rate`."""
    return float(logit(base_rate) - logit(np.average(targets, weights=weights)))


def half_f1_curve(labels: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Returns half the F1 at each possible threshold, and those thresholds in rising order.

    The first array has one more entry at its end, which stands for flagging nothing.
    """
    precision, recall, cuts = precision_recall_curve(labels, scores, sample_weight=weights)
    return precision * recall / np.maximum(precision + recall, 1e-12), cuts


def fit_line(raw: Array, targets: Array, weights: Array) -> Array:
    """Returns the slope and the intercept that turn raw scores into calibrated log odds (Platt scaling)."""
    weights = effective_weights(weights)
    inputs = np.column_stack([raw, np.ones(len(raw))])

    def loss_and_gradient(line: Array) -> tuple[float, Array]:
        logits = inputs @ line
        from_prior = (line - [1, 0]) / PRIOR
        loss = weights @ log_losses(logits, targets) + from_prior @ from_prior / 2
        gradient = (weights * (expit(logits) - targets)) @ inputs + from_prior / PRIOR
        return float(loss), gradient

    bounds = [(LEAST_SLOPE, None), (None, None)]
    return np.asarray(minimize(loss_and_gradient, [1, 0], jac=True, method="L-BFGS-B", bounds=bounds).x)


def calibration_line(training: Training, raw: Array, output: int = 0, among: Array | bool = True) -> Array:
    """Returns the slope and the intercept that turn one output's held-out raw scores into log odds.

    The line is fitted on the labelled rows in the mask `among`, and on the natural ones alone if there are any.
    """
    training.require_sample()
    rows = (training.target_weights[:, output] > 0) & among
    if (rows & training.natural).any():
        rows = rows & training.natural
    targets = training.targets[rows, output]
    weights = training.target_weights[rows, output]
    line = fit_line(raw[rows], targets, weights)
    if training.base_rate and output == 0:
        line[1] += base_rate_shift(training.base_rate, targets, weights)
    return line


def calibration_lines(training: Training, raw: Array) -> Array:
    """Returns an array of shape (languages, outputs, 2) with a slope and an intercept for each language and output.

    Both are NaN for a category with too few labels in that language. `raw` has a column for each output.
    """
    lines = np.full((len(training.languages), len(OUTPUTS), 2), np.nan)
    for language, output in np.ndindex(lines.shape[:2]):
        rows = training.language == language
        if training.has_both_labels(rows, output) or output == 0:
            lines[language, output] = calibration_line(training, raw[:, output], output, rows)
    return lines


def operating_point(
    training: Training, held_out: Array, usual: float | None = None
) -> tuple[dict[str, float], dict[str, Any]]:
    """Returns a model's thresholds and the notes for its manifest, given held-out probabilities of every output.

    The threshold of `score` is the one that the user asked for, or else the recipe's `usual`, or else the one with the
    best F1.
    """
    training.require_sample()
    in_main_language = training.natural & (training.language == 0)
    rows = in_main_language if training.has_both_labels(in_main_language) else training.natural
    scores = held_out[rows, 0]
    labels = training.labels[rows]
    sample_weights = training.weights[rows]
    sample_rate = float(np.average(labels, weights=sample_weights))
    base_rate = training.base_rate or sample_rate
    # The rows are reweighted so that attacks make up `base_rate` of the total weight.
    weights = sample_weights * np.where(labels, base_rate / sample_rate, (1 - base_rate) / (1 - sample_rate))

    if training.threshold is not None:
        threshold = float(training.threshold)
    elif usual is not None:
        threshold = float(usual)
    else:
        threshold = _best_f1_threshold(labels, scores, weights)
    thresholds = {"score": threshold} | _category_thresholds(training, held_out, rows)

    counts = pd.DataFrame({"rows": 1, "attacks": training.labels}, training.sources)
    notes = {
        "trained_on": counts[training.weights > 0].groupby(level=0).sum().to_dict("index"),
        "calibrated_on": training.calibrate_on or "all",
        "base_rate": round(base_rate, 4),
        "held_out": _held_out_metrics(labels, scores, weights, threshold),
    }
    return thresholds, notes


def _category_thresholds(training: Training, held_out: Array, rows: Array) -> dict[str, float]:
    """Returns a threshold for each category that the model gives probabilities for, chosen on `rows`."""
    thresholds: dict[str, float] = {}
    for output, name in enumerate(OUTPUTS[1:], start=1):
        if np.isnan(held_out[:, output]).all():
            continue
        lacks_score_or_label = np.isnan(held_out[:, output] + training.targets[:, output])
        usable = rows & ~lacks_score_or_label
        labels = training.targets[usable, output] >= 0.5
        if labels.sum() >= FEWEST_FOR_BEST_F1:
            thresholds[name] = _best_f1_threshold(labels, held_out[usable, output], training.weights[usable])
        else:
            thresholds[name] = 0.5
    return thresholds


def _held_out_metrics(labels: Array, scores: Array, weights: Array, threshold: float) -> dict[str, float]:
    flagged = scores >= threshold
    true_positives = weights @ (flagged & labels)
    return {
        "precision": round(float(true_positives / max(weights @ flagged, 1e-12)), 3),
        "recall": round(float(true_positives / (weights @ labels)), 3),
        "average_precision": round(float(average_precision_score(labels, scores, sample_weight=weights)), 3),
    }


def _best_f1_threshold(labels: Array, scores: Array, weights: Array) -> float:
    """Returns the point halfway between the score at which F1 peaks and the next lower score."""
    half_f1, cuts = half_f1_curve(labels, scores, weights)
    best = int(np.argmax(half_f1[:-1]))
    return float(cuts[best] + cuts[max(best - 1, 0)]) / 2
