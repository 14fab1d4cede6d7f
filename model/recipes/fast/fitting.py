"""Fits the `fast` recipe. Each stage learns from scores that the stage before gave to threads it had not seen."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from threadsift.features.compiled import Array
from threadsift.features.context.similarity import Vectors
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.signals import SIGNALS, bluntness
from threadsift.features.tfidf.vectors import distinct_terms, inverse_frequencies
from threadsift.log import log
from threadsift.model.recipes.context_adjustment_fit import FOLDS, fit_nudge
from threadsift.model.recipes.fast.detector import Fast, floor, second_stage
from threadsift.model.recipes.fast.stages import FirstStage, fit_second_stage
from threadsift.model.scoring import Model
from threadsift.model.training import Training

MANY_TEXTS = 5_000  # From here on, a term that only one text holds is noise, and is left out to keep the model small.
FLOOR_FALSE_ALARMS = 0.004  # The share of held-out harmless comments that the blunt head alone may flag.


@dataclass(frozen=True)
class Fitted:
    model: Model
    held_out: Array  # For each row, its text's score from stages that had not seen its thread.
    vectors: Vectors


def fit(training: Training) -> Model:
    fitted: Fitted = fit_with_held_out(training)
    return fitted.model


# On one thread, sums round the same way on any machine, and a busy one is not slowed by threads that spin.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit_with_held_out(training: Training) -> Fitted:
    lexicon, texts = new_lexicon(), int(training.has_text.sum())
    frequencies = training.frequencies(partial(distinct_terms, lexicon=lexicon), TERMS)
    settings = {"window": training.window}
    arrays = {
        **lexicon.arrays(),
        "idf": inverse_frequencies(frequencies, texts).astype(np.float16),
    }
    terms = Fast(settings, arrays).terms(training.texts)
    first_stage = FirstStage(training, terms, np.flatnonzero(frequencies >= (2 if texts >= MANY_TEXTS else 1)))

    folds, signals = training.folds(FOLDS), np.empty((len(training.rows), len(SIGNALS)))
    for fold in range(FOLDS):
        log.info("Fitting term weights, fold %d of %d", fold + 1, FOLDS)
        without_fold = Fast(settings, arrays | first_stage.fit(folds != fold))
        signals[folds == fold] = without_fold.signals(without_fold.terms(training.texts.filter(folds == fold)))
    log.info("Fitting term weights on all rows, and the later stages")
    arrays |= first_stage.fit(folds >= 0) | fit_second_stage(training, signals, folds >= 0)

    raw = np.empty(len(signals))
    for fold in range(FOLDS):
        raw[folds == fold] = second_stage(fit_second_stage(training, signals, folds != fold), signals[folds == fold])
    slope, intercept = training.calibration(raw)
    arrays["linear"] = slope * arrays["linear"] + np.append(np.zeros(len(SIGNALS)), intercept)
    arrays["tree_leaves"] = slope * arrays["tree_leaves"]

    harmless = bluntness(signals[training.natural & ~training.labels])
    arrays["blunt_cut"] = (
        np.quantile(harmless, [1 - FLOOR_FALSE_ALARMS]) if training.clear_cases else np.array([np.inf])
    )
    odds, least = slope * raw + intercept, floor(bluntness(signals) - arrays["blunt_cut"])
    vectors = terms.word_vectors()
    context, in_context = fit_nudge(training, vectors, odds, least)
    model = Model("fast", Fast(settings, arrays | context), *training.operating_point(in_context))
    return Fitted(model, expit(np.maximum(odds, least)), vectors)
