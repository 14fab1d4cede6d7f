"""Fits the `adapted` recipe: a correction that a few hundred labels can bear, and that fades as they get fewer."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import precision_recall_curve
from threadpoolctl import threadpool_limits

from threadsift.errors import UsageError
from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.vectors import distinct_terms, inverse_frequencies
from threadsift.log import log
from threadsift.model.calibration import LEAST_SLOPE, effective_weights
from threadsift.model.detector import log_odds, prefixed
from threadsift.model.reader import Reader
from threadsift.model.recipes.adapted.detector import BASE, MARGIN, Adapted
from threadsift.model.scoring import Model
from threadsift.model.store import load_model
from threadsift.model.training import Training

FOLDS = 5
# The variances of Gaussian priors, all centred on no correction. That of the term weights is chosen on held-out rows.
TERM_VARIANCES = (0.3, 3.0, 10.0, 30.0)
SLOPE_VARIANCE, INTERCEPT_VARIANCE = 0.1, 100.0


# On one thread, sums round the same way on any machine.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit(training: Training, base: Model | None = None) -> Model:
    """Rows were sampled by score, which is an input, so the terms are learned unweighted and no label is wasted.

    The rows' weights come in at the calibration, which makes scores right for the comments that the sample stands for.
    """
    base = base or load_model()
    training = replace(training, base_reader=base.reader)
    reader, is_new, lexicon = _reader(training, base), _adds_language(training, base), new_lexicon()
    frequencies = training.frequencies(partial(distinct_terms, tokenise=reader.tokens, lexicon=lexicon), TERMS)
    settings = {"base_recipe": base.recipe, "base_settings": base.detector.settings}
    arrays = {
        **prefixed(base.detector.arrays, BASE),
        **lexicon._asdict(),
        "base_languages": np.array([max(len(base.languages), 1)]),
        "idf": inverse_frequencies(frequencies, int(training.has_text.sum())).astype(np.float16),
    }
    odds = np.zeros(len(training.rows))
    if not is_new:
        odds = log_odds(base.score_table(training.rows)["score"].to_numpy(), MARGIN)
    used = (training.weights > 0) & ~np.isnan(odds)
    terms = Adapted(settings, arrays).terms(reader.tokens(training.texts.filter(used)))
    tfidf = terms.tfidf(terms.tokens.text_starts).matrix()
    seen = np.unique(tfidf.indices).astype(np.int32)
    inputs, odds, labels = tfidf[:, seen].astype(np.float64), odds[used], training.labels[used]

    folds = training.folds(FOLDS)[used]
    tried = {variance: _held_out(inputs, odds, labels, folds, variance) for variance in TERM_VARIANCES}
    variance = min(tried, key=lambda variance: _losses(tried[variance], labels).sum())
    slope, intercept, term_weights = _correction(inputs, odds, labels, np.ones(len(odds)), variance)

    notes: dict[str, Any] = {
        "adapted_from": {"recipe": base.recipe, "model_id": base.model_id},
        "trained_on": {"rows": len(labels), "attacks": int(labels.sum())},
    }
    line, threshold = [1.0, 0.0], base.threshold
    if is_new or training.has_both_labels(training.natural):
        training.require_sample()
        weights = _calibration_weights(training)[used]
        stretch, shift, _ = _correction(inputs[:, :0], tried[variance], labels, weights, variance)
        line, term_weights = [0 if is_new else stretch * slope, stretch * intercept + shift], stretch * term_weights
        notes["base_rate"] = round(float(np.average(labels, weights=weights)), 4)
        if not is_new:  # One added language must not move the threshold of the others.
            threshold = _threshold(expit(stretch * tried[variance] + shift), labels, weights)
    else:
        # Words that most rows share would otherwise act as an intercept, which picked rows cannot teach.
        usual = inputs.mean(axis=0)
        term_weights = term_weights - usual * (usual @ term_weights) / (usual @ usual)
        log.warning("Too few labels come from a sample to calibrate on. The scale and the threshold stay as they were.")

    # A model that records no language has one line for every text.
    lines = [line if code in training.languages else [np.nan] * 2 for code in reader.vocabulary.languages] or [line]
    arrays |= {"terms": seen, "term_weights": term_weights.astype(np.float32), "lines": np.array(lines)}
    thresholds = base.thresholds | {"score": threshold if training.threshold is None else training.threshold}
    return Model("adapted", Adapted(settings, arrays), reader, thresholds, notes)


def _adds_language(training: Training, base: Model) -> bool:
    return bool(base.languages) and not set(training.languages) <= set(base.languages)


def _reader(training: Training, base: Model) -> Reader:
    if not _adds_language(training, base):
        if base.recipe == "adapted":
            raise UsageError("That model is already adapted. Adapt the one that it came from, on all the labels.")
        return base.reader
    if len(training.languages) > 1:
        raise UsageError(
            f"The labels are in {', '.join(training.languages)}, and the model reads {', '.join(base.languages)}. "
            "Add one language at a time, from labels in that language alone."
        )
    return replace(base.reader, vocabulary=base.reader.vocabulary.extended(training.reader.vocabulary))


def _calibration_weights(training: Training) -> Array:
    weights, labels = training.weights * training.natural, training.labels
    if training.base_rate:
        weights = weights * np.exp(labels * (logit(training.base_rate) - logit(np.average(labels, weights=weights))))
    return effective_weights(weights)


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
