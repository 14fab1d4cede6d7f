"""Fits the `adapted` recipe: a correction that a few hundred labels can bear, and that fades as they get fewer."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, precision_recall_curve
from threadpoolctl import threadpool_limits

from threadsift.errors import UsageError
from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.vectors import distinct_terms, inverse_frequencies
from threadsift.model.recipes.adapted.detector import BASE, Adapted, log_odds
from threadsift.model.scoring import Model
from threadsift.model.store import load_model
from threadsift.model.training import Training

FOLDS = 5
# The variances of Gaussian priors, all centred on no correction. That of the term weights is chosen on held-out rows.
TERM_VARIANCES = (0.3, 3.0, 10.0, 30.0)
SLOPE_VARIANCE, INTERCEPT_VARIANCE = 0.1, 10.0
LEAST_SLOPE = 0.1


# On one thread, sums round the same way on any machine.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit(training: Training, base: Model | None = None) -> Model:
    """Rows were sampled by score, which is an input, so the terms are learned unweighted and no label is wasted.

    The rows' weights come in at the calibration, which makes scores right for the comments that the sample stands for.
    """
    base = base or load_model()
    if base.recipe == "adapted":
        raise UsageError("That model is already adapted. Adapt the one that it came from, on all the labels together.")
    lexicon, used = new_lexicon(), training.weights > 0
    frequencies = training.frequencies(partial(distinct_terms, lexicon=lexicon), TERMS)
    settings = {"base_recipe": base.recipe, "base_settings": base.detector.settings}
    arrays = {
        **{BASE + name: array for name, array in base.detector.arrays.items()},
        **lexicon.arrays(),
        "idf": inverse_frequencies(frequencies, int(training.has_text.sum())).astype(np.float16),
    }
    terms = Adapted(settings, arrays).terms(training.texts.filter(used))
    tfidf = terms.tfidf(terms.tokens.text_starts).matrix()
    seen = np.unique(tfidf.indices).astype(np.int32)
    inputs, labels, folds = tfidf[:, seen].astype(np.float64), training.labels[used], training.folds(FOLDS)[used]
    odds = log_odds(base.score_table(training.rows)["score"].to_numpy()[used])

    tried = {variance: _held_out(inputs, odds, labels, folds, variance) for variance in TERM_VARIANCES}
    variance = min(tried, key=lambda variance: _losses(tried[variance], labels).sum())
    slope, intercept, term_weights = _correction(inputs, odds, labels, np.ones(len(odds)), variance)

    weights = _calibration_weights(training)[used]
    stretch, shift, _ = _correction(inputs[:, :0], tried[variance], labels, weights, variance)
    arrays |= {
        "terms": seen,
        "term_weights": (stretch * term_weights).astype(np.float32),
        "line": np.array([stretch * slope, stretch * intercept + shift]),
    }
    held_out = expit(stretch * tried[variance] + shift)
    threshold = _threshold(held_out, labels, weights) if training.threshold is None else training.threshold
    notes = {
        "adapted_from": {"recipe": base.recipe, "model_id": base.model_id},
        "trained_on": {"rows": len(labels), "attacks": int(labels.sum())},
        "base_rate": round(float(np.average(labels, weights=weights)), 4),
        "held_out": {
            name: round(float(average_precision_score(labels, scores, sample_weight=weights)), 3)
            for name, scores in (("average_precision_before", odds), ("average_precision", held_out))
        },
    }
    return Model("adapted", Adapted(settings, arrays), threshold, notes)


def _calibration_weights(training: Training) -> Array:
    """Scaled to add up to Kish's effective sample size, so that a prior counts as much as it should."""
    weights, labels = training.weights * training.natural, training.labels
    if training.base_rate:
        weights = weights * np.exp(labels * (logit(training.base_rate) - logit(np.average(labels, weights=weights))))
    return np.asarray(weights * weights.sum() / (weights**2).sum())


def _held_out(inputs: sparse.csr_array, odds: Array, labels: Array, folds: Array, variance: float) -> Array:
    found = np.empty(len(odds))
    for fold in np.unique(folds):
        slope, intercept, weights = _correction(inputs, odds, labels, (folds != fold).astype(float), variance)
        found[folds == fold] = (slope * odds + inputs @ weights + intercept)[folds == fold]
    return found


def _correction(
    inputs: sparse.csr_array, odds: Array, labels: Array, weights: Array, variance: float
) -> tuple[float, float, Array]:
    """The most probable slope, intercept and term weights. scikit-learn cannot centre a prior on a slope of 1."""
    # In units of their priors' deviations, all the unknowns have one penalty.
    deviations = np.sqrt(np.concatenate([[SLOPE_VARIANCE, INTERCEPT_VARIANCE], np.full(inputs.shape[1], variance)]))

    def cost(units: Array) -> tuple[float, Array]:
        change = units * deviations
        corrected = (1 + change[0]) * odds + change[1] + inputs @ change[2:]
        errors = weights * (expit(corrected) - labels)
        gradient = np.concatenate([[errors @ odds, errors.sum()], errors @ inputs])
        return float(weights @ _losses(corrected, labels) + units @ units / 2), gradient * deviations + units

    change = minimize(cost, np.zeros(len(deviations)), jac=True, method="L-BFGS-B", tol=1e-7).x * deviations
    return max(1 + change[0], LEAST_SLOPE), change[1], change[2:]


def _losses(odds: Array, labels: Array) -> Array:
    return np.asarray(np.logaddexp(0, odds) - labels * odds)


def _threshold(scores: Array, labels: Array, weights: Array) -> float:
    """For calibrated scores, F1 peaks at half its own best value. That is far steadier than where a sample peaks."""
    precision, recall, _ = precision_recall_curve(labels, scores, sample_weight=weights)
    return round(float(np.max(precision * recall / np.maximum(precision + recall, 1e-12))), 3)
