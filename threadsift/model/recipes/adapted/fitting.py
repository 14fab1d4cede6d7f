"""Fits the `adapted` recipe: corrections of a base model, learned from a user's own labels.

Each correction is a logistic regression on the base's log odds and the text's TF-IDF. Its priors are centred on no
change, so a few hundred labels are enough, and fewer labels change the scores less.

The "outputs" are a model's probabilities: output 0 is `score`, and the others are the categories'. A "line" is a slope
and an intercept that apply to log odds. "Natural" rows are those that were sampled at random.
"""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

from threadsift.errors import UsageError
from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.vectors import Terms, distinct_terms, inverse_frequencies
from threadsift.log import log
from threadsift.model.calibration import LEAST_SLOPE, base_rate_shift, effective_weights, half_f1_curve, log_losses
from threadsift.model.detector import log_odds, prefixed
from threadsift.model.reader import TextReader
from threadsift.model.recipes.adapted.correction import TAUGHT_IN, AdaptedPlace, ScoreCorrection, sparse_idf
from threadsift.model.recipes.adapted.detector import BASE, MARGIN, Adapted, correction_prefix
from threadsift.model.scoring import Model
from threadsift.model.store import load_model
from threadsift.model.training import Training, thread_numbers
from threadsift.model_output import CATEGORIES, OUTPUTS
from threadsift.schemas import COMMENTS, conform, with_columns

FOLDS = 5
# The variances of Gaussian priors, all centred on no correction. That of the term weights is chosen on held-out rows.
TERM_VARIANCES = (0.3, 3.0, 10.0, 30.0)
USUAL_VARIANCE = 3.0  # The term weights get this where there are too few labels to choose by.
SLOPE_VARIANCE = 0.1
INTERCEPT_VARIANCE = 100.0
CATEGORY_INTERCEPT_VARIANCE = 1.0


class _FittedCorrection(NamedTuple):
    """An instance holds one place's correction, and what is known of how it was fitted."""

    correction: ScoreCorrection
    is_calibrated: bool
    notes: dict[str, Any]


# On one thread, sums round the same way on any machine.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit(training: Training, base: Model | None = None) -> Model:
    """Fits a correction for each place (a source, a community, or everywhere) that has labels, on those labels alone.

    The columns of `TAUGHT_IN` say which place each label is for. Without them, all are for everywhere. Broad places are
    fitted first, and a narrower place corrects the scores that those give.
    """
    base = base or load_model()
    training = replace(training, base_reader=base.reader)
    reader = _adapted_reader(training, base)
    adds_language = _adds_language(training, base)
    shared_arrays = {**prefixed(base.detector.arrays, BASE), **new_lexicon()._asdict()}
    shared_arrays["base_languages"] = np.array([max(len(base.languages), 1)])
    fits: dict[AdaptedPlace, _FittedCorrection] = {}

    def model_so_far() -> Model:
        settings = {
            "base_recipe": base.recipe,
            "base_settings": base.detector.settings,
            "places": [list(place) for place in fits],
        }
        arrays = dict(shared_arrays)
        for number, fitted in enumerate(fits.values()):
            arrays |= prefixed(fitted.correction._asdict(), correction_prefix(number))
        return Model("adapted", Adapted(settings, arrays), reader, base.thresholds)

    parts = {AdaptedPlace(): training} if adds_language else _split_by_place(training)
    for breadth in sorted({place.breadth for place in parts}, reverse=True):
        to_correct: Model | None
        if adds_language:
            to_correct = None
        elif fits:
            to_correct = model_so_far()
        else:
            to_correct = base
        for place, part in parts.items():
            if place.breadth == breadth:
                fits[place] = _fit_correction(part, to_correct, reader)
    if not any(fitted.is_calibrated for fitted in fits.values()):
        log.warning("Too few labels come from a sample to calibrate on. The scale and the threshold stay as they were.")

    notes = _model_notes(base, fits)
    # The model has one threshold, so only labels that stand for all comments may move it.
    everywhere = fits[AdaptedPlace()].notes if AdaptedPlace() in fits else {}
    if "base_rate" in everywhere:
        notes["base_rate"] = everywhere["base_rate"]
    threshold = everywhere.get("best_threshold", base.threshold) if training.threshold is None else training.threshold
    return replace(model_so_far(), thresholds=base.thresholds | {"score": threshold}, notes=notes)


