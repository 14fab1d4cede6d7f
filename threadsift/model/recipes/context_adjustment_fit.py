"""Learns what the thread adds to a text's log odds. Unless that helps on unseen threads, it adds nothing."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from threadsift.features.compiled import Array
from threadsift.features.context.columns import thread_context
from threadsift.features.context.similarity import Vectors
from threadsift.features.context.threads import ContextWindow
from threadsift.log import log
from threadsift.model.detector import log_odds
from threadsift.model.recipes.context_adjustment import context_inputs
from threadsift.model.training import Training
from threadsift.model_output import CONTEXT_FEATURES
from threadsift.schemas import with_columns

FOLDS = 4
FEWEST_OF_A_CLASS = 20


def fit_context(training: Training, vectors: Vectors, held_out: Array) -> tuple[dict[str, Array], Array]:
    """Fits the context adjustment, given each row's held-out probabilities from its text alone.

    Column 0 of `held_out` is `score`, and the other columns are the categories.
    Returns the arrays that `adjusted` needs, and those probabilities with `score` adjusted. The weights are all 0 if
    there are too few labels, or if context does not lower the log loss on held-out threads.
    """
    text_scores = held_out[:, 0]
    labels = training.labels
    folds = training.folds(FOLDS)
    text_logits = log_odds(text_scores)
    features = _context_features(training, vectors, text_scores)
    is_present = ~np.isnan(features)
    usable = training.natural & is_present.any(axis=1)  # The randomly sampled rows that have any context.
    no_adjustment = {name: np.zeros(len(CONTEXT_FEATURES)) for name in ("context_centre", "context_weights")}
    outside_folds = [usable & (folds != fold) for fold in range(FOLDS)]
    for rows in outside_folds:
        attacks = (rows & labels).sum()
        others = (rows & ~labels).sum()
        if min(attacks, others) < FEWEST_OF_A_CLASS:
            return no_adjustment, held_out

    # The centre is each input's mean over the rows that have it.
    totals = context_inputs(features[usable], centre=np.zeros(1)).sum(axis=0)
    centre = totals / is_present[usable].sum(axis=0).clip(1)
    inputs = context_inputs(features, centre)
    # Multiplied by 10, the text's log odds escape the penalty that holds the context weights near zero.
    logits_and_inputs = np.column_stack([10 * text_logits, inputs])

    def weights_fitted_on(rows: Array) -> Array:
        coefficients = LogisticRegression(C=0.3, max_iter=500).fit(logits_and_inputs[rows], labels[rows]).coef_[0]
        text_slope = 10 * coefficients[0]
        # Scoring gives the text's log odds a slope of 1, so the weights are scaled down to match, but never up.
        return np.asarray(coefficients[1:] / max(text_slope, 1))

    weights_of_fold = np.array([weights_fitted_on(rows) for rows in outside_folds])
    changes = (inputs * weights_of_fold[folds]).sum(axis=1)
    in_context = expit(text_logits + changes)
    loss_alone = log_loss(labels[usable], text_scores[usable])
    loss_in_context = log_loss(labels[usable], in_context[usable])
    log.info("Log loss on held-out threads: %.4f from text alone, %.4f with context", loss_alone, loss_in_context)
    if loss_in_context >= loss_alone:
        return no_adjustment, held_out
    arrays = {"context_centre": centre, "context_weights": weights_fitted_on(usable)}
    return arrays, np.column_stack([in_context, held_out[:, 1:]])


def _context_features(training: Training, vectors: Vectors, text_scores: Array) -> Array:
    """Returns the `CONTEXT_FEATURES` of every training row."""
    columns = vectors.columns() | {"text_score": np.where(training.has_text, text_scores, np.nan)}
    rows = with_columns(training.rows, columns)
    return thread_context(rows, slice(0, len(text_scores)), ContextWindow(training.window)).features