def _model_notes(base: Model, fits: dict[AdaptedPlace, _FittedCorrection]) -> dict[str, Any]:
    """Returns the manifest's notes on what the model was adapted from, on how many labels, and for which places."""
    return {
        "adapted_from": {"recipe": base.recipe, "model_id": base.model_id},
        "trained_on": {
            "rows": sum(fitted.notes["rows"] for fitted in fits.values()),
            "attacks": sum(fitted.notes["attacks"] for fitted in fits.values()),
        },
        "holds_for": [place._asdict() | fitted.notes for place, fitted in fits.items()],
    }


def _split_by_place(training: Training) -> dict[AdaptedPlace, Training]:
    """Returns a `Training` for each place, with that place's labels, and the rest of their threads unlabelled."""
    rows = training.rows
    is_labelled = training.weights > 0
    sources, communities = conform(rows, TAUGHT_IN).columns
    place_of_row = list(map(AdaptedPlace, sources.to_pylist(), communities.to_pylist()))
    labelled_places = dict.fromkeys(compress(place_of_row, is_labelled))
    if len(labelled_places) == 1:
        return dict.fromkeys(labelled_places, training)

    number_of_place = {place: number for number, place in enumerate(labelled_places)}
    place_numbers = np.array([number_of_place.get(place, -1) for place in place_of_row])
    threads = thread_numbers(rows)
    label_columns = [name for name in ("label", *CATEGORIES) if name in rows.column_names]
    parts: dict[AdaptedPlace, Training] = {}
    for place in sorted(labelled_places, key=str):
        is_for_place = (place_numbers == number_of_place[place]) & is_labelled
        in_threads = np.isin(threads, threads[is_for_place])
        thread_rows = rows.filter(in_threads)
        labels = {name: pc.if_else(is_for_place[in_threads], thread_rows[name], None) for name in label_columns}
        parts[place] = replace(training, given=with_columns(thread_rows, labels), calibrate_on=None, is_part=True)
    return parts


def _fit_correction(training: Training, to_correct: Model | None, reader: TextReader) -> _FittedCorrection:
    """Fits one place's correction of the model `to_correct`, which is None for a language that no model reads yet.

    The term weights are fitted without the rows' sampling weights, so that every label counts in full. That is sound
    because rows were sampled by their score, which is an input of the regression. The sampling weights are used in the
    calibration, which makes scores right for the population that was sampled.
    """
    all_logits = _uncorrected_log_odds(training, to_correct)
    used = (training.weights > 0) & ~np.isnan(all_logits[:, 0])
    idf, seen_terms, inputs = _tfidf_inputs(training, reader, used)
    base_logits = all_logits[used]
    labels = training.labels[used]

    variance, held_out = _best_variance(training, used, inputs, base_logits[:, 0])
    slope, intercept, term_weights = _fit_with_priors(
        inputs, base_logits[:, 0], labels, np.ones(len(base_logits)), variance
    )

    notes: dict[str, Any] = {"rows": len(labels), "attacks": int(labels.sum())}
    line = [1.0, 0.0]  # Without calibration, the slope and the intercept leave the log odds unchanged.
    is_calibrated = not to_correct or training.has_both_labels(training.natural)
    if is_calibrated:
        training.require_sample()
        weights = _calibration_weights(training)[used]
        no_terms = inputs[:, :0]
        calibration_slope, calibration_intercept, _ = _fit_with_priors(no_terms, held_out, labels, weights, variance)
        line = [calibration_slope * slope if to_correct else 0, calibration_slope * intercept + calibration_intercept]
        term_weights = calibration_slope * term_weights
        notes["base_rate"] = round(float(np.average(labels, weights=weights)), 4)
        if to_correct:  # One added language must not move the threshold of the others.
            notes["best_threshold"] = _steady_f1_threshold(
                expit(calibration_slope * held_out + calibration_intercept), labels, weights
            )
    elif len(seen_terms):
        # The weights' projection onto the mean row is subtracted. Words that most rows share would otherwise act as
        # an intercept, and an intercept can be learned only from a random sample.
        mean_row = inputs.mean(axis=0)
        term_weights = term_weights - mean_row * (mean_row @ term_weights) / (mean_row @ mean_row)

    output_weights = [term_weights]
    category_intercepts = []
    for output in range(1, len(OUTPUTS)):
        targets = training.targets[used, output] if to_correct else None
        category_intercept, category_weights = _fit_category(inputs, base_logits[:, output], targets, is_calibrated)
        category_intercepts.append(category_intercept)
        output_weights.append(category_weights)
    correction = ScoreCorrection(
        **sparse_idf(idf),
        terms=seen_terms,
        term_weights=np.array(output_weights, np.float32),
        lines=_lines_by_language(line, training, reader),
        category_intercepts=np.array(category_intercepts),
    )
    return _FittedCorrection(correction, is_calibrated, notes)


def _uncorrected_log_odds(training: Training, model: Model | None) -> Array:
    """Returns the model's log odds for each row and output, or zeros if there is no model."""
    if model is None:
        return np.zeros((len(training.rows), len(OUTPUTS)))
    comment_columns = [name for name in COMMENTS.names if name in training.rows.column_names]
    scored = model.score_table(training.rows.select(comment_columns))
    return log_odds(np.column_stack([scored[name].to_numpy() for name in OUTPUTS]), MARGIN)


def _tfidf_inputs(training: Training, reader: TextReader, used: Array) -> tuple[Array, Array, sparse.csr_array]:
    """Returns every term's IDF, the terms that the `used` rows hold, and those rows' TF-IDF over those terms."""
    lexicon = new_lexicon()
    frequencies = training.frequencies(partial(distinct_terms, tokenise=reader.tokens, lexicon=lexicon), TERMS)
    idf = inverse_frequencies(frequencies, int(training.has_text.sum())).astype(np.float16)
    terms = Terms(reader.tokens(training.texts.filter(used)), lexicon, idf.astype(np.float32))
    tfidf = terms.tfidf(terms.tokens.text_starts).matrix()
    seen_terms = np.unique(tfidf.indices).astype(np.int32)
    return idf, seen_terms, tfidf[:, seen_terms].astype(np.float64)


def _best_variance(
    training: Training, used: Array, inputs: sparse.csr_array, base_logits: Array
) -> tuple[float, Array]:
    """Returns the term weights' prior variance with the least held-out log loss, and its held-out log odds."""
    labels = training.labels[used]
    folds = training.folds(FOLDS)[used]
    variances = TERM_VARIANCES if training.has_both_labels(used) else (USUAL_VARIANCE,)
    held_out = {variance: _held_out_log_odds(inputs, base_logits, labels, folds, variance) for variance in variances}
    best = min(held_out, key=lambda variance: log_losses(held_out[variance], labels).sum())
    return best, held_out[best]


def _lines_by_language(line: list[float], training: Training, reader: TextReader) -> Array:
    """Returns `ScoreCorrection.lines`: `line` for each language that has labels, and NaN for the reader's others."""
    languages = reader.vocabulary.languages
    if not languages:  # A model that records no language has one line for every text.
        return np.array([line])
    return np.array([line if code in training.languages else [np.nan, np.nan] for code in languages])


def _fit_category(
    inputs: sparse.csr_array, base_logits: Array, targets: Array | None, is_sampled: bool
) -> tuple[float, Array]:
    """Returns a category's intercept and term weights. Its slope stays 1.

    Unless the rows were sampled, the intercept cannot be positive. Moderators review only comments with high scores.
    Confirming those is no reason to raise the scores of all other comments.
    """
    no_change = 0.0, np.zeros(inputs.shape[1])
    if targets is None:
        return no_change
    known = ~np.isnan(targets) & ~np.isnan(base_logits)
    if not known.any():
        return no_change
    _, intercept, term_weights = _fit_with_priors(
        inputs[np.flatnonzero(known)],
        base_logits[known],
        targets[known],
        np.ones(known.sum()),
        USUAL_VARIANCE,
        line_variances=(0.0, CATEGORY_INTERCEPT_VARIANCE),
    )
    if not is_sampled:
        intercept = min(intercept, 0.0)
    return intercept, term_weights


def _adds_language(training: Training, base: Model) -> bool:
    """Returns whether the labels are in a language that the base does not read."""
    return bool(base.languages) and not set(training.languages) <= set(base.languages)


def _adapted_reader(training: Training, base: Model) -> TextReader:
    """Returns the base's reader, extended by the labels' language if that is new. Raises if adapting is impossible."""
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
    """Returns each row's weight in the calibration: 0 unless it was sampled, and set to match a given base rate."""
    weights = training.weights * training.natural
    if training.base_rate:
        weights = weights * np.exp(training.labels * base_rate_shift(training.base_rate, training.labels, weights))
    return effective_weights(weights)


def _held_out_log_odds(
    inputs: sparse.csr_array, base_logits: Array, labels: Array, folds: Array, variance: float
) -> Array:
    """Returns each row's corrected log odds, from a correction that was fitted without the row's fold."""
    held_out = np.empty(len(base_logits))
    for fold in np.unique(folds):
        in_fold = folds == fold
        row_weights = (~in_fold).astype(float)
        slope, intercept, term_weights = _fit_with_priors(inputs, base_logits, labels, row_weights, variance)
        corrected = slope * base_logits + inputs @ term_weights + intercept
        held_out[in_fold] = corrected[in_fold]
    return held_out


def _fit_with_priors(
    inputs: sparse.csr_array,
    base_logits: Array,
    labels: Array,
    weights: Array,
    variance: float,
    line_variances: tuple[float, float] = (SLOPE_VARIANCE, INTERCEPT_VARIANCE),
) -> tuple[float, float, Array]:
    """Returns the most probable slope of `base_logits`, intercept and term weights of a logistic regression.

    `variance` is that of the term weights' prior. scikit-learn will not do, as it cannot centre a prior on slope 1.
    """
    # The unknowns are the changes to the slope, the intercept and each term's weight, in that order. The optimiser
    # sees each divided by its prior's standard deviation, so that all have the same penalty.
    deviations = np.sqrt(np.concatenate([line_variances, np.full(inputs.shape[1], variance)]))

    def loss_and_gradient(standardised: Array) -> tuple[float, Array]:
        change = standardised * deviations
        corrected = (1 + change[0]) * base_logits + change[1] + inputs @ change[2:]
        errors = weights * (expit(corrected) - labels)
        gradient = np.concatenate([[errors @ base_logits, errors.sum()], errors @ inputs])
        loss = weights @ log_losses(corrected, labels) + standardised @ standardised / 2
        return float(loss), gradient * deviations + standardised

    result = minimize(loss_and_gradient, np.zeros(len(deviations)), jac=True, method="L-BFGS-B", tol=1e-7)
    best_change = result.x * deviations
    slope = max(1 + best_change[0], LEAST_SLOPE)
    intercept = best_change[1]
    return slope, intercept, best_change[2:]


def _steady_f1_threshold(scores: Array, labels: Array, weights: Array) -> float:
    """Returns half of the best F1, which is the threshold at which F1 peaks for calibrated scores.

    That is far steadier than the score at which a small sample's F1 happens to peak.
    """
    half_f1, _ = half_f1_curve(labels, scores, weights)
    return round(float(np.max(half_f1)), 3)
